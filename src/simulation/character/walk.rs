//! The crate's own rules for a character.
//!
//! A step moves the capsule through the world as the previous step left it, and then carries it
//! along with whatever it stands on.

use bevy::prelude::*;

use super::{capsule::Character, motion::MovementMode};
use crate::actor::net_actor::NetRole;
use crate::core::hierarchy::lineage;
use crate::physics::query::{Hit, Solids};
use crate::physics::{body::Body, live::live_body};
use crate::simulation::context::MoveContext;

/// The gap that the capsule keeps from walls, in metres.
const SKIN: f32 = 0.01;
/// Its gap from the ground. More than the skin, so that level ground is never an obstacle.
const HOVER: f32 = 0.02;
/// Differences in height below this are put down to inexact casts.
const STILL: f32 = 0.003;

/// Where a move ended, and what it met.
type Swept<'a> = (Vec3, Vec<Hit<'a>>);

struct Ground<'a> {
    /// The height of the point that bears the capsule.
    height: f32,
    /// How far the capsule is above its hovering height.
    gap: f32,
    normal: Vec3,
    body: Option<Body<'a>>,
}

impl<'a> MoveContext<'a> {
    /// Moves a character for this step by [`walk_input`](Self::walk_input): it speeds up, brakes,
    /// jumps, falls, climbs, pushes bodies and rides platforms. It does nothing for a body.
    pub fn walk(&mut self) {
        self.walk_with(|_| {});
    }

    /// Like [`walk`](Self::walk), with the character's settings changed for this step: a higher
    /// speed for a sprint, say.
    pub fn walk_with(&mut self, change: impl FnOnce(&mut Character)) {
        let Some(&usual) = self.get::<Character>() else {
            return;
        };
        let mut character = usual;
        change(&mut character);
        let (input, is_proxy) = (self.walk_input, self.role == NetRole::SimulatedProxy);
        if !is_proxy {
            let movement = if self.motion.mode == MovementMode::Flying {
                input.movement
            } else {
                input.movement.with_y(0.0)
            };
            self.motion.acceleration = movement.clamp_length_max(1.0) * usual.acceleration;
            (self.motion.yaw, self.motion.pitch, self.motion.coasts) =
                (input.yaw, input.pitch, false);
        }
        let wish = self.motion.acceleration / usual.acceleration.max(f32::MIN_POSITIVE);
        self.with_queries(|context, queries| {
            context.simulate(&character, wish, input.jump && !is_proxy, queries)
        });
    }

    /// Keeps a character on whatever it stands on, and otherwise still.
    pub(crate) fn stand(&mut self) {
        (self.motion.velocity, self.motion.acceleration) = default();
        if let (Some(character), MovementMode::Walking) =
            (self.get::<Character>(), self.motion.mode)
        {
            self.with_queries(|context, queries| {
                let mut ground = context.find_ground(character, character.step_height, queries);
                // Casts are inexact, so on still ground the height that it has is the better one.
                if context.velocity_of(ground.as_ref()) == Vec3::ZERO
                    && let Some(ground) = &mut ground
                {
                    ground.gap = 0.0;
                }
                context.ride(character, ground.as_ref());
            });
        }
    }

    fn with_queries(&mut self, run: impl FnOnce(&mut Self, &Solids<'a, '_>)) {
        let (world, actor) = (self.world, self.entity);
        let is_carried = |entity| lineage(world, entity).any(|above| above == actor);
        run(self, &self.solids().ignoring(&is_carried));
    }

    fn simulate(
        &mut self,
        character: &Character,
        wish: Vec3,
        jump: bool,
        queries: &Solids<'a, '_>,
    ) {
        let dt = self.step.as_secs_f32();
        // Asked to go nowhere, the controller steps out of whatever has moved into the capsule.
        self.slide(character, Vec3::ZERO, None, queries);
        let mut ground = None;
        if self.motion.mode == MovementMode::Walking {
            ground = self.find_ground(character, character.step_height, queries);
            if jump && ground.is_some() {
                self.motion.velocity.y = character.jump_speed;
            }
            if ground.is_none() || self.motion.velocity.y > 0.0 {
                self.take_off(ground.take().as_ref());
            }
        }

        let before = self.motion.velocity;
        if !self.motion.coasts {
            self.motion.velocity = accelerated(before, wish, self.motion.mode, character, dt);
        }
        if self.motion.mode == MovementMode::Falling {
            self.motion.velocity += self.gravity * character.gravity_scale * dt;
        }
        let mut travel = before.midpoint(self.motion.velocity) * dt;
        if let Some(ground) = &ground {
            travel.y = -ground.normal.xz().dot(travel.xz()) / ground.normal.y;
        }
        if travel != Vec3::ZERO {
            self.slide(character, travel, ground.as_ref(), queries);
        }

        let reached = match self.motion.mode {
            MovementMode::Walking if travel == Vec3::ZERO => ground.take(),
            MovementMode::Walking => self.find_ground(character, character.step_height, queries),
            MovementMode::Falling => self.find_ground(character, 0.0, queries).filter(|ground| {
                self.motion.velocity.y <= self.velocity_of(Some(ground)).y.max(0.0)
                    || ground.normal.y < 0.99 && self.motion.velocity.dot(ground.normal) <= 0.01
            }),
            _ => None,
        };
        match (&reached, self.motion.mode) {
            (Some(_), MovementMode::Falling) => {
                self.motion.velocity =
                    (self.motion.velocity - self.velocity_of(reached.as_ref())).with_y(0.0);
                self.motion.mode = MovementMode::Walking;
            }
            (Some(_), _) => self.motion.velocity.y = 0.0,
            (None, MovementMode::Walking) => self.take_off(ground.as_ref()),
            (None, _) => {}
        }
        self.face(character, wish);
        self.ride(character, reached.as_ref());
    }

