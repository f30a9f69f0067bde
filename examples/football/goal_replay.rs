//! Shows each goal again in slow motion, from beside the ball, while the scorers celebrate.

use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::{Clip, InstantReplay};

use crate::common::view::{Orbit, PlaceCamera, scoreboard::Scoreboard};
use crate::{ball::Ball, pitch::Pitch, referee::CELEBRATION_SECONDS, referee::Goal};

const SPEED: f32 = 0.4;

pub fn plugin(app: &mut App) {
    app.insert_resource(InstantReplay::keeping(Duration::from_secs(3)))
        .add_observer(start)
        .add_systems(
            PostUpdate,
            film.after(PlaceCamera).before(TransformSystems::Propagate),
        );
}

/// The replay ends just before the kick-off.
fn start(goal: On<ActorEvent<Goal>>, mut replay: ResMut<InstantReplay>) {
    let length = Duration::from_secs_f32((CELEBRATION_SECONDS - 0.3) * SPEED);
    replay.play(Clip::around(goal.tick, length * 5 / 6, length / 6).at_speed(SPEED));
}

fn film(
    (replay, pitch, mut board): (Res<InstantReplay>, Res<Pitch>, ResMut<Scoreboard>),
    ball: Single<Entity, With<Ball>>,
    mut camera: Single<&mut Transform, With<Orbit>>,
) {
    if let Some(ball) = replay.pose_of(*ball) {
        let post = vec3(
            pitch.goal_width,
            5.0,
            (pitch.length / 2.0 - 9.0).copysign(ball.translation.z),
        );
        **camera = Transform::from_translation(post).looking_at(ball.translation.into(), Vec3::Y);
        board.status = "REPLAY".into();
    }
}
