//! The crate's own values in a file, beside its components. Their fields' names are the file format.

use bevy::math::DVec3;
use bevy::prelude::*;
use bevy_rapier3d::prelude::RigidBody;
use serde::{Deserialize, Serialize};

use super::cbor::OwnValue;
use super::segment::Id;

use super::types::{Stored, Types};
use crate::actor::presence::KeepOnClients;
use crate::actor::{exported::ActorSettings, net_actor::NetActor};

use crate::simulation::character::motion::{CharacterMotion, MovementMode};
use crate::simulation::character::{memory::Memory, root_motion::RootMotion};

pub(super) const ACTOR: &str = "actors/actor";

impl Stored for NetActor {
    type As = ActorSettings;

    fn store(&self) -> ActorSettings {
        self.to_settings()
    }

    fn load(settings: ActorSettings) -> Self {
        Self::from_settings(settings)
    }
}

impl Stored for KeepOnClients {
    type As = ();

    fn store(&self) {}

    fn load((): ()) -> Self {
        Self
    }
}

/// The entity whose values are about the file itself. No real one has these bits.
pub(super) const FILE: Id = 0;

/// The names that the writer had registered, and so of which an entity's lack means something.
#[derive(Serialize, Deserialize, Default)]
pub(super) struct KnownTypes(pub Vec<String>);

impl OwnValue for KnownTypes {
    const NAME: &str = "actors/types";
}

impl KnownTypes {
    pub fn new(types: &Types) -> Self {
        Self(types.list.iter().map(|own| own.name.to_string()).collect())
    }
}

/// The hash of a level entity's signature.
#[derive(Serialize, Deserialize)]
pub(super) struct LevelHash(pub u64);

impl OwnValue for LevelHash {
    const NAME: &str = "actors/level";
}

/// What an actor's pose is relative to. An actor without one is absent.
#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
pub(super) struct Place {
    pub scale: Vec3,
    pub carrier: Option<Carrier>,
}

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
pub(super) struct Carrier {
    pub actor: Id,
    pub socket: Option<String>,
    pub welded: bool,
}

impl OwnValue for Place {
    const NAME: &str = "actors/place";
}

/// What shows of a character's motion, beside its tracks.
#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
pub(super) struct Stance {
    mode: MovementMode,
    base: Option<Id>,
    crouching: bool,
    sprinting: bool,
    crushed: bool,
    lowered: u32,
    size: Option<[u32; 2]>,
    root_motion: Option<RootMotion>,
}

impl OwnValue for Stance {
    const NAME: &str = "actors/stance";
}

impl Stance {
    pub fn new(motion: &CharacterMotion) -> Self {
        let Memory {
            crouching,
            sprinting,
            crushed,
            lowered,
            size,
            root_motion,
            ..
        } = motion.memory;
        Self {
            mode: motion.mode,
            base: motion.base.map(Entity::to_bits),
            crouching,
            sprinting,
            crushed,
            lowered,
            size,
            root_motion,
        }
    }

    pub fn apply(self, motion: &mut CharacterMotion, find: impl FnOnce(Id) -> Option<Entity>) {
        let Self {
            mode,
            base,
            crouching,
            sprinting,
            crushed,
            lowered,
            size,
            root_motion,
        } = self;
        (motion.mode, motion.base) = (mode, base.and_then(find));
        motion.memory = Memory {
            crouching,
            sprinting,
            crushed,
            lowered,
            size,
            root_motion,
            ..motion.memory
        };
    }
}

/// An actor's exact state, which a saved world has in place of tracks.
#[derive(Serialize, Deserialize, Debug)]
pub(super) struct Exact {
    /// From the shared zero, or relative to its carrier.
    pub position: DVec3,
    pub rotation: Quat,
    pub linear_velocity: Vec3,
    pub angular_velocity: Vec3,
    pub asleep: bool,
    pub body: Option<BodyKind>,
    /// The bits of its `SwitchedOff`.
    pub switched_off: u64,
    pub motion: Option<ExactMotion>,
}

impl OwnValue for Exact {
    const NAME: &str = "actors/exact";
}

#[derive(Serialize, Deserialize, Debug)]
pub(super) struct ExactMotion {
    pub velocity: Vec3,
    pub acceleration: Vec3,
    pub yaw: f32,
    pub pitch: f32,
    pub memory: Memory,
}

#[derive(Serialize, Deserialize, Debug, Clone, Copy)]
pub(super) enum BodyKind {
    Dynamic,
    Fixed,
    ByPosition,
    ByVelocity,
}

impl From<RigidBody> for BodyKind {
    fn from(body: RigidBody) -> Self {
        match body {
            RigidBody::Dynamic => Self::Dynamic,
            RigidBody::Fixed => Self::Fixed,
            RigidBody::KinematicPositionBased => Self::ByPosition,
            RigidBody::KinematicVelocityBased => Self::ByVelocity,
        }
    }
}

impl From<BodyKind> for RigidBody {
    fn from(kind: BodyKind) -> Self {
        match kind {
            BodyKind::Dynamic => Self::Dynamic,
            BodyKind::Fixed => Self::Fixed,
            BodyKind::ByPosition => Self::KinematicPositionBased,
            BodyKind::ByVelocity => Self::KinematicVelocityBased,
        }
    }
}
