//! Predicts the attachments and handovers that the player's rules ask for.
//!
//! Each request becomes a predicted state in the `SnapshotBuffer`, which the rest of the client treats like a received
//! one. It is dropped once the server sends a record for that tick, or confirms the tick.

use bevy::prelude::*;
use bevy_rapier3d::prelude::RigidBody;

use crate::actor::{origin::WorldOrigin, ties::attachment::Attachment};
use crate::client::{link::input::InputQueue, link::stream::SnapshotStream, proxies::Proxies};
use crate::client::{proxy_state::ProxyState, snapshot_buffer::SnapshotBuffer};
use crate::core::{motion::state::RigidBodyState, time::clock::ActorClock};
use crate::physics::live::Physics;
use crate::simulation::rules::requests::Request;
use crate::wire::state::{Meta, Mode, Packed};

/// Marks an actor whose newest state may be predicted.
#[derive(Component)]
#[component(storage = "SparseSet")]
pub(crate) struct Requested;

pub(crate) fn predict(
    request: On<Request>,
    mut commands: Commands,
    mut actors: Query<(&mut SnapshotBuffer, &mut ProxyState, Option<&Attachment>)>,
    physics: Physics,
    (proxies, inputs): (Res<Proxies>, Res<InputQueue>),
    (clock, origin, time): (Res<ActorClock>, Res<WorldOrigin>, Res<Time<Fixed>>),
) {
    let Request {
        child,
        parent,
        pose,
        ..
    } = *request;
    let Ok([(own, _, attachment), (carrier, ..)]) = actors.get_many([child, parent]) else {
        return;
    };
    let [mut meta, parent_meta] = [own, carrier].map(|buffer| buffer.newest().meta.clone());
    let attached_to = meta
        .frame
        .filter(|_| meta.mode.is_attached())
        .map(|id| proxies.get(id).unwrap_or(Entity::PLACEHOLDER));
    if !request.is_possible(attached_to, parent_meta.controller != 0) {
        return;
    }
    let step = time.delta_secs();
    let mut state = RigidBodyState::still(pose);
    (meta.mode, meta.frame, meta.socket) = match request.release {
        None => (Mode::Attached, proxies.ids.get(&parent).copied(), None),
        Some(linear_velocity) => {
            let is_dynamic = attachment.and_then(Attachment::own_body) == Some(RigidBody::Dynamic);
            state = RigidBodyState {
                linear_velocity,
                asleep: false,
                ..state
            }
            .ahead(step);
            (
                if is_dynamic {
                    Mode::Physics
                } else {
                    Mode::Plain
                },
                None,
                None,
            )
        }
    };
    let mut states = vec![(child, meta, state)];
    if let Some([from, _]) = request.handover() {
        let controller = |actor| {
            if actor == from {
                0
            } else {
                inputs.number.unwrap_or(0)
            }
        };
        states[0].1.controller = controller(child);
        let meta = Meta {
            controller: controller(parent),
            frame: None,
            ..parent_meta
        };
        let is_free = !parent_meta.mode.is_attached();
        states.extend(
            physics
                .body(parent)
                .filter(|_| is_free)
                .map(|body| (parent, meta, body.state().ahead(step))),
        );
    }
    for (actor, meta, state) in states {
        if let Ok((mut buffer, mut proxy, _)) = actors.get_mut(actor) {
            // The state is for the next tick, since the server's records show a new controller only from then.
            buffer.predict(Packed::new(clock.tick() + 1, meta, &state, origin.0));
            proxy.on_update();
            proxy.on_displaced();
            commands.entity(actor).insert(Requested);
        }
    }
}

/// Drops each predicted state whose tick the server has confirmed without sending a record.
pub(crate) fn expire(
    mut commands: Commands,
    mut actors: Query<(Entity, &mut SnapshotBuffer, &mut ProxyState), With<Requested>>,
    stream: Res<SnapshotStream>,
) {
    for (actor, mut buffer, mut proxy) in &mut actors {
        if stream.confirmed.is_some_and(|tick| buffer.retract_by(tick)) {
            proxy.on_update();
            proxy.on_displaced();
        }
        if !buffer.is_predicted() {
            commands.entity(actor).remove::<Requested>();
        }
    }
}
