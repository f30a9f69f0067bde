//! Which actors' rules have lately acted on which others. Such actors are replayed together, and
//! share a timeline and a reference frame.

use bevy::{
    ecs::entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};

use super::history::max_replay;
use crate::core::time::clock::{ActorClock, Tick};

#[derive(Resource, Debug, Default)]
pub(crate) struct Links {
    /// For each end of a link: the other ends, each with the latest tick on which it held.
    pairs: EntityHashMap<EntityHashMap<Tick>>,
    /// The latest step's joints that keep two points together: the actor whose rules made one, the
    /// other, and the anchor on each.
    pub pins: Vec<(Entity, Entity, [Vec3; 2])>,
    /// The actors that the step before it pinned.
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

    /// Whether rules have pushed this actor, or it others, on `tick` or since. One that hangs from a
    /// pin is moved by physics alone.
    pub fn is_pushed_since(&self, actor: Entity, tick: Tick) -> bool {
        !self.pinned.contains(&actor) && self.since(actor, tick).next().is_some()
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
