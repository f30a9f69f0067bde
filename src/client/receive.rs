//! Decodes snapshots, plans how each proxy follows them, and routes each new state.

pub(crate) mod decode;
pub(crate) mod relay;
pub(crate) mod reparent;
pub(crate) mod requests;
pub(crate) mod route;
pub(crate) mod walls;
