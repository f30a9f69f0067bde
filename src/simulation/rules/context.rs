//! `MoveContext`: the state and queries that movement rules are given for one step.

use std::{any::TypeId, time::Duration};

use bevy::prelude::*;
use bevy_rapier3d::prelude::RapierQueryPipeline;

use super::{effects_on_others::EffectsOnOthers, others::Others};
use crate::actor::net_actor::NetRole;
use crate::core::{motion::state::RigidBodyState, time::clock::Tick};
use crate::physics::{body::Body, live::live_body, push::Push, queries::casts::Solids};
use crate::physics::{queries::seen_colliders::Watch, queries::sensors::Volume, scene::Scene};
use crate::simulation::character::{abilities::CharacterActions, contacts::Contacts};
use crate::simulation::character::{input::CharacterInput, motion::CharacterMotion};
use crate::simulation::input::relayed::Trust;

/// A replay includes every collider within this many metres of an actor's path.
pub(crate) const QUERY_RANGE: f32 = 2.0;

/// An event that rules raised, to be triggered after the step.
pub(crate) struct Raised {
    pub kind: TypeId,
    pub trigger: Box<dyn FnOnce(&mut World) + Send + Sync>,
}

/// The surface that [`MoveContext::cast_ray`] hit.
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
    /// How fast the surface turns, in radians a second.
    pub angular_velocity: Vec3,
    /// Whether the surface belongs to a fixed body, or to a collider with no body.
    pub is_fixed: bool,
}

/// One step of one actor, as [`MovementRules`](crate::MovementRules) and
/// [`SharedForce`](crate::SharedForce) see it.
#[non_exhaustive]
pub struct MoveContext<'a> {
    /// The actor.
    pub entity: Entity,
    /// This peer's role for the actor.
    pub role: NetRole,
    /// The tick that this step simulates.
    pub tick: Tick,
    /// The length of the step.
    pub step: Duration,
    /// Whether this tick has run before, and is being run again from a corrected state.
    pub is_replay: bool,
    /// The world's gravity. Change it before [`walk`](Self::walk) to give a character its own
    /// gravity, and so its own up direction.
    pub gravity: Vec3,
    /// The body's state as the step begins. Changes to it are applied after the rules have run. A character's velocity
    /// is in [`motion`](Self::motion).
    pub body: RigidBodyState,
    /// A character's movement. Changes to it are kept.
    pub motion: CharacterMotion,
    /// A character's input, which [`walk`](Self::walk) reads. Change it first, for a stun, say.
    pub walk_input: CharacterInput,
    /// The keys that a character holds, which [`walk`](Self::walk) reads too.
    pub actions: CharacterActions,
    /// [`walk_input`](Self::walk_input) before any rules changed it.
    pub(crate) given_input: CharacterInput,
    pub(crate) trust: Trust,
    pub(crate) contacts: Contacts,
    /// The sensors that a character overlaps as the step begins.
    pub(crate) sensors: Vec<Volume<'a>>,
    /// The up direction that [`walk`](Self::walk) used.
    pub(crate) walked_up: Option<Vec3>,
    /// The body before any rules changed it.
    pub(crate) start: RigidBodyState,
    pub(crate) world: &'a World,
    pub(crate) physics: Scene<'a>,
    /// The actor's body in `physics`.
    pub(crate) own: Body<'a>,
    /// Impulses for other bodies.
    pub(crate) pushes: Vec<Push>,
    pub(crate) events: Vec<Raised>,
    pub(crate) others: Others<'a>,
    pub(crate) on_others: EffectsOnOthers,
    /// Records the live colliders that queries look at, so that a replay can include them.
    pub(crate) watch: Watch<'a>,
    /// How many types of rules the actor has.
    pub(crate) rules_count: usize,
    /// The body is put to sleep if `body` still equals this state once all rules and forces have run.
    pub(crate) sleeps_in: Option<RigidBodyState>,
    pub(crate) after_live_step: Option<LiveWrite>,
}

