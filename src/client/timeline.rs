//! How far behind the client's tick each correction shows an actor.

use std::time::Duration;

use bevy::prelude::*;

use crate::{ActorClock, Correction, Tick, clock::slew::ServerClock, wire::snapshot::HEARTBEAT};

/// How long paths are followed past the time at which a snapshot was expected.
const MAX_EXTRAPOLATION: Duration = Duration::from_millis(200);

/// A time between ticks.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Moment {
    pub tick: Tick,
    /// Ticks before `tick`.
    pub behind: f32,
}

impl Moment {
    pub fn since(self, tick: Tick) -> f32 {
        self.tick.since(tick) as f32 - self.behind
    }

    pub fn after(self, other: Self) -> f32 {
        self.since(other.tick) + other.behind
    }

    pub fn earlier(self, ticks: f32) -> Self {
        Self {
            behind: self.behind + ticks,
            ..self
        }
    }
}

#[derive(Resource, Debug, Default)]
pub(crate) struct Timeline {
    /// The ticks between the server's rounds.
    pub interval: u8,
    /// How far the server lets an actor leave its path unannounced, in metres.
    pub tolerance: f32,
    /// The newest tick at which silence about an actor is known to mean that it is on its path.
    pub confirmed: Option<Tick>,
    /// When the newest snapshot arrived, and whether it was empty.
    pub heard: Option<(Duration, bool)>,
    /// These three are in ticks.
    arrival_delay: f32,
    starved: f32,
}

impl Timeline {
    /// The moment that a correction shows on this tick.
    pub fn moment(&self, correction: Correction, tick: Tick) -> Moment {
        let delay = match correction {
            Correction::Steer => self.arrival_delay,
        };
        Moment {
            tick,
            behind: delay + self.starved,
        }
    }
}

pub(crate) fn advance(
    mut timeline: ResMut<Timeline>,
    server: Res<ServerClock>,
    clock: Res<ActorClock>,
    (fixed, real): (Res<Time<Fixed>>, Res<Time<Real>>),
) {
    let step = fixed.timestep();
    let arrival =
        (server.ahead + clock.round_trip().as_secs_f64() / 2.0) as f32 / step.as_secs_f32();
    timeline.arrival_delay = eased(
        timeline.arrival_delay,
        arrival,
        server.estimate.is_settled(),
    );
    let overdue = timeline.heard.is_some_and(|(at, empty)| {
        let expected = if empty {
            HEARTBEAT
        } else {
            step * timeline.interval.into()
        };
        real.elapsed() > at + expected + MAX_EXTRAPOLATION
    });
    timeline.starved = if overdue { timeline.starved + 1.0 } else { 0.0 };
}

/// Moves a delay towards its aim, so gently that the change of speed does not show.
fn eased(delay: f32, aim: f32, settled: bool) -> f32 {
    if settled {
        delay + ((aim - delay) * 0.03).clamp(-0.15, 0.15)
    } else {
        aim
    }
}
