//! Decides where a lent actor goes in one step. It never jumps to a claim, but chases it as fast as
//! the loan allows, and stops at scenery.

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
    /// Nothing.
    Plain,
    Body,
    Character,
}

/// A lent actor as the step begins. All velocities are in the world.
pub(crate) struct Lent<'a> {
    pub kind: Kind,
    pub limits: ClientAuthority,
    pub now: RigidBodyState,
    pub hull: Option<Hull<'a>>,
    pub points: Points,
    pub gravity: Vec3,
    pub floor: Twist,
    pub step: Duration,
}

impl<'a> Lent<'a> {
    /// The change of pose that would take it to `to`.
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

/// What the server keeps of one loan.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Chase {
    free: FreeMotion,
    /// The latest claim that was accepted, until the actor has reached it, and the time since.
    goal: Option<(RigidBodyState, Duration)>,
    /// Where the actor was a step ago, and how far it was then free to move.
    last: Option<(Vec3, f32)>,
    /// Where a body began its last step, and how far its velocity could take it.
    placed: Option<(Vec3, f32)>,
    /// The metres that a character's own walking has added beyond the top speed.
    debt: f32,
    /// How deep in scenery the server has put it, in metres. The client may only lessen that.
    sunk: f32,
    stuck: Duration,
}

impl Chase {
    pub fn new(lent: &Lent) -> Self {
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

    /// Starts from where the game has put the actor.
    pub fn restart(&mut self, lent: &Lent) {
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
    pub fn admits(&self, lent: &Lent, claim: &RigidBodyState) -> bool {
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

    /// The state for this step, given a claim that is `late` by some seconds. A simulated actor
    /// starts the step from it, and a plain one ends there. `None` leaves the actor be.
    pub fn step(
        &mut self,
        lent: &Lent,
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
        // With no claim, a body may still tumble faster, and a character walk by its input.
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
                // The step then turns the actor further, which may line up the jump's two parts.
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

    /// How far another body has knocked this one in the last step. Its client may undo that at once.
    fn take_blow(&mut self, now: &RigidBodyState) -> Vec3 {
        self.placed.take().map_or(Vec3::ZERO, |(from, own)| {
            let moved = now.centre_of_mass() - from;
            let beyond = moved.length() - own;
            moved.normalize_or_zero() * if beyond > SINK { beyond } else { 0.0 }
        })
    }

    /// The goal for a step with no claim. A simulated actor that moves goes on by itself.
    fn coast(&self, lent: &Lent) -> Option<(RigidBodyState, Duration)> {
        let (goal, since) = self.goal?;
        let since = since + lent.step;
        match lent.kind {
            Kind::Plain if since <= COAST => Some((goal.ahead(lent.step.as_secs_f32()), since)),
            Kind::Plain => Some((goal.stopped(), since)),
            _ => (velocity_of(&goal) == default() && since <= COAST).then_some((goal, since)),
        }
    }

    fn look_around(&self, lent: &Lent, wanted: Twist, late: f32) -> Surroundings {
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
    fn budget(&mut self, lent: &Lent, moved: Vec3, free: Twist) -> f32 {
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

    /// The share of a jump that the actor can make without entering scenery. It makes none towards
    /// a goal that is behind some.
    fn clear_share(&mut self, lent: &Lent, goal: &RigidBodyState, jump: Twist) -> f32 {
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
