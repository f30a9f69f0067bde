//! Finds the actors for which the server disagrees with the client's history.

use std::fmt::Debug;

use bevy::{
    ecs::{query::QueryData, system::SystemParam},
    prelude::*,
};
use bevy_rapier3d::prelude::*;

use crate::{
    actor::{extra_values::SlotOf, net_actor::NetRole},
    client::{
        frames::Frames,
        history::History,
        proxy_state::{Follow, Follower},
        rest_rule::IN_PLACE,
        snapshot_buffer::Track,
    },
    core::{
        clock::Tick, correction_settings::PredictSettings, pose::upright, state::RigidBodyState,
    },
    physics::scene::{self, Physics, RigidBodyHandle},
    simulation::{
        character::{
            acceleration::ReplicatedAcceleration, capsule::Character, motion::CharacterMotion,
            settings::CharacterSettings,
        },
        history::{Journal, MAX_REPLAY, Mind},
        rules::Rulebook,
    },
    wire::state::Packed,
};

/// The server's word on an actor, from which the present is worked out anew.
#[derive(Debug)]
pub(crate) struct Seed {
    pub actor: Entity,
    pub handle: RigidBodyHandle,
    pub tick: Tick,
    /// In the world.
    pub state: RigidBodyState,
    pub mind: Option<Mind>,
    pub owned: bool,
    /// Whether the client's past says nothing about this state: it is new, or has teleported.
    pub fresh: bool,
    pub urgency: f32,
}

#[derive(Resource, Debug, Default)]
pub(crate) struct Seeds {
    pub list: Vec<Seed>,
    /// The bodies that an unknown force is taken to act on, with its acceleration.
    pub drifting: Vec<(RigidBodyHandle, Vec3)>,
}

/// A body on its implied path may be the server's tolerance from it, and so may a true prediction.
const SILENT_MARGIN: f32 = 1.5;

#[derive(QueryData)]
#[query_data(mutable)]
pub(crate) struct Predicted {
    entity: Entity,
    track: &'static Track,
    follower: &'static mut Follower,
    history: &'static History,
    handle: &'static RapierRigidBodyHandle,
    role: &'static NetRole,
    journal: Option<&'static mut Journal>,
    character: Option<(&'static Character, &'static CharacterMotion)>,
}

#[derive(SystemParam)]
pub(crate) struct Judge<'w, 's> {
    frames: Frames<'w, 's>,
    physics: Physics<'w, 's>,
    settings: Res<'w, PredictSettings>,
    characters: Res<'w, CharacterSettings>,
    rulebook: Res<'w, Rulebook>,
    acceleration: Res<'w, SlotOf<ReplicatedAcceleration>>,
}

/// What the server says of one tick: in a record, or by its silence.
struct Claim<'a> {
    source: &'a Packed,
    tick: Tick,
    is_record: bool,
}

pub(crate) fn find_seeds(
    mut seeds: ResMut<Seeds>,
    mut last_confirmed: Local<Option<Tick>>,
    judge: Judge,
    mut actors: Query<Predicted>,
) {
    let present = judge.frames.clock.tick() - 1;
    let confirmed = judge
        .frames
        .timeline
        .confirmed
        .map(|tick| tick.earlier(present));
    let newly_confirmed =
        confirmed.filter(|_| std::mem::replace(&mut *last_confirmed, confirmed) != confirmed);
    actors.iter_mut().for_each(|mut actor| {
        // A sleeping body is left to the rule of rest, all but the state of its rules.
        if !actor.follower.follow.predicts()
            || actor.rests() && (actor.journal.is_none() || actor.follower.fresh)
        {
            actor.follower.drift = default();
            return;
        }
        if let Some(claim) = actor.claim(present, newly_confirmed) {
            seeds.list.extend(judge.seed(&mut actor, &claim, present));
        }
        if actor.follower.drift.pull != Vec3::ZERO {
            seeds
                .drifting
                .push((actor.handle.0, actor.follower.drift.pull));
        }
    });
}

impl<'a> PredictedItem<'a, '_> {
    fn rests(&self) -> bool {
        self.track.newest().asleep && self.follower.follow != Follow::Character
    }

    fn claim(&self, present: Tick, newly_confirmed: Option<Tick>) -> Option<Claim<'a>> {
        // On a quick link a state may be ahead of the client, and then waits its turn.
        let source = if self.follower.fresh {
            self.track.newest()
        } else {
            self.track.until(present)
        };
        let is_record = self.follower.fresh || self.follower.checked != Some(source.tick);
        // A moving character has no implied path.
        let is_implied = |&tick: &Tick| {
            tick.since(source.tick) > 0 && (source.asleep || self.character.is_none())
        };
        let tick = is_record
            .then_some(source.tick)
            .or(newly_confirmed.filter(is_implied))?;
        Some(Claim {
            source,
            tick: tick.later(present - (MAX_REPLAY - 1)).earlier(present),
            is_record,
        })
    }
}

