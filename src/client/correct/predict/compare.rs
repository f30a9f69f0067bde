//! Decides whether the server's state of one tick differs from the client's enough to be corrected.

use bevy::prelude::*;

use crate::client::correct::rest_rule::IN_PLACE;
use crate::core::{motion::state::RigidBodyState, time::clock::Tick};
use crate::simulation::rules::history::RulesState;
use crate::wire::state::Packed;

/// Scales the server's tolerance when comparing with an implied path. The server's body may be that
/// far off the path, so a correct prediction may be too.
const SILENT_MARGIN: f32 = 1.5;

/// The server's state at one tick: either a record, or the path that an earlier record implies.
pub(crate) struct ServerSample<'a> {
    pub source: &'a Packed,
    pub tick: Tick,
    pub is_record: bool,
}

/// The kind of actor whose states are compared.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    /// The rest rule handles the pose, so only the rules' state is compared.
    Resting,
    Character {
        owned: bool,
    },
    /// `reach` is how far the body extends from its origin.
    Body {
        reach: f32,
    },
}

impl<'a> ServerSample<'a> {
    /// A record is checked once, at its own tick. After that, if it implies a path, it is checked
    /// at each tick that is newly `confirmed`. The tick is kept within the history.
    pub fn new(
        source: &'a Packed,
        is_record: bool,
        has_path: bool,
        confirmed: Option<Tick>,
        (oldest, present): (Tick, Tick),
    ) -> Option<Self> {
        let implied = confirmed.filter(|tick| has_path && tick.since(source.tick) > 0);
        let tick = is_record.then_some(source.tick).or(implied)?;
        let tick = tick.later(oldest).earlier(present);
        Some(Self {
            source,
            tick,
            is_record,
        })
    }

    /// The state from which to replay another player's actor, whose `first` relayed input follows
    /// `source`. A resting actor's record still holds on the tick before that.
    pub fn before_input(source: &'a Packed, first: Tick, (oldest, present): (Tick, Tick)) -> Self {
        let tick = if source.asleep {
            source.tick.later(first - 1)
        } else {
            source.tick
        };
        Self {
            source,
            tick: tick.later(oldest).earlier(present),
            is_record: true,
        }
    }

    /// How far the client's history is from the server's state, in metres. A difference in the
    /// rules' state, or missing history, gives `f32::MAX`.
    pub fn error(
        &self,
        subject: Subject,
        (state, rules): (&RigidBodyState, Option<&RulesState>),
        (had, had_rules): (Option<RigidBodyState>, Option<&RulesState>),
    ) -> f32 {
        let both_rules = rules.zip(had_rules);
        let rules_agree = both_rules.map(|(a, b)| {
            a.state == b.state
                && a.motion.mode == b.motion.mode
                && a.motion.memory.agrees_with(b.motion.memory)
        });
        let error = match subject {
            Subject::Resting => (rules_agree != Some(false)).then_some(0.0),
            Subject::Character { owned } => had
                .zip(both_rules)
                .filter(|_| rules_agree == Some(true))
                .map(|(had, (rules, had_rules))| {
                    let moving = |state: &RigidBodyState, rules: &RulesState| RigidBodyState {
                        linear_velocity: rules.motion.velocity,
                        ..RigidBodyState::still(state.pose())
                    };
                    moving(state, rules)
                        .error(&moving(&had, had_rules), if owned { 0.2 } else { 0.5 })
                }),
            // Only a record gives a moving body's rules' state. An implied path does not.
            Subject::Body { .. }
                if self.is_record && rules.is_some() && rules_agree != Some(true) =>
            {
                None
            }
            Subject::Body { reach } => had.map(|had| had.error(state, reach)),
        };
        error.unwrap_or(f32::MAX)
    }

    /// The largest error that is left uncorrected, given the client's tolerance and the server's.
    pub fn tolerance(&self, at_rest: bool, own: f32, server: f32) -> f32 {
        if at_rest {
            // Nothing more will be sent, so any error would stay.
            IN_PLACE.min(own)
        } else if self.is_record || self.source.linear == IVec3::ZERO && !self.source.falling {
            own
        } else {
            server * SILENT_MARGIN + own
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulation::character::motion::MovementMode;

    fn flying() -> Packed {
        Packed {
            tick: Tick::new(100),
            linear: IVec3::X,
            ..default()
        }
    }

    fn sample(source: &Packed, is_record: bool) -> ServerSample<'_> {
        ServerSample {
            source,
            tick: source.tick,
            is_record,
        }
    }

    #[test]
    fn a_record_is_checked_at_its_own_tick_and_its_path_at_each_confirmed_one() {
        let tick = |is_record, has_path, confirmed, present| {
            ServerSample::new(
                &flying(),
                is_record,
                has_path,
                Some(Tick::new(confirmed)),
                (Tick::new(present) - 63, Tick::new(present)),
            )
            .map(|sample| sample.tick.get())
        };
        assert_eq!(tick(true, true, 106, 110), Some(100));
        assert_eq!(tick(false, true, 106, 110), Some(106));
        assert_eq!(tick(false, true, 100, 110), None);
        assert_eq!(tick(false, false, 106, 110), None);
        assert_eq!(tick(true, true, 106, 98), Some(98));
        assert_eq!(tick(true, true, 106, 263), Some(200));
    }

    #[test]
    fn poses_are_measured_in_metres_and_rules_must_agree_exactly() {
        let (source, state, falling) = (flying(), RigidBodyState::default(), RulesState::default());
        let had = Some(RigidBodyState {
            position: Vec3::X,
            ..state
        });
        let mut walking = RulesState::default();
        walking.motion.mode = MovementMode::Walking;
        let errors = |subject, is_record| {
            [Some(&falling), Some(&walking), None].map(|had_rules| {
                sample(&source, is_record).error(
                    subject,
                    (&state, Some(&falling)),
                    (had, had_rules),
                )
            })
        };
        let (body, wrong) = (Subject::Body { reach: 1.0 }, f32::MAX);
        assert_eq!(errors(body, true), [1.0, wrong, wrong]);
        assert_eq!(errors(body, false), [1.0; 3]);
        assert_eq!(
            errors(Subject::Character { owned: true }, false),
            [1.0, wrong, wrong]
        );
        assert_eq!(errors(Subject::Resting, false), [0.0, wrong, 0.0]);
    }

    #[test]
    fn silence_allows_the_servers_tolerance_too_and_a_last_record_the_least() {
        let (moving, still) = (flying(), Packed::default());
        assert_eq!(sample(&moving, true).tolerance(false, 0.25, 1.0), 0.25);
        assert_eq!(sample(&moving, false).tolerance(false, 0.25, 1.0), 1.75);
        assert_eq!(sample(&still, false).tolerance(false, 0.25, 1.0), 0.25);
        assert_eq!(sample(&still, true).tolerance(true, 0.25, 1.0), IN_PLACE);
    }
}
