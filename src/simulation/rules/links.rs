//! Tracks pairs of actors of which one's rules have lately pushed, or made a joint to, the other. Linked actors are
//! replayed together, drawn at the same tick, and share a reference frame.

use bevy::{
    ecs::entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};

use super::history::max_replay;
use crate::core::time::clock::{ActorClock, Tick};

#[derive(Resource, Debug, Default)]
pub(crate) struct Links {
    /// For each actor, the actors linked to it, each with the latest tick on which one acted on the other.
    pairs: EntityHashMap<EntityHashMap<Tick>>,
    /// The joints that rules made on the latest step to keep two points together. Each is the actor whose rules made
    /// the joint, the other actor, and the anchor on each.
    pub pins: Vec<(Entity, Entity, [Vec3; 2])>,
    /// The actors at the far end of the previous step's `pins`.
    pinned: EntityHashSet,
}

impl Links {
    pub fn note(&mut self, actor: Entity, other: Entity, tick: Tick) {
        for (from, to) in [(actor, other), (other, actor)] {
            let latest = self
                .pairs
                .entry(from)
                .or_default()
                .entry(to)
                .or_insert(tick);
            *latest = latest.later(tick);
        }
    }

    /// Whether this actor was linked to another on `tick` or since. An actor in `pinned` does not
    /// count, since physics alone moves it.
    pub fn is_pushed_since(&self, actor: Entity, tick: Tick) -> bool {
        !self.pinned.contains(&actor) && self.since(actor, tick).next().is_some()
    }

    /// Whether these two actors were linked on `tick` or since.
    pub fn are_linked_since(&self, actor: Entity, other: Entity, tick: Tick) -> bool {
        let latest = self.pairs.get(&actor).and_then(|others| others.get(&other));
        latest.is_some_and(|latest| latest.since(tick) >= 0)
    }

    /// Every actor that was linked to another on `tick` or since.
    pub fn all_since(&self, tick: Tick) -> impl Iterator<Item = Entity> {
        (self.pairs.keys().copied()).filter(move |&actor| self.since(actor, tick).next().is_some())
    }

    /// The actors that were linked to this one on `tick` or since.
    pub fn since(&self, actor: Entity, tick: Tick) -> impl Iterator<Item = Entity> {
        let links = self.pairs.get(&actor).into_iter().flatten();
        links.filter_map(move |(&other, latest)| (latest.since(tick) >= 0).then_some(other))
    }
}

pub(crate) fn expire(mut links: ResMut<Links>, clock: Res<ActorClock>, time: Res<Time<Fixed>>) {
    let kept = max_replay(time.timestep());
    links.pinned = links.pins.drain(..).map(|(_, other, _)| other).collect();
    links.pairs.retain(|_, others| {
        others.retain(|_, &mut tick| clock.tick().since(tick).abs() <= kept);
        !others.is_empty()
    });
}
