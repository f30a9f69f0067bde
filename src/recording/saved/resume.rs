//! Gives a restored body the movement that it had. Part of that waits until Rapier has made the body.
//!
//! Rapier wakes a body that is new or was moved, and a stack would sag before its contacts support it. So a sleeping
//! body has its axes locked for one step, in which Rapier finds the contacts, and is then put to sleep.

use bevy::ecs::{change_detection::Tick as ChangeTick, entity::EntityHashSet};
use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use super::values::Exact;
use crate::actor::body::Description;
use crate::actor::ties::apply_attachment::ApplyAttachments;
use crate::actor::{gathered::Gathered, life::Pooled, origin::WorldOrigin, replication::switches};
use crate::authority::bodies::{self, follow::SPAWN_FRAMES};
use crate::core::{motion::pose::turn_between, stages::Stage, time::world_time::WorldTime};
use crate::physics::description::properties::BodyKind;
use crate::physics::{body::Body, joints::multibody, live::PhysicsMut, resume::index_colliders};
use crate::recording::format::values::local_pose;
use crate::simulation::sets::StepSystems;

/// Marks a restored entity whose body does not have all its movement yet.
#[derive(Component)]
#[component(storage = "SparseSet")]
pub(super) struct Resuming {
    pub exact: Exact,
    /// The actor's count of teleports when it was restored. A later teleport invalidates `exact.stepped`.
    teleports: Option<u8>,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The game has yet to give the entity a `RigidBody`.
    Bodiless,
    /// Rapier has yet to step the body.
    Unstepped,
    /// The body's first step has begun. If it is to sleep, its axes are locked for that step.
    Stepped,
}

impl Resuming {
    pub fn has_stepped(&self) -> bool {
        self.phase == Phase::Stepped
    }
}

/// The restored actors that got their body from the file alone. A system of the game's may yet build one on them.
#[derive(Resource, Default)]
struct Unbuilt(Vec<Expected>);

struct Expected {
    entity: Entity,
    body: Description,
    exact: Exact,
    restored_at: ChangeTick,
    frames: u32,
}

pub(crate) fn plugin(app: &mut App) {
    let first_step = (
        (settle, start)
            .chain()
            .run_if(any_with_component::<Resuming>),
        multibody::bend_joints.run_if(any_with_component::<multibody::Unbent>),
        index_colliders.run_if(any_starts),
    );
    app.add_systems(
        Stage::BeforeStep,
        (
            set_late_bodies.run_if(any_with_component::<Resuming>),
            overrule_builders,
        )
            .chain()
            .before(ApplyAttachments)
            .ambiguous_with_all(),
    )
    .init_resource::<Unbuilt>()
    .add_systems(
        Stage::FrameEnd,
        (overrule_builders, age_unbuilt)
            .chain()
            .ambiguous_with_all(),
    )
    .add_systems(
        Stage::Correct,
        (
            first_step.chain().in_set(StepSystems::Reconcile),
            hold_sleepers.after(StepSystems::Drive).run_if(any_starts),
        )
            .run_if(|time: Res<WorldTime>| !time.is_halted)
            .ambiguous_with_all(),
    );
}

/// Gives an entity its type of body and its movement, or has that wait until the game builds the body.
pub(super) fn resume(world: &mut World, entity: Entity, exact: Exact) -> Option<()> {
    switches::restore(world, entity, exact.switched_off);
    let mut own = world.get_entity_mut(entity).ok()?;
    if exact.body == Some(BodyKind::Bodiless) {
        own.remove::<(RigidBody, Resuming)>();
        return Some(());
    }
    let given = own.get::<RigidBody>().copied();
    let body = exact.body.and_then(BodyKind::body).or(given)?;
    if let Some(mut sleeping) = own.get_mut::<Sleeping>() {
        sleeping.sleeping = false;
    }
    let [force, torque] = exact.force.unwrap_or_default();
    let velocity = velocity_of(&exact);
    let resuming = Resuming {
        teleports: own.get::<Gathered>().map(|own| own.teleports),
        phase: given.map_or(Phase::Bodiless, |_| Phase::Unstepped),
        exact,
    };
    let has_force = resuming.exact.force.is_some() || own.contains::<ExternalForce>();
    let has_impulse = resuming.exact.impulse.is_some() || own.contains::<ExternalImpulse>();
    let is_driven = matches!(body, RigidBody::Dynamic | RigidBody::KinematicVelocityBased);
    // Commands, since an observer of one of these may despawn the entity.
    (world.commands().entity(entity))
        .try_insert_if(body, || given.is_some_and(|given| given != body))
        .try_insert_if(velocity, || is_driven)
        .try_insert_if(ExternalForce { force, torque }, || has_force)
        .try_insert_if(ExternalImpulse::default(), || has_impulse)
        .try_insert(resuming);
    world.flush();
    Some(())
}

