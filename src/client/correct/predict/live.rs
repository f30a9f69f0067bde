//! Prediction's read-only view of the live world, and the start and outcome of a resimulation.

use bevy::{
    ecs::{query::QueryData, system::SystemParam},
    prelude::*,
};

use crate::actor::plan::{Mover, Plan};
use crate::actor::ties::attachment::Attachment;
use crate::client::snapshot_buffer::SnapshotBuffer;
use crate::client::{history::History, proxy_state::ProxyState, sampler::Sampler};
use crate::core::{correction::CorrectionReason, motion::state::RigidBodyState, time::clock::Tick};
use crate::physics::body::{Body, BodyId};
use crate::physics::live::Physics;
use crate::physics::queries::flight::{Obstacle, SweptBounds};
use crate::simulation::rules::history::{RulesState, RulesStep, StepHistory};
use crate::simulation::rules::{context::Raised, links::Links};

/// Obstacles are queried at their current poses. This assumed speed, in metres a second, widens the
/// query to cover where they were earlier.
const NEIGHBOUR_SPEED: f32 = 6.0;

#[derive(QueryData)]
pub(crate) struct LiveActor {
    pub entity: Entity,
    pub buffer: &'static SnapshotBuffer,
    pub plan: &'static Plan,
    pub proxy: &'static ProxyState,
    pub history: &'static History,
    pub steps: Option<&'static StepHistory>,
    pub is_attached: Has<Attachment>,
}

/// The live world, as prediction reads it.
#[derive(SystemParam)]
pub(crate) struct Live<'w, 's> {
    pub sampler: Sampler<'w, 's>,
    pub physics: Physics<'w, 's>,
    pub links: Res<'w, Links>,
    pub actors: Query<'w, 's, LiveActor>,
}

impl Live<'_, '_> {
    /// The last tick that the live bodies have been simulated through.
    pub fn present(&self) -> Tick {
        self.sampler.clock.tick() - 1
    }

    pub fn seconds_since(&self, tick: Tick) -> f32 {
        self.present().since(tick) as f32 * self.sampler.step()
    }

    /// The length of one of Rapier's steps, in seconds.
    pub fn substep(&self) -> f32 {
        self.sampler.step() / self.physics.substeps() as f32
    }

    pub fn actor(&self, body: Body) -> Option<LiveActorItem<'_, '_>> {
        self.actors.get(body.entity()?).ok()
    }

    /// The estimated acceleration of a body from a force that only the server knows.
    pub fn pull_on(&self, body: Body) -> Vec3 {
        self.actor(body)
            .map_or(Vec3::ZERO, |actor| actor.proxy.pull())
    }

    /// At `most` this many of the obstacles that have been within `margin` metres of a body's path through `states` since
    /// `from`. Dynamic bodies that only this client has are left out.
    pub fn obstacles(
        &self,
        body: Body,
        from: Tick,
        states: &[RigidBodyState],
        (margin, most): (f32, usize),
        swept: &mut SweptBounds,
    ) -> Vec<Obstacle> {
        let seconds = self.seconds_since(from);
        let way_back = |other: Body| {
            let (actor, now) = (self.actor(other), other.state());
            let is_shared = actor.is_some() || !other.is_dynamic();
            let predicted = actor.filter(|actor| actor.plan.mover.predicts());
            let then = predicted.and_then(|actor| self.sampler.simulated_at(actor.history, from));
            is_shared.then(|| {
                then.map_or(now.linear_velocity * -seconds, |then| {
                    then.position - now.position
                })
            })
        };
        let sees_sensors = self
            .actor(body)
            .is_some_and(|actor| actor.plan.mover == Mover::Character);
        self.physics.scene().obstacles(
            body,
            states,
            (margin, sees_sensors, most),
            (NEIGHBOUR_SPEED * seconds, from, swept),
            way_back,
        )
    }

    /// Where the client had a body after this tick.
    pub fn body_at(&self, body: Body, tick: Tick) -> RigidBodyState {
        let actor = self
            .actor(body)
            .filter(|actor| !actor.is_attached || actor.plan.mover.is_simulated());
        let known = actor.and_then(|actor| {
            self.sampler
                .body_at(actor.plan.mover, actor.buffer, actor.history, tick)
        });
        known.unwrap_or_else(|| body.state().ahead(-self.seconds_since(tick)))
    }
}

/// An actor's corrected history, up to the present.
pub(crate) struct Outcome {
    pub reason: CorrectionReason,
    pub actor: Entity,
    pub body: BodyId,
    pub from: Tick,
    /// One for `from`, and one for each tick after.
    pub states: Vec<RigidBodyState>,
    /// For an actor with rules, its corrected steps, each with the events that it raised.
    pub steps: Vec<(RulesStep, Vec<Raised>)>,
    /// By how much the velocity at `from` was mispredicted, in metres a second.
    pub velocity_change: f32,
    /// The other actors that this actor's rules acted on, each with the tick.
    pub links: Vec<(Entity, Tick)>,
}

/// The past state from which an actor is resimulated.
#[derive(Debug, Clone)]
pub(crate) struct Start {
    pub actor: Entity,
    pub body: BodyId,
    pub tick: Tick,
    /// In world space.
    pub state: RigidBodyState,
    /// For an actor with rules.
    pub rules: Option<RulesState>,
    /// How far the velocity in `state` is from the client's prediction, in metres a second.
    pub velocity_change: f32,
}

impl Start {
    /// A start with no known change of velocity.
    pub fn new(
        actor: Entity,
        body: BodyId,
        tick: Tick,
        state: RigidBodyState,
        rules: Option<RulesState>,
    ) -> Self {
        Self {
            actor,
            body,
            tick,
            state,
            rules,
            velocity_change: 0.0,
        }
    }

    /// An outcome with these states, from this tick on.
    pub fn outcome(&self, reason: CorrectionReason, states: Vec<RigidBodyState>) -> Outcome {
        Outcome {
            reason,
            actor: self.actor,
            body: self.body,
            from: self.tick,
            states,
            steps: Vec::new(),
            velocity_change: self.velocity_change,
            links: Vec::new(),
        }
    }
}
