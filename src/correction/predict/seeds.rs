//! Finds the actors for which the server disagrees with the client's history.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use crate::{
    Character, CharacterMotion, CharacterSettings, NetRole, PredictSettings,
    ReplicatedAcceleration, RigidBodyState, Tick,
    client::{
        follower::{Follow, Follower},
        track::Track,
    },
    control::{
        context::Mind,
        journal::{Journal, MAX_REPLAY},
        rules::Rulebook,
    },
    correction::{history::History, riding::Frames},
    payload::SlotOf,
    physics::{self, Physics, RigidBodyHandle},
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
pub(crate) struct Seeds(pub Vec<Seed>);

/// A body on its implied path may be the server's tolerance from it, and so may a true prediction.
const SILENT_MARGIN: f32 = 1.5;

pub(crate) fn find_seeds(
    mut seeds: ResMut<Seeds>,
    mut last_confirmed: Local<Option<Tick>>,
    frames: Frames,
    physics: Physics,
    mut actors: Query<(
        Entity,
        &Track,
        &mut Follower,
        &History,
        &RapierRigidBodyHandle,
        &NetRole,
        Option<&mut Journal>,
        Option<(&Character, &CharacterMotion)>,
    )>,
    (settings, characters): (Res<PredictSettings>, Res<CharacterSettings>),
    (rulebook, acceleration): (Res<Rulebook>, Res<SlotOf<ReplicatedAcceleration>>),
) {
    let Some((bodies, colliders, _)) = physics.get() else {
        return;
    };
    let present = frames.clock.tick() - 1;
    let confirmed = frames.timeline.confirmed.map(|tick| {
        if tick.since(present) > 0 {
            present
        } else {
            tick
        }
    });
    let newly_confirmed =
        confirmed.filter(|_| std::mem::replace(&mut *last_confirmed, confirmed) != confirmed);
    actors.iter_mut().for_each(
        |(actor, track, mut follower, history, handle, &role, mut journal, character)| {
            // A sleeping body is left to the rule of rest, all but the state of its rules.
            let rests = track.newest().asleep && follower.follow != Follow::Character;
            if !follower.follow.predicts() || rests && (journal.is_none() || follower.fresh) {
                return;
            }
            // On a quick link a state may be ahead of the client, and then waits its turn.
            let source = if follower.fresh {
                track.newest()
            } else {
                track.until(present)
            };
            let is_new = follower.fresh || follower.checked != Some(source.tick);
            let is_implied = |&tick: &Tick| {
                tick.since(source.tick) > 0
                    && (journal.is_none() || source.asleep || character.is_none())
            };
            let Some(tick) = is_new
                .then_some(source.tick)
                .or(newly_confirmed.filter(is_implied))
            else {
                return;
            };
            let tick = tick.later(present - (MAX_REPLAY - 1));
            let tick = if tick.since(present) > 0 {
                present
            } else {
                tick
            };
            let Some(body) =
                physics::body_of(bodies, actor, handle).filter(|body| body.is_enabled())
            else {
                return;
            };
            let own = source
                .path(frames.origin.0)
                .at(tick.since(source.tick) as f32 * frames.step());
            let Some(mut state) = frames.to_world(own, &source.head, tick) else {
                return;
            };

            let owned = role == NetRole::AutonomousProxy;
            let mind = journal.as_ref().map(|_| Mind {
                state: rulebook.state_in(&source.extra),
                motion: character.map_or_else(default, |(character, motion)| CharacterMotion {
                    velocity: state.rotation * own.rotation.inverse() * own.linear_velocity,
                    base: frames.ridden(&source.head),
                    ..motion.with_slots(&source.extra, acceleration.0, character)
                }),
            });
            let had = history.at(tick, &frames);
            let had_mind = journal
                .as_ref()
                .and_then(|journal| journal.at(tick))
                .map(|step| &step.mind);
            let same_mind = mind
                .as_ref()
                .zip(had_mind)
                .is_none_or(|(mind, had)| mind.state == had.state);
            if rests && same_mind {
                follower.checked = Some(source.tick);
                return;
            }
            let error = match (had, &mind, had_mind) {
                _ if rests => f32::MAX,
                (Some(had), Some(mind), Some(had_mind)) if character.is_some() => {
                    character_error(&state, mind, &had, had_mind, owned)
                }
                (Some(_), Some(mind), had_mind)
                    if character.is_some()
                        || is_new && had_mind.is_none_or(|had| had.state != mind.state) =>
                {
                    f32::MAX
                }
                (Some(had), ..) => had.error(&state, physics::reach_of(body, colliders)),
                (None, ..) => f32::MAX,
            };
            // Another player's new input changes the present, though the past may agree.
            let new_input = is_new
                && !owned
                && journal.is_some()
                && extras_differ(track, follower.checked, source);
            let on_a_still_path = source.linear == IVec3::ZERO && !source.falling;
            let allowed =
                if is_new && source.asleep && character.is_some() && source.head.frame.is_none() {
                    // Nothing more will be sent, so any error would stay.
                    0.0
                } else if is_new || on_a_still_path {
                    settings.tolerance
                } else {
                    frames.timeline.tolerance * SILENT_MARGIN + settings.tolerance
                };
            let fresh = std::mem::take(&mut follower.fresh);
            follower.checked = Some(source.tick);
            if error <= allowed && !fresh && !new_input {
                return;
            }

            if let Some(journal) = journal.as_mut().filter(|_| owned) {
                journal.doubt(tick);
            }
            if character.is_some() {
                state.rotation = upright(state.rotation);
            }
            let tick = if character.is_some() && !owned && !characters.simulate_to_present {
                present
            } else {
                tick
            };
            let urgency = if owned { f32::INFINITY } else { error };
            seeds.0.push(Seed {
                actor,
                handle: handle.0,
                tick,
                state,
                mind,
                owned,
                fresh,
                urgency,
            });
        },
    );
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

/// Rounding, or a tilting frame, leans a character a little.
fn upright(rotation: Quat) -> Quat {
    Vec4::new(0.0, rotation.y, 0.0, rotation.w)
        .try_normalize()
        .map_or(Quat::IDENTITY, Quat::from_vec4)
}
