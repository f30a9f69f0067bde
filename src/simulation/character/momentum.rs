//! How a character and dynamic bodies act on each other: through impacts, the character's weight, and joints.
//!
//! Rapier treats the kinematic capsule as infinitely heavy, so momentum is exchanged here, before Rapier steps.

use bevy::prelude::*;

use super::collision::surroundings::{Kind, Obstacle, SKIN, Stance};
use super::step::{CharacterStep, LIGHT};
use super::{advance::Support, collision::ground::Ground};
use crate::physics::joints::tethers::{Pull, Tether};
use crate::physics::push::{Load, Push};
use crate::physics::{body::Body, queries::convex::Gap};

/// A character weighs on a body with at most this many times the body's effective mass at the point of contact. The
/// solver cannot keep a body steady under more.
const MAX_LOAD: f32 = 4.0;
/// The radius of a character's sole, as a share of the capsule's radius.
const SOLE: f32 = 0.25;
/// How fast a rope that is too short hauls a character in, in metres a second.
const HAUL_SPEED: f32 = 3.0;
/// A face within this many radians of upright counts as touching the capsule along a line.
const UPRIGHT: f32 = 0.02;

impl CharacterStep<'_, '_> {
    /// Lets each heavy body that will reach the capsule on this step push it.
    pub fn take_blows(&mut self, support: Support) {
        for index in 0..self.near.obstacles.len() {
            let obstacle = self.near.obstacles[index];
            let approach = obstacle.shift - support.carry();
            let Some(body) = obstacle
                .piece
                .body
                .filter(|_| obstacle.kind == Kind::Heavy && approach != Vec3::ZERO)
            else {
                continue;
            };
            let gap = self.near.gap(&obstacle, self.position(), 0.0);
            let room = (gap.distance - SKIN).max(0.0);
            if approach.dot(gap.normal) > room && !self.near.stance.is_floor(gap.normal) {
                let before = self.context.motion.velocity;
                if room > 0.0 {
                    self.report_hit(obstacle.piece.entity, gap, support, obstacle.carry);
                }
                let gap = self.squarest(&obstacle, gap, body);
                self.exchange_momentum(body, gap, room, support);
                let impulse = (before - self.context.motion.velocity) * self.character.mass;
                self.near.obstacles[index].shift += body.response_at(gap.point, impulse) * self.dt;
            }
        }
    }

    /// A flat face meets the capsule along a line. This moves `gap` along that line, as near as it can
    /// to the body's centre of mass, so that a square blow does not spin the body.
    pub fn squarest(&self, obstacle: &Obstacle, gap: Gap, body: Body) -> Gap {
        let Stance {
            up,
            half_spine,
            radius,
            ..
        } = self.near.stance;
        let height = (body.centre_of_mass() - self.position())
            .dot(up)
            .clamp(-half_spine, half_spine);
        let wanted = (self.position() - gap.point).dot(up) + height;
        let point = gap.point + up * wanted;
        let is_on_face = gap.normal.dot(up).abs() < UPRIGHT
            && obstacle
                .piece
                .gap([point + gap.normal * radius; 2], radius)
                .distance
                < SKIN;
        if is_on_face {
            Gap { point, ..gap }
        } else {
            gap
        }
    }

    /// Resolves an inelastic collision with a body that is still `room` metres away.
    pub fn exchange_momentum(&mut self, body: Body, gap: Gap, room: f32, support: Support) {
        if self.context.pushes.iter().any(|push| push.body == body.id) {
            return;
        }
        let away = self.free_part(gap.normal, support).normalize_or_zero();
        let mut speed = (body.velocity_at(gap.point) - support.carry() / self.dt).dot(away);
        if body.mass() < self.character.mass * LIGHT {
            speed = speed.min(0.0);
        }
        let closing = speed - self.context.motion.velocity.dot(away) - room / self.dt;
        self.share(body, gap.point, away, closing);
    }

    /// The part of `vector` that can move the character: only the horizontal part while it is on the ground.
    fn free_part(&self, vector: Vec3, support: Support) -> Vec3 {
        match support {
            Support::Ground(_) => self.level(vector),
            _ => vector,
        }
    }

