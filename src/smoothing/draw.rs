//! The systems that feed each actor's `Smoother`, and read its drawn pose.

use bevy::prelude::*;
use bevy_replicon::prelude::ClientId;

use super::{draw_frame::DrawFrame, joints::Pivots};
use crate::actor::smoother::{DrawnPose, Smoother};
use crate::actor::ties::hierarchy::{Hierarchy, Transforms};
use crate::actor::{dirty::DirtyActors, net_actor::NetRole, ties::joints::AllJoints};
use crate::core::settings::{ActorOverride, or_shared};
use crate::core::smoothing::{SmoothingMode, SmoothingSettings};
use crate::core::time::world_time::{WorldTime, glide_time};
use crate::core::{correction::ActorCorrected, motion::pose::with_pose, time::clock::ActorClock};
use crate::simulation::character::{capsule::Character, contacts::Contacts};
use crate::simulation::rules::links::Links;
use crate::simulation::{character::settings::CharacterSettings, control::ControlledBy};

#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct RecordStep;

#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Draw {
    /// Works out each [`DrawnPose`] and `DrawnValue`.
    Poses,
    /// Poses each `AnimatedPart`.
    Parts,
    /// Moves the meshes to each [`DrawnPose`].
    Meshes,
}

/// Gives each moved actor's `Smoother` its pose after the fixed step.
pub(crate) fn record_step(
    dirty: Res<DirtyActors>,
    hierarchy: Hierarchy,
    transforms: Transforms,
    mut smoothers: Query<&mut Smoother>,
    mut characters: Query<(&mut Contacts, Option<&ControlledBy>)>,
) {
    for &actor in &dirty.moved {
        if let Ok(mut smoother) = smoothers.get_mut(actor) {
            let (pose, space) = hierarchy.own_pose(actor, &transforms);
            smoother.record_step(pose, space, dirty.step);
            let Ok((mut contacts, player)) = characters.get_mut(actor) else {
                continue;
            };
            // The rules may not run on the next step, and the mesh must not take this stair again.
            let stair = std::mem::take(&mut contacts.bypass_change_detection().stepped);
            if let Some(mesh) = smoother.following() {
                if space.is_none() {
                    mesh.ease_stair(stair);
                    mesh.ease_tilt();
                }
                // A remote player's input reaches a listen server unevenly.
                if player.is_some_and(|by| by.0 != ClientId::Server) {
                    mesh.smooth_uneven_step();
                }
            }
        }
    }
}

/// The actors whose `DrawnPose` may differ from their body's pose, or may still change.
#[derive(Resource, Default)]
pub(crate) struct Active(pub Vec<Entity>);

/// Works out the [`DrawnPose`] of each active actor.
pub(crate) fn draw(
    (mut active, mut pivots): (ResMut<Active>, Local<Pivots>),
    mut corrections: MessageWriter<ActorCorrected>,
    mut actors: Query<(&mut Smoother, &mut DrawnPose)>,
    kinds: Query<(
        &NetRole,
        Has<Character>,
        Option<&ActorOverride<SmoothingSettings>>,
    )>,
    (joints, transforms, links): (AllJoints, Transforms, Option<Res<Links>>),
    (dirty, clock): (Res<DirtyActors>, Res<ActorClock>),
    (shared, characters): (Res<SmoothingSettings>, Res<CharacterSettings>),
    (fixed, time): (Res<Time<Fixed>>, Res<Time<Virtual>>),
    (world_time, real): (Res<WorldTime>, Res<Time<Real>>),
) {
    let (active, hierarchy) = (&mut active.0, &joints.hierarchy);
    for &actor in &dirty.moved {
        if let Ok((mut smoother, _)) = actors.get_mut(actor) {
            let (pose, space) = hierarchy.own_pose(actor, &transforms);
            smoother.record_frame(pose, space);
            if !std::mem::replace(&mut smoother.listed, true) {
                active.push(actor);
            }
        }
    }
    if active.is_empty() {
        return;
    }
    pivots.refresh(&joints, links.as_deref().unwrap_or(&default()), |actor| {
        kinds
            .get(actor)
            .is_ok_and(|(&role, ..)| role != NetRole::Authority && !world_time.is_played)
    });
    pivots.sort(active, |entity| hierarchy.parent(entity));

    for &actor in &*active {
        let drawn_pose = |entity| actors.get(entity).ok().map(|(_, drawn)| drawn.pose());
        let carried = hierarchy.carrier(actor).and_then(|carrier| {
            let body = hierarchy.world_transform(carrier, &transforms);
            let drawn = with_pose(&body, drawn_pose(carrier)?);
            let space = drawn * hierarchy.space(actor, Some(carrier), &transforms);
            Some((space, drawn.translation.distance(body.translation)))
        });
        let (space, carrier_offset) = carried.unzip();
        let pivot = pivots.get(&actor).and_then(|pivot| {
            let parent = match actors.get(pivot.parent) {
                // A joint that rules made outlasts a teleport of its far end, until the next step.
                Ok((smoother, drawn)) => {
                    (!smoother.hidden && !smoother.is_fresh()).then(|| drawn.pose())
                }
                Err(_) => (transforms.contains(pivot.parent))
                    .then(|| hierarchy.world_pose(pivot.parent, &transforms)),
            };
            Some((pivot, parent?))
        });
        let (Ok((mut smoother, mut drawn)), Ok((&role, is_character, own))) =
            (actors.get_mut(actor), kinds.get(actor))
        else {
            continue;
        };
        let is_authority = role == NetRole::Authority;
        let usual = match is_character {
            true => characters.smoothing(shared.enabled, is_authority),
            false => *shared,
        };
        let settings = or_shared(own, &usual);
        let mut frame = DrawFrame {
            settings,
            step: dirty.step,
            share: if settings.enabled {
                world_time.drawn_share(&fixed)
            } else {
                1.0
            },
            delta: time.delta(),
            between_updates: fixed.timestep() * clock.interval.max(1).into(),
            space,
            carrier_offset: carrier_offset.unwrap_or(0.0),
        };
        // While the world is paused, or just after the clock was put back, offsets fade in real time. The world's time
        // may be slow or stopped.
        let steady = SmoothingSettings {
            mode: SmoothingMode::Linear,
            ..*settings
        };
        if (world_time.is_paused() || world_time.is_gliding)
            && settings.mode != SmoothingMode::Disabled
        {
            (frame.settings, frame.delta) = (&steady, real.delta());
            frame.between_updates = glide_time(clock.round_trip());
        }
        frame.coast(&mut smoother.mesh, &drawn);
        if let Some(correction) = frame.take_correction(&mut smoother, actor)
            && !is_authority
        {
            corrections.write(correction);
        }
        let next = frame.advance(&mut smoother.mesh, &drawn, pivot);
        drawn.set_if_neq(next);
    }
}
