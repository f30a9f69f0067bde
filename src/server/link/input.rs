//! Assigns actors to the clients that control them, and gives each actor its inputs on their tick.

use std::time::Duration;

use bevy::ecs::entity_disabling::Disabled;
use bevy::{ecs::entity::EntityHashMap, prelude::*};
use bevy_replicon::prelude::*;

use super::connection::{Connection, report_malformed};
use super::input_buffer::REPEAT;
use crate::actor::replication::spawn::Spawn;
use crate::actor::{dirty::DirtyActors, gathered::Gathered, replication::protocol::OverrideBytes};
use crate::authority::rewind::view::{Overrides, PlayerView};
use crate::core::{problems::ActorProblems, time::clock::ActorClock, time::world_time::WorldTime};
use crate::simulation::{control::ControlledBy, input::components::Arrived};
use crate::wire::inputs::MAX_CONTROLLED;
use crate::wire::view::{self, MAX_OVERRIDES, VIEW_KEY, View};

/// The most bytes of one client's overrides that are read in a frame: enough to replace them all twice.
const MAX_OVERRIDE_BYTES: usize = 16 * MAX_OVERRIDES;

/// Adds and removes each client's input buffers to match [`ControlledBy`].
pub(crate) fn assign(
    mut commands: Commands,
    mut dirty: ResMut<DirtyActors>,
    mut clients: Query<(Entity, Option<&mut Connection>), With<ConnectedClient>>,
    controlled: Query<(Entity, &ControlledBy, &Spawn)>,
    mut gathered: Query<&mut Gathered, Allow<Disabled>>,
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
            // The client is not authorized yet.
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

/// Releases a client's actors when it disconnects, or is no longer authorized.
pub(crate) fn release_actors(
    remove: On<Remove, Connection>,
    mut commands: Commands,
    mut dirty: ResMut<DirtyActors>,
    connections: Query<&Connection>,
    mut actors: Query<(&mut Gathered, Option<&ControlledBy>), Allow<Disabled>>,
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
            // The game's own observer may give the actor to another client first.
            actor.queue_silenced(move |mut actor: EntityWorldMut| {
                if actor.get() == Some(&leaver) {
                    actor.remove::<ControlledBy>();
                }
            });
        }
    }
}

/// Moves the inputs whose tick has come from each buffer to its actor, with the player's view.
pub(crate) fn take_due(
    mut connections: Query<&mut Connection>,
    mut actors: Query<(&mut Arrived, &mut PlayerView)>,
    clock: Res<ActorClock>,
    (fixed, time): (Res<Time<Fixed>>, Res<WorldTime>),
) {
    for mut connection in &mut connections {
        let mut latest = None;
        connection.control.drop_expected(clock.tick());
        for buffer in &mut connection.control.actors {
            let Ok((mut arrived, _)) = actors.get_mut(buffer.actor) else {
                continue;
            };
            arrived.due.clear();
            while let Some((tick, input)) = buffer
                .waiting
                .pop_front_if(|(tick, _)| clock.tick().since(*tick) >= 0)
            {
                if let Some(Ok(view)) = input.get(VIEW_KEY).map(View::read)
        // A button press keeps its own view for lag compensation, even if a later input is due on the same tick.
        && (view.has_press || latest.as_ref().is_none_or(|(view, _): &(View, _)| !view.has_press))
                {
                    let late = if view.has_press {
                        clock.tick().since(tick)
                    } else {
                        0
                    };
                    latest = Some((view, late));
                }
                arrived.latest.clone_from(&input);
                arrived.due.push(input);
                arrived.late = clock.tick().since(tick);
            }
            buffer.silence = if arrived.due.is_empty() {
                buffer.silence + time.hurried(fixed.delta())
            } else {
                Duration::ZERO
            };
            arrived.silent = buffer.silence > REPEAT;
        }
        for buffer in &connection.control.actors {
            if let Ok((_, mut seen)) = actors.get_mut(buffer.actor) {
                match latest.clone() {
                    Some((view, late)) => {
                        *seen = PlayerView {
                            view: Some(view),
                            late,
                        }
                    }
                    None => seen.late = 0,
                }
            }
        }
    }
}

/// Applies the changes to each client's correction overrides, for lag compensation.
pub(crate) fn receive_overrides(
    mut messages: ResMut<Messages<FromClient<OverrideBytes>>>,
    mut clients: Query<&mut Overrides>,
    problems: Res<ActorProblems>,
) {
    let mut read = EntityHashMap::<usize>::default();
    for FromClient { client_id, message } in messages.drain() {
        let Some((client, Ok(mut overrides))) =
            client_id.entity().map(|own| (own, clients.get_mut(own)))
        else {
            continue;
        };
        let read = read.entry(client).or_default();
        *read += message.0.len();
        let changes = (*read <= MAX_OVERRIDE_BYTES).then(|| view::read_overrides(&message.0));
        let Some(Ok(changes)) = changes else {
            report_malformed(&problems, client);
            continue;
        };
        view::change_overrides(&mut overrides.0, changes);
    }
}
