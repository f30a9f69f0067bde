//! Forgets what a client has kept of its proxies for so long that the ticks would wrap.

use bevy::{ecs::entity_disabling::Disabled, prelude::*};

use crate::client::{history::History, link::stream::SnapshotStream};
use crate::client::{proxy_state::ProxyState, snapshot_buffer::SnapshotBuffer};
use crate::core::time::ageing::Period;

pub(crate) fn forget_ancient(
    mut period: Local<Period>,
    mut actors: Query<(&mut SnapshotBuffer, &mut History, &mut ProxyState), Allow<Disabled>>,
    stream: Res<SnapshotStream>,
) {
    if stream.heard.is_some() && period.renew(stream.newest) {
        for (mut buffer, mut history, mut proxy) in &mut actors {
            history.forget_ancient(stream.newest);
            if buffer.forget_ancient(stream.newest) {
                proxy.on_update();
            }
        }
    }
}
