//! Decides whether an actor needs sending to a client, and with what priority.

use std::time::Duration;

use bevy::{math::DVec3, prelude::*};

use crate::server::settings::SendSettings;
use crate::wire::state::Packed;

/// At this many metres from a viewer, an actor is half as urgent.
const NEAR: f32 = 20.0;

/// A spawn or a record that has waited this long gets a share of the budget, whatever else waits.
pub(crate) const OVERDUE: Duration = Duration::from_secs(1);

/// How far a state is from the path implied by one sent earlier. It is the same for every client
/// that was sent that earlier state.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Deviation {
    /// In metres.
    pub error: f32,
    /// Whether the actor is due regardless of the tolerance.
    forced: bool,
    moved: bool,
}

impl Deviation {
    pub fn between(
        sent: &Packed,
        state: &Packed,
        reach: f32,
        has_rules: bool,
        step: f32,
        settings: &SendSettings,
    ) -> Self {
        let age = step * state.tick.since(sent.tick) as f32;
        let origin = if state.meta.frame.is_none() {
            state.exact_location()
        } else {
            DVec3::ZERO
        };
        let moved = has_moved(sent, state);
        let changed =
            sent.meta != state.meta || sent.extra != state.extra || sent.asleep != state.asleep;
        // A pose in a reference frame flickers with quantization, so there only a real move counts.
        let resettled = state.asleep
            && state.meta.frame.is_none()
            && (sent.location, sent.rotation) != (state.location, state.rotation);
        let has_no_path = has_rules || state.asleep;
        Self {
            error: sent
                .path(origin)
                .at(age)
                .error(&state.unpack(origin), reach.max(0.3)),
            forced: changed
                || resettled
                || moved && (has_no_path || age >= settings.refresh.as_secs_f32()),
            moved,
        }
    }

    pub fn is_due(&self, tolerance: f32) -> bool {
        self.forced || self.moved && self.error > tolerance
    }

    /// Whether the error that a lost record would leave, times the chance of that, is itself over
    /// the tolerance. Learning of the loss would take a round trip.
    pub fn is_worth_repeating(&self, loss: f32, tolerance: f32) -> bool {
        self.error * loss > tolerance
    }
}

/// How urgent a record is. Waiting raises it without bound.
pub(crate) fn priority(error: f32, seconds_waited: f32, distance: f32, weight: f32) -> f32 {
    let nearness = (NEAR / (NEAR + distance)).max(0.1);
    (error.min(1.0) + 0.05) * (1.0 + 20.0 * seconds_waited) * nearness * weight
}

/// The priority of a record, if it is overdue: above any ordinary `priority`, and highest for the oldest.
pub(crate) fn overdue_priority(seconds_waited: f32) -> Option<f32> {
    (seconds_waited >= OVERDUE.as_secs_f32()).then_some(1e20 * seconds_waited)
}

/// Whether two states differ by more than quantization noise.
fn has_moved(sent: &Packed, state: &Packed) -> bool {
    let apart = |a: IVec3, b: IVec3| {
        a.saturating_sub(b)
            .to_array()
            .iter()
            .any(|step| step.unsigned_abs() > 1)
    };
    sent.falling
        || sent.has_speed()
        || state.has_speed()
        || sent.rotation.largest != state.rotation.largest
        || apart(sent.rotation.rest, state.rotation.rest)
        || apart(sent.location, state.location)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn priority_grows_with_error_waiting_nearness_and_weight() {
        let base = priority(0.1, 0.1, 30.0, 1.0);
        for higher in [
            priority(0.2, 0.1, 30.0, 1.0),
            priority(0.1, 0.2, 30.0, 1.0),
            priority(0.1, 0.1, 10.0, 1.0),
            priority(0.1, 0.1, 30.0, 2.0),
        ] {
            assert!(higher > base);
        }
    }

    #[test]
    fn the_least_urgent_overtakes_the_most_by_waiting() {
        assert!(priority(0.0, 11.0, 1e6, 1.0) > priority(1e6, 0.0, 0.0, 1.0));
    }
}
