//! Ties actors to the clients that control them, and feeds them one input a tick.

use std::{collections::VecDeque, time::Duration};

use bevy::{ecs::entity::EntityHashMap, prelude::*};
use bevy_replicon::prelude::*;

use super::recipient::Recipient;
use crate::{
    ActorClock, ControlledBy, Tick,
    control::input::Arrived,
    gather::{Gathered, Stirring},
    problems::ActorProblems,
    protocol::{OverrideBytes, Spawn},
    rewind::{Overrides, Sight},
    wire::{
        ActorId,
        inputs::{Inputs, MAX_CONTROLLED, MAX_TICKS},
        slots::Slots,
        snapshot::Sequence,
        view::{self, VIEW_SLOT, View},
    },
};

/// How long a missing input is taken to be the same as the last.
const REPEAT: Duration = Duration::from_millis(250);

/// One actor's inputs that have yet to fall due.
#[derive(Debug)]
pub(crate) struct Seat {
    pub actor: Entity,
    pub id: ActorId,
    waiting: VecDeque<(Tick, Slots)>,
    silence: Duration,
}

/// One client's control.
#[derive(Debug, Default)]
pub(crate) struct Controller {
    /// Names the client in records. Never zero.
    pub number: u32,
    pub seats: Vec<Seat>,
    /// The newest input received.
    pub newest: Option<Sequence>,
    /// By how many ticks inputs have lately been ahead of the server when they came.
    pub early: f32,
    /// How many came after their tick.
    pub late: u64,
}

impl Controller {
    pub fn seat(&mut self, actor: Entity, id: ActorId) {
        self.seats.push(Seat {
            actor,
            id,
            waiting: default(),
            silence: default(),
        });
    }

    /// `now` is the latest tick that has been simulated.
    pub fn receive(&mut self, inputs: Inputs, now: Tick) {
        let new = self
            .newest
            .map_or(MAX_TICKS as i32, |newest| inputs.newest.since(newest));
        // Anything further back than a message can hold is no duplicate: the numbers have wrapped.
        if (-8 * MAX_TICKS as i32..=0).contains(&new) {
            return;
        }
        self.newest = Some(inputs.newest);
        // A client whose clock runs away gains nothing: its inputs count from now.
        let newest = if inputs.tick.since(now) > MAX_TICKS as i32 {
            now + 1
        } else {
            inputs.tick
        };
        self.early += ((newest.since(now + 1).max(-(MAX_TICKS as i32))) as f32 - self.early) * 0.05;
        for (id, frames) in inputs.actors {
            let Some(seat) = self.seats.iter_mut().find(|seat| seat.id == id) else {
                continue;
            };
            let count = frames.len().min(new.unsigned_abs() as usize);
            let skipped = frames.len() - count;
            for (frame, before) in frames
                .into_iter()
                .skip(skipped)
                .zip((0..count as i32).rev())
            {
                let tick = newest - before;

                self.late += u64::from(tick.since(now) <= 0);
                // If the client's clock went back, what it sent before is due no later than this.
                seat.waiting
                    .iter_mut()
                    .rev()
                    .take_while(|(old, _)| old.since(tick) > 0)
                    .for_each(|(old, _)| *old = tick);
                if seat.waiting.len() == 2 * MAX_TICKS {
                    seat.waiting.pop_front();
                }
                seat.waiting.push_back((tick, frame));
            }
        }
    }
}

/// Brings each client's seats in line with [`ControlledBy`].
pub(super) fn assign(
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
pub(super) fn vacate(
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

pub(super) fn hand_out(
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
pub(super) fn receive_overrides(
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
            Err(_) => super::recipient::report_malformed(&problems, client),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inputs(newest: u16, tick: u32, count: usize) -> Inputs {
        Inputs {
            newest: Sequence(newest),
            tick: Tick::new(tick),
            actors: vec![(ActorId(0), vec![Slots::default(); count])],
        }
    }

    fn seated() -> Controller {
        let mut control = Controller::default();
        control.seat(Entity::PLACEHOLDER, ActorId(0));
        control
    }

    #[test]
    fn each_input_is_taken_once_as_both_counters_wrap() {
        let (mut control, now) = (seated(), Tick::new(u32::MAX - 5));
        for message in [
            inputs(u16::MAX, u32::MAX, 2),
            inputs(2, 2, 5),
            inputs(1, 1, 4),
        ] {
            control.receive(message, now);
        }
        let ticks = control.seats[0].waiting.iter().map(|(tick, _)| tick.get());
        assert!(ticks.eq([u32::MAX - 1, u32::MAX, 0, 1, 2]));
    }

    #[test]
    fn a_flood_of_inputs_is_not_all_kept() {
        let mut control = seated();
        (1..100).for_each(|n| control.receive(inputs(n * 64, 1_000_000, MAX_TICKS), Tick::new(0)));
        assert_eq!(control.seats[0].waiting.len(), 2 * MAX_TICKS);
        assert!(
            control.seats[0]
                .waiting
                .iter()
                .all(|(tick, _)| tick.since(Tick::new(1)) <= 0)
        );
    }
}
