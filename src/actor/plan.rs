//! Decides what moves an actor on a client, and on which timeline it is drawn.
//!
//! The client follows the `Plan`, and the server rewinds by it, so the two cannot disagree.

use bevy::prelude::*;
use bevy_rapier3d::prelude::RigidBody;

use crate::core::{correction::Correction, time::timeline::Timeline};
use crate::wire::state::Mode;

/// What moves a proxy on a client.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Mover {
    /// The client's own game.
    #[default]
    Game,
    /// The client's own simulation, which the server follows: see `ClientAuthority`.
    Lent,
    /// The proxy's received states, sampled on this timeline, with no simulation.
    Path(Timeline),
    /// Rapier, with a corrective velocity towards the received state.
    Steered,
    /// Rapier, with a replay from each received state that disagrees.
    Predicted,
    /// A character's movement rules, with a replay from each received state that disagrees.
    Character,
}

/// Everything that a [`Plan`] depends on.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct PlanFacts {
    /// What moves the actor on the server.
    pub mode: Mode,
    /// The client's correction for this actor.
    pub correction: Correction,
    /// Whether the client controls the actor.
    pub is_owned: bool,
    /// Whether the server lends the actor's movement to its controller.
    pub is_lent: bool,
    pub has_body: bool,
    pub is_character: bool,
    /// Whether the server's game moves the character by its `Transform`, so that its rules do not explain its path.
    pub moved_by_game: bool,
    /// Whether the actor has `RigidBodyDisabled`.
    pub is_switched_off: bool,
    /// Whether the server has stopped sending the actor's movement.
    pub is_withheld: bool,
    /// Whether `CharacterSettings::simulate_to_present` is off.
    pub characters_lag: bool,
    /// The mover that has brought the actor to the client's present, if one has.
    pub caught_up_by: Option<Mover>,
    /// The mover that simulated the actor until it went out of reach, while it is out of reach.
    pub left_by: Option<Mover>,
}

/// How a client follows one actor.
#[derive(Component, Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    pub mover: Mover,
    /// The timeline on which the actor is drawn. [`Mover::timeline`] gives the timeline of its body.
    pub timeline: Timeline,
}

impl Plan {
    pub fn choose(facts: PlanFacts) -> Self {
        let mover = Mover::choose(facts);
        let timeline = match mover {
            Mover::Game | Mover::Lent => Timeline::Local,
            _ if facts.is_owned && mover.predicts() => Timeline::Local,
            Mover::Character if facts.characters_lag => Timeline::Arrival,
            _ if facts.correction == Correction::Auto && !facts.is_owned => Timeline::Lagged,
            _ => mover.timeline(),
        };
        let mover = match facts.left_by == Some(mover) && timeline == Timeline::Lagged {
            true => Mover::OUT_OF_REACH,
            false => mover,
        };
        Self { mover, timeline }
    }

    pub fn with_mover(self, mover: Mover) -> Self {
        Self { mover, ..self }
    }
}

impl Mover {
    /// The mover of an actor that nothing simulated could touch soon: its path, at the time at which it is drawn.
    pub const OUT_OF_REACH: Self = Self::Path(Timeline::Lagged);

    fn choose(facts: PlanFacts) -> Self {
        let asked = match Timeline::of(facts.correction) {
            Timeline::Lagged => Timeline::Present,
            other => other,
        };
        let timeline = if facts.is_owned {
            Timeline::Present
        } else {
            asked
        };
        let mover = match facts.mode {
            Mode::Off => Self::Game,
            // Nothing simulates a body that is switched off, not even its owner.
            Mode::Plain if facts.is_switched_off => Self::Path(asked),
            // A withheld character may have stopped in the air or in the floor, where its rules would not leave it.
            Mode::Plain if facts.is_withheld && !facts.is_owned => Self::Path(asked),
            Mode::Adrift => Self::Path(asked),
            _ if timeline == Timeline::Interpolation => Self::Path(timeline),
            Mode::Physics if facts.has_body && timeline == Timeline::Arrival => Self::Steered,
            Mode::Physics if facts.has_body => Self::Predicted,
            Mode::Plain if facts.is_character && !facts.moved_by_game => Self::Character,
            Mode::Plain if facts.is_owned => Self::Game,
            _ => Self::Path(timeline),
        };
        // A lent actor is first predicted up to the present, and only then left to its client.
        let is_caught_up = [Some(mover), Some(Self::Lent)].contains(&facts.caught_up_by);
        let is_ready = mover == Self::Game || mover.predicts() && is_caught_up;
        if facts.is_owned && facts.is_lent && !facts.mode.is_attached() && is_ready {
            return Self::Lent;
        }
        mover
    }

