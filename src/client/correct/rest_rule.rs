//! The rest rule: a body or character that is asleep on the server stays still on a client, within
//! [`IN_PLACE`] of the server's pose.
//!
//! A predicted cause, such as the local player's push, may move the actor for a while. The actor is
//! put back once the server has had time to simulate the same cause and has sent no update.

use crate::core::{motion::state::RigidBodyState, time::clock::Tick};

/// An actor within this many metres of its rest position is left alone.
pub(crate) const IN_PLACE: f32 = 0.002;

/// One actor's state under the rest rule.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Rest {
    /// When something on this client disturbed the body.
    pub disturbed: Option<Tick>,
}

/// What to do with a body that is asleep on the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Leave,
    Wake,
    Sleep,
    PutBack,
}

/// The limits on how long a disturbed body may simulate freely.
pub(crate) struct Deadlines {
    pub now: Tick,
    /// The body is known to have been asleep on the server up to this tick.
    pub confirmed: Option<Tick>,
    /// The body is put back once `confirmed` is this many ticks past the disturbance.
    pub grace: i32,
    /// The body is put back after this many ticks in any case.
    pub most: i32,
}

impl Rest {
    /// Decides what to do on this tick. `pushed` tells whether an undisturbed body was just pushed.
    pub fn judge(
        &mut self,
        asleep: bool,
        in_place: bool,
        pushed: impl FnOnce() -> bool,
        deadlines: &Deadlines,
    ) -> Verdict {
        if asleep && in_place {
            self.disturbed = None;
            return Verdict::Leave;
        }
        let free = match self.disturbed {
            Some(since) => {
                let refuted = deadlines
                    .confirmed
                    .is_some_and(|tick| tick.since(since) >= deadlines.grace);
                !refuted && (0..deadlines.most).contains(&deadlines.now.since(since))
            }
            None => pushed(),
        };
        self.disturbed = free.then(|| self.disturbed.unwrap_or(deadlines.now));
        match (free, in_place) {
            (true, _) if asleep => Verdict::Wake,
            (true, _) => Verdict::Leave,
            (false, true) => Verdict::Sleep,
            (false, false) => Verdict::PutBack,
        }
    }
}

pub(crate) fn is_in_place(body: &RigidBodyState, rest: &RigidBodyState) -> bool {
    // Far from the origin, `f32` precision is coarser than `IN_PLACE`.
    let allowance = IN_PLACE.max(rest.position.abs().max_element() * 2.0 * f32::EPSILON);
    body.position.distance_squared(rest.position) <= allowance * allowance
        && (body.rotation * rest.rotation.inverse())
            .xyz()
            .length_squared()
            <= 0.001 * 0.001
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(now: u32, confirmed: u32) -> Deadlines {
        Deadlines {
            now: Tick::new(now),
            confirmed: Some(Tick::new(confirmed)),
            grace: 9,
            most: 60,
        }
    }

    #[test]
    fn a_pushed_body_is_free_until_the_server_could_have_felt_the_push() {
        let mut rest = Rest::default();
        assert_eq!(
            rest.judge(false, true, || true, &at(100, 97)),
            Verdict::Leave
        );
        assert_eq!(
            rest.judge(false, false, || false, &at(111, 108)),
            Verdict::Leave
        );
        assert_eq!(
            rest.judge(false, false, || true, &at(112, 109)),
            Verdict::PutBack
        );
    }

    #[test]
    fn with_no_word_from_the_server_it_is_free_for_a_second() {
        let mut rest = Rest {
            disturbed: Some(Tick::new(100)),
        };
        assert_eq!(
            rest.judge(false, false, || true, &at(159, 90)),
            Verdict::Leave
        );
        assert_eq!(
            rest.judge(false, false, || true, &at(160, 90)),
            Verdict::PutBack
        );
    }

    #[test]
    fn a_body_that_merely_woke_goes_back_to_sleep() {
        assert_eq!(
            Rest::default().judge(false, true, || false, &at(100, 97)),
            Verdict::Sleep
        );
        assert_eq!(
            Rest::default().judge(true, false, || false, &at(100, 97)),
            Verdict::PutBack
        );
    }
}
