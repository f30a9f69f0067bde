//! Components that are sent in an actor's record, and so change on the same tick as its pose.

use std::{
    any::{TypeId, type_name},
    marker::PhantomData,
};

use bevy::ecs::entity::EntityHashSet;
use bevy::ecs::entity_disabling::Disabled;
use bevy::{ecs::component::Mutable, prelude::*};
use bevy_replicon::prelude::*;
use bevy_replicon::shared::replication::registry::ReplicationRegistry;
use bevy_replicon::shared::replication::visibility::{FilterScope, VisibilityScope};
use bevy_replicon::shared::server_entity_map::ServerEntityMap;
use serde::{Serialize, de::DeserializeOwned};

use super::{sendable, translate::translate};
use crate::actor::{dirty::DirtyActors, gathered::Gathered};
use crate::core::problems::{self, ActorProblems};
use crate::core::{sets::ActorSystems, stages::Stage};
use crate::wire::codec::{self, MAX_VALUE};
use crate::wire::extra_values::{ExtraValues, Key, LAST_KEY};

/// Keys below this are reserved for the crate.
const FIRST_KEY: Key = 2;
/// The most types that a game may register. The crate's own do not count.
const MAX_TYPES: usize = 250;
/// The key of a character's movement mode and view angles.
pub(crate) const MOTION_KEY: Key = 0;

/// Encodes components into extra values on the authority, before gathering.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Pack;

/// The part of [`Pack`] that encodes registered components.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct PackComponents;

/// Decodes received extra values into components on a client.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Unpack;

/// A component type that has a key among the extra values.
pub(crate) struct ValueType {
    id: TypeId,
    pub key: Key,
    /// Whether the game registered the type. The crate's own values count as part of an actor's movement.
    pub is_games: bool,
    /// The scope of a visibility filter that hides this type alone.
    pub scope: fn(&mut World, &mut ReplicationRegistry) -> VisibilityScope,
}

/// The types that have a key, in order of registration.
#[derive(Resource, Default)]
pub(crate) struct Registered {
    pub types: Vec<ValueType>,
    /// Whether the crate has registered its own types, so that any registered later are the game's.
    pub has_own: bool,
    owner_only: Vec<(TypeId, &'static str)>,
    /// The types of the crate's optional plugins, which are registered as a game's are.
    ready_made: Vec<TypeId>,
}

impl Registered {
    /// Keeps `T` from counting towards the game's limit. Call it before `T` is registered.
    pub fn add_ready_made<T: 'static>(&mut self) {
        self.ready_made.push(TypeId::of::<T>());
    }

    /// Uses up keys, as this many of a game's types would.
    #[cfg(test)]
    pub fn skip_keys(&mut self, count: usize) {
        #[derive(Component)]
        struct Unused;

        for _ in 0..count {
            let id = TypeId::of::<Unused>();
            self.types.push(ValueType {
                id,
                key: self.next_key(id).unwrap(),
                is_games: true,
                scope: SingleComponent::<Unused>::visibility_scope,
            });
        }
    }

    /// The key for a new type, unless the game has had all that it may.
    fn next_key(&self, id: TypeId) -> Option<Key> {
        let counts = |id, is_games: bool| is_games && !self.ready_made.contains(&id);
        let counted = self.types.iter().filter(|own| counts(own.id, own.is_games));
        let has_room = !counts(id, self.has_own) || counted.count() < MAX_TYPES;
        // The last key is that of a client's view.
        (FIRST_KEY..LAST_KEY)
            .nth(self.types.len())
            .filter(|_| has_room)
    }

    pub fn add_owner_only<T: 'static>(&mut self) {
        self.owner_only.push((TypeId::of::<T>(), type_name::<T>()));
    }

    pub fn is_owner_only(&self, value: &ValueType) -> bool {
        self.owner_only.iter().any(|&(id, _)| id == value.id)
    }

    /// The names of the types that were marked owner-only, but never registered as extra values.
    pub fn unknown_owner_only(&self) -> impl Iterator<Item = &'static str> {
        let unknown = self.owner_only.iter().filter(|&&(id, _)| !self.has(id));
        unknown.map(|&(_, name)| name)
    }

    fn has(&self, id: TypeId) -> bool {
        self.types.iter().any(|value| value.id == id)
    }
}

/// The key under which `T` is stored among extra values.
#[derive(Resource)]
pub(crate) struct KeyOf<T>(pub Key, PhantomData<fn() -> T>);

/// Gives a type the next key. `None` if it has one already, none is left, or replicon is missing.
pub(crate) fn claim_key<T: Component<Mutability = Mutable>>(app: &mut App) -> Option<Key> {
    let world = app.world_mut();
    let registered = world.get_resource_or_init::<Registered>();
    if registered.has(TypeId::of::<T>()) {
        return None;
    }
    let (key, is_games) = (registered.next_key(TypeId::of::<T>()), registered.has_own);
    let name = ShortName::of::<T>();
    let Some(key) = key else {
        let message = format!(
            "`{name}` was not registered: a game may have {MAX_TYPES} types of inputs, rules and values that travel \
             with the movement. Merge some, or replicate them through replicon."
        );
        problems::report(world, "too many types", message);
        return None;
    };
    let Some(mut hasher) = world.get_resource_mut::<ProtocolHasher>() else {
        let message = format!(
            "`{name}` was not registered. Register it after `RepliconPlugins`, and before the app runs."
        );
        problems::report(world, "plugin order", message);
        return None;
    };
    hasher.add_custom(type_name::<T>());
    world.resource_mut::<Registered>().types.push(ValueType {
        id: TypeId::of::<T>(),
        key,
        is_games,
        scope: SingleComponent::<T>::visibility_scope,
    });
    world.insert_resource(KeyOf::<T>(key, PhantomData));
    Some(key)
}

