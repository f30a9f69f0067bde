//! How often a client sends its inputs, and how far ahead of the server it must run for that.

use std::time::Duration;

use crate::simulation::input::types::Change;
use crate::wire::inputs::{MAX_EARLY, MAX_QUIET};

/// How long before its tick an input should reach the server, on a link that loses nothing.
pub(crate) const INPUT_MARGIN: Duration = Duration::from_millis(25);
/// The least time between messages after an abrupt change, and after a gradual one. Each is a
/// little under a whole number of frames at 60 a second.
const GAPS: [Duration; 2] = [Duration::from_millis(12), Duration::from_millis(27)];
/// How many messages are sent at those `GAPS` after each kind of change, in case the first are lost.
const COPIES: [u8; 2] = [3, 2];

/// Decides when a message is due. The server repeats an input until it gets another, and a
/// datagram's headers cost more than its inputs, so most steps need none.
#[derive(Debug, Default)]
pub(super) struct Pacing {
    sent_at: Duration,
    copies_left: [u8; 2],
}

impl Pacing {
    pub fn note(&mut self, change: Change) {
        let kind = usize::from(change == Change::Gradual);
        self.copies_left[kind] = COPIES[kind];
    }

    pub fn is_urgent(&self) -> bool {
        self.copies_left[0] > 0
    }

    pub fn is_due(&self, now: Duration) -> bool {
        let kind = self.copies_left.iter().position(|&left| left > 0);
        now >= self.sent_at + kind.map_or(MAX_QUIET, |kind| GAPS[kind])
    }

    pub fn note_sent(&mut self, now: Duration) {
        self.sent_at = now;
        self.copies_left = self.copies_left.map(|left| left.saturating_sub(1));
    }
}

/// How many seconds ahead to run, so that an input arrives in time even if its first copy is lost.
pub(super) fn lead(slow_trip: f64, loss: f32, step: f64, frame: f64) -> f64 {
    let spare_copies = match loss {
        ..=0.002 => 0.0,
        ..=0.05 => 1.0,
        _ => 2.0,
    };
    // The extra half step keeps ticks away from frame boundaries when the frame rate equals the
    // tick rate.
    let margin = INPUT_MARGIN.as_secs_f64().max(1.5 * step);
    // A frame's inputs are sent together, so the first waits for the last. The time allowed for a resend is capped,
    // since a low frame rate would otherwise add too much lead.
    let (wait, copy) = (
        (frame - step).max(0.0),
        frame.clamp(1.0 / 60.0, 1.0 / 30.0).max(step),
    );
    (slow_trip + margin + wait + spare_copies * copy).min(MAX_EARLY.as_secs_f64() * 0.94)
}
