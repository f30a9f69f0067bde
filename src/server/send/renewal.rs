//! Sends the states that the authority has renewed, though nothing in them has changed but the tick.

use bevy::prelude::*;

use super::registry::ActorRegistry;
use crate::authority::gather::renewal::Renewal;
use crate::server::link::connection::Connection;
use crate::wire::id::ActorId;

pub(crate) fn resend_all(
    (mut renewal, mut registry): (ResMut<Renewal>, ResMut<ActorRegistry>),
    mut connections: Query<&mut Connection>,
) {
    if !std::mem::take(&mut renewal.is_unsent) {
        return;
    }
    for id in (0..registry.id_count()).map(ActorId) {
        if let Some(entry) = registry.get_mut(id) {
            entry.needs_new_tick = true;
            for mut connection in &mut connections {
                connection.acks.resend(id);
            }
        }
    }
}
