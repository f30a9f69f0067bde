//! The types that are recorded, each under a stable name, and their encoding.

use std::any::{Any, TypeId, type_name};
use std::sync::Arc;

use bevy::ecs::{
    component::ComponentId, entity::EntityMapper, entity_disabling::Disabled,
    schedule::ScheduleLabel,
};
use bevy::platform::collections::{HashMap, HashSet};
use bevy::prelude::*;
use bevy_replicon::shared::replication::{
    deferred_entity::DeferredEntity, rules::ReplicationRules,
};
use serde::{Serialize, de::DeserializeOwned};

use super::cbor::{decode, encode};
use super::error::{RecordingError, Result};
use super::instant::{InstantReplay, ReplayedEvent};
use super::recorder::{Recorder, is_recording};
use super::segment::{Encoded, MAX_NAME, TypeName};
use crate::actor::{events::ActorEvent, sendable::SentTypes};
use crate::core::{clock::Tick, problems::ActorProblems};

/// The names that begin with this are the crate's.
pub(super) const RESERVED: &str = "actors/";

mod sealed {
    pub trait Sealed {
        fn app(&mut self) -> &mut bevy::app::App;
    }
}

impl sealed::Sealed for App {
    fn app(&mut self) -> &mut App {
        self
    }
}

impl RecordingAppExt for App {}

/// Registers the game's types for recordings and saved worlds.
///
/// A name stands for its type in every file, so never change it. It has 1 to 128 bytes, and does not
/// begin with `actors/`. A value takes up to 1 MiB.
pub trait RecordingAppExt: sealed::Sealed {
    /// Records this component on every replicated entity. Entities marked `#[entities]` are translated.
    fn record<C: Component + Serialize + DeserializeOwned>(&mut self, name: &str) -> &mut Self {
        if is_allowed(self.app(), name) {
            register::<C>(self.app(), name);
        }
        self
    }

    /// Records this [announced](crate::ActorCommandsExt::announce) event. An instant replay repeats it
    /// as a [`ReplayedEvent`].
    fn record_event<E: Serialize + DeserializeOwned + Clone + Send + Sync + 'static>(
        &mut self,
        name: &str,
    ) -> &mut Self {
        if is_allowed(self.app(), name) {
            register_event::<E>(self.app(), name);
        }
        self
    }

    /// Reads what an earlier build stored under `name` as an `Old`, if it is not a `New`. Register
    /// `New` first, under that name or another.
    fn migrate_recorded<Old: DeserializeOwned + 'static, New: 'static>(
        &mut self,
        name: &str,
        convert: fn(Old) -> New,
    ) -> &mut Self {
        let app = self.app();
        match edit(app)
            .list
            .iter()
            .position(|own| own.type_id == TypeId::of::<New>())
        {
            Some(index) => edit(app).add_reader(name, index, convert),
            None => complain(
                app,
                format!(
                    "the migration of {name:?} was ignored. Register `{}` for recording first.",
                    ShortName::of::<New>()
                ),
            ),
        }
        self
    }

    /// Says that this replicated type is left out on purpose, so that it is not reported.
    fn skip_recording<T: 'static>(&mut self) -> &mut Self {
        edit(self.app()).covered.insert(TypeId::of::<T>());
        self
    }
}

fn complain(app: &mut App, message: String) {
    app.world_mut()
        .get_resource_or_init::<ActorProblems>()
        .add(message);
}

fn is_allowed(app: &mut App, name: &str) -> bool {
    let is_allowed = (1..=MAX_NAME).contains(&name.len()) && !name.starts_with(RESERVED);
    if !is_allowed {
        complain(
            app,
            format!(
                "{name:?} is not recorded. Give it a name of 1 to {MAX_NAME} bytes that does not begin with {RESERVED:?}."
            ),
        );
    }
    is_allowed
}

fn edit(app: &mut App) -> &mut Types {
    Arc::make_mut(
        &mut app
            .world_mut()
            .get_resource_or_init::<RecordedTypes>()
            .into_inner()
            .0,
    )
}

/// A decoded value, of the type of its [`Recorded`].
pub(super) type Decoded = Box<dyn Any>;
type Reader = Arc<dyn Fn(&[u8]) -> Result<Decoded, String> + Send + Sync>;

#[derive(Clone, Copy)]
pub(super) enum Role {
    Component {
        id: ComponentId,
        encode: fn(EntityRef) -> Option<Result<Encoded, String>>,
        insert: fn(Decoded, &mut dyn EntityMapper, &mut DeferredEntity),
    },
    Event(fn(Decoded, &mut World, Option<Entity>, Tick)),
}

