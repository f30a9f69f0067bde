//! The speed limit of a client-authoritative (lent) actor. Each of its points may move at `ClientAuthority::max_speed`
//! on top of its free motion: the motion that it has from gravity and from its floor.

use std::time::Duration;

use bevy::prelude::*;

/// How long an actor's peak free speed still counts towards the limit on claims. A late claim may be from before an
/// impact that the server has already simulated.
const MEMORY: Duration = Duration::from_secs(1);
/// A rolling body's top moves this many times as fast as its centre.
const ROLLING: f32 = 2.0;

/// The velocities of a rigid body, or its change of pose in a step.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Twist {
    pub linear: Vec3,
    pub angular: Vec3,
}

impl Twist {
    pub fn scaled(self, by: f32) -> Self {
        Self {
            linear: self.linear * by,
            angular: self.angular * by,
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            linear: self.linear + other.linear,
            angular: self.angular + other.angular,
        }
    }

    pub fn minus(self, other: Self) -> Self {
        self.plus(other.scaled(-1.0))
    }
}

/// Spheres whose convex hull encloses an actor's colliders: each an offset from the centre of mass
/// in the world's axes, and a radius.
#[derive(Debug)]
pub(crate) struct Points(pub Vec<(Vec3, f32)>);

impl Points {
    /// The highest speed that any point of the actor reaches under `twist`.
    pub fn fastest(&self, twist: Twist) -> f32 {
        let axis = twist.angular.normalize_or_zero();
        let (along, across) = (
            twist.linear.dot(axis),
            twist.linear - axis * twist.linear.dot(axis),
        );
        let speed = |&(centre, radius): &(Vec3, f32)| {
            let round = twist.angular.cross(centre).length() + twist.angular.length() * radius;
            along.hypot(across.length() + round)
        };
        (self.0.iter().map(speed)).fold(twist.linear.length(), f32::max)
    }

    /// The fraction of `twist` that keeps every point's speed within `most`.
    pub fn share_within(&self, twist: Twist, most: f32) -> f32 {
        let fastest = self.fastest(twist);
        if fastest <= most {
            1.0
        } else {
            most.max(0.0) / fastest
        }
    }

    /// The speed that a spin alone gives the fastest point.
    pub fn spin(&self, angular: Vec3) -> f32 {
        self.fastest(Twist {
            angular,
            ..default()
        })
    }
}

/// What acts on a lent actor in one step, as the server finds it.
#[derive(Debug, Default)]
pub(crate) struct Surroundings {
    /// Zero unless gravity can move the actor now.
    pub gravity: Vec3,
    /// How far the actor has moved since the last step.
    pub moved: Vec3,
    /// The velocity of the floor below the actor, at the actor's centre of mass.
    pub floor: Twist,
    pub contact: Contact,
    /// The seconds by which the claim is late.
    pub late: f32,
}

#[derive(Debug, Default)]
pub(crate) enum Contact {
    #[default]
    None,
    /// A character slides along the surfaces with these normals.
    Sliding(Vec<Vec3>),
    /// A body may bounce any way, and tumble.
    Bouncing,
}

/// The motion that a lent actor has from gravity and its floor rather than from its client. Each part shrinks when the
/// actor stops moving that way, so a client cannot save up speed.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct FreeMotion {
    /// The velocity from the actor's floor, or from the last floor that it left.
    floor: Twist,
    /// The velocity from gravity.
    fall: Vec3,
    /// The speed that the actor's loss of height is worth, which a bounce may turn in any direction.
    energy: f32,
    /// The speed that spin from a bounce may give the actor's fastest point.
    spin: f32,
    /// The highest recent free speed, and its age.
    peak: (f32, Duration),
}

impl FreeMotion {
    /// The free motion of an actor that has this velocity when it is lent.
    pub fn new(velocity: Vec3, gravity: Vec3) -> Self {
        let fall = along(velocity, gravity.normalize_or_zero() * velocity.length());
        Self {
            fall,
            energy: fall.length(),
            ..default()
        }
    }

