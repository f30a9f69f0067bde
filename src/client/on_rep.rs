//! Routes each received state to the `Transform` or to a `PhysicsTarget`.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use super::{proxies::Proxies, track::Track};
use crate::{
    ActorOverride, Attachment, AwaitingParent, Correction, NetActor, PhysicsTarget, Precision,
    ReplicatedMovement, correction::path::PathWalker, settings::or_shared, wire::state::Mode,
};

/// The velocity hook: a state arrived for a plain actor, and the client has placed it.
///
/// Observe it to drive animation, say. Nothing does by default.
#[derive(EntityEvent, Debug, Clone, Copy)]
#[non_exhaustive]
pub struct VelocityReceived {
    /// The actor.
    pub entity: Entity,
    /// Metres a second.
    pub velocity: Vec3,
}

/// What moves a client's copy of an actor.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Follow {
    /// The client's own game.
    #[default]
    Nothing,
    /// Its track, on the correction's timeline.
    Path(Correction),
    /// The physics, and the correction.
    Body(Correction),
}

impl Follow {
    fn choose(mode: Mode, correction: Correction, has_body: bool) -> Self {
        match mode {
            Mode::Off => Self::Nothing,
            Mode::Physics if has_body => Self::Body(correction),
            _ => Self::Path(correction),
        }
    }

    /// The type that a body should have, given the one that it has.
    fn body_type(self, current: RigidBody, moving: bool) -> RigidBody {
        match (self, current) {
            (Self::Body(_), _) => RigidBody::Dynamic,
            (Self::Nothing, _) => current,
            (Self::Path(_), RigidBody::Fixed) if !moving => current,
            (Self::Path(_), _) => RigidBody::KinematicPositionBased,
        }
    }
}

#[derive(Component, Debug)]
pub(crate) struct Follower {
    pub follow: Follow,
    /// Whether a state has arrived that is yet to be routed.
    pub news: bool,
    /// The teleport count of the state last applied, once there is one.
    pub teleports: Option<u8>,
    /// Set when a body should take its target's state outright.
    pub fresh: bool,
    /// The moment last shown of a path, unless it has come to rest.
    pub shown: Option<super::timeline::Moment>,
    pub rest: crate::correction::rest::Rest,
    /// The type that the game gave the body, if it was changed.
    pub own_body: Option<RigidBody>,
}

impl Default for Follower {
    fn default() -> Self {
        Self {
            follow: default(),
            news: true,
            teleports: None,
            fresh: true,
            shown: None,
            rest: default(),
            own_body: None,
        }
    }
}

pub(super) fn choose_follow(
    correction: Res<Correction>,
    mut actors: Query<(
        &Track,
        &mut Follower,
        Has<RigidBody>,
        Option<&Attachment>,
        Option<&ActorOverride<Correction>>,
    )>,
) {
    actors
        .iter_mut()
        .for_each(|(track, mut follower, has_body, attachment, own)| {
            // A welded actor gets its body back when it is let go.
            let has_body = has_body || attachment.is_some_and(Attachment::has_own_body);
            let follow = Follow::choose(
                track.newest().head.mode,
                *or_shared(own, &correction),
                has_body,
            );
            if follow != follower.follow {
                (follower.follow, follower.news, follower.fresh) = (follow, true, true);
            }
        });
}

pub(super) fn keep_body_types(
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

pub(super) fn route(
    mut commands: Commands,
    mut walker: PathWalker,
    mut actors: Query<
        (
            Entity,
            &Track,
            &mut Follower,
            &mut NetActor,
            &mut ReplicatedMovement,
            Option<&mut PhysicsTarget>,
        ),
        Without<AwaitingParent>,
    >,
    proxies: Res<Proxies>,
) {
    for (actor, track, mut follower, mut settings, mut movement, target) in &mut actors {
        if !follower.news {
            continue;
        }
        follower.news = false;
        let (newest, first) = (track.newest(), follower.teleports.is_none());
        let (head, state) = (&newest.head, newest.unpack(walker.origin.0));
        let frame = head.frame.and_then(|id| proxies.get(id));
        let arrived = movement.set_if_neq(ReplicatedMovement::new(
            state,
            head.mode == Mode::Physics,
            newest.tick,
            frame,
        ));
        settings.set_if_neq(NetActor {
            precision: Precision::of(head.grid),
            replicate_movement: head.mode != Mode::Off,
        });
        walker.placer.resize(actor, head.scale);

        match follower.follow {
            Follow::Body(_) => {
                if follower.teleports.replace(head.teleports) != Some(head.teleports) {
                    walker.placer.cut_to(actor, state.pose());
                    follower.fresh = true;
                }
                let now = walker.clock.tick();
                match target {
                    Some(mut target) => target.renew(state, newest.tick, now),
                    None => drop(commands.entity(actor).insert(PhysicsTarget::new(
                        state,
                        newest.tick,
                        now,
                    ))),
                }
                continue;
            }
            Follow::Path(correction) => {
                if arrived && head.mode == Mode::Plain {
                    commands.trigger(VelocityReceived {
                        entity: actor,
                        velocity: state.linear_velocity,
                    });
                }
                walker.place(actor, track, &mut follower, correction);
            }
            Follow::Nothing if first => {
                follower.teleports = Some(head.teleports);
                walker.placer.cut_to(actor, state.pose());
            }
            Follow::Nothing => {}
        }
        if target.is_some() {
            commands.entity(actor).remove::<PhysicsTarget>();
        }
    }
}
