//! System parameters for the live physics world, which is Rapier's default context.
//!
//! A system that takes one is skipped while there is no such context.

use bevy::ecs::entity_disabling::Disabled;
use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_rapier3d::prelude::*;

use super::body::{Bodies, Body, BodyId, entity_of};
use super::{queries::hull::Hull, scene::Scene};
use crate::core::motion::{pose::is_finite_pose, state::RigidBodyState};

type Context<'w, 's, Set, Colliders> = Single<
    'w,
    's,
    (
        Set,
        Colliders,
        &'static RapierContextSimulation,
        &'static RapierContextJoints,
        &'static RapierConfiguration,
    ),
    With<DefaultRapierContext>,
>;

#[derive(SystemParam)]
pub(crate) struct Physics<'w, 's> {
    context: Context<'w, 's, &'static RapierRigidBodySet, &'static RapierContextColliders>,
    handles: Query<'w, 's, &'static RapierRigidBodyHandle, Allow<Disabled>>,
    timestep: Res<'w, TimestepMode>,
}

#[derive(SystemParam)]
pub(crate) struct PhysicsMut<'w, 's> {
    context: Context<'w, 's, &'static mut RapierRigidBodySet, &'static mut RapierContextColliders>,
    handles: Query<'w, 's, &'static RapierRigidBodyHandle, Allow<Disabled>>,
}

/// The read-only methods that `Physics` and `PhysicsMut` share.
macro_rules! readers {
    () => {
        pub fn scene(&self) -> Scene<'_> {
            let (set, colliders, simulation, joints, config) = &*self.context;
            Scene {
                broad_phase: &simulation.broad_phase,
                contacts: &simulation.narrow_phase,
                bodies: &set.bodies,
                colliders: &colliders.colliders,
                joints: &joints.impulse_joints,
                parameters: &simulation.integration_parameters,
                gravity: config.gravity,
            }
        }

        /// The bodies that Rapier is moving, dynamic or kinematic.
        pub fn active(&self) -> impl Iterator<Item = Body<'_>> {
            let ids = self.context.2.islands.active_bodies().map(BodyId);
            let body = |id: BodyId| {
                Some(Body {
                    id,
                    raw: self.context.0.bodies.get(id.0)?,
                })
            };
            ids.filter_map(body)
        }

        /// The dynamic bodies that Rapier is simulating.
        pub fn awake(&self) -> impl Iterator<Item = Body<'_>> {
            self.active().filter(|body| body.is_dynamic())
        }

        /// An entity's body, once Rapier has made it.
        pub fn body(&self, entity: Entity) -> Option<Body<'_>> {
            body_in(&self.context.0, entity, self.handles.get(entity).ok()?)
        }
    };
}

impl Physics<'_, '_> {
    readers!();

    /// The colliders of these `parts` of an actor that is at `pose`.
    pub fn hull(&self, actor: Entity, pose: Isometry3d, parts: &[Entity]) -> Hull<'_> {
        let handles = self.context.1.entity2collider();
        let handles = parts.iter().filter_map(|part| handles.get(part).copied());
        Hull::new(self.scene(), self.body(actor), pose, handles)
    }

    /// Whether Rapier has made a body for the entity, in any context.
    pub fn knows(&self, entity: Entity) -> bool {
        self.handles.contains(entity)
    }

    pub fn is_running(&self) -> bool {
        self.context.4.physics_pipeline_active
    }

    /// How many times Rapier steps in each tick.
    pub fn substeps(&self) -> usize {
        match *self.timestep {
            TimestepMode::Fixed { substeps, .. } => substeps.max(1),
            _ => 1,
        }
    }

    /// The bodies that the latest step switched off for not being finite.
    pub fn not_finite(&self) -> impl Iterator<Item = Entity> {
        let (set, _, simulation, ..) = *self.context;
        let bodies = simulation.pipeline.quarantine().bodies().iter();
        bodies.filter_map(|&body| set.rigid_body_entity(body))
    }
}

impl PhysicsMut<'_, '_> {
    readers!();

