//! What movement rules can see and do.

use std::{any::TypeId, time::Duration};

use bevy::prelude::*;
use bevy_rapier3d::{
    parry::query::{DefaultQueryDispatcher, Ray},
    prelude::RapierQueryPipeline,
    rapier::{
        geometry::{BroadPhaseBvh, ColliderSet},
        pipeline::{QueryFilter, QueryPipeline},
    },
};

use super::rules::{Rulebook, input_in};
use crate::{
    Character, CharacterInput, CharacterMotion, NetRole, RigidBodyState, Tick,
    physics::{self, RawBody, RigidBodyHandle, RigidBodySet},
    problems::ActorProblems,
    wire::slots::Slots,
};

/// A physics world to run rules in: the live one, or a replay's.
#[derive(Clone, Copy)]
pub(crate) struct Stage<'a> {
    pub world: &'a World,
    pub broad_phase: &'a BroadPhaseBvh,
    pub bodies: &'a RigidBodySet,
    pub colliders: &'a ColliderSet,
    pub gravity: Vec3,
    pub tick: Tick,
    pub step: Duration,
    pub is_replay: bool,
}

/// All that rules keep from step to step, beside the body.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Mind {
    pub motion: CharacterMotion,
    pub state: Slots,
}

pub(crate) struct Raised {
    pub kind: TypeId,
    pub trigger: Box<dyn FnOnce(&mut World) + Send>,
}

/// What [`MoveContext::cast_ray`] met.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct SurfaceHit {
    /// The entity with the collider.
    pub entity: Entity,
    /// Metres along the ray.
    pub distance: f32,
    /// The surface's normal, in the world.
    pub normal: Vec3,
    /// How fast the surface moves at that point, in metres a second.
    pub velocity: Vec3,
    /// How fast it turns, in radians a second.
    pub angular_velocity: Vec3,
    /// Whether it is scenery: a fixed body, or a collider with no body.
    pub is_fixed: bool,
}

/// One step of one actor, as [`MovementRules`](crate::MovementRules) and
/// [`SharedForce`](crate::SharedForce) see it.
#[non_exhaustive]
pub struct MoveContext<'a> {
    /// The actor.
    pub entity: Entity,
    /// This peer's part in moving it.
    pub role: NetRole,
    /// The tick that this step makes.
    pub tick: Tick,
    /// The length of the step.
    pub step: Duration,
    /// Whether this tick has run before, and is being run again from a corrected state.
    pub is_replay: bool,
    /// The world's gravity.
    pub gravity: Vec3,
    /// The body as the step begins. Changes apply. A character's velocity is in [`motion`](Self::motion).
    pub body: RigidBodyState,
    /// A character's movement. Changes apply.
    pub motion: CharacterMotion,
    /// A character's input, which [`walk`](Self::walk) goes by. Change it first to stun, say.
    pub walk_input: CharacterInput,
    /// The body before any rules changed it.
    start: RigidBodyState,
    pub(crate) stage: Stage<'a>,
    pub(crate) handle: RigidBodyHandle,
    pub(crate) pushes: Vec<(RigidBodyHandle, Vec3)>,
    events: Vec<Raised>,
}

impl<'a> MoveContext<'a> {
    /// The game's world, as it is now even in a replay.
    pub fn world(&self) -> &'a World {
        self.stage.world
    }

    /// One of the actor's components, as it is now even in a replay.
    pub fn get<C: Component>(&self) -> Option<&'a C> {
        self.world().get(self.entity)
    }

    /// Ray and shape casts against solid colliders other than the actor's own, where they were as
    /// this step began. A replay holds only those within about two metres of the actor's way.
    pub fn scene(&self) -> RapierQueryPipeline<'a> {
        RapierQueryPipeline {
            query_pipeline: self.queries(),
        }
    }

    /// The first surface of the [`scene`](Self::scene) within `reach` metres, and how it moves on
    /// this tick. Wheels and feet that go by that work on a moving deck, in replays too.
    pub fn cast_ray(&self, origin: Vec3, direction: Dir3, reach: f32) -> Option<SurfaceHit> {
        let ray = Ray::new(origin, *direction);
        let (collider, hit) = self.queries().cast_ray_and_get_normal(&ray, reach, true)?;
        let collider = &self.stage.colliders[collider];
        let body = collider.parent().map(|body| &self.stage.bodies[body]);
        let body = body.filter(|body| !body.is_fixed());
        let (point, dt) = (ray.point_at(hit.time_of_impact), self.step.as_secs_f32());
        let (velocity, angular_velocity) = match body {
            None => default(),
            Some(body) if body.is_dynamic() => (body.velocity_at_point(point), body.angvel()),
            // Rapier works out a kinematic body's velocity only once it steps.
            Some(body) => {
                let motion = physics::coming_motion(body, dt);
                let travel = motion.transform_point(point) - point;
                (travel / dt, motion.rotation.to_scaled_axis() / dt)
            }
        };
        Some(SurfaceHit {
            entity: physics::entity_of(collider.user_data)?,
            distance: hit.time_of_impact,
            normal: hit.normal,
            velocity,
            angular_velocity,
            is_fixed: body.is_none(),
        })
    }

    /// Triggers an event on this peer after the step, once however often the tick is replayed.
    ///
    /// Every peer that runs the rules raises its own. Check the role in the observer before doing
    /// what only the authority should.
    pub fn raise<E: for<'t> Event<Trigger<'t>: Default>>(&mut self, event: E) {
        self.events.push(Raised {
            kind: TypeId::of::<E>(),
            trigger: Box::new(|world| {
                world.trigger(event);
                // The next event must see what this one spawned or despawned.
                world.flush();
            }),
        });
    }

    /// A dynamic body's mass, in kilograms.
    pub fn mass(&self) -> f32 {
        self.raw().mass()
    }

    /// The velocity of a point of a dynamic body, given in the world, as the step began. Forces
    /// applied since do not count, so it does not matter which wheel pushes first.
    pub fn velocity_at(&self, point: Vec3) -> Vec3 {
        self.start.linear_velocity
            + self
                .start
                .angular_velocity
                .cross(point - self.raw().center_of_mass())
    }

    /// Pushes a dynamic body's centre of mass for this step, in newtons.
    pub fn apply_force(&mut self, force: Vec3) {
        self.apply_impulse(force * self.step.as_secs_f32());
    }

    /// Pushes a dynamic body at a point in the world for this step, in newtons.
    pub fn apply_force_at(&mut self, force: Vec3, point: Vec3) {
        self.apply_force(force);
        self.apply_torque((point - self.raw().center_of_mass()).cross(force));
    }

    /// Twists a dynamic body for this step, in newton metres.
    pub fn apply_torque(&mut self, torque: Vec3) {
        self.apply_torque_impulse(torque * self.step.as_secs_f32());
    }

    /// Strikes a dynamic body's centre of mass, in newton seconds.
    pub fn apply_impulse(&mut self, impulse: Vec3) {
        self.body.linear_velocity += impulse * self.raw().mass_properties().effective_inv_mass;
    }

    /// Sets a dynamic body spinning, in newton metre seconds.
    pub fn apply_torque_impulse(&mut self, impulse: Vec3) {
        self.body.angular_velocity +=
            self.raw().mass_properties().effective_world_inv_inertia * impulse;
    }

    fn raw(&self) -> &'a RawBody {
        &self.stage.bodies[self.handle]
    }

    pub(crate) fn queries(&self) -> QueryPipeline<'a> {
        let filter = QueryFilter::new()
            .exclude_sensors()
            .exclude_rigid_body(self.handle);
        let stage = &self.stage;
        stage.broad_phase.as_query_pipeline(
            &DefaultQueryDispatcher,
            stage.bodies,
            stage.colliders,
            filter,
        )
    }
}

