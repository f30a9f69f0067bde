//! Applies the rest rule of `rest_rule` to the physics world.
//!
//! Rapier wakes any body that is moved, and its neighbours. So a body is put back over two steps:
//! it is held in place with its axes locked on the first, and put to sleep on the second.

use std::time::Duration;

use bevy::ecs::entity_disabling::Disabled;
use bevy::ecs::{entity::EntityHashSet, query::QueryItem};
use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use super::rest_rule::{Deadlines, Verdict, is_in_place};
use crate::actor::plan::{Mover, Plan};
use crate::actor::{net_actor::NetRole, smoother::Smoother, target::PhysicsTarget};
use crate::client::{proxy_state::ProxyState, sampler::Sampler, snapshot_buffer::SnapshotBuffer};
use crate::core::{correction::CorrectionReason, motion::pose::without_slight_lean};
use crate::core::{motion::state::RigidBodyState, time::clock::ActorClock};
use crate::physics::body::{Body, BodyId};
use crate::physics::{live::PhysicsMut, out_of_reach::OutOfReach};
use crate::simulation::rules::step::Pushed;

/// The longest that a disturbed body simulates freely.
const MAX_FREEDOM: Duration = Duration::from_secs(1);
/// The time allowed for the server to simulate the same disturbance.
const GRACE: Duration = Duration::from_millis(100);

/// How often a body that is awake on the server is woken. Rapier puts a slow body to sleep after 0.5 s.
const WAKE_PERIOD: Duration = Duration::from_millis(200);

/// The bodies whose axes were locked for the previous step.
#[derive(Resource, Default, Deref, DerefMut)]
pub(crate) struct LockedBodies(EntityHashSet);

/// The world-space state in which the rest rule holds an actor, or `None` if the rule does not
/// apply.
pub(crate) fn place_of_rest(
    proxy: &ProxyState,
    (plan, buffer, role, target): (&Plan, &SnapshotBuffer, &NetRole, Option<&PhysicsTarget>),
    sampler: &Sampler,
) -> Option<RigidBodyState> {
    let newest = buffer.newest();
    match plan.mover {
        Mover::Steered | Mover::Predicted => target.map(|target| target.state),
        Mover::OUT_OF_REACH if proxy.sampled_at().is_none() => target.map(|target| target.state),
        // A character rests only once prediction has passed its last state to its rules. A locally
        // controlled character never rests, since input may move it at any time.
        Mover::Character
            if newest.asleep
                && proxy.checked() == Some(newest.tick)
                && *role == NetRole::SimulatedProxy =>
        {
            let state = sampler.resolve(
                newest.unpack(sampler.origin.0),
                newest,
                sampler.clock.tick(),
            )?;
            Some(RigidBodyState {
                rotation: without_slight_lean(state.rotation),
                ..state
            })
        }
        _ => None,
    }
    .filter(|state| state.asleep)
}

/// Unlocks the bodies that were held for the previous step, and sends them to sleep.
pub(crate) fn release(
    mut held: ResMut<LockedBodies>,
    mut physics: PhysicsMut,
    actors: Query<(Entity, Option<&LockedAxes>, Option<&PhysicsTarget>), Allow<Disabled>>,
) {
    for (actor, own_locks, target) in actors.iter_many(held.drain()) {
        if let Some(id) = physics.body(actor).map(|body| body.id) {
            physics.release(
                id,
                own_locks,
                target.is_some_and(|target| target.state.asleep),
            );
        }
    }
}

/// Marks resting bodies as disturbed when the client's own prediction sets them moving.
pub(crate) fn note_pushed(
    pushed: On<Pushed>,
    mut proxies: Query<(&Plan, &mut ProxyState)>,
    clock: Res<ActorClock>,
) {
    for &actor in &pushed.0 {
        if let Ok((plan, mut proxy)) = proxies.get_mut(actor) {
            proxy.on_disturbed(clock.tick());
            if plan.mover == Mover::Character {
                proxy.on_activity(clock.tick());
            }
        }
    }
}

type Resting = (
    Entity,
    &'static mut ProxyState,
    (
        &'static Plan,
        &'static SnapshotBuffer,
        &'static NetRole,
        Option<Ref<'static, PhysicsTarget>>,
    ),
    Option<Ref<'static, Transform>>,
);

