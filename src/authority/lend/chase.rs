//! Decides where a client-authoritative (lent) actor goes in one step. The server never jumps the actor to the state
//! that the client claims, but moves it there as fast as `ClientAuthority` allows, and stops it at fixed colliders.

use std::time::Duration;

use bevy::prelude::*;

use super::pace::{Contact, FreeMotion, Points, Surroundings, Twist, along};
use crate::core::motion::{pose::turn_between, state::RigidBodyState};
use crate::physics::queries::hull::Hull;
use crate::simulation::loan::ClientAuthority;

/// For how long a plain actor keeps its velocity when no claim arrives.
pub(crate) const COAST: Duration = Duration::from_millis(100);
/// A claim is refused once the actor has been unable to get nearer to it for this long.
const PATIENCE: Duration = Duration::from_millis(250);
/// A resting actor within this many metres of its claim is left to fall asleep.
const IN_PLACE: f32 = 0.005;
/// How many metres a claim may sink an actor into scenery, as Rapier's own contacts do.
const SINK: f32 = 0.05;
/// The most poses that are tried on the way to a claim.
const MAX_SAMPLES: f32 = 8.0;

/// What moves a lent actor on the server, between claims.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Nothing: the actor is neither a dynamic body nor a character.
    Plain,
    Body,
    Character,
}

/// A lent actor's state and limits as the step begins. All velocities are in world space.
pub(crate) struct LentActor<'a> {
    pub kind: Kind,
    pub limits: ClientAuthority,
    pub now: RigidBodyState,
    pub hull: Option<Hull<'a>>,
    pub points: Points,
    pub gravity: Vec3,
    pub floor: Twist,
    pub step: Duration,
}

impl<'a> LentActor<'a> {
    /// The translation and rotation that would take the actor to `to`.
    fn gap_to(&self, to: &RigidBodyState) -> Twist {
        Twist {
            linear: to.centre_of_mass() - self.now.centre_of_mass(),
            angular: turn_between(self.now.rotation, to.rotation),
        }
    }

    fn solid(&self) -> Option<&Hull<'a>> {
        self.hull.as_ref().filter(|_| !self.limits.crosses_scenery)
    }

    fn depth_at(&self, state: &RigidBodyState) -> f32 {
        let touches = self.solid().map(|hull| hull.touches(state.pose(), 0.0));
        let scenery = (touches.into_iter().flatten()).filter(|touch| touch.is_scenery);
        scenery.fold(0.0, |depth, touch| depth.max(touch.depth))
    }
}

fn velocity_of(state: &RigidBodyState) -> Twist {
    Twist {
        linear: state.linear_velocity,
        angular: state.angular_velocity,
    }
}

fn with_velocity(state: &RigidBodyState, velocity: Twist) -> RigidBodyState {
    RigidBodyState {
        linear_velocity: velocity.linear,
        angular_velocity: velocity.angular,
        asleep: false,
        ..*state
    }
}

fn shifted(state: &RigidBodyState, by: Twist) -> RigidBodyState {
    let moved = RigidBodyState {
        position: state.centre_of_mass() + by.linear,
        rotation: (Quat::from_scaled_axis(by.angular) * state.rotation).normalize(),
        ..*state
    };
    moved.uncentred(state.centre)
}

/// The server's progress in moving one lent actor towards its client's claims.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Chase {
    free: FreeMotion,
    /// The latest accepted claim and its age, kept until the actor has reached it.
    goal: Option<(RigidBodyState, Duration)>,
    /// The actor's centre of mass a step ago, and the distance that it was allowed to move in that step.
    last: Option<(Vec3, f32)>,
    /// Where a dynamic body began its last step, and how far its velocity could take it in that step.
    placed: Option<(Vec3, f32)>,
    /// The metres that a character has walked beyond what `max_speed` allows. They come off the next step's allowance.
    debt: f32,
    /// How deep the server itself has put the actor into scenery, in metres. Claims may only reduce this depth.
    sunk: f32,
    stuck: Duration,
}

