//! Client-authoritative movement: lending an actor to the client that controls it.

use bevy::prelude::*;

use super::{control::ControlledBy, input::components::Sampled};
use crate::core::motion::state::RigidBodyState;
use crate::core::settings::{Setting, SettingError, check};
use crate::core::time::clock::Tick;

/// Lends an actor's movement to the client that it is [`ControlledBy`](crate::ControlledBy).
///
/// Insert it on the server. That client's own simulation, or whatever it writes to the `Transform`, then moves the
/// actor, with no corrections. Replace `ControlledBy` to hand the actor on, and remove either component to take it
/// back. The server's copy of the actor follows the client's as fast as these limits allow.
///
/// The loan is suspended while the actor is attached, or is held or towed by an actor that the client does not control.
#[derive(Component, Debug, Clone, Copy)]
#[require(Sampled)]
pub struct ClientAuthority {
    /// The highest speed that the client may give any point of the actor, in metres a second. Up to 400. Speed from
    /// gravity or from a moving floor does not count.
    pub max_speed: f32,
    /// The furthest that a state from the client may be from the server's copy of the actor, in metres.
    pub max_distance: f32,
    /// Whether the actor's solid colliders may pass through fixed colliders.
    pub crosses_scenery: bool,
    /// The game's own test of each state from the client, given in world space. Returning false refuses the state.
    pub check: fn(&World, Entity, &RigidBodyState) -> bool,
}

impl Default for ClientAuthority {
    fn default() -> Self {
        Self {
            max_speed: 50.0,
            max_distance: 8.0,
            crosses_scenery: false,
            check: |_, _, _| true,
        }
    }
}

impl ClientAuthority {
    /// The defaults, with some fields changed.
    pub fn with(change: impl FnOnce(&mut Self)) -> Self {
        let mut limits = Self::default();
        change(&mut limits);
        limits
    }
}

impl Setting for ClientAuthority {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, max_speed in 0.0..=400.0, max_distance in 0.0..=1e6)
    }
}

/// Suspends the loan of a body that another player's rules keep pulling, and holds the tick of the latest pull. The
/// borrower would apply each pull a round trip late, so the body would swing about, far from where its holder sees it.
#[derive(Component, Debug, Clone, Copy)]
pub(crate) struct Suspended(pub Tick);

/// Suspends the loan of `pulled`, if it has one, unless the borrower also controls `puller`.
pub(crate) fn suspend(world: &mut World, puller: Entity, pulled: Entity, tick: Tick) {
    let controller = |actor| world.get::<ControlledBy>(actor);
    if world.get::<ClientAuthority>(pulled).is_some() && controller(pulled) != controller(puller) {
        world.entity_mut(pulled).insert(Suspended(tick));
    }
}

/// Triggered on the server when a state from a client fails the actor's [`ClientAuthority`]. The client's copy of the
/// actor is reset to the server's state.
#[derive(EntityEvent, Debug, Clone, Copy)]
#[non_exhaustive]
pub struct ClientStateRefused {
    /// The actor.
    pub entity: Entity,
    /// The state that the client sent.
    pub state: RigidBodyState,
}
