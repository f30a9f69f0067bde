//! Removes from an actor's state what one client may not know: values that a filter hides or that are for the owner
//! alone, and any reference to a hidden platform (`deck`) that the actor rides.

use std::{borrow::Cow, ops::BitOr, sync::Arc, time::Duration};

use bevy::{math::DVec3, prelude::*};
use bevy_replicon::shared::replication::{
    registry::ReplicationRegistry, visibility::VisibilityScope,
};

use super::registry::{ActorRegistry, Entry};
use crate::actor::replication::extra_values::Registered;
use crate::core::{problems, time::ageing::is_old, time::clock::Tick};
use crate::server::interest::{filter_scopes::Hiding, filters::Filters, presence::Presences};
use crate::server::link::input_buffer::ClientInputs;
use crate::simulation::input::types::InputTypes;
use crate::wire::extra_values::{Key, LAST_KEY};
use crate::wire::id::ActorId;
use crate::wire::state::{Meta, Mode, Packed};

/// A set of the keys of extra values.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Keys([u64; LAST_KEY as usize / 64 + 1]);

impl Keys {
    pub fn contains(self, key: Key) -> bool {
        self.0[usize::from(key / 64)] & 1 << (key % 64) != 0
    }

    fn insert(&mut self, key: Key) {
        self.0[usize::from(key / 64)] |= 1 << (key % 64);
    }

    /// The state without these values. It is the same `Arc` if it has none of them.
    pub fn strip(self, state: &Arc<Packed>) -> Cow<'_, Arc<Packed>> {
        let mut stripped = Cow::Borrowed(state);
        for (key, _) in state.extra.iter().filter(|&(key, _)| self.contains(key)) {
            Arc::make_mut(stripped.to_mut()).extra.set(key, None);
        }
        stripped
    }
}

impl BitOr for Keys {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

/// The extra values that not every client may have.
#[derive(Resource, Debug, Default)]
pub(crate) struct Secrets {
    owner_only: Keys,
    /// For each visibility bit that the game has declared, the keys that it hides.
    by_bit: [Keys; u32::BITS as usize],
    /// All of the above.
    pub all: Keys,
    /// The keys of all the game's values. An undeclared filter may hide any of them.
    of_game: Keys,
}

/// Works the [`Secrets`] out, once the game has registered its types and filters.
pub(crate) fn find_secrets(world: &mut World) {
    let registered = std::mem::take(&mut *world.resource_mut::<Registered>());
    for name in registered.unknown_owner_only() {
        let message = format!(
            "`send_to_owner_only` does nothing for `{}`, which does not travel with the movement. Register it with \
             `replicate_with_movement` or `add_movement_rules`, or else hide it with a visibility filter.",
            ShortName(name)
        );
        problems::report(world, name, message);
    }
    let mut secrets = Secrets::default();
    for value in &registered.types {
        let scope = world.resource_scope(|world, mut registry: Mut<ReplicationRegistry>| {
            (value.scope)(world, &mut registry)
        });
        // Only a client that has an actor's rules has a use for their input.
        let mut keys = Keys::default();
        keys.insert(value.key);
        (world.resource::<InputTypes>().iter())
            .filter(|input| !input.is_relayed && input.readers.contains(&value.key))
            .for_each(|input| keys.insert(input.key));
        let add = |set: &mut Keys, is_member: bool| {
            if is_member {
                *set = *set | keys;
            }
        };
        add(&mut secrets.of_game, value.is_games);
        add(&mut secrets.owner_only, registered.is_owner_only(value));
        for (bit, filter) in &world.resource::<Filters>().declared {
            let is_hidden = match filter {
                VisibilityScope::AllExcept(_) => value.is_games && !lists(filter, &scope),
                _ => lists(filter, &scope),
            };
            add(&mut secrets.by_bit[usize::from(**bit)], is_hidden);
        }
    }
    secrets.all = (secrets.by_bit.into_iter()).fold(secrets.owner_only, BitOr::bitor);
    world.insert_resource(registered);
    world.insert_resource(secrets);
}

/// Whether a scope's list of components holds those of `component`.
fn lists(scope: &VisibilityScope, component: &VisibilityScope) -> bool {
    use VisibilityScope::{AllExcept, Components};
    let (Components(list) | AllExcept(list), Components(component)) = (scope, component) else {
        return false;
    };
    // Replicon's masks offer a union and `Debug`, but no comparison.
    let mut union = list.clone();
    union |= component;
    format!("{union:?}") == format!("{list:?}")
}

/// Redacts states for one client.
#[derive(Clone, Copy)]
pub(crate) struct Redactor<'a> {
    pub registry: &'a ActorRegistry,
    pub secrets: &'a Secrets,
    pub presences: &'a Presences,
    pub control: &'a ClientInputs,
    pub step: Duration,
}

