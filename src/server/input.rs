//! Ties actors to the clients that control them, and feeds them one input a tick.

use std::time::Duration;

use bevy::{ecs::entity::EntityHashMap, prelude::*};
use bevy_replicon::prelude::*;

use super::connection::{Recipient, report_malformed};
use crate::{
    actor::{dirty::Stirring, gathered::Gathered, protocol::OverrideBytes, spawn::Spawn},
    authority::rewind::view::{Overrides, Sight},
    core::{clock::ActorClock, problems::ActorProblems},
    simulation::{control::ControlledBy, input::Arrived},
    wire::{
        inputs::MAX_CONTROLLED,
        view::{self, VIEW_SLOT, View},
    },
};

/// How long a missing input is taken to be the same as the last.
const REPEAT: Duration = Duration::from_millis(250);

/// Brings each client's seats in line with [`ControlledBy`].
pub(crate) fn assign(
    mut commands: Commands,
    mut stirring: ResMut<Stirring>,
    mut clients: Query<(Entity, Option<&mut Recipient>), With<ConnectedClient>>,
    controlled: Query<(Entity, &ControlledBy, &Spawn)>,
    mut gathered: Query<&mut Gathered>,
    problems: Res<ActorProblems>,
) {
    let mut note = |actor, number| {
        if let Ok(mut gathered) = gathered.get_mut(actor) {
            gathered.head.controller = number;
            stirring.add(actor, &mut gathered);
        }
    };
    for (client, recipient) in &mut clients {
        let Some(mut recipient) = recipient else {
            continue;
        };
        recipient.control.seats.retain(|seat| {
            let kept = controlled.get(seat.actor).is_ok_and(|(_, by, spawn)| {
                by.0 == ClientId::Client(client) && spawn.id == seat.id
            });
            if !kept {
                note(seat.actor, 0);
                commands.entity(seat.actor).try_remove::<Arrived>();
            }
            kept
        });
    }
    for (actor, by, spawn) in &controlled {
        let ClientId::Client(client) = by.0 else {
            continue;
        };
        let control = match clients.get_mut(client) {
            Ok((_, Some(recipient))) => &mut recipient.into_inner().control,
            // It is yet to be authorized.
            Ok((_, None)) => continue,
            Err(_) => {
                note(actor, 0);
                commands.entity(actor).remove::<(ControlledBy, Arrived)>();
                continue;
            }
        };
        if control.seats.iter().any(|seat| seat.actor == actor) {
            continue;
        }
        if control.seats.len() == MAX_CONTROLLED {
            problems.report("too many controlled", || {
                format!("client {client} already controls {MAX_CONTROLLED} actors, so it does not control {actor}. Take one back first.")
            });
            continue;
        }
        control.seat(actor, spawn.id);
        note(actor, control.number);
        commands
            .entity(actor)
            .insert((Arrived::default(), Sight::default()));
    }
}

/// A client's actors go to nobody when it leaves, or is no longer authorized.
pub(crate) fn vacate(
    remove: On<Remove, Recipient>,
    mut commands: Commands,
    mut stirring: ResMut<Stirring>,
    recipients: Query<&Recipient>,
    mut actors: Query<(&mut Gathered, Option<&ControlledBy>)>,
) {
    for seat in recipients
        .get(remove.entity)
        .iter()
        .flat_map(|recipient| &recipient.control.seats)
    {
        let Ok((mut gathered, by)) = actors.get_mut(seat.actor) else {
            continue;
        };
        gathered.head.controller = 0;
        stirring.add(seat.actor, &mut gathered);
        let (mut actor, leaver) = (
            commands.entity(seat.actor),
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

pub(crate) fn hand_out(
    mut recipients: Query<&mut Recipient>,
    mut actors: Query<(&mut Arrived, &mut Sight)>,
    clock: Res<ActorClock>,
    time: Res<Time<Fixed>>,
) {
    for mut recipient in &mut recipients {
        for seat in &mut recipient.control.seats {
            let Ok((mut arrived, mut sight)) = actors.get_mut(seat.actor) else {
                continue;
            };
            arrived.due.clear();
            sight.late = 0;
            while let Some((tick, frame)) = seat
                .waiting
                .pop_front_if(|(tick, _)| clock.tick().since(*tick) >= 0)
            {
                if let Some(view) = frame.get(VIEW_SLOT).and_then(View::read) {
                    *sight = Sight {
                        usual: Some(view),
                        late: clock.tick().since(tick),
                    };
                }
                arrived.due.push(frame);
            }
            seat.silence = if arrived.due.is_empty() {
                seat.silence + time.delta()
            } else {
                Duration::ZERO
            };
            arrived.silent = seat.silence > REPEAT;
        }
    }
}

/// Only each client's last list counts, so a flood of them costs one.
pub(crate) fn receive_overrides(
    mut commands: Commands,
    mut messages: MessageReader<FromClient<OverrideBytes>>,
    clients: Query<(), With<Recipient>>,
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
