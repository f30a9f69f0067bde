//! Chooses what moves each proxy (a client's copy of an actor), and holds its correction state.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use super::{
    correct::{force_estimate::ForceEstimate, rest_rule::Rest},
    history::History,
    sampler::Ride,
    snapshot_buffer::SnapshotBuffer,
};
use crate::actor::{net_actor::NetRole, smoother::Smoother, ties::attachment::Attachment};
use crate::core::{
    correction::Correction,
    settings::{ActorOverride, or_shared},
    time::{
        clock::{ActorClock, Tick, TickTime},
        world_time::WorldTime,
    },
};
use crate::simulation::{
    character::{capsule::Character, motion::CharacterMotion, settings::CharacterSettings},
    rules::{history::StepHistory, step::Stepping},
};
use crate::smoothing::time::{Delays, DrawnBy};
use crate::wire::state::{Mode, Packed};

/// What moves a proxy on this client.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum MovedBy {
    /// The client's own game.
    #[default]
    Game,
    /// Its snapshot buffer, sampled at the correction's delay, with no simulation.
    Path(Correction),
    /// The physics simulation, with this correction applied.
    Body(Correction),
    /// A character's movement rules.
    Character,
}

impl MovedBy {
    fn choose(
        mode: Mode,
        correction: Correction,
        owned: bool,
        has_body: bool,
        is_character: bool,
    ) -> Self {
        let correction = if owned {
            Correction::Predict
        } else {
            correction.of_body()
        };
        match mode {
            Mode::Off => Self::Game,
            _ if correction == Correction::Interpolate => Self::Path(correction),
            Mode::Physics if has_body => Self::Body(correction),
            Mode::Plain if is_character => Self::Character,
            Mode::Plain if owned => Self::Game,
            _ => Self::Path(correction),
        }
    }

    /// The correction whose timeline the actor follows.
    pub fn correction(self) -> Option<Correction> {
        match self {
            Self::Path(correction) | Self::Body(correction) => Some(correction),
            Self::Character => Some(Correction::Predict),
            Self::Game => None,
        }
    }

    /// Whether received states are brought forward by replaying.
    pub fn predicts(self) -> bool {
        matches!(self, Self::Character | Self::Body(Correction::Predict))
    }

    /// The type that the rigid body should have, given its `current` type.
    fn body_type(self, current: RigidBody, moving: bool) -> RigidBody {
        match (self, current) {
            (Self::Body(_), _) => RigidBody::Dynamic,
            (Self::Game, _) => current,
            (Self::Path(_), RigidBody::Fixed) if !moving => current,
            (Self::Path(_) | Self::Character, _) => RigidBody::KinematicPositionBased,
        }
    }
}

/// The client's bookkeeping for moving and correcting one proxy.
#[derive(Component, Debug, Default)]
#[require(History, Stepping, DrawnBy)]
pub(crate) struct ProxyState {
    pub moved_by: MovedBy,
    /// Whether a state has arrived that `on_rep::route` has not applied yet.
    pub has_update: bool,
    /// The client's tick when the last state arrived.
    pub last_update: Tick,
    /// The teleport count of the state last applied, once there is one.
    pub teleports: Option<u8>,
    /// Set when a body should snap to the server's state, ignoring its own history.
    pub restart: bool,
    /// The tick of the received state that prediction or steering last used.
    pub checked: Option<Tick>,
    /// The moment at which the snapshot buffer was last sampled. `None` once the actor is at rest.
    pub shown: Option<TickTime>,
    /// The reference frame that the actor rides, as of the last step.
    pub ride: Option<Box<Ride>>,
    pub rest: Rest,
    pub force: ForceEstimate,
    /// Whether this client was lent its movement.
    pub is_lent: bool,
    /// How many ticks behind the present its body is simulated.
    pub behind: i32,
    /// The body type that the game set, if the crate replaced it. Level actors get it back on
    /// disconnect.
    pub own_body: Option<RigidBody>,
}

impl ProxyState {
    /// Whether this client's own steps move it.
    pub fn is_simulated(&self) -> bool {
        matches!(self.moved_by, MovedBy::Body(_) | MovedBy::Character) || self.is_lent
    }

    /// Whether only physics moves it, so that it can be simulated at any time.
    pub fn is_loose(&self, buffer: &SnapshotBuffer, has_rules: bool) -> bool {
        self.moved_by == MovedBy::Body(Correction::Predict)
            && !has_rules
            && buffer.newest().meta.frame.is_none()
    }

    /// The received state that the actor currently displays.
    pub fn shown_state<'a>(
        &self,
        buffer: &'a SnapshotBuffer,
        delays: &Delays,
        tick: Tick,
    ) -> &'a Packed {
        match self.moved_by {
            MovedBy::Path(correction) => {
                buffer.source(correction, tick, delays.time(correction, tick))
            }
            _ => buffer.newest(),
        }
    }
}

