//! Turns what a recorder captured into blocks. It runs on a thread of its own.

use std::{io::Write, time::Duration};

use bevy::math::{DVec3, Quat, Vec3};
use bevy::platform::collections::HashMap;

use crate::core::motion::pose::wrapped;
use crate::recording::format::file::{self, Kind, MAX_RUN};
use crate::recording::format::segment::{Change, Id, Segment, What};
use crate::recording::format::track::{Channel, Track, Value};
use crate::recording::{error::Result, format::state::WorldState};

/// A keyframe is written once the segments since the last have this many times its bytes. That
/// bounds both the keyframes' share of the file and the work of a seek.
const KEYFRAME_RATIO: usize = 6;

/// An actor's pose after one step.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PoseSample {
    pub id: Id,
    pub step: u32,
    pub position: DVec3,
    pub rotation: Quat,
    /// The `Track::fineness` of the position and of the rotation.
    pub fineness: [u8; 2],
    /// Whether the pose must not be interpolated from the last: a first sample, a teleport or a change of carrier.
    pub jumps: bool,
    /// A character's velocity, acceleration and view.
    pub motion: Option<[Vec3; 3]>,
}

/// What was captured in the `steps` from `first` on.
#[derive(Debug, Default)]
pub(crate) struct Batch {
    pub step: Duration,
    pub first: u32,
    pub steps: u32,
    pub changes: Vec<Change>,
    pub samples: Vec<PoseSample>,
    pub marks: Vec<(u32, String)>,
}

impl Batch {
    /// The bytes of memory that the batch takes, roughly.
    pub fn bytes(&self) -> usize {
        let value = |change: &Change| match &change.what {
            What::Set(_, value) | What::Event(_, value) => value.len(),
            _ => 0,
        };
        size_of_val(&self.samples[..])
            + size_of_val(&self.changes[..])
            + self.changes.iter().map(value).sum::<usize>()
    }
}

pub(crate) struct Encoder {
    out: Box<dyn Write + Send>,
    state: WorldState,
    /// Each actor's latest sample.
    latest: HashMap<Id, PoseSample>,
    /// Marks cannot be written before the first step, whose length begins the file.
    marks: Vec<(u32, String)>,
    steps: u32,
    keyframe_bytes: usize,
    /// The segments since the last keyframe, and their bytes.
    run: (usize, usize),
}

impl Encoder {
    pub fn new(out: Box<dyn Write + Send>) -> Self {
        Self {
            out,
            state: WorldState::default(),
            latest: HashMap::new(),
            marks: Vec::new(),
            steps: 0,
            keyframe_bytes: 0,
            run: (0, 0),
        }
    }

    pub fn write(&mut self, mut batch: Batch) -> Result<()> {
        if self.steps == 0 && batch.steps > 0 {
            file::write_preamble(&mut self.out)?;
            let nanos = batch.step.as_nanos() as u64;
            file::write_block(&mut self.out, Kind::Start, [0; 2], &nanos.to_le_bytes())?;
        }
        self.marks.append(&mut batch.marks);
        self.steps += batch.steps;
        if batch.steps > 0 {
            self.write_segment(batch)?;
        }
        for (step, name) in self.marks.extract_if(.., |_| self.steps > 0) {
            file::write_block(&mut self.out, Kind::Mark, [step; 2], name.as_bytes())?;
        }
        Ok(self.out.flush()?)
    }

    pub fn finish(mut self) -> Result<()> {
        if self.steps > 0 {
            file::write_block(&mut self.out, Kind::End, [0; 2], &[])?;
        }
        Ok(self.out.flush()?)
    }

    fn write_segment(&mut self, mut batch: Batch) -> Result<()> {
        let (first, last) = (batch.first, batch.first + batch.steps - 1);
        let mut segment = Segment {
            first,
            last,
            ..Segment::default()
        };
        batch.samples.sort_by_key(|sample| sample.id);
        for run in batch
            .samples
            .chunk_by(|a, b| a.id == b.id && a.step + 1 == b.step && !b.jumps)
        {
            for track in self.fit(run) {
                self.state.add_track(run[0].id, track.clone())?;
                segment.tracks.push((run[0].id, track));
            }
        }
        for change in batch.changes {
            if change.what == What::Despawn
                && self
                    .latest
                    .get(&change.id)
                    .is_some_and(|last| last.step < change.step)
            {
                self.latest.remove(&change.id);
            }
            if self.state.apply(&change)? {
                segment.changes.push(change);
            }
        }
        self.state.touched.clear();
        let bytes = segment.to_bytes()?;
        file::write_block(&mut self.out, Kind::Segment, [first, last], &bytes)?;

        self.run = (self.run.0 + 1, self.run.1 + bytes.len());
        if first == 0 {
            self.keyframe_bytes = self.state.keyframe(last).to_bytes()?.len();
        } else if self.run.0 == MAX_RUN || self.run.1 >= self.keyframe_bytes * KEYFRAME_RATIO {
            let bytes = self.state.keyframe(last).to_bytes()?;
            file::write_block(&mut self.out, Kind::Keyframe, [last; 2], &bytes)?;
            (self.keyframe_bytes, self.run) = (bytes.len(), (0, 0));
        }
        Ok(())
    }

    /// The tracks for one actor's samples of consecutive steps, leaving out what has not changed.
    fn fit(&mut self, run: &[PoseSample]) -> Vec<Track> {
        let (id, end) = (run[0].id, run[run.len() - 1]);
        // Unless the actor jumped, it stayed at its previous sample until the step before this run.
        let before = self.latest.insert(id, end).filter(|_| !run[0].jumps);
        let first = run[0].step - u32::from(before.is_some());
        let samples = || before.iter().chain(run);
        let motion = |part: usize| {
            Vec::from_iter(samples().map(|own| own.motion.unwrap_or_default()[part].as_dvec3()))
        };
        let known = before.and(self.state.tracks.get(&id));
        let written = |channel| known.and_then(|known| known.at(channel, f64::MAX));

        let positions = Vec::from_iter(samples().map(|sample| sample.position));
        let rotations = Vec::from_iter(samples().map(|sample| sample.rotation));
        let turned_to = known.and_then(|known| known.at(Channel::Rotation, f64::MAX));
        let mut tracks = vec![
            fit_if_moved(
                Channel::Position,
                end.fineness[0],
                first,
                &positions,
                written(Channel::Position),
            ),
            fit_if_moved(
                Channel::Rotation,
                end.fineness[1],
                first,
                &rotations,
                turned_to,
            ),
        ];
        if end.motion.is_some() {
            let mut views = motion(2);
            for index in 1..views.len() {
                let before = views[index - 1].x;
                views[index].x = before + f64::from(wrapped((views[index].x - before) as f32));
            }
            let channels = [
                (Channel::Velocity, motion(0)),
                (Channel::Acceleration, motion(1)),
                (Channel::View, views),
            ];
            tracks.extend(channels.map(|(channel, values)| {
                fit_if_moved(channel, 0, first, &values, written(channel))
            }));
        }
        tracks.into_iter().flatten().collect()
    }
}

/// `None` if all the values are within a unit of the one that was last `written`.
fn fit_if_moved<V: Value>(
    channel: Channel,
    fineness: u8,
    first: u32,
    values: &[V],
    written: Option<V>,
) -> Option<Track> {
    let unit = channel.unit(fineness) as f32;
    let stays = |written: V| {
        values
            .iter()
            .all(|&value| written.way_to(value, Vec3::ZERO).length() <= unit)
    };
    (!written.is_some_and(stays)).then(|| Track::fit(channel, fineness, first, values))
}
