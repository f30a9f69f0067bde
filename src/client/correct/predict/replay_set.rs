//! Selects the bodies to resimulate: mispredicted ones, the bodies that they may touch, and the
//! colliders that support them all.

use std::collections::VecDeque;

use bevy::{
    platform::collections::{HashMap, HashSet},
    prelude::*,
};

use super::live::{Live, Start};
use super::{islands, mispredictions::Misprediction};
use crate::actor::plan::Mover;
use crate::core::time::clock::Tick;
use crate::physics::body::{Body, BodyId};
use crate::physics::queries::flight::{ColliderId, Obstacle, SweptBounds};
use crate::simulation::rules::context::QUERY_RANGE;

/// Bodies up to this many contacts from a mispredicted one are simulated. Those beyond follow their
/// history.
const DEPTH: u8 = 2;

/// The fewest body-ticks that are worth a thread of their own, and the most threads. They are the
/// same on every machine, since how a replay is divided changes its rounding.
const COST_PER_PART: u32 = 150;
const MAX_PARTS: u32 = 4;

/// The bodies and colliders that one replay copies into its private physics world.
#[derive(Debug, Default)]
pub(crate) struct ReplaySet {
    /// How many ticks before the present the replay starts.
    pub ticks: u32,
    /// Simulated bodies. Each follows its history until its start tick, and simulates from there.
    pub simulated: Vec<Start>,
    /// Bodies that are not simulated: they follow their history, or stand still.
    pub obstacles: Vec<BodyId>,
    /// Colliders with no body, or a fixed one.
    pub scenery: Vec<ColliderId>,
    pub swept: SweptBounds,
    simulated_ids: HashSet<BodyId>,
    seen: HashSet<Obstacle>,
    /// Pairs of a simulated body's index and a body or collider that it needs. `split` divides the set by these.
    needs: Vec<(usize, Obstacle)>,
    mispredicted: HashMap<BodyId, Start>,
    /// The bodies whose result is always applied: mispredicted ones, and those tied to them by joints or by rules.
    jointed: HashSet<BodyId>,
    /// Bodies in a jointed group that is too large for the budget.
    too_large: HashSet<BodyId>,
    /// Bodies in a jointed group that fits the budget, which have yet to be added.
    promised: HashSet<BodyId>,
}

impl ReplaySet {
    pub fn new(mispredictions: &[Misprediction]) -> Self {
        let starts = mispredictions
            .iter()
            .map(|miss| (miss.start.body, miss.start.clone()));
        Self {
            mispredicted: starts.collect(),
            ..default()
        }
    }

    pub fn simulates(&self, id: BodyId) -> bool {
        self.simulated_ids.contains(&id)
    }

    /// Whether a body's result is used even if it hardly differs from what the client has.
    pub fn needs(&self, id: BodyId) -> bool {
        self.mispredicted.contains_key(&id) || self.jointed.contains(&id)
    }

    /// The replay's cost against the budget: simulated bodies times ticks.
    pub fn cost(&self) -> u32 {
        self.simulated.len() as u32 * self.ticks
    }

    /// Whether there is budget left for a body. If the body has joints, its whole group must fit, and is then counted
    /// against the budget at once, though its bodies are added later.
    pub fn affords(&mut self, live: &Live, id: BodyId, from: Tick, budget: u32) -> bool {
        if self.promised.contains(&id) {
            return true;
        }
        let count = (self.simulated.len() + self.promised.len()) as u32;
        if count * self.ticks >= budget || self.too_large.contains(&id) {
            return false;
        }
        let scene = live.physics.scene();
        if scene.jointed_to(id).next().is_none() {
            return true;
        }
        let (mut group, mut open) = (HashSet::from([id]), vec![id]);
        while let Some(id) = open.pop() {
            let joined = scene
                .jointed_to(id)
                .filter(|other| other.is_dynamic() && group.insert(other.id));
            open.extend(joined.map(|other| other.id));
        }
        group.retain(|&id| !self.simulates(id));
        let starts = group.iter().filter_map(|id| self.mispredicted.get(id));
        let from = starts.fold(from, |from, start| from.earlier(start.tick));
        let ticks = self.ticks.max(live.present().since(from).max(1) as u32);
        let fits = (count + group.len() as u32) * ticks <= budget;
        match fits {
            true => self.promised.extend(group),
            false => self.too_large.extend(group),
        }
        fits
    }

