//! Gives Bevy's fixed loop more or less time than the frame took, unseen by the game.

use std::time::Duration;

use bevy::prelude::*;

use super::clock::Tick;

/// The frame's true `Time<Virtual>`, while a copy with another delta feeds the fixed loop.
#[derive(Resource, Debug, Default)]
pub(crate) struct FrameTime(Option<Time<Virtual>>);

impl FrameTime {
    /// Makes this frame's fixed loop run for `delta`. Call it just before the loop.
    pub fn feed(&mut self, frame: &mut Time<Virtual>, delta: Duration) {
        if delta != frame.delta() {
            self.0.get_or_insert(*frame);
            frame.advance_by(delta);
        }
    }
}

/// Restores the frame's true time, before any game system can see the copy.
pub(crate) fn restore_frame(mut saved: ResMut<FrameTime>, mut frame: ResMut<Time<Virtual>>) {
    if let Some(real) = saved.0.take() {
        *frame = real;
    }
}

/// Restores `Time` too, since Bevy copies the virtual time into it when the fixed loop ends.
pub(crate) fn restore_generic(frame: Res<Time<Virtual>>, mut time: ResMut<Time>) {
    *time = frame.as_generic();
}

/// The time that this frame would have at full speed.
pub(crate) fn unscaled_delta(real: &Time<Real>, frame: &Time<Virtual>) -> Duration {
    real.delta().min(frame.max_delta())
}

/// The virtual time left until `tick` has been run and fully drawn: a nanosecond short of the next step.
pub(crate) fn until_end_of(tick: Tick, now: Tick, fixed: &Time<Fixed>) -> Duration {
    let steps = tick.since(now).saturating_add(1).max(0).unsigned_abs();
    (fixed.timestep() * steps).saturating_sub(fixed.overstep() + Duration::from_nanos(1))
}

/// Advances the overstep to just short of the next step, since a paused world is drawn at the end of its last step.
pub(crate) fn finish_step(fixed: &mut Time<Fixed>) {
    fixed.accumulate_overstep(until_end_of(Tick::default(), Tick::default(), fixed));
}

/// Returns the virtual time that passes in a `frame` of real time, and the speed at the end of the
/// frame. A `change` is the virtual time left until the speed changes, and the new speed.
pub(crate) fn advance(
    frame: Duration,
    speed: f32,
    change: Option<(Duration, f32)>,
) -> (Duration, f32) {
    let at = |time: Duration, speed: f32| match speed {
        1.0 => time,
        _ => time.mul_f64(speed.into()),
    };
    match change {
        Some((Duration::ZERO, next)) => (at(frame, next), next),
        Some((left, next)) if at(frame, speed) >= left => {
            let after = frame.saturating_sub(left.div_f64(speed.into()));
            (left + at(after, next), next)
        }
        _ => (at(frame, speed), speed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_split_at_a_change_of_speed() {
        let ms = Duration::from_millis;
        assert_eq!(advance(ms(16), 0.5, Some((ms(9), 2.0))), (ms(8), 0.5));
        assert_eq!(advance(ms(16), 0.5, Some((ms(4), 2.0))), (ms(20), 2.0));
        assert_eq!(advance(ms(16), 1.0, Some((ms(4), 0.0))), (ms(4), 0.0));
        assert_eq!(advance(ms(16), 0.0, Some((ms(4), 1.0))), (ms(0), 0.0));
    }
}
