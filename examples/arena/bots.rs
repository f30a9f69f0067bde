//! Bots wander, and now and then jump, dash, pick something up or throw it.

use bevy::prelude::*;
use bevy_replicon_actors::grab::GrabInput;
use bevy_replicon_actors::prelude::*;

use crate::{common::players::Bot, runner::Actions, scene::ArenaScene};

/// The share of full speed.
const STROLL: f32 = 0.7;

pub fn plugin(app: &mut App) {
    app.add_systems(FixedPreUpdate, wander);
}

fn wander(
    time: Res<Time>,
    scene: Res<ArenaScene>,
    origin: Res<WorldOrigin>,
    mut bots: Query<(
        &mut Bot,
        &Transform,
        &CharacterMotion,
        &mut CharacterInput,
        (&mut Actions, &mut GrabInput),
    )>,
) {
    for (mut bot, pose, motion, mut input, (mut actions, mut hands)) in &mut bots {
        let mut about_every = |seconds: f32| bot.random.f32() < time.delta_secs() / seconds;
        let here = origin.to_shared(pose.translation).as_vec3();
        let near_wall = here.xz().abs().max_element() > 0.4 * scene.floor;
        let leaving = near_wall && input.movement.dot(here) > 0.0;
        let stuck = motion.velocity.length() < 0.5;

        input.jump |= !near_wall && about_every(if stuck { 0.5 } else { 6.0 });
        actions.dash |= !near_wall && about_every(7.0);
        if about_every(2.5) {
            (hands.take, hands.throw) = (true, true);
        }
        if leaving || about_every(if stuck { 0.4 } else { 3.0 }) {
            let mut anywhere = || (bot.random.f32() - 0.5) * 0.7 * scene.floor;
            let way = Vec3::new(anywhere(), here.y, anywhere()) - here;
            input.movement = way.normalize_or_zero() * STROLL;
            input.yaw = f32::atan2(-way.x, -way.z);
        }
    }
}
