//! One character during one step: its settings, its input and its surroundings.

use bevy::{math::bounding::BoundingVolume, prelude::*};

use super::abilities::{CharacterAbilities, CharacterActions};
use super::collision::surroundings::{Kind, Obstacle, SKIN, Stance, Surroundings};
use super::{capsule::Character, motion::MovementMode, root_motion::Drive};
use crate::core::hierarchy::lineage;
use crate::physics::{body::Body, queries::pieces::Piece};
use crate::simulation::{input::relayed::Trust, rules::context::MoveContext};

/// A body with less than this share of a character's mass cannot move the character.
pub(super) const LIGHT: f32 = 1.0 / 8.0;
/// The furthest that obstacles are looked for, in metres.
const MAX_REACH: f32 = 100.0;

pub(super) struct CharacterStep<'c, 'a> {
    pub context: &'c mut MoveContext<'a>,
    /// The character's settings for this step, with the step height scaled.
    pub character: Character,
    pub abilities: CharacterAbilities,
    /// `None` for another player's character, if its keys are unknown.
    pub actions: Option<CharacterActions>,
    pub scale: Vec3,
    pub gravity: Vec3,
    /// The length of the step, in seconds.
    pub dt: f32,
    /// Which way the input asks to go. A length of 1 is full speed.
    pub wish: Vec3,
    pub drive: Option<Drive>,
    pub near: Surroundings<'a>,
    /// The centre around which `near` was gathered, and how far from there the capsule can move
    /// without gathering again.
    covered: Option<(Vec3, f32)>,
}

impl<'c, 'a> CharacterStep<'c, 'a> {
    pub fn new(context: &'c mut MoveContext<'a>, mut character: Character, up: Vec3) -> Self {
        let scale = context.scale();
        let capsule = context.motion.capsule(&character, scale);
        character.step_height *= scale.y;
        let stance = Stance {
            up,
            radius: capsule.radius,
            half_spine: capsule.half_length,
            floor_cosine: character.max_slope.cos(),
        };
        Self {
            abilities: context.get().copied().unwrap_or_default(),
            actions: (context.trust == Trust::Full).then_some(context.actions),
            gravity: -up * context.gravity.length() * character.gravity_scale,
            dt: context.step.as_secs_f32(),
            wish: Vec3::ZERO,
            drive: None,
            near: Surroundings {
                stance,
                obstacles: Vec::new(),
            },
            covered: None,
            context,
            character,
            scale,
        }
    }

    pub fn up(&self) -> Vec3 {
        self.near.stance.up
    }

    pub fn level(&self, vector: Vec3) -> Vec3 {
        self.near.stance.level(vector)
    }

    pub fn position(&self) -> Vec3 {
        self.context.body.position
    }

    /// The centre of the capsule's lower hemisphere. The capsule stays upright, so a tilting deck carries this point.
    pub fn foot(&self) -> Vec3 {
        self.near.stance.spine(self.position())[0]
    }

    pub fn mode(&self) -> MovementMode {
        self.context.motion.mode
    }

    /// Gathers obstacles, unless `near` already holds all that a move of `reach` metres could meet.
    pub fn look_around(&mut self, reach: f32) {
        let (centre, stance) = (self.position(), self.near.stance);
        if self
            .covered
            .is_some_and(|(from, covered)| from.distance(centre) + reach <= covered)
        {
            return;
        }
        // With this margin, one query is enough on most steps.
        let reach = (reach + stance.radius / 2.0).min(MAX_REACH);
        let area = stance
            .bounds(centre)
            .grow(stance.up.abs() * self.character.step_height + reach + 4.0 * SKIN);
        let (world, actor) = (self.context.world(), self.context.entity);
        let is_carried = |entity| lineage(world, entity).any(|above| above == actor);
        let solids = self.context.solids().ignoring(&is_carried);
        let pieces = solids.pieces(area, (stance.spine(centre), stance.radius), self.dt, world);
        self.near.obstacles = pieces
            .into_iter()
            .map(|piece| self.obstacle(piece))
            .collect();
        self.covered = Some((centre, reach));
    }

    fn obstacle(&self, piece: Piece<'a>) -> Obstacle<'a> {
        let is_character = |entity| self.context.world().get::<Character>(entity).is_some();
        let kind = match piece.body {
            Some(body) if body.is_dynamic() && body.mass() >= self.character.mass * LIGHT => {
                Kind::Heavy
            }
            Some(body) if body.is_dynamic() => match piece.bounds.half_size().max_element()
                < self.near.stance.radius / 2.0
                && self.context.physics.reach(body) < self.near.stance.radius
            {
                true => Kind::Debris,
                false => Kind::Light,
            },
            Some(body) if body.entity().is_some_and(is_character) => Kind::Character,
            _ => Kind::Scenery,
        };
        let moving = piece
            .body
            .filter(|&body| kind != Kind::Character && !trembles(body));
        let shift = moving.map_or(Vec3::ZERO, |body| body.coming_shift(self.foot(), self.dt));
        Obstacle {
            piece,
            kind,
            carry: shift + piece.belt * self.dt,
            shift,
            skin: SKIN,
        }
    }

    /// Accelerates towards a `goal` velocity, or brakes if there is no input. Only the horizontal velocity changes,
    /// unless `freely` is set.
    pub fn accelerate(&mut self, goal: Vec3, grip: f32, freely: bool) {
        let velocity = self.context.motion.velocity;
        let kept = if freely {
            Vec3::ZERO
        } else {
            self.up() * velocity.dot(self.up())
        };
        let rate = match (self.wish == Vec3::ZERO, self.drive) {
            (_, Some(Drive::Travel { by, .. })) => {
                let by = if freely { by } else { self.level(by) };
                self.context.motion.velocity = kept + by / self.dt;
                return;
            }
            _ if self.context.motion.coasts => 0.0,
            (true, Some(Drive::Impulse(_))) => 0.0,
            (true, None) => self.character.braking,
            (false, _) => self.character.acceleration,
        };
        self.context.motion.velocity = velocity.move_towards(goal + kept, rate * grip * self.dt);
    }

    /// How far the character travels in the step, if its velocity was `before` as the step began.
    pub fn travel_since(&self, before: Vec3) -> Vec3 {
        let (velocity, up) = (self.context.motion.velocity, self.up());
        let mean = before.midpoint(velocity);
        self.dt
            * match self.drive {
                Some(Drive::Travel { lifts: true, .. }) => velocity,
                Some(Drive::Travel { .. }) => self.level(velocity) + up * mean.dot(up),
                _ => mean,
            }
    }

    /// The character's top speed on the ground and in the air.
    pub fn run_speed(&self) -> f32 {
        let memory = &self.context.motion.memory;
        match self.abilities.sprint_speed {
            _ if memory.crouching => self.abilities.crouch_speed,
            Some(speed) if memory.sprinting => speed,
            _ => self.character.max_speed,
        }
    }
}

/// Whether a dynamic body's motion is only the solver's jitter. A character that followed it would
/// keep waking the body.
pub(super) fn trembles(body: Body) -> bool {
    body.is_dynamic()
        && body.state().linear_velocity.length() + body.state().angular_velocity.length() < 0.02
}
