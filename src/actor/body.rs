//! The description of an actor's body, which the authority reads from Rapier's components and other peers build from.

use std::hash::BuildHasher;

use bevy::{platform::hash::FixedHasher, prelude::*};
use serde::{Deserialize, Serialize};

use crate::core::time::clock::Tick;
use crate::physics::description::properties::{Properties, are_valid};
use crate::physics::description::{piece::Piece, shape::Shape};
use crate::wire::bodies::{MAX_PIECE, PIECES};

/// Keeps an actor's body from replicating, so that each peer builds its own.
///
/// On the server it keeps the body from every client. On a client it keeps that client's own. For all actors, call
/// `app.register_required_components::<NetActor, LocalBody>()`.
#[derive(Component, Reflect, Debug, Clone, Copy, Default)]
#[reflect(Component)]
#[type_path = "bevy_replicon_actors::body"]
pub struct LocalBody;

/// What Rapier reads on an actor's own entity, and which of its child colliders are switched off.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Description {
    /// A `Shape`. `None` if the actor has no `Collider`, or is a character, whose capsule follows from its settings.
    pub shape: Option<Piece>,
    /// `Properties`. `None` if the body is not described, in which case `shape` means nothing either.
    pub properties: Option<Piece>,
    /// A list of [`PartOff`]. `None` until a child collider is first switched off.
    pub parts_off: Option<Piece>,
}

/// A child collider that has `ColliderDisabled`, as another peer can recognize it.
#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
pub(crate) struct PartOff {
    /// The collider's `shape_key`.
    pub shape: u16,
    /// A point that is fixed to the collider, relative to the actor.
    pub at: Vec3,
    /// The collider's place among the actor's colliders of that shape, and how many of those there are.
    pub rank: u16,
    pub count: u16,
}

impl Description {
    pub fn from_pieces([shape, properties, parts_off]: [Option<Piece>; PIECES]) -> Self {
        Self {
            shape,
            properties,
            parts_off,
        }
    }

    pub fn pieces(&self) -> [Option<&Piece>; PIECES] {
        [&self.shape, &self.properties, &self.parts_off].map(Option::as_ref)
    }

    /// The part that holds for an actor with [`LocalBody`].
    pub fn switches_only(&self) -> Self {
        Self::from_pieces([None, None, self.parts_off.clone()])
    }

    /// A hash of the shape and the properties, which means nothing to another peer.
    pub fn body_hash(&self) -> u64 {
        FixedHasher.hash_one((&self.shape, &self.properties))
    }

    /// The properties, or none if they are malformed.
    pub fn decoded(&self) -> Properties {
        let properties = self
            .properties
            .as_ref()
            .and_then(Piece::decode::<Properties>);
        properties.filter(|all| are_valid(all)).unwrap_or_default()
    }

    /// Whether every piece is well formed, and can be given to Rapier.
    pub fn is_valid(&self) -> bool {
        let are_properties =
            |own: &Piece| own.decode().is_some_and(|all: Properties| are_valid(&all));
        let is_small = |own: &Piece| own.bytes().len() <= MAX_PIECE;
        self.pieces().into_iter().flatten().all(is_small)
            && (self.shape.iter()).all(|own| own.is_local() || own.collider().is_some())
            && self.properties.iter().all(are_properties)
            && (self.parts_off.iter()).all(|own| own.decode::<Vec<PartOff>>().is_some())
    }

    pub fn to_stored(&self) -> StoredBody {
        StoredBody {
            shape: self.shape.as_ref().and_then(Piece::decode),
            properties: self.properties.as_ref().and_then(Piece::decode),
            parts_off: self.parts_off.as_ref().and_then(Piece::decode),
        }
    }
}

/// A [`Description`] as files hold it. It is checked when it is built.
#[derive(Serialize, Deserialize, Debug, Clone, Default, PartialEq)]
pub(crate) struct StoredBody {
    shape: Option<Shape>,
    properties: Option<Properties>,
    parts_off: Option<Vec<PartOff>>,
}

impl From<StoredBody> for Description {
    fn from(stored: StoredBody) -> Self {
        Self {
            shape: stored.shape.as_ref().map(Piece::new),
            properties: stored.properties.as_ref().map(Piece::new),
            parts_off: stored.parts_off.as_ref().map(Piece::new),
        }
    }
}

/// An actor's [`Description`]: on the authority its own, and on any other peer the authority's.
#[derive(Component, Debug, Default)]
// A clone of the entity is another actor, whose body is read afresh. Sparse, like `Gathered`.
#[component(clone_behavior = Ignore, storage = "SparseSet")]
pub(crate) struct Described {
    pub now: Description,
    /// Whether `now` differs from the body that the actor was spawned with on the authority.
    pub is_edited: bool,
    /// On the authority: the first tick that is simulated with `now`.
    pub since: Tick,
    /// On the authority: the `body_hash` of the body that the actor was spawned with.
    pub first: Option<u64>,
}

impl Described {
    pub fn new(now: Description) -> Self {
        Self { now, ..default() }
    }
}

/// Triggered on the authority when what other peers may know of an actor's [`Described`] has changed.
#[derive(Event)]
pub(crate) struct Redescribed(pub Entity);

/// Gives an actor that was just loaded the body that it was stored with.
#[derive(Event)]
pub(crate) struct LoadBody(pub Entity, pub Description);