    fn take_off(&mut self, ground: Option<&Ground>) {
        self.motion.velocity += self.velocity_of(ground);
        self.motion.mode = MovementMode::Falling;
    }

    /// How fast the ground carries the capsule on this step.
    fn velocity_of(&self, ground: Option<&Ground>) -> Vec3 {
        let (dt, at) = (self.step.as_secs_f32(), self.body.position);
        let body = ground.and_then(|ground| ground.body);
        body.map_or(Vec3::ZERO, |body| (carry_of(body, dt) * at - at) / dt)
    }

    fn ride(&mut self, character: &Character, ground: Option<&Ground>) {
        let body = ground.and_then(|ground| ground.body);
        self.motion.base = body.and_then(Body::entity);
        // A character at rest must not tremble.
        self.body.position.y -= ground
            .map(|ground| ground.gap)
            .filter(|gap| gap.abs() > STILL)
            .unwrap_or(0.0);
        let motion = body.map_or(Isometry3d::IDENTITY, |body| {
            carry_of(body, self.step.as_secs_f32())
        });
        if motion != Isometry3d::IDENTITY {
            // The capsule stays upright, so it is its lower end that a tilting deck holds.
            let foot = self.body.position - Vec3::Y * character.half_spine();
            self.body.position += motion * foot - foot;
            if character.turn_speed > 0.0 {
                self.body.rotation = (Quat::from_rotation_y(motion.rotation.to_scaled_axis().y)
                    * self.body.rotation)
                    .normalize();
            }
        }
    }

    fn face(&mut self, character: &Character, wish: Vec3) {
        if character.turn_speed == 0.0 {
            self.body.rotation = Quat::from_rotation_y(self.motion.yaw);
        } else if wish.xz() != Vec2::ZERO {
            let way = Quat::from_rotation_y(f32::atan2(-wish.x, -wish.z));
            self.body.rotation = self
                .body
                .rotation
                .rotate_towards(way, character.turn_speed * self.step.as_secs_f32())
                .normalize();
        }
    }

    fn slide(
        &mut self,
        character: &Character,
        travel: Vec3,
        ground: Option<&Ground>,
        queries: &Solids<'a, '_>,
    ) {
        let start = self.body.position;
        let (end, hits) = self.sweep(character, start, travel, queries);
        let obstacle = hits
            .iter()
            .map(|hit| hit.normal)
            .find(|normal| normal.y < character.max_slope.cos());
        let stepped = ground.zip(obstacle).and_then(|(ground, normal)| {
            // A slow capsule would only graze the edge of a high step, so it gets a foothold.
            let foothold = -normal.with_y(0.0) * (SKIN + 0.05 * character.radius);
            [travel, travel + foothold]
                .into_iter()
                .find_map(|travel| self.step_up(character, travel, ground, queries))
        });
        let progress = |end: Vec3| (end - start).xz().dot(travel.xz());
        let (end, hits) = stepped
            .filter(|(above, _)| progress(*above) > progress(end))
            .unwrap_or((end, hits));
        self.body.position = end;
        hits.iter().for_each(|hit| self.collide(character, hit));
    }

