//! What moves a client's copy of an actor, and what that needs to remember.

use std::fmt::Debug;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use super::{
    frames::Ride, history::History, rest_rule::Rest, snapshot_buffer::Track, unknown_force::Drift,
};
use crate::{
    actor::{attachment::Attachment, net_actor::NetRole, smoother::Smoother},
    core::{
        clock::{ActorClock, Tick, TickTime},
        correction::Correction,
        settings::{ActorOverride, or_shared},
    },
    presentation::time::{Delays, DrawnBy},
    simulation::{
        character::{capsule::Character, settings::CharacterSettings},
        history::Journal,
        step::Turn,
    },
    wire::state::{Mode, Packed},
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Follow {
    /// The client's own game.
    #[default]
    Nothing,
    /// Its track, on the correction's timeline.
    Path(Correction),
    /// The physics, and the correction.
    Body(Correction),
    /// A character's rules.
    Character,
}

impl Follow {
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
            correction
        };
        match mode {
            Mode::Off => Self::Nothing,
            _ if correction == Correction::Interpolate => Self::Path(correction),
            Mode::Physics if has_body => Self::Body(correction),
            Mode::Plain if is_character => Self::Character,
            Mode::Plain if owned => Self::Nothing,
            _ => Self::Path(correction),
        }
    }

    /// The correction whose time it follows.
    pub fn correction(self) -> Option<Correction> {
        match self {
            Self::Path(correction) | Self::Body(correction) => Some(correction),
            Self::Character => Some(Correction::Predict),
            Self::Nothing => None,
        }
    }

    /// Whether received states are brought forward by replaying.
    pub fn predicts(self) -> bool {
        matches!(self, Self::Character | Self::Body(Correction::Predict))
    }

    /// The type that a body should have, given the one that it has.
    fn body_type(self, current: RigidBody, moving: bool) -> RigidBody {
        match (self, current) {
            (Self::Body(_), _) => RigidBody::Dynamic,
            (Self::Nothing, _) => current,
            (Self::Path(_), RigidBody::Fixed) if !moving => current,
            (Self::Path(_) | Self::Character, _) => RigidBody::KinematicPositionBased,
        }
    }
}

#[derive(Component, Debug)]
#[require(History, Turn, DrawnBy)]
pub(crate) struct Follower {
    pub follow: Follow,
    /// Whether a state has arrived that is yet to be routed.
    pub news: bool,
    /// The client's tick when the last state arrived.
    pub heard: Tick,
    /// The teleport count of the state last applied, once there is one.
    pub teleports: Option<u8>,
    /// Set when a body should take its target's state outright.
    pub fresh: bool,
    /// The tick of the state that prediction last went by.
    pub checked: Option<Tick>,
    /// The moment last shown of a path, unless it has come to rest.
    pub shown: Option<TickTime>,
    pub ride: Option<Box<Ride>>,
    pub rest: Rest,
    pub drift: Drift,
    /// The type that the game gave the body, if it was changed.
    pub own_body: Option<RigidBody>,
}

impl Default for Follower {
    fn default() -> Self {
        Self {
            follow: default(),
            news: true,
            heard: default(),
            teleports: None,
            fresh: true,
            checked: None,
            shown: None,
            ride: None,
            rest: default(),
            drift: default(),
            own_body: None,
        }
    }
}

impl Follower {
    /// The received state that the actor now shows.
    pub fn shown_state<'a>(&self, track: &'a Track, delays: &Delays, tick: Tick) -> &'a Packed {
        match self.follow {
            Follow::Path(correction) => {
                track.source(correction, tick, delays.time(correction, tick))
            }
            _ => track.newest(),
        }
    }
}

/// Decides whose rules run on this step.
pub(crate) fn choose_turns(
    mut actors: Query<(&Follower, &NetRole, &mut Turn), With<Journal>>,
    clock: Res<ActorClock>,
    time: Res<Time<Fixed>>,
    settings: Res<CharacterSettings>,
) {
    for (follower, &role, mut turn) in &mut actors {
        let silence = time.timestep() * clock.tick().since(follower.heard).unsigned_abs();
        let is_stale = role == NetRole::SimulatedProxy && silence > settings.max_extrapolation;
        *turn = match follower.follow {
            Follow::Nothing | Follow::Path(_) => Turn::Skip,
            Follow::Character if is_stale => Turn::Stand,
            Follow::Character | Follow::Body(_) => Turn::Run,
        };
    }
}

pub(crate) fn choose_follow(
    (correction, characters): (Res<Correction>, Res<CharacterSettings>),
    mut smoothers: Query<&mut Smoother>,
    mut actors: Query<(
        Entity,
        &Track,
        &NetRole,
        (&mut Follower, &mut DrawnBy),
        (Has<RigidBody>, Has<Character>),
        Option<&Attachment>,
        Option<&ActorOverride<Correction>>,
    )>,
) {
    actors.iter_mut().for_each(
        |(
            actor,
            track,
            &role,
            (mut follower, mut drawn),
            (has_body, is_character),
            attachment,
            own,
        )| {
            // A welded actor gets its body back when it is let go.
            let has_body = has_body || attachment.is_some_and(Attachment::has_own_body);
            let owned = role == NetRole::AutonomousProxy;
            let follow = Follow::choose(
                track.newest().head.mode,
                *or_shared(own, &correction),
                owned,
                has_body,
                is_character,
            );
            drawn.0 = match follow {
                Follow::Character => {
                    (!owned && !characters.simulate_to_present).then_some(Correction::Steer)
                }
                _ => follow.correction(),
            };
            if follow != follower.follow
                && let Ok(mut smoother) = smoothers.get_mut(actor)
            {
                smoother.veiled = false;
                let corrections = follow.correction().zip(follower.follow.correction());
                if corrections.is_some_and(|(new, old)| new != old) {
                    smoother.go_gently();
                }
                (
                    follower.follow,
                    follower.news,
                    follower.fresh,
                    follower.ride,
                ) = (follow, true, true, None);
            }
        },
    );
}

pub(crate) fn keep_body_types(
    mut actors: Query<(&Track, &mut Follower, &mut RigidBody), Without<Attachment>>,
) {
    actors
        .iter_mut()
        .for_each(|(track, mut follower, mut body)| {
            let current = *body;
            if body.set_if_neq(follower.follow.body_type(current, !track.newest().asleep)) {
                follower.own_body.get_or_insert(current);
            }
        });
}
