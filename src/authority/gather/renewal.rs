//! Gathers every actor now and then, however still it is, so that no state's tick grows old enough to wrap.

use bevy::prelude::*;

use crate::actor::{dirty::DirtyActors, gathered::Gathered};
use crate::core::time::{ageing::Period, clock::ActorClock};

#[derive(Resource, Debug, Default)]
pub(crate) struct Renewal {
    period: Period,
    /// Whether a server has yet to send the new states.
    pub is_unsent: bool,
}

pub(crate) fn gather_all(
    (mut renewal, mut dirty): (ResMut<Renewal>, ResMut<DirtyActors>),
    mut actors: Query<(Entity, &mut Gathered)>,
    clock: Res<ActorClock>,
) {
    if renewal.period.renew(clock.tick()) {
        renewal.is_unsent = true;
        for (actor, mut gathered) in &mut actors {
            // This gives a new tick even to an actor whose movement is not replicated.
            gathered.extra_changed = true;
            dirty.add(actor, &mut gathered);
        }
    }
}
