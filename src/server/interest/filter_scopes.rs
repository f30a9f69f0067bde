//! Finds out what each of the game's visibility filters hides.
//!
//! Replicon keeps a filter's scope and lifetime private. So a scratch server, which borrows the
//! `FilterRegistry`, hides one entity with the filter's bit and looks at what replicon sends.

use bevy::{prelude::*, state::app::StatesPlugin};
use bevy_replicon::{
    prelude::*,
    server::{
        server_tick::ServerTick,
        visibility::{
            client_visibility::ClientVisibility,
            filters_mask::{FilterBit, FiltersMask},
            registry::FilterRegistry,
        },
    },
};

use crate::actor::replication::protocol::DATAGRAM;

/// How much of an actor a filter hides from a client that it denies, least first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Hiding {
    /// At most the components that the game has named through `keep_movement_visible`.
    #[default]
    Nothing,
    /// Components that the game has not named. They may reveal the actor's position, so its movement is withheld.
    Movement,
    /// The entity, under `ScopeLifetime::AlwaysPresent`.
    AfterSpawn,
    /// The entity, under `ScopeLifetime::AfterFirstVisibility`.
    Updates,
    /// The entity, under `ScopeLifetime::WhileVisible`.
    Entity,
}

impl Hiding {
    /// Whether the client keeps the entity as it last saw it, as in a fog of war.
    pub fn is_fog(self) -> bool {
        matches!(self, Self::AfterSpawn | Self::Updates)
    }

    /// Whether an entity must be hidden entirely, given the `Hiding` of the `carrier` that it is attached to. If the
    /// carrier is only frozen (`is_fog`), the entity may stay provided that its own filter freezes it too.
    pub fn leaves_with(self, carrier: Self) -> bool {
        carrier == Self::Entity || carrier.is_fog() && !self.is_fog()
    }
}

/// A set of replicon's 32 visibility bits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct FilterBits(pub u32);

impl FilterBits {
    pub fn of(mask: FiltersMask) -> Self {
        Self(mask.iter().fold(0, |bits, bit| bits | 1 << *bit))
    }

    pub fn insert(&mut self, bit: FilterBit) {
        self.0 |= 1 << *bit;
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn indices(self) -> impl Iterator<Item = usize> {
        let rests = std::iter::successors(Some(self.0), |rest| Some(rest & rest.wrapping_sub(1)));
        (rests.take_while(|&rest| rest != 0)).map(|rest| rest.trailing_zeros() as usize)
    }
}

/// What a registered bit hides. Any scope of components gives [`Hiding::Movement`].
pub(crate) fn probe(world: &mut World, bit: FilterBit) -> Hiding {
    let mut filters = std::mem::take(&mut *world.resource_mut::<FilterRegistry>());
    let mut scratch = Scratch::new(bit);
    scratch.swap(&mut filters);
    let hiding = scratch.find_hiding();
    scratch.swap(&mut filters);
    *world.resource_mut::<FilterRegistry>() = filters;
    hiding
}

struct Scratch {
    app: App,
    client: Entity,
    bit: FilterBit,
}

impl Scratch {
    fn new(bit: FilterBit) -> Self {
        let mut app = App::new();
        app.add_plugins((
            StatesPlugin,
            RepliconSharedPlugin {
                auth_method: AuthMethod::None,
            },
            ServerPlugin::default(),
        ))
        .insert_resource(State::new(ServerState::Running))
        .init_resource::<Time<Real>>()
        .edit_schedule(PostUpdate, |schedule| {
            schedule.set_executor(bevy::ecs::schedule::SingleThreadedExecutor::new());
        })
        .finish();
        let connected = ConnectedClient { max_size: DATAGRAM };
        let client = app.world_mut().spawn(connected).id();
        Self { app, client, bit }
    }

    fn swap(&mut self, filters: &mut FilterRegistry) {
        std::mem::swap(&mut *self.app.world_mut().resource_mut(), filters);
    }

    fn find_hiding(&mut self) -> Hiding {
        let entity = self.app.world_mut().spawn(Replicated).id();
        let spawns_while_denied = self.sends(entity, false);
        self.sends(entity, true);
        if self.sends(entity, false) {
            return Hiding::Entity;
        }
        self.app.world_mut().despawn(entity);
        let tells_of_despawn = self.sends(entity, false);
        match (tells_of_despawn, spawns_while_denied) {
            (true, _) => Hiding::Movement,
            (false, true) => Hiding::AfterSpawn,
            (false, false) => Hiding::Updates,
        }
    }

    /// Sets the bit, runs one of replicon's ticks, and returns whether the client is sent anything.
    fn sends(&mut self, entity: Entity, is_visible: bool) -> bool {
        let world = self.app.world_mut();
        if let Some(mut visibility) = world.get_mut::<ClientVisibility>(self.client) {
            visibility.set(entity, self.bit, is_visible);
        }
        world.resource_mut::<ServerTick>().increment();
        world.run_schedule(PostUpdate);
        world.resource_mut::<ServerMessages>().drain_sent().count() > 0
    }
}

#[cfg(test)]
mod tests {
    use bevy_replicon::shared::replication::{
        registry::ReplicationRegistry, visibility::FilterScope,
    };

    use super::{ScopeLifetime::*, *};

    fn hiding_of<S: FilterScope>(lifetime: ScopeLifetime) -> Hiding {
        let (mut world, mut filters) = (World::new(), FilterRegistry::default());
        let bit =
            filters.register_scope::<S>(&mut world, &mut ReplicationRegistry::default(), lifetime);
        world.insert_resource(filters);
        probe(&mut world, bit)
    }

    #[test]
    fn every_scope_and_lifetime_is_told_apart() {
        let lifetimes = [WhileVisible, AfterFirstVisibility, AlwaysPresent];
        assert_eq!(
            lifetimes.map(hiding_of::<Entity>),
            [Hiding::Entity, Hiding::Updates, Hiding::AfterSpawn]
        );
        for of_components in [
            hiding_of::<SingleComponent<Name>>,
            hiding_of::<AllExcept<SingleComponent<Name>>>,
        ] {
            assert_eq!(lifetimes.map(of_components), [Hiding::Movement; 3]);
        }
    }
}
