//! A ray-cast vehicle. Its wheels keep no state, so a replay needs only the chassis.

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use crate::core::problems::ActorProblems;
use crate::core::settings::{Setting, SettingError, check, within};
use crate::simulation::rules::{context::MoveContext, others::OtherActor};
use crate::wire::quantize::{pack_signed, unpack_signed};

/// Below this many metres or radians a second, an idle vehicle is parked. Even at rest it ends each
/// step sinking a little, as the springs push once and gravity pulls throughout.
const STILL: f32 = 0.1;
/// How fast a vehicle with no throttle slows, as a share of its speed each second.
const DRAG: f32 = 4.0;

/// One wheel of a [`Vehicle`].
#[derive(Reflect, Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct VehicleWheel {
    /// Where the wheel's spring is fixed to the chassis, whose front is towards -Z.
    pub at: Vec3,
    /// The wheel's share of the steering: 1 for a front wheel, and 0 for a wheel that does not steer.
    pub steers: f32,
}

impl VehicleWheel {
    /// A wheel whose spring is fixed at this point.
    pub fn new(at: Vec3, steers: f32) -> Self {
        Self { at, steers }
    }
}

/// Sprung wheels for a dynamic body, which its rules [`drive`](MoveContext::drive). Add it on every
/// peer, beside the collider.
///
/// Forces are for each kilogram of the body, so its mass does not change how it handles.
#[derive(Component, Reflect, Debug, Clone, PartialEq)]
#[type_path = "bevy_replicon_actors::simulation::vehicle"]
#[reflect(Component)]
#[require(Steering)]
#[non_exhaustive]
pub struct Vehicle {
    /// From 1 to 32 wheels, all of them driven.
    pub wheels: Vec<VehicleWheel>,
    /// Metres.
    pub wheel_radius: f32,
    /// From a wheel's [`at`](VehicleWheel::at) to the ground, with no load, in metres.
    pub spring_length: f32,
    /// The springs' stiffness, in metres a second squared for each metre of compression.
    pub stiffness: f32,
    /// The springs' damping, in metres a second squared for each metre a second of compression.
    pub damping: f32,
    /// The share of a sideways slide that the tyres stop each second.
    pub grip: f32,
    /// The most sideways acceleration that the tyres give, in metres a second squared.
    pub traction: f32,
    /// From a standstill, in metres a second squared.
    pub acceleration: f32,
    /// Metres a second.
    pub top_speed: f32,
    /// How far the wheels turn, in radians.
    pub steering_lock: f32,
}

impl Vehicle {
    /// A car with its four wheels this many metres apart, across and along.
    pub fn car(track: f32, wheelbase: f32) -> Self {
        let wheel = |(x, z): (f32, f32)| {
            VehicleWheel::new(Vec3::new(x * track, 0.0, z * wheelbase), f32::from(z < 0.0))
        };
        Self {
            wheels: [(-0.5, -0.5), (0.5, -0.5), (-0.5, 0.5), (0.5, 0.5)]
                .map(wheel)
                .into(),
            wheel_radius: 0.4,
            spring_length: 0.75,
            stiffness: 70.0,
            damping: 10.0,
            grip: 9.0,
            traction: 60.0,
            acceleration: 13.0,
            top_speed: 14.0,
            steering_lock: 0.55,
        }
    }

    /// A wheel's heading on the chassis.
    pub(crate) fn heading(&self, wheel: &VehicleWheel, steer: f32) -> Quat {
        Quat::from_rotation_y(-self.steering_lock * wheel.steers * steer)
    }

    /// The acceleration from one wheel's spring, tyre and engine. The result and `velocity` are in the wheel's axes.
    fn tyre(&self, velocity: Vec3, length: f32, throttle: f32) -> Vec3 {
        let spring = self.stiffness * (self.spring_length - length) - self.damping * velocity.y;
        let (forwards, most) = (-velocity.z, self.acceleration);
        let drive = match throttle == 0.0 {
            true => (-DRAG * forwards).clamp(-most / 2.0, most / 2.0),
            false => most * (throttle - forwards / self.top_speed),
        };
        Vec3::new(
            (-self.grip * velocity.x).clamp(-self.traction, self.traction),
            spring.max(0.0),
            -drive,
        )
    }
}

