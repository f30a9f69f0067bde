//! Registers the types that recordings and saved worlds hold.

use std::{any::TypeId, sync::Arc};

use bevy::ecs::{entity_disabling::Disabled, schedule::ScheduleLabel};
use bevy::prelude::*;
use bevy_replicon::prelude::AppRuleExt;
use bevy_replicon::shared::replication::registry::receive_fns::MutWrite;
use serde::{Serialize, de::DeserializeOwned};

use super::format::segment::{Encoded, MAX_NAME, TypeName};
use super::format::types::{ComponentFns, Recorded, RecordedTypes, Role, Types};
use super::instant::replay::{InstantReplay, ReplayedEvent};
use super::write::recorder::{Recorder, is_recording};
use super::{error::RecordingError, format::cbor::write::encode};
use crate::actor::replication::events::ActorEvent;
use crate::core::{problems::ActorProblems, sealed::Sealed, time::clock::Tick};
use crate::simulation::control::{ControlledBy, HasController, LocallyControlled};
use crate::simulation::input::components::{ActorInput, checked};

/// The names that begin with this are the crate's.
const RESERVED: &str = "actors/";

impl RecordingAppExt for App {}

/// Registers the game's types for recordings and saved worlds.
///
/// A name stands for its type in every file, so never change it. It has 1 to 128 bytes, and does not
/// begin with `actors/`. A value takes up to 1 MiB, and has up to 2,048 levels.
pub trait RecordingAppExt: Sealed {
    /// Records this component on every replicated entity. Entities marked `#[entities]` are translated.
    ///
    /// The component need not replicate: a visibility filter is saved this way too.
    fn record<C: Component + Serialize + DeserializeOwned>(&mut self, name: &str) -> &mut Self {
        if is_allowed(self.app(), name) {
            register::<C>(self.app(), name);
        }
        self
    }

