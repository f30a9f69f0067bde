//! Decides which proxies run their rules on a step.

use bevy::prelude::*;

use crate::actor::net_actor::NetRole;
use crate::actor::plan::{Mover, Plan};
use crate::client::{proxy_state::ProxyState, snapshot_buffer::SnapshotBuffer};
use crate::core::time::{clock::ActorClock, world_time::WorldTime};
use crate::physics::out_of_reach::OutOfReach;
use crate::simulation::character::{motion::CharacterMotion, settings::CharacterSettings};
use crate::simulation::rules::{history::StepHistory, step::Stepping};

pub(crate) fn choose_stepping(
    mut actors: Query<
        (
            (&Plan, &ProxyState),
            &SnapshotBuffer,
            &NetRole,
            Option<&CharacterMotion>,
            &mut Stepping,
        ),
        (With<StepHistory>, Without<OutOfReach>),
    >,
    clock: Res<ActorClock>,
    (fixed, time): (Res<Time<Fixed>>, Res<WorldTime>),
    settings: Res<CharacterSettings>,
) {
    for ((plan, proxy), buffer, &role, motion, mut stepping) in &mut actors {
        // The server sends nothing about a resting character, even if it holds something or was just pushed.
        let holds_on = buffer.newest().asleep
            && (proxy.is_disturbed() || motion.is_some_and(|motion| motion.memory.reaches));
        let silence =
            time.hurried(fixed.timestep()) * clock.tick().since(proxy.heard_at()).unsigned_abs();
        let is_stale =
            role == NetRole::SimulatedProxy && silence > settings.max_extrapolation && !holds_on;
        *stepping = match plan.mover {
            Mover::Game | Mover::Path(_) => Stepping::Skip,
            Mover::Character if is_stale => Stepping::Stand,
            Mover::Character | Mover::Steered | Mover::Predicted | Mover::Lent => Stepping::Run,
        };
    }
}
