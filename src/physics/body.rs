//! Reading and changing one rigid body.

use bevy::prelude::*;
use bevy_rapier3d::{
    prelude::{LockedAxes, RigidBody},
    rapier::{
        dynamics::{RigidBody as RawBody, RigidBodyHandle, RigidBodySet, RigidBodyType},
        geometry::{Capsule, ColliderSet, SharedShape},
        math::Pose,
    },
};

use crate::core::motion::{pose::turn_between, state::RigidBodyState};

/// Names a body within one physics world.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct BodyId(pub(super) RigidBodyHandle);

/// A body, for reading.
#[derive(Clone, Copy)]
pub(crate) struct Body<'a> {
    pub id: BodyId,
    pub(super) raw: &'a RawBody,
}

impl Body<'_> {
    pub fn entity(self) -> Option<Entity> {
        entity_of(self.raw.user_data)
    }

    pub fn state(self) -> RigidBodyState {
        RigidBodyState {
            position: self.raw.translation(),
            rotation: *self.raw.rotation(),
            linear_velocity: self.raw.linvel(),
            angular_velocity: self.raw.angvel(),
            asleep: self.raw.is_sleeping(),
            centre: self.raw.local_center_of_mass(),
        }
    }

    pub fn is_dynamic(self) -> bool {
        self.raw.is_dynamic()
    }

    pub fn is_kinematic(self) -> bool {
        self.raw.is_kinematic()
    }

    pub fn is_velocity_based(self) -> bool {
        self.raw.body_type() == RigidBodyType::KinematicVelocityBased
    }

    pub fn is_fixed(self) -> bool {
        self.raw.is_fixed()
    }

    pub fn is_enabled(self) -> bool {
        self.raw.is_enabled()
    }

    /// Whether the body has any velocity.
    pub fn is_moving(self) -> bool {
        self.raw.is_moving()
    }

    /// Whether the body is kinematic, and its next pose is the same as its current one.
    pub fn is_parked(self) -> bool {
        self.is_kinematic() && self.raw.position() == self.raw.next_position()
    }

    /// 1 for each axis that the body can be pushed along, and 0 for each that is locked.
    pub fn free_axes(self) -> Vec3A {
        Vec3::from(self.linear_response(Vec3::ONE).cmpgt(Vec3::ZERO)).into()
    }

    pub fn has_collider(self) -> bool {
        !self.raw.colliders().is_empty()
    }

    pub fn mass(self) -> f32 {
        self.raw.mass()
    }

    /// In world space.
    pub fn centre_of_mass(self) -> Vec3 {
        self.raw.center_of_mass()
    }

    /// Linear in x, and angular in y.
    pub fn damping(self) -> Vec2 {
        Vec2::new(self.raw.linear_damping(), self.raw.angular_damping())
    }

    pub fn velocity_at(self, point: Vec3) -> Vec3 {
        self.raw.velocity_at_point(point)
    }

    /// The velocity that an impulse would add.
    pub fn linear_response(self, impulse: Vec3) -> Vec3 {
        impulse * self.raw.mass_properties().effective_inv_mass
    }

    /// The angular velocity that a torque impulse would add.
    pub fn angular_response(self, impulse: Vec3) -> Vec3 {
        self.raw.mass_properties().effective_world_inv_inertia * impulse
    }

    /// The torque impulse that would add this angular velocity.
    pub fn twist_for(self, angular_velocity: Vec3) -> Vec3 {
        self.raw.mass_properties().effective_angular_inertia() * angular_velocity
    }

    /// The velocity that an impulse at a point would add to that point.
    pub fn response_at(self, point: Vec3, impulse: Vec3) -> Vec3 {
        let lever = point - self.centre_of_mass();
        match self.is_dynamic() {
            true => {
                self.linear_response(impulse)
                    + self.angular_response(lever.cross(impulse)).cross(lever)
            }
            false => Vec3::ZERO,
        }
    }

    /// How far a world-space `point` on the body will move in the coming step of `dt` seconds.
    pub fn coming_shift(self, point: Vec3, dt: f32) -> Vec3 {
        let (now, next) = (*self.raw.position(), self.coming_pose(dt));
        let lever = point - now.translation;
        let swing = match next.rotation == now.rotation {
            true => Vec3::ZERO,
            false => next.rotation * (now.rotation.inverse() * lever) - lever,
        };
        next.translation - now.translation + swing
    }

    fn coming_pose(self, dt: f32) -> Pose {
        match self.raw.body_type() {
            RigidBodyType::KinematicPositionBased => *self.raw.next_position(),
            _ if self.is_moving() => self.raw.predict_position_using_velocity(dt),
            _ => *self.raw.position(),
        }
    }

    /// Where a kinematic body has been told to go on the coming step.
    pub fn next_pose(self) -> Isometry3d {
        isometry(*self.raw.next_position())
    }

    /// The body's motion in the coming step of `dt` seconds, as a world-space transform.
    pub fn coming_motion(self, dt: f32) -> Isometry3d {
        let (now, next) = (*self.raw.position(), self.coming_pose(dt));
        if next == now {
            Isometry3d::IDENTITY
        } else {
            isometry(next * now.inverse())
        }
    }
}