impl<'a> MoveContext<'a> {
    /// The game's world, as it is now even in a replay.
    pub fn world(&self) -> &'a World {
        self.world
    }

    /// One of the actor's components, as it is now even in a replay. A `MovementRules` component has its value from the
    /// start of the live step, and may lack its `#[serde(skip)]` fields: read those from `self`.
    pub fn get<C: Component>(&self) -> Option<&'a C> {
        self.world().get(self.entity)
    }

    /// Ray and shape casts against the solid colliders that the actor's `CollisionGroups` meet,
    /// other than its own, where they were as this step began. A replay holds what is within two
    /// metres of the actor's path, and whatever these queries looked at when the ticks first ran.
    pub fn scene(&self) -> RapierQueryPipeline<'a> {
        match self.others.past {
            Some(_) => self.solids().pipeline(),
            None => self.solids().watched(self.watch),
        }
    }

    /// The first surface of the [`scene`](Self::scene) within `reach` metres, and how it moves on
    /// this tick. Wheels and feet that use this work on a moving deck, in replays too.
    pub fn cast_ray(&self, origin: Vec3, direction: Dir3, reach: f32) -> Option<SurfaceHit> {
        if self.role != NetRole::Authority
            && origin.distance(self.start.position) + reach > QUERY_RANGE
        {
            self.others
                .live
                .solids(live_body(self.world, self.entity), self.get())
                .note_ray(self.watch, origin, *direction, reach);
        }
        let hit = self.solids().cast_ray(origin, *direction, reach, true)?;
        let body = hit.body.filter(|body| !body.is_fixed());
        let (point, dt) = (hit.point, self.step.as_secs_f32());
        let (velocity, angular_velocity) = match body {
            None => default(),
            Some(body) if body.is_dynamic() => {
                (body.velocity_at(point), body.state().angular_velocity)
            }
            // Rapier works out a kinematic body's velocity only once it steps.
            Some(body) => {
                let motion = body.coming_motion(dt);
                let travel = motion * point - point;
                (travel / dt, motion.rotation.to_scaled_axis() / dt)
            }
        };
        Some(SurfaceHit {
            entity: hit.entity?,
            distance: hit.along,
            normal: hit.normal,
            velocity,
            angular_velocity,
            is_fixed: body.is_none(),
        })
    }

    /// The entities of the sensors that a character overlaps as this step begins, in replays too.
    pub fn volumes(&self) -> impl Iterator<Item = Entity> + use<> {
        Vec::from_iter(self.sensors.iter().map(|sensor| sensor.entity)).into_iter()
    }

    /// The [`volumes`](Self::volumes) that the character was not in a step ago.
    pub fn entered(&self) -> impl Iterator<Item = Entity> + use<> {
        let before = self.contacts.volumes.clone();
        self.volumes()
            .filter(move |volume| !before.contains(volume))
    }

    /// The volumes that the character was in a step ago, and is not in now. They may have been despawned.
    pub fn left(&self) -> impl Iterator<Item = Entity> + use<> {
        let mut before = self.contacts.volumes.clone();
        before.retain(|volume| self.sensors.iter().all(|sensor| sensor.entity != *volume));
        before.into_iter()
    }

    /// Triggers an event on this peer after the step, once however often the tick is replayed.
    ///
    /// Observers run once Rapier has stepped and written back, so they may write any component.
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
        self.own.mass()
    }

    /// The velocity of a point of a dynamic body, given in the world, as the step began. Forces
    /// applied since do not count, so it does not matter which wheel pushes first.
    pub fn velocity_at(&self, point: Vec3) -> Vec3 {
        self.start.linear_velocity
            + self
                .start
                .angular_velocity
                .cross(point - self.own.centre_of_mass())
    }

    /// Applies a force to a dynamic body's centre of mass for this step, in newtons.
    pub fn apply_force(&mut self, force: Vec3) {
        self.apply_impulse(force * self.step.as_secs_f32());
    }

    /// Applies a force to a dynamic body at a point in the world for this step, in newtons.
    pub fn apply_force_at(&mut self, force: Vec3, point: Vec3) {
        self.apply_force(force);
        self.apply_torque((point - self.own.centre_of_mass()).cross(force));
    }

    /// Applies a torque to a dynamic body for this step, in newton metres.
    pub fn apply_torque(&mut self, torque: Vec3) {
        self.apply_torque_impulse(torque * self.step.as_secs_f32());
    }

    /// Applies an impulse to a dynamic body's centre of mass, in newton seconds.
    pub fn apply_impulse(&mut self, impulse: Vec3) {
        self.body.linear_velocity += self.own.linear_response(impulse);
    }

    /// Applies an angular impulse to a dynamic body, in newton metre seconds.
    pub fn apply_torque_impulse(&mut self, impulse: Vec3) {
        self.body.angular_velocity += self.own.angular_response(impulse);
    }

    /// The actor's world scale, which Rapier scales its collider by.
    pub(crate) fn scale(&self) -> Vec3 {
        let scale = self
            .get::<GlobalTransform>()
            .map_or(Vec3::ONE, |global| global.scale().abs());
        // Extracting the scale from a rotated matrix leaves rounding noise.
        ((scale * 1e4).round() / 1e4)
            .max(Vec3::splat(0.01))
            .min(Vec3::splat(100.0))
    }

    pub(crate) fn solids(&self) -> Solids<'a, 'static> {
        self.physics.solids(Some(self.own), self.get())
    }
}

/// A change that rules make to their actor's components after the live step. A replay drops it.
pub(crate) type LiveWrite = Box<dyn FnOnce(EntityWorldMut) + Send + Sync>;
