//! Stops a fast body's extrapolation at the first wall, until snapshots confirm that it went
//! through.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use crate::actor::{origin::WorldOrigin, smoother::Smoother};
use crate::client::snapshot_buffer::SnapshotBuffer;
use crate::client::{link::stream::SnapshotStream, proxy_state::ProxyState};
use crate::core::motion::path::Path;
use crate::core::time::clock::{ActorClock, Tick};
use crate::physics::live::Physics;
use crate::wire::state::{Mode, Packed};

/// In metres a second. Slower bodies travel too little between snapshots to tunnel through a wall.
const FAST: f32 = 15.0;
/// The path is ray cast in straight segments of this many seconds.
const PIECE: f32 = 0.25;
/// How far short of the wall the centre stops, in metres.
const STAND_OFF: f32 = 0.15;

/// A sensor passes through walls, unless its `Ccd` shows it to be a projectile.
type Stoppable = Or<(Without<Sensor>, With<Ccd>)>;

/// Ray casts each new state's implied path against the scenery, and ends it at the first hit.
pub(crate) fn limit_paths(
    mut actors: Query<
        (
            Entity,
            &mut SnapshotBuffer,
            &ProxyState,
            Option<&CollisionGroups>,
        ),
        Stoppable,
    >,
    mut smoothers: Query<&mut Smoother>,
    physics: Physics,
    (stream, origin, time): (Res<SnapshotStream>, Res<WorldOrigin>, Res<Time<Fixed>>),
    clock: Res<ActorClock>,
) {
    let unlimited = |state: &Packed| Path {
        limit: None,
        ..state.path(origin.0)
    };
    actors
        .iter_mut()
        .filter(|(_, buffer, proxy, _)| {
            proxy.has_update() || buffer.newest().blocked_after.is_some()
        })
        .for_each(|(actor, mut buffer, proxy, groups)| {
            let newest = buffer.newest();
            // A missing record means nothing until the server knows that the actor's spawn arrived.
            let covers_it = |tick: &Tick| {
                let waited = tick.since(proxy.heard_at()) as f32 * time.timestep().as_secs_f32();
                !buffer.is_new() || !proxy.has_update() && waited > clock.round_trip().as_secs_f32()
            };
            let silent_for = stream.confirmed.filter(covers_it).map_or(0.0, |tick| {
                tick.since(newest.tick) as f32 * time.timestep().as_secs_f32()
            });
            let search = |state: &Packed, start: f32| {
                if state.meta.mode != Mode::Physics || state.meta.frame.is_some() {
                    return None;
                }
                let scenery = physics
                    .scene()
                    .solids(physics.body(actor), groups)
                    .scenery();
                first_wall(&unlimited(state), start, |from, way| {
                    Some(scenery.cast_ray(from, way, 1.0, false)?.along)
                })
            };
            let limit = newest
                .blocked_after
                .filter(|limit| silent_for <= limit + 0.05)
                .or_else(|| search(newest, silent_for.max(0.0)));
            let mut stop_mesh = |state: &Packed, limit: Option<f32>| {
                if let Some(limit) = limit
                    && let Ok(mut smoother) = smoothers.get_mut(actor)
                {
                    let end = unlimited(state).at(limit);
                    smoother.stop_at(end.centre_of_mass(), end.linear_velocity);
                }
            };
            buffer.limit_overtaken(|state| {
                let limit = search(state, 0.0);
                stop_mesh(state, limit);
                limit
            });
            stop_mesh(buffer.newest(), limit);
            buffer.limit_newest(limit);
        });
}

/// The time along the path, in seconds, just before its first wall hit after `start`.
fn first_wall(path: &Path, start: f32, cast: impl Fn(Vec3, Vec3) -> Option<f32>) -> Option<f32> {
    if path.start.linear_velocity.length() < FAST {
        return None;
    }
    (0..8)
        .map(|piece| start + piece as f32 * PIECE)
        .find_map(|seconds| {
            let from = path.at(seconds).centre_of_mass();
            let way = path.at(seconds + PIECE).centre_of_mass() - from;
            let share = cast(from, way.try_normalize().map(|_| way)?)?;
            Some((seconds + (share - STAND_OFF / way.length()) * PIECE).max(0.0))
        })
}
