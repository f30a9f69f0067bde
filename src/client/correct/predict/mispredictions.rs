//! Finds the actors for which the server disagrees with the client's history.

use bevy::{
    ecs::{query::QueryData, system::SystemParam},
    prelude::*,
};
use bevy_replicon::shared::server_entity_map::ServerEntityMap;

use super::compare::{ServerSample, Subject};
use super::live::Start;
use crate::actor::plan::{Mover, Plan};
use crate::actor::{net_actor::NetRole, replication::extra_values::KeyOf, target::PhysicsTarget};
use crate::client::{correct::rest::place_of_rest, history::History};
use crate::client::{proxy_state::ProxyState, sampler::Sampler, snapshot_buffer::SnapshotBuffer};
use crate::core::motion::pose::{turn_between, without_slight_lean};
use crate::core::settings::{ActorOverride, or_shared};
use crate::core::{correction_settings::PredictSettings, time::clock::Tick};
use crate::physics::body::{Body, BodyId};
use crate::physics::{live::Physics, out_of_reach::OutOfReach};
use crate::simulation::character::{acceleration::ReplicatedAcceleration, capsule::Character};
use crate::simulation::character::{contacts::Contacts, motion::CharacterMotion};
use crate::simulation::rules::history::{RulesState, StepHistory, max_replay};
use crate::simulation::rules::{links::Links, registry::RulesRegistry};
use crate::simulation::{character::settings::CharacterSettings, input::relayed::RelayedInputs};

/// An actor whose present state must be recomputed from the server's state.
#[derive(Debug)]
pub(crate) struct Misprediction {
    pub start: Start,
    /// Whether this client controls the actor.
    pub owned: bool,
    /// Whether the client's history is irrelevant, because the actor is new or has teleported.
    pub restart: bool,
    /// How far the client had the actor from where the server had it, in metres.
    pub missed_by: f32,
    /// The priority for the replay budget: the error in metres, or infinity for an owned actor.
    pub urgency: f32,
    /// The settings that apply to the actor.
    pub settings: PredictSettings,
}

/// The output of [`find_mispredictions`] for this step.
#[derive(Resource, Debug, Default)]
pub(crate) struct Mispredictions {
    pub list: Vec<Misprediction>,
    /// Bodies with an estimated server-only force, each with the acceleration to apply.
    pub forces: Vec<(BodyId, Vec3)>,
    /// The player's actors that were mispredicted in this frame, each with its `missed_by`.
    pub of_player: Vec<(Entity, f32)>,
}

#[derive(QueryData)]
#[query_data(mutable)]
pub(crate) struct Predicted {
    entity: Entity,
    buffer: &'static SnapshotBuffer,
    proxy: &'static mut ProxyState,
    history: &'static History,
    role: &'static NetRole,
    plan: &'static Plan,
    settings: Option<&'static ActorOverride<PredictSettings>>,
    target: Option<&'static PhysicsTarget>,
    steps: Option<&'static mut StepHistory>,
    relayed: Option<&'static mut RelayedInputs>,
    character: Option<(&'static Character, &'static CharacterMotion)>,
}

#[derive(SystemParam)]
pub(crate) struct Checker<'w, 's> {
    sampler: Sampler<'w, 's>,
    physics: Physics<'w, 's>,
    map: Res<'w, ServerEntityMap>,
    links: Res<'w, Links>,
    settings: Res<'w, PredictSettings>,
    characters: Res<'w, CharacterSettings>,
    registry: Res<'w, RulesRegistry>,
    acceleration: Res<'w, KeyOf<ReplicatedAcceleration>>,
}

