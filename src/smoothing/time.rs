//! The server time at which each actor is drawn, and the system sets that wait for that time.

use bevy::{
    ecs::{entity::EntityHashMap, system::SystemParam},
    prelude::*,
};

use crate::actor::{plan::Plan, ties::hierarchy::Hierarchy};
use crate::core::time::clock::{ActorClock, Tick, TickTime};
use crate::core::time::{timeline::Timeline, world_time::WorldTime};

/// Delayed events and despawns take effect here, between the fixed steps and `Update`.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum DrawnSystems {
    Events,
    Despawns,
}

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<Delays>().configure_sets(
        RunFixedMainLoop,
        (DrawnSystems::Events, DrawnSystems::Despawns)
            .chain()
            .in_set(RunFixedMainLoopSystems::AfterFixedMainLoop),
    );
}

/// Gives the server time at which an actor is drawn in this frame. Use it after the fixed steps.
#[derive(SystemParam)]
pub struct DrawnTime<'w, 's> {
    clock: Res<'w, ActorClock>,
    fixed: Res<'w, Time<Fixed>>,
    delays: Res<'w, Delays>,
    world_time: Res<'w, WorldTime>,
    hierarchy: Hierarchy<'w, 's>,
    plans: Query<'w, 's, &'static Plan>,
}

impl DrawnTime<'_, '_> {
    /// The time at which this actor is drawn. An attached actor is drawn at its root's time, and an entity that the
    /// server does not replicate is drawn at the present.
    pub fn of(&self, actor: Entity) -> TickTime {
        let root = self.hierarchy.root(actor);
        let plan = self.plans.get(root).copied().unwrap_or_default();
        self.behind(self.delays.of_actor(plan.timeline, root))
    }

    /// The time at which `timeline` draws an actor that is out of the player's reach.
    pub(crate) fn under(&self, timeline: Timeline) -> TickTime {
        self.behind(self.delays.of(timeline))
    }

    /// The actor's drawn time or, if that is earlier, the latest time that lies between two received states.
    pub(crate) fn received(&self, actor: Entity) -> TickTime {
        let (drawn, received) = (self.of(actor), self.under(Timeline::Interpolation));
        if drawn.since(received.tick) < received.fraction {
            drawn
        } else {
            received
        }
    }

    fn behind(&self, delay: f32) -> TickTime {
        TickTime::before(
            self.clock.tick(),
            delay + 1.0 - self.world_time.drawn_share(&self.fixed),
        )
    }
}

/// A client has begun to draw an actor. Under `Interpolate` that is some time after it arrived,
/// and until then its `SmoothedMesh` is shrunk to nothing.
#[derive(EntityEvent, Debug, Clone, Copy)]
#[non_exhaustive]
pub struct ActorAppeared {
    /// The actor.
    pub entity: Entity,
}

/// How many ticks behind the present each [`Timeline`] is. Only a client updates these delays; elsewhere they are zero.
#[derive(Resource, Debug, Default)]
pub(crate) struct Delays {
    /// The age of a snapshot when it arrives.
    pub arrival: f32,
    pub interpolation: f32,
    /// For how many ticks extrapolation has been paused because snapshots are overdue.
    pub stalled: f32,
    /// Under `Auto`: the longest lag, which is the age of the newest state that has most likely arrived.
    pub max_lag: f32,
    /// Under `Auto`: the longest lag of another player. It is shorter, since relayed inputs arrive ahead of snapshots.
    pub max_player_lag: f32,
    /// Under `Auto`: the actors that are drawn with less delay than `max_lag`.
    pub own_lags: EntityHashMap<f32>,
}

impl Delays {
    /// Adjusts each delay when the clock is set by `ticks`, so that drawn times stay the same as far as possible.
    pub fn shift(&mut self, ticks: f32) {
        let own = [
            &mut self.arrival,
            &mut self.interpolation,
            &mut self.max_lag,
            &mut self.max_player_lag,
        ];
        for delay in own.into_iter().chain(self.own_lags.values_mut()) {
            *delay = (*delay + ticks).max(0.0);
        }
    }

    /// How many ticks behind the present an actor on [`Timeline::Lagged`] is drawn.
    pub fn lag(&self, actor: Entity) -> f32 {
        self.own_lags.get(&actor).copied().unwrap_or(self.max_lag)
    }

    /// The delay of `actor` on `timeline`, in ticks.
    pub fn of_actor(&self, timeline: Timeline, actor: Entity) -> f32 {
        match timeline {
            Timeline::Lagged => self.stalled + self.lag(actor),
            other => self.of(other),
        }
    }

    /// The delay of `timeline` in ticks. For [`Timeline::Lagged`], the longest that any actor has.
    pub fn of(&self, timeline: Timeline) -> f32 {
        match timeline {
            Timeline::Local => 0.0,
            Timeline::Present => self.stalled,
            Timeline::Arrival => self.stalled + self.arrival,
            Timeline::Interpolation => self.stalled + self.interpolation,
            Timeline::Lagged => self.stalled + self.max_lag,
        }
    }

    /// The server's time that `timeline` shows on the client's `tick`.
    pub fn time(&self, timeline: Timeline, tick: Tick) -> TickTime {
        TickTime::before(tick, self.of(timeline))
    }
}