/// The extra values of the state that a client shows for an actor.
#[derive(Component, Debug, Default, PartialEq)]
pub(crate) struct Received {
    pub values: ExtraValues,
    /// Whether the client predicts the actor, and so has newer state than this.
    pub predicts: bool,
}

/// Merges a received `C` into the client's existing one. Without this resource, the received value replaces it.
#[derive(Resource)]
pub(crate) struct Merge<C>(pub fn(&mut C, C));

/// A component that can be sent as an extra value.
pub(crate) trait ExtraValue:
    Component<Mutability = Mutable> + Serialize + DeserializeOwned
{
}
impl<C: Component<Mutability = Mutable> + Serialize + DeserializeOwned> ExtraValue for C {}

/// Registers `C` as an extra value, and returns its key. With `PREDICTED`, received values do not
/// overwrite the component on a client that predicts the actor.
pub(crate) fn carry<C: ExtraValue, const PREDICTED: bool>(app: &mut App) -> Option<Key> {
    let key = claim_key::<C>(app)?;
    sendable::note_type::<C>(app);
    let pack = || {
        pack::<C>
            .in_set(Pack)
            .in_set(PackComponents)
            .ambiguous_with(Pack)
    };
    app.add_systems(Stage::AfterStep, pack())
        .add_systems(Stage::AfterFrame, pack())
        .add_systems(
            Stage::OnRep,
            unpack::<C, PREDICTED>.in_set(Unpack).ambiguous_with(Unpack),
        )
        .add_observer(withdraw::<C>);
    Some(key)
}

pub(crate) fn plugin(app: &mut App) {
    let pack = || {
        Pack.in_set(ActorSystems::PreReplication)
            .run_if(in_state(ClientState::Disconnected))
    };
    app.configure_sets(Stage::AfterStep, pack())
        .configure_sets(Stage::AfterFrame, pack());
}

fn pack<C: ExtraValue>(
    mut actors: Query<
        (Entity, &C, &mut Gathered),
        (Or<(Changed<C>, Added<Gathered>)>, Allow<Disabled>),
    >,
    mut dirty: ResMut<DirtyActors>,
    key: Res<KeyOf<C>>,
    problems: Res<ActorProblems>,
) {
    for (actor, value, mut gathered) in &mut actors {
        let Ok(bytes) = sendable::encode(value, gathered.extra.get(key.0), &problems) else {
            continue;
        };
        if !bytes.is_some_and(|bytes| dirty.set_value(actor, &mut gathered, key.0, Some(&bytes))) {
            problems.report("large value", || {
                format!(
                    "`{}` of {actor} was not sent: a value in a record may take {MAX_VALUE} bytes, and all together {}. \
                     Quantize it, or replicate it through replicon.",
                    ShortName::of::<C>(),
                    ExtraValues::MAX_BYTES
                )
            });
        }
    }
}

fn withdraw<C: ExtraValue>(
    remove: On<Remove, C>,
    mut actors: Query<&mut Gathered, Allow<Disabled>>,
    dirty: Option<ResMut<DirtyActors>>,
    key: Res<KeyOf<C>>,
) {
    if let (Ok(mut gathered), Some(mut dirty)) = (actors.get_mut(remove.entity), dirty) {
        dirty.set_value(remove.entity, &mut gathered, key.0, None);
    }
}

fn unpack<C: ExtraValue, const PREDICTED: bool>(
    mut commands: Commands,
    // The actors whose value names an entity that has yet to arrive.
    mut waiting: Local<EntityHashSet>,
    changed: Query<Entity, Changed<Received>>,
    actors: Query<(&Received, Option<&C>)>,
    (key, merge, map): (
        Res<KeyOf<C>>,
        Option<Res<Merge<C>>>,
        If<Res<ServerEntityMap>>,
    ),
) {
    let retried = std::mem::take(&mut *waiting);
    for actor in retried
        .iter()
        .copied()
        .chain(changed.iter().filter(|actor| !retried.contains(actor)))
    {
        let Ok((received, current)) = actors.get(actor) else {
            continue;
        };
        let mut value = match (received.values.get(key.0), current) {
            (None, Some(_)) => {
                commands.entity(actor).remove::<C>();
                continue;
            }
            (Some(_), Some(_)) if PREDICTED && received.predicts => continue,
            (bytes, _) => match bytes.and_then(codec::decode::<C>) {
                Some(value) => value,
                None => continue,
            },
        };
        if !translate(&mut value, map.to_client()) {
            waiting.insert(actor);
        }
        match (current, merge.as_deref()) {
            (Some(current), _) if codec::encode(current) == codec::encode(&value) => {}
            // `modify_component` triggers observers as an insertion would.
            (Some(_), Some(&Merge(merge))) => {
                commands
                    .entity(actor)
                    .queue_silenced(move |mut actor: EntityWorldMut| {
                        actor.modify_component(|current| merge(current, value));
                    });
            }
            _ => drop(commands.entity(actor).insert(value)),
        }
    }
}
