//! A game's events about an actor. A client delays each until it draws the actor at the event's tick.

use std::{any::type_name, marker::PhantomData};

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{quiet::is_replicating, sendable};
use crate::core::problems::{self, ActorProblems};
use crate::core::time::clock::{ActorClock, Tick};
use crate::wire::scan::any_long;

/// Something that happened to an actor, announced with
/// [`announce`](crate::ActorCommandsExt::announce). Observe it on any peer.
#[derive(Event, Debug, Clone, Deref)]
#[non_exhaustive]
pub struct ActorEvent<E: Send + Sync + 'static> {
    /// The actor, if this peer still has it.
    pub actor: Option<Entity>,
    /// The server's tick when the event was announced.
    pub tick: Tick,
    /// The game's event.
    #[deref]
    pub event: E,
}

/// The network message for an announced event.
#[derive(Message, Serialize, Deserialize, Clone)]
pub(crate) struct Stamped<E> {
    /// The server's entity, left unmapped: replicon would drop a mapped message if the actor were already gone.
    pub actor: Entity,
    pub tick: Tick,
    pub event: E,
}

/// The channels of announced events, which arrive even if the client lacks their actor.
#[derive(Resource, Default)]
pub(crate) struct EventChannels(pub Vec<usize>);

/// The server's function for sending an announced `E` to clients.
#[derive(Resource)]
pub(crate) struct SendEvent<E>(pub fn(&mut World, &Stamped<E>));

/// Present if clients map the entities in `E` to their own.
#[derive(Resource)]
struct Mapped<E>(PhantomData<E>);

/// Notes that `E` is mapped. Returns false if that was already noted, or if `E` is not registered.
pub(crate) fn note_mapped<E: Announceable>(world: &mut World) -> bool {
    let is_new = is_registered::<E>(world) && !world.contains_resource::<Mapped<E>>();
    if is_new {
        world.insert_resource(Mapped::<E>(PhantomData));
    }
    is_new
}

pub(crate) trait Announceable:
    Serialize + DeserializeOwned + Clone + Send + Sync + 'static
{
}
impl<E: Serialize + DeserializeOwned + Clone + Send + Sync + 'static> Announceable for E {}

/// Registers the event's message with replicon. Returns false if it was already registered, or on failure.
pub(crate) fn register<E: Announceable>(app: &mut App) -> bool {
    if !app.world().contains_resource::<ProtocolHasher>() {
        problems::report(
            app.world_mut(),
            "plugin order",
            format!(
                "`{}` was not registered. Register it after `RepliconPlugins`, and before the app runs.",
                ShortName::of::<E>()
            ),
        );
        return false;
    }
    let is_new = !is_registered::<E>(app.world());
    // Renet panics on a channel that it was not configured with.
    #[cfg(feature = "renet")]
    if is_new
        && (app
            .world()
            .contains_resource::<bevy_replicon_renet::RenetServer>()
            || app
                .world()
                .contains_resource::<bevy_replicon_renet::RenetClient>())
    {
        let message = format!(
            "`{}` was not registered, since renet already has its channels. Register it before making a `RenetServer` \
             or a `RenetClient`.",
            ShortName::of::<E>()
        );
        problems::report(app.world_mut(), "plugin order", message);
        return false;
    }
    if is_new {
        let channel = app
            .world()
            .resource::<RepliconChannels>()
            .server_channels()
            .len();
        app.world_mut()
            .get_resource_or_init::<EventChannels>()
            .0
            .push(channel);
        app.add_server_message::<Stamped<E>>(Channel::Ordered);
        sendable::note_type::<E>(app);
    }
    is_new
}

fn is_registered<E: Announceable>(world: &World) -> bool {
    world.contains_resource::<Messages<Stamped<E>>>()
}

pub(crate) fn announce<E: Announceable>(world: &mut World, actor: Entity, event: E) {
    if !is_registered::<E>(world) {
        return problems::report(
            world,
            "unknown event",
            format!(
                "`{}` was not announced. Register it with `add_actor_event`, on every peer.",
                ShortName::of::<E>()
            ),
        );
    }
    let tick = world.resource::<ActorClock>().tick();
    let stamped = Stamped { actor, tick, event };
    if let Some(&SendEvent(send)) = world.get_resource() {
        send(world, &stamped);
    }
    world.trigger(ActorEvent {
        actor: Some(actor),
        tick,
        event: stamped.event,
    });
}

/// Reports a game's event that holds a replicated entity, unless its type is registered as mapped.
pub(crate) fn check_mapping<E: Announceable>(world: &World, event: &E) {
    // Serde writes an entity as its 64 bits.
    let is_replicated =
        |bits| Entity::try_from_bits(bits).is_some_and(|entity| is_replicating(world, entity));
    if !world.contains_resource::<Mapped<E>>() && any_long(event, &is_replicated) {
        world.resource::<ActorProblems>().report_once(type_name::<Mapped<E>>(), || {
            format!(
                "`{}` holds an entity, which means another on a client. Derive `MapEntities` for it, mark the field \
                 `#[entities]`, and register it with `add_mapped_actor_event`.",
                ShortName::of::<E>()
            )
        });
    }
}
