//! Visual smoothing: interpolates actors between fixed steps, and hides their corrections.

pub(crate) mod draw;
pub(crate) mod draw_frame;
pub(crate) mod joints;
pub(crate) mod meshes;
pub(crate) mod time;
pub(crate) mod values;

use bevy::prelude::*;

use self::draw::Draw;
use crate::core::settings::{Overrides, add_setting};
use crate::core::{sets::ActorSystems, smoothing::SmoothingSettings, stages::Stage};
use crate::simulation::character::motion::CharacterMotion;

/// Moves each [`SmoothedMesh`](crate::SmoothedMesh), and updates each
/// [`DrawnPose`](crate::DrawnPose).
///
/// A dedicated server can disable it.
#[derive(Default)]
pub struct ActorSmoothingPlugin;

impl Plugin for ActorSmoothingPlugin {
    fn build(&self, app: &mut App) {
        add_setting::<SmoothingSettings>(app, Overrides::OnActors);
        values::register(app, CharacterMotion::blend);
        app.init_resource::<meshes::Offsets>()
            .init_resource::<draw::Active>()
            .configure_sets(
                Stage::Smooth,
                (Draw::Poses, Draw::Parts, Draw::Meshes).chain(),
            )
            .configure_sets(Stage::Smooth, values::BlendSteps.in_set(Draw::Poses))
            .add_systems(Stage::FrameStart, meshes::remove_offsets)
            .add_systems(
                Stage::AfterStep,
                draw::record_step
                    .in_set(draw::RecordStep)
                    .after(ActorSystems::PreReplication),
            )
            .add_systems(
                Stage::Smooth,
                (
                    draw::draw.in_set(Draw::Poses),
                    values::show_game_velocity
                        .after(values::BlendSteps)
                        .in_set(Draw::Poses),
                    meshes::add_offsets.in_set(Draw::Meshes),
                )
                    .chain(),
            );
    }
}