    /// Goes up, along and down on to higher ground. Rapier's own stepping refuses steep stairs.
    fn step_up(
        &self,
        character: &Character,
        travel: Vec3,
        from: &Ground,
        queries: &Solids<'a, '_>,
    ) -> Option<Swept<'a>> {
        let start = self.body.position;
        let (raised, _) = self.sweep(character, start, Vec3::Y * character.step_height, queries);
        let (over, hits) = self.sweep(character, raised, travel.with_y(0.0), queries);
        let ground = self.ground_below(over, character, raised.y - start.y, queries)?;
        let end = over - Vec3::Y * ground.gap;
        (ground.height - from.height <= character.step_height + STILL
            && ground.height > from.height - STILL
            && end.y > start.y)
            .then_some((end, hits))
    }

    fn sweep(
        &self,
        character: &Character,
        from: Vec3,
        travel: Vec3,
        queries: &Solids<'a, '_>,
    ) -> Swept<'a> {
        let dt = self.step.as_secs_f32();
        queries.slide(
            character.capsule(),
            from,
            travel,
            SKIN,
            character.max_slope,
            dt,
        )
    }

    /// Shares momentum with a dynamic body, and loses it to anything else that stopped the capsule.
    fn collide(&mut self, character: &Character, hit: &Hit) {
        let normal = hit.normal;
        let is_floor = normal.y >= character.max_slope.cos();
        let away = if self.motion.mode == MovementMode::Walking {
            normal.with_y(0.0).normalize_or_zero()
        } else {
            normal
        };
        if is_floor && self.motion.mode != MovementMode::Flying {
            return;
        }
        let Some(body) = hit.body.filter(|body| body.is_dynamic()) else {
            self.motion.velocity -= away * self.motion.velocity.dot(away).min(0.0);
            return;
        };
        if self.pushes.iter().all(|&(pushed, _)| pushed != body.id) {
            let base = self
                .motion
                .base
                .filter(|_| self.motion.mode == MovementMode::Walking);
            let carried = base.and_then(|base| live_body(self.world, base));
            let carried = carried.map(|base| base.velocity_at(self.body.position));
            let closing =
                (body.state().linear_velocity - carried.unwrap_or_default() - self.motion.velocity)
                    .dot(away)
                    .max(0.0);
            let impulse = closing * body.mass() * character.mass / (body.mass() + character.mass);
            self.motion.velocity += away * impulse / character.mass;
            self.pushes.push((body.id, -away * impulse));
        }
    }

    /// The ground within `reach` below the hovering height, if it can be stood on.
    fn find_ground(
        &self,
        character: &Character,
        reach: f32,
        queries: &Solids<'a, '_>,
    ) -> Option<Ground<'a>> {
        self.ground_below(self.body.position, character, reach, queries)
    }

    fn ground_below(
        &self,
        centre: Vec3,
        character: &Character,
        reach: f32,
        queries: &Solids<'a, '_>,
    ) -> Option<Ground<'a>> {
        let (foot, ball) = (
            centre - Vec3::Y * character.half_spine(),
            Capsule3d::new(character.radius, 0.0),
        );
        let hit = queries.cast_capsule(ball, foot, Vec3::NEG_Y, reach + 2.0 * HOVER)?;
        // On an edge the contact slants, though the surface just past it may be level.
        let mut normal = hit.normal;
        if normal.y < 0.999 {
            let above = hit.point - normal.with_y(0.0).normalize_or_zero() * 0.02 + Vec3::Y * 0.1;
            let surface = queries.cast_ray(above, Vec3::NEG_Y, 0.2, true);
            normal = surface
                .map(|surface| surface.normal)
                .filter(|surface| surface.y > normal.y)
                .unwrap_or(normal);
        }
        let is_character = |body: &Body| {
            body.entity()
                .is_some_and(|entity| self.world().get::<Character>(entity).is_some())
        };
        // Brushing an edge is no landing, but one who walks down stairs brushes each.
        let bears = self.motion.mode == MovementMode::Walking || hit.normal.y > 0.2;
        (normal.y >= character.max_slope.cos() && bears).then(|| Ground {
            height: hit.point.y,
            gap: hit.along - HOVER,
            normal,
            body: hit
                .body
                .filter(|body| !body.is_fixed() && !is_character(body)),
        })
    }
}

/// How the ground will carry a capsule in the coming step.
fn carry_of(ground: Body, dt: f32) -> Isometry3d {
    // Following the solver's tremors would keep waking the body.
    let speed = ground.state().linear_velocity.length() + ground.state().angular_velocity.length();
    if ground.is_dynamic() && speed < 0.02 {
        Isometry3d::IDENTITY
    } else {
        ground.coming_motion(dt)
    }
}

/// The velocity after a step of input. `wish` is the input's movement.
fn accelerated(
    velocity: Vec3,
    wish: Vec3,
    mode: MovementMode,
    character: &Character,
    dt: f32,
) -> Vec3 {
    let (goal, idle) = (
        wish.clamp_length_max(1.0) * character.max_speed,
        wish == Vec3::ZERO,
    );
    let rate = if idle {
        character.braking
    } else {
        character.acceleration
    };
    match mode {
        MovementMode::Walking => velocity.move_towards(goal.with_y(velocity.y), rate * dt),
        MovementMode::Falling if !idle => {
            velocity.move_towards(goal.with_y(velocity.y), rate * character.air_control * dt)
        }
        MovementMode::Flying => velocity.move_towards(goal, rate * dt),
        _ => velocity,
    }
}
