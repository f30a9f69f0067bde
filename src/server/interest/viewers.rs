//! Finds the points from which each client sees.

use bevy::ecs::{entity::EntityHashSet, entity_disabling::Disabled};
use bevy::prelude::*;
use bevy_replicon::prelude::*;

use super::leaps::Locator;
use crate::actor::{life::Pooled, origin::WorldOrigin, replication::spawn::Spawn};
use crate::core::settings::{ActorOverride, or_shared};
use crate::server::{link::connection::Connection, settings::RelevancySettings};
use crate::simulation::control::ControlledBy;

/// Makes an entity on the server a point from which this client sees, beside the actors that it
/// controls.
///
/// A client that loses its last viewer goes on seeing from that position. A client that has never had a viewer sees
/// from the server's origin.
#[derive(Component, Reflect, Debug, Clone, Copy, PartialEq, Eq, Deref)]
#[type_path = "bevy_replicon_actors::server::relevancy"]
#[reflect(Component)]
#[require(Transform)]
pub struct Viewer(pub ClientId);

/// Collects each client's viewer positions: its [`Viewer`]s and the actors that it controls.
pub(crate) fn find_viewers(
    mut placed: Local<EntityHashSet>,
    mut connections: Query<(&mut Connection, Option<&ActorOverride<RelevancySettings>>)>,
    viewers: Query<
        (
            Entity,
            AnyOf<(&Viewer, &ControlledBy)>,
            Option<&Spawn>,
            Has<Pooled>,
        ),
        Allow<Disabled>,
    >,
    locator: Locator,
    origin: Res<WorldOrigin>,
    settings: Res<RelevancySettings>,
) {
    for (mut connection, own) in &mut connections {
        let interest = &mut connection.interest;
        interest.own.clear();
        if !interest.has_had_viewer {
            interest.viewers.clear();
            let needs_place = !or_shared(own, &settings).everything;
            interest.viewers.extend(needs_place.then_some(origin.0));
        }
    }
    placed.clear();
    for (entity, (viewer, controller), spawn, is_pooled) in &viewers {
        for client in [viewer.map(|viewer| viewer.0), controller.map(|by| by.0)] {
            let Some(ClientId::Client(client)) = client else {
                continue;
            };
            let Ok((mut connection, _)) = connections.get_mut(client) else {
                continue;
            };
            let interest = &mut connection.interest;
            interest.own.extend(spawn.map(|spawn| spawn.id));
            // A pooled actor may be parked anywhere, so a dead player's view stays where it was.
            if let Some(position) = locator.position(entity)
                && !(is_pooled && interest.has_had_viewer)
            {
                if placed.insert(client) {
                    interest.viewers.clear();
                }
                interest.viewers.push(position);
                interest.has_had_viewer = true;
            }
        }
    }
}
