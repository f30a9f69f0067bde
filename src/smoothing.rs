//! Draws actors moving evenly, whatever their bodies do.

mod draw;
mod pins;
mod smoother;

use std::time::Duration;

use bevy::prelude::*;
use serde::{Deserialize, Serialize};
pub(crate) use smoother::Smoother;

use crate::{
    ActorSystems,
    actor::moved::FindMoved,
    settings::{Setting, SettingError, add_setting, check, seconds, up_to},
};

/// Draws each [`SmoothedMesh`], and keeps each [`DrawnPose`].
///
/// A dedicated server can disable it.
#[derive(Default)]
pub struct ActorSmoothingPlugin;

impl Plugin for ActorSmoothingPlugin {
    fn build(&self, app: &mut App) {
        add_setting::<SmoothingSettings>(app);
        app.init_resource::<draw::Offsets>()
            .add_systems(First, draw::remove_offsets)
            .add_systems(FixedPostUpdate, draw::record_step.after(FindMoved))
            .add_systems(PostUpdate, draw::draw.in_set(ActorSystems::Smooth));
    }
}

/// Marks a direct child of an actor that is drawn at the actor's [`DrawnPose`].
///
/// Its `Transform` is yours, relative to the actor. The crate adds to it in
/// [`Smooth`](ActorSystems::Smooth), and takes that away again as the next frame begins.
/// It must not have a collider.
#[derive(Component, Reflect, Debug, Clone, Copy, Default)]
#[type_path = "bevy_replicon_actors::smoothing"]
#[reflect(Component)]
#[require(Transform)]
pub struct SmoothedMesh;

/// Where an actor is drawn in the world, for cameras and effects.
/// Read it after [`Smooth`](ActorSystems::Smooth).
#[derive(Component, Reflect, Debug, Clone, Copy, Default, PartialEq)]
#[type_path = "bevy_replicon_actors::smoothing"]
#[reflect(Component)]
// Beside `Smoother`, with which it is always written.
#[component(storage = "SparseSet")]
#[non_exhaustive]
pub struct DrawnPose {
    /// Metres.
    pub translation: Vec3,
    /// A unit quaternion.
    pub rotation: Quat,
}

/// How the offset that hides a correction fades.
#[derive(Reflect, Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq, Eq)]
#[type_path = "bevy_replicon_actors::smoothing"]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SmoothingMode {
    /// Corrections show. Fixed steps are still hidden.
    Disabled,
    /// At a steady rate, over the time between updates.
    Linear,
    /// By the time constants.
    #[default]
    Exponential,
}

/// How a mesh catches up after its actor was corrected.
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::smoothing"]
#[reflect(Resource)]
#[serde(default, deny_unknown_fields)]
pub struct SmoothingSettings {
    /// When false, meshes sit on their actors, and show every step and correction.
    pub enabled: bool,
    /// How an offset fades.
    pub mode: SmoothingMode,
    /// The time constant of the location. Shorter is truer, and longer is smoother. Up to 2 s.
    #[serde(with = "seconds")]
    pub location_time: Duration,
    /// The time constant of the rotation. Up to 2 s.
    #[serde(with = "seconds")]
    pub rotation_time: Duration,
    /// The furthest that a mesh trails its actor, in metres.
    pub max_offset: f32,
    /// A jump of more metres than this is not smoothed at all.
    pub snap_distance: f32,
}

impl Default for SmoothingSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            mode: SmoothingMode::Exponential,
            location_time: Duration::from_millis(60),
            rotation_time: Duration::from_millis(60),
            max_offset: 8.0,
            snap_distance: 16.0,
        }
    }
}

impl Setting for SmoothingSettings {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, location_time in up_to(2), rotation_time in up_to(2),
            max_offset in 0.0..=1000.0, snap_distance in 0.0..=1000.0)
    }
}