/// What one step of rules asks for.
pub(crate) struct Effects {
    handle: RigidBodyHandle,
    /// The body's new state, if it differs.
    body: Option<RigidBodyState>,
    pushes: Vec<(RigidBodyHandle, Vec3)>,
    pub events: Vec<Raised>,
}

impl Effects {
    /// Returns the dynamic bodies that were set moving.
    pub fn apply(&self, bodies: &mut RigidBodySet) -> Vec<Entity> {
        let mut stirred = Vec::new();
        if let Some(state) = &self.body {
            let body = &mut bodies[self.handle];
            if body.is_dynamic() && state.asleep && !body.is_sleeping() {
                body.sleep();
            } else if body.is_dynamic() {
                physics::set_state(body, state);
                stirred.extend(physics::entity_of(body.user_data));
            } else {
                body.set_next_kinematic_position(state.pose());
            }
        }
        for &(handle, impulse) in &self.pushes {
            bodies[handle].apply_impulse(impulse, true);
            stirred.extend(physics::entity_of(bodies[handle].user_data));
        }
        stirred
    }
}

impl Stage<'_> {
    /// Runs one step of an actor's rules and forces. Without inputs, a character only stands.
    pub fn think(
        self,
        actor: Entity,
        handle: RigidBodyHandle,
        inputs: Option<&Slots>,
        mind: &mut Mind,
    ) -> Effects {
        let (world, raw) = (self.world, &self.bodies[handle]);
        let mut before = physics::state_of(raw);
        if raw.is_kinematic() {
            // If the game moved it, that is where it starts from.
            (before.position, before.rotation) = (
                raw.next_position().translation,
                raw.next_position().rotation,
            );
        }
        let mut context = MoveContext {
            entity: actor,
            role: world.get(actor).copied().unwrap_or_default(),
            tick: self.tick,
            step: self.step,
            is_replay: self.is_replay,
            gravity: self.gravity,
            body: before,
            motion: mind.motion,
            walk_input: inputs
                .map(|inputs| input_in(inputs, world))
                .unwrap_or_default(),
            start: before,
            stage: self,
            handle,
            pushes: Vec::new(),
            events: Vec::new(),
        };
        let (rulebook, is_character) = (
            world.resource::<Rulebook>(),
            world.get::<Character>(actor).is_some(),
        );
        match inputs {
            None => context.stand(),
            Some(_) if is_character && mind.state.0.is_empty() => context.walk(),
            Some(inputs) => {
                for rules in &rulebook.rules {
                    if let Some(next) = mind
                        .state
                        .get(rules.slot)
                        .and_then(|state| (rules.step)(state, inputs, &mut context))
                    {
                        mind.state.set(rules.slot, Some(&next));
                    }
                }
            }
        }
        if is_character {
            // A teleport or a parent may have left it leaning.
            context.body.rotation = crate::movement::upright(context.body.rotation);
        }
        if raw.is_dynamic() && !raw.is_sleeping() {
            rulebook.forces.iter().for_each(|force| force(&mut context));
        }

        if context.body.is_sound() && context.motion.is_finite() {
            mind.motion = context.motion;
        } else {
            world.resource::<ActorProblems>().report("rules not finite", || {
                format!("the rules of {actor} gave a pose or velocity that is not finite, so that step was ignored. Look for a division by zero.")
            });
            (context.body, context.pushes) = (before, Vec::new());
            mind.motion = CharacterMotion::default();
        }
        Effects {
            handle,
            body: (context.body != before).then_some(context.body),
            pushes: context.pushes,
            events: context.events,
        }
    }
}
