//! The types that files hold, each under a stable name, and the ways to write and read them.

use std::any::{Any, TypeId};
use std::{fmt, sync::Arc};

use bevy::ecs::{component::ComponentId, entity::EntityMapper};
use bevy::platform::collections::{HashMap, HashSet};
use bevy::prelude::*;
use bevy_replicon::shared::replication::deferred_entity::DeferredEntity;
use serde::de::DeserializeOwned;

use super::cbor::read::{Reading, decode};
use super::segment::{Encoded, TypeName, What};
use crate::actor::replication::translate::MapWith;
use crate::core::time::clock::Tick;
use crate::recording::error::{RecordingError, Result};

type Reader = Arc<dyn Fn(&[u8], &mut Reading) -> Result<Box<dyn Any>, String> + Send + Sync>;
type Writer = Arc<dyn Fn(EntityRef) -> Option<Result<Encoded, String>> + Send + Sync>;

type ValueWriter = Arc<dyn Fn(&dyn Any) -> Option<Encoded> + Send + Sync>;

#[derive(Clone, Copy)]
pub(crate) enum Role {
    Component(ComponentFns),
    Event(fn(Box<dyn Any>, &mut World, Option<Entity>, Tick)),
}

#[derive(Clone, Copy)]
pub(crate) struct ComponentFns {
    pub id: ComponentId,
    /// Whether the component is an input that the game has not registered with `record`. Only saved worlds hold those.
    pub is_input: bool,
    map: fn(&mut dyn Any, &mut dyn EntityMapper),
    insert: fn(Box<dyn Any>, &mut DeferredEntity),
}

impl ComponentFns {
    pub fn new<C: Component>(id: ComponentId, is_input: bool) -> Self {
        Self {
            id,
            is_input,
            map: |value, mut mapper| {
                if let Some(value) = value.downcast_mut::<C>() {
                    C::map_entities(value, &mut mapper);
                }
            },
            insert: |value, entity| {
                if let Ok(value) = value.downcast::<C>() {
                    entity.insert(*value);
                }
            },
        }
    }
}

/// A value that has been read, of the type that its [`Role`] is for.
pub(crate) struct Decoded(pub Role, pub Box<dyn Any>);

impl Decoded {
    pub fn into_component(self) -> Option<DecodedComponent> {
        match self {
            Self(Role::Component(fns), value) => Some(DecodedComponent { fns, value }),
            _ => None,
        }
    }
}

pub(crate) struct DecodedComponent {
    pub fns: ComponentFns,
    value: Box<dyn Any>,
}

impl DecodedComponent {
    pub fn map_entities(&mut self, map: impl FnMut(Entity) -> Entity) {
        (self.fns.map)(&mut *self.value, &mut MapWith(map));
    }

    pub fn insert(self, entity: &mut DeferredEntity) {
        (self.fns.insert)(self.value, entity);
    }
}

/// Why a value in a file was not read.
#[derive(Debug)]
pub(crate) enum Unread {
    UnknownType,
    /// The value fits no type that is registered under its name, for this reason.
    Mismatch(String),
}

impl fmt::Display for Unread {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::UnknownType => out.write_str(
                "this build has no such type. Register it with `record` or `record_event`",
            ),
            Self::Mismatch(cause) => write!(
                out,
                "its type has changed ({cause:.200}). Add a migration with `migrate_recorded`"
            ),
        }
    }
}

/// The types of one file that have been skipped, so that each is reported once.
#[derive(Default)]
pub(crate) struct Skipped(HashSet<TypeName>);

impl Skipped {
    const MOST_REPORTED: usize = 32;

    /// The warning for a skipped type. `None` if that type, or too many others, have been reported already.
    pub fn note(&mut self, name: &TypeName, cause: &Unread) -> Option<String> {
        let is_new = self.0.len() < Self::MOST_REPORTED && self.0.insert(name.clone());
        is_new.then(|| format!("{name:?} in the file is skipped, since {cause}."))
    }
}

#[derive(Clone)]
pub(crate) struct Recorded {
    pub name: TypeName,
    pub type_id: TypeId,
    pub role: Role,
    /// `None` for an event.
    pub writer: Option<Writer>,
    /// Writes a value that is on no entity yet. `None` for an event or an input.
    pub value_writer: Option<ValueWriter>,
}

impl Recorded {
    /// `None` for an event.
    fn component(&self) -> Option<ComponentId> {
        match self.role {
            Role::Component(fns) => Some(fns.id),
            Role::Event(_) => None,
        }
    }

