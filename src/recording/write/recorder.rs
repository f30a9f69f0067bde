//! The `Recorder` resource, and the thread that writes for it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, mpsc};
use std::{fs, fs::File, io::Write, path::Path, thread, time::Duration};

use bevy::prelude::*;

use super::encoder::{Batch, Encoder};
use crate::core::{problems::ActorProblems, time::world_time::WorldTime};
use crate::recording::error::{RecordingError, Result};
use crate::recording::format::file::{MAX_MARK, MAX_MARKS};
use crate::recording::format::segment::MAX_STEPS;

/// The length of a segment, and so the most recorded time that a crash loses.
const SEGMENT: Duration = Duration::from_secs(1);
/// The most bytes that may wait for the writer.
const MAX_BACKLOG: usize = 128 << 20;
/// How long dropping a recorder waits for the writer.
const PATIENCE: Duration = Duration::from_secs(5);

/// Records the match while this resource exists: all of it on the authority, and what was received on a client.
///
/// Another thread does the writing. Removing the resource ends the file, and waits up to 5 s for
/// that. A failure ends the recording, and is reported in [`ActorProblems`].
#[derive(Resource)]
pub struct Recorder {
    pub(crate) batch: Batch,
    sender: Option<mpsc::Sender<(Batch, usize)>>,
    /// Disconnects when the thread ends.
    ended: Mutex<mpsc::Receiver<()>>,
    shared: Arc<Shared>,
    sent_at: Duration,
    marks: usize,
    is_paused: bool,
}

#[derive(Default)]
struct Shared {
    backlog: AtomicUsize,
    error: OnceLock<RecordingError>,
}

impl Recorder {
    /// Records to a new file, in place of any at that path.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        // The recorder that this one replaces may still be writing to the old file. Unlinking that
        // keeps the two apart. If it cannot be unlinked, creating it gives the reason.
        let path = fs::canonicalize(&path).unwrap_or_else(|_| path.as_ref().into());
        if path.is_file() {
            _ = fs::remove_file(&path);
        }
        Self::new(File::create(path)?)
    }

    /// Records to any writer. It gets a block about once a second, and is then flushed.
    pub fn new(writer: impl Write + Send + 'static) -> Result<Self> {
        let ((sender, batches), (running, ended)) = (mpsc::channel(), mpsc::channel());
        let shared = Arc::new(Shared::default());
        let theirs = shared.clone();
        let write = move || {
            let mut encoder = Encoder::new(Box::new(writer));
            let written = batches.iter().try_for_each(|(batch, bytes)| {
                theirs.backlog.fetch_sub(bytes, Ordering::Relaxed);
                encoder.write(batch)
            });
            // A recording that has failed gets no `End` block, so it reads as cut short.
            let is_whole = theirs.error.get().is_none();
            if let Err(error) =
                written.and_then(|()| if is_whole { encoder.finish() } else { Ok(()) })
            {
                theirs.error.get_or_init(|| error);
            }
            drop(running);
        };
        thread::Builder::new()
            .name("recorder".into())
            .spawn(write)?;
        Ok(Self {
            batch: default(),
            sender: Some(sender),
            ended: ended.into(),
            shared,
            sent_at: Duration::ZERO,
            marks: 0,
            is_paused: false,
        })
    }

    /// Names this moment, for [`Playback::marks`](crate::recording::Playback::marks). A recording holds 4,096
    /// marks, each with a name of up to 256 bytes.
    pub fn mark(&mut self, name: impl Into<String>) -> Result<()> {
        let name = name.into();
        if name.len() > MAX_MARK || self.marks == MAX_MARKS {
            return Err(RecordingError::TooLarge("4,096 marks of 256 bytes"));
        }
        self.marks += 1;
        // What changes in a pause is recorded with the step after it.
        let step = self.next_step().saturating_sub((!self.is_paused).into());
        self.batch.marks.push((step, name));
        Ok(())
    }

    /// Why the recording has ended early, if it has.
    pub fn error(&self) -> Option<&RecordingError> {
        self.shared.error.get()
    }

    /// Ends the file, waits until it is written, and tells whether all went well.
    pub fn finish(mut self) -> Result<()> {
        self.close(Duration::MAX);
        self.error().cloned().map_or(Ok(()), Err)
    }

    pub(crate) fn next_step(&self) -> u32 {
        self.batch.first + self.batch.steps
    }

    /// Ends a step, and hands the batch to the writer if that is full.
    pub(crate) fn end_step(&mut self, step: Duration, now: Duration) {
        (self.batch.step, self.batch.steps) = (step, self.batch.steps + 1);
        if self.batch.steps == MAX_STEPS || step * (self.batch.steps + 1) > SEGMENT + step / 2 {
            self.send(now);
        }
    }

    pub(crate) fn fail(&mut self, error: RecordingError) {
        self.shared.error.get_or_init(|| error);
    }

    fn send(&mut self, now: Duration) {
        let next = Batch {
            first: self.next_step(),
            samples: Vec::with_capacity(self.batch.samples.len()),
            ..default()
        };
        let batch = std::mem::replace(&mut self.batch, next);
        let bytes = batch.bytes();
        self.sent_at = now;
        if self.shared.backlog.fetch_add(bytes, Ordering::Relaxed) > MAX_BACKLOG {
            self.fail(RecordingError::TooSlow);
        }
        if let (None, Some(sender)) = (self.error(), &self.sender)
            && sender.send((batch, bytes)).is_err()
        {
            self.fail(std::io::Error::other("the writer panicked").into());
        }
    }

    fn close(&mut self, patience: Duration) {
        if self.sender.is_some() {
            self.send(self.sent_at);
            self.sender = None;
            let _ = self
                .ended
                .get_mut()
                .unwrap_or_else(PoisonError::into_inner)
                .recv_timeout(patience);
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let is_known = self.sender.is_none() || self.error().is_some();
        self.close(PATIENCE);
        if let (Some(error), false) = (self.error(), is_known) {
            warn!("the end of the recording was not written: {error}.");
        }
    }
}

/// Keeps the file up to date while steps are rare, and reports a failure.
pub(crate) fn maintain(
    mut recorder: ResMut<Recorder>,
    real: Res<Time<Real>>,
    (time, problems): (Res<WorldTime>, Res<ActorProblems>),
) {
    recorder.is_paused = time.is_paused();
    if time.is_played {
        recorder.fail(RecordingError::WrongPeer(
            "a playback cannot be recorded. Copy its file instead",
        ));
    }
    if real.elapsed() > recorder.sent_at + SEGMENT + SEGMENT / 8 {
        recorder.send(real.elapsed());
    }
    if let Some(error) = recorder.error() {
        problems.report("recorder", || {
            format!("the recording has stopped: {error}.")
        });
    }
}

pub(crate) fn is_recording(recorder: Option<Res<Recorder>>) -> bool {
    recorder.is_some_and(|recorder| recorder.error().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recording_stops_once_over_128_mib_wait_for_the_writer() {
        for (waiting, stops) in [(128 << 20, false), ((128 << 20) + 1, true)] {
            let mut recorder = Recorder::new(std::io::sink()).unwrap();
            recorder.shared.backlog.store(waiting, Ordering::Relaxed);
            recorder.end_step(SEGMENT, SEGMENT);

            let is_too_slow = matches!(recorder.error(), Some(RecordingError::TooSlow));
            assert_eq!(is_too_slow, stops);
        }
    }
}
