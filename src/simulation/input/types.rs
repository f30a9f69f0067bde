//! Type-erased operations on encoded inputs.

use std::any::type_name;

use bevy::{ecs::entity::EntityHashMap, prelude::*};

use super::components::{ActorInput, checked, without_presses};
use crate::actor::replication::translate::translated;
use crate::wire::{codec, extra_values::ExtraValues, extra_values::Key};

type Rewrite = fn(&[u8], bool, Option<&EntityHashMap<Entity>>) -> Option<codec::Value>;

pub(crate) struct InputType {
    pub key: Key,
    /// Whether the server relays this input to other clients, presses included.
    pub is_relayed: bool,
    /// The keys of the `MovementRules` types that read this input.
    pub readers: Vec<Key>,
    /// Whether a change between two encoded values is large enough to be sent and relayed urgently.
    pub is_abrupt: fn(&[u8], &[u8]) -> bool,
    /// Validates a value, keeps or clears its presses, and translates its entities.
    rewrite: Rewrite,
    /// The type's name, if an actor's component differs from the encoded value in more than its presses.
    differs: fn(EntityRef, &[u8]) -> Option<&'static str>,
}

#[derive(Resource, Default)]
pub(crate) struct InputTypes(Vec<InputType>);

impl InputTypes {
    pub fn add<I: ActorInput>(&mut self, key: Key) {
        self.0.push(InputType {
            key,
            is_relayed: false,
            readers: Vec::new(),
            is_abrupt: |_, _| true,
            rewrite: |bytes, with_presses, map| {
                let input = checked(codec::decode::<I>(bytes)?)?;
                let input = if with_presses {
                    input
                } else {
                    without_presses(input)
                };
                codec::encode(&match map {
                    Some(map) => translated(input, map),
                    None => input,
                })
            },
            differs: |actor, bytes| {
                let held = |input: I| codec::encode(&without_presses(input));
                let sent = held(checked(codec::decode::<I>(bytes)?)?);
                (held(actor.get::<I>()?.clone()) != sent).then(type_name::<I>)
            },
        });
    }

    pub fn get_mut(&mut self, key: Key) -> Option<&mut InputType> {
        self.0.iter_mut().find(|own| own.key == key)
    }

    pub fn iter(&self) -> impl Iterator<Item = &InputType> {
        self.0.iter()
    }

    /// The name of an input that moves the actor, and that no longer has the value that `arrived`.
    pub fn overwritten(&self, actor: EntityRef, arrived: &ExtraValues) -> Option<&'static str> {
        let mut moving = (self.0.iter()).filter(|own| own.is_relayed || !own.readers.is_empty());
        moving.find_map(|own| (own.differs)(actor, arrived.get(own.key)?))
    }

    /// Whether any input differs, and if so whether abruptly.
    pub fn change(&self, before: &ExtraValues, now: &ExtraValues) -> Option<Change> {
        let change = |own: &InputType| match (before.get(own.key), now.get(own.key)) {
            (before, now) if before == now => None,
            (Some(before), Some(now)) if !(own.is_abrupt)(before, now) => Some(Change::Gradual),
            _ => Some(Change::Abrupt),
        };
        self.0.iter().filter_map(change).max()
    }

    /// The valid inputs among `values`. For each input type, `presses` returns whether to keep its presses, or `None`
    /// to leave the type out.
    pub fn select(
        &self,
        values: &ExtraValues,
        map: Option<&EntityHashMap<Entity>>,
        presses: impl Fn(&InputType) -> Option<bool>,
    ) -> ExtraValues {
        let mut selected = ExtraValues::default();
        for own in &self.0 {
            if let Some((bytes, presses)) = values.get(own.key).zip(presses(own)) {
                selected.set(own.key, (own.rewrite)(bytes, presses, map).as_deref());
            }
        }
        selected
    }
}

/// How an input differs from the one before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Change {
    /// A change so small that the previous input is nearly as good, such as mouse movement.
    Gradual,
    Abrupt,
}
