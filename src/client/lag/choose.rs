//! Chooses each actor's lag after a fixed step.

use std::{cmp::Reverse, collections::BinaryHeap};

use bevy::{
    ecs::{entity::EntityHashMap, system::SystemParam},
    math::{FloatOrd, bounding::Aabb3d},
    prelude::*,
};

use super::{
    behind::{Behind, LINGER},
    reach::{self, Approach},
};
use crate::actor::{
    dirty::DirtyActors,
    ties::hierarchy::{Hierarchy, Transforms},
};
use crate::client::{proxy_state::ProxyState, snapshot_buffer::SnapshotBuffer};
use crate::core::{
    correction::Correction,
    time::clock::{ActorClock, Tick, ticks_in},
};
use crate::physics::{live::Physics, queries::nearby::MovingBounds};
use crate::simulation::{
    control::LocallyControlled,
    rules::{history::StepHistory, links::Links},
};
use crate::smoothing::time::{Delays, DrawnBy};

/// An actor under `Auto` that moves, or lately did.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Mover {
    pub moved_at: Tick,
    /// Its lag on the step before. One that was still then can take any lag unseen.
    pub lag_before: Option<f32>,
    /// The lag of the pose last drawn.
    pub drawn_lag: Option<f32>,
    /// The teleport count of the pose last drawn.
    pub teleports: Option<u8>,
}

/// The actors whose drawn pose depends on their lag.
#[derive(Resource, Debug, Default, Deref, DerefMut)]
pub(crate) struct Movers(EntityHashMap<Mover>);

#[derive(SystemParam)]
pub(crate) struct Surroundings<'w, 's> {
    physics: Physics<'w, 's>,
    hierarchy: Hierarchy<'w, 's>,
    transforms: Transforms<'w, 's>,
    links: Res<'w, Links>,
    clock: Res<'w, ActorClock>,
    actors: Query<
        'w,
        's,
        (
            &'static DrawnBy,
            &'static ProxyState,
            &'static SnapshotBuffer,
            Has<StepHistory>,
        ),
    >,
}

impl Surroundings<'_, '_> {
    fn correction(&self, actor: Entity) -> Option<Correction> {
        self.actors.get(actor).ok()?.0.0
    }

    fn is_auto(&self, actor: Entity) -> bool {
        self.correction(actor) == Some(Correction::Auto)
    }

    fn is_loose(&self, actor: Entity) -> bool {
        (self.actors.get(actor))
            .is_ok_and(|(_, proxy, buffer, has_rules)| proxy.is_loose(buffer, has_rules))
            && self.linked(actor).next().is_none()
    }

    fn linked(&self, actor: Entity) -> impl Iterator<Item = Entity> {
        self.links.since(actor, self.clock.tick())
    }

    fn bounds(&self, actor: Entity) -> MovingBounds {
        let point = || MovingBounds {
            bounds: Aabb3d::new(
                self.hierarchy
                    .world_pose(actor, &self.transforms)
                    .translation,
                Vec3::ZERO,
            ),
            velocity: Vec3::ZERO,
        };
        (self.physics.body(actor)).map_or_else(point, |body| self.physics.scene().bounds_of(body))
    }

    /// Calls `found` for each actor within `margin` metres of this one, jointed to it or ridden by it.
    fn neighbours(
        &self,
        actor: Entity,
        margin: impl FnOnce(Vec3) -> f32,
        mut found: impl FnMut(Entity, Approach),
    ) {
        let (scene, own) = (self.physics.scene(), self.bounds(actor));
        scene.movable_near(own.bounds, margin(own.velocity), |other, bounds| {
            found(self.hierarchy.root(other), Approach::between(&own, &bounds));
        });
        let jointed = self
            .physics
            .body(actor)
            .into_iter()
            .flat_map(|body| scene.jointed_to(body.id));
        let ridden = self
            .actors
            .get(actor)
            .ok()
            .and_then(|(_, proxy, ..)| Some(proxy.ride.as_ref()?.frame));
        for other in jointed
            .filter_map(|body| body.entity())
            .chain(ridden)
            .chain(self.linked(actor))
        {
            found(self.hierarchy.root(other), Approach::default());
        }
    }
}

/// Lists the actors that are drawn moving, each with the lag that it had.
pub(crate) fn find_movers(
    mut movers: ResMut<Movers>,
    around: Surroundings,
    (dirty, delays, clock): (Res<DirtyActors>, Res<Delays>, Res<ActorClock>),
) {
    for (&actor, mover) in movers.iter_mut() {
        mover.lag_before = Some(delays.lag(actor));
    }
    let moved_at = clock.tick();
    for &actor in dirty.moved.iter().filter(|_| delays.max_lag > 0.0) {
        if around.is_auto(actor) && around.hierarchy.carrier(actor).is_none() {
            let new = Mover {
                moved_at,
                lag_before: None,
                drawn_lag: None,
                teleports: None,
            };
            movers.entry(actor).or_insert(new).moved_at = moved_at;
        }
    }
}

/// A shortest-path search: actors come off `open` in order of lag, and limit their neighbours'.
struct Search<'a, 'w, 's> {
    around: &'a Surroundings<'w, 's>,
    movers: &'a Movers,
    delays: &'a mut Delays,
    behind: &'a mut Behind,
    open: BinaryHeap<(Reverse<FloatOrd>, Entity)>,
    tick: Tick,
    /// The fixed step, in seconds.
    step: f32,
    up: Vec3,
}

