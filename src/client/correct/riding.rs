//! Keeps riders with their reference frames: the moving actors that their states are relative to.

use bevy::prelude::*;

use crate::actor::plan::{Mover, Plan};
use crate::actor::smoother::Smoother;
use crate::client::{proxy_state::ProxyState, sampler::Sampler};
use crate::core::correction::CorrectionReason;
use crate::physics::{live::PhysicsMut, out_of_reach::OutOfReach};
use crate::simulation::character::collision::surroundings::SKIN;

/// When a reference frame is corrected, moves the simulated actors that ride it by the same amount.
pub(crate) fn carry(
    sampler: Sampler,
    mut physics: PhysicsMut,
    riders: Query<(Entity, &Plan, &ProxyState), Without<OutOfReach>>,
    mut smoothers: Query<&mut Smoother>,
) {
    for (actor, plan, proxy) in &riders {
        let Some(ride) = proxy.ride().filter(|_| plan.mover.is_simulated()) else {
            continue;
        };
        let Some((id, is_dynamic)) = physics.body(actor).map(|body| (body.id, body.is_dynamic()))
        else {
            continue;
        };
        physics.turn_with(id, &ride.state, sampler.step());
        if let Some(revised) = sampler.revised(ride)
            && let Ok(mut smoother) = smoothers.get_mut(actor)
        {
            let before = physics.scene().body(id).state();
            let mut state = before.within(&ride.state).out_of(&revised);
            if plan.mover == Mover::Character || plan.mover == Mover::Lent && !is_dynamic {
                state.rotation = before.rotation;
                // A platform that starts suddenly is corrected by metres, which could carry its rider through a wall.
                let scenery = physics.scene().solids(physics.body(actor), None).scenery();
                state.position =
                    before.position + scenery.free_shift(state.position - before.position, SKIN);
            }
            physics.bodies().set_state(id, &state);
            smoother.correct_to(state.pose(), CorrectionReason::Carried);
        }
    }
}

/// Puts a kinematic proxy to sleep once it has stopped, so its riders can sleep as on the server.
pub(crate) fn rest_frames(mut physics: PhysicsMut, proxies: Query<(&Plan, &ProxyState)>) {
    let has_stopped = |(plan, proxy): (&Plan, &ProxyState)| {
        matches!(plan.mover, Mover::Path(_)) && proxy.sampled_at().is_none()
    };
    physics.sleep_stopped(|frame| proxies.get(frame).is_ok_and(has_stopped));
}
