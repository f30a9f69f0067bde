//! Replicon's `Remote` marker, for code that every peer shares.

#[cfg(feature = "client")]
pub(crate) use bevy_replicon::prelude::Remote;

/// Replicon has this only with its `client` feature. Without that, no entity is remote.
#[cfg(not(feature = "client"))]
#[derive(bevy::prelude::Component)]
pub(crate) struct Remote;
