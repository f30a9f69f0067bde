//! Names the cause when a client keeps correcting an actor, and the slips in a server's set-up that it can see.

pub(crate) mod compare;
pub(crate) mod findings;
pub(crate) mod setup;

use bevy::{ecs::system::SystemState, prelude::*};

use self::findings::Finding;
use super::link::connection::Connection;
use super::{link::metering, send::registry::ActorRegistry};
use crate::core::problems::{ActorProblems, name_of};
use crate::core::stages::Stage;
use crate::physics::live::Physics;
use crate::wire::id::ActorId;

pub(crate) fn plugin(app: &mut App) {
    let checks = (judge_inquiries, setup::check_pace, setup::check_actors);
    app.init_resource::<setup::Arrivals>()
        .add_observer(setup::note_character)
        .add_systems(
            Stage::Receive,
            checks.chain().after(metering::refill).ambiguous_with_all(),
        );
}

fn judge_inquiries(
    world: &mut World,
    clients: &mut QueryState<(Entity, &mut Connection)>,
    physics: &mut SystemState<Physics>,
) {
    let take = |(client, mut own): (_, Mut<Connection>)| Some((client, own.case.take_inquiry()?));
    let now = world.resource::<Time<Real>>().elapsed();
    for (client, inquiry) in Vec::from_iter(clients.iter_mut(world).filter_map(take)) {
        let (Ok(physics), Some(connection)) = (physics.get(world), world.get::<Connection>(client))
        else {
            continue;
        };
        let registry = world.resource::<ActorRegistry>();
        let find = |id| {
            let entry = registry.get(ActorId(id)).filter(|own| !own.is_gone())?;
            connection
                .presences
                .is_whole(ActorId(id))
                .then_some(entry.entity)
        };
        let Some(actor) = find(inquiry.actor) else {
            continue;
        };
        let found = compare::compare(world, &physics, (actor, &inquiry), &find);
        let Some(mut connection) = world.get_mut::<Connection>(client) else {
            continue;
        };
        if let Some(Finding { cause, text, .. }) =
            connection.case.weigh((actor, &inquiry.builds), found, now)
        {
            world
                .resource::<ActorProblems>()
                .report_once(cause.name(), || {
                    let actor = name_of(world, actor);
                    format!("client {client} keeps correcting actor {actor}, because {text}")
                });
        }
    }
}