    /// Advances by one step, in which the actor is to move at `wanted`. Returns the part of `wanted` that gravity and
    /// the floor account for.
    pub fn step(
        &mut self,
        wanted: Twist,
        points: &Points,
        around: &Surroundings,
        step: Duration,
    ) -> Twist {
        let [kept, found] = [self.floor, around.floor].map(|floor| Twist {
            linear: along(wanted.linear - self.fall, floor.linear),
            angular: along(wanted.angular, floor.angular),
        });
        let rest = |floor: Twist| points.fastest(wanted.minus(floor));
        self.floor = if rest(found) <= rest(kept) {
            found
        } else {
            kept
        };
        let own = wanted.minus(self.floor);

        // A late claim lacks the speed that gravity has added since the claim was made.
        let lag = around.gravity.length() * around.late;
        let gained = 2.0 * around.gravity.dot(around.moved);
        self.energy = (self.energy.powi(2) + gained).max(0.0).sqrt();
        self.fall += around.gravity * step.as_secs_f32();
        match &around.contact {
            Contact::None => {}
            Contact::Sliding(normals) => {
                for normal in normals {
                    self.fall -= normal * self.fall.dot(*normal).min(0.0);
                }
            }
            Contact::Bouncing => {
                self.fall = own.linear.clamp_length_max(self.energy);
                self.spin = ROLLING * self.energy;
            }
        }
        let down = around.gravity.normalize_or_zero();
        let (sinking, sinks) = (self.fall.dot(down), own.linear.dot(down));
        let level = along(own.linear - down * sinks, self.fall - down * sinking);
        let within = |speed: f32| speed.clamp(sinking.min(0.0), sinking.max(0.0));
        self.fall = level + down * within(sinks + lag);
        self.energy = self.energy.min(points.fastest(own) + lag);
        let spin = points.spin(own.angular);
        self.spin = self.spin.min(spin);

        let free = self.floor.plus(Twist {
            linear: level + down * within(sinks),
            angular: own.angular * if spin > 0.0 { self.spin / spin } else { 0.0 },
        });
        let speed = points.fastest(free).max(self.energy) + around.floor.linear.length();
        self.peak.1 += step;
        if speed >= self.peak.0 || self.peak.1 > MEMORY {
            self.peak = (speed, Duration::ZERO);
        }
        free
    }

    /// Whether the `claimed` velocities are impossible under `max_speed`. The actor's outer points may be somewhat
    /// faster, as when it rolls: the server then slows the actor instead of refusing the claim.
    pub fn rules_out(&self, claimed: Twist, points: &Points, max_speed: f32) -> bool {
        // The wire rounds each velocity.
        let most = max_speed + self.peak.0 + 0.05;
        claimed.linear.length() > most || points.fastest(claimed) > (ROLLING + 0.5) * most
    }
}

/// The point nearest to `wanted` between zero and `most`.
pub(crate) fn along(wanted: Vec3, most: Vec3) -> Vec3 {
    let length = most.length();
    let way = most.normalize_or_zero();
    way * wanted.dot(way).clamp(0.0, length)
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: Duration = Duration::from_millis(20);
    const GRAVITY: Vec3 = Vec3::new(0.0, -10.0, 0.0);

    /// Steps for `seconds` with the velocity that `wanted` gives for each time, and returns the last
    /// free velocity.
    fn run(free: &mut FreeMotion, seconds: f32, floor: Vec3, wanted: impl Fn(f32) -> Vec3) -> Vec3 {
        let (points, dt) = (Points(Vec::new()), STEP.as_secs_f32());
        let steps = (1..=(seconds / dt).round() as u32).map(|step| {
            let linear = wanted(step as f32 * dt);
            let around = Surroundings {
                gravity: GRAVITY,
                moved: linear * dt,
                floor: Twist {
                    linear: floor,
                    ..default()
                },
                ..default()
            };
            free.step(
                Twist {
                    linear,
                    ..default()
                },
                &points,
                &around,
                STEP,
            )
            .linear
        });
        steps.reduce(|_, last| last).unwrap()
    }

    #[test]
    fn a_fall_is_free_but_cannot_be_saved_up_or_turned_in_the_air() {
        let mut free = FreeMotion::default();
        let falling = run(&mut free, 3.0, Vec3::ZERO, |time| GRAVITY * time);
        assert!(falling.distance(GRAVITY * 3.0) < 0.01);
        assert_eq!(
            run(&mut free, 0.02, Vec3::ZERO, |_| Vec3::X * 30.0),
            Vec3::ZERO
        );

        run(&mut free, 3.0, Vec3::ZERO, |_| Vec3::ZERO);
        assert!(run(&mut free, 0.02, Vec3::ZERO, |_| GRAVITY * 3.0).length() < 0.21);
    }

    #[test]
    fn a_floors_speed_is_kept_after_leaving_it_until_the_actor_slows() {
        let (mut free, deck) = (FreeMotion::default(), Vec3::X * 40.0);
        assert_eq!(run(&mut free, 1.0, deck, |_| deck * 1.1), deck);
        assert_eq!(run(&mut free, 1.0, Vec3::ZERO, |_| deck * 1.1), deck);
        run(&mut free, 0.02, Vec3::ZERO, |_| deck / 4.0);
        assert_eq!(run(&mut free, 1.0, Vec3::ZERO, |_| deck), deck / 4.0);
    }

    #[test]
    fn a_spinning_planks_speed_is_that_of_its_tips() {
        let plank = Points(vec![(Vec3::X * 2.0, 0.0), (Vec3::X * -2.0, 0.0)]);
        let spin = |angular| {
            plank.fastest(Twist {
                linear: Vec3::Z,
                angular,
            })
        };
        assert_eq!([spin(Vec3::Y * 3.0), spin(Vec3::X * 3.0)], [7.0, 1.0]);
    }
}