/// Wakes, puts to sleep or puts back each actor that is asleep on the server, and keeps the other
/// bodies awake.
pub(crate) fn keep_rest(
    (mut held, mut physics, sampler): (ResMut<LockedBodies>, PhysicsMut, Sampler),
    mut near: Query<Resting, Without<OutOfReach>>,
    mut far: Query<Resting, With<OutOfReach>>,
    mut smoothers: Query<&mut Smoother>,
    targets: Query<&PhysicsTarget>,
    time: Res<Time<Fixed>>,
) {
    let ticks = |duration: Duration| duration.div_duration_f32(time.timestep()).ceil() as i32;
    let deadlines = Deadlines {
        now: sampler.clock.tick(),
        confirmed: sampler.stream.confirmed,
        grace: ticks(GRACE + sampler.clock.round_trip() / 2),
        most: ticks(MAX_FREEDOM),
    };
    // A body whose floor is missing gains about this speed in one step, which is not a push.
    let fall = physics.scene().gravity.length() * time.delta_secs() * 1.5 + 0.05;
    let sleeper = |body: Body| {
        body.entity()
            .filter(|&actor| targets.get(actor).is_ok_and(|target| target.state.asleep))
    };

    let wakes = (deadlines.now.get()).is_multiple_of(ticks(WAKE_PERIOD).max(1) as u32);
    let (mut to_hold, mut free) = (Vec::new(), Vec::new());
    let awake: EntityHashSet = physics.awake().filter_map(Body::entity).collect();
    let mut judge = |(actor, mut proxy, (plan, buffer, role, target), transform): QueryItem<
        Resting,
    >| {
        // Most bodies are still asleep where they were, so skip the lookup in Rapier.
        let is_as_before = target
            .as_ref()
            .is_some_and(|target| !target.is_changed() && target.state.asleep)
            && transform.is_some_and(|transform| !transform.is_changed())
            && !proxy.must_restart()
            && !proxy.is_disturbed();
        if is_as_before && !awake.contains(&actor) {
            return;
        }
        let Some(place) = place_of_rest(&proxy, (plan, buffer, role, target.as_deref()), &sampler)
        else {
            proxy.forget_disturbance();
            if wakes
                && plan.mover.is_body()
                && let Some(Body { id, .. }) = physics.body(actor)
            {
                physics.bodies().wake(id);
            }
            return;
        };
        let Some(body) = physics.body(actor) else {
            return;
        };
        let (id, state, scene) = (body.id, body.state(), physics.scene());
        let (in_place, is_character) =
            (is_in_place(&state, &place), plan.mover == Mover::Character);
        // A character never sleeps or drifts, so being in place counts as being asleep.
        let asleep = if is_character { in_place } else { state.asleep };
        let pushed = || {
            let mut others = scene.touching(body).chain(scene.jointed_to(id));
            is_character
                || state.linear_velocity.length() > fall
                || state.angular_velocity.length() > 1.0
                || others.any(|other| other.is_moving() && sleeper(other).is_none())
        };
        // Whatever is simulated brings what it pushes into reach. So only a far body's guessed path pushed this one.
        let is_far = plan.mover == Mover::OUT_OF_REACH;
        match proxy.judge_rest(asleep, in_place, || !is_far && pushed(), &deadlines) {
            Verdict::Leave => {}
            Verdict::Wake => physics.bodies().wake(id),
            Verdict::Sleep => physics.sleep_with_supports(id),
            Verdict::PutBack => {
                held.insert(actor);
                to_hold.push((actor, id, Some(place.pose())));
                // Rapier will not write the body back, and the game may have moved its `Transform`.
                if is_far {
                    proxy.on_update();
                }
            }
        }
        free.extend(proxy.disturbed_at().map(|since| (id, since)));
    };
    near.iter_mut().for_each(&mut judge);
    far.iter_many_unique_mut(&awake).for_each(&mut judge);

    // Rapier drops a sleeping body's joints, so a jointed group is free as a whole, from its latest disturbance.
    free.sort_by_key(|&(_, since)| since.since(deadlines.now));
    let mut freed = EntityHashSet::new();
    while let Some((id, since)) = free.pop() {
        let jointed = physics.scene().jointed_to(id);
        for (other, id) in Vec::from_iter(jointed.filter_map(|own| Some((sleeper(own)?, own.id)))) {
            if let Ok((_, mut proxy, ..)) = near.get_mut(other)
                && freed.insert(other)
            {
                proxy.share_disturbance(since);
                physics.bodies().wake(id);
                held.remove(&other);
                free.push((id, since));
            }
        }
    }
    to_hold.retain(|(actor, ..)| !freed.contains(actor));

    // Resting neighbours that the move will wake are held too. Otherwise they would slump and wake
    // the moved body in turn.
    while let Some((actor, id, moved_to)) = to_hold.pop() {
        if let Some(pose) = moved_to
            && let Ok(mut smoother) = smoothers.get_mut(actor)
        {
            physics.bodies().set_pose(id, pose);
            smoother.correct_to(pose, CorrectionReason::Rest);
        }
        physics.bodies().hold(id);
        let scene = physics.scene();
        let beside = scene
            .neighbours(scene.body(id))
            .filter_map(|(other, touches)| (touches || moved_to.is_some()).then_some(other));
        for body in beside.chain(scene.jointed_to(id)) {
            if let Some(other) = sleeper(body)
                && (near.get(other).or(far.get(other)))
                    .is_ok_and(|(_, proxy, ..)| !proxy.is_disturbed())
                && held.insert(other)
            {
                to_hold.push((other, body.id, None));
            }
        }
    }
}

/// The sleeping bodies whose gravity is off during this step, with the gravity scales to restore.
#[derive(Resource, Default)]
pub(crate) struct Lifted(Vec<(BodyId, f32)>);

pub(crate) fn lift_sleepers(mut lifted: ResMut<Lifted>, mut physics: PhysicsMut) {
    lifted.0 = physics.lift_sleepers();
}

pub(crate) fn restore_weight(mut lifted: ResMut<Lifted>, mut physics: PhysicsMut) {
    for (id, scale) in lifted.0.drain(..) {
        physics.set_gravity_scale(id, scale);
    }
}