impl Search<'_, '_, '_> {
    /// Keeps an actor at the present, with at most this lag.
    fn limit(&mut self, actor: Entity, lag: f32) {
        let is_lower = lag < self.delays.lag(actor);
        if is_lower {
            self.delays.own_lags.insert(actor, lag);
        }
        let is_new = self.behind.at_present.insert(actor, self.tick) != Some(self.tick);
        // What is still looks the same at any time, so it ties nothing together.
        if (is_lower || is_new) && self.movers.contains_key(&actor) {
            self.open
                .push((Reverse(FloatOrd(self.delays.lag(actor))), actor));
        }
    }

    /// Moves a moving actor's lag towards what its approach to each player allows.
    fn start_mover(&mut self, actor: Entity, mover: &Mover, players: &[MovingBounds]) {
        let Ok((_, _, buffer, _)) = self.around.actors.get(actor) else {
            return;
        };
        let (mut own, known) = (self.around.bounds(actor), self.delays.max_lag);
        if mover.lag_before.is_none() {
            // It starts at the lag of its place, like whatever threw or struck it.
            own.velocity = Vec3::ZERO;
        }
        let most = if buffer.newest().meta.controller != 0 {
            self.delays.max_player_lag
        } else {
            known
        };
        let before = mover.lag_before.unwrap_or(known);
        let aim =
            |player| Approach::between(player, &own).lag_for_player(before, self.up, self.step);
        let aim = players.iter().map(aim).fold(most, f32::min);
        let lag = mover
            .lag_before
            .map_or(aim, |before| reach::step_towards(before, aim));
        if lag < known || !self.around.is_loose(actor) {
            self.limit(actor, lag);
        }
    }

    /// Gives the still actors around a player their lags, ready for when they move.
    fn start_player(&mut self, player: Entity) {
        let around = self.around;
        around.neighbours(
            player,
            |_| reach::LEAVE,
            |other, approach| {
                if around.is_auto(other) && !self.movers.contains_key(&other) {
                    self.limit(
                        other,
                        approach.lag_for_player(self.delays.max_lag, self.up, self.step),
                    );
                }
            },
        );
    }

    fn spread(&mut self) {
        let around = self.around;
        while let Some((Reverse(FloatOrd(lag)), actor)) = self.open.pop() {
            if lag > self.delays.lag(actor) {
                continue;
            }
            // One that is at the present only for a neighbour's sake takes along just what it touches.
            let is_fringe = lag == self.delays.max_lag && around.is_loose(actor);
            let margin = |velocity| {
                if is_fringe {
                    0.0
                } else {
                    reach::search_margin(velocity)
                }
            };
            around.neighbours(actor, margin, |other, approach| {
                // In a heap, most neighbours already have as little lag as this one could give them.
                if self.behind.at_present.get(&other) == Some(&self.tick)
                    && self.delays.lag(other) <= lag
                {
                    return;
                }
                let slack = approach.slack(self.step);
                let matters = lag + slack < self.delays.max_lag
                    || Approach::is_within(slack, self.delays.max_lag);
                if other != actor && matters && around.is_auto(other) {
                    let before = self.movers.get(&other).and_then(|mover| mover.lag_before);
                    let least = before.map_or(0.0, |before| reach::least_after(before, approach));
                    self.limit(other, least.max(lag + slack));
                }
            });
        }
    }
}

/// Gives each actor the most lag that its nearness to the player, and to other actors, allows.
pub(crate) fn choose_lags(
    (mut delays, mut behind): (ResMut<Delays>, ResMut<Behind>),
    around: Surroundings,
    controlled: Query<Entity, With<LocallyControlled>>,
    (movers, dirty): (Res<Movers>, Res<DirtyActors>),
    (clock, time): (Res<ActorClock>, Res<Time<Fixed>>),
) {
    let (tick, linger) = (clock.tick(), ticks_in(LINGER, time.timestep()));
    delays.own_lags.clear();
    behind.follow(delays.max_lag);
    behind
        .at_present
        .retain(|_, &mut since| (1..=linger).contains(&tick.since(since)));
    if delays.max_lag == 0.0 {
        return;
    }
    let mut search = Search {
        around: &around,
        movers: &movers,
        delays: &mut delays,
        behind: &mut behind,
        open: default(),
        tick,
        step: time.delta_secs(),
        up: -around.physics.scene().gravity.normalize_or(Vec3::NEG_Y),
    };
    let players: Vec<_> = controlled
        .iter()
        .map(|actor| around.bounds(actor))
        .collect();
    for (&actor, mover) in movers.iter() {
        search.start_mover(actor, mover, &players);
    }
    controlled
        .iter()
        .for_each(|player| search.start_player(player));
    let has_no_lag = |&actor: &Entity| around.correction(actor) == Some(Correction::Predict);
    let others = dirty.moved.iter().copied().filter(has_no_lag);
    search.open.extend(
        others
            .chain(&controlled)
            .map(|actor| (Reverse(FloatOrd(0.0)), actor)),
    );
    search.spread();
}
