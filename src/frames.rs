//! Actors that move with another: attached to it, or welded into its body.
//!
//! Commands on the server and records on a client both only state an [`Attachment`]. The same
//! systems then bring the hierarchy and the bodies in line with it on every peer.

pub(crate) mod commands;
mod motion;
mod parented;
pub(crate) mod seat;

use std::{sync::Arc, time::Duration};

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use crate::{ActorSystems, actor::moved::FindMoved, settings::CheckSettings};

/// How long a parent or a socket may be missing before that is reported.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<parented::Locals>()
        .add_observer(seat::rescue)
        .add_observer(parented::refuse_cycle)
        .add_systems(
            FixedPreUpdate,
            (seat::keep_seated, parented::free_simulated)
                .chain()
                .in_set(Seat),
        )
        .add_systems(
            PostUpdate,
            seat::keep_seated.after(CheckSettings).before(FindMoved),
        )
        .add_systems(
            FixedUpdate,
            (
                parented::save_locals
                    .after(ActorSystems::Correct)
                    .before(PhysicsSet::StepSimulation),
                parented::restore_locals
                    .in_set(PhysicsSet::Writeback)
                    .after(bevy_rapier3d::plugin::systems::writeback_rigid_bodies),
            ),
        );
}

#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Seat;

/// Where an actor ends up when it is attached.
#[derive(Reflect, Debug, Clone, Copy, Default, PartialEq, Eq)]
#[type_path = "bevy_replicon_actors::frames"]
#[non_exhaustive]
pub enum AttachPose {
    /// It stays where it is in the world.
    #[default]
    KeepWorld,
    /// It moves onto the parent or socket, and keeps its size.
    Snap,
}

/// Present, on every peer, on an actor that was attached or welded. Its `Transform` is relative to
/// its socket, or else to its parent.
#[derive(Component, Debug, Clone)]
pub struct Attachment {
    pub(crate) parent: Entity,
    pub(crate) socket: Option<Arc<str>>,
    pub(crate) welded: bool,
    /// The entity that it was last made a child of.
    seat: Option<Entity>,
    /// How long its socket has been missing.
    waited: Duration,
    /// The body that it gets back when it is let go.
    own_body: Option<RigidBody>,
    /// Its collider's own mass, while that stands in for the whole body's.
    own_mass: Option<ColliderMassProperties>,
    disabled: bool,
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

    pub(crate) fn has_own_body(&self) -> bool {
        self.own_body.is_some()
    }

    /// Whether it is a part of its parent's rigid body.
    pub fn is_welded(&self) -> bool {
        self.welded
    }
}

/// Marks a client's actor whose parent has not arrived, so that its place is unknown.
///
/// Until the parent does arrive, the actor waits out of sight, 100 km below the client's origin.
#[derive(Component, Debug, Default)]
pub struct AwaitingParent {
    pub(crate) since: Duration,
}
