//! Detects the sudden changes of velocity that a client cannot predict.

use bevy::prelude::*;

/// A change of this many metres a second in one step is a blow, a kick or a jump.
const BLOW: f32 = 1.5;
/// A change of acceleration by this many metres a second squared is a turn.
const TURN: f32 = 12.0;

/// An actor's motion over its latest step.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Trend {
    velocity: Vec3,
    acceleration: Vec3,
    teleports: u8,
}

/// What a client can work out about an actor by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Predictable {
    /// Nothing, since the game moves the actor.
    None,
    /// The actor's collisions.
    Collisions,
    /// The actor's collisions, but not the steering by its rules, since no input is relayed.
    Unsteered,
}

impl Trend {
    /// Stores the velocity and the count of teleports after a step of `step` seconds. Returns whether they are a sudden
    /// change that a client could not predict.
    pub fn is_broken_by(
        &mut self,
        velocity: Vec3,
        teleports: u8,
        step: f32,
        predictable: Predictable,
    ) -> bool {
        // The motion before a teleport may be hidden from a client, so it must not affect later results.
        if teleports != self.teleports {
            *self = Self {
                velocity,
                teleports,
                ..default()
            };
            return true;
        }
        let change = velocity - self.velocity;
        let before = std::mem::replace(
            self,
            Self {
                velocity,
                acceleration: change / step,
                teleports,
            },
        );
        // Hitting something slows a body down.
        let is_foreseen =
            predictable != Predictable::None && velocity.length() < 0.9 * before.velocity.length();
        let turns = predictable == Predictable::Unsteered
            && self.acceleration.distance(before.acceleration) > TURN
            && self.acceleration.length() > TURN;
        change.length() > BLOW && !is_foreseen || turns
    }
}
