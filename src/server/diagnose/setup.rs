//! Reports the slips in a server's set-up that need no word from a client.

use std::{collections::BTreeMap, time::Duration};

use bevy::{ecs::system::SystemState, prelude::*};
use bevy_rapier3d::prelude::RigidBody;
use bevy_replicon::prelude::*;
use bevy_replicon::shared::replication::rules::ReplicationRules;

use crate::actor::{gathered::Gathered, replication::rules::rules_for};
use crate::core::problems::{ActorProblems, name_of};
use crate::physics::live::Physics;
use crate::server::link::connection::Connection;
use crate::simulation::character::motion::{CharacterMotion, MovementMode};
use crate::simulation::character::{capsule::Character, input::CharacterInput};
use crate::simulation::control::ControlledBy;

/// How long a mistake must last. It is also the time between two checks.
const PATIENCE: Duration = Duration::from_secs(2);
/// This many overlong frames in a row are no mere stall.
const SLOW_FRAMES: u32 = 5;
/// A character that falls this many metres a second has fallen for about three seconds.
const PLUMMET: f32 = 25.0;

/// Reports a server whose frames are longer than Bevy's fixed loop makes up for, so that it loses time.
pub(crate) fn check_pace(
    mut slow: Local<(u32, Duration)>,
    (real, frame): (Res<Time<Real>>, Res<Time<Virtual>>),
    clients: Query<(), With<Connection>>,
    problems: Res<ActorProblems>,
) {
    let is_slow = real.delta() > frame.max_delta() && !frame.is_paused() && !clients.is_empty();
    *slow = match is_slow {
        true => (slow.0 + 1, slow.1 + real.delta()),
        false => default(),
    };
    if slow.0 >= SLOW_FRAMES && slow.1 >= PATIENCE {
        problems.report_once("slow server", || {
            format!(
                "the server cannot keep its fixed step, so its clients keep being corrected: its frames take {:.0?}, and \
                 Bevy simulates at most {:?} of each. Lighten the server, build it with `--release`, or lengthen the \
                 step of `Time<Fixed>`.",
                slow.1 / slow.0,
                frame.max_delta()
            )
        });
    }
}

/// The clients that were let in on one frame, and the characters that it spawned with no [`ControlledBy`].
#[derive(Default)]
struct Arrival {
    clients: Vec<Entity>,
    characters: Vec<Entity>,
}

/// Each [`Arrival`] that is still to be checked, by its real time.
#[derive(Resource, Default)]
pub(crate) struct Arrivals(BTreeMap<Duration, Arrival>);

pub(crate) fn note_character(
    add: On<Add, Character>,
    mut commands: Commands,
    uncontrolled: Query<(), Without<ControlledBy>>,
    clients: Query<(Entity, Option<&Connection>), With<AuthorizedClient>>,
    time: Option<Res<Time<Real>>>,
) {
    let (actor, now) = (
        add.entity,
        time.map_or(Duration::ZERO, |time| time.elapsed()),
    );
    let is_new =
        |(_, connection): &(_, Option<&Connection>)| connection.is_none_or(|own| own.joined == now);
    if !uncontrolled.contains(actor) {
        return;
    }
    let clients = Vec::from_iter(clients.iter().filter(is_new).map(|(client, _)| client));
    if !clients.is_empty() {
        commands.queue(move |world: &mut World| {
            let mut arrivals = world.resource_mut::<Arrivals>();
            let arrival = arrivals.0.entry(now).or_default();
            arrival.clients = clients;
            arrival.characters.push(actor);
        });
    }
}

pub(crate) fn check_actors(
    world: &mut World,
    bodies: &mut QueryState<(Entity, &RigidBody), (With<Replicated>, Without<Gathered>)>,
    players: &mut QueryState<(Entity, &CharacterMotion), With<ControlledBy>>,
    physics: &mut SystemState<Physics>,
    (mut checked_at, mut unreplicated): (Local<Duration>, Local<Option<Entity>>),
) {
    let now = world.resource::<Time<Real>>().elapsed();
    if now < *checked_at + PATIENCE {
        return;
    }
    *checked_at = now;
    let mut arrivals = world.resource_mut::<Arrivals>();
    let due = Vec::from_iter(arrivals.0.extract_if(.., |&at, _| now >= at + PATIENCE));
    let problems = world.resource::<ActorProblems>();

    if let Some((actor, client)) = due.iter().find_map(|(_, own)| unclaimed(world, own)) {
        problems.report_once("uncontrolled", || {
            format!(
                "character {} was spawned as client {client} joined, but nobody controls it, and that client controls \
                 nothing. Give it `ControlledBy(ClientId::Client(client))`.",
                name_of(world, actor)
            )
        });
    }

    // An entity with `Gathered` is an actor, or was one and has lost `NetActor` on purpose.
    let is_stuck = |&(entity, &body): &(Entity, &RigidBody)| {
        body == RigidBody::Dynamic && !sends_pose(world, entity)
    };
    let found = bodies.iter(world).find(is_stuck).map(|(entity, _)| entity);
    if let Some(entity) = found.filter(|_| std::mem::replace(&mut *unreplicated, found) == found) {
        problems.report_once("no actor", || {
            format!(
                "{} is replicated and has a dynamic body, but its movement is not sent. Give it `NetActor`.",
                name_of(world, entity)
            )
        });
    }

    let plummets = |(_, own): &(_, &CharacterMotion)| {
        own.mode == MovementMode::Falling && own.velocity.length() > PLUMMET
    };
    if let Some((actor, _)) = players.iter(world).find(plummets)
        && let Ok(physics) = physics.get(world)
        && !(physics.scene()).has_scenery(|body| world.get::<Character>(body).is_some())
    {
        problems.report_once("no scenery", || {
            format!(
                "character {} falls without end, since the server has no scenery at all. Build the level's colliders \
                 on every peer, the server too.",
                name_of(world, actor)
            )
        });
    }
}

/// A character that stands idle with no controller, and a client that came with it and controls nothing.
fn unclaimed(world: &World, arrival: &Arrival) -> Option<(Entity, Entity)> {
    // A game that spawns more characters than it has let in clients is building its level.
    if arrival.characters.len() > arrival.clients.len() {
        return None;
    }
    let is_idle = |&actor: &Entity| {
        world.get::<CharacterInput>(actor) == Some(&default())
            && world.get::<ControlledBy>(actor).is_none()
    };
    let controls_nothing = |&client: &Entity| {
        (world.get::<Connection>(client))
            .is_some_and(|own| own.control.actors.is_empty() && own.control.newest.is_none())
    };
    let actor = arrival.characters.iter().copied().find(is_idle);
    actor.zip(arrival.clients.iter().copied().find(controls_nothing))
}

/// Whether the game replicates the entity's `Transform` itself.
fn sends_pose(world: &World, entity: Entity) -> bool {
    let own = world.entity(entity);
    let rules = rules_for(world.resource::<ReplicationRules>(), own.archetype());
    let poses = [
        world.component_id::<Transform>(),
        world.component_id::<GlobalTransform>(),
    ];
    (rules.flat_map(|rule| &rule.components)).any(|own| poses.contains(&Some(own.id)))
}
