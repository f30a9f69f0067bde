//! Keeps Rapier from simulating the bodies that are out of reach.
//!
//! A body that moves along its path is kinematic. One at rest is a sleeping dynamic body, which costs Rapier nothing,
//! and answers at once when rules push it from afar.

use bevy::prelude::*;
use bevy_rapier3d::prelude::RigidBody;

use crate::client::proxy_state::ProxyState;
use crate::physics::{body::Body, live::PhysicsMut, out_of_reach::OutOfReach};

pub(crate) fn keep_types(
    mut physics: PhysicsMut,
    actors: Query<(Entity, &ProxyState, &RigidBody), (With<OutOfReach>, Changed<ProxyState>)>,
) {
    actors.iter().for_each(|(actor, proxy, &own)| {
        let wanted = match proxy.sampled_at() {
            Some(_) => RigidBody::KinematicPositionBased,
            None => own,
        };
        if let Some(Body { id, .. }) = physics.body(actor)
            && physics.bodies().set_type(id, wanted)
        {
            physics.bodies().stop(id);
        }
    });
}
