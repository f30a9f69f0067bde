//! Shows each client the actors near its viewers, as fast as its budget allows.

use bevy::prelude::*;
use bevy_replicon::{
    prelude::*,
    server::visibility::{
        client_visibility::ClientVisibility, filters_mask::FilterBit, registry::FilterRegistry,
    },
    shared::replication::registry::ReplicationRegistry,
};

use super::{
    connection::Connection, registry::ActorRegistry, settings::RelevancySettings,
    visibility::VisibilityRules,
};
use crate::actor::hierarchy::{Hierarchy, Transforms};
use crate::actor::origin::WorldOrigin;
use crate::simulation::control::ControlledBy;

/// Makes an entity on the server a point from which this client sees, beside the actors that it
/// controls. A client with neither gets everything.
#[derive(Component, Reflect, Debug, Clone, Copy, PartialEq, Eq, Deref)]
#[type_path = "bevy_replicon_actors::server::relevancy"]
#[reflect(Component)]
#[require(Transform)]
pub struct Viewer(pub ClientId);

/// The replicon visibility bit that hides actors which are irrelevant or still queued.
#[derive(Resource)]
pub(crate) struct RelevancyBit(FilterBit);

impl FromWorld for RelevancyBit {
    fn from_world(world: &mut World) -> Self {
        world.resource_scope(|world, mut filters: Mut<FilterRegistry>| {
            world.resource_scope(|world, mut registry: Mut<ReplicationRegistry>| {
                Self(filters.register_scope::<Entity>(
                    world,
                    &mut registry,
                    ScopeLifetime::WhileVisible,
                ))
            })
        })
    }
}

/// Collects each client's viewer positions: its [`Viewer`]s and the actors that it controls.
pub(crate) fn find_viewers(
    mut connections: Query<&mut Connection>,
    viewers: Query<(Entity, AnyOf<(&Viewer, &ControlledBy)>)>,
    hierarchy: Hierarchy,
    transforms: Transforms,
    origin: Res<WorldOrigin>,
) {
    connections
        .iter_mut()
        .for_each(|mut connection| connection.interest.viewers.clear());
    for (entity, (viewer, controller)) in &viewers {
        let position =
            origin.to_shared(hierarchy.world_pose(entity, &transforms).translation.into());
        // A viewer that is nowhere must not open up the whole world.
        let position = Some(position)
            .filter(|at| at.is_finite())
            .unwrap_or_default();
        for client in [viewer.map(|viewer| viewer.0), controller.map(|by| by.0)] {
            if let Some(ClientId::Client(client)) = client
                && let Ok(mut connection) = connections.get_mut(client)
            {
                connection.interest.viewers.push(position);
            }
        }
    }
}

/// Updates replicon's visibility from each client's interest. It runs just before replicon sends:
/// if it hid an actor earlier and the game then despawned that actor, the client would never be
/// told.
pub(crate) fn show_relevant(
    mut registry: ResMut<ActorRegistry>,
    mut clients: Query<(&mut Connection, &mut ClientVisibility)>,
    (settings, bit, rules, time): (
        Res<RelevancySettings>,
        Res<RelevancyBit>,
        Res<VisibilityRules>,
        Res<Time<Real>>,
    ),
) {
    let serve = |(mut connection, mut visibility): (Mut<Connection>, Mut<ClientVisibility>)| {
        let Connection {
            interest,
            acks,
            meter,
            ..
        } = &mut *connection;
        let entity_of = |id| {
            registry
                .get(id)
                .filter(|entry| !entry.state.meta.gone)
                .map(|entry| entry.entity)
        };
        // Replicon makes every entity visible by default, so hide actors until they are admitted.
        let mut hide = |actor| visibility.set(actor, bit.0, false);
        if interest.has_begun() {
            let new = registry.new_actors.iter();
            new.filter_map(|&id| entity_of(id)).for_each(hide);
        } else {
            registry.living().for_each(|(_, entry)| hide(entry.entity));
        }
        interest.update(&registry, &settings, time.elapsed(), |id| {
            entity_of(id).inspect(|&actor| visibility.set(actor, bit.0, false));
            acks.forget(id);
        });
        interest.admit(meter.for_spawns(), acks.acked_update(), |id| {
            let actor = entity_of(id)?;
            visibility.set(actor, bit.0, true);
            Some(rules.shows(&visibility, actor))
        });
        // Replicon's visibility map keeps its peak capacity. Copying it frees the excess.
        if interest.end_stream()
            && let Some(compact) = ClientVisibility::from_reflect(&*visibility)
        {
            *visibility = compact;
        }
    };
    // On most ticks there is too little to do to be worth other threads.
    clients.iter_mut().for_each(serve);
    registry.new_actors.clear();
}
