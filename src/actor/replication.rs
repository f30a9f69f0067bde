//! The components, values and events of an actor that replicon or a snapshot carries.

pub(crate) mod events;
pub(crate) mod export;
pub(crate) mod exported;
pub(crate) mod extra_values;
pub(crate) mod mentions;
pub(crate) mod protocol;
pub(crate) mod quiet;
pub(crate) mod rules;
pub(crate) mod sendable;
pub(crate) mod spawn;
pub(crate) mod switches;
pub(crate) mod translate;
