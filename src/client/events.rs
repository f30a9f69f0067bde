//! Delays each actor event until its actor is drawn at the event's tick.

use std::collections::VecDeque;

use bevy::prelude::*;
use bevy_replicon::{prelude::*, shared::server_entity_map::ServerEntityMap};

use super::despawn::PendingDespawns;
use crate::actor::events::{ActorEvent, Announceable, Stamped};
use crate::core::correction::Correction;
use crate::presentation::time::{DrawnSystems, DrawnTime};

#[derive(Resource)]
struct Waiting<E>(VecDeque<Stamped<E>>);

pub(crate) fn register<E: Announceable>(app: &mut App) {
    let deliver = deliver::<E>
        .in_set(DrawnSystems::Events)
        .ambiguous_with(DrawnSystems::Events);
    app.insert_resource(Waiting::<E>(VecDeque::new()))
        .add_systems(
            RunFixedMainLoop,
            deliver.run_if(in_state(ClientState::Connected)),
        )
        .add_systems(
            OnExit(ClientState::Connected),
            |mut waiting: ResMut<Waiting<E>>| waiting.0.clear(),
        );
}

/// The most events of one type that can wait. Beyond that, the oldest are delivered early.
const MAX_WAITING: usize = 4096;

/// An event that would wait for more ticks than this is delivered at once.
const MAX_WAIT: f32 = 256.0;

fn deliver<E: Announceable>(
    mut commands: Commands,
    mut arrived: ResMut<Messages<Stamped<E>>>,
    mut waiting: ResMut<Waiting<E>>,
    correction: Res<Correction>,
    map: Res<ServerEntityMap>,
    drawn: DrawnTime,
    despawns: PendingDespawns,
) {
    waiting.0.extend(arrived.drain());
    for left in (0..waiting.0.len()).rev() {
        let Some(stamped) = waiting.0.pop_front() else {
            break;
        };
        let actor = map.to_client().get(&stamped.actor).copied();
        let early = -actor
            .map_or_else(|| drawn.under(*correction), |actor| drawn.of(actor))
            .since(stamped.tick);
        // Deliver the event before its actor despawns, since the despawn tick may be only an
        // estimate.
        let early = match actor.filter(|&actor| despawns.is_due(actor, &drawn)) {
            Some(_) => 0.0,
            None => early,
        };
        if early <= 0.0 || early > MAX_WAIT || left >= MAX_WAITING {
            commands.trigger(ActorEvent {
                actor,
                tick: stamped.tick,
                event: stamped.event,
            });
        } else {
            waiting.0.push_back(stamped);
        }
    }
}
