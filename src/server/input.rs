//! Ties actors to the clients that control them, and feeds them one input a tick.

use std::time::Duration;

use bevy::{ecs::entity::EntityHashMap, prelude::*};
use bevy_replicon::prelude::*;

use super::connection::{Connection, report_malformed};
use crate::actor::{dirty::DirtyActors, gathered::Gathered, protocol::OverrideBytes, spawn::Spawn};
use crate::authority::rewind::view::{Overrides, PlayerView};
use crate::core::{clock::ActorClock, problems::ActorProblems};
use crate::simulation::{control::ControlledBy, input::Arrived};
use crate::wire::{
    inputs::MAX_CONTROLLED,
    view::{self, VIEW_KEY, View},
};

/// How long a missing input is taken to be the same as the last.
const REPEAT: Duration = Duration::from_millis(250);

/// Brings each client's seats in line with [`ControlledBy`].
pub(crate) fn assign(
    mut commands: Commands,
    mut dirty: ResMut<DirtyActors>,
    mut clients: Query<(Entity, Option<&mut Connection>), With<ConnectedClient>>,
    controlled: Query<(Entity, &ControlledBy, &Spawn)>,
    mut gathered: Query<&mut Gathered>,
    problems: Res<ActorProblems>,
) {
    let mut note = |actor, number| {
        if let Ok(mut gathered) = gathered.get_mut(actor) {
            gathered.meta.controller = number;
            dirty.add(actor, &mut gathered);
        }
    };
    for (client, connection) in &mut clients {
        let Some(mut connection) = connection else {
            continue;
        };
        connection.control.actors.retain(|buffer| {
            let kept = controlled.get(buffer.actor).is_ok_and(|(_, by, spawn)| {
                by.0 == ClientId::Client(client) && spawn.id == buffer.id
            });
            if !kept {
                note(buffer.actor, 0);
                commands.entity(buffer.actor).try_remove::<Arrived>();
            }
            kept
        });
    }
    for (actor, by, spawn) in &controlled {
        let ClientId::Client(client) = by.0 else {
            continue;
        };
        let control = match clients.get_mut(client) {
            Ok((_, Some(connection))) => &mut connection.into_inner().control,
            // It is yet to be authorized.
            Ok((_, None)) => continue,
            Err(_) => {
                note(actor, 0);
                commands.entity(actor).remove::<(ControlledBy, Arrived)>();
                continue;
            }
        };
        if control.actors.iter().any(|buffer| buffer.actor == actor) {
            continue;
        }
        if control.actors.len() == MAX_CONTROLLED {
            problems.report("too many controlled", || {
                format!("client {client} already controls {MAX_CONTROLLED} actors, so it does not control {actor}. Take one back first.")
            });
            continue;
        }
        control.add_actor(actor, spawn.id);
        note(actor, control.number);
        commands
            .entity(actor)
            .insert((Arrived::default(), PlayerView::default()));
    }
}

/// A client's actors go to nobody when it leaves, or is no longer authorized.
pub(crate) fn release_actors(
    remove: On<Remove, Connection>,
    mut commands: Commands,
    mut dirty: ResMut<DirtyActors>,
    connections: Query<&Connection>,
    mut actors: Query<(&mut Gathered, Option<&ControlledBy>)>,
) {
    for buffer in connections
        .get(remove.entity)
        .iter()
        .flat_map(|connection| &connection.control.actors)
    {
        let Ok((mut gathered, by)) = actors.get_mut(buffer.actor) else {
            continue;
        };
        gathered.meta.controller = 0;
        dirty.add(buffer.actor, &mut gathered);
        let (mut actor, leaver) = (
            commands.entity(buffer.actor),
            ControlledBy(ClientId::Client(remove.entity)),
        );
        actor.try_remove::<Arrived>();
        if by == Some(&leaver) {
            // The game's own observer may hand it on first.
            actor.queue_silenced(move |mut actor: EntityWorldMut| {
                if actor.get() == Some(&leaver) {
                    actor.remove::<ControlledBy>();
                }
            });
        }
    }
}

pub(crate) fn take_due(
    mut connections: Query<&mut Connection>,
    mut actors: Query<(&mut Arrived, &mut PlayerView)>,
    clock: Res<ActorClock>,
    time: Res<Time<Fixed>>,
) {
    for mut connection in &mut connections {
        for buffer in &mut connection.control.actors {
            let Ok((mut arrived, mut seen)) = actors.get_mut(buffer.actor) else {
                continue;
            };
            arrived.due.clear();
            seen.late = 0;
            while let Some((tick, frame)) = buffer
                .waiting
                .pop_front_if(|(tick, _)| clock.tick().since(*tick) >= 0)
            {
                if let Some(view) = frame.get(VIEW_KEY).and_then(View::read) {
                    *seen = PlayerView {
                        usual: Some(view),
                        late: clock.tick().since(tick),
                    };
                }
                arrived.due.push(frame);
            }
            buffer.silence = if arrived.due.is_empty() {
                buffer.silence + time.delta()
            } else {
                Duration::ZERO
            };
            arrived.silent = buffer.silence > REPEAT;
        }
    }
}

/// Only each client's last list counts, so a flood of them costs one.
pub(crate) fn receive_overrides(
    mut commands: Commands,
    mut messages: MessageReader<FromClient<OverrideBytes>>,
    clients: Query<(), With<Connection>>,
    problems: Res<ActorProblems>,
) {
    let latest: EntityHashMap<_> = messages
        .read()
        .filter_map(|from| Some((from.client_id.entity()?, &from.message.0)))
        .collect();
    for (client, bytes) in latest
        .into_iter()
        .filter(|&(client, _)| clients.contains(client))
    {
        match view::read_overrides(bytes) {
            Ok(list) => drop(
                commands
                    .entity(client)
                    .try_insert(Overrides(list.into_iter().collect())),
            ),
            Err(_) => report_malformed(&problems, client),
        }
    }
}
