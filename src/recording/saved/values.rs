//! The crate's values that only a saved world has. Their fields' names are the file format.

use std::collections::BTreeSet;

use bevy::{math::DVec3, prelude::*};
use serde::{Deserialize, Serialize};

use crate::physics::description::properties::BodyKind;
use crate::recording::format::{own_value::OwnValue, segment::Id, values::is_default};
use crate::simulation::character::{memory::Memory, motion::MovementMode};

/// When and where the world was saved. A file of version 1 lacks it.
#[derive(Serialize, Deserialize, Debug, Clone, Copy)]
pub(super) struct Moment {
    pub tick: u32,
    pub origin: DVec3,
}

impl OwnValue for Moment {
    const NAME: &str = "actors/moment";
}

/// Marks a saved world that was made by `capture_all`, rather than from chosen entities.
#[derive(Serialize, Deserialize)]
pub(super) struct Whole {
    /// The hashes of the level entities that existed but were not saved. A restore does not despawn these.
    pub spared: BTreeSet<u64>,
}

impl OwnValue for Whole {
    const NAME: &str = "actors/whole";
}

/// Marks an entity that was spawned for a saved level entity that this level lacks. It holds the signature's hash, so
/// that a later save still identifies that level entity.
#[derive(Component)]
pub(super) struct InPlaceOf(pub u64);

/// Whether an entity has `Disabled`, or lacks `Replicated`.
#[derive(Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct Status {
    pub disabled: bool,
    /// Whether its descendants that are not saved have `Disabled` too.
    pub parts_disabled: bool,
    pub unreplicated: bool,
}

impl OwnValue for Status {
    const NAME: &str = "actors/status";
}

/// An ordinary `ChildOf`. An attachment is in the entity's `Place` instead.
#[derive(Serialize, Deserialize, Debug, Clone)]
pub(super) struct Parent {
    /// The nearest saved ancestor, or else the parent.
    pub entity: Id,
    /// The parent's `Name`, if the parent is an unsaved descendant of that ancestor.
    pub part: Option<String>,
    /// The exact `Transform`, if the parent is saved.
    pub local: Option<Transform>,
    /// The child's index among its siblings.
    pub order: u32,
    /// Whether the entity is a body that was unparented (`FreedFrom`), but is still despawned with the parent.
    pub freed: bool,
}

impl OwnValue for Parent {
    const NAME: &str = "actors/parent";
}

/// An entity's exact state, which a saved world has in place of tracks.
#[derive(Serialize, Deserialize, Debug, Clone, Default)]
pub(super) struct Exact {
    /// In shared coordinates (which origin shifts do not affect), or relative to the entity's carrier.
    pub position: DVec3,
    pub rotation: Quat,
    pub linear_velocity: Vec3,
    pub angular_velocity: Vec3,
    pub asleep: bool,
    /// `None` if the type of body is not known.
    pub body: Option<BodyKind>,
    /// The bits of its `SwitchedOff`.
    pub switched_off: u64,
    pub motion: Option<Box<ExactMotion>>,
    /// Its `ExternalForce`: the force and the torque.
    #[serde(default, skip_serializing_if = "is_default")]
    pub force: Option<[Vec3; 2]>,
    /// The `ExternalImpulse` that waits for the next step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub impulse: Option<[Vec3; 2]>,
    /// For how many seconds the body has been still enough to sleep.
    #[serde(default, skip_serializing_if = "is_default")]
    pub still_for: f32,
    /// Rapier's pose of a position-based kinematic body, in shared coordinates. It trails the `Transform` until the
    /// next step.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stepped: Option<(DVec3, Quat)>,
}

impl OwnValue for Exact {
    const NAME: &str = "actors/exact";
}

impl Exact {
    /// Whether every velocity, force and other quantity of motion is finite.
    pub fn is_finite(&self) -> bool {
        let pushes = [self.force, self.impulse].into_iter().flatten().flatten();
        let motion = self.motion.iter().flat_map(|own| {
            [
                own.velocity,
                own.acceleration,
                vec3(own.yaw, own.pitch, 0.0),
            ]
        });
        let own = [
            self.linear_velocity,
            self.angular_velocity,
            Vec3::splat(self.still_for),
        ];
        pushes.chain(motion).chain(own).all(Vec3::is_finite)
    }
}

/// A character's `CharacterMotion` and `Contacts`, beyond its `Stance`.
#[derive(Serialize, Deserialize, Debug, Clone)]
pub(super) struct ExactMotion {
    pub velocity: Vec3,
    pub acceleration: Vec3,
    pub yaw: f32,
    pub pitch: f32,
    pub memory: Memory,
    #[serde(default)]
    pub slid: bool,
    #[serde(default)]
    pub volumes: Vec<Id>,
    #[serde(default)]
    pub last_mode: Option<MovementMode>,
    /// The dynamic body that the character stands on, and that body's expected pose in shared coordinates.
    #[serde(default)]
    pub expected_base: Option<(Id, (DVec3, Quat))>,
}
