//! The life of a proxy, a client's copy of an actor, from its spawn to its despawn.

pub(crate) mod adopt;
pub(crate) mod despawn;
pub(crate) mod events;
pub(crate) mod joints;
pub(crate) mod level;
pub(crate) mod names;
pub(crate) mod predicted_spawn;
pub(crate) mod stand_ins;
