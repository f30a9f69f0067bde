//! Swimming: the character moves freely in all three axes, but cannot rise above its floating depth.

use bevy::prelude::*;

use crate::simulation::character::volumes::Water;
use crate::simulation::character::{advance::Support, motion::MovementMode, step::CharacterStep};

/// The submerged shares of a character's height at which it stops swimming, starts swimming,
/// floats, and is too deep to jump out.
const WADING: f32 = 0.5;
const SWIMMING: f32 = 0.6;
const FLOATING: f32 = 0.7;
const DIVING: f32 = 0.85;
/// The rate at which water takes away speed in excess of `swim_speed`, each second.
const DRAG: f32 = 3.0;

impl CharacterStep<'_, '_> {
    /// The share of the character's height that is submerged, and the `Water` that it is deepest in.
    fn immersion(&self) -> Option<(f32, Water)> {
        let (stance, world) = (self.near.stance, self.context.world());
        let (crown, height) = (
            self.position() + stance.up * stance.half_height(),
            2.0 * stance.half_height(),
        );
        let depths = self.context.sensors.iter().filter_map(|sensor| {
            let water = *world.get::<Water>(sensor.entity)?;
            Some((
                1.0 - sensor.cast_ray(crown, -stance.up, height)? / height,
                water,
            ))
        });
        depths.max_by(|a, b| a.0.total_cmp(&b.0))
    }

    /// Starts or stops swimming.
    pub(in crate::simulation::character) fn choose_swimming(&mut self) {
        let depth = self.immersion().map_or(0.0, |(depth, _)| depth);
        let is_leaping = self.context.motion.velocity.dot(self.up()) > 0.0 && depth < DIVING;
        match self.mode() {
            MovementMode::Walking if depth > SWIMMING => self.enter(MovementMode::Swimming),
            MovementMode::Falling if depth > SWIMMING && !is_leaping => {
                self.enter(MovementMode::Swimming)
            }
            MovementMode::Swimming if depth < WADING => {
                self.context.motion.mode = MovementMode::Falling
            }
            _ => {}
        }
    }

    pub(in crate::simulation::character) fn swimming(&mut self) {
        let (depth, water) = self.immersion().unwrap_or_default();
        if self.wants_to_jump() && depth < DIVING {
            self.jump(false);
            self.let_go(Vec3::ZERO);
            return self.fall();
        }
        let (before, up, speed) = (
            self.context.motion.velocity,
            self.up(),
            self.abilities.swim_speed,
        );
        let current = if water.current.is_finite() {
            water.current
        } else {
            Vec3::ZERO
        };
        let mut goal = self.wish * speed + current;
        if depth < 1.0 {
            // The swimmer slows as it nears the floating depth, and rests within a centimetre of that depth.
            let below = (depth - FLOATING) * 2.0 * self.near.stance.half_height();
            let most = 4.0 * (below - below.clamp(-0.01, 0.01));
            goal -= up * (goal.dot(up) - most).max(0.0);
        }
        let excess = (before - current) - (before - current).clamp_length_max(speed);
        self.context.motion.velocity -= excess * (DRAG * self.dt).min(1.0);
        self.accelerate(goal, 0.5, true);
        self.advance(self.travel_since(before), Support::Free);
    }
}
