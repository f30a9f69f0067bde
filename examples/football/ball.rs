//! The ball. Its curve is a shared force, so clients predict it.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::RecordingAppExt;
use serde::{Deserialize, Serialize};

use crate::{pitch::Pitch, referee::Score};

/// Kilograms: an eighth of a car.
const MASS: f32 = 8.0;

pub fn plugin(app: &mut App) {
    app.replicate_and_record::<Ball>("ball")
        .replicate_and_record::<Curve>("curve")
        .add_shared_force::<Curve>()
        .add_systems(OnEnter(ServerState::Running), spawn);
}

#[derive(Component, Serialize, Deserialize)]
pub struct Ball;

/// The Magnus effect: spin bends the ball's flight.
#[derive(Component, Serialize, Deserialize)]
struct Curve(f32);

impl SharedForce for Curve {
    fn apply(&self, context: &mut MoveContext) {
        let body = context.body;
        let swerve = self.0 * body.angular_velocity.cross(body.linear_velocity);
        context.apply_force(swerve * context.mass());
    }
}

fn spawn(mut commands: Commands, pitch: Res<Pitch>) {
    commands.spawn((
        NetActor::default(),
        Ball,
        Score::default(),
        Transform::from_translation(pitch.centre_spot()),
        RigidBody::Dynamic,
        Collider::ball(pitch.ball_radius),
        ColliderMassProperties::Mass(MASS),
        Restitution {
            coefficient: 0.65,
            combine_rule: CoefficientCombineRule::Max,
        },
        Damping {
            linear_damping: 0.15,
            angular_damping: 0.3,
        },
        Curve(pitch.curve),
    ));
}
