//! The pitch, which is the `[scene]` table of the settings file. Every peer builds its own.

use std::f32::consts::{FRAC_PI_4, PI, SQRT_2};

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use serde::{Deserialize, Deserializer, Serialize};

use crate::common::{config::within, players::Player};

pub const GOAL_HEIGHT: f32 = 5.5;
pub const GOAL_DEPTH: f32 = 6.0;
pub const WALL_HEIGHT: f32 = 16.0;
pub const WALL_THICKNESS: f32 = 2.0;
/// How much of each side the slanted corners take, so that the ball never lodges in one.
const CORNER: f32 = 6.0;

pub fn plugin(app: &mut App) {
    app.add_systems(Startup, build);
}

#[derive(Resource, Deserialize, Clone)]
#[serde(deny_unknown_fields)]
pub struct Pitch {
    #[serde(deserialize_with = "side")]
    pub length: f32,
    #[serde(deserialize_with = "side")]
    pub width: f32,
    #[serde(deserialize_with = "goal_width")]
    pub goal_width: f32,
    #[serde(deserialize_with = "radius")]
    pub ball_radius: f32,
    #[serde(deserialize_with = "curve")]
    pub curve: f32,
    #[serde(deserialize_with = "goals")]
    pub goals_to_win: u8,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub enum Team {
    Blue,
    Orange,
}

impl Team {
    pub const BOTH: [Self; 2] = [Self::Blue, Self::Orange];

    pub fn of(player: Player) -> Self {
        Self::BOTH[usize::from(player.0 % 2)]
    }

    /// Turns Blue's half, which is towards +Z, into this team's.
    pub fn half(self) -> Transform {
        Transform::from_rotation(Quat::from_rotation_y(PI * f32::from(self as u8)))
    }

    /// Towards the goal that it attacks.
    pub fn forwards(self) -> Vec3 {
        *self.half().forward()
    }
}

/// A wall of Blue's half. Its pose is at the foot of the face that looks, along -Z, at the play.
pub struct Wall {
    pub pose: Transform,
    pub length: f32,
}

impl Pitch {
    /// Each team lines up in rows of five, from the middle outwards.
    pub fn kick_off(&self, player: Player) -> Transform {
        let (row, place) = (player.0 / 10, player.0 / 2 % 5);
        let side = if place % 2 == 0 { 1.0 } else { -1.0 };
        Team::of(player).half()
            * Transform::from_xyz(
                side * f32::from(place.div_ceil(2)) * 5.0,
                0.65 + 2.0 * f32::from(row),
                0.3 * self.length,
            )
    }

    pub fn centre_spot(&self) -> Vec3 {
        Vec3::Y * self.ball_radius
    }

    /// The team that has scored, if the whole of a ball here is over a goal line.
    pub fn scorer(&self, ball: Vec3) -> Option<Team> {
        let line = self.length / 2.0 + self.ball_radius;
        let mut teams = Team::BOTH.into_iter();
        teams.find(|team| ball.dot(team.forwards()) > line)
    }

    /// The walls that stand on the ground, other than those inside the goal.
    pub fn walls(&self) -> Vec<Wall> {
        let (x, z, post) = (self.width / 2.0, self.length / 2.0, self.goal_width / 2.0);
        let wall = |x, z, turn, length| Wall {
            pose: Transform::from_xyz(x, 0.0, z).with_rotation(Quat::from_rotation_y(turn)),
            length,
        };
        let mut walls = vec![wall(x, 0.0, PI / 2.0, self.length)];
        for side in [-1.0, 1.0] {
            walls.push(wall(side * x.midpoint(post), z, 0.0, x - post));
            let (x, z) = (side * (x - CORNER / 2.0), z - CORNER / 2.0);
            walls.push(wall(x, z, side * FRAC_PI_4, CORNER * SQRT_2));
        }
        walls
    }
}

fn build(mut commands: Commands, pitch: Res<Pitch>) {
    let mut solid = |within: Transform, size: Vec3, at: Vec3| {
        commands.spawn((
            Collider::cuboid(size.x / 2.0, size.y / 2.0, size.z / 2.0),
            Restitution::coefficient(0.3),
            within * Transform::from_translation(at),
        ));
    };
    let (thick, mouth, line) = (WALL_THICKNESS, pitch.goal_width, pitch.length / 2.0);
    let slab = vec3(pitch.width + 20.0, thick, pitch.length + 20.0);
    for height in [-thick / 2.0, WALL_HEIGHT + thick / 2.0] {
        solid(Transform::IDENTITY, slab, Vec3::Y * height);
    }
    for half in Team::BOTH.map(Team::half) {
        let mut upright = |within, size: Vec3, foot: Vec3| {
            solid(half * within, size, foot + size.with_x(0.0) / 2.0);
        };
        for wall in pitch.walls() {
            upright(wall.pose, vec3(wall.length, WALL_HEIGHT, thick), Vec3::ZERO);
        }
        let goal = Transform::from_xyz(0.0, 0.0, line);
        let lintel = vec3(mouth, WALL_HEIGHT - GOAL_HEIGHT, GOAL_DEPTH);
        upright(goal, lintel, Vec3::Y * GOAL_HEIGHT);
        upright(goal, vec3(mouth, GOAL_HEIGHT, thick), Vec3::Z * GOAL_DEPTH);
        for side in [-1.0, 1.0] {
            let foot = Vec3::X * side * (mouth + thick) / 2.0;
            upright(goal, vec3(thick, GOAL_HEIGHT, GOAL_DEPTH), foot);
        }
    }
}

fn side<'de, D: Deserializer<'de>>(input: D) -> Result<f32, D::Error> {
    within(
        f32::deserialize(input)?,
        36.0..=200.0,
        "a side of the pitch",
    )
}

fn goal_width<'de, D: Deserializer<'de>>(input: D) -> Result<f32, D::Error> {
    within(f32::deserialize(input)?, 6.0..=24.0, "a goal's width")
}

fn radius<'de, D: Deserializer<'de>>(input: D) -> Result<f32, D::Error> {
    within(f32::deserialize(input)?, 0.5..=2.5, "the ball's radius")
}

fn curve<'de, D: Deserializer<'de>>(input: D) -> Result<f32, D::Error> {
    within(f32::deserialize(input)?, 0.0..=0.1, "the curve")
}

fn goals<'de, D: Deserializer<'de>>(input: D) -> Result<u8, D::Error> {
    within(u8::deserialize(input)?, 1..=99, "the number of goals")
}
