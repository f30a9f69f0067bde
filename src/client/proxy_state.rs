//! What moves a client's copy of an actor, and what that needs to remember.

use std::fmt::Debug;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use super::{
    frames::Ride, history::History, rest_rule::Rest, snapshot_buffer::Track, timeline::Moment,
    unknown_force::Drift,
};
use crate::{
    actor::{attachment::Attachment, net_actor::NetRole, smoother::Smoother},
    core::{
        clock::{ActorClock, Tick},
        correction::Correction,
        settings::{ActorOverride, or_shared},
    },
    simulation::{
        character::{capsule::Character, settings::CharacterSettings},
        step::Turn,
    },
    wire::state::Mode,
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
#[require(History)]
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
    pub shown: Option<Moment>,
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
    pub fn turn(&self, world: &World, actor: EntityRef) -> Turn {
        match self.follow {
            Follow::Nothing | Follow::Path(_) => Turn::Skip,
            Follow::Character if actor.get() == Some(&NetRole::SimulatedProxy) => {
                let unheard = world
                    .resource::<ActorClock>()
                    .tick()
                    .since(self.heard)
                    .unsigned_abs();
                let limit = world.resource::<CharacterSettings>().max_extrapolation;
                if world.resource::<Time<Fixed>>().timestep() * unheard > limit {
                    Turn::Stand
                } else {
                    Turn::Run
                }
            }
            Follow::Character | Follow::Body(_) => Turn::Run,
        }
    }
}

pub(crate) fn choose_follow(
    correction: Res<Correction>,
    mut smoothers: Query<&mut Smoother>,
    mut actors: Query<(
        Entity,
        &Track,
        &NetRole,
        &mut Follower,
        (Has<RigidBody>, Has<Character>),
        Option<&Attachment>,
        Option<&ActorOverride<Correction>>,
    )>,
) {
    actors.iter_mut().for_each(
        |(actor, track, &role, mut follower, (has_body, is_character), attachment, own)| {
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
            if follow != follower.follow
                && let Ok(mut smoother) = smoothers.get_mut(actor)
            {
                smoother.veiled = false;
                let timeline = |follow| match follow {
                    Follow::Path(correction) | Follow::Body(correction) => Some(correction),
                    Follow::Character => Some(Correction::Predict),
                    Follow::Nothing => None,
                };
                if timeline(follow)
                    .zip(timeline(follower.follow))
                    .is_some_and(|(new, old)| new != old)
                {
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
