//! Reads each actor's movement on the authority.

pub(crate) mod riders;
pub(crate) mod sources;

use std::fmt::Debug;

use bevy::prelude::*;
use bevy_rapier3d::prelude::RigidBody;
use bevy_replicon::prelude::*;

use self::sources::Sources;
use crate::{
    actor::{
        dirty::Stirring, extra_values::Pack, gathered::Gathered, movement::ReplicatedMovement,
        net_actor::NetActor,
    },
    core::sets::ActorSystems,
    physics::live::Physics,
    wire::state::Mode,
};

pub(crate) fn plugin(app: &mut App) {
    let authority = || in_state(ClientState::Disconnected);
    app.add_systems(
        FixedPostUpdate,
        (after_step, riders::restate, riders::rest_frames)
            .chain()
            .in_set(Gather)
            .run_if(authority()),
    )
    .add_systems(PostUpdate, after_frame.in_set(Gather).run_if(authority()))
    .configure_sets(
        FixedPostUpdate,
        Gather.in_set(ActorSystems::PreReplication).after(Pack),
    )
    .configure_sets(
        PostUpdate,
        Gather.in_set(ActorSystems::PreReplication).after(Pack),
    );
}

#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Gather;

fn after_step(
    mut stirring: ResMut<Stirring>,

    edited: Query<Entity, (With<NetActor>, Or<(Changed<NetActor>, Changed<RigidBody>)>)>,
    mut actors: Query<(&mut Gathered, &mut ReplicatedMovement)>,

    sources: Sources,
) {
    let stirring = &mut *stirring;
    let not_finite = sources.physics.iter().flat_map(Physics::not_finite);
    let moved = std::mem::take(&mut stirring.moved);
    moved
        .iter()
        .copied()
        .chain(&edited)
        .chain(not_finite)
        .for_each(|actor| {
            if let Ok((mut gathered, _)) = actors.get_mut(actor) {
                stirring.add(actor, &mut gathered);
            }
        });
    stirring.moved = moved;
    // In the order of memory, roughly.
    stirring.next.sort_by_key(|actor| actor.index_u32());
    stirring.latest.clone_from(&stirring.next);
    stirring.plain.clear();
    stirring.settled.clear();
    stirring.next.retain(|&actor| {
        let Ok((mut gathered, mut movement)) = actors.get_mut(actor) else {
            return false;
        };
        sources.gather(actor, &mut gathered, &mut movement);
        if gathered.head.mode == Mode::Plain {
            stirring.plain.push(actor);
        }
        gathered.stirring = !movement.asleep;
        stirring.settled.extend(movement.asleep.then_some(actor));
        gathered.stirring
    });
}

/// Gathers new actors in time for their spawn, and times what the game moves between steps.
fn after_frame(
    mut stirring: ResMut<Stirring>,

    mut actors: Query<(&mut Gathered, &mut ReplicatedMovement)>,
    sources: Sources,
) {
    for index in 0..stirring.moved.len() {
        let actor = stirring.moved[index];
        let Ok((mut gathered, mut movement)) = actors.get_mut(actor) else {
            continue;
        };
        if !gathered.ready {
            sources.gather(actor, &mut gathered, &mut movement);
            stirring.add(actor, &mut gathered);
        }
    }
    let now = sources.time.elapsed() + sources.time.overstep();
    for &actor in stirring.moved.iter().chain(&stirring.latest) {
        if let Ok((mut gathered, movement)) = actors.get_mut(actor)
            && !movement.replicate_physics
        {
            let carried = sources.carried(actor);
            if carried.as_ref().map(|carried| carried.parent)
                == movement.frame.filter(|_| gathered.head.mode.is_attached())
            {
                gathered.pace.after_frame(
                    carried.map_or_else(|| sources.shown(actor), |carried| carried.pose),
                    now,
                );
            }
        }
    }
}