pub(crate) fn find_mispredictions(
    mut mispredictions: ResMut<Mispredictions>,
    mut last_confirmed: Local<Option<Tick>>,
    checker: Checker,
    mut actors: Query<Predicted, Without<OutOfReach>>,
) {
    let sampler = &checker.sampler;
    let present = sampler.clock.tick() - 1;
    let confirmed = sampler.stream.confirmed.map(|tick| tick.earlier(present));
    let confirmed =
        confirmed.filter(|_| std::mem::replace(&mut *last_confirmed, confirmed) != confirmed);
    actors.iter_mut().for_each(|mut actor| {
        let (buffer, restart) = (actor.buffer, actor.proxy.must_restart());
        let rests = place_of_rest(
            &actor.proxy,
            (actor.plan, buffer, actor.role, actor.target),
            sampler,
        )
        .is_some();
        // The rest rule handles a resting actor's pose, so only its rules' state needs checking.
        let is_checked = !rests || actor.steps.is_some() && !restart;
        if !actor.plan.mover.predicts() || !is_checked {
            actor.proxy.take_resume();
            actor.proxy.forget_force();
            return;
        }
        let Some(body) = checker
            .physics
            .body(actor.entity)
            .filter(|body| body.is_enabled())
        else {
            return;
        };
        let miss = match actor.proxy.take_resume().filter(|_| !restart) {
            Some(tick) => checker.resume(&actor, body, tick),
            None => checker.check_latest(&mut actor, body, confirmed, rests),
        };
        let own = miss.as_ref().filter(|miss| miss.owned && !miss.restart);
        (mispredictions.of_player).extend(own.map(|miss| (actor.entity, miss.missed_by)));
        mispredictions.list.extend(miss);
        let pull = actor.proxy.pull();
        mispredictions
            .forces
            .extend((pull != Vec3::ZERO).then_some((body.id, pull)));
    });
}

impl Checker<'_, '_> {
    /// The oldest and the newest tick from which a replay can start.
    fn replayable(&self) -> (Tick, Tick) {
        let present = self.sampler.clock.tick() - 1;
        (present - (max_replay(self.sampler.timestep()) - 1), present)
    }

    /// Compares the actor's history with a new record, confirmed tick or relayed input.
    fn check_latest(
        &self,
        actor: &mut PredictedItem,
        body: Body,
        confirmed: Option<Tick>,
        rests: bool,
    ) -> Option<Misprediction> {
        let (buffer, restart) = (actor.buffer, actor.proxy.must_restart());
        let (oldest, latest) = self.replayable();
        // With low latency a state may be ahead of the client's tick, and waits until that tick.
        let source = if restart {
            buffer.newest()
        } else {
            buffer.until(latest)
        };
        // A state from before a detachment is relative to the old parent, and says nothing of the free body.
        if source.meta.mode.is_attached() {
            return None;
        }
        let is_record = restart || actor.proxy.checked() != Some(source.tick);
        // A character is sent whenever it moves, so only one that stands has a path. It may stand and still push, against
        // something that this client lacks.
        let stands = source.asleep || !source.falling && !source.has_speed();
        let has_path =
            source.tick == buffer.newest().tick && (stands || actor.plan.mover != Mover::Character);
        let relayed = actor
            .relayed
            .as_mut()
            .and_then(|relayed| relayed.take_first_new(latest));
        let sample = match relayed {
            Some(first) => ServerSample::before_input(source, first, (oldest, latest)),
            None => ServerSample::new(source, is_record, has_path, confirmed, (oldest, latest))?,
        };
        self.check(actor, body, &sample, (rests, relayed.is_some()))
    }

    /// Restarts a body's simulation from its own history at `tick`, when it has come into reach.
    fn resume(&self, actor: &PredictedItem, body: Body, tick: Tick) -> Option<Misprediction> {
        // The clock may have been set since.
        let (oldest, present) = self.replayable();
        let tick = tick.later(oldest).earlier(present);
        let state = self.sampler.simulated_at(actor.history, tick)?;
        Some(Misprediction {
            start: Start::new(actor.entity, body.id, tick, state, None),
            owned: false,
            restart: true,
            missed_by: 0.0,
            urgency: 1.0,
            settings: *or_shared(actor.settings, &self.settings),
        })
    }

    /// The server's state of the actor at the compared tick. `None` if its reference frame has not
    /// arrived.
    fn server_state(
        &self,
        actor: &PredictedItem,
        body: Body,
        sample: &ServerSample,
    ) -> Option<Start> {
        let (&ServerSample { source, tick, .. }, sampler) = (sample, &self.sampler);
        // A record can be older than the `History`, after an outage. Its path would lead a falling body through the
        // floor or a character through a wall, so the replay starts from the record as it is.
        let stays = sample.is_record && (source.falling || actor.character.is_some())
            || actor.plan.mover == Mover::Character;
        let ticks = tick.since(source.tick);
        let seconds = if stays { ticks.min(0) } else { ticks } as f32 * sampler.step();
        let own = source.path(sampler.origin.0).at(seconds);
        let mut state = sampler.resolve(own, source, tick)?;
        let mut motion = CharacterMotion::default();
        if let Some((character, current)) = actor.character {
            motion = current.with_extras(&source.extra, self.acceleration.0, character);
            motion.velocity = state.rotation * own.rotation.inverse() * own.linear_velocity;
            if actor.plan.mover == Mover::Character {
                motion.base = sampler.ridden(&source.meta);
                state.rotation = without_slight_lean(state.rotation);
            }
        }
        let had = actor.steps.as_ref().and_then(|steps| steps.at(tick));
        let contacts = Contacts {
            mode: Some(motion.mode),
            incidents: had.map_or_else(default, |had| had.rules.contacts.incidents.clone()),
            volumes: had.map_or_else(default, |had| had.rules.contacts.volumes.clone()),
            ..default()
        };
        let rules = actor.steps.as_ref().map(|_| RulesState {
            motion,
            contacts,
            state: self.registry.state_in(&source.extra, self.map.to_client()),
        });
        Some(Start::new(actor.entity, body.id, tick, state, rules))
    }