impl Chase {
    pub fn new(lent: &LentActor) -> Self {
        Self {
            free: FreeMotion::new(lent.now.linear_velocity, lent.gravity),
            goal: None,
            last: None,
            placed: None,
            debt: 0.0,
            sunk: lent.depth_at(&lent.now),
            stuck: Duration::ZERO,
        }
    }

    /// Starts again from the actor's current state, after a teleport.
    pub fn restart(&mut self, lent: &LentActor) {
        *self = Self {
            free: self.free,
            ..Self::new(lent)
        };
    }

    pub fn shift(&mut self, by: Vec3) {
        self.goal
            .iter_mut()
            .for_each(|(goal, _)| goal.position += by);
        let positions = self.last.iter_mut().chain(&mut self.placed);
        positions.for_each(|(position, _)| *position += by);
    }

    /// Whether a claim is within the loan's limits.
    pub fn admits(&self, lent: &LentActor, claim: &RigidBodyState) -> bool {
        let most = lent.limits.max_speed + lent.floor.linear.length();
        !self.free.rules_out(velocity_of(claim), &lent.points, most)
            && claim.position.distance(lent.now.position) <= lent.limits.max_distance
            && self.stuck <= PATIENCE
    }

    /// Notes a step in which the actor could not follow its client.
    pub fn note_stuck(&mut self, step: Duration) {
        self.stuck += step;
    }

    /// Forgets the claims so far, after one was refused.
    pub fn give_up(&mut self) {
        (self.goal, self.stuck) = (None, Duration::ZERO);
    }

    /// The actor's state for this step, given a claim that is `late` seconds old. A simulated actor starts the step
    /// from that state, and a plain actor ends the step there. `None` leaves the actor alone.
    pub fn step(
        &mut self,
        lent: &LentActor,
        claim: Option<RigidBodyState>,
        late: f32,
    ) -> Option<RigidBodyState> {
        let (now, dt) = (&lent.now, lent.step.as_secs_f32());
        self.goal = claim
            .map(|claim| (claim, Duration::ZERO))
            .or_else(|| self.coast(lent));
        let goal = self.goal.map(|(goal, _)| goal);
        let gap = goal.map_or_else(default, |goal| lent.gap_to(&goal));
        let wanted = match lent.kind {
            Kind::Plain => gap.scaled(1.0 / dt),
            _ => velocity_of(goal.as_ref().unwrap_or(now)),
        };
        let around = self.look_around(lent, wanted, late);
        let free = self.free.step(wanted, &lent.points, &around, lent.step);
        let most = self.budget(lent, around.moved, free);
        let blow = self.take_blow(now);
        let own = wanted.minus(free);
        let share = lent.points.share_within(own, most);
        // Even with no claim, physics or input may take a body or a character over the speed limit.
        let goal = goal.or((lent.kind != Kind::Plain && share < 1.0).then_some(*now))?;
        let distance = lent.points.fastest(gap);
        if velocity_of(&goal) == default()
            && now.stopped().error(&goal, 1.0) <= IN_PLACE
            && now.linear_velocity.length() <= 0.1
        {
            (self.goal, self.stuck) = (None, Duration::ZERO);
            return None;
        }

        let own = own.scaled(share);
        let velocity = free.plus(own);
        let jump = match lent.kind {
            Kind::Plain => velocity.scaled(dt),
            _ => {
                let undone = Twist {
                    linear: along(gap.linear, -blow),
                    ..default()
                };
                let (rest, spare) = (gap.minus(undone), (most - lent.points.fastest(own)) * dt);
                // The lengths are added, since the step turns the actor further and may line up the
                // jump's translation with its rotation.
                let far = rest.linear.length() + lent.points.spin(rest.angular);
                undone.plus(rest.scaled((spare.max(0.0) / far).min(1.0)))
            }
        };
        let share = self.clear_share(lent, &goal, jump);
        if share < 1.0 && distance > 3.0 * SINK {
            self.note_stuck(lent.step);
        } else {
            self.stuck = Duration::ZERO;
        }
        let state = with_velocity(&shifted(now, jump.scaled(share)), velocity);
        if lent.kind != Kind::Body {
            return Some(state);
        }
        self.placed = Some((state.centre_of_mass(), velocity.linear.length() * dt));
        // Rapier would let a fast body tunnel through a thin wall.
        let ahead = state.ahead(dt).pose();
        let share = (lent.solid()).map_or(1.0, |hull| hull.free_share(state.pose(), ahead));
        Some(with_velocity(&state, velocity.scaled(share)))
    }

