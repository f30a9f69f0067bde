//! Notices that the client's game moves a simulated actor by its `Transform`.

use bevy::prelude::*;

use super::suspects::Suspects;
use crate::client::{history::History, proxy_state::ProxyState, sampler::Sampler};
use crate::core::{motion::pose::turn_between, problems::ActorProblems};
use crate::physics::live::Physics;

/// The crate itself moves an actor between steps now and then, as for a teleport. This many steps are the game's doing.
const STEPS: u32 = 20;
/// A smaller move, in metres and radians together, may be a rounding error.
const MOVED: f32 = 0.004;

/// Compares each suspect's body, just after Rapier has read its `Transform`, with where the last step left it.
pub(crate) fn count(
    mut suspects: ResMut<Suspects>,
    actors: Query<(NameOrEntity, &History, &ProxyState)>,
    (sampler, physics): (Sampler, Physics),
    (problems, time): (Res<ActorProblems>, Res<Time<Real>>),
) {
    let mut found = None;
    for suspect in suspects.watched_mut() {
        if let Ok((name, history, proxy)) = actors.get(suspect.actor)
            && proxy.is_caught_up()
            && proxy.left_by().is_none()
            && proxy.ride().is_none()
            && let Some(body) = physics.body(suspect.actor).filter(|body| body.is_enabled())
            && let Some(left) = sampler.simulated_at(history, sampler.clock.tick() - 1)
        {
            let pose = match body.is_kinematic() {
                true => body.next_pose(),
                false => body.state().pose(),
            };
            let moved = left.position.distance(pose.translation.into())
                + turn_between(left.rotation, pose.rotation).length();
            let is_moved = moved > MOVED + left.position.length() * 1e-6;
            suspect.writes = match is_moved {
                true => suspect.writes + 1,
                false => suspect.writes.saturating_sub(1),
            };
            if suspect.writes >= STEPS {
                problems.report_once("written transform", || {
                    format!(
                        "actor {name} keeps being corrected, because this client writes its `Transform`, which the \
                         server decides. Move it by its input, or from the server, or lend it with `ClientAuthority`."
                    )
                });
                found = Some(suspect.actor);
            }
        }
    }
    if let Some(actor) = found {
        suspects.close(actor, time.elapsed());
    }
}
