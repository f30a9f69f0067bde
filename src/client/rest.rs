//! The rule of rest: a body that sleeps on the server is still, and at the server's pose.
//!
//! Rapier wakes whatever is moved, and its neighbours. So a body is put back over two steps: held
//! in place with its axes locked on the first, and sent to sleep on the second.

use std::time::Duration;

use bevy::{ecs::entity::EntityHashSet, prelude::*};
use bevy_rapier3d::{
    prelude::*,
    rapier::geometry::{ColliderSet, NarrowPhase},
};

use super::{
    proxy_state::{Follow, Follower},
    rest_rule::{IN_PLACE, Patience, Rest, Verdict},
    timeline::Timeline,
};
use crate::{
    actor::{smoother::Smoother, target::PhysicsTarget},
    core::{clock::ActorClock, correction::CorrectionReason, state::RigidBodyState},
    physics::scene::{self, RawBody, RigidBodyHandle, RigidBodySet, neighbours},
};

/// The longest that a disturbed body simulates freely.
const MAX_FREEDOM: Duration = Duration::from_secs(1);
/// The time allowed for the server's body to feel the same cause.
const GRACE: Duration = Duration::from_millis(100);

fn is_in_place(body: &RawBody, rest: &RigidBodyState) -> bool {
    // Far from the origin, `f32` is coarser than the allowance.
    let allowance = IN_PLACE.max(rest.position.abs().max_element() * 2.0 * f32::EPSILON);
    body.translation().distance_squared(rest.position) <= allowance * allowance
        && (*body.rotation() * rest.rotation.inverse())
            .xyz()
            .length_squared()
            <= 0.001 * 0.001
}

/// The bodies whose axes were locked for the previous step.
#[derive(Resource, Default, Deref, DerefMut)]
pub(crate) struct Held(EntityHashSet);

pub(crate) fn release(
    mut held: ResMut<Held>,
    context: Single<
        (
            &mut RapierRigidBodySet,
            &RapierContextColliders,
            &RapierContextSimulation,
        ),
        With<DefaultRapierContext>,
    >,
    actors: Query<(
        &RapierRigidBodyHandle,
        Option<&LockedAxes>,
        Option<&PhysicsTarget>,
    )>,
) {
    let (mut set, colliders, simulation) = context.into_inner();
    for (handle, own_locks, target) in actors.iter_many(held.drain()) {
        if let Some(body) = set.bodies.get_mut(handle.0) {
            body.set_locked_axes(own_locks.copied().unwrap_or_default().into(), false);
            if target.is_some_and(|target| target.state.asleep) && !body.is_moving() {
                lull(
                    handle.0,
                    &mut set.bodies,
                    &colliders.colliders,
                    &simulation.narrow_phase,
                );
            }
        }
    }
}

/// Sends a body to sleep, with the still kinematic bodies that it touches. While one of those is
/// awake Rapier keeps the whole island going, and the sleeper falls with nothing to stop it.
fn lull(
    handle: RigidBodyHandle,
    bodies: &mut RigidBodySet,
    colliders: &ColliderSet,
    contacts: &NarrowPhase,
) {
    let is_idle = |body: &RawBody| {
        body.is_kinematic() && !body.is_moving() && body.position() == body.next_position()
    };
    let idle: Vec<_> = neighbours(&bodies[handle], colliders, contacts)
        .filter_map(|(other, touching)| (touching && is_idle(&bodies[other])).then_some(other))
        .collect();
    for handle in idle.into_iter().chain([handle]) {
        bodies[handle].sleep();
    }
}

/// Frees resting bodies that prediction itself has set moving, however gently.
pub(crate) fn note_pushed(world: &mut World, actors: &[Entity]) {
    let now = world.resource::<ActorClock>().tick();
    for &actor in actors {
        if let Some(mut follower) = world.get_mut::<Follower>(actor) {
            follower.rest.disturbed.get_or_insert(now);
        }
    }
}

