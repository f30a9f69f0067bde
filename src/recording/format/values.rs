//! The crate's own values in a file, beside its components. Their fields' names are the file format.

use bevy::math::DVec3;
use bevy::prelude::*;
use bevy_rapier3d::prelude::RigidBody;
use serde::{Deserialize, Serialize};

use super::{own_value::OwnValue, segment::Id, types::Recorded};
use crate::actor::body::{Described, LocalBody, StoredBody};
use crate::actor::{net_actor::NetActor, origin::WorldOrigin, presence::KeepOnClients};
use crate::actor::{replication::exported::ActorSettings, ties::attachment::Attachment};
use crate::recording::register::Stored;
use crate::simulation::character::motion::{CharacterMotion, MovementMode};
use crate::simulation::character::{
    input::CharacterInput, memory::Memory, root_motion::RootMotion,
};

pub(crate) const ACTOR: &str = "actors/actor";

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

impl Stored for LocalBody {
    type As = ();

    fn store(&self) {}

    fn load((): ()) -> Self {
        Self
    }
}

impl Stored for Described {
    type As = StoredBody;

    fn store(&self) -> StoredBody {
        self.now.to_stored()
    }

    fn load(stored: StoredBody) -> Self {
        Self::new(stored.into())
    }
}

/// Stored as a tuple, since the serde form of `CharacterInput` is rounded for the wire.
impl Stored for CharacterInput {
    type As = (Vec3, f32, f32, bool);

    fn store(&self) -> Self::As {
        let Self {
            movement,
            yaw,
            pitch,
            jump,
        } = *self;
        (movement, yaw, pitch, jump)
    }

    fn load((movement, yaw, pitch, jump): Self::As) -> Self {
        Self {
            movement,
            yaw,
            pitch,
            jump,
        }
    }
}

/// The id under which the file's metadata is stored. No real entity has these bits.
pub(crate) const FILE: Id = 0;

/// The type names that the writer had registered. Only for these does a missing value mean that the entity lacked the
/// component.
#[derive(Serialize, Deserialize, Default)]
pub(crate) struct KnownTypes(pub Vec<String>);

impl OwnValue for KnownTypes {
    const NAME: &str = "actors/types";
}

impl KnownTypes {
    pub fn new<'a>(types: impl Iterator<Item = &'a Recorded>) -> Self {
        Self(types.map(|own| own.name.to_string()).collect())
    }
}

/// The hash of a level entity's signature.
#[derive(Serialize, Deserialize)]
pub(crate) struct LevelHash(pub u64);

impl OwnValue for LevelHash {
    const NAME: &str = "actors/level";
}

/// An actor's scale, and the carrier that its pose is relative to, if any. An actor without a `Place` is absent.
#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
pub(crate) struct Place {
    pub scale: Vec3,
    pub carrier: Option<Carrier>,
}

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
pub(crate) struct Carrier {
    pub actor: Id,
    pub socket: Option<String>,
    pub welded: bool,
}

impl Carrier {
    pub fn new(attachment: &Attachment) -> Self {
        let (parent, socket, welded) = attachment.tie();
        Self {
            actor: parent.to_bits(),
            socket: socket.map(Into::into),
            welded,
        }
    }
}

impl OwnValue for Place {
    const NAME: &str = "actors/place";
}

/// The visible part of a `CharacterMotion`, apart from the quantities that are stored as tracks.
#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
pub(crate) struct Stance {
    mode: MovementMode,
    pub base: Option<Id>,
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
        // The ignored fields are not visible. A saved world has them in `ExactMotion`.
        let Memory {
            drift: _,
            reaches: _,
            lowered,
            crouching,
            resizing: _,
            sprinting,
            rising: _,
            coyote_steps: _,
            buffer_steps: _,
            air_jumps_used: _,
            crushed,
            size,
            root_motion,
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

/// A stored pose in this peer's coordinates. With no `origin`, it is relative to a carrier.
pub(crate) fn local_pose(
    (position, rotation): (DVec3, Quat),
    origin: Option<WorldOrigin>,
) -> Option<Isometry3d> {
    let position = origin.unwrap_or_default().to_local(position);
    let rotation = match rotation.is_normalized() {
        true => rotation,
        false => Quat::from_vec4(Vec4::from(rotation).try_normalize()?),
    };
    // Rapier cannot take coordinates near the limits of a float.
    (position.abs().max_element() < 1e9 && position.is_finite())
        .then(|| Isometry3d::new(position, rotation))
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Marks an actor that a playback moves, and holds the type of body that the game gave it.
#[derive(Component, Default)]
pub(crate) struct Played(pub Option<RigidBody>);