#[derive(Clone)]
pub(super) struct Recorded {
    pub name: TypeName,
    type_id: TypeId,
    pub role: Role,
}

#[derive(Clone, Default)]
pub(super) struct Types {
    pub list: Vec<Recorded>,
    /// For each name in a file, the ways to read it, each with the index of the type that it gives.
    readers: HashMap<TypeName, Vec<(usize, Reader)>>,
    /// The types that are recorded, or left out on purpose.
    covered: HashSet<TypeId>,
}

/// Shared, so that it can be read while the world is changed.
#[derive(Resource, Clone, Default, Deref)]
pub(super) struct RecordedTypes(Arc<Types>);

impl Types {
    fn add_reader<Old: DeserializeOwned + 'static, New: 'static>(
        &mut self,
        name: &str,
        index: usize,
        convert: fn(Old) -> New,
    ) {
        let reader: Reader = Arc::new(move |bytes| Ok(Box::new(convert(decode(bytes)?))));
        self.readers
            .entry(name.into())
            .or_default()
            .push((index, reader));
    }

    /// The value, or why it has to be skipped.
    pub fn read(&self, name: &str, bytes: &[u8]) -> Result<(Role, Decoded), String> {
        let mut first_error = None;
        for (index, reader) in self.readers.get(name).into_iter().flatten() {
            match reader(bytes) {
                Ok(value) => return Ok((self.list[*index].role, value)),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Err(match first_error {
            Some(error) => format!(
                "its type has changed ({error:.200}). Add a migration with `migrate_recorded`"
            ),
            None => {
                "this build has no such type. Register it with `record` or `record_event`".into()
            }
        })
    }

    pub fn components(&self) -> impl Iterator<Item = (&TypeName, ComponentId)> {
        self.list.iter().filter_map(|own| match own.role {
            Role::Component { id, .. } => Some((&own.name, id)),
            Role::Event(_) => None,
        })
    }

    /// The values of all the recorded components that an entity has.
    pub fn encode_all(
        &self,
        entity: EntityRef,
    ) -> impl Iterator<Item = Result<(TypeName, Encoded)>> {
        (0..self.list.len()).filter_map(move |index| {
            Some(
                self.encode(index, entity)?
                    .map(|value| (self.list[index].name.clone(), value)),
            )
        })
    }

    pub fn encode(&self, index: usize, entity: EntityRef) -> Option<Result<Encoded>> {
        let Recorded {
            name,
            role: Role::Component { encode, .. },
            ..
        } = &self.list[index]
        else {
            return None;
        };
        Some(encode(entity)?.map_err(|error| RecordingError::Value(name.to_string(), error)))
    }
}

/// Adds a type, and returns its index, unless it or its name is taken.
fn add<T: 'static>(app: &mut App, name: &str, role: Role) -> Option<usize> {
    let (types, type_id) = (edit(app), TypeId::of::<T>());
    match types
        .list
        .iter()
        .find(|own| *own.name == *name || own.type_id == type_id)
    {
        Some(own) if *own.name == *name && own.type_id == type_id => {}
        Some(_) => complain(
            app,
            format!(
                "`{}` is not recorded as {name:?}, since the type or the name is taken. Give each type one name of its own.",
                ShortName::of::<T>()
            ),
        ),
        None => {
            types.covered.insert(type_id);
            types.list.push(Recorded {
                name: name.into(),
                type_id,
                role,
            });
            return Some(types.list.len() - 1);
        }
    }
    None
}

/// A component that a file holds as some other type.
pub(super) trait Stored: Component + Sized {
    type As: Serialize + DeserializeOwned + 'static;
    fn store(&self) -> Self::As;
    fn load(stored: Self::As) -> Self;
}

pub(super) fn register<C: Component + Serialize + DeserializeOwned>(app: &mut App, name: &str) {
    register_with::<C, C>(app, name, |entity| entity.get::<C>().map(encode), |own| own);
}

pub(super) fn register_stored<C: Stored>(app: &mut App, name: &str) {
    register_with(
        app,
        name,
        |entity| Some(encode(&entity.get::<C>()?.store())),
        C::load,
    );
}

fn register_with<C: Component, As: DeserializeOwned + 'static>(
    app: &mut App,
    name: &str,
    encode: fn(EntityRef) -> Option<Result<Encoded, String>>,
    load: fn(As) -> C,
) {
    let role = Role::Component {
        id: app.world_mut().register_component::<C>(),
        encode,
        insert: |value, mut mapper, entity| {
            if let Ok(mut value) = value.downcast::<C>() {
                C::map_entities(&mut value, &mut mapper);
                entity.insert(*value);
            }
        },
    };
    let Some(index) = add::<C>(app, name, role) else {
        return;
    };
    edit(app).add_reader(name, index, load);
    let find = move |changed: Query<Entity, (Changed<C>, Allow<Disabled>)>,
                     mut noted: ResMut<Noted>| {
        changed
            .iter()
            .for_each(|entity| noted.changed.push((entity, index)));
    };
    // Bevy forgets removals after two frames, and a step may be further off.
    let note_removal =
        move |remove: On<Remove, C>, mut noted: ResMut<Noted>, recorder: Option<Res<Recorder>>| {
            if is_recording(recorder) {
                noted.changed.push((remove.entity, index));
            }
        };
    app.init_resource::<Noted>()
        .add_systems(FindChanges, find.ambiguous_with_all())
        .add_observer(note_removal);
}

