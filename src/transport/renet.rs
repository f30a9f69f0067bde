//! Puts a [`Pacer`] on renet, whoever set it up.

use bevy::{ecs::change_detection::Tick as ChangeTick, prelude::*};
use bevy_replicon::prelude::*;
use bevy_replicon_renet::{RenetClient, RenetSend, RenetServer};

use super::pacer::Pacer;
use crate::actor::replication::protocol::{NextToBackend, put_next_to_backend};

pub(crate) fn plugin(app: &mut App) {
    let has_renet = || resource_exists::<RenetServer>.or_else(resource_exists::<RenetClient>);
    put_next_to_backend(app, Pace);
    app.init_resource::<Pacing>()
        .add_systems(
            PreUpdate,
            note_received
                .in_set(Pace)
                .before(NextToBackend)
                .run_if(has_renet()),
        )
        .add_systems(
            PostUpdate,
            decide.in_set(Pace).after(NextToBackend).run_if(has_renet()),
        )
        .configure_sets(
            PostUpdate,
            RenetSend
                .after(Pace)
                .run_if(|pacing: Res<Pacing>| pacing.sends),
        );
}

#[derive(SystemSet, Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Pace;

#[derive(Resource, Debug, Default)]
struct Pacing {
    pacer: Pacer,
    /// When renet's resources had last changed, once this frame's messages were read from them.
    read: [Option<ChangeTick>; 2],
    sends: bool,
}

type Ends<'w> = (Option<Res<'w, RenetServer>>, Option<Res<'w, RenetClient>>);

fn last_changed((server, client): &Ends) -> [Option<ChangeTick>; 2] {
    [
        server.as_ref().map(Res::last_changed),
        client.as_ref().map(Res::last_changed),
    ]
}

fn note_received(
    mut pacing: ResMut<Pacing>,
    ends: Ends,
    (server, client): (Option<Res<ServerMessages>>, Option<Res<ClientMessages>>),
    (channels, time): (Res<RepliconChannels>, Res<Time<Real>>),
) {
    pacing.read = last_changed(&ends);
    let mut note = |kinds: &[Channel], has_any: &dyn Fn(usize) -> bool| {
        for (_, &kind) in kinds.iter().enumerate().filter(|&(id, _)| has_any(id)) {
            pacing.pacer.note_received(kind, time.elapsed());
        }
    };
    if let Some(server) = server {
        note(channels.client_channels(), &|id| {
            server.iter_received(id).next().is_some()
        });
    }
    if let Some(client) = client {
        note(channels.server_channels(), &|id| {
            client.received_count(id) > 0
        });
    }
}

fn decide(
    mut pacing: ResMut<Pacing>,
    ends: Ends,
    (server, client): (Option<Res<ServerMessages>>, Option<Res<ClientMessages>>),
    (channels, time): (Res<RepliconChannels>, Res<Time<Real>>),
) {
    let Pacing { pacer, read, sends } = &mut *pacing;
    for (_, id, message) in server.iter().flat_map(|server| server.iter_sent()) {
        pacer.note_queued(channels.server_channels()[id], message.len());
    }
    for (id, message) in client.iter().flat_map(|client| client.iter_sent()) {
        pacer.note_queued(channels.client_channels()[id], message.len());
    }
    // The game may have given renet a message itself, on a channel that replicon does not know.
    if last_changed(&ends) != *read {
        pacer.note_queued(Channel::Unreliable, 0);
    }
    *sends = pacer.sends(time.elapsed());
}