pub(crate) fn keep_rest(
    mut held: ResMut<Held>,
    context: Single<
        (
            &mut RapierRigidBodySet,
            &RapierContextColliders,
            &RapierContextJoints,
            &RapierContextSimulation,
            &RapierConfiguration,
        ),
        With<DefaultRapierContext>,
    >,
    mut actors: Query<(Entity, &RapierRigidBodyHandle, &mut Follower)>,
    mut smoothers: Query<&mut Smoother>,
    targets: Query<&PhysicsTarget>,
    (timeline, clock, time): (Res<Timeline>, Res<ActorClock>, Res<Time<Fixed>>),
) {
    let (mut set, colliders, joints, simulation, config) = context.into_inner();
    let (bodies, colliders, contacts) = (
        &mut set.bodies,
        &colliders.colliders,
        &simulation.narrow_phase,
    );
    let rest_of = |actor| {
        targets
            .get(actor)
            .ok()
            .map(|target| &target.state)
            .filter(|state| state.asleep)
    };
    let ticks = |duration: Duration| duration.div_duration_f32(time.timestep()).ceil() as i32;
    let patience = Patience {
        now: clock.tick(),
        confirmed: timeline.confirmed,
        grace: ticks(GRACE + clock.round_trip() / 2),
        most: ticks(MAX_FREEDOM),
    };
    // A body whose floor is missing has fallen for one step, which is no push.
    let fall = config.gravity.length() * time.delta_secs() * 1.5 + 0.05;
    let mut to_hold = Vec::new();
    for (actor, handle, mut follower) in &mut actors {
        let (Follow::Body(_), Some(rest)) = (follower.follow, rest_of(actor)) else {
            follower.rest = Rest::default();
            continue;
        };
        let Some(body) = scene::body_of(bodies, actor, handle) else {
            continue;
        };
        let is_stirring = |other: RigidBodyHandle| {
            let other = &bodies[other];
            other.is_moving()
                && scene::entity_of(other.user_data)
                    .and_then(rest_of)
                    .is_none()
        };
        let pushed = || {
            body.linvel().length() > fall
                || body.angvel().length() > 1.0
                || neighbours(body, colliders, contacts)
                    .any(|(other, touching)| touching && is_stirring(other))
                || scene::jointed_to(handle.0, joints).any(is_stirring)
        };
        let verdict = match std::mem::take(&mut follower.fresh) {
            true => Verdict::PutBack,
            false => follower.rest.judge(
                body.is_sleeping(),
                is_in_place(body, rest),
                pushed,
                &patience,
            ),
        };
        match verdict {
            Verdict::Leave => {}
            Verdict::Wake => bodies[handle.0].wake_up(true),
            Verdict::Sleep => lull(handle.0, bodies, colliders, contacts),
            Verdict::PutBack => to_hold.push((actor, true)),
        }
    }

    // Those that the move will wake are held too, or they would slump and wake it in turn.
    held.extend(to_hold.iter().map(|&(actor, _)| actor));
    while let Some((actor, moved)) = to_hold.pop() {
        let (Ok((_, handle, _)), Ok(mut smoother), Some(rest)) =
            (actors.get(actor), smoothers.get_mut(actor), rest_of(actor))
        else {
            continue;
        };
        let handle = handle.0;
        let body = &mut bodies[handle];
        if moved {
            body.set_position(rest.pose(), true);
            smoother.correct_to(rest.pose(), CorrectionReason::Rest);
        }
        body.set_linvel(Vec3::ZERO, false);
        body.set_angvel(Vec3::ZERO, false);
        body.set_locked_axes(LockedAxes::all().into(), false);
        let near = neighbours(&bodies[handle], colliders, contacts)
            .filter(|&(_, touching)| touching || moved);
        for other in near
            .map(|(other, _)| other)
            .chain(scene::jointed_to(handle, joints))
        {
            if let Some(other) =
                scene::entity_of(bodies[other].user_data).filter(|&other| rest_of(other).is_some())
                && actors
                    .get(other)
                    .is_ok_and(|(_, _, follower)| follower.rest.disturbed.is_none())
                && held.insert(other)
            {
                to_hold.push((other, false));
            }
        }
    }
}
