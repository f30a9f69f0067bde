//! Has the mesh of another character turn evenly, where it would turn in a step as each record arrived.

use std::f32::consts::PI;

use bevy::{ecs::entity::EntityHashMap, prelude::*};

use crate::actor::plan::{Mover, Plan};
use crate::actor::smoother::Smoother;
use crate::client::{proxy_state::ProxyState, sampler::Sampler, snapshot_buffer::SnapshotBuffer};
use crate::core::motion::pose::{turn_between, turned};
use crate::core::time::timeline::Timeline;
use crate::core::time::world_time::WorldTime;
use crate::simulation::character::capsule::Character;
use crate::smoothing::time::DrawnTime;
use crate::wire::state::Mode;

/// A smaller unforeseen turn is ignored, in radians.
const NEGLIGIBLE: f32 = 1e-3;
/// How far a [`SteadyTurn`] may be from the received rotations, in radians. It is a little more than the rounding of a
/// default `Precision` and of a `CharacterInput` together.
const ROUNDING: f32 = 0.01;
/// How fast a [`SteadyTurn`] answers an error within [`ROUNDING`], as a natural frequency in radians a second.
const RESPONSE: f32 = 3.0;

/// A rotation that follows rounded ones at as even a rate as their rounding allows.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SteadyTurn {
    rotation: Quat,
    /// In radians a second.
    rate: Vec3,
}

impl SteadyTurn {
    /// A critically damped tracking filter, which is dragged along once it is [`ROUNDING`] away.
    fn follow(self, target: Quat, seconds: f32) -> Self {
        let ahead = turned(self.rotation, self.rate * seconds);
        let error = turn_between(ahead, target);
        let near = error.clamp_length_max(ROUNDING);
        let gain = (RESPONSE * seconds).min(0.5);
        Self {
            rotation: turned(ahead, error - near + near * 2.0 * gain),
            rate: self.rate + ((error - near) + near * gain * gain) / seconds.max(1e-5),
        }
    }
}

/// Turns each mesh to the rotation between its received ones, but by no more than the client failed to foresee. So a
/// turn that relayed inputs explain is drawn at once.
pub(crate) fn steady_turns(
    mut characters: Query<
        (Entity, &Plan, &ProxyState, &SnapshotBuffer, &mut Smoother),
        With<Character>,
    >,
    (time, sampler, frame): (DrawnTime, Sampler, Res<Time<Real>>),
    world_time: Res<WorldTime>,
    mut turns: Local<EntityHashMap<SteadyTurn>>,
) {
    let before = std::mem::take(&mut *turns);
    // In a pause, a turn must still come to rest.
    let seconds = frame.delta_secs()
        * if world_time.is_paused() {
            1.0
        } else {
            world_time.speed()
        };
    for (actor, plan, proxy, buffer, mut smoother) in &mut characters {
        if !smoother.listed || plan.timeline == Timeline::Local {
            continue;
        }
        let (newest, received) = (buffer.newest(), || time.received(actor));
        // A character that turns on the spot is at rest in each record.
        let is_turning = || proxy.sampled_at().is_some() || received().since(newest.tick) < 0.0;
        let has_no_rate = newest.meta.mode == Mode::Plain && !newest.meta.moved_by_game;
        let most = match plan.mover {
            Mover::Character => proxy
                .guess_error()
                .turn(sampler.clock.tick(), sampler.step()),
            Mover::Path(Timeline::Interpolation) | Mover::OUT_OF_REACH
                if has_no_rate && is_turning() =>
            {
                PI
            }
            _ => continue,
        };
        if most > NEGLIGIBLE
            && let Some(rotation) = sampler.facing_at(buffer, received(), time.of(actor))
        {
            let new = SteadyTurn {
                rotation,
                rate: Vec3::ZERO,
            };
            let turn = before
                .get(&actor)
                .map_or(new, |turn| turn.follow(rotation, seconds));
            turns.insert(actor, turn);
            smoother.mesh.face(turn.rotation, most);
        }
    }
}
