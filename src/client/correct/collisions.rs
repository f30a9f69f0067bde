//! Raises the collision events that a client would miss, because a proxy is kinematic or is
//! corrected.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use crate::actor::smoother::Smoother;
use crate::client::{proxy_state::ProxyState, snapshot_buffer::SnapshotBuffer};
use crate::physics::live::{Physics, PhysicsMut};
use crate::wire::state::Mode;

/// A body that moved fewer metres than this in its last step counts as stationary.
const STILL: f32 = 0.001;

/// Lets the kinematic proxy of a dynamic body touch the level and other proxies. Rapier otherwise
/// finds a kinematic body's contacts only with dynamic ones.
pub(crate) fn touch_as_dynamic(
    mut physics: PhysicsMut,
    actors: Query<(Entity, &SnapshotBuffer), Or<(Changed<Transform>, Changed<RigidBody>)>>,
    types: Query<&ActiveCollisionTypes>,
) {
    for (actor, buffer) in &actors {
        if let Some(body) = physics.body(actor) {
            let stands_in = body.is_kinematic() && buffer.newest().meta.mode == Mode::Physics;
            let own = |collider| types.get(collider).copied().unwrap_or_default();
            physics.touch_everything(body.id, stands_in, own);
        }
    }
}

/// Raises the events of each sensor that a correction carried a proxy right through.
pub(crate) fn cross_sensors(
    mut events: MessageWriter<CollisionEvent>,
    mut actors: Query<(Entity, &mut Smoother), With<ProxyState>>,
    physics: Physics,
) {
    for (actor, mut smoother) in &mut actors {
        if let Some((way, stride)) = smoother.take_jump()
            && let Some(body) = physics.body(actor).filter(|body| body.is_enabled())
            && !is_retreat(way, stride, body.state().linear_velocity)
        {
            events.write_batch(physics.scene().crossings(body, way));
        }
    }
}

/// Whether a jump by `way` only takes back mispredicted travel, whose events were already raised.
fn is_retreat(way: Vec3, last_stride: Vec3, new_velocity: Vec3) -> bool {
    way.dot(last_stride) < -STILL * way.length() && way.dot(new_velocity) <= 0.0
}
