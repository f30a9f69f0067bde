//! Reads each actor's movement on the authority.

pub(crate) mod renewal;
pub(crate) mod riders;
pub(crate) mod sources;

use bevy::ecs::entity_disabling::Disabled;
use bevy::prelude::*;
use bevy_rapier3d::prelude::RigidBody;
use bevy_replicon::prelude::*;

use self::sources::Sources;
use crate::actor::{dirty::DirtyActors, gathered::Gathered, movement::ReplicatedMovement};
use crate::actor::{net_actor::NetActor, replication::extra_values::Pack, smoother::Smoother};
use crate::core::{sets::ActorSystems, stages::Stage};
use crate::physics::{live::Physics, sync::Reshaped};
use crate::wire::state::Mode;

pub(crate) fn plugin(app: &mut App) {
    let authority = || in_state(ClientState::Disconnected);
    app.init_resource::<renewal::Renewal>()
        .add_systems(
            Stage::AfterStep,
            (
                renewal::gather_all,
                remeasure,
                after_step,
                riders::make_relative,
                riders::rest_frames,
            )
                .chain()
                .in_set(Gather)
                .run_if(authority()),
        )
        .add_systems(
            Stage::AfterFrame,
            after_frame.in_set(Gather).run_if(authority()),
        )
        .configure_sets(
            Stage::AfterStep,
            Gather.in_set(ActorSystems::PreReplication).after(Pack),
        )
        .configure_sets(
            Stage::AfterFrame,
            Gather.in_set(ActorSystems::PreReplication).after(Pack),
        );
}

#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Gather;

/// Updates `Gathered::reach`, the bounding radius, of each actor whose colliders have changed, even if it is at rest.
fn remeasure(
    mut dirty: ResMut<DirtyActors>,
    mut actors: Query<&mut Gathered>,
    (mut reshaped, physics): (Reshaped, Physics),
) {
    for body in reshaped.bodies(&physics) {
        if let Some(actor) = body.entity()
            && let Ok(mut gathered) = actors.get_mut(actor)
        {
            let reach = physics.scene().reach(body);
            if std::mem::replace(&mut gathered.reach, reach) != reach {
                dirty.add(actor, &mut gathered);
            }
        }
    }
}

/// Gathers every dirty actor after a fixed step. Actors that are awake stay dirty for the next.
fn after_step(
    mut dirty: ResMut<DirtyActors>,
    (mut was_unstepped, all): (Local<bool>, Query<Entity, With<RigidBody>>),
    edited: Query<Entity, (With<NetActor>, Or<(Changed<NetActor>, Changed<RigidBody>)>)>,
    mut actors: Query<(&mut Gathered, &mut ReplicatedMovement), Allow<Disabled>>,
    mut smoothers: Query<&mut Smoother>,
    sources: Sources,
) {
    let dirty = &mut *dirty;
    // Rapier silently disables a body that is not finite.
    let not_finite = (sources.physics.iter().flat_map(Physics::not_finite))
        .filter(|&actor| sources.knows(actor))
        .inspect(|&actor| sources.report_not_finite(actor));
    let moved = std::mem::take(&mut dirty.moved);
    let is_switched =
        std::mem::replace(&mut *was_unstepped, sources.is_unstepped()) != *was_unstepped;
    let switched = is_switched.then_some(&all).into_iter().flatten();
    for actor in moved
        .iter()
        .copied()
        .chain(&edited)
        .chain(not_finite)
        .chain(switched)
    {
        if let Ok((mut gathered, _)) = actors.get_mut(actor) {
            dirty.add(actor, &mut gathered);
        }
    }
    dirty.moved = moved;
    // Roughly memory order, for cache locality.
    dirty.next.sort_by_key(|actor| actor.index_u32());
    dirty.latest.clone_from(&dirty.next);
    dirty.plain.clear();
    dirty.settled.clear();
    dirty.next.retain(|&actor| {
        let Ok((mut gathered, mut movement)) = actors.get_mut(actor) else {
            return false;
        };
        if !sources.knows(actor) {
            gathered.dirty = false;
            return false;
        }
        let centre = gathered.meta.centre;
        sources.gather(actor, &mut gathered, &mut movement);
        if gathered.meta.centre != centre
            && let Ok(mut smoother) = smoothers.get_mut(actor)
        {
            smoother.mesh.centre = gathered.meta.centre.unpack().as_vec3();
        }
        if gathered.meta.mode == Mode::Plain {
            dirty.plain.push(actor);
        }
        gathered.dirty = !movement.asleep || !gathered.ready;
        dirty.settled.extend((!gathered.dirty).then_some(actor));
        gathered.dirty
    });
}

/// Gathers new actors before their spawn is sent, and estimates the velocity of actors that the
/// game moves between fixed steps.
fn after_frame(
    mut dirty: ResMut<DirtyActors>,

    mut actors: Query<(&mut Gathered, &mut ReplicatedMovement)>,
    sources: Sources,
) {
    for index in 0..dirty.moved.len() {
        let actor = dirty.moved[index];
        let Ok((mut gathered, mut movement)) = actors.get_mut(actor) else {
            continue;
        };
        if !gathered.ready {
            sources.gather(actor, &mut gathered, &mut movement);
            dirty.add(actor, &mut gathered);
        }
    }
    let now = sources.time.elapsed() + sources.time.overstep();
    for &actor in dirty.moved.iter().chain(&dirty.latest) {
        if let Ok((mut gathered, movement)) = actors.get_mut(actor)
            && !movement.replicate_physics
        {
            let carried = sources.carried(actor);
            if carried.as_ref().map(|carried| carried.parent)
                == movement.frame.filter(|_| gathered.meta.mode.is_attached())
            {
                gathered.estimator.after_frame(
                    carried.map_or_else(|| sources.shown(actor), |carried| carried.pose),
                    now,
                );
            }
        }
    }
}
