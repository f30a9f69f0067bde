//! A game's input types, and the components that hold them as bytes.

use bevy::{ecs::component::Mutable, prelude::*};
use serde::{Serialize, de::DeserializeOwned};

use crate::wire::{extra_values::ExtraValues, extra_values::Key, scan::is_finite};

/// What a player, or a bot, tells an actor to do: a component on the actor, of up to 64 bytes.
///
/// Write it at any time, on the actors that have [`LocallyControlled`](crate::LocallyControlled)
/// or, for a bot, on the authority. The crate samples it on each fixed step. On the server it holds
/// a remote player's input for the current step.
///
/// To refer to entities, mark those fields `#[entities]`, as for any component. An entity that the other peer does not
/// have arrives as `Entity::PLACEHOLDER`.
pub trait ActorInput:
    Component<Mutability = Mutable> + Serialize + DeserializeOwned + Clone + Default
{
    /// The fields that are events rather than states, such as a jump. Only ever set them to true:
    /// the crate applies each press on exactly one step, even if it comes late, and then clears it.
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        []
    }

    /// Clamps the input to what the game allows, or returns false to have it dropped.
    ///
    /// A client can send anything, though never NaN or infinity, which are dropped before this.
    fn validate(&mut self) -> bool {
        true
    }

    /// Turns this into neutral input, for a player who has lost control or stopped sending.
    fn release(&mut self) {
        *self = Self::default();
    }
}

/// An actor's inputs for the current step.
#[derive(Component, Debug, Default)]
pub(crate) struct Sampled {
    /// The encoded inputs, with this peer's entities.
    pub local: ExtraValues,
    /// The earlier inputs that the rules run with instead of `local`, under an input delay.
    pub delayed: Option<ExtraValues>,
    /// `local` with the server's entities, on a client that controls the actor.
    pub outgoing: ExtraValues,
    /// `local` without presses, on the authority, for other clients to predict from.
    pub held: ExtraValues,
    /// Whether this step's input holds a press.
    pub pressed: bool,
    /// Whether a press has been made since the last step, and waits for the next.
    pub press_waiting: bool,
}

/// A remote player's inputs, on the server.
#[derive(Component, Debug, Default)]
pub(crate) struct Arrived {
    /// Each tick's inputs that fell due on this step, oldest first. All but the last are late.
    pub due: Vec<ExtraValues>,
    /// The last inputs that fell due, on this step or an earlier one.
    pub latest: ExtraValues,
    /// How many ticks late the last entry of `due` is.
    pub late: i32,
    /// Whether input has been missing for too long to keep repeating the last.
    pub silent: bool,
    /// Presses still to be applied: each as its input type's key, and its index in `presses`.
    pub queued: Vec<(Key, usize)>,
}

pub(crate) fn without_presses<I: ActorInput>(mut input: I) -> I {
    input.presses().into_iter().for_each(|press| *press = false);
    input
}

pub(crate) fn checked<I: ActorInput>(mut input: I) -> Option<I> {
    (is_finite(&input) && input.validate()).then_some(input)
}
