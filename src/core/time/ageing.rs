//! Keeps stored ticks comparable with the present. Ticks wrap, so one that is 2³¹ old would look like the future.
//!
//! Once in each period the authority gives every actor a new state, and a client forgets what is still ancient.

use super::clock::Tick;

/// In ticks. About 52 days, at 60 a second.
const PERIOD: u32 = 1 << 28;

/// Tells when a period has passed.
#[derive(Debug, Default)]
pub(crate) struct Period(Option<Tick>);

impl Period {
    /// Whether the period has ended by `now`. If so, the next begins.
    pub fn renew(&mut self, now: Tick) -> bool {
        let began = self.0.get_or_insert(now);
        let has_ended = is_old(*began, now);
        if has_ended {
            *began = now;
        }
        has_ended
    }
}

/// Whether a state of this tick is due to be renewed.
pub(crate) fn is_old(tick: Tick, now: Tick) -> bool {
    now.since(tick).unsigned_abs() >= PERIOD
}

/// Whether a tick is older than any state that the server still uses, and must go before it wraps.
pub(crate) fn is_ancient(tick: Tick, now: Tick) -> bool {
    now.since(tick).unsigned_abs() >= 4 * PERIOD
}

/// Moves an ancient tick to the oldest that is not, so that it keeps its order. Returns whether it did.
pub(crate) fn bring_forward(tick: &mut Tick, now: Tick) -> bool {
    let is_moved = is_ancient(*tick, now);
    if is_moved {
        *tick = now - (4 * PERIOD - 1) as i32;
    }
    is_moved
}