/// Decides which actors run their rules on this step.
pub(crate) fn choose_stepping(
    mut actors: Query<
        (
            &ProxyState,
            &SnapshotBuffer,
            &NetRole,
            Option<&CharacterMotion>,
            &mut Stepping,
        ),
        With<StepHistory>,
    >,
    clock: Res<ActorClock>,
    (fixed, time): (Res<Time<Fixed>>, Res<WorldTime>),
    settings: Res<CharacterSettings>,
) {
    for (proxy, buffer, &role, motion, mut stepping) in &mut actors {
        // The server is rightly silent about one that rests, though it holds something or was just pushed.
        let holds_on = buffer.newest().asleep
            && (proxy.rest.disturbed.is_some()
                || motion.is_some_and(|motion| motion.memory.reaches));
        let silence =
            time.hurried(fixed.timestep()) * clock.tick().since(proxy.last_update).unsigned_abs();
        let is_stale =
            role == NetRole::SimulatedProxy && silence > settings.max_extrapolation && !holds_on;
        *stepping = match proxy.moved_by {
            MovedBy::Game if proxy.is_lent => Stepping::Run,
            MovedBy::Game | MovedBy::Path(_) => Stepping::Skip,
            MovedBy::Character if is_stale => Stepping::Stand,
            MovedBy::Character | MovedBy::Body(_) => Stepping::Run,
        };
    }
}

/// Updates each proxy's [`MovedBy`], and restarts its correction when that changes.
pub(crate) fn choose_mover(
    (correction, characters): (Res<Correction>, Res<CharacterSettings>),
    mut smoothers: Query<&mut Smoother>,
    mut actors: Query<(
        Entity,
        &SnapshotBuffer,
        &NetRole,
        (&mut ProxyState, &mut DrawnBy),
        (Has<RigidBody>, Has<Character>, Has<RigidBodyDisabled>),
        Option<&Attachment>,
        Option<&ActorOverride<Correction>>,
    )>,
) {
    actors.iter_mut().for_each(|item| {
        let (actor, buffer, &role, state, (has_body, is_character, is_off), attachment, own) = item;
        let (mut proxy, mut drawn) = state;
        // A welded actor counts as having a body, since it gets that back when it is detached.
        let has_body = has_body || attachment.and_then(Attachment::own_body).is_some();
        let owned = role == NetRole::AutonomousProxy;
        let (mode, correction) = (buffer.newest().meta.mode, *or_shared(own, &correction));
        let moved_by = match mode {
            // Nothing simulates a body that is switched off, not even its owner.
            Mode::Plain if is_off => MovedBy::Path(correction.of_body()),
            Mode::Adrift => MovedBy::Path(correction.of_body()),
            _ => MovedBy::choose(mode, correction, owned, has_body, is_character),
        };
        // A lent actor is predicted up to the present, and then left to this client.
        let is_lent = owned && buffer.newest().meta.lent && !mode.is_attached();
        let is_current =
            !proxy.restart && proxy.behind == 0 && (proxy.moved_by == moved_by || proxy.is_lent);
        let is_taken_over = is_lent && moved_by.predicts() && is_current;
        let moved_by = if is_taken_over {
            MovedBy::Game
        } else {
            moved_by
        };
        proxy.is_lent = is_lent && moved_by == MovedBy::Game;
        drawn.0 = match moved_by {
            MovedBy::Game => None,
            MovedBy::Character if owned => None,
            MovedBy::Character if !characters.simulate_to_present => Some(Correction::Steer),
            _ if correction == Correction::Auto && !owned => Some(correction),
            _ => moved_by.correction(),
        };
        if moved_by != proxy.moved_by
            && let Ok(mut smoother) = smoothers.get_mut(actor)
        {
            smoother.hidden = false;
            let corrections = moved_by.correction().zip(proxy.moved_by.correction());
            if corrections.is_some_and(|(new, old)| new != old) {
                smoother.fade_slowly();
            }
            (proxy.moved_by, proxy.ride) = (moved_by, None);
            (proxy.has_update, proxy.restart) = (true, !is_taken_over);
        }
    });
}

/// Makes each rigid body dynamic or kinematic, to suit what moves it.
pub(crate) fn keep_body_types(
    mut actors: Query<(&SnapshotBuffer, &mut ProxyState, &mut RigidBody), Without<Attachment>>,
) {
    actors.iter_mut().for_each(|(buffer, mut proxy, mut body)| {
        let current = *body;
        if body.set_if_neq(proxy.moved_by.body_type(current, !buffer.newest().asleep)) {
            proxy.own_body.get_or_insert(current);
        }
    });
}
