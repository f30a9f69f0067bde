//! Finds each actor's lag by a shortest-path search, in which the distance between two actors is the time that
//! they need to touch. It sees the world only as a [`LagGraph`].

use std::{cmp::Reverse, collections::BinaryHeap};

use bevy::math::bounding::Aabb3d;
use bevy::{ecs::entity::EntityHashMap, math::FloatOrd, prelude::*};

use super::reach::{self, Approach};
use super::{in_reach::InReach, neighbourhoods::Neighbourhoods};
use crate::core::time::clock::Tick;
use crate::physics::queries::nearby::{Movable, MovingBounds, widened};
use crate::smoothing::time::Delays;

/// An actor under `Auto` that moves, or lately did.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MovingActor {
    pub moved_at: Tick,
    /// The actor's lag on the previous step. `None` if it was stationary then, so that any lag looks the same.
    pub lag_before: Option<f32>,
    /// The lag of the pose last drawn.
    pub drawn_lag: Option<f32>,
    /// The teleport count of the pose last drawn.
    pub teleports: Option<u8>,
    /// The share of the actor's longest lag that is replaced with prediction, because the client predicts it well.
    pub guessed_share: f32,
}

impl MovingActor {
    pub fn new(moved_at: Tick) -> Self {
        Self {
            moved_at,
            lag_before: None,
            drawn_lag: None,
            teleports: None,
            guessed_share: 0.0,
        }
    }
}

/// The actors whose drawn pose depends on their lag.
#[derive(Resource, Debug, Default, Deref, DerefMut)]
pub(crate) struct MovingActors(EntityHashMap<MovingActor>);

/// The search's view of the world: the actors, their bounds and their neighbours.
pub(super) trait LagGraph {
    /// Whether the actor is on [`Timeline::Lagged`](crate::core::time::timeline::Timeline::Lagged).
    fn can_lag(&self, actor: Entity) -> bool;

    /// Whether the actor's path would do in place of simulating it.
    fn is_loose(&self, actor: Entity) -> bool;

    /// Whether another client controls the actor.
    fn is_player(&self, actor: Entity) -> bool;

    fn bounds(&self, actor: Entity) -> MovingBounds;

    /// The colliders about within `area`, of the bodies whose entity `is_wanted`.
    fn movable_near(&self, area: Aabb3d, is_wanted: impl Fn(Entity) -> bool) -> Vec<Movable>;

    /// The outermost actor that carries the entity, or else itself.
    fn root(&self, entity: Entity) -> Entity;

    /// The actors that `actor` is jointed to, rides, or is linked to by rules.
    fn tied(&self, actor: Entity) -> impl Iterator<Item = Entity>;

    /// The actors that are tied to `actor` or about within `margin` metres of it.
    fn neighbours(&self, actor: Entity, margin: f32) -> impl Iterator<Item = (Entity, Approach)> {
        let own = self.bounds(actor);
        let near = self.movable_near(widened(own.bounds, margin), |_| true);
        let approach = move |other: Movable| {
            let approach = Approach::between(&own, &other.bounds);
            (self.root(other.entity), approach)
        };
        let tied = self.tied(actor).map(|other| (other, Approach::default()));
        near.into_iter().map(approach).chain(tied)
    }
}

/// One step's search. Actors come off `open` in order of lag, and limit the lags of their neighbours.
pub(super) struct Search<'a, G> {
    pub graph: &'a G,
    pub moving: &'a MovingActors,
    /// The search reads the longest lags from this, and writes the shorter ones to `own_lags`.
    pub delays: &'a mut Delays,
    /// Receives the actors that must be simulated.
    pub in_reach: &'a mut InReach,
    pub open: BinaryHeap<(Reverse<FloatOrd>, Entity)>,
    pub tick: Tick,
    /// The fixed step, in seconds.
    pub step: f32,
    pub up: Vec3,
}

