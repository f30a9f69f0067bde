//! Encodes a game's value only if another peer can read it, and otherwise tells the game why not.

use std::any::type_name;

use bevy::prelude::*;
use serde::{Serialize, de::DeserializeOwned};

use crate::core::problems::ActorProblems;
use crate::wire::codec::{self, Value};
use bevy::prelude::{App, Resource};
use std::any::TypeId;

/// Serde cannot read back what it writes for the value's type. The problem has been reported to the game.
pub(crate) struct Unreadable;

/// Returns `Ok(None)` if the value is too large. Bytes that equal the `last` ones are not test-decoded again.
pub(crate) fn encode<T: Serialize + DeserializeOwned>(
    value: &T,
    last: Option<&[u8]>,
    problems: &ActorProblems,
) -> Result<Option<Value>, Unreadable> {
    let bytes = codec::encode(value);
    let is_sound = |bytes: &[u8]| last == Some(bytes) || codec::read_back(value, bytes).is_some();
    if bytes.as_deref().is_some_and(is_sound) {
        return Ok(bytes);
    }
    if codec::is_too_large(value) {
        return Ok(None);
    }
    problems.report_once(type_name::<T>(), || {
        format!(
            "`{}` is not sent, because serde cannot read back what it writes. Values travel without field names or \
             types, so remove any `tag`, `content`, `untagged`, `flatten` or `skip_serializing_if` from it and from the \
             types in it, replace `skip_serializing` or `skip_deserializing` with `skip`, and check any serde code of \
             your own. If a file format needs those, send a plain copy of the type instead.",
            ShortName::of::<T>()
        )
    });
    Err(Unreadable)
}

/// The types that the crate sends for the game, outside replicon's rules, each with its name.
#[derive(Resource, Default)]
pub(crate) struct SentTypes(pub Vec<(TypeId, &'static str)>);

pub(crate) fn note_type<T: 'static>(app: &mut App) {
    let mut sent = app.world_mut().get_resource_or_init::<SentTypes>();
    sent.0.push((TypeId::of::<T>(), type_name::<T>()));
}
