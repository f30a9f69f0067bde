//! The built-in movement rules for a character, and the order in which the parts of one step run.

use bevy::prelude::*;

use super::root_motion::{Drive, RootMotionCurves};
use super::{abilities::CharacterAbilities, advance::Support, capsule::Character};
use super::{events::incident::Incident, motion::MovementMode, step::CharacterStep};
use crate::core::motion::pose::{stood_along, turned};
use crate::core::{problems::ActorProblems, settings::Setting};
use crate::simulation::{input::relayed::Trust, rules::context::MoveContext};

impl MoveContext<'_> {
    /// Moves a character for this step by [`walk_input`](Self::walk_input) and
    /// [`actions`](Self::actions), in whichever mode it is in. It does nothing for a body or a ragdoll.
    pub fn walk(&mut self) {
        self.walk_with(|_| {});
    }

    /// Like [`walk`](Self::walk), with the character's settings changed for this step: a lower
    /// speed in mud, say. A new radius or height resizes the collider about its centre.
    pub fn walk_with(&mut self, change: impl FnOnce(&mut Character)) {
        let Some(&usual) = self.get::<Character>().filter(|_| !self.own.is_dynamic()) else {
            return;
        };
        let mut character = usual;
        change(&mut character);
        let size = |character: &Character| [character.radius, character.height];
        if self.trust == Trust::Full {
            let (radius, height) = (
                character.radius,
                character.height.max(2.0 * character.radius),
            );
            let is_new = size(&character) != size(&usual)
                && Character {
                    radius,
                    height,
                    step_height: 0.0,
                    ..usual
                }
                .validate()
                .is_ok();
            self.motion.memory.size =
                is_new.then(|| [radius, height].map(|metres| (metres * 1000.0).round() as u32));
        }
        let follows_input = self.follows_input();
        let wish = if follows_input {
            (self.motion.yaw, self.motion.pitch) = (self.walk_input.yaw, self.walk_input.pitch);
            self.motion.coasts = false;
            self.walk_input.movement
        } else {
            self.motion.acceleration / usual.acceleration.max(f32::MIN_POSITIVE)
        };
        let up = self.up();
        (self.body.rotation, self.walked_up) = (stood_along(self.body.rotation, up), Some(up));
        let mut step = CharacterStep::new(self, character, up);
        step.step(wish);
        if follows_input {
            self.motion.acceleration = step.wish * usual.acceleration;
        }
    }

    /// Whether [`walk_input`](Self::walk_input) is known to match the input that the server moves the character by.
    pub(super) fn follows_input(&self) -> bool {
        self.trust == Trust::Full
            || self.trust == Trust::Unchanged && self.walk_input == self.given_input
    }

    /// Which way is up for a character: against [`gravity`](Self::gravity), unless its [`CharacterAbilities::up`] is
    /// set. With no gravity, it is the character's own Y axis.
    pub fn up(&self) -> Vec3 {
        let chosen = self
            .get::<CharacterAbilities>()
            .and_then(|abilities| abilities.up);
        (chosen.map(Vec3::from))
            // Dividing by the length, unlike `normalize`, gives an exact axis for gravity along one.
            .or(Some(-self.gravity / self.gravity.length()).filter(|up| up.is_normalized()))
            .unwrap_or(self.body.rotation * Vec3::Y)
    }

    /// Keeps a character on whatever it stands on, and otherwise still.
    pub(crate) fn stand(&mut self) {
        (self.motion.velocity, self.motion.acceleration) = default();
        if let (Some(&character), MovementMode::Walking) =
            (self.get::<Character>(), self.motion.mode)
        {
            let up = self.body.rotation * Vec3::Y;
            let mut step = CharacterStep::new(self, character, up);
            step.look_around(0.0);
            step.standing();
        }
    }

    /// Raises `MovementModeChanged` if the mode differs from the last step's, whatever changed it.
    pub(crate) fn note_mode(&mut self) {
        let to = self.motion.mode;
        if let Some(from) = self.contacts.mode.replace(to).filter(|&from| from != to) {
            self.report(Incident::ModeChanged { from, to });
        }
    }
}

