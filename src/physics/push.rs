//! Impulses and loads, which characters put on dynamic bodies.

use bevy::prelude::*;

use super::body::{Bodies, BodyId};

/// An impulse and a load on a dynamic body, at a point in the world.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Push {
    pub body: BodyId,
    pub impulse: Vec3,
    pub load: Option<Load>,
    pub point: Vec3,
    /// If false, the push does nothing to a sleeping body, and does not keep a body from falling asleep.
    pub wakes: bool,
}

/// A mass that stands on a body for one tick.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Load {
    pub mass: f32,
    pub gravity: Vec3,
}

/// A body under a load, with its user force, torque and velocity from before the load was added.
struct Loaded {
    id: BodyId,
    load: Load,
    force: Vec3,
    torque: Vec3,
    velocity: Vec3,
}

/// The loads of the step that is under way.
#[derive(Resource, Default)]
pub(crate) struct Loads(Vec<Loaded>);

impl Loads {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Bodies<'_> {
    /// Applies the impulse, and adds any load's weight as a force. Call [`unload`](Self::unload) after the step.
    pub fn push(&mut self, push: Push, loads: &mut Loads) {
        if !push.impulse.is_finite() || !push.wakes && self.0[push.body.0].is_sleeping() {
            return;
        }
        let body = &mut self.0[push.body.0];
        body.apply_impulse_at_point(push.impulse, push.point, push.wakes);
        if let Some(load) = push
            .load
            .filter(|load| (load.gravity * load.mass).is_finite())
        {
            loads.0.push(Loaded {
                id: push.body,
                load,
                force: body.user_force(),
                torque: body.user_torque(),
                velocity: body.linvel(),
            });
            // As an impulse, the weight would keep a resting body trembling.
            body.add_force_at_point(load.gravity * load.mass, push.point, push.wakes);
        }
    }

    /// Removes the loads after a step of `dt` seconds. Each load's mass shares the change in its body's horizontal
    /// velocity, as far as friction allows. Otherwise the load would add weight but no inertia, and brake the body.
    pub fn unload(&mut self, loads: &mut Loads, dt: f32) {
        for before in loads.0.drain(..).rev() {
            let (Some(body), Load { mass, gravity }) = (self.0.get_mut(before.id.0), before.load)
            else {
                continue;
            };
            body.reset_forces(false);
            body.reset_torques(false);
            body.add_force(before.force, false);
            body.add_torque(before.torque, false);
            if !body.is_sleeping() && mass > 0.0 {
                let lost = (before.velocity - body.linvel())
                    .reject_from_normalized(gravity.normalize_or(Vec3::Y));
                let impulse = lost / (1.0 / mass + 1.0 / body.mass());
                body.apply_impulse(
                    impulse.clamp_length_max(mass * gravity.length() * dt),
                    false,
                );
            }
        }
    }
}
