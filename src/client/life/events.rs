//! Delays each actor event until its actor is drawn at the event's tick.

use std::collections::VecDeque;

use bevy::{ecs::entity::MapEntities, prelude::*};
use bevy_replicon::{prelude::*, shared::server_entity_map::ServerEntityMap};

use super::{despawn::DespawnTimes, stand_ins};
use crate::actor::replication::events::{ActorEvent, Announceable, Stamped};
use crate::actor::replication::translate::{MapWith, entities_of};
use crate::core::{correction::Correction, time::timeline::Timeline};
use crate::simulation::{character::events::CharacterEvents, rules::history::StepHistory};
use crate::smoothing::time::{DrawnSystems, DrawnTime};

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

pub(crate) fn register_mapping<E: Announceable + MapEntities>(app: &mut App) {
    app.add_systems(
        RunFixedMainLoop,
        map_arrived::<E>
            .before(DrawnSystems::Events)
            .ambiguous_with_all()
            .run_if(in_state(ClientState::Connected)),
    );
}

/// Maps the server's entities in new events to the client's on arrival, since they may be despawned before delivery.
fn map_arrived<E: Announceable + MapEntities>(world: &mut World) {
    let arrived = Vec::from_iter(world.resource_mut::<Messages<Stamped<E>>>().drain());
    for mut stamped in arrived {
        stand_ins::reserve(world, entities_of(&mut stamped.event));
        let map = world.resource::<ServerEntityMap>().to_client();
        let own = |theirs| map.get(&theirs).copied().unwrap_or(Entity::PLACEHOLDER);
        stamped.event.map_entities(&mut MapWith(own));
        world.resource_mut::<Waiting<E>>().0.push_back(stamped);
    }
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
    despawns: DespawnTimes,
) {
    waiting.0.extend(arrived.drain());
    for left in (0..waiting.0.len()).rev() {
        let Some(stamped) = waiting.0.pop_front() else {
            break;
        };
        let actor = map.to_client().get(&stamped.actor).copied();
        let early = -actor
            .map_or_else(
                || drawn.under(Timeline::of(*correction)),
                |actor| drawn.of(actor),
            )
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

/// Triggers other characters' predicted jumps and landings as they are drawn, unless the server's event came first.
pub(crate) fn trigger_drawn_incidents(
    mut commands: Commands,
    mut characters: Query<(Entity, &mut StepHistory), With<CharacterEvents>>,
    drawn: DrawnTime,
) {
    for (actor, mut steps) in &mut characters {
        let (drawn_tick, mut seen) = (drawn.of(actor).tick, Vec::new());
        for step in steps.lately_drawn(drawn_tick) {
            seen.extend(
                step.rules
                    .contacts
                    .incidents
                    .iter()
                    .map(|&incident| (step.tick, incident)),
            );
        }
        seen.sort_by_key(|&(tick, _)| tick.since(drawn_tick));
        for (tick, incident) in seen {
            if steps.is_new_guess(tick, incident.kind()) {
                commands
                    .entity(actor)
                    .queue_silenced(move |entity: EntityWorldMut| {
                        incident.trigger(entity.into_world_mut(), actor)
                    });
            }
        }
    }
}
