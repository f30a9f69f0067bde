//! Bots get behind the ball and drive it at the goal, and back away when they are stuck.

use bevy::prelude::*;
use bevy_replicon_actors::prelude::*;

use crate::{
    ball::Ball,
    car::Controls,
    common::players::{Bot, Player},
    pitch::{Pitch, Team},
};

/// Seconds of getting nowhere before a bot reverses, and then seconds of reversing.
const PATIENCE: f32 = 0.9;
/// Radians off course that a bot puts up with.
const SLACK: f32 = 0.07;
/// Metres across the car's tightest turn, and the most metres a second at which it can make it.
const TURNING_CIRCLE: f32 = 6.0;
const CORNERING_SPEED: f32 = 7.0;

pub fn plugin(app: &mut App) {
    app.register_required_components::<Bot, Stuck>()
        .add_systems(FixedPreUpdate, drive);
}

/// For how many seconds.
#[derive(Component, Default)]
struct Stuck(f32);

fn drive(
    time: Res<Time>,
    pitch: Res<Pitch>,
    ball: Single<&Transform, With<Ball>>,
    mut bots: Query<(
        &mut Bot,
        &mut Stuck,
        &Player,
        &Transform,
        &ReplicatedMovement,
        &mut Controls,
    )>,
) {
    let ball = ball.translation;
    for (mut bot, mut stuck, &player, pose, movement, mut controls) in &mut bots {
        let goal = Team::of(player).forwards() * (pitch.length / 2.0 + 2.0);
        let room = vec2(pitch.width, pitch.length) / 2.0 - 1.5;
        let target = approach(pose.translation.xz(), ball.xz(), goal.xz()).clamp(-room, room);
        let way = target - pose.translation.xz();
        let off_course = pose.forward().xz().angle_to(way);

        let speed = movement.linear_velocity.length();
        let is_held_up = speed < 1.5 || stuck.0 > PATIENCE;
        stuck.0 = match is_held_up && stuck.0 < 2.0 * PATIENCE {
            // At an uneven rate, or two bots would mirror each other for ever.
            true => stuck.0 + time.delta_secs() * 2.0 * bot.random.f32(),
            false => 0.0,
        };
        // It would only drive round and round such a target.
        let is_too_tight = way.length() < TURNING_CIRCLE * off_course.sin().abs();
        let gear = if stuck.0 > PATIENCE || is_too_tight {
            -1
        } else {
            1
        };
        let is_too_fast = speed > CORNERING_SPEED && off_course.abs() > 0.4;
        controls.throttle = if is_too_fast { 0 } else { gear };
        let turn = i8::from(off_course > SLACK) - i8::from(off_course < -SLACK);
        controls.steer = turn * gear;
        controls.boost = controls.throttle > 0 && off_course.abs() < 0.2 && way.length() > 14.0;

        let to_ball = ball - pose.translation;
        let is_overhead = to_ball.xz().length() < 5.0 && (2.0..4.5).contains(&to_ball.y);
        controls.jump |= is_overhead || pose.up().y < 0.3;
    }
}

/// The point to head for: behind the ball, and wide of it when coming from the wrong side.
fn approach(car: Vec2, ball: Vec2, goal: Vec2) -> Vec2 {
    let (shot, from_ball) = ((goal - ball).normalize_or_zero(), car - ball);
    let wrong_side = from_ball.normalize_or_zero().dot(shot).max(0.0);
    let wide = shot.perp() * shot.perp().dot(from_ball).signum();
    ball - shot * (0.5 * from_ball.length()).min(9.0) + wide * 5.0 * wrong_side
}
