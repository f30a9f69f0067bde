//! Shows each client the actors near its viewers, as fast as its budget allows.

use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_replicon::{
    prelude::*,
    server::{server_tick::ServerTick, visibility::client_visibility::ClientVisibility},
};

use super::presence::{Changes, Presenter};
use super::{
    connection::Connection, registry::ActorRegistry, settings::RelevancySettings,
    visibility::VisibilityRules,
};
use crate::actor::hierarchy::{Hierarchy, Transforms};
use crate::actor::{origin::WorldOrigin, spawn::Spawn};
use crate::core::settings::{ActorOverride, or_shared};
use crate::simulation::control::ControlledBy;

/// Makes an entity on the server a point from which this client sees, beside the actors that it
/// controls. A client with neither gets everything.
#[derive(Component, Reflect, Debug, Clone, Copy, PartialEq, Eq, Deref)]
#[type_path = "bevy_replicon_actors::server::relevancy"]
#[reflect(Component)]
#[require(Transform)]
pub struct Viewer(pub ClientId);

/// Collects each client's viewer positions: its [`Viewer`]s and the actors that it controls.
pub(crate) fn find_viewers(
    mut connections: Query<&mut Connection>,
    viewers: Query<(Entity, AnyOf<(&Viewer, &ControlledBy)>, Option<&Spawn>), Allow<Disabled>>,
    hierarchy: Hierarchy,
    transforms: Transforms,
    origin: Res<WorldOrigin>,
) {
    for mut connection in &mut connections {
        connection.interest.viewers.clear();
        connection.interest.own.clear();
    }
    for (entity, (viewer, controller), spawn) in &viewers {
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
                connection.interest.own.extend(spawn.map(|spawn| spawn.id));
            }
        }
    }
}

/// Updates replicon's visibility from each client's interest. It runs just before replicon sends:
/// if it hid an actor earlier and the game then despawned that actor, the client would never be
/// told.
pub(crate) fn show_relevant(
    (mut registry, mut changes): (ResMut<ActorRegistry>, ResMut<Changes>),
    mut clients: Query<(
        Entity,
        &mut Connection,
        &mut ClientVisibility,
        Option<&ActorOverride<RelevancySettings>>,
    )>,
    presenter: Presenter,
    (settings, rules): (Res<RelevancySettings>, Res<VisibilityRules>),
    (time, tick): (Res<Time<Real>>, Res<ServerTick>),
) {
    let entity_of = |id| {
        let entry = registry.get(id).filter(|entry| !entry.state.meta.gone);
        entry.map(|entry| entry.entity)
    };
    clients
        .par_iter_mut()
        .for_each(|(client, mut connection, mut visibility, own)| {
            let mut changed = Vec::new();
            let Connection {
                interest,
                acks,
                meter,
                ..
            } = &mut *connection;
            // Replicon makes every entity visible by default, so each new actor has to be looked at.
            if interest.has_begun() {
                changed.extend(registry.new_actors.iter().filter_map(|&id| entity_of(id)));
                changed.extend(&changes.0);
            } else {
                changed.extend(&presenter.all);
            }
            for actor in std::mem::take(&mut interest.returning) {
                registry
                    .id_of(actor)
                    .inspect(|&id| interest.urgent.push(id));
                changed.push(actor);
            }
            interest.update(&registry, or_shared(own, &settings), time.elapsed(), |id| {
                changed.extend(entity_of(id));
                acks.forget(id);
            });
            interest.admit(
                meter.for_spawns(),
                acks.acked_update(),
                time.elapsed(),
                |id| {
                    let actor = entity_of(id)?;
                    changed.push(actor);
                    Some(rules.shows(&visibility, actor))
                },
            );
            for entity in changed {
                presenter.update((client, &mut visibility), interest, (entity, **tick));
            }
            // Replicon offers a signature only to a client that lacks the entity.
            for actor in std::mem::take(&mut interest.offering) {
                visibility.set(actor, presenter.bits.entity, false);
                if let Some(id) = registry.id_of(actor) {
                    interest.forget(id);
                    acks.forget(id);
                }
                interest.offered.remove(&actor);
                interest.returning.push(actor);
            }
            // Replicon's visibility map keeps its peak capacity. Copying it frees the excess.
            if interest.end_stream()
                && let Some(compact) = ClientVisibility::from_reflect(&*visibility)
            {
                *visibility = compact;
            }
        });
    registry.new_actors.clear();
    changes.0.clear();
}
