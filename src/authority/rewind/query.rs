//! The `Rewind` system parameter, which works out where a player's client drew each actor.

use bevy::ecs::entity::EntityHashMap;
use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_replicon::prelude::ClientState;

use super::{history::PoseHistories, settings::RewindSettings, view::PlayerViews};
use crate::actor::smoother::{DrawnPose, Smoother};
use crate::core::time::clock::{ActorClock, TickTime};
use crate::physics::queries::rewound::{Rewinder, Rewound};
use crate::simulation::rules::raised::PosesBeforeStep;
use crate::smoothing::draw::Active;

/// Queries the world as a player's client drew it, for lag compensation. Use it in a fixed step, or in an observer of
/// an event that rules raised.
#[derive(SystemParam)]
pub struct Rewind<'w, 's> {
    histories: Res<'w, PoseHistories>,
    before_step: Res<'w, PosesBeforeStep>,
    settings: Res<'w, RewindSettings>,
    clock: Res<'w, ActorClock>,
    time: Res<'w, Time<Fixed>>,
    past: Rewinder<'w, 's>,
    state: Res<'w, State<ClientState>>,
    active: Option<Res<'w, Active>>,
    drawn: Query<'w, 's, (Entity, &'static DrawnPose, &'static Smoother)>,
    views: PlayerViews<'w, 's>,
}

impl Rewind<'_, '_> {
    /// The world as the client that controls `actor` drew it when it sent this step's input, each
    /// actor at the time that it was drawn. On a client, it is the world as last drawn.
    ///
    /// For a host's player or a bot, nothing is rewound. In the observer of a raised event, actors are then where the
    /// rules saw them, before the step.
    pub fn seen_by(&self, actor: Entity) -> Rewound<'_> {
        if self.state.get() == &ClientState::Connected {
            return self.as_drawn(actor);
        }
        let poses = self.histories.0.iter().filter_map(|(&other, history)| {
            Some((other, history.at(self.drawn_time(actor, other)?)))
        });
        let is_rewound = |other| {
            self.histories.0.contains_key(&other) && self.drawn_time(actor, other).is_some()
        };
        let others = self
            .before_step
            .0
            .iter()
            .filter(|&&(other, _)| !is_rewound(other));
        let sizes = self
            .histories
            .0
            .iter()
            .filter(|(_, history)| history.has_resized());
        let sizes = sizes.filter_map(|(&other, history)| {
            Some((other, history.size_at(self.drawn_time(actor, other)?)?))
        });
        let poses = poses.chain(others.map(|&(other, pose)| (other, Some(pose))));
        self.past.with(actor, poses).resized(sizes)
    }

    fn as_drawn(&self, viewer: Entity) -> Rewound<'_> {
        let mut poses: EntityHashMap<_> = self
            .before_step
            .0
            .iter()
            .map(|&(other, pose)| (other, Some(pose)))
            .collect();
        let drawn = self
            .drawn
            .iter_many(self.active.iter().flat_map(|active| &active.0));
        poses.extend(
            drawn.map(|(other, pose, smoother)| (other, (!smoother.hidden).then(|| pose.pose()))),
        );
        self.past.with(viewer, poses.into_iter())
    }

    /// The time at which the client that controls `viewer` drew `other`.
    fn drawn_time(&self, viewer: Entity, other: Entity) -> Option<TickTime> {
        let lag = self.views.lag(viewer, other)?;
        let most = self
            .settings
            .max_rewind
            .div_duration_f32(self.time.timestep());
        Some(TickTime::before(self.clock.tick(), lag.clamp(0.0, most)))
    }
}