    /// Gives the character an impulse along `way`, and the body the opposite impulse at `point`, so that their relative
    /// speed changes by `speed`. Returns the character's own change of speed.
    fn share(&mut self, body: Body, point: Vec3, way: Vec3, speed: f32) -> f32 {
        let mass = self.character.mass;
        let impulse = speed.max(0.0) / (1.0 / mass + body.response_at(point, way).dot(way));
        self.context.motion.velocity += way * (impulse / mass);
        if impulse > 0.0 && body.is_dynamic() {
            self.context.pushes.push(Push {
                body: body.id,
                impulse: -way * impulse,
                load: None,
                point,
                wakes: true,
            });
        }
        impulse / mass
    }

    /// Applies the character's weight, and the impact of landing at `speed`, to a dynamic body under it. Standing still
    /// does not keep the body awake.
    pub fn weigh_on(&mut self, ground: &Ground, speed: f32) {
        let Some(body) = ground.obstacle.piece.body.filter(|body| body.is_dynamic()) else {
            return;
        };
        let (up, mass) = (self.up(), self.character.mass);
        // If the body's centre of mass is under the sole, the weight acts through it, or a ball would shoot out.
        let off_centre = self.level(ground.point - body.centre_of_mass());
        let soles = off_centre.length() / (self.near.stance.radius * SOLE);
        let point = ground.point - off_centre * (2.0 - soles).clamp(0.0, 1.0);
        let lightness = body.response_at(point, up).dot(up);

        self.context.pushes.push(Push {
            body: body.id,
            impulse: -up * (speed / (1.0 / mass + lightness)),
            load: Some(Load {
                mass: mass.min(MAX_LOAD / lightness),
                gravity: self.gravity,
            }),
            point,
            wakes: speed > 0.0 || self.context.motion.velocity != Vec3::ZERO,
        });
    }

    /// Applies the pull of rope, spring and pin joints to the character's velocity. Returns how much further the
    /// character must move to keep a rope from stretching, since the body on the other end may not follow.
    pub fn pull_by_joints(&mut self, support: Support) -> Vec3 {
        let (mass, dt) = (self.character.mass, self.dt);
        let mut held_back = Vec3::ZERO;
        let context = &*self.context;
        let made = context
            .on_others
            .joints
            .iter()
            .filter_map(|(other, joint)| Tether::made(joint, context.others.body(*other)?, mass));
        for tether in Vec::from_iter(context.physics.tethers(context.own.id, mass).chain(made)) {
            let (other, anchor) = (tether.other, tether.anchor);
            let own = self.context.body.pose() * tether.own_anchor;
            // How the other body's anchor moves in the step, relative to the character's anchor.
            let parting = other.coming_shift(anchor, dt)
                - support.carry()
                - self.context.motion.velocity * dt;
            let (way, distance) = (anchor - own + parting).normalize_and_length();
            let pull = match tether.pull {
                Pull::Spring {
                    rest,
                    stiffness,
                    damping,
                } => {
                    // Implicit, so that a stiff spring is stable.
                    let force = stiffness * (distance - rest) + damping * parting.dot(way) / dt;
                    let gain = way * force * dt / (mass + (stiffness * dt + damping) * dt);
                    self.context.motion.velocity += gain;
                    continue;
                }
                // The character is not held back by a dynamic body pinned to it, or by a light body on a rope.
                Pull::Pin if other.is_dynamic() => continue,
                Pull::Rope(_) if other.is_dynamic() && other.mass() < mass * LIGHT => continue,
                Pull::Pin => distance,
                // A little slack keeps Rapier's solver from enforcing the rope as well.
                Pull::Rope(length) => distance - (length - SKIN).max(0.0),
            };
            let speed = (pull / dt).min(parting.dot(way) / dt + HAUL_SPEED);
            if speed > 0.0 {
                held_back += way * (speed - self.share(other, anchor, way, speed)) * dt;
            }
        }
        held_back
    }
}