impl Judge<'_, '_> {
    fn seed(&self, actor: &mut PredictedItem, claim: &Claim, present: Tick) -> Option<Seed> {
        let (
            &Claim {
                source,
                tick,
                is_record,
            },
            frames,
        ) = (claim, &self.frames);
        let (bodies, colliders, _) = self.physics.get()?;
        let body =
            scene::body_of(bodies, actor.entity, actor.handle).filter(|body| body.is_enabled())?;
        let own = source
            .path(frames.origin.0)
            .at(tick.since(source.tick) as f32 * frames.step());
        let mut state = frames.to_world(own, &source.head, tick)?;
        let mind = actor.journal.as_ref().map(|_| Mind {
            state: self.rulebook.state_in(&source.extra),
            motion: actor
                .character
                .map_or_else(default, |(character, motion)| CharacterMotion {
                    velocity: state.rotation * own.rotation.inverse() * own.linear_velocity,
                    base: frames.ridden(&source.head),
                    ..motion.with_slots(&source.extra, self.acceleration.0, character)
                }),
        });

        if actor.character.is_some() {
            // Rounding, or a tilting frame, leans it a little.
            state.rotation = upright(state.rotation);
        }

        let owned = *actor.role == NetRole::AutonomousProxy;
        let had = actor.history.at(tick, frames);
        let had_mind = actor
            .journal
            .as_ref()
            .and_then(|journal| journal.at(tick))
            .map(|step| &step.mind);
        let error = match (had, mind.as_ref().zip(had_mind)) {
            (_, Some((mind, had_mind))) if actor.rests() && mind.state != had_mind.state => {
                f32::MAX
            }
            _ if actor.rests() => 0.0,
            (Some(had), Some((mind, had_mind))) if actor.character.is_some() => {
                character_error(&state, mind, &had, had_mind, owned)
            }
            (_, Some((mind, had_mind))) if is_record && mind.state != had_mind.state => f32::MAX,
            (_, None) if actor.character.is_some() || is_record && mind.is_some() => f32::MAX,
            (had, _) => had.map_or(f32::MAX, |had| {
                had.error(&state, scene::reach_of(body, colliders))
            }),
        };
        // Another player's new input changes the present, though the past may agree.
        let is_theirs = is_record && !owned && mind.is_some() && !actor.rests();
        let new_input = is_theirs && extras_differ(actor.track, actor.follower.checked, source);
        let fresh = std::mem::take(&mut actor.follower.fresh);
        let frame = || frames.at(frames.ridden(&source.head)?, tick);
        let stands = actor.character.is_some()
            && source.asleep
            && frame().is_none_or(|frame| frame.state.asleep);
        actor.follower.checked = Some(source.tick);
        if error <= self.allowance(claim, stands, owned) && !fresh && !new_input {
            return None;
        }

        match had.filter(|_| mind.is_none() && !fresh) {
            Some(had) => actor.follower.drift.learn(
                tick,
                state.linear_velocity - had.linear_velocity,
                frames.step(),
            ),
            None => actor.follower.drift = default(),
        }
        if let Some(journal) = actor.journal.as_mut().filter(|_| owned) {
            journal.doubt(tick);
        }
        // Replaying one that is known to have stayed put could only move it off its place again.
        let lags = actor.character.is_some()
            && !owned
            && (!self.characters.simulate_to_present || stands && !is_record);
        Some(Seed {
            actor: actor.entity,
            handle: actor.handle.0,
            tick: if lags { present } else { tick },
            state,
            mind,
            owned,
            fresh,
            urgency: if owned { f32::INFINITY } else { error },
        })
    }

    /// The error that is left alone. A character `stands` if neither it nor its frame moves.
    fn allowance(&self, claim: &Claim, stands: bool, owned: bool) -> f32 {
        let (source, is_record) = (claim.source, claim.is_record);
        if stands && is_record && source.head.frame.is_none() {
            // Nothing more will be sent, so any error would stay.
            0.0
        } else if stands && !owned {
            IN_PLACE
        } else if is_record || source.linear == IVec3::ZERO && !source.falling {
            self.settings.tolerance
        } else {
            self.frames.timeline.tolerance * SILENT_MARGIN + self.settings.tolerance
        }
    }
}

fn extras_differ(track: &Track, before: Option<Tick>, source: &Packed) -> bool {
    before
        .and_then(|tick| track.at_tick(tick))
        .is_none_or(|before| before.extra != source.extra)
}

fn character_error(
    state: &RigidBodyState,
    mind: &Mind,
    had: &RigidBodyState,
    had_mind: &Mind,
    owned: bool,
) -> f32 {
    if mind.state != had_mind.state || mind.motion.mode != had_mind.motion.mode {
        return f32::MAX;
    }
    let of = |state: &RigidBodyState, mind: &Mind| RigidBodyState {
        linear_velocity: mind.motion.velocity,
        ..RigidBodyState::still(state.pose())
    };
    of(state, mind).error(&of(had, had_mind), if owned { 0.2 } else { 0.5 })
}
