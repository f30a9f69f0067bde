//! Moves kinematic proxies over Rapier's substeps as the server's bodies move.
//!
//! Rapier makes a position-based body's whole move in the first substep. Cargo that rides smoothly on the server's
//! platform would be jerked along on the client's.

use bevy::prelude::*;

use crate::client::{proxy_state::ProxyState, snapshot_buffer::SnapshotBuffer};
use crate::physics::body::{Body, Glide};
use crate::physics::live::PhysicsMut;
use crate::wire::state::{Meta, Mode};

/// The bodies that move by velocity during this step.
#[derive(Resource, Default)]
pub(crate) struct Glides(Vec<Glide>);

/// Whether the server's body moves on every substep.
pub(crate) fn moves_evenly(meta: &Meta) -> bool {
    meta.by_velocity || meta.mode == Mode::Physics
}

pub(crate) fn begin(
    (mut glides, mut physics): (ResMut<Glides>, PhysicsMut),
    actors: Query<(Entity, &SnapshotBuffer), (With<ProxyState>, Changed<Transform>)>,
    time: Res<Time<Fixed>>,
) {
    for (actor, buffer) in &actors {
        if moves_evenly(&buffer.newest().meta)
            && let Some(Body { id, .. }) = physics.body(actor)
        {
            (glides.0).extend(physics.bodies().begin_glide(id, time.delta_secs()));
        }
    }
}

pub(crate) fn end(mut glides: ResMut<Glides>, mut physics: PhysicsMut) {
    for glide in glides.0.drain(..) {
        physics.bodies().end_glide(glide);
    }
}
