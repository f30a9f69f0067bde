//! What a server and an offline game both do: command actors, gather their movement, and rewind it.

pub(crate) mod attach;
pub(crate) mod bodies;
pub(crate) mod commands;
pub(crate) mod evidence;
pub(crate) mod gather;
pub(crate) mod lend;
pub(crate) mod masses;
pub(crate) mod momentum;
pub(crate) mod requests;
pub(crate) mod rewind;
pub(crate) mod time;
