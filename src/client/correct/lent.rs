//! Samples the state to send for each actor that this client moves under `ClientAuthority`.

use bevy::prelude::*;
use bevy_replicon::shared::server_entity_map::ServerEntityMap;

use crate::actor::origin::WorldOrigin;
use crate::actor::plan::{Mover, Plan};
use crate::actor::ties::hierarchy::{Hierarchy, Transforms};
use crate::client::proxy_state::ProxyState;
use crate::core::motion::{pose::turn_between, state::RigidBodyState};
use crate::physics::live::Physics;
use crate::simulation::{character::motion::CharacterMotion, control::LocallyControlled};
use crate::wire::loan::{Claim, LOAN_BYTES};

/// The encoded `Claim` to send for this tick.
#[derive(Component, Debug, Default)]
pub(crate) struct LoanState(Option<[u8; LOAN_BYTES]>);

impl LoanState {
    pub fn bytes(&self) -> Option<&[u8]> {
        self.0.as_ref().map(|bytes| &bytes[..])
    }
}

pub(crate) fn sample(
    mut commands: Commands,
    mut actors: Query<
        (
            Entity,
            (&Plan, &ProxyState),
            Option<&CharacterMotion>,
            Option<&mut LoanState>,
        ),
        With<LocallyControlled>,
    >,
    (physics, hierarchy, transforms): (Option<Physics>, Hierarchy, Transforms),
    (origin, time): (Res<WorldOrigin>, Res<Time<Fixed>>),
    map: Res<ServerEntityMap>,
) {
    for (actor, (plan, proxy), motion, current) in &mut actors {
        let body = physics
            .as_ref()
            .and_then(|physics| physics.body(actor))
            .filter(|body| body.is_dynamic());
        // After a teleport, a simulated actor is first brought to the present.
        let is_behind = proxy.must_restart() && (body.is_some() || motion.is_some());
        let Some(teleports) = proxy
            .teleports()
            .filter(|_| plan.mover == Mover::Lent && !is_behind)
        else {
            current.into_iter().for_each(|mut current| current.0 = None);
            continue;
        };
        let before = current
            .as_ref()
            .and_then(|current| Claim::read(current.bytes()?, origin.0));
        let mut state = RigidBodyState::still(hierarchy.world_pose(actor, &transforms));
        match (
            body,
            motion,
            before.filter(|before| before.teleports == teleports),
        ) {
            (Some(body), ..) => state = body.state(),
            (_, Some(motion), _) => state.linear_velocity = motion.velocity,
            // Derive the velocities from the previous claim. A change within its quantization counts as none.
            (.., Some(Claim { state: before, .. })) => {
                let (way, turn) = (
                    state.position - before.position,
                    turn_between(before.rotation, state.rotation),
                );
                let rate = |change: Vec3| {
                    if change.length() < 0.001 {
                        Vec3::ZERO
                    } else {
                        change / time.delta_secs()
                    }
                };
                (state.linear_velocity, state.angular_velocity) = (rate(way), rate(turn));
            }
            _ => {}
        }
        // The server has a moving platform elsewhere on this tick, so a rider's state is sent relative to the platform.
        let base = motion
            .and_then(|motion| motion.base)
            .filter(|_| body.is_none());
        let ride = proxy.ride().map(|ride| (ride.frame, ride.state));
        let floor = ride
            .filter(|&(frame, _)| body.is_some() || Some(frame) == base)
            .or_else(|| Some((base?, physics.as_ref()?.body(base?)?.state())));
        let mut frame = 0;
        if let Some((floor, moving)) = floor {
            // A character's velocity is relative to its base.
            if body.is_none() {
                state = state
                    .within(&RigidBodyState::still(moving.pose()))
                    .out_of(&moving);
            }
            if let Some(theirs) = map.to_server().get(&floor) {
                (state, frame) = (state.within(&moving), theirs.to_bits());
            }
        }
        let claim = Claim {
            state,
            frame,
            teleports,
        };
        let sampled = LoanState(state.is_valid().then(|| claim.write(origin.0)));
        match current {
            Some(mut current) => *current = sampled,
            None => drop(commands.entity(actor).insert(sampled)),
        }
    }
}