pub(super) fn register_event<E: Serialize + DeserializeOwned + Clone + Send + Sync + 'static>(
    app: &mut App,
    name: &str,
) {
    let role = Role::Event(|value, world, actor, tick| {
        if let Ok(event) = value.downcast::<E>() {
            world.trigger(ActorEvent {
                actor,
                tick,
                event: *event,
            });
        }
    });
    let Some(index) = add::<E>(app, name, role) else {
        return;
    };
    edit(app).add_reader(name, index, |event: E| event);
    let name = TypeName::from(name);
    let note = move |heard: On<ActorEvent<E>>,
                     mut noted: ResMut<Noted>,
                     recorder: Option<ResMut<Recorder>>,
                     replay: Option<ResMut<InstantReplay>>| {
        let (actor, tick, event) = (heard.actor, heard.tick, &heard.event().event);
        if let Some(mut recorder) = recorder.filter(|recorder| recorder.error().is_none()) {
            match encode(event) {
                Ok(value) => noted.events.push((tick, actor, name.clone(), value)),
                Err(error) => recorder.fail(RecordingError::Value(name.to_string(), error)),
            }
        }
        if let Some(mut replay) = replay {
            let event = ReplayedEvent {
                actor,
                tick,
                event: event.clone(),
            };
            replay.note_event(
                tick,
                Arc::new(move |commands| commands.trigger(event.clone())),
            );
        }
    };
    app.init_resource::<Noted>().add_observer(note);
}

/// Holds a system for each recorded component, which fills [`Noted::changed`].
#[derive(ScheduleLabel, Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct FindChanges;

/// What has happened since the recorder's last step.
#[derive(Resource, Default)]
pub(super) struct Noted {
    /// Each entity with the index of a type that was changed on it, or removed.
    pub changed: Vec<(Entity, usize)>,
    pub any_joint_removed: bool,
    pub events: Vec<(Tick, Option<Entity>, TypeName, Encoded)>,
}

/// Tells the game of the types that it sends to clients, but has not registered.
pub(super) fn report_left_out(world: &World) {
    let (types, registry) = (
        world.resource::<RecordedTypes>(),
        world.resource::<AppTypeRegistry>().read(),
    );
    let rules = world
        .resource::<ReplicationRules>()
        .iter()
        .flat_map(|rule| &rule.components);
    let replicated = rules.filter_map(|rule| {
        let info = world.components().get_info(rule.id)?;
        let reflected = registry
            .get(info.type_id()?)
            .map(|own| own.type_info().type_path().into());
        Some((
            info.type_id()?,
            reflected.unwrap_or_else(|| info.name().to_string()),
        ))
    });
    let sent = world
        .resource::<SentTypes>()
        .0
        .iter()
        .map(|&(id, name)| (id, name.to_string()));
    let left_out: HashMap<_, _> = replicated
        .chain(sent)
        .filter(|(id, _)| !types.covered.contains(id))
        .collect();
    // Without Bevy's `debug` feature, a component has a placeholder for a name.
    let is_named = |name: &&String| !name.starts_with('<');
    let mut names: Vec<_> = left_out
        .values()
        .filter(is_named)
        .map(|name| format!("`{}`", ShortName(name)))
        .collect();
    names.sort();
    if let unnamed @ 1.. = left_out.len() - names.len() {
        names.push(format!("{unnamed} that Bevy's `debug` feature would name"));
    }
    if !names.is_empty() {
        world.resource::<ActorProblems>().report_once(type_name::<Types>(), || {
            format!(
                "these replicated types are left out of recordings and saved worlds: {}. Register each with `record` or `record_event`, or else `skip_recording`.",
                names.join(", ")
            )
        });
    }
}