    /// Divides the set into independent sets that can be replayed in parallel.
    pub fn split(self, live: &Live) -> Vec<Self> {
        let count = (self.cost() / COST_PER_PART).min(MAX_PARTS) as usize;
        if count < 2 {
            return vec![self];
        }
        let index: HashMap<_, _> = (self
            .simulated
            .iter()
            .map(|start| Obstacle::Body(start.body)))
        .zip(0..)
        .collect();
        let pairs = self
            .needs
            .iter()
            .filter_map(|(body, other)| Some((*body, *index.get(other)?)));
        let part_of = islands::divide(self.simulated.len(), pairs, count);

        let mut parts: Vec<_> = (0..count).map(|_| Self::default()).collect();
        for (start, &part) in self.simulated.iter().zip(&part_of) {
            let part = &mut parts[part];
            part.seen.insert(Obstacle::Body(start.body));
            part.jointed
                .extend(self.needs(start.body).then_some(start.body));
            part.simulate(live, start.clone());
        }
        for &(body, obstacle) in &self.needs {
            parts[part_of[body]].add_obstacle(obstacle);
        }
        parts.retain(|part| !part.simulated.is_empty());
        parts
    }

    /// Returns whether the obstacle is new to the set.
    fn add_obstacle(&mut self, obstacle: Obstacle) -> bool {
        let is_new = self.seen.insert(obstacle);
        match obstacle {
            Obstacle::Body(id) => self.obstacles.extend(is_new.then_some(id)),
            Obstacle::Collider(id) => self.scenery.extend(is_new.then_some(id)),
        }
        is_new
    }

    fn simulate(&mut self, live: &Live, start: Start) {
        self.ticks = self.ticks.max(live.present().since(start.tick) as u32);
        self.simulated_ids.insert(start.body);
        self.promised.remove(&start.body);
        self.simulated.push(start);
    }

    /// Adds a collider that rules query. Returns whether it is new to the set.
    pub fn add_seen(&mut self, live: &Live, collider: ColliderId) -> bool {
        live.physics
            .scene()
            .obstacle_of(collider)
            .is_some_and(|obstacle| self.add_obstacle(obstacle))
    }

    /// Adds an actor that rules act on after `tick`. Returns whether its body is new to the set, or newly simulated.
    pub fn add_reached(&mut self, live: &Live, actor: Entity, tick: Tick) -> bool {
        let Some(body) = live.physics.body(actor) else {
            return false;
        };
        let (was_simulated, was_copied) = (
            self.simulates(body.id),
            self.seen.contains(&Obstacle::Body(body.id)),
        );
        self.jointed.insert(body.id);
        match start_from_history(live, body, tick) {
            Some(start) => self.add(live, &start, 0),
            None => _ = self.add_obstacle(Obstacle::Body(body.id)),
        }
        !was_copied || !was_simulated && self.simulates(body.id)
    }

