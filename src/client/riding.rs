//! Actors whose state is relative to a moving actor that they ride on.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use super::{
    frames::Frames,
    proxy_state::{Follow, Follower},
};
use crate::{actor::smoother::Smoother, core::correction::CorrectionReason, physics::scene};

/// When a frame is corrected, whatever simulates on it moves with it.
pub(crate) fn carry(
    frames: Frames,
    context: Single<
        (&mut RapierRigidBodySet, &mut RapierContextColliders),
        With<DefaultRapierContext>,
    >,
    riders: Query<(Entity, &Follower, &RapierRigidBodyHandle)>,
    mut smoothers: Query<&mut Smoother>,
) {
    let (mut set, mut colliders) = context.into_inner();
    riders.iter().for_each(|(actor, follower, handle)| {
        let (Some(ride), Follow::Body(_) | Follow::Character) = (&follower.ride, follower.follow)
        else {
            return;
        };
        let Some(body) = scene::body_of(&set.bodies, actor, handle) else {
            return;
        };
        if ride.state.angular_velocity != Vec3::ZERO {
            scene::refresh_contacts(body, &mut colliders.colliders);
        }
        if let Some(revised) = frames.revised(ride)
            && let Ok(mut smoother) = smoothers.get_mut(actor)
        {
            let mut state = scene::state_of(body).within(&ride.state).out_of(&revised);
            if follower.follow == Follow::Character {
                state.rotation = *body.rotation();
            }
            scene::set_state(&mut set.bodies[handle.0], &state);
            smoother.correct_to(state.pose(), CorrectionReason::Carried);
        }
    });
}

/// As on the server, a frame that has stopped is sent to sleep. The velocity that rounding leaves it
/// would keep disturbing its cargo.
pub(crate) fn rest_frames(
    context: Single<
        (&mut RapierRigidBodySet, &RapierContextSimulation),
        With<DefaultRapierContext>,
    >,
    followers: Query<&Follower>,
) {
    let (mut set, simulation) = context.into_inner();
    for handle in simulation.islands.active_bodies() {
        if let Some(body) = set.bodies.get(handle)
            && body.is_kinematic()
            && body.is_moving()
            && body.position() == body.next_position()
            && let Some(Ok(follower)) =
                scene::entity_of(body.user_data).map(|actor| followers.get(actor))
            && matches!(follower.follow, Follow::Path(_))
            && follower.shown.is_none()
        {
            set.bodies[handle].sleep();
        }
    }
}
