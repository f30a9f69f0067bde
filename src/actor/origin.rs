//! The floating origin: each peer's own offset from the shared zero, and shifting it.

use bevy::ecs::entity::EntityHashSet;
use bevy::ecs::entity_disabling::Disabled;
use bevy::{math::DVec3, prelude::*};

use super::smoother::{DrawnPose, Smoother};
use super::target::PhysicsTarget;
use super::{gathered::Gathered, movement::ReplicatedMovement, net_actor::NetActor};
use crate::core::problems::{self, ActorProblems};
use crate::physics::origin::shift_physics;

/// Where this peer's `Vec3::ZERO` lies, measured from the zero that all peers share.
///
/// Insert it to choose where a peer starts. Once anything is spawned, change it with
/// [`ShiftOrigin`].
#[derive(Resource, Reflect, Debug, Clone, Copy, Default, PartialEq)]
#[type_path = "bevy_replicon_actors::movement::origin"]
#[reflect(Resource)]
pub struct WorldOrigin(pub(crate) DVec3);

impl WorldOrigin {
    /// An origin this many metres from the shared zero.
    pub fn new(origin: DVec3) -> Self {
        Self(origin)
    }

    /// Converts a point from this peer's coordinates to shared ones.
    pub fn to_shared(self, local: Vec3) -> DVec3 {
        self.0 + local.as_dvec3()
    }

    /// Converts a point from shared coordinates to this peer's.
    pub fn to_local(self, shared: DVec3) -> Vec3 {
        (shared - self.0).as_vec3()
    }
}

/// A command that makes this local point the peer's new origin.
///
/// Every entity without a parent moves the other way, bodies and all, unless it has
/// [`IgnoreOriginShift`]. Nothing moves on any other peer. [`OriginShifted`] follows.
#[derive(Debug, Clone, Copy)]
pub struct ShiftOrigin(pub Vec3);

/// Exempts an entity that is not in the world, such as a camera for the interface, from origin shifts.
/// An actor is shifted even if it has this.
#[derive(Component, Reflect, Debug, Clone, Copy, Default)]
#[type_path = "bevy_replicon_actors::movement::origin"]
#[reflect(Component)]
pub struct IgnoreOriginShift;

/// This peer's origin has shifted. Subtract [`by`](Self::by) from any positions that you keep.
#[derive(Event, Debug, Clone, Copy)]
#[non_exhaustive]
pub struct OriginShifted {
    /// The new origin, in the old coordinates.
    pub by: Vec3,
}

impl Command for ShiftOrigin {
    type Out = ();

    fn apply(self, world: &mut World) {
        if !self.0.is_finite() {
            return problems::report(
                world,
                "origin",
                "`ShiftOrigin` was ignored: give it a finite point.".into(),
            );
        }
        world.get_resource_or_init::<WorldOrigin>().0 += self.0.as_dvec3();
        let fixed = world.run_system_cached_with(shift_entities, self.0);
        let _ = world.run_system_cached_with(shift_physics, (self.0, fixed.unwrap_or_default()));
        world.trigger(OriginShifted { by: self.0 });
    }
}

/// Moves transforms and actors' stored poses by `-by`. Returns the entities that `IgnoreOriginShift` exempts.
fn shift_entities(
    In(by): In<Vec3>,
    mut roots: Query<
        (
            Entity,
            &mut Transform,
            Has<IgnoreOriginShift>,
            Has<NetActor>,
        ),
        (Without<ChildOf>, Allow<Disabled>),
    >,
    mut globals: Query<&mut GlobalTransform, Allow<Disabled>>,
    children: Query<&Children, Allow<Disabled>>,
    mut actors: Query<
        (
            &mut Smoother,
            &mut DrawnPose,
            &mut Gathered,
            &mut ReplicatedMovement,
            Option<&mut PhysicsTarget>,
        ),
        Allow<Disabled>,
    >,
    problems: Option<Res<ActorProblems>>,
) -> EntityHashSet {
    let mut fixed = EntityHashSet::new();
    for (root, mut transform, ignores, is_actor) in &mut roots {
        if ignores && !is_actor {
            fixed.extend(children.iter_descendants(root).chain([root]));
            continue;
        }
        if let Some(problems) = problems.as_ref().filter(|_| ignores) {
            problems.report_once("ignore shift", || {
                format!("actor {root} was shifted despite its `IgnoreOriginShift`, since its place is the same for every peer. Remove that or `NetActor`.")
            });
        }
        transform.translation -= by;
        for entity in children.iter_descendants(root).chain([root]) {
            if let Ok(mut global) = globals.get_mut(entity) {
                *global = Transform::from_translation(-by) * *global;
            }
        }
    }
    for (mut smoother, mut drawn, mut gathered, mut movement, target) in &mut actors {
        smoother.shift((-by).into());
        drawn.translation -= by;
        if movement.frame.is_none() {
            gathered.shift(-by);
            movement.location -= by;
        }
        target.into_iter().for_each(|mut target| target.shift(-by));
    }
    fixed
}
