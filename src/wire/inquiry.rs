//! A client's account of an actor that it keeps correcting, which the server compares with its own world.
//!
//! The server never answers. It logs what differs, so an inquiry can reveal nothing to the client.

use bevy::math::{DVec3, IVec3, Vec3};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::bits::{Decoded, Malformed};

/// The first byte of an inquiry, among a client's messages.
pub(super) const KIND: u8 = 0b110;
/// How many directions a [`Probe`] is swept in.
pub(crate) const DIRECTIONS: usize = 7;
/// The most actors whose colliders one inquiry sums up.
pub(crate) const MAX_BUILDS: usize = 4;
/// The most bytes of an entity's `Name`.
pub(crate) const MAX_NAME: usize = 40;

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
pub(crate) struct Inquiry {
    /// The `ActorId` of the actor.
    pub actor: u32,
    pub surroundings: Surroundings,
    /// The colliders of the actor, and of the actors beside it.
    pub builds: SmallVec<[Build; MAX_BUILDS]>,
    /// Goes into each one-byte digest, so that no two values have the same digest every time.
    pub salt: u8,
    pub gravity: u8,
    /// For the client's own character: a digest of each field of its settings.
    pub settings: Vec<u8>,
}

/// What the client has at the place where the server last had the actor.
#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
pub(crate) enum Surroundings {
    /// The actor would be inside this collider.
    Obstacle {
        /// A point of it, within the actor.
        at: Millimetres,
        /// The bits of the client's entity.
        entity: u64,
        name: String,
        /// Whether the server sent the entity, and so may just have changed it.
        is_replicated: bool,
    },
    Sweeps {
        probe: Probe,
        /// How many millimetres the probe goes in each direction, if it meets anything.
        free: [Option<u16>; DIRECTIONS],
        /// The direction of the nearest collider that the game builds, and a digest of its friction and restitution.
        material: Option<(u8, u8)>,
    },
}

/// An upright capsule that is a little smaller than the actor. Its lengths are in millimetres.
#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
pub(crate) struct Probe {
    pub centre: Millimetres,
    pub half_length: u16,
    pub radius: u16,
    /// How far the probe may go and still meet something that the actor touches.
    pub reach: u16,
    /// The way in which the client had mispredicted the actor.
    pub heading: [i8; 3],
}

impl Probe {
    pub fn directions(&self) -> [Vec3; DIRECTIONS] {
        let heading = Vec3::from(self.heading.map(f32::from)).normalize_or(Vec3::NEG_Y);
        let [x, y, z] = Vec3::AXES;
        [-y, y, -x, x, -z, z, heading]
    }
}

/// A sum of one actor's solid colliders.
#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Build {
    /// The actor's `ActorId`.
    pub actor: u32,
    pub count: u16,
    /// The wrapping sum of a digest of each collider's shape and place.
    pub shapes: u16,
    /// The same, of each collider's properties.
    pub properties: u16,
}

/// A point in shared coordinates.
#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
pub(crate) struct Millimetres(IVec3);

impl Millimetres {
    pub fn new(metres: DVec3) -> Self {
        Self((metres * 1000.0).round().as_ivec3())
    }

    pub fn metres(self) -> DVec3 {
        self.0.as_dvec3() / 1000.0
    }
}

impl Inquiry {
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_extend(self, vec![KIND]).unwrap_or_default()
    }

    pub(super) fn read(bytes: &[u8]) -> Decoded<Self> {
        let (inquiry, rest) = postcard::take_from_bytes::<Self>(bytes).map_err(|_| Malformed)?;
        let has_long_name = matches!(&inquiry.surroundings, Surroundings::Obstacle { name, .. } if name.len() > MAX_NAME);
        let is_sound = rest.is_empty() && inquiry.builds.len() <= MAX_BUILDS && !has_long_name;
        is_sound.then_some(inquiry).ok_or(Malformed)
    }
}
