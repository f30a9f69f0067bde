//! Reports the slips of a game that sets renet up itself, each of which leaves it waiting in silence.

use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon_renet::{RenetClient, RenetServer};

use super::{backend::Backend, state::Phase, state::Session};
use crate::core::problems::ActorProblems;

/// A server answers within a round trip or two, but netcode tries for much longer.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) fn check(
    mut waited: Local<Duration>,
    (server, client): (Option<Res<RenetServer>>, Option<Res<RenetClient>>),
    (backend, session): (If<Res<Backend>>, Res<Session>),
    (problems, time): (Res<ActorProblems>, Res<Time<Real>>),
) {
    if !matches!(session.phase, Phase::Offline) {
        return;
    }
    if server.is_some() && !backend.has_server || client.is_some() && !backend.has_client {
        return problems.report_once("renet plugins", || {
            "the game has made a `RenetServer` or a `RenetClient`, but nothing runs it. Add `RepliconRenetPlugins`, or \
             use `host` and `join`."
                .into()
        });
    }
    *waited = match client.is_some_and(|client| client.is_connecting()) {
        true => *waited + time.delta(),
        false => Duration::ZERO,
    };
    if *waited > PATIENCE {
        problems.report("no answer", || {
            format!(
                "the server has not let this client in after {PATIENCE:?}. Check its address and the `protocol_id`, and \
                 give each client a `client_id` of its own, or use `join`, which does."
            )
        });
    }
}
