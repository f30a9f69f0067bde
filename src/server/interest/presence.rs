//! Defines `Presence`: how much a client may know of an actor. `review` keeps it current, and the send code checks it.

use bevy::ecs::entity::{EntityHashMap, EntityHashSet};
use bevy::prelude::*;
use fixedbitset::FixedBitSet;

use super::filter_scopes::{FilterBits, Hiding};
use crate::wire::id::ActorId;

/// How much of an actor a client has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Presence {
    /// The client has the entity, and is sent the actor's records, relayed inputs and events.
    Whole,
    /// The client has the entity and its `Spawn`, but a filter blocks records, relayed inputs and events.
    Withheld,
    /// The client has the entity and its components, except `Spawn` and `Joints`.
    Kept,
    Hidden,
}

/// What decides one client's [`Presence`] of one actor.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Grounds {
    pub hiding: Hiding,
    /// Whether the client's `Interest` has admitted the actor.
    pub is_shown: bool,
    /// Whether the actor has `Lasting`, without which a client could not tell that it is absent.
    pub is_lasting: bool,
    /// Whether the actor has `KeepOnClients`, or is a level actor whose signature the client has been sent.
    pub is_public: bool,
    /// Whether the client controls the actor, or one that carries it.
    pub is_own: bool,
    /// Whether the crate let replicon send the entity on its last tick.
    pub had_entity: bool,
}

impl Presence {
    pub fn decide(grounds: Grounds) -> Self {
        if grounds.is_shown {
            return match grounds.hiding {
                Hiding::Nothing => Self::Whole,
                _ => Self::Withheld,
            };
        }
        // Under `AlwaysPresent`, replicon would send a returning entity's current components.
        let may_arrive = grounds.is_public && grounds.hiding <= Hiding::Movement;
        let stays = grounds.had_entity
            && grounds.hiding != Hiding::Entity
            && (grounds.is_public || grounds.is_own);
        if grounds.is_lasting && (may_arrive || stays) {
            Self::Kept
        } else {
            Self::Hidden
        }
    }
}

/// What the game's filters hide of one actor from one client.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Filtered {
    /// The actor's own filters that deny the client.
    pub bits: FilterBits,
    /// The most that is hidden, by the actor's own filters or by those of a carrier.
    pub hiding: Hiding,
}

/// The entities whose presence may have changed for every client, for reasons other than distance.
#[derive(Resource, Default)]
pub(crate) struct Changes(pub EntityHashSet);

/// One client's stored presences. Only replicon needs to tell [`Presence::Kept`] from [`Presence::Hidden`], so that
/// difference is kept in its visibility bits alone.
#[derive(Debug, Default)]
pub(crate) struct Presences {
    whole: FixedBitSet,
    /// The actors that were whole or withheld on replicon's last tick.
    spawned: FixedBitSet,
    /// Has no entry for an actor that no filter touches.
    filtered: EntityHashMap<Filtered>,
    /// The entities whose presence is to be decided again on replicon's next tick.
    pub unsettled: Vec<Entity>,
    /// The actors that were spawned on the client, or became `Whole` again, on this replicon tick.
    pub gained: Vec<Gained>,
    /// The quiet actors of which replicon may have something to send to this client on this tick.
    pub to_wake: Vec<Entity>,
    /// Whether this client's visibility bits have been set yet. Until then they say that everything is visible.
    pub are_told: bool,
}

/// An actor that was spawned on a client, or became `Whole` for it, on this replicon tick.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Gained {
    pub id: ActorId,
    /// Whether the client lacks the actor's `Spawn`, so that replicon sends it.
    pub is_spawned: bool,
}

impl Presences {
    /// Whether the client may be sent the actor's records and relayed inputs.
    pub fn is_whole(&self, id: ActorId) -> bool {
        self.whole.contains(id.index())
    }

    /// Stores what replicon is about to be told. Returns whether the actor has become whole or
    /// been spawned.
    pub fn set(&mut self, id: ActorId, presence: Presence) -> bool {
        let is_whole = presence == Presence::Whole;
        let has_spawn = is_whole || presence == Presence::Withheld;
        let is_spawned = !replace(&mut self.spawned, id, has_spawn) && has_spawn;
        let is_gained = !replace(&mut self.whole, id, is_whole) && is_whole || is_spawned;
        if is_gained {
            self.gained.push(Gained { id, is_spawned });
        }
        is_gained
    }

    /// Stops all sending at once, ahead of replicon's tick. Returns whether the actor was whole.
    pub fn revoke(&mut self, id: ActorId) -> bool {
        replace(&mut self.whole, id, false)
    }

    pub fn whole(&self) -> impl Iterator<Item = ActorId> {
        self.whole.ones().map(|index| ActorId(index as u32))
    }

    pub fn filtered(&self, actor: Entity) -> Filtered {
        self.filtered.get(&actor).copied().unwrap_or_default()
    }

    /// Returns whether the stored value changed.
    pub fn set_filtered(&mut self, actor: Entity, filtered: Filtered) -> bool {
        let before = if filtered == Filtered::default() {
            self.filtered.remove(&actor)
        } else {
            self.filtered.insert(actor, filtered)
        };
        before.unwrap_or_default() != filtered
    }

    pub fn all_filtered(&self) -> impl Iterator<Item = (Entity, Filtered)> {
        (self.filtered.iter()).map(|(&actor, &filtered)| (actor, filtered))
    }
}

fn replace(set: &mut FixedBitSet, id: ActorId, is_member: bool) -> bool {
    let was_member = set.contains(id.index());
    if was_member != is_member {
        set.grow(id.index() + 1);
        set.toggle(id.index());
    }
    was_member
}

#[cfg(test)]
mod tests {
    use super::{Hiding::*, Presence::*, *};

    #[test]
    fn each_mix_of_grounds_has_its_presence() {
        // Shown, lasting, public, own, and whether the client had the entity.
        let table = [
            (Nothing, [1, 0, 0, 0, 0], Whole),
            (Movement, [1, 0, 0, 0, 1], Withheld),
            (Updates, [1, 1, 1, 0, 1], Withheld),
            (Nothing, [0, 0, 0, 0, 1], Hidden),
            (Nothing, [0, 1, 0, 0, 1], Hidden),
            (Nothing, [0, 1, 1, 0, 0], Kept),
            (Nothing, [0, 1, 0, 1, 1], Kept),
            (Nothing, [0, 1, 0, 1, 0], Hidden),
            (AfterSpawn, [0, 1, 1, 0, 1], Kept),
            (AfterSpawn, [0, 1, 1, 0, 0], Hidden),
            (Entity, [0, 1, 1, 0, 1], Hidden),
        ];
        for (hiding, flags, presence) in table {
            let [is_shown, is_lasting, is_public, is_own, had_entity] = flags.map(|flag| flag == 1);
            let grounds = Grounds {
                hiding,
                is_shown,
                is_lasting,
                is_public,
                is_own,
                had_entity,
            };
            assert_eq!(Presence::decide(grounds), presence, "{grounds:?}");
        }
    }
}
