//! The component that holds an actor's latest authoritative movement.

use bevy::prelude::*;

use crate::core::{motion::state::RigidBodyState, time::clock::Tick};

/// An actor's latest authoritative movement.
///
/// The authority fills it in [`PreReplication`](crate::ActorSystems::PreReplication). A client's
/// copy changes when a newer state arrives, which for a body that stays on its extrapolated path
/// may be as seldom as [`SendSettings::refresh`](crate::SendSettings::refresh). Writing it has no
/// effect.
#[derive(Component, Reflect, Debug, Clone, Copy, Default, PartialEq)]
#[type_path = "bevy_replicon_actors::movement"]
#[reflect(Component)]
#[non_exhaustive]
pub struct ReplicatedMovement {
    /// In this peer's coordinates, or relative to [`frame`](Self::frame).
    pub location: Vec3,
    /// In the world, or relative to [`frame`](Self::frame).
    pub rotation: Quat,
    /// The velocity of a body's centre of mass, in metres a second, in the world or relative to [`frame`](Self::frame).
    pub linear_velocity: Vec3,
    /// Radians a second. Zero unless the actor simulates physics.
    pub angular_velocity: Vec3,
    /// How fast the game turns an actor that does not simulate physics, in radians a second.
    pub(crate) turn_rate: Vec3,
    /// Whether the actor is a dynamic body on the server.
    pub replicate_physics: bool,
    /// Whether the actor's body sleeps or, for an actor that does not simulate physics, whether it stands still.
    pub asleep: bool,
    /// The server's physics tick for this state.
    pub tick: Tick,
    /// The reference frame: the actor that this one is attached to, welded into or riding.
    pub frame: Option<Entity>,
}

impl ReplicatedMovement {
    pub(crate) fn new(
        state: RigidBodyState,
        physics: bool,
        tick: Tick,
        frame: Option<Entity>,
    ) -> Self {
        let spin = |wanted| {
            if wanted {
                state.angular_velocity
            } else {
                Vec3::ZERO
            }
        };
        Self {
            location: state.position,
            rotation: state.rotation,
            linear_velocity: state.linear_velocity,
            angular_velocity: spin(physics),
            turn_rate: spin(!physics),
            replicate_physics: physics,
            asleep: state.asleep,
            tick,
            frame,
        }
    }

    /// This movement as a `RigidBodyState`.
    pub fn state(&self) -> RigidBodyState {
        RigidBodyState {
            position: self.location,
            rotation: self.rotation,
            linear_velocity: self.linear_velocity,
            angular_velocity: self.angular_velocity + self.turn_rate,
            asleep: self.asleep,
            ..default()
        }
    }
}
