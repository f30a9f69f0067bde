//! One encoded piece of a body's description, which any number of actors can share.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use bevy_rapier3d::prelude::Collider;
use serde::{Serialize, de::DeserializeOwned};

use super::shape::{Shape, unscaled};
use crate::core::digest::digest;
use crate::wire::bodies::MAX_PIECE;

/// The bytes of a [`Shape`], of `Properties` or of a list of `PartOff`. Clones share them.
#[derive(Debug, Clone)]
pub(crate) struct Piece(Arc<Encoded>);

#[derive(Debug)]
struct Encoded {
    bytes: Box<[u8]>,
    hash: u64,
    /// For a `Shape`: the collider that it was read from, or that was built from it.
    collider: OnceLock<Option<Collider>>,
}

impl Piece {
    pub fn from_bytes(bytes: Vec<u8>) -> Self {
        Self(Arc::new(Encoded {
            hash: digest(bytes.iter().copied()),
            bytes: bytes.into(),
            collider: OnceLock::new(),
        }))
    }

    pub fn new(value: &impl Serialize) -> Self {
        Self::from_bytes(postcard::to_extend(value, Vec::new()).unwrap_or_default())
    }

    /// The collider's shape before scaling, or [`Shape::Local`] if that cannot be sent. One of the `known` pieces is
    /// reused if it is of this very collider, since describing a hull is slow.
    pub fn of_collider<'a>(collider: &Collider, known: impl IntoIterator<Item = &'a Self>) -> Self {
        let collider = unscaled(collider);
        let is_same = |piece: &&Self| {
            let own = piece.0.collider.get().and_then(Option::as_ref);
            own.is_some_and(|own| Arc::ptr_eq(&own.raw.0, &collider.raw.0))
        };
        if let Some(piece) = known.into_iter().find(is_same) {
            return piece.clone();
        }
        let piece = Shape::of(&collider).map(|shape| Self::new(&shape));
        match piece.filter(|piece| piece.bytes().len() <= MAX_PIECE) {
            Some(piece) => {
                piece.0.collider.get_or_init(|| Some(collider));
                piece
            }
            None => Self::new(&Shape::Local),
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// `None` if the bytes are not exactly one `T`.
    pub fn decode<T: DeserializeOwned>(&self) -> Option<T> {
        let (value, rest) = postcard::take_from_bytes(self.bytes()).ok()?;
        rest.is_empty().then_some(value)
    }

    /// Whether this is [`Shape::Local`].
    pub fn is_local(&self) -> bool {
        self.bytes().len() == 1 && matches!(self.decode(), Some(Shape::Local))
    }

    /// The collider for a [`Shape`], built only once. `None` if the shape is local or malformed.
    pub fn collider(&self) -> Option<&Collider> {
        let build = || self.decode::<Shape>()?.build();
        self.0.collider.get_or_init(build).as_ref()
    }
}

impl PartialEq for Piece {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || self.0.hash == other.0.hash && self.bytes() == other.bytes()
    }
}

impl Eq for Piece {}

impl Hash for Piece {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.0.hash);
    }
}