impl<G: LagGraph> Search<'_, G> {
    /// Searches outwards from the actors that this client controls, and from `others` that have no lag.
    pub fn run(mut self, controlled: &[Entity], others: impl Iterator<Item = Entity>) {
        let players = Vec::from_iter(controlled.iter().map(|&actor| self.graph.bounds(actor)));
        for (&actor, moving) in self.moving.iter() {
            self.start_moving(actor, moving, &players);
        }
        controlled
            .iter()
            .for_each(|&player| self.start_player(player));
        let starts = others.chain(controlled.iter().copied());
        self.open
            .extend(starts.map(|actor| (Reverse(FloatOrd(0.0)), actor)));
        self.spread();
    }

    /// Keeps the actor in reach, and its lag at most `lag`.
    fn limit(&mut self, actor: Entity, lag: f32) {
        let is_lower = lag < self.delays.lag(actor);
        if is_lower {
            self.delays.own_lags.insert(actor, lag);
        }
        let is_new = self.in_reach.needed.insert(actor, self.tick) != Some(self.tick);
        // A still actor looks the same at any lag, so it does not limit its neighbours.
        if (is_lower || is_new) && self.moving.contains_key(&actor) {
            self.open
                .push((Reverse(FloatOrd(self.delays.lag(actor))), actor));
        }
    }

    /// Moves a moving actor's lag towards what its approach to each player allows.
    fn start_moving(&mut self, actor: Entity, moving: &MovingActor, players: &[MovingBounds]) {
        let lag_before = moving.lag_before;
        let (mut own, max_lag) = (self.graph.bounds(actor), self.delays.max_lag);
        if lag_before.is_none() {
            // An actor that has just begun to move gets a lag from its position alone, to match whatever threw or hit
            // it.
            own.velocity = Vec3::ZERO;
        }
        let most = if self.graph.is_player(actor) {
            self.delays.max_player_lag
        } else {
            max_lag
        };
        let before = lag_before.unwrap_or(max_lag);
        let aim =
            |player| Approach::between(player, &own).lag_for_player(before, self.up, self.step);
        let aim = players
            .iter()
            .map(aim)
            .fold(most * (1.0 - moving.guessed_share), f32::min);
        let lag = lag_before.map_or(aim, |before| reach::step_towards(before, aim));
        if lag < max_lag || !self.graph.is_loose(actor) {
            self.limit(actor, lag);
        }
    }

    /// Gives the still actors around a player their lags, ready for when they move.
    fn start_player(&mut self, player: Entity) {
        let graph = self.graph;
        for (other, approach) in graph.neighbours(player, reach::LEAVE) {
            if graph.can_lag(other) && !self.moving.contains_key(&other) {
                let lag = approach.lag_for_player(self.delays.max_lag, self.up, self.step);
                self.limit(other, lag);
            }
        }
    }

    fn spread(&mut self) {
        let (graph, max_lag) = (self.graph, self.delays.max_lag);
        let (mut found, mut around) = (Vec::new(), Neighbourhoods::default());
        while let Some((Reverse(FloatOrd(lag)), actor)) = self.open.pop() {
            if lag > self.delays.lag(actor) {
                continue;
            }
            // A loose body with the longest lag is in reach only because a neighbour is. It brings
            // into reach only the bodies that it touches, and not those that it approaches.
            let is_fringe = lag == max_lag && graph.is_loose(actor);
            let own = graph.bounds(actor);
            let margin = match is_fringe {
                true => 0.0,
                false => reach::search_margin(own.velocity),
            };
            // Lags only fall, and actors come in order of lag. So a neighbour that is unwanted once stays so.
            let is_wanted = |other| {
                self.delays.lag(other) > lag || self.in_reach.needed.get(&other) != Some(&self.tick)
            };
            let visit = |other: &Movable| {
                let is_wanted = is_wanted(other.entity);
                if is_wanted {
                    let approach = Approach::between(&own, &other.bounds);
                    found.push((graph.root(other.entity), approach));
                }
                is_wanted
            };
            let area = widened(own.bounds, margin);
            around.visit(area, |area| graph.movable_near(area, is_wanted), visit);
            found.extend(graph.tied(actor).map(|other| (other, Approach::default())));
            for (other, approach) in found.drain(..) {
                let slack = approach.slack(self.step);
                let matters = lag + slack < max_lag || Approach::is_within(slack, max_lag);
                if other != actor && matters && graph.can_lag(other) {
                    let before = self.moving.get(&other).and_then(|moving| moving.lag_before);
                    let least = before.map_or(0.0, |before| reach::least_after(before, approach));
                    self.limit(other, least.max(lag + slack));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Cubes of a metre at these places along X. The first is the player.
    struct Row(Vec<f32>);

    fn entity(index: usize) -> Entity {
        Entity::from_raw_u32(index as u32).unwrap()
    }

    impl LagGraph for Row {
        fn can_lag(&self, actor: Entity) -> bool {
            actor != entity(0)
        }

        fn is_loose(&self, _: Entity) -> bool {
            true
        }

        fn is_player(&self, _: Entity) -> bool {
            false
        }

        fn bounds(&self, actor: Entity) -> MovingBounds {
            let centre = Vec3::X * self.0[actor.index_u32() as usize];
            MovingBounds {
                bounds: Aabb3d::new(centre, Vec3::splat(0.5)),
                velocity: Vec3::ZERO,
            }
        }

        fn movable_near(&self, _: Aabb3d, _: impl Fn(Entity) -> bool) -> Vec<Movable> {
            let movable = |entity| Movable {
                entity,
                bounds: self.bounds(entity),
                loose_bounds: self.bounds(entity).bounds,
            };
            (0..self.0.len()).map(entity).map(movable).collect()
        }

        fn root(&self, entity: Entity) -> Entity {
            entity
        }

        fn tied(&self, _: Entity) -> impl Iterator<Item = Entity> {
            std::iter::empty()
        }
    }

    #[test]
    fn a_row_that_touches_the_player_has_no_lag_to_its_end_and_the_rest_has_the_most() {
        let row = Row((0..=10).map(|x| x as f32).chain([14.0, 15.0]).collect());
        let moving = (1..row.0.len()).map(|index| (entity(index), MovingActor::new(default())));
        let (mut delays, mut in_reach) = (
            Delays {
                max_lag: 8.0,
                ..default()
            },
            InReach::default(),
        );
        let search = Search {
            graph: &row,
            moving: &MovingActors(moving.collect()),
            delays: &mut delays,
            in_reach: &mut in_reach,
            open: default(),
            tick: default(),
            step: 1.0 / 60.0,
            up: Vec3::Y,
        };
        search.run(&[entity(0)], [].into_iter());

        for index in 1..row.0.len() {
            let found = (
                delays.lag(entity(index)),
                in_reach.needed.contains_key(&entity(index)),
            );
            assert_eq!(
                found,
                if index <= 10 {
                    (0.0, true)
                } else {
                    (8.0, false)
                },
                "{index}"
            );
        }
    }
}
