//! Replicon's `Remote` marker, for code that every peer shares.

#[cfg(feature = "client")]
pub(crate) use bevy_replicon::prelude::Remote;

/// A placeholder: replicon defines `Remote` only with its `client` feature, and without that no entity is remote.
#[cfg(not(feature = "client"))]
#[derive(bevy::prelude::Component)]
pub(crate) struct Remote;