impl Setting for Vehicle {
    fn validate(&self) -> Result<(), SettingError> {
        within("wheels", self.wheels.len(), 1..=32)?;
        check!(self, wheel_radius in 0.01..=100.0, spring_length in 0.01..=100.0, stiffness in 0.0..=1e4,
            damping in 0.0..=1e3, grip in 0.0..=1e3, traction in 0.0..=1e4, acceleration in 0.0..=1e3,
            top_speed in 0.01..=400.0, steering_lock in 0.0..=1.6)
    }
}

/// How a vehicle was last steered, for its wheel meshes.
#[derive(Component, Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Steering(i8);

impl Steering {
    pub fn new(steer: f32) -> Self {
        Self(pack_signed(steer, 1.0))
    }

    pub fn get(self) -> f32 {
        unpack_signed(self.0, 1.0)
    }
}

impl MoveContext<'_> {
    /// Applies one step of a [`Vehicle`]'s springs, tyres and engine, and returns how many of its wheels
    /// are on the ground. `throttle` and `steer` are from -1, back or left, to 1.
    ///
    /// A vehicle falls asleep if it stands on fixed ground with no throttle or steering, and the rules do not push it.
    pub fn drive(&mut self, throttle: f32, steer: f32) -> usize {
        let Some(vehicle) = self.get::<Vehicle>().filter(|_| self.own.is_dynamic()) else {
            return 0;
        };
        if let Err(error) = vehicle.validate() {
            self.world.resource::<ActorProblems>().report("vehicle", || {
                format!("in the `Vehicle` of {}, {error}. Its wheels do nothing until that is mended.", self.entity)
            });
            return 0;
        }
        let ([throttle, steer], body) = (
            [throttle, steer].map(|value| value.clamp(-1.0, 1.0)),
            self.body,
        );
        let is_idle = (throttle, steer) == (0.0, 0.0) && body == self.start;
        let (mut on_ground, mut on_scenery, mut lift) = (0, 0, Vec3::ZERO);
        for wheel in &vehicle.wheels {
            let at = body.pose() * wheel.at;
            let Some(ground) =
                self.cast_ray(at, body.rotation * Dir3::NEG_Y, vehicle.spring_length)
            else {
                continue;
            };
            on_ground += 1;
            on_scenery += usize::from(ground.is_fixed);
            if body.asleep && is_idle {
                continue;
            }
            let heading = body.rotation * vehicle.heading(wheel, steer);
            let velocity = heading.inverse() * (self.velocity_at(at) - ground.velocity);
            let push = heading * vehicle.tyre(velocity, ground.distance, throttle)
                / vehicle.wheels.len() as f32;
            self.apply_force_at(push * self.mass(), at);
            lift += push;
            // The reaction is capped by the mass of the body under the wheel, or a light body would be shot out.
            if let Some(OtherActor {
                entity,
                mass: Some(mass),
                motion: None,
                ..
            }) = (!ground.is_fixed)
                .then(|| self.actor_of(ground.entity))
                .flatten()
            {
                let point = at + body.rotation * Vec3::NEG_Y * ground.distance;
                self.push_at(
                    entity,
                    -push * self.mass().min(4.0 * mass) * self.step.as_secs_f32(),
                    point,
                );
            }
        }
        // The springs push on every step, so Rapier would never put the vehicle to sleep.
        let parks = is_idle
            && on_scenery == vehicle.wheels.len()
            && body.linear_velocity.length() + body.angular_velocity.length() < STILL
            && (lift + self.gravity).length() < 0.3;
        self.sleeps_in = parks.then_some(self.body);
        self.after_live_step = Some(Box::new(move |mut actor| {
            if let Some(mut steering) = actor.get_mut::<Steering>() {
                steering.set_if_neq(Steering::new(steer));
            }
        }));
        on_ground
    }
}