    pub fn bodies(&mut self) -> Bodies<'_> {
        let (set, colliders, ..) = &mut *self.context;
        Bodies(&mut set.bodies, &mut colliders.colliders)
    }

    /// Moves colliders to the bodies that have been teleported or corrected since the last step.
    /// Until its next step, Rapier leaves them behind.
    pub fn update_colliders(&mut self) {
        let (set, colliders, ..) = &mut *self.context;
        set.propagate_modified_body_positions_to_colliders(colliders);
    }

    /// Switches an entity's own body and collider on or off.
    pub fn set_enabled(&mut self, entity: Entity, body_on: bool, collider_on: bool) {
        let (set, colliders, ..) = &mut *self.context;
        // Rapier counts any mutable access as a change.
        if let Some(&handle) = set.entity2body().get(&entity)
            && set
                .bodies
                .get(handle)
                .is_some_and(|body| body.is_enabled() != body_on)
        {
            set.bodies[handle].set_enabled(body_on);
            set.bodies[handle].wake_up(true);
        }
        if let Some(&handle) = colliders.entity2collider().get(&entity)
            && let Some(collider) = colliders.colliders.get(handle)
            && collider.is_enabled() != collider_on
        {
            colliders.colliders[handle].set_enabled(collider_on);
        }
    }

    /// Puts to sleep each kinematic body that has no move pending but still has a velocity, if it `has_stopped`.
    ///
    /// Rapier works out a rotated body's velocity as not quite zero, so neither it nor what rests on
    /// it would ever fall asleep.
    pub fn sleep_stopped(&mut self, has_stopped: impl Fn(Entity) -> bool) {
        let stopped = self.active().filter(|body| {
            body.is_parked() && body.is_moving() && body.entity().is_some_and(&has_stopped)
        });
        for id in Vec::from_iter(stopped.map(|body| body.id)) {
            self.bodies().sleep(id);
        }
    }

    /// Turns gravity off for each body that was put to sleep in an island that is still awake, and
    /// returns the old gravity scales. Rapier drops such a body's contacts, but goes on moving it.
    pub fn lift_sleepers(&mut self) -> Vec<(BodyId, f32)> {
        let (set, _, simulation, ..) = &mut *self.context;
        let mut lifted = Vec::new();
        for handle in simulation.islands.active_bodies() {
            if set
                .bodies
                .get(handle)
                .is_some_and(|body| body.is_sleeping() && body.is_dynamic())
            {
                lifted.push((BodyId(handle), set.bodies[handle].gravity_scale()));
                set.bodies[handle].set_gravity_scale(0.0, false);
            }
        }
        lifted
    }

    pub fn set_gravity_scale(&mut self, id: BodyId, scale: f32) {
        self.context.0.bodies[id.0].set_gravity_scale(scale, false);
    }

    /// Puts a body to sleep, with the still kinematic bodies that it touches. If one of those
    /// stayed awake, Rapier would keep simulating the island, and the body would fall with nothing
    /// to stop it.
    pub fn sleep_with_supports(&mut self, id: BodyId) {
        let touching = self.scene().touching(self.scene().body(id));
        let still = touching.filter(|body| body.is_parked() && !body.is_moving());
        for id in still.map(|body| body.id).chain([id]).collect::<Vec<_>>() {
            self.bodies().sleep(id);
        }
    }

    /// Restores the game's `locks` on a [held](Bodies::hold) body. If `may_sleep` and the body is still, it sleeps.
    pub fn release(&mut self, id: BodyId, locks: Option<&LockedAxes>, may_sleep: bool) {
        let is_still = !self.scene().body(id).is_moving();
        self.bodies()
            .set_locks(id, locks.copied().unwrap_or_default());
        if may_sleep && is_still {
            self.sleep_with_supports(id);
        }
    }

    /// Sets whether a kinematic body finds contacts with fixed and kinematic colliders, as a dynamic
    /// one would. `own` gives the types that the game set on a collider.
    pub fn touch_everything(
        &mut self,
        id: BodyId,
        on: bool,
        own: impl Fn(Entity) -> ActiveCollisionTypes,
    ) {
        let added = match on {
            true => {
                ActiveCollisionTypes::KINEMATIC_STATIC | ActiveCollisionTypes::KINEMATIC_KINEMATIC
            }
            false => ActiveCollisionTypes::empty(),
        };
        let (set, colliders, ..) = &mut *self.context;
        for &handle in set.bodies[id.0].colliders() {
            let change = colliders.colliders.get(handle).and_then(|collider| {
                let types = (own(entity_of(collider.user_data)?) | added).into();
                (collider.active_collision_types() != types).then_some(types)
            });
            if let Some(types) = change
                && let Some(collider) = colliders.colliders.get_mut(handle)
            {
                collider.set_active_collision_types(types);
                // Rapier looks again for the pairs that it filtered out only if the groups change.
                let groups = collider.collision_groups();
                collider.set_collision_groups(groups.with_filter(!groups.filter));
                collider.set_collision_groups(groups);
            }
        }
    }

    /// Sets whether a body's colliders ask for contacts between dynamic and kinematic bodies. Rapier finds those if
    /// either collider asks. This wakes nothing. `own` gives the types that the game set on a collider.
    pub fn touch_across_types(
        &mut self,
        id: BodyId,
        on: bool,
        own: impl Fn(Entity) -> ActiveCollisionTypes,
    ) {
        let (set, colliders, ..) = &mut *self.context;
        for &handle in set.bodies[id.0].colliders() {
            if let Some(collider) = colliders.colliders.get_mut(handle)
                && let Some(mut types) = entity_of(collider.user_data).map(&own)
            {
                if !on {
                    types.remove(ActiveCollisionTypes::DYNAMIC_KINEMATIC);
                }
                collider.set_active_collision_types(types.into());
            }
        }
    }

    /// Stops a body creeping outwards on a turning `frame`. Call it once for each step of `dt` seconds.
    ///
    /// Friction gives the body the platform's velocity at the start of a step, so the body goes
    /// straight on while the platform turns. This moves the body back onto the arc.
    pub fn turn_with(&mut self, id: BodyId, frame: &RigidBodyState, dt: f32) {
        let turn = frame.angular_velocity * dt;
        if turn == Vec3::ZERO {
            return;
        }
        self.refresh_contacts(id);
        let body = self.scene().body(id);
        let lever = body.centre_of_mass() - frame.centre_of_mass();
        // The creep was outwards as of the start of the step.
        let lever = lever - turn.cross(lever);
        let mut pose = body.state().pose();
        pose.translation += Vec3A::from(turn.cross(turn.cross(lever)) / 2.0) * body.free_axes();
        if body.is_dynamic() && !body.state().asleep && is_finite_pose(pose) {
            self.bodies().set_pose(id, pose);
        }
    }

    /// Makes Rapier recompute a body's contacts on the next step.
    ///
    /// Rapier otherwise reuses the contacts' world-space lever arms until the pair has turned by 11°.
    /// On a turning platform that makes a body creep outwards by centimetres a second, and a body whose
    /// centre of mass has moved sinks into its floor.
    pub fn refresh_contacts(&mut self, id: BodyId) {
        let (set, colliders, ..) = &mut *self.context;
        for &handle in set.bodies[id.0].colliders() {
            if let Some(collider) = colliders.colliders.get_mut(handle) {
                // Toggling the solver groups is the cheapest change that Rapier reacts to.
                let groups = collider.solver_groups();
                collider.set_solver_groups(groups.with_filter(!groups.filter));
                collider.set_solver_groups(groups);
            }
        }
    }
}

/// Whether Rapier steps more than once in each tick.
pub(crate) fn has_substeps(mode: Option<Res<TimestepMode>>) -> bool {
    matches!(
        mode.as_deref(),
        Some(TimestepMode::Fixed { substeps: 2.., .. })
    )
}

/// An entity's live body, for code that has the whole world.
pub(crate) fn live_body(world: &World, entity: Entity) -> Option<Body<'_>> {
    let set = world.get(world.get::<RapierContextEntityLink>(entity)?.0)?;
    body_in(set, entity, world.get(entity)?)
}

/// `None` if the handle belongs to another context.
fn body_in<'a>(
    set: &'a RapierRigidBodySet,
    entity: Entity,
    handle: &RapierRigidBodyHandle,
) -> Option<Body<'a>> {
    let (id, raw) = (BodyId(handle.0), set.bodies.get(handle.0)?);
    Some(Body { id, raw }).filter(|body| body.entity() == Some(entity))
}
