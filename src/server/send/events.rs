//! Sends actor events to clients.

use bevy::ecs::{entity_disabling::Disabled, system::SystemParam};
use bevy::prelude::*;
use bevy_replicon::{prelude::*, server::visibility::client_visibility::ClientVisibility};

use super::registry::ActorRegistry;
use crate::actor::replication::events::{Announceable, SendEvent, Stamped};
use crate::core::param::with_param;
use crate::core::settings::{ActorOverride, or_shared};
use crate::server::interest::pooled_filters::{self, Skipped};
use crate::server::interest::{denial::Denials, filter_scopes::Hiding, leaps::Locator};
use crate::server::{link::connection::Connection, settings::RelevancySettings};
use crate::simulation::control::ControlledBy;

pub(crate) fn register<E: Announceable>(app: &mut App) {
    app.insert_resource(SendEvent(send::<E>));
}

fn send<E: Announceable>(world: &mut World, stamped: &Stamped<E>) {
    if !world.contains_resource::<ActorRegistry>()
        || *world.resource::<State<ServerState>>() != ServerState::Running
    {
        return;
    }
    pooled_filters::refresh(world);
    for client in with_param::<Audience, _>(world, |audience| audience.of(stamped.actor)) {
        world.write_message(ToClients {
            targets: SendTargets::Single(ClientId::Client(client)),
            message: stamped.clone(),
        });
    }
}

#[derive(SystemParam)]
struct Audience<'w, 's> {
    clients: Query<
        'w,
        's,
        (
            Entity,
            &'static Connection,
            &'static ClientVisibility,
            &'static Skipped,
            Option<&'static ActorOverride<RelevancySettings>>,
        ),
    >,
    controllers: Query<'w, 's, &'static ControlledBy, Allow<Disabled>>,
    registry: Res<'w, ActorRegistry>,
    settings: Res<'w, RelevancySettings>,
    denials: Denials<'w, 's>,
    locator: Locator<'w, 's>,
}

impl Audience<'_, '_> {
    /// The clients for which the actor is `Presence::Whole`, or would be if relevancy were reviewed at this moment. The
    /// game may have spawned, hidden or teleported the actor since the last review.
    fn of(&self, actor: Entity) -> Vec<Entity> {
        let (registry, locator) = (&self.registry, &self.locator);
        let root = locator.hierarchy.root(actor);
        let id = registry.id_of(actor);
        let has_leapt = [actor, root].map(|actor| locator.leap(actor, registry)) != [None; 2];
        let place = locator.place(root, registry);
        let mut audience = Vec::new();
        for (client, connection, visibility, skipped, own) in &self.clients {
            let (interest, settings) = (&connection.interest, or_shared(own, &self.settings));
            let is_wanted = id.is_some_and(|id| interest.wants(id));
            let owner = ControlledBy(ClientId::Client(client));
            let is_relevant = is_wanted && !has_leapt
                || place.is_some_and(|place| interest.reaches(&place, is_wanted, settings))
                || (self.controllers.iter_many([actor, root])).any(|by| *by == owner);
            if is_relevant && self.denials.of(actor, visibility, skipped).hiding == Hiding::Nothing
            {
                audience.push(client);
            }
        }
        audience
    }
}
