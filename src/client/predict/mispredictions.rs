//! Finds the actors for which the server disagrees with the client's history.

use std::fmt::Debug;

use bevy::{
    ecs::{query::QueryData, system::SystemParam},
    prelude::*,
};

use super::{
    compare::{Claim, Subject},
    live::Start,
};
use crate::{
    actor::{extra_values::SlotOf, net_actor::NetRole, target::PhysicsTarget},
    client::{
        frames::Frames, history::History, proxy_state::Follower, rest::place_of_rest,
        snapshot_buffer::Track,
    },
    core::{clock::Tick, correction_settings::PredictSettings, pose::upright},
    physics::{
        body::{Body, BodyId},
        live::Physics,
    },
    simulation::{
        character::{
            acceleration::ReplicatedAcceleration, capsule::Character, motion::CharacterMotion,
            settings::CharacterSettings,
        },
        history::{Journal, Mind},
        rules::Rulebook,
    },
};

/// An actor whose present must be worked out anew, from the server's state.
#[derive(Debug)]
pub(crate) struct Seed {
    pub start: Start,
    pub owned: bool,
    /// Whether the client's past says nothing about this state: it is new, or has teleported.
    pub fresh: bool,
    pub urgency: f32,
}

#[derive(Resource, Debug, Default)]
pub(crate) struct Seeds {
    pub list: Vec<Seed>,
    /// The bodies that an unknown force is taken to act on, with its acceleration.
    pub drifting: Vec<(BodyId, Vec3)>,
}

#[derive(QueryData)]
#[query_data(mutable)]
pub(crate) struct Predicted {
    entity: Entity,
    track: &'static Track,
    follower: &'static mut Follower,
    history: &'static History,
    role: &'static NetRole,
    target: Option<&'static PhysicsTarget>,
    journal: Option<&'static mut Journal>,
    character: Option<(&'static Character, &'static CharacterMotion)>,
}

#[derive(SystemParam)]
pub(crate) struct Checker<'w, 's> {
    frames: Frames<'w, 's>,
    physics: Physics<'w, 's>,
    settings: Res<'w, PredictSettings>,
    characters: Res<'w, CharacterSettings>,
    rulebook: Res<'w, Rulebook>,
    acceleration: Res<'w, SlotOf<ReplicatedAcceleration>>,
}

pub(crate) fn find_seeds(
    mut seeds: ResMut<Seeds>,
    mut last_confirmed: Local<Option<Tick>>,
    checker: Checker,
    mut actors: Query<Predicted>,
) {
    let frames = &checker.frames;
    let present = frames.clock.tick() - 1;
    let confirmed = frames.timeline.confirmed.map(|tick| tick.earlier(present));
    let confirmed =
        confirmed.filter(|_| std::mem::replace(&mut *last_confirmed, confirmed) != confirmed);
    actors.iter_mut().for_each(|mut actor| {
        let (track, fresh) = (actor.track, actor.follower.fresh);
        let rests =
            place_of_rest(&actor.follower, (track, actor.role, actor.target), frames).is_some();
        // The rule of rest keeps a resting actor, all but the state of its rules.
        if !actor.follower.follow.predicts() || rests && (actor.journal.is_none() || fresh) {
            actor.follower.drift = default();
            return;
        }
        let Some(body) = checker
            .physics
            .body(actor.entity)
            .filter(|body| body.is_enabled())
        else {
            return;
        };
        // On a quick link a state may be ahead of the client, and then waits its turn.
        let source = if fresh {
            track.newest()
        } else {
            track.until(present)
        };
        let is_record = fresh || actor.follower.checked != Some(source.tick);
        let has_path = source.asleep || actor.character.is_none();
        if let Some(claim) = Claim::new(source, is_record, has_path, confirmed, present) {
            seeds
                .list
                .extend(checker.check(&mut actor, body, &claim, rests));
        }
        let pull = actor.follower.drift.pull;
        seeds
            .drifting
            .extend((pull != Vec3::ZERO).then_some((body.id, pull)));
    });
}

impl Checker<'_, '_> {
    /// The actor as the server had it on the claim's tick, unless what it rides on has yet to arrive.
    fn server_state(&self, actor: &PredictedItem, body: Body, claim: &Claim) -> Option<Start> {
        let (&Claim { source, tick, .. }, frames) = (claim, &self.frames);
        let seconds = tick.since(source.tick) as f32 * frames.step();
        let own = source.path(frames.origin.0).at(seconds);
        let mut state = frames.to_world(own, &source.head, tick)?;
        let mut motion = CharacterMotion::default();
        if let Some((character, current)) = actor.character {
            motion = current.with_slots(&source.extra, self.acceleration.0, character);
            motion.velocity = state.rotation * own.rotation.inverse() * own.linear_velocity;
            motion.base = frames.ridden(&source.head);
            // Rounding, or a tilting frame, leans it a little.
            state.rotation = upright(state.rotation);
        }
        let mind = actor.journal.as_ref().map(|_| Mind {
            motion,
            state: self.rulebook.state_in(&source.extra),
        });
        Some(Start {
            actor: actor.entity,
            body: body.id,
            tick,
            state,
            mind,
        })
    }

    fn check(
        &self,
        actor: &mut PredictedItem,
        body: Body,
        claim: &Claim,
        rests: bool,
    ) -> Option<Seed> {
        let (mut start, frames) = (self.server_state(actor, body, claim)?, &self.frames);
        let (tick, has_rules) = (claim.tick, start.mind.is_some());
        let (owned, is_character) = (
            *actor.role == NetRole::AutonomousProxy,
            actor.character.is_some(),
        );
        let subject = match (rests, is_character) {
            (true, _) => Subject::Resting,
            (_, true) => Subject::Character { owned },
            _ => Subject::Body {
                reach: self.physics.scene().reach(body),
            },
        };
        let had = actor.history.at(tick, frames);
        let had_mind = actor
            .journal
            .as_ref()
            .and_then(|journal| Some(&journal.at(tick)?.mind));
        let error = claim.error(
            subject,
            (&start.state, start.mind.as_ref()),
            (had, had_mind),
        );
        let tolerance = claim.tolerance(
            start.state.asleep,
            self.settings.tolerance,
            frames.timeline.tolerance,
        );

        let follower = &mut *actor.follower;
        let before = follower.checked.replace(claim.source.tick);
        let fresh = std::mem::take(&mut follower.fresh);
        if is_character && claim.is_record {
            // A standing character may be carried along, so each record gives it a new place of rest.
            follower.rest = default();
        }
        // Another player's new input changes the present, though the past may agree.
        let new_input = claim.is_record
            && !owned
            && has_rules
            && !rests
            && before
                .and_then(|tick| actor.track.at_tick(tick))
                .is_none_or(|before| before.extra != claim.source.extra);
        if error <= tolerance && !fresh && !new_input {
            return None;
        }

        match had.filter(|_| !has_rules && !fresh) {
            Some(had) => {
                let miss = start.state.linear_velocity - had.linear_velocity;
                follower.drift.learn(tick, miss, frames.step());
            }
            None => follower.drift = default(),
        }
        if let Some(journal) = actor.journal.as_mut().filter(|_| owned) {
            journal.doubt(tick);
        }
        if is_character && !owned && !self.characters.simulate_to_present {
            start.tick = frames.clock.tick() - 1;
        }
        let urgency = if owned { f32::INFINITY } else { error };
        Some(Seed {
            start,
            owned,
            fresh,
            urgency,
        })
    }
}