    /// The timeline of the actor's body.
    pub fn timeline(self) -> Timeline {
        match self {
            Self::Game | Self::Lent => Timeline::Local,
            Self::Path(timeline) => timeline,
            Self::Steered => Timeline::Arrival,
            Self::Predicted | Self::Character => Timeline::Present,
        }
    }

    /// Whether received states are brought forward by replaying.
    pub fn predicts(self) -> bool {
        matches!(self, Self::Predicted | Self::Character)
    }

    /// Whether the actor is a dynamic body that is corrected towards a `PhysicsTarget`.
    pub fn is_body(self) -> bool {
        matches!(self, Self::Steered | Self::Predicted)
    }

    /// Whether the client's own steps move the actor.
    pub fn is_simulated(self) -> bool {
        !matches!(self, Self::Game | Self::Path(_))
    }

    /// The type that the rigid body should have, given its `current` type.
    pub fn body_type(self, current: RigidBody, is_moving: bool) -> RigidBody {
        match (self, current) {
            (Self::Steered | Self::Predicted, _) => RigidBody::Dynamic,
            (Self::Game | Self::Lent | Self::OUT_OF_REACH, _) => current,
            (Self::Path(_), RigidBody::Fixed) if !is_moving => current,
            (Self::Path(_) | Self::Character, _) => RigidBody::KinematicPositionBased,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_actor_has_its_mover_and_timeline_under_each_correction() {
        use Mover::*;
        use Timeline::*;

        let body = PlanFacts {
            has_body: true,
            ..default()
        };
        let plain = PlanFacts {
            mode: Mode::Plain,
            ..body
        };
        let character = PlanFacts {
            is_character: true,
            ..plain
        };
        let owned = |facts| PlanFacts {
            is_owned: true,
            ..facts
        };
        let lent = |facts, caught_up_by| PlanFacts {
            is_lent: true,
            caught_up_by,
            ..owned(facts)
        };
        let paths = [Arrival, Interpolation, Present].map(|on| (Path(on), on));
        let [arrival, between, present] = paths;
        let on_path = [arrival, between, present, (Path(Present), Lagged)];
        let bodies = [
            (Steered, Arrival),
            between,
            (Predicted, Present),
            (Predicted, Lagged),
        ];
        let (walks, late) = ((Character, Present), (Character, Arrival));

        #[rustfmt::skip]
        let table = [
            // Under `Steer`, `Interpolate`, `Predict` and `Auto`.
            (body, bodies),
            (PlanFacts { is_character: true, ..body }, bodies),
            (PlanFacts { is_lent: true, ..body }, bodies),
            (PlanFacts { left_by: Some(Predicted), ..body }, [bodies[0], between, bodies[2], (Path(Lagged), Lagged)]),
            (PlanFacts { left_by: Some(Character), ..body }, bodies),
            (owned(PlanFacts { left_by: Some(Predicted), ..body }), [(Predicted, Local); 4]),
            (PlanFacts { has_body: false, ..body }, on_path),
            (plain, on_path),
            (PlanFacts { mode: Mode::Attached, ..body }, on_path),
            (PlanFacts { mode: Mode::Adrift, ..character }, on_path),
            (PlanFacts { is_switched_off: true, ..character }, on_path),
            (PlanFacts { moved_by_game: true, ..character }, on_path),
            (PlanFacts { mode: Mode::Off, ..body }, [(Game, Local); 4]),
            (character, [walks, between, walks, (Character, Lagged)]),
            (PlanFacts { characters_lag: true, ..character }, [late, between, late, late]),
            (owned(body), [(Predicted, Local); 4]),
            (owned(plain), [(Game, Local); 4]),
            (owned(PlanFacts { characters_lag: true, ..character }), [(Character, Local); 4]),
            (owned(PlanFacts { is_switched_off: true, ..character }), [arrival, between, present, present]),
            (lent(plain, None), [(Lent, Local); 4]),
            (lent(body, None), [(Predicted, Local); 4]),
            (lent(body, Some(Steered)), [(Predicted, Local); 4]),
            (lent(body, Some(Predicted)), [(Lent, Local); 4]),
            (lent(character, Some(Lent)), [(Lent, Local); 4]),
            (lent(PlanFacts { mode: Mode::Attached, ..body }, Some(Lent)), [present; 4]),
        ];
        let corrections = [
            Correction::Steer,
            Correction::Interpolate,
            Correction::Predict,
            Correction::Auto,
        ];
        for (facts, expected) in table {
            let plans = corrections.map(|correction| {
                Plan::choose(PlanFacts {
                    correction,
                    ..facts
                })
            });
            assert_eq!(
                plans.map(|plan| (plan.mover, plan.timeline)),
                expected,
                "{facts:?}"
            );
        }
    }
}
