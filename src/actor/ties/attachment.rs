//! Actors that move with another: attached to it, or welded into its body.
//!
//! Server commands and received records only set an [`Attachment`]. The same systems then update
//! the hierarchy and the bodies to match it on every peer.

use std::{sync::Arc, time::Duration};

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

/// How long a parent or a socket may be missing before that is reported.
pub(crate) const MISSING_TIMEOUT: Duration = Duration::from_secs(5);

/// Where an actor ends up when it is attached.
#[derive(Reflect, Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AttachPose {
    /// The actor stays where it is in the world.
    #[default]
    KeepWorld,
    /// The actor moves onto the parent or socket, and keeps its size.
    Snap,
}

/// Present, on every peer, on an actor that was attached or welded. Its `Transform` is relative to
/// its socket, or else to its parent.
#[derive(Component, Debug, Clone)]
pub struct Attachment {
    pub(crate) parent: Entity,
    pub(crate) socket: Option<Arc<str>>,
    pub(crate) welded: bool,
    /// The entity that the actor was last made a child of: the socket, or else the parent.
    pub(crate) mount: Option<Entity>,
    /// Where the actor was last seen in the `Children` of `mount`.
    pub(crate) slot: usize,
    /// Whether `mount` has changed since the last physics step.
    pub(crate) is_landing: bool,
    /// How long the socket has been missing.
    pub(crate) waited: Duration,
    /// The body type to restore when the actor is detached.
    pub(crate) own_body: Option<RigidBody>,
    /// The collider's original mass, saved while a weld folds the body's added mass into it.
    pub(crate) own_mass: Option<ColliderMassProperties>,
    /// Whether the attachment inserted `RigidBodyDisabled`, and so must remove it.
    pub(crate) disabled: bool,
}

impl Attachment {
    /// The actor that carries this one.
    pub fn parent(&self) -> Entity {
        self.parent
    }

    /// The name of the socket, whether or not this peer has it yet.
    pub fn socket(&self) -> Option<&str> {
        self.socket.as_deref()
    }

    /// The parent, the socket, and whether the actor is welded. The other fields follow from those and its body.
    pub(crate) fn tie(&self) -> (Entity, Option<&str>, bool) {
        let Self {
            parent,
            socket,
            welded,
            mount: _,
            slot: _,
            is_landing: _,
            waited: _,
            own_body: _,
            own_mass: _,
            disabled: _,
        } = self;
        (*parent, socket.as_deref(), *welded)
    }

    pub(crate) fn own_body(&self) -> Option<RigidBody> {
        self.own_body
    }

    /// Whether the actor is a part of its parent's rigid body.
    pub fn is_welded(&self) -> bool {
        self.welded
    }
}

/// Marks a client's actor whose parent has not arrived, so that its place is unknown.
///
/// Until the parent does arrive, the actor is parked 100 km below the client's origin. An actor that was already drawn
/// first stays where it was for 1.5 s, in case the record that detaches it is still on its way.
#[derive(Component, Debug, Default)]
pub struct AwaitingParent {
    pub(crate) since: Duration,
}
