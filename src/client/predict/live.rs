//! What prediction reads of the live world, and what it makes of it.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_rapier3d::prelude::*;

use crate::{
    actor::attachment::Attachment,
    client::{frames::Frames, history::History, proxy_state::Follower, snapshot_buffer::Track},
    core::{clock::Tick, correction::CorrectionReason, state::RigidBodyState},
    physics::scene::{self, RigidBodyHandle},
    simulation::{
        context::Raised,
        history::{Journal, Step},
        step::Turn,
    },
};

/// The live world, as prediction reads it.
#[derive(SystemParam)]
pub(crate) struct Live<'w, 's> {
    pub frames: Frames<'w, 's>,
    pub context: Query<
        'w,
        's,
        (
            Entity,
            &'static RapierContextSimulation,
            &'static RapierRigidBodySet,
            &'static RapierContextColliders,
            &'static RapierContextJoints,
            &'static RapierConfiguration,
        ),
        With<DefaultRapierContext>,
    >,
    pub actors: Query<
        'w,
        's,
        (
            &'static Track,
            &'static Follower,
            &'static History,
            Has<Journal>,
            Has<Attachment>,
        ),
    >,
}

impl Live<'_, '_> {
    pub fn pull_on(&self, actor: Entity) -> Vec3 {
        self.actors
            .get(actor)
            .map_or(Vec3::ZERO, |(_, follower, ..)| follower.drift.pull)
    }

    /// Whether a character rests on the server, and this client has stopped running its rules.
    pub fn stands(&self, world: &World, actor: Entity) -> bool {
        self.actors.get(actor).is_ok_and(|(track, follower, ..)| {
            track.newest().asleep && follower.turn(world, world.entity(actor)) == Turn::Stand
        })
    }
}

/// The default Rapier context.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub world: &'a World,
    pub simulation: &'a RapierContextSimulation,
    pub bodies: &'a scene::RigidBodySet,
    pub colliders: &'a bevy_rapier3d::rapier::geometry::ColliderSet,
    pub joints: &'a RapierContextJoints,
    pub gravity: Vec3,
    /// The tick after which the live bodies are as they are.
    pub present: Tick,
    pub substeps: usize,
}

/// An actor's new past, up to the present.
pub(crate) struct Outcome {
    pub reason: CorrectionReason,
    pub actor: Entity,
    pub handle: RigidBodyHandle,
    pub from: Tick,
    /// One for `from`, and one for each tick after.
    pub states: Vec<RigidBodyState>,
    /// The same for an actor with rules, each with the events that it raised.
    pub steps: Vec<(Step, Vec<Raised>)>,
}
