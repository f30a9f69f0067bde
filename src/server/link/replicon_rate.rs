//! Ticks replicon at the rate of `LargeServerSettings`, on steps that write no snapshots.

use bevy::prelude::*;
use bevy_replicon::{prelude::*, server::server_tick::ServerTick};

use crate::core::stages::Stage;
use crate::server::{send::tick::SendTimer, settings::LargeServerSettings};

/// Takes over from replicon's own `increment_tick` while the setting is enabled. A game that has removed that system
/// ticks replicon itself, and keeps its own rate.
pub(crate) fn plugin(app: &mut App) {
    let replicon = app.get_added_plugins::<ServerPlugin>();
    let Some(schedule) = replicon.first().and_then(|own| own.tick_schedule) else {
        return;
    };
    let is_enabled = |settings: Res<LargeServerSettings>| settings.enabled;
    app.configure_sets(
        schedule,
        ServerSystems::IncrementTick.run_if(not(is_enabled)),
    );
    for stage in [Stage::StepEnd, Stage::HaltedStepEnd] {
        let runs = is_enabled.and_then(in_state(ServerState::Running));
        app.add_systems(stage, tick.run_if(runs).ambiguous_with_all());
    }
}

fn tick(
    mut timer: Local<TickTimer>,
    mut tick: ResMut<ServerTick>,
    (settings, send, time): (Res<LargeServerSettings>, Res<SendTimer>, Res<Time<Fixed>>),
) {
    let share = f64::from(settings.replicon_rate) * time.delta_secs_f64();
    if timer.advance(share.min(1.0), send.due) {
        tick.increment();
    }
}

/// The share of the interval between replicon's ticks that has passed.
#[derive(Default)]
struct TickTimer(f64);

impl TickTimer {
    /// Adds one step's `share`, and returns whether replicon ticks. A tick that falls on a send tick waits for one step.
    fn advance(&mut self, share: f64, is_send_tick: bool) -> bool {
        // A step is a whole number of nanoseconds, so three sixtieths may fall just short.
        let has_waited = self.0 > 0.999;
        self.0 += share;
        let is_due = has_waited || self.0 > 0.999 && !is_send_tick;
        self.0 -= f64::from(is_due);
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The steps, of 600, on which replicon ticks.
    fn ticks(share: f64, send_interval: u32) -> Vec<u32> {
        let mut timer = TickTimer::default();
        Vec::from_iter((1..=600).filter(|step| timer.advance(share, step % send_interval == 0)))
    }

    #[test]
    fn ticks_keep_their_rate_and_avoid_send_ticks_where_they_can() {
        for (share, send_interval) in [(1.0 / 3.0, 3), (0.25, 3), (0.5, 2), (0.5, 1), (1.0, 3)] {
            let ticks = ticks(share, send_interval);
            assert!((ticks.len() as f64 - 600.0 * share).abs() <= 1.5);
            let has_room = share < 1.0 && send_interval > 1;
            assert!(!has_room || ticks.iter().all(|step| step % send_interval != 0));
        }
    }
}