impl CharacterStep<'_, '_> {
    fn step(&mut self, wish: Vec3) {
        let exit_pace = self.play_root_motion();
        self.wish = wish.clamp_length_max(1.0);
        self.look_around(self.context.motion.velocity.length() * self.dt);
        self.crouch();
        if let Some(held) = self.actions {
            let memory = &mut self.context.motion.memory;
            memory.sprinting =
                held.sprint && self.abilities.sprint_speed.is_some() && !memory.crouching;
        }
        if !self.leave_overlaps() {
            return;
        }
        self.choose_flying();
        self.choose_climbing();
        self.choose_swimming();
        if matches!(
            self.mode(),
            MovementMode::Walking | MovementMode::Falling | MovementMode::Custom(_)
        ) {
            self.wish = self.level(wish).clamp_length_max(1.0);
        }
        self.look_around(0.0);
        match self.mode() {
            MovementMode::Walking => self.walking(),
            MovementMode::Falling => self.falling(),
            MovementMode::Flying => self.flying(),
            MovementMode::Swimming => self.swimming(),
            MovementMode::Climbing => self.climbing(),
            MovementMode::Custom(_) | MovementMode::Ragdoll => {
                self.context.motion.base = None;
                self.advance(self.context.motion.velocity * self.dt, Support::Free);
            }
        }
        self.leave_presses();
        self.face();
        if let Some(pace) = exit_pace {
            let (velocity, most) = (self.context.motion.velocity, pace * self.run_speed());
            let is_driven = matches!(self.drive, Some(Drive::Travel { lifts: true, .. }));
            let driven = if is_driven {
                velocity
            } else {
                self.level(velocity)
            };
            self.context.motion.velocity += driven.clamp_length_max(most) - driven;
        }
    }

    /// Plays one step of root motion. On its last step, returns the share of top speed that the character may keep.
    fn play_root_motion(&mut self) -> Option<f32> {
        let (playing, world) = (
            self.context.motion.memory.root_motion.take()?,
            self.context.world(),
        );
        let curves = world.resource::<RootMotionCurves>();
        let Some((drive, rest)) =
            playing.advance(self.context.step, self.context.body.rotation, curves)
        else {
            world.resource::<ActorProblems>().report("root motion", || {
                format!(
                    "{} cannot play curve {}. Put it in `RootMotionCurves`, on every peer.",
                    self.context.entity,
                    playing.curve_id().unwrap_or_default()
                )
            });
            return None;
        };
        if let Drive::Impulse(impulse) = drive {
            self.context.motion.velocity += impulse / self.character.mass;
        }
        (self.drive, self.context.motion.memory.root_motion) = (Some(drive), rest);
        playing.exit_pace().filter(|_| rest.is_none())
    }

    fn face(&mut self) {
        let (up, rotation) = (self.up(), self.context.body.rotation);
        let facing = |way: Vec3| {
            let (forward, way) = (rotation * Vec3::NEG_Z, self.level(way).try_normalize()?);
            Some(f32::atan2(forward.cross(way).dot(up), forward.dot(way)))
        };
        let most = self.character.turn_speed * self.dt;
        let angle = match self.drive {
            Some(Drive::Travel { turn, .. }) => Some(turn),
            _ if most == 0.0 && up == Vec3::Y => {
                self.context.body.rotation = Quat::from_rotation_y(self.context.motion.yaw);
                None
            }
            _ if most == 0.0 => facing(self.context.motion.view()),
            _ if self.mode() == MovementMode::Climbing => self
                .ladder_direction()
                .and_then(facing)
                .map(|angle| angle.clamp(-most, most)),
            _ => facing(self.wish).map(|angle| angle.clamp(-most, most)),
        };
        self.turn(angle.unwrap_or(0.0));
    }

    /// Turns the character about its up axis. Angles as small as rounding errors are ignored, or it would never rest.
    pub(super) fn turn(&mut self, angle: f32) {
        if angle.abs() > 1e-5 {
            self.context.body.rotation = turned(self.context.body.rotation, self.up() * angle);
        }
    }
}
