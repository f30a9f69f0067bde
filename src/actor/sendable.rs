//! Encodes a game's value only if another peer can read it, and otherwise tells the game why not.

use std::any::type_name;

use bevy::prelude::*;
use serde::{Serialize, de::DeserializeOwned};

use crate::core::problems::ActorProblems;
use crate::wire::codec::{self, Value};
use crate::wire::described::{self, Attribute};
use bevy::prelude::{App, Resource};
use std::any::TypeId;

/// The value's type is at fault, and the game has been told.
pub(crate) struct Unreadable;

/// `None` if the value is too large. Bytes that equal the `last` ones are not checked again.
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
    let found = described::attributes(value);
    if bytes.is_none() && found.is_empty() {
        return Ok(None);
    }
    problems.report_once(type_name::<T>(), || explain(ShortName::of::<T>(), &found));
    Err(Unreadable)
}

fn explain(name: ShortName, found: &[(&str, Attribute)]) -> String {
    if found.is_empty() {
        return format!(
            "`{name}` is not sent, because serde cannot read back what it writes. Make it read and write the same \
             fields: replace `skip_serializing` or `skip_deserializing` with `skip`, and check any code of your own."
        );
    }
    let uses = found.iter().map(|&(owner, attribute)| {
        let (attribute, remedy) = match attribute {
            Attribute::Tag => ("`tag`", "remove it"),
            Attribute::TagAndContent => ("`tag` and `content`", "remove both"),
            Attribute::Untagged => ("`untagged`", "remove it"),
            Attribute::Flatten => ("`flatten`", "remove it, and keep the field nested"),
            Attribute::SkipSerializingIf => ("`skip_serializing_if`", "remove it"),
        };
        let owner = ShortName(owner);
        format!("`{owner}` uses serde's {attribute}: {remedy}. ")
    });
    format!(
        "`{name}` is not sent, because values travel without field names or types. {}\
         If a file format needs that, send a plain copy of the type instead.",
        String::from_iter(uses)
    )
}

/// The types that the crate sends for the game, outside replicon's rules, each with its name.
#[derive(Resource, Default)]
pub(crate) struct SentTypes(pub Vec<(TypeId, &'static str)>);

pub(crate) fn note_type<T: 'static>(app: &mut App) {
    let mut sent = app.world_mut().get_resource_or_init::<SentTypes>();
    sent.0.push((TypeId::of::<T>(), type_name::<T>()));
}