impl<'a> Redactor<'a> {
    /// The actor's latest state, as the client may have it.
    pub fn latest(self, id: ActorId, entry: &'a Entry) -> Cow<'a, Arc<Packed>> {
        let mut state = Cow::Borrowed(&entry.state);
        if entry.has_secrets() {
            let bits = self.presences.filtered(entry.entity).bits.indices();
            let mut hidden = bits.fold(Keys::default(), |all, bit| all | self.secrets.by_bit[bit]);
            if !self.is_owner(id) {
                hidden = hidden | self.secrets.owner_only;
            }
            let is_secret = |key| self.secrets.all.contains(key);
            let mut keys = entry.state.extra.iter().map(|(key, _)| key);
            state = if keys.all(|key| !is_secret(key) || hidden.contains(key)) {
                Cow::Borrowed(&entry.public)
            } else {
                hidden.strip(&entry.state)
            };
        }
        self.off_hidden_deck(state)
    }

    /// The state to send after `sent`, and whether the actor must first be gathered again under a new tick. A client
    /// accepts only one state for each tick, so a different redaction of the same tick cannot be sent.
    pub fn after(
        self,
        sent: &Arc<Packed>,
        id: ActorId,
        entry: &'a Entry,
        now: Tick,
    ) -> (Cow<'a, Arc<Packed>>, bool) {
        if entry.is_gone() {
            return (self.last(sent, entry), false);
        }
        let mut state = self.latest(id, entry);
        let is_recent = !is_old(sent.tick, now);
        // A sleeping actor's tick would reveal when one of its secret values last changed.
        if entry.has_secrets() && state.asleep && !Arc::ptr_eq(&state, sent) {
            if is_recent && state.is_same_as(sent) {
                return (Cow::Owned(sent.clone()), false);
            }
            Arc::make_mut(state.to_mut()).tick = now;
        }
        let is_older =
            is_recent && !Arc::ptr_eq(&state, &entry.state) && state.tick.since(sent.tick) < 0;
        if Arc::ptr_eq(&state, sent) || state.tick != sent.tick && !is_older {
            return (state, false);
        }
        let differs = state.extra != sent.extra || state.meta != sent.meta;
        (Cow::Owned(sent.clone()), differs)
    }

    /// The final state of a despawned actor. Its filters and owner can no longer be checked, so the state must reveal
    /// nothing that `sent` did not.
    fn last(self, sent: &Arc<Packed>, entry: &'a Entry) -> Cow<'a, Arc<Packed>> {
        if sent.tick == entry.state.tick && !Arc::ptr_eq(sent, &entry.state) {
            return Cow::Owned(sent.clone());
        }
        let mut state = Cow::Borrowed(&entry.state);
        if entry.has_secrets() {
            Arc::make_mut(state.to_mut()).extra = sent.extra.clone();
        }
        match self.deck_of(&state) {
            Some(deck) if sent.meta.frame != state.meta.frame => self.in_world(&state, deck),
            _ => self.off_hidden_deck(state),
        }
    }

    /// Redacts, for this client, the state in a `Spawn` that all clients share.
    pub fn spawn(self, shared: &Arc<Packed>, actor: Entity) -> Arc<Packed> {
        let mut state = Cow::Borrowed(shared);
        if self.presences.filtered(actor).hiding == Hiding::Movement {
            state = self.secrets.of_game.strip(shared);
        }
        self.off_hidden_deck(state).into_owned()
    }

    /// Whether the client controls the actor, or one that carries it.
    fn is_owner(self, id: ActorId) -> bool {
        let controls = |id| self.control.actors.iter().any(|buffer| buffer.id == id);
        self.registry.lineage(id).any(|(id, _)| controls(id))
    }

    fn deck_of(self, state: &Packed) -> Option<&'a Entry> {
        self.registry.get(state.meta.ridden()?)
    }

    fn off_hidden_deck<'s>(self, state: Cow<'s, Arc<Packed>>) -> Cow<'s, Arc<Packed>> {
        match self.deck_of(&state) {
            Some(deck) if self.presences.filtered(deck.entity).hiding != Hiding::Nothing => {
                self.in_world(&state, deck)
            }
            _ => state,
        }
    }

    /// Converts a rider's state from its platform's reference frame to world space.
    fn in_world<'s>(self, rider: &Packed, deck: &Entry) -> Cow<'s, Arc<Packed>> {
        let (deck, origin) = (&deck.state, deck.state.exact_location());
        let tick = rider.tick.later(deck.tick);
        let age = tick.since(deck.tick) as f32 * self.step.as_secs_f32();
        let state = (rider.unpack(DVec3::ZERO)).out_of(&deck.path(origin).at(age));
        let meta = Meta {
            frame: None,
            mode: Mode::Adrift,
            ..rider.meta.clone()
        };
        Cow::Owned(Arc::new(Packed {
            extra: rider.extra.clone(),
            ..Packed::new(tick, meta, &state, origin)
        }))
    }
}
