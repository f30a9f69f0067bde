//! Decides on which frames renet may send.
//!
//! Each time that renet sends, it adds a datagram of acknowledgements, and it acknowledges those too. Left alone, it
//! does so on every frame for ever, which costs more than a player's inputs.

use std::time::Duration;

use bevy_replicon::prelude::Channel;

use crate::actor::replication::protocol::FRAME;

/// The longest that a reliable message waits for its acknowledgement to leave.
const MAX_OWED: Duration = Duration::from_millis(45);
/// The longest silence. Renet repeats a lost reliable message after 300 ms, but only when it may send. It is a little
/// longer than a heartbeat, so that it adds nothing to a world at rest.
const MAX_SILENCE: Duration = Duration::from_millis(350);

#[derive(Debug, Default)]
pub(crate) struct Pacer {
    sent_at: Duration,
    has_news: bool,
    /// The bytes of reliable messages that renet has yet to send once. It sends up to [`FRAME`] at a time.
    reliable: usize,
    /// When the oldest reliable message arrived that has not been acknowledged.
    owed_since: Option<Duration>,
}

impl Pacer {
    pub fn note_received(&mut self, channel: Channel, now: Duration) {
        if channel != Channel::Unreliable {
            self.owed_since.get_or_insert(now);
        }
    }

    pub fn note_queued(&mut self, channel: Channel, bytes: usize) {
        self.has_news = true;
        self.reliable += bytes * usize::from(channel != Channel::Unreliable);
    }

    /// Whether renet sends on this frame. Ask once a frame, after the frame's messages were noted.
    pub fn sends(&mut self, now: Duration) -> bool {
        let is_due = self.has_news
            || self.reliable > 0
            || self.owed_since.is_some_and(|since| now >= since + MAX_OWED)
            || now >= self.sent_at + MAX_SILENCE;
        if is_due {
            *self = Self {
                sent_at: now,
                reliable: self.reliable.saturating_sub(FRAME),
                ..Self::default()
            };
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The frames of 10 ms, out of the first 45, on which renet sends if `news` comes on frame 1.
    fn frames(news: impl Fn(&mut Pacer, Duration)) -> Vec<u64> {
        let mut pacer = Pacer::default();
        let sends = |&frame: &u64| {
            let now = Duration::from_millis(frame * 10);
            if frame == 1 {
                news(&mut pacer, now);
            }
            pacer.sends(now)
        };
        (0..45).filter(sends).collect()
    }

    #[test]
    fn renet_sends_only_when_it_has_something_to_say_or_to_repeat() {
        let (unreliable, reliable) = (Channel::Unreliable, Channel::Ordered);
        assert_eq!(frames(|own, now| own.note_received(unreliable, now)), [35]);
        assert_eq!(frames(|own, now| own.note_received(reliable, now)), [6, 41]);
        assert_eq!(frames(|own, _| own.note_queued(unreliable, 0)), [1, 36]);
        let large = frames(|own, _| own.note_queued(reliable, 150_000));
        assert_eq!(large, [1, 2, 3, 38]);
    }
}