    /// How far collisions moved the body in the last step, beyond its own velocity. The client may undo that
    /// displacement at once, whatever the speed limit.
    fn take_blow(&mut self, now: &RigidBodyState) -> Vec3 {
        self.placed.take().map_or(Vec3::ZERO, |(from, own)| {
            let moved = now.centre_of_mass() - from;
            let beyond = moved.length() - own;
            moved.normalize_or_zero() * if beyond > SINK { beyond } else { 0.0 }
        })
    }

    /// The goal for a step with no claim. A moving body or character needs none, since the simulation moves it.
    fn coast(&self, lent: &LentActor) -> Option<(RigidBodyState, Duration)> {
        let (goal, since) = self.goal?;
        let since = since + lent.step;
        match lent.kind {
            Kind::Plain if since <= COAST => Some((goal.ahead(lent.step.as_secs_f32()), since)),
            Kind::Plain => Some((goal.stopped(), since)),
            _ => (velocity_of(&goal) == default() && since <= COAST).then_some((goal, since)),
        }
    }

    fn look_around(&self, lent: &LentActor, wanted: Twist, late: f32) -> Surroundings {
        let touches = |margin| {
            let touches = lent.hull.iter();
            touches.flat_map(move |hull| hull.touches(lent.now.pose(), margin))
        };
        // The client's body may meet something a step or two before the server's does.
        let speed = wanted
            .linear
            .length()
            .max(lent.now.linear_velocity.length());
        let reach = (SINK + 2.0 * speed * lent.step.as_secs_f32()).min(4.0);
        let contact = match lent.kind {
            _ if lent.gravity == Vec3::ZERO => Contact::None,
            Kind::Body if touches(reach).next().is_some() => Contact::Bouncing,
            Kind::Character => Contact::Sliding(touches(SINK).map(|touch| touch.normal).collect()),
            _ => Contact::None,
        };
        Surroundings {
            gravity: lent.gravity,
            moved: (self.last).map_or(Vec3::ZERO, |(last, _)| lent.now.centre_of_mass() - last),
            floor: lent.floor,
            contact,
            late,
        }
    }

    /// The speed that the client may give the actor in this step, beyond its `free` motion.
    fn budget(&mut self, lent: &LentActor, moved: Vec3, free: Twist) -> f32 {
        let (most, dt) = (lent.limits.max_speed, lent.step.as_secs_f32());
        let allowed = (most + free.linear.length()) * dt;
        if let Some((_, before)) = self.last.replace((lent.now.centre_of_mass(), allowed))
            && lent.kind == Kind::Character
        {
            self.debt =
                (self.debt + moved.length() - before).clamp(0.0, most * COAST.as_secs_f32());
        }
        (most - self.debt / dt).max(0.0)
    }

    /// The fraction of `jump` that the actor can make without entering scenery. Zero if scenery
    /// lies between the actor and `goal`.
    fn clear_share(&mut self, lent: &LentActor, goal: &RigidBodyState, jump: Twist) -> f32 {
        let Some((hull, thickness)) = lent
            .solid()
            .and_then(|hull| Some((hull, hull.thickness()?)))
        else {
            return 1.0;
        };
        if hull.free_share(lent.now.pose(), goal.pose()) < 1.0 {
            return 0.0;
        }
        let depth = lent.depth_at(&lent.now);
        self.sunk = self.sunk.min(depth);
        let most = depth.max(self.sunk + SINK);
        let count = (lent.points.fastest(jump) / thickness)
            .ceil()
            .clamp(1.0, MAX_SAMPLES);
        let shares = (1..=count as u32).map(|sample| sample as f32 / count);
        let is_clear =
            |&share: &f32| lent.depth_at(&shifted(&lent.now, jump.scaled(share))) <= most;
        shares.take_while(is_clear).last().unwrap_or(0.0)
    }
}
