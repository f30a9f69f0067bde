//! The tick at which each actor is drawn, and what waits for it.

use std::fmt::Debug;

use bevy::{ecs::system::SystemParam, prelude::*};

use crate::{
    actor::{hierarchy::Hierarchy, net_actor::NetRole},
    client::{
        proxy_state::{Follow, Follower},
        timeline::Timeline,
    },
    core::{
        clock::{ActorClock, Tick, TickTime},
        correction::Correction,
        hierarchy::MAX_DEPTH,
    },
    simulation::character::settings::CharacterSettings,
};

/// What is due on the drawn timeline takes effect here, between the fixed steps and `Update`.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Due {
    Events,
    Despawns,
}

pub(crate) fn plugin(app: &mut App) {
    app.configure_sets(
        RunFixedMainLoop,
        (Due::Events, Due::Despawns)
            .chain()
            .in_set(RunFixedMainLoopSystems::AfterFixedMainLoop),
    );
}

/// Tells which moment of the server's an actor is drawn at in this frame. Use it after the fixed steps.
#[derive(SystemParam)]
pub struct DrawnTime<'w, 's> {
    clock: Res<'w, ActorClock>,
    fixed: Res<'w, Time<Fixed>>,
    delays: Delays<'w, 's>,
}

impl DrawnTime<'_, '_> {
    /// The time at which this actor is drawn. An attached one is drawn at its root's, and anything
    /// that the server does not replicate at the present.
    pub fn of(&self, actor: Entity) -> TickTime {
        self.delayed(self.delays.of(actor))
    }

    /// For an actor that this peer does not have.
    pub(crate) fn by_default(&self) -> TickTime {
        self.delayed(self.delays.by_default())
    }

    fn delayed(&self, ticks: f32) -> TickTime {
        TickTime::before(
            self.clock.tick(),
            ticks + 1.0 - self.fixed.overstep_fraction(),
        )
    }
}

#[cfg(feature = "client")]
#[derive(SystemParam)]
pub(crate) struct Delays<'w, 's> {
    timeline: Option<Res<'w, Timeline>>,
    correction: Res<'w, Correction>,
    characters: Res<'w, CharacterSettings>,
    hierarchy: Hierarchy<'w, 's>,
    followers: Query<'w, 's, (&'static Follower, &'static NetRole)>,
}

#[cfg(feature = "client")]
impl Delays<'_, '_> {
    fn of(&self, actor: Entity) -> f32 {
        let carriers = std::iter::successors(Some(actor), |&actor| self.hierarchy.carrier(actor));
        let root = carriers.take(MAX_DEPTH).last().unwrap_or(actor);
        self.of_correction(
            match self
                .followers
                .get(root)
                .map(|(follower, role)| (follower.follow, role))
            {
                Ok((Follow::Path(correction) | Follow::Body(correction), _)) => correction,
                Ok((Follow::Character, NetRole::SimulatedProxy))
                    if !self.characters.simulate_to_present =>
                {
                    Correction::Steer
                }
                _ => return 0.0,
            },
        )
    }

    fn by_default(&self) -> f32 {
        self.of_correction(*self.correction)
    }

    fn of_correction(&self, correction: Correction) -> f32 {
        self.timeline.as_ref().map_or(0.0, |timeline| {
            timeline.moment(correction, Tick::default()).behind
        })
    }
}

/// Only a client draws anything late.
#[cfg(not(feature = "client"))]
#[derive(SystemParam)]
pub(crate) struct Delays<'w, 's>(Query<'w, 's, ()>);

#[cfg(not(feature = "client"))]
impl Delays<'_, '_> {
    fn of(&self, _: Entity) -> f32 {
        0.0
    }

    fn by_default(&self) -> f32 {
        0.0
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