    /// Compares one actor's history with the server's state, and updates its force estimate.
    fn check(
        &self,
        actor: &mut PredictedItem,
        body: Body,
        sample: &ServerSample,
        (rests, has_relayed_input): (bool, bool),
    ) -> Option<Misprediction> {
        let (mut start, sampler) = (self.server_state(actor, body, sample)?, &self.sampler);
        let (tick, has_rules) = (sample.tick, start.rules.is_some());
        let (owned, is_character) = (
            *actor.role == NetRole::AutonomousProxy,
            actor.plan.mover == Mover::Character,
        );
        let subject = match (rests, is_character) {
            (true, _) => Subject::Resting,
            (_, true) => Subject::Character { owned },
            _ => Subject::Body {
                reach: self.physics.scene().reach(body),
            },
        };
        let had = sampler.simulated_at(actor.history, tick);
        let had_rules = actor
            .steps
            .as_ref()
            .and_then(|steps| Some(&steps.at(tick)?.rules));
        let error = sample.error(
            subject,
            (&start.state, start.rules.as_ref()),
            (had, had_rules),
        );
        let settings = *or_shared(actor.settings, &self.settings);
        // A resting character keeps the tight tolerance between records too. The rest rule does not hold the player's
        // own character, and may still move the body that it stands on.
        let tolerance = sample.tolerance(
            start.state.asleep && (sample.is_record || is_character),
            settings.tolerance,
            sampler.stream.tolerance,
        );

        let proxy = &mut *actor.proxy;
        let before = proxy.on_checked(sample.source.tick);
        let restart = proxy.take_restart();
        if is_character && sample.is_record {
            // A standing character may be carried along, so each record gives it a new rest
            // position.
            proxy.forget_disturbance();
            if let Some(had) = had.filter(|_| !owned && !restart) {
                let turn = turn_between(had.rotation, start.state.rotation).length();
                proxy.on_turn_missed(turn, sampler.clock.tick(), sampler.step());
            }
        }
        // Another player's new input changes the present, though the past may agree.
        let new_input = sample.is_record
            && !owned
            && has_rules
            && !rests
            && before
                .and_then(|tick| actor.buffer.at_tick(tick))
                .is_none_or(|before| before.extra != sample.source.extra);
        if error <= tolerance && !restart && !new_input && !has_relayed_input {
            return None;
        }
        start.velocity_change = match (is_character, &start.rules, had_rules, had) {
            (true, Some(right), Some(had), _) => {
                right.motion.velocity.distance(had.motion.velocity)
            }
            (.., Some(had)) => start.state.linear_velocity.distance(had.linear_velocity),
            _ => 0.0,
        };

        match had.filter(|_| {
            !has_rules && !restart && !self.links.is_pushed_since(actor.entity, tick - 1)
        }) {
            Some(had) => {
                let miss = start.state.linear_velocity - had.linear_velocity;
                proxy.on_velocity_missed(tick, miss, sampler.step());
            }
            None => proxy.forget_force(),
        }
        if let Some(steps) = actor.steps.as_mut().filter(|_| owned) {
            steps.expect_repeats(tick);
        }
        if is_character && !owned && !self.characters.simulate_to_present {
            start.tick = sampler.clock.tick() - 1;
        }
        let cause = match () {
            _ if restart => "it restarts",
            _ if error > tolerance => "the server disagrees",
            _ => "its input has changed",
        };
        trace!(
            "correcting `{}` from {tick:?}, since {cause}: its error is {error} m",
            actor.entity
        );
        let urgency = if owned { f32::INFINITY } else { error };
        Some(Misprediction {
            missed_by: had.map_or(0.0, |had| had.position.distance(start.state.position)),
            start,
            owned,
            restart,
            urgency,
            settings,
        })
    }
}
