//! A game's events that clients hold back until their actor is drawn at that tick.

use std::{collections::VecDeque, fmt::Debug};

use bevy::prelude::*;
use bevy_replicon::{prelude::*, shared::server_entity_map::ServerEntityMap};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::time::{DrawnTime, Due};
use crate::core::{
    clock::{ActorClock, Tick},
    problems::ActorProblems,
};

/// The most events of one type that wait. Any more push the oldest out early.
const MAX_WAITING: usize = 4096;
/// No event waits for more ticks than this, whatever its stamp.
const MAX_WAIT: f32 = 256.0;

/// Something that happened to an actor, announced with
/// [`announce`](crate::ActorCommandsExt::announce). Observe it on any peer.
#[derive(Event, Debug, Clone, Deref)]
#[non_exhaustive]
pub struct ActorEvent<E: Send + Sync + 'static> {
    /// The actor, if this peer still has it.
    pub actor: Option<Entity>,
    /// The server's tick when it was announced.
    pub tick: Tick,
    /// What was announced.
    #[deref]
    pub event: E,
}

#[derive(Message, Serialize, Deserialize)]
pub(crate) struct Stamped<E> {
    /// The server's entity. Replicon would drop the message if the actor were already gone.
    actor: Entity,
    tick: Tick,
    event: E,
}

#[derive(Resource)]
struct Waiting<E>(VecDeque<Stamped<E>>);

pub(crate) trait Announceable:
    Serialize + DeserializeOwned + Clone + Send + Sync + 'static
{
}
impl<E: Serialize + DeserializeOwned + Clone + Send + Sync + 'static> Announceable for E {}

pub(crate) fn register<E: Announceable>(app: &mut App) {
    if !app.world().contains_resource::<ProtocolHasher>() {
        return app.world_mut().get_resource_or_init::<ActorProblems>().report("plugin order", || {
            format!("`{}` was not registered. Register it after `RepliconPlugins`, and before the app runs.", ShortName::of::<E>())
        });
    }
    if app.world().contains_resource::<Waiting<E>>() {
        return;
    }
    app.add_server_message::<Stamped<E>>(Channel::Ordered)
        .insert_resource(Waiting::<E>(VecDeque::new()))
        .add_systems(
            RunFixedMainLoop,
            deliver::<E>
                .in_set(Due::Events)
                .ambiguous_with(Due::Events)
                .run_if(in_state(ClientState::Connected)),
        )
        .add_systems(
            OnExit(ClientState::Connected),
            |mut waiting: ResMut<Waiting<E>>| waiting.0.clear(),
        );
}

pub(crate) fn announce<E: Announceable>(world: &mut World, actor: Entity, event: E) {
    if !world.contains_resource::<Waiting<E>>() {
        return world
            .resource::<ActorProblems>()
            .report("unknown event", || {
                format!(
                    "`{}` was not announced. Register it with `add_actor_event`, on every peer.",
                    ShortName::of::<E>()
                )
            });
    }
    let tick = world.resource::<ActorClock>().tick();
    #[cfg(feature = "server")]
    for client in crate::server::visibility::audience(world, actor) {
        let message = Stamped {
            actor,
            tick,
            event: event.clone(),
        };
        world.write_message(ToClients {
            targets: SendTargets::Single(ClientId::Client(client)),
            message,
        });
    }
    world.trigger(ActorEvent {
        actor: Some(actor),
        tick,
        event,
    });
}

fn deliver<E: Announceable>(
    mut commands: Commands,
    mut arrived: ResMut<Messages<Stamped<E>>>,
    mut waiting: ResMut<Waiting<E>>,
    map: Res<ServerEntityMap>,
    drawn: DrawnTime,
    #[cfg(feature = "client")] departures: crate::client::despawn::Departures,
) {
    waiting.0.extend(arrived.drain());
    for left in (0..waiting.0.len()).rev() {
        let Some(stamped) = waiting.0.pop_front() else {
            break;
        };
        let actor = map.to_client().get(&stamped.actor).copied();
        let early = -actor
            .map_or_else(|| drawn.by_default(), |actor| drawn.of(actor))
            .since(stamped.tick);
        // An event is of no use after its actor, whose last tick may be only an estimate.
        #[cfg(feature = "client")]
        let early = match actor.filter(|&actor| departures.is_due(actor, &drawn)) {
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
