//! A private physics world, filled with copies of live bodies.
//!
//! Stepping the live world again would move everything, and give the game its collision events twice.

use bevy::{
    platform::collections::{HashMap, HashSet},
    prelude::*,
};
use bevy_rapier3d::rapier::{
    dynamics::RigidBodyType,
    geometry::BroadPhaseBvh,
    pipeline::{PhysicsPipeline, PhysicsWorld},
};

use super::body::{Bodies, Body, BodyId, set_state};
use super::joints::step_joints::{JointSet, StepJoints};
use super::scene::Scene;
use super::{hooks::with_hooks, queries::casts::has_hooks, queries::flight::ColliderId};
use crate::core::motion::state::RigidBodyState;

/// Keeps the solver's buffers between replays.
#[derive(Default)]
pub(crate) struct Solver(PhysicsPipeline);

/// The physics world in which a client resimulates past ticks.
pub(crate) struct ReplayWorld<'a> {
    live: Scene<'a>,
    world: PhysicsWorld,
    /// Each live body's copy.
    copies: HashMap<BodyId, BodyId>,
    /// The fixed bodies whose colliders are copied one by one.
    levels: HashSet<BodyId>,
    /// A broad phase for scene queries, since Rapier's own is empty until it has stepped.
    index: Option<BroadPhaseBvh>,
    step_joints: StepJoints,
}

impl<'a> ReplayWorld<'a> {
    /// An empty world that steps by `dt` seconds. It has a [`scene`](Self::scene) only if `queried` is set.
    pub fn new(live: Scene<'a>, dt: f32, queried: bool) -> Self {
        let mut world = PhysicsWorld {
            gravity: live.gravity,
            integration_parameters: *live.parameters,
            ..default()
        };
        world.integration_parameters.dt = dt;
        Self {
            live,
            world,
            copies: default(),
            levels: default(),
            index: queried.then(default),
            step_joints: default(),
        }
    }

    /// Copies a live body. The copy simulates from `start`. Without a `start` the copy is an obstacle:
    /// fixed if the original is, and otherwise kinematic. A fixed obstacle comes without its colliders.
    pub fn add_body(&mut self, id: BodyId, start: Option<&RigidBodyState>) {
        let live = self.live.body(id);
        let mut body = live.raw.clone();
        match start {
            Some(state) => set_state(&mut body, state),
            None if !body.is_fixed() => {
                body.set_body_type(RigidBodyType::KinematicPositionBased, true)
            }
            None => {}
        }
        // A copy's contacts are all new, and so wake it. But Rapier does not solve contacts found
        // on a sleeping body until it has sunk 5 cm, so only a body that touches nothing may start
        // asleep.
        let mut pairs = (live.raw.colliders().iter())
            .flat_map(|&own| self.live.contacts.contact_pairs_with(own));
        if start.is_some_and(|state| state.asleep)
            && live.is_dynamic()
            && live.raw.is_sleeping()
            && !pairs.any(|pair| pair.has_any_active_contact())
        {
            body.sleep();
        }
        let PhysicsWorld {
            bodies, colliders, ..
        } = &mut self.world;
        let copy = bodies.insert(body);
        self.copies.insert(id, BodyId(copy));
        if start.is_none() && live.is_fixed() {
            self.levels.insert(id);
            return;
        }
        for collider in self.live.colliders_of(live) {
            // Rules can see a sensor, and it may hold a part of a dynamic body's mass.
            if !collider.is_sensor() || self.index.is_some() || live.is_dynamic() {
                colliders.insert_with_parent(collider.clone(), copy, bodies);
            }
        }
        if self.index.is_some() {
            // The clone came with its mass, and inserting the colliders added that mass again.
            bodies[copy].recompute_mass_properties_from_colliders(colliders);
        }
    }

    /// Copies a collider that has no body, or a fixed one. Add the bodies first.
    pub fn add_collider(&mut self, id: ColliderId) {
        let collider = self.live.colliders[id.0].clone();
        let Some(parent) = collider.parent().map(BodyId) else {
            self.world.colliders.insert(collider);
            return;
        };
        if !self.has_copy(parent) {
            self.add_body(parent, None);
        }
        if self.levels.contains(&parent) {
            let PhysicsWorld {
                bodies, colliders, ..
            } = &mut self.world;
            colliders.insert_with_parent(collider, self.copies[&parent].0, bodies);
        }
    }

    /// Copies the joints between a live body and other copied bodies. Call it for each body that `simulates`.
    pub fn add_joints(&mut self, id: BodyId, simulates: impl Fn(BodyId) -> bool) {
        for (first, second, _, joint) in self.live.joints.attached_joints(id.0) {
            // A joint between two simulated bodies is visited twice, and must be added once.
            if (first == id.0 || !simulates(BodyId(first)))
                && let [Some(first), Some(second)] =
                    [first, second].map(|end| self.copies.get(&BodyId(end)))
            {
                self.world
                    .impulse_joints
                    .insert(first.0, second.0, joint.data, false);
            }
        }
    }

    pub fn has_hooks(&self) -> bool {
        self.world
            .colliders
            .iter()
            .any(|(_, collider)| has_hooks(collider))
    }

    pub fn has_copy(&self, live: BodyId) -> bool {
        self.copies.contains_key(&live)
    }

    pub fn joints(&mut self) -> JointSet<'_> {
        JointSet(&mut self.world.impulse_joints, &mut self.step_joints)
    }

    /// The copy of a live body.
    pub fn copy_of(&self, live: BodyId) -> Body<'_> {
        let id = self.copies[&live];
        Body {
            id,
            raw: &self.world.bodies[id.0],
        }
    }

    pub fn bodies(&mut self) -> Bodies<'_> {
        Bodies(&mut self.world.bodies, &mut self.world.colliders)
    }

    /// Updates the broad phase for scene queries, after bodies have moved.
    pub fn update_queries(&mut self) {
        let (Some(index), world) = (&mut self.index, &mut self.world) else {
            return;
        };
        (world.bodies).propagate_modified_body_positions_to_colliders(&mut world.colliders);
        for (handle, collider) in world.colliders.iter_enabled() {
            index.set_aabb(
                &world.integration_parameters,
                handle,
                collider.compute_aabb(),
            );
        }
    }

    pub fn scene(&self) -> Option<Scene<'_>> {
        Some(Scene {
            broad_phase: self.index.as_ref()?,
            contacts: &self.world.narrow_phase,
            bodies: &self.world.bodies,
            colliders: &self.world.colliders,
            joints: &self.world.impulse_joints,
            ..self.live
        })
    }

    /// Steps once, with the hooks that the game registered in `game`.
    pub fn step(&mut self, solver: &mut Solver, game: &World) {
        std::mem::swap(&mut solver.0, &mut self.world.physics_pipeline);
        with_hooks(game, |hooks| self.world.step_with_events(hooks, &()));
        std::mem::swap(&mut solver.0, &mut self.world.physics_pipeline);
    }
}