    /// Adds a mispredicted body, and as many of its neighbours as the budget allows.
    pub fn add(&mut self, live: &Live, first: &Start, budget: u32) {
        let scene = live.physics.scene();
        let mut open = VecDeque::from([(first.body, 0)]);
        while let Some((id, depth)) = open.pop_front() {
            if self.simulates(id) {
                continue;
            }
            let (body, known) = (scene.body(id), self.mispredicted.get(&id).cloned());
            let affordable = depth == 0
                || (depth <= DEPTH || known.is_some())
                    && self.affords(live, id, first.tick, budget);
            let is_known = known.is_some();
            let start =
                affordable.then(|| known.or_else(|| start_from_history(live, body, first.tick)));
            let is_new = self.seen.insert(Obstacle::Body(id));
            let Some(start) = start.flatten() else {
                self.obstacles.extend(is_new.then_some(id));
                self.promised.remove(&id);
                continue;
            };
            self.jointed.extend((depth == 0).then_some(id));
            let depth = if is_known { 0 } else { depth };
            let (index, already_open) = (self.simulated.len(), open.len());
            // Joints are never cut, and jointed bodies are corrected as one.
            if body.is_dynamic() || depth == 0 {
                open.extend(scene.jointed_to(id).map(|other| (other.id, 0)));
            }
            // An actor and the actors that its rules act on are also corrected together.
            let linked = live
                .links
                .since(start.actor, first.tick.earlier(start.tick) + 1);
            open.extend(linked.filter_map(|other| Some((live.physics.body(other)?.id, 0))));
            let steps = live.actor(body).and_then(|actor| actor.steps);
            let seen = steps
                .into_iter()
                .flat_map(|steps| steps.seen_since(start.tick));
            for obstacle in seen.filter_map(|collider| scene.obstacle_of(collider)) {
                self.add_obstacle(obstacle);
                self.needs.push((index, obstacle));
            }
            // A sleeping body that is only in the way moves little, so the search stops at its
            // contacts.
            let is_inert = start.state.asleep && start.rules.is_none();
            let next = (depth + 1).max(if is_inert { DEPTH } else { 0 });
            for obstacle in in_the_way(live, body, &start, &mut self.swept) {
                match obstacle {
                    Obstacle::Body(other) => open.push_back((other, next)),
                    Obstacle::Collider(_) => {
                        self.add_obstacle(obstacle);
                        self.needs.push((index, obstacle));
                    }
                }
            }
            let neighbours = open
                .range(already_open..)
                .map(|&(other, _)| (index, Obstacle::Body(other)));
            self.needs.extend(neighbours);
            if !is_new {
                self.obstacles.retain(|&obstacle| obstacle != id);
            }
            self.simulate(live, start);
        }
    }
}

/// The start state near `tick` of a body that was not mispredicted, if the client predicts it.
fn start_from_history(live: &Live, body: Body, tick: Tick) -> Option<Start> {
    let actor = (live.actor(body)).filter(|actor| actor.plan.mover.predicts())?;
    let (present, newest) = (live.present(), actor.buffer.newest());
    // The history is known to be right at the last received state, which may be after `tick`.
    let tick = tick
        .later(actor.buffer.until(present).tick)
        .earlier(present);
    // An actor with rules may have woken since the confirmed tick, so its sleeping record may be stale.
    let confirmed = live.sampler.stream.confirmed;
    let is_known = actor.steps.is_none() || confirmed.is_some_and(|known| known.since(tick) >= 0);
    let state = match newest.asleep && actor.plan.mover != Mover::Character && is_known {
        true => newest.unpack(live.sampler.origin.0),
        false => live.sampler.simulated_at(actor.history, tick)?,
    };
    let rules = match actor.steps {
        Some(steps) => Some(steps.at(tick)?.rules.clone()),
        None => None,
    };
    Some(Start::new(actor.entity, body.id, tick, state, rules))
}

/// Everything that a body may hit between its start and the present, with or without gravity.
fn in_the_way(live: &Live, body: Body, start: &Start, swept: &mut SweptBounds) -> Vec<Obstacle> {
    let seconds = live.seconds_since(start.tick);
    let onward = start.state.ahead(seconds);
    let mut fallen = onward;
    fallen.position += live.physics.scene().gravity_on(body) * seconds * seconds / 2.0;
    let margin = if start.rules.is_some() {
        QUERY_RANGE
    } else {
        0.02
    };
    live.obstacles(
        body,
        start.tick,
        &[start.state, onward, fallen, body.state()],
        (margin, usize::MAX),
        swept,
    )
}
