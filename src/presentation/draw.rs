//! The systems that apply each [`Smoother`].

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::ClientId;

use super::{
    joints::Pins,
    meshes::{Offsets, SmoothedMesh, shown_transform},
};
use crate::{
    actor::{
        dirty::Moved,
        hierarchy::{Hierarchy, Transforms},
        joints::AllJoints,
        net_actor::{NetActor, NetRole},
        smoother::{DrawnPose, Smoother},
    },
    core::{
        clock::ActorClock,
        correction::ActorCorrected,
        pose::{self, Pose, pose_of},
        settings::{ActorOverride, or_shared},
        smoothing::SmoothingSettings,
    },
    simulation::{
        character::{capsule::Character, settings::CharacterSettings},
        control::ControlledBy,
    },
};

/// An actor's own pose, and the parent that it is relative to.
fn own_pose(
    actor: Entity,
    hierarchy: &Hierarchy,
    transforms: &Transforms,
) -> (Pose, Option<Entity>) {
    let local = transforms.get(actor).map(pose_of).unwrap_or_default();
    match hierarchy.parent(actor) {
        None => (local, None),
        Some(parent) if hierarchy.carrier(actor).is_some() => (local, Some(parent)),
        Some(_) => (hierarchy.world_pose(actor, transforms), None),
    }
}

pub(crate) fn record_step(
    moved: Res<Moved>,
    hierarchy: Hierarchy,
    transforms: Transforms,
    mut smoothers: Query<&mut Smoother>,
    players: Query<&ControlledBy, With<Character>>,
) {
    for &actor in &moved.actors {
        if let Ok(mut smoother) = smoothers.get_mut(actor) {
            let (pose, space) = own_pose(actor, &hierarchy, &transforms);
            smoother.record_step(pose, space, moved.step);
            // A remote player's input reaches a listen server unevenly.
            if players.get(actor).is_ok_and(|by| by.0 != ClientId::Server) {
                smoother.soften();
            }
        }
    }
}

pub(crate) fn draw(
    mut active: Local<Vec<Entity>>,
    mut pins: Local<Pins>,
    joints: AllJoints,
    roles: Query<&NetRole>,
    (mut offsets, mut corrections): (ResMut<Offsets>, MessageWriter<ActorCorrected>),
    (moved, clock): (Res<Moved>, Res<ActorClock>),
    (settings, character_settings): (Res<SmoothingSettings>, Res<CharacterSettings>),
    characters: Query<&NetRole, With<Character>>,
    (fixed, frame): (Res<Time<Fixed>>, Res<Time<Virtual>>),
    hierarchy: Hierarchy,
    mut transforms: Query<&'static mut Transform>,
    mut actors: Query<(
        &mut Smoother,
        &mut DrawnPose,
        Option<&ActorOverride<SmoothingSettings>>,
    )>,
    children: Query<&Children>,
    meshes: Query<
        (),
        (
            With<SmoothedMesh>,
            Without<Collider>,
            Without<RigidBody>,
            Without<NetActor>,
        ),
    >,
) {
    for &actor in &moved.actors {
        if let Ok((mut smoother, ..)) = actors.get_mut(actor) {
            let (pose, space) = own_pose(actor, &hierarchy, &transforms.as_readonly());
            smoother.record_frame(pose, space);
            if !std::mem::replace(&mut smoother.listed, true) {
                active.push(actor);
            }
        }
    }
    if active.is_empty() {
        return;
    }
    pins.refresh(&joints, |actor| {
        roles
            .get(actor)
            .is_ok_and(|&role| role != NetRole::Authority)
    });
    // An actor is drawn from what carries it or what it hangs from, so those go first.
    active.sort_by_cached_key(|&actor| (pins.lineage(actor, &joints).count(), actor.index_u32()));

    for &actor in &active {
        let transforms = transforms.as_readonly();
        let space = hierarchy.carrier(actor).and_then(|carrier| {
            let drawn = actors.get(carrier).ok()?.1;
            let scale = (hierarchy.space(carrier, None, &transforms)
                * *transforms.get(carrier).ok()?)
            .scale();
            let carrier_drawn = Transform {
                translation: drawn.translation,
                rotation: drawn.rotation,
                scale,
            };
            Some(carrier_drawn * hierarchy.space(actor, Some(carrier), &transforms))
        });
        let pin = pins.get(&actor).map(|pin| {
            let leader = match actors.get(pin.leader) {
                Ok((_, drawn, _)) => Pose::from_parts(drawn.translation, drawn.rotation),
                Err(_) => hierarchy.world_pose(pin.leader, &transforms),
            };
            (pin, leader)
        });
        let Ok((mut smoother, mut drawn, own)) = actors.get_mut(actor) else {
            continue;
        };
        let for_character = |role: &NetRole| {
            character_settings.smoothing(settings.enabled, *role == NetRole::Authority)
        };
        let shared = characters.get(actor).map_or(*settings, for_character);
        let settings = or_shared(own, &shared);
        let share = if settings.enabled {
            fixed.overstep_fraction()
        } else {
            1.0
        };
        if smoother.coasting > 0 {
            smoother.coasting -= 1;
            let onward = drawn.translation + smoother.drawn_velocity() * frame.delta_secs();
            let onward = Pose::from_parts(onward, drawn.rotation);
            smoother.hold_at(
                space.map_or(onward, |space| pose::into(&space, onward)),
                moved.step,
                share,
            );
        }
        if let Some((reason, distance, angle)) = smoother.corrected.take()
            && roles.get(actor) != Ok(&NetRole::Authority)
        {
            let snapped = reason.is_snap() || smoother.is_too_far(settings);
            corrections.write(ActorCorrected {
                entity: actor,
                reason,
                distance,
                angle,
                snapped,
            });
        }
        smoother.fade(
            settings,
            frame.delta(),
            fixed.timestep() * clock.interval.max(1).into(),
        );
        let pose = smoother.drawn(moved.step, share);
        let mut pose = space.map_or(pose, |space| pose::out_of(&space, pose));
        // At rest it is shown as the server has it, even if that is stretched.
        if let Some((pin, leader)) = pin
            && settings.enabled
            && !smoother.is_complete(moved.step)
        {
            pose.translation = pin.hold(leader, pose);
        }
        let travelled = pose.translation - drawn.translation;
        smoother.note_drawn_velocity(travelled / frame.delta_secs().max(1e-6));
        drawn.set_if_neq(DrawnPose {
            translation: pose.translation,
            rotation: pose.rotation,
        });
    }

    active.retain(|&actor| {
        let Ok((mut smoother, drawn, _)) = actors.get_mut(actor) else {
            return false;
        };
        if let Ok(children) = children.get(actor) {
            let own_meshes = children.iter().filter(|&child| meshes.contains(child));
            let shown = shown_transform(actor, &hierarchy, &transforms.as_readonly());
            offsets.add(own_meshes, &shown, &drawn, smoother.veiled, &mut transforms);
        }
        smoother.listed = !smoother.is_complete(moved.step) || hierarchy.carrier(actor).is_some();
        if !smoother.listed {
            smoother.note_drawn_velocity(Vec3::ZERO);
        }
        smoother.listed
    });
}