fn velocity_of(exact: &Exact) -> Velocity {
    Velocity {
        linear: exact.linear_velocity,
        angular: exact.angular_velocity,
    }
}

/// Resumes the bodies that the game built after the restore, as in a system or once an asset has loaded.
fn set_late_bodies(mut commands: Commands, built: Query<(Entity, &Resuming), With<RigidBody>>) {
    for (entity, resuming) in built.iter().filter(|(_, own)| own.phase == Phase::Bodiless) {
        let mut exact = resuming.exact.clone();
        // The entity may have been moved since the restore.
        exact.stepped = None;
        commands.queue(move |world: &mut World| _ = resume(world, entity, exact));
    }
}

pub(super) fn expect_builder(world: &mut World, entity: Entity, body: Description, exact: Exact) {
    let restored_at = world.increment_change_tick();
    world.resource_mut::<Unbuilt>().0.push(Expected {
        entity,
        body,
        exact,
        restored_at,
        frames: 0,
    });
}

/// Restores again each body that the game has replaced whole just after the restore, as a system that looks for `Added`
/// components does.
fn overrule_builders(world: &mut World) {
    let mut unbuilt = std::mem::take(&mut world.resource_mut::<Unbuilt>().0);
    let now = world.change_tick();
    unbuilt.retain(
        |Expected {
             entity,
             body,
             exact,
             restored_at,
             ..
         }| {
            let ticks = (world.get_entity(*entity).ok()).and_then(|own| {
                Some([
                    own.get_change_ticks::<RigidBody>()?,
                    own.get_change_ticks::<Collider>()?,
                ])
            });
            let is_rebuilt =
                ticks.is_some_and(|both| both.iter().all(|own| own.is_changed(*restored_at, now)));
            if is_rebuilt {
                bodies::load(world, *entity, body);
                resume(world, *entity, exact.clone());
            }
            !is_rebuilt
        },
    );
    world.resource_mut::<Unbuilt>().0.append(&mut unbuilt);
}

fn age_unbuilt(mut unbuilt: ResMut<Unbuilt>) {
    unbuilt.0.iter_mut().for_each(|own| own.frames += 1);
    unbuilt.0.retain(|own| own.frames <= SPAWN_FRAMES);
    unbuilt.0.shrink_to_fit();
}

/// Whether this is the first step of any restored body.
fn any_starts(resuming: Query<&Resuming>) -> bool {
    resuming.iter().any(Resuming::has_stepped)
}