    /// Replicon's `replicate`, and then [`record`](Self::record).
    fn replicate_and_record<C>(&mut self, name: &str) -> &mut Self
    where
        C: Component<Mutability: MutWrite<C>> + Serialize + DeserializeOwned,
    {
        self.app().replicate::<C>();
        self.record::<C>(name)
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

    /// Adds a migration: a value stored under `name` that does not decode as a `New` is read as an `Old`, and
    /// converted. Register `New` first, under that name or another.
    fn migrate_recorded<Old: DeserializeOwned + 'static, New: 'static>(
        &mut self,
        name: &str,
        convert: fn(Old) -> New,
    ) -> &mut Self {
        let app = self.app();
        let new = (edit(app).recorded()).find(|own| own.type_id == TypeId::of::<New>());
        match new.map(|own| own.role) {
            Some(role) => edit(app).add_reader(name, role, convert),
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

    /// Says that this replicated type, input or visibility filter is left out on purpose. A world
    /// that has it can then be saved.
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
    let types = app.world_mut().get_resource_or_init::<RecordedTypes>();
    Arc::make_mut(&mut types.into_inner().0)
}

/// Reserves `name` for `T`. Returns false if either is taken, and reports that unless this exact pair is registered.
fn claim<T: 'static>(app: &mut App, name: &str) -> bool {
    let type_id = TypeId::of::<T>();
    let taken = (edit(app).recorded()).find(|own| *own.name == *name || own.type_id == type_id);
    match taken.map(|own| *own.name == *name && own.type_id == type_id) {
        Some(true) => {}
        Some(false) => complain(
            app,
            format!(
                "`{}` is not recorded as {name:?}, since the type or the name is taken. Give each type one name of its own.",
                ShortName::of::<T>()
            ),
        ),
        None => {
            edit(app).covered.insert(type_id);
            return true;
        }
    }
    false
}

/// A component that a file holds as some other type.
pub(super) trait Stored: Component + Sized {
    type As: Serialize + DeserializeOwned + 'static;
    fn store(&self) -> Self::As;
    fn load(stored: Self::As) -> Self;
}

/// How a `C` is written, and made from the `As` that is read.
struct Form<C, As>(fn(&C) -> Result<Encoded, String>, fn(As) -> C);

impl<C: Serialize> Form<C, C> {
    const PLAIN: Self = Self(encode, |own| own);
}

impl<C: Stored> Form<C, C::As> {
    const STORED: Self = Self(|own| encode(&own.store()), C::load);
}

/// Makes a capture of an entity also include the entity that `find` returns for it.
pub(crate) fn save_along(app: &mut App, find: fn(&World, Entity) -> Option<Entity>) {
    let types = app.world_mut().get_resource_or_init::<RecordedTypes>();
    Arc::make_mut(&mut types.into_inner().0)
        .saved_along
        .push(find);
}

pub(crate) fn register<C: Component + Serialize + DeserializeOwned>(app: &mut App, name: &str) {
    register_as(app, name, Form::<C, C>::PLAIN);
}

pub(super) fn register_stored<C: Stored>(app: &mut App, name: &str) {
    register_as(app, name, Form::<C, C::As>::STORED);
}

fn register_as<C: Component, As: DeserializeOwned + 'static>(
    app: &mut App,
    name: &str,
    Form(write, load): Form<C, As>,
) {
    if !claim::<C>(app, name) {
        return;
    }
    let index = edit(app).list.len();
    add_component(app, name, false, move |own| own.get().map(write), load);
    edit(app).list[index].value_writer = Some(Arc::new(move |own| write(own.downcast_ref()?).ok()));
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

fn add_component<C: Component, As: DeserializeOwned + 'static>(
    app: &mut App,
    name: &str,
    is_input: bool,
    write: impl Fn(EntityRef) -> Option<Result<Encoded, String>> + Send + Sync + 'static,
    load: fn(As) -> C,
) {
    let id = app.world_mut().register_component::<C>();
    let role = Role::Component(ComponentFns::new::<C>(id, is_input));
    edit(app).add_reader(name, role, load);
    edit(app).list.push(Recorded {
        name: name.into(),
        type_id: TypeId::of::<C>(),
        role,
        writer: Some(Arc::new(write)),
        value_writer: None,
    });
}

/// Includes an input in saved worlds, so that a restored bot keeps its last input. The game gives an input no name, so
/// its type's name is used.
pub(crate) fn register_input<I: ActorInput>(app: &mut App) {
    register_input_as(app, Form::<I, I>::PLAIN);
}

pub(super) fn register_stored_input<I: ActorInput + Stored>(app: &mut App) {
    register_input_as(app, Form::<I, I::As>::STORED);
}

fn register_input_as<I: ActorInput, As: DeserializeOwned + 'static>(
    app: &mut App,
    Form(write, load): Form<I, As>,
) {
    let list = &edit(app).list;
    if list.iter().any(|own| own.type_id == TypeId::of::<I>()) {
        return;
    }
    let mut name = format!("{RESERVED}input/{}", ShortName::of::<I>());
    name.truncate(name.floor_char_boundary(MAX_NAME / 2));
    while list.iter().any(|own| *own.name == name) {
        name.push('+');
    }
    let write = move |entity: EntityRef| {
        let mut input = checked(entity.get::<I>()?.clone()).unwrap_or_default();
        // Nobody will control the restored actor, so its player's keys must not stay down.
        if entity.contains::<ControlledBy>()
            || entity.contains::<HasController>()
            || entity.contains::<LocallyControlled>()
        {
            input.release();
        }
        Some(write(&input))
    };
    add_component(app, &name, true, write, load);
}

pub(super) fn register_event<E: Serialize + DeserializeOwned + Clone + Send + Sync + 'static>(
    app: &mut App,
    name: &str,
) {
    if !claim::<E>(app, name) {
        return;
    }
    let role = Role::Event(|value, world, actor, tick| {
        if let Ok(event) = value.downcast::<E>() {
            world.trigger(ActorEvent {
                actor,
                tick,
                event: *event,
            });
        }
    });
    edit(app).add_reader(name, role, |event: E| event);
    let name = TypeName::from(name);
    edit(app).list.push(Recorded {
        name: name.clone(),
        type_id: TypeId::of::<E>(),
        role,
        writer: None,
        value_writer: None,
    });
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
pub(crate) struct Noted {
    /// Each entity with the index of a type that was changed on it, or removed.
    pub changed: Vec<(Entity, usize)>,
    pub any_joint_removed: bool,
    pub events: Vec<(Tick, Option<Entity>, TypeName, Encoded)>,
}