/// A kinematic body that moves by velocity for one step, and the pose at which it must end.
pub(crate) struct Glide(BodyId, Pose);

/// The bodies of one physics world, for changing.
pub(crate) struct Bodies<'a>(
    pub(super) &'a mut RigidBodySet,
    pub(super) &'a mut ColliderSet,
);

impl Bodies<'_> {
    /// Moves the body with no sweep, and wakes it.
    pub fn set_pose(&mut self, id: BodyId, pose: Isometry3d) {
        self.0[id.0].set_position(raw_pose(pose), true);
    }

    /// Sets the body's pose and velocities, and wakes it.
    pub fn set_state(&mut self, id: BodyId, state: &RigidBodyState) {
        set_state(&mut self.0[id.0], state);
    }

    /// Gives the body this type, without touching its `RigidBody`. Returns whether that changed it.
    pub fn set_type(&mut self, id: BodyId, wanted: RigidBody) -> bool {
        // Rapier counts any mutable access as a change.
        let differs = self.0[id.0].body_type() != wanted.into();
        if differs {
            self.0[id.0].set_body_type(wanted.into(), true);
        }
        differs
    }

    pub fn stop(&mut self, id: BodyId) {
        self.0[id.0].set_vels(default(), false);
    }

    /// Makes a kinematic body sweep to `pose` on the coming step.
    pub fn move_to(&mut self, id: BodyId, pose: Isometry3d) {
        self.0[id.0].set_next_kinematic_position(raw_pose(pose));
    }

    /// Spreads a position-based body's coming move over all substeps of a step of `dt` seconds.
    /// Rapier would make it all in the first. Call [`end_glide`](Self::end_glide) after the step.
    pub fn begin_glide(&mut self, id: BodyId, dt: f32) -> Option<Glide> {
        let body = self.0.get(id.0)?;
        let (from, to) = (*body.position(), *body.next_position());
        if body.body_type() != RigidBodyType::KinematicPositionBased || from == to {
            return None;
        }
        let (centre, body) = (body.local_center_of_mass(), &mut self.0[id.0]);
        body.set_body_type(RigidBodyType::KinematicVelocityBased, true);
        body.set_linvel((to * centre - from * centre) / dt, true);
        body.set_angvel(turn_between(from.rotation, to.rotation) / dt, true);
        Some(Glide(id, to))
    }

    pub fn end_glide(&mut self, Glide(id, to): Glide) {
        if let Some(body) = self.0.get_mut(id.0) {
            body.set_body_type(RigidBodyType::KinematicPositionBased, false);
            body.set_position(to, false);
        }
    }

    /// Resizes the body's own collider, if that is a capsule, without waiting for Rapier's plugin.
    pub fn resize(&mut self, id: BodyId, size: Capsule3d) {
        let (body, shape) = (&self.0[id.0], Capsule::new_y(size.half_length, size.radius));
        for &handle in body.colliders() {
            if let Some(own) = self
                .1
                .get(handle)
                .filter(|own| own.user_data == body.user_data)
                && own
                    .shape()
                    .as_capsule()
                    .is_some_and(|old| (old.segment, old.radius) != (shape.segment, shape.radius))
            {
                self.1[handle].set_shape(SharedShape::new(shape));
            }
        }
    }

    /// Adds linear velocity, unless the body is asleep.
    pub fn add_velocity(&mut self, id: BodyId, velocity: Vec3) {
        let body = &mut self.0[id.0];
        if !body.is_sleeping() {
            body.set_linvel(body.linvel() + velocity, false);
        }
    }

    /// Applies an impulse at `point`, or else at the centre of mass, and the torque impulse `twist`. Wakes the body.
    pub fn strike(&mut self, id: BodyId, impulse: Vec3, point: Option<Vec3>, twist: Vec3) {
        let body = &mut self.0[id.0];
        body.wake_up(true);
        body.apply_impulse_at_point(impulse, point.unwrap_or(body.center_of_mass()), true);
        body.apply_torque_impulse(twist, true);
    }

    pub fn sleep(&mut self, id: BodyId) {
        self.0[id.0].sleep();
    }

    pub fn wake(&mut self, id: BodyId) {
        self.0[id.0].wake_up(true);
    }

    /// Stops the body, and locks all its axes.
    pub fn hold(&mut self, id: BodyId) {
        self.stop(id);
        self.set_locks(id, LockedAxes::all());
    }

    pub fn set_locks(&mut self, id: BodyId, locks: LockedAxes) {
        self.0[id.0].set_locked_axes(locks.into(), false);
    }
}

pub(super) fn set_state(body: &mut RawBody, state: &RigidBodyState) {
    body.set_position(raw_pose(state.pose()), true);
    body.set_linvel(state.linear_velocity, true);
    body.set_angvel(state.angular_velocity, true);
}

/// The entity that Rapier's plugin stored in a body or collider.
pub(super) fn entity_of(user_data: u128) -> Option<Entity> {
    Entity::try_from_bits(user_data as u64)
}

pub(super) fn raw_pose(pose: Isometry3d) -> Pose {
    Pose::from_parts(pose.translation.into(), pose.rotation)
}

pub(super) fn isometry(pose: Pose) -> Isometry3d {
    Isometry3d::new(pose.translation, pose.rotation)
}