/// Prepares each body for its first step.
fn start(
    mut bodies: Query<(Entity, &mut Resuming, Option<&Gathered>), Without<Pooled>>,
    (mut physics, origin): (PhysicsMut, Res<WorldOrigin>),
) {
    for (entity, mut resuming, gathered) in &mut bodies {
        let body = physics
            .body(entity)
            .filter(|_| resuming.phase == Phase::Unstepped);
        let Some(body) = body else { continue };
        let saved = local_pose(
            (resuming.exact.position, resuming.exact.rotation),
            Some(*origin),
        );
        // The game may have moved the body since the restore.
        let saved =
            saved.filter(|saved| body.is_dynamic() && is_nearly(*saved, body.state().pose()));
        let (id, is_still) = (body.id, saved.is_some() && !body.is_moving());
        resuming.phase = Phase::Stepped;
        let is_teleported = gathered.map(|own| own.teleports) != resuming.teleports;
        let (exact, mut bodies) = (&mut resuming.exact, physics.bodies());
        // Rapier's plugin converts a pose through a matrix, and a tumbling body amplifies the rounding error.
        saved
            .into_iter()
            .for_each(|saved| bodies.set_pose(id, saved));
        bodies.weigh(id);
        if let Some(pose) = exact.stepped.take().filter(|_| !is_teleported)
            && let Some(pose) = local_pose(pose, Some(*origin))
        {
            bodies.sweep_from(id, pose, velocity_of(exact));
        }
        let impulse = exact.impulse.take().filter(|&own| own != [Vec3::ZERO; 2]);
        exact.asleep &= is_still && impulse.is_none();
        if let Some([impulse, twist]) = impulse {
            bodies.strike(id, impulse, None, twist);
        } else if exact.asleep {
            bodies.sleep(id);
        }
    }
}

/// Locks each sleeping body's axes for its first step, unless movement rules have just woken it.
fn hold_sleepers(mut bodies: Query<(Entity, &mut Resuming)>, mut physics: PhysicsMut) {
    for (entity, mut resuming) in bodies.iter_mut().filter(|(_, own)| own.has_stepped()) {
        let sleeper = physics.body(entity).filter(|body| body.state().asleep);
        let id = sleeper
            .map(|body| body.id)
            .filter(|_| resuming.exact.asleep);
        resuming.exact.asleep = id.is_some();
        if let Some(id) = id {
            physics.bodies().wake(id);
            physics.bodies().hold(id);
        }
    }
}

fn is_nearly(a: Isometry3d, b: Isometry3d) -> bool {
    a.translation.distance(b.translation) + turn_between(a.rotation, b.rotation).length() < 1e-3
}

/// After a body's first step, puts it back to sleep, or restores its sleep timer.
fn settle(
    mut commands: Commands,
    bodies: Query<(Entity, &Resuming, Option<&LockedAxes>)>,
    (mut physics, time): (PhysicsMut, Res<Time<Fixed>>),
) {
    let stepped = || bodies.iter().filter(|(_, own, _)| own.has_stepped());
    let held = stepped().filter(|(_, own, _)| own.exact.asleep);
    let still = undisturbed(&physics, held.map(|(entity, ..)| entity).collect());
    for (entity, Resuming { exact, .. }, locks) in stepped() {
        commands.entity(entity).try_remove::<Resuming>();
        let Some(Body { id, .. }) = physics.body(entity) else {
            continue;
        };
        if exact.asleep {
            physics.release(id, locks, still.contains(&entity));
        } else if exact.still_for > 0.0 {
            let seconds = exact.still_for + time.delta_secs();
            physics.bodies().set_still_for(id, seconds);
        }
    }
}

/// Those of the `held` bodies that may sleep. An island sleeps as a whole, so a body that touches an awake one stays
/// awake.
fn undisturbed(physics: &PhysicsMut, held: EntityHashSet) -> EntityHashSet {
    let (mut still, scene) = (held.clone(), physics.scene());
    let linked = |body: Body| {
        let touching = scene.touching(scene.body(body.id));
        Vec::from_iter(touching.chain(scene.jointed_to(body.id)))
    };
    let disturbs = |other: &Body| {
        other.is_moving()
            || other.is_dynamic()
                && !other.state().asleep
                && other.entity().is_none_or(|own| !held.contains(&own))
    };
    let bodies = held.iter().filter_map(|&actor| physics.body(actor));
    let mut open = Vec::from_iter(
        bodies.filter(|body| body.is_moving() || linked(*body).iter().any(disturbs)),
    );
    while let Some(body) = open.pop() {
        if body.entity().is_some_and(|actor| still.remove(&actor)) {
            open.extend(linked(body));
        }
    }
    still
}
