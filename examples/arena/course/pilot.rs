//! A scripted player, who runs the course from what its own peer sees.

use std::f32::consts::TAU;

use bevy::prelude::*;
use bevy_replicon_actors::prelude::*;

use super::layout::{Kind, LIFT_STOPS, PLANET, Part};
use super::rules::Stunts;

pub(super) fn plugin(app: &mut App) {
    app.add_systems(FixedPreUpdate, steer);
}

/// Writes a character's input, and removes itself at the end of the course.
#[derive(Component, Default, Debug)]
pub struct Pilot {
    stage: Stage,
    /// Radians walked round the planet.
    lap: f32,
}

#[derive(Default, Debug, Clone, Copy, PartialEq)]
enum Stage {
    #[default]
    Start,
    Crouch,
    Dive,
    Swim,
    Climb,
    Roll,
    JumpPad,
    MissLift,
    AwaitLift,
    Ride,
    Door,
    Leap,
    Planet,
    Done,
}

/// What the pilot sees, from the start of the course.
struct View {
    at: Vec3,
    up: Vec3,
    motion: CharacterMotion,
    /// The height of the lift's top.
    lift: f32,
}

impl View {
    /// Level input that leads to a place, and stops there.
    fn towards(&self, x: f32, z: f32) -> Vec3 {
        vec3(x - self.at.x, 0.0, z - self.at.z).clamp_length_max(1.0)
    }

    fn is_at(&self, x: f32, z: f32) -> bool {
        self.towards(x, z).length() < 0.3
    }

    fn lift_is_at(&self, stop: usize) -> bool {
        (self.lift - LIFT_STOPS[stop]).abs() < 0.01
    }
}

impl Pilot {
    /// Returns the way to go, and moves on a stage once this one has been seen to succeed.
    fn advance(&mut self, view: &View) -> Vec3 {
        let (at, mode) = (view.at, view.motion.mode);
        let (walks, ahead) = (mode == MovementMode::Walking, view.towards(0.0, at.z - 2.0));
        let (way, is_done, next) = match self.stage {
            Stage::Start => (view.towards(0.0, 0.0), view.is_at(0.0, 0.0), Stage::Crouch),
            Stage::Crouch => (
                ahead,
                at.z < -6.0 && view.motion.is_crouching(),
                Stage::Dive,
            ),
            Stage::Dive => (
                ahead * 0.6 - Vec3::Y * 0.8,
                at.y < -1.8 && mode == MovementMode::Swimming,
                Stage::Swim,
            ),
            Stage::Swim => (
                ahead * 0.8 + Vec3::Y * 0.6,
                mode == MovementMode::Climbing,
                Stage::Climb,
            ),
            Stage::Climb => (ahead, walks && at.z < -18.8, Stage::Roll),
            Stage::Roll => (ahead, view.motion.root_motion().is_some(), Stage::JumpPad),
            Stage::JumpPad => (
                view.towards(0.0, -34.0),
                walks && at.y > LIFT_STOPS[0],
                Stage::MissLift,
            ),
            // A lift that is already there may be about to leave.
            Stage::MissLift => (
                view.towards(0.0, -35.0),
                view.lift > LIFT_STOPS[0] + 1.0,
                Stage::AwaitLift,
            ),
            Stage::AwaitLift => (view.towards(0.0, -35.0), view.lift_is_at(0), Stage::Ride),
            Stage::Ride => (
                view.towards(0.0, -37.5),
                view.lift_is_at(1) && at.y > LIFT_STOPS[1],
                Stage::Door,
            ),
            Stage::Door => (
                view.towards(1.2, at.z - 1.0) * 0.6,
                at.z < -46.0,
                Stage::Leap,
            ),
            Stage::Leap => (
                view.towards(0.0, PLANET.z),
                walks && at.distance(PLANET) < 5.0,
                Stage::Planet,
            ),
            Stage::Planet | Stage::Done => (view.up.cross(Vec3::X), self.lap > TAU, Stage::Done),
        };
        if is_done {
            self.stage = next;
        }
        way
    }
}

fn steer(
    mut commands: Commands,
    time: Res<Time>,
    parts: Query<(&Part, &Transform)>,
    mut pilots: Query<(
        Entity,
        &mut Pilot,
        &Transform,
        &CharacterMotion,
        (&mut CharacterInput, &mut CharacterActions, &mut Stunts),
    )>,
) {
    for (actor, mut pilot, pose, &motion, (mut input, mut keys, mut stunts)) in &mut pilots {
        let find = |kind| parts.iter().find(|(part, _)| part.kind == kind);
        let Some(((_, planet), (lift, lift_pose))) = find(Kind::Planet).zip(find(Kind::Lift))
        else {
            continue;
        };
        let start = planet.translation - PLANET;
        let view = View {
            at: pose.translation - start,
            up: *pose.up(),
            motion,
            lift: lift_pose.translation.y + lift.size.y / 2.0 - start.y,
        };
        if pilot.stage == Stage::Planet && motion.mode == MovementMode::Walking {
            pilot.lap += motion.velocity.length() * time.delta_secs() / view.at.distance(PLANET);
        }
        input.movement = pilot.advance(&view);
        input.jump |= pilot.stage == Stage::Start
            && input.movement.length() > 0.9
            && motion.velocity.length() < 1.0;
        keys.crouch = pilot.stage == Stage::Crouch && view.at.z < -2.0;
        stunts.roll |= pilot.stage == Stage::Roll;
        if pilot.stage == Stage::Done {
            input.movement = Vec3::ZERO;
            commands.entity(actor).remove::<Pilot>();
        }
    }
}
