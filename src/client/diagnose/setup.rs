//! Reports the slips in a client's set-up that cause no correction, but a wrong picture.

use std::{collections::VecDeque, time::Duration};

use bevy::prelude::*;
use bevy_rapier3d::prelude::RigidBody;
use bevy_replicon::prelude::*;

use crate::actor::{level::FromLevel, net_actor::NetActor};
use crate::client::life::bodies::ReceivedBodies;
use crate::core::problems::{ActorProblems, name_of};
use crate::core::time::world_time::WorldTime;

/// How long the game has to build or despawn an actor.
const PATIENCE: Duration = Duration::from_secs(3);
/// The most actors that wait to be checked. One of each kind of slip is enough to report it.
const MAX_PENDING: usize = 256;

#[derive(Clone, Copy)]
enum Doubt {
    /// The client had spawned the actor before it connected.
    Leftover,
    /// The server draws the actor, and this client has yet to.
    Undrawn,
}

/// The actors to check, each with the real time at which to do so.
#[derive(Resource, Default)]
pub(crate) struct Pending(VecDeque<(Duration, Entity, Doubt)>);

impl Pending {
    fn add(&mut self, actors: impl Iterator<Item = Entity>, doubt: Doubt, now: Duration) {
        let room = MAX_PENDING - self.0.len();
        (self.0).extend(
            actors
                .take(room)
                .map(|actor| (now + PATIENCE, actor, doubt)),
        );
    }
}

pub(crate) fn note_own_actors(
    mut pending: ResMut<Pending>,
    actors: Query<
        Entity,
        (
            With<NetActor>,
            With<RigidBody>,
            Without<FromLevel>,
            Without<Remote>,
        ),
    >,
    time: Res<Time<Real>>,
) {
    pending.add(actors.iter(), Doubt::Leftover, time.elapsed());
}

pub(crate) fn note_meshes(
    (mut pending, mut bodies): (ResMut<Pending>, ResMut<ReceivedBodies>),
    bare: Query<(), Without<Children>>,
    time: Res<Time<Real>>,
) {
    let drawn = bodies.drawn_on_server.drain(..);
    pending.add(
        drawn.filter(|&actor| bare.contains(actor)),
        Doubt::Undrawn,
        time.elapsed(),
    );
}

pub(crate) fn check(world: &mut World) {
    let now = world.resource::<Time<Real>>().elapsed();
    while let Some((_, actor, doubt)) =
        (world.resource_mut::<Pending>().0).pop_front_if(|(due, ..)| *due <= now)
    {
        let Ok(own) = world.get_entity(actor) else {
            continue;
        };
        let (problems, name) = (world.resource::<ActorProblems>(), name_of(world, actor));
        match doubt {
            _ if world.resource::<WorldTime>().is_played || own.contains::<FromLevel>() => {}
            Doubt::Leftover if !own.contains::<Remote>() => problems.report_once("own actor", || {
                format!(
                    "actor {name} was spawned on this client before it connected, so the server does not have it, or \
                     sends a second. Spawn it in `OnEnter(ServerState::Running)`, or give it a `Signature` on both."
                )
            }),
            Doubt::Undrawn if !own.contains::<Children>() => problems.report_once("undrawn", || {
                format!(
                    "actor {name} has a mesh on the server, but came with no component from which this client could \
                     build one. Call `replicate` on every peer for the component that says what the actor is."
                )
            }),
            _ => {}
        }
    }
}
