//! Tells clients of pauses and changes of the world's speed, and keeps replicon ticking while fixed steps are rare.

use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon::server::server_tick::ServerTick;

use super::connection::Connection;
use crate::core::time::clock::{ActorClock, Tick, ticks_in};
use crate::core::time::{fixed_loop::unscaled_delta, world_time::WorldTime};
use crate::server::settings::{LargeServerSettings, SendSettings};
use crate::wire::pace::{Pace, Speed};
use crate::wire::{snapshot::HEARTBEAT, stamp::Stamp};

/// How long headers still carry a `Pace` after normal speed resumes, for a client that is losing snapshots.
const AFTERMATH: Duration = Duration::from_secs(5);
/// For how long after a change every client gets a snapshot on each send tick.
const URGENT: Duration = Duration::from_millis(300);
/// The least time between the extra replicon ticks that `tick_replicon` adds.
const REPLICON_TICK: Duration = Duration::from_millis(30);

/// A clock that runs at full speed while the world's does not. Clients synchronise with it.
#[derive(Resource, Debug, Default)]
pub(crate) struct SteadyClock {
    /// The tick on which this period of altered speed began, and the real time since that tick.
    reading: Option<(Tick, Duration)>,
    spell: bool,
    /// The speed and the next change, as of the last frame.
    last: Option<(f32, Option<(Tick, f32)>)>,
    changed_at: Option<Duration>,
}

impl SteadyClock {
    /// The `Pace` for a snapshot header, when `overstep` of the world's time has passed since `tick`.
    pub fn pace(
        &self,
        time: &WorldTime,
        tick: Tick,
        step: Duration,
        overstep: Duration,
    ) -> Option<Pace> {
        let (start, steady) = self.reading?;
        let world = step * tick.get().wrapping_sub(start.get()) + overstep;
        Some(Pace {
            speed: Speed::new(time.speed()),
            skew: Stamp::units(steady).wrapping_sub(Stamp::units(world)),
            spell: self.spell,
            next: time
                .next_change()
                .map(|(tick, speed)| (tick, Speed::new(speed))),
        })
    }

    /// Whether the pace has changed so lately that a client may not know.
    pub fn is_unannounced(&self, now: Duration) -> bool {
        self.changed_at.is_some_and(|at| now < at + URGENT)
    }

    pub fn has_just_changed(&self, now: Duration) -> bool {
        self.changed_at == Some(now)
    }
}

pub(crate) fn advance(
    mut steady: ResMut<SteadyClock>,
    (time, clock): (Res<WorldTime>, Res<ActorClock>),
    (real, frame, fixed): (Res<Time<Real>>, Res<Time<Virtual>>, Res<Time<Fixed>>),
) {
    let pace = (time.speed(), time.next_change());
    let pace = (pace != (1.0, None)).then_some(pace);
    if std::mem::replace(&mut steady.last, pace) != pace {
        steady.changed_at = Some(real.elapsed());
    }
    if pace.is_some() && steady.reading.is_none() {
        (steady.reading, steady.spell) = (Some((clock.tick(), fixed.overstep())), !steady.spell);
    }
    if pace.is_none()
        && steady
            .changed_at
            .is_some_and(|at| real.elapsed() > at + AFTERMATH)
    {
        (steady.reading, steady.changed_at) = (None, None);
    }
    if let Some((_, elapsed)) = &mut steady.reading {
        *elapsed += unscaled_delta(&real, &frame);
    }
}

/// Delays the earliest tick for a change of speed. The change must reach the client with the longest round trip,
/// despite a lost snapshot or two, before that client predicts the tick.
pub(crate) fn find_earliest_tick(
    mut time: ResMut<WorldTime>,
    connections: Query<&Connection>,
    (settings, fixed): (Res<SendSettings>, Res<Time<Fixed>>),
) {
    let trip = |own: &Connection| own.round_trip.unwrap_or(HEARTBEAT) + own.jitter * 4;
    if let Some(trip) = connections.iter().map(trip).max() {
        let notice = trip + settings.interval() * 3 + Duration::from_millis(100);
        time.earliest = time.earliest + ticks_in(notice.mul_f32(time.speed()), fixed.timestep());
    }
}

/// Ticks replicon while fixed steps are rare. Its spawns and messages would otherwise wait for the next step.
pub(crate) fn tick_replicon(
    mut tick: ResMut<ServerTick>,
    mut last: Local<Duration>,
    (real, large): (Res<Time<Real>>, Res<LargeServerSettings>),
) {
    let interval = match large.enabled {
        true => Duration::from_secs_f32(1.0 / large.replicon_rate).max(REPLICON_TICK),
        false => REPLICON_TICK,
    };
    if tick.is_changed() {
        *last = real.elapsed();
    } else if real.elapsed() >= *last + interval {
        *last = real.elapsed();
        tick.increment();
    }
}