    pub fn is_input(&self) -> bool {
        matches!(self.role, Role::Component(fns) if fns.is_input)
    }

    /// Encodes this component as a `What::Set`, if the entity has it.
    pub fn encode(&self, entity: EntityRef) -> Option<Result<What>> {
        Some(match self.writer.as_ref()?(entity)? {
            Ok(value) => Ok(What::Set(self.name.clone(), value)),
            Err(cause) => Err(RecordingError::Value(self.name.to_string(), cause)),
        })
    }
}

#[derive(Clone, Default)]
pub(crate) struct Types {
    /// Functions that each give another entity to save along with a given one, such as the actor that it holds.
    pub saved_along: Vec<fn(&World, Entity) -> Option<Entity>>,
    pub list: Vec<Recorded>,
    /// For each name in a file, its decoders (the type's own and any migrations), each with the `Role` of its result.
    readers: HashMap<TypeName, Vec<(Role, Reader)>>,
    /// The types that are recorded, or left out on purpose.
    pub covered: HashSet<TypeId>,
}

/// The registered `Types`, in an `Arc` so that they can be read while the world is changed.
#[derive(Resource, Clone, Default, Deref)]
pub(crate) struct RecordedTypes(pub Arc<Types>);

impl Types {
    pub fn add_reader<Old: DeserializeOwned + 'static, New: 'static>(
        &mut self,
        name: &str,
        role: Role,
        convert: fn(Old) -> New,
    ) {
        let reader: Reader =
            Arc::new(move |bytes, reading| Ok(Box::new(convert(decode(bytes, reading)?))));
        let readers = self.readers.entry(name.into()).or_default();
        readers.push((role, reader));
    }

    /// Decodes a value with the first reader that fits. A migration that fits exactly is preferred to a type that would
    /// fill new fields with defaults. The outer `Result` fails if the values take too much memory.
    pub fn read(
        &self,
        name: &str,
        bytes: &[u8],
        reading: &mut Reading,
    ) -> Result<Result<Decoded, Unread>> {
        let (before, mut best) = (*reading, Err(Unread::UnknownType));
        for (role, reader) in self.readers.get(name).into_iter().flatten() {
            let mut attempt = before;
            attempt.has_grown = false;
            match (reader(bytes, &mut attempt), &best) {
                _ if attempt.is_full() => return Err(RecordingError::TOO_MUCH_MEMORY),
                (Ok(value), _) if best.is_err() || !attempt.has_grown => {
                    (best, *reading) = (Ok(Decoded(*role, value)), attempt);
                    if !attempt.has_grown {
                        break;
                    }
                }
                (Err(cause), Err(Unread::UnknownType)) => best = Err(Unread::Mismatch(cause)),
                _ => {}
            }
        }
        Ok(best)
    }

    /// Encodes a decoded component again. Returns its type's index in `list`, and the `What::Set`.
    pub fn encode_again(&self, component: &DecodedComponent) -> Option<(usize, What)> {
        let type_id = (*component.value).type_id();
        let mut all = self.list.iter().enumerate();
        let (index, own) = all.find(|(_, own)| own.type_id == type_id && !own.is_input())?;
        let bytes = own.value_writer.as_ref()?(&*component.value)?;
        Some((index, What::Set(own.name.clone(), bytes)))
    }

    /// The components that a value of this name may become.
    pub fn components_named(&self, name: &str) -> impl Iterator<Item = ComponentFns> {
        let readers = self.readers.get(name).into_iter().flatten();
        readers.filter_map(|(role, _)| match role {
            Role::Component(fns) => Some(*fns),
            Role::Event(_) => None,
        })
    }

    /// The types that recordings hold. A saved world also holds inputs.
    pub fn recorded(&self) -> impl Iterator<Item = &Recorded> {
        self.list.iter().filter(|own| !own.is_input())
    }

    pub fn saved(&self) -> impl Iterator<Item = &Recorded> {
        let is_saved = |own: &&Recorded| !(own.is_input() && self.covered.contains(&own.type_id));
        self.list.iter().filter(is_saved)
    }

    /// Whether the entity has a component that a saved world holds.
    pub fn saves_any_of(&self, entity: EntityRef) -> bool {
        let mut components = self.saved().filter_map(Recorded::component);
        components.any(|id| entity.contains_id(id))
    }

    /// The entity of each recorded resource that the world has or once had.
    pub fn resources(&self, world: &World) -> impl Iterator<Item = Entity> {
        (self.recorded()).filter_map(|own| world.resource_entities().get(own.component()?))
    }
}
