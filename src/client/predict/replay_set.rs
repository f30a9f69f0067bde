//! Chooses what takes part in a replay: the seeds, what they may touch, and what that stands on.

use std::fmt::Debug;

use bevy::{
    platform::collections::{HashMap, HashSet},
    prelude::*,
};
use bevy_rapier3d::{
    parry::{
        bounding_volume::{Aabb, BoundingVolume},
        query::DefaultQueryDispatcher,
    },
    rapier::{geometry::ColliderHandle, pipeline::QueryFilter},
};

use super::{
    live::{Live, Scene},
    mispredictions::Seed,
};
use crate::{
    client::proxy_state::Follow,
    core::{clock::Tick, state::RigidBodyState},
    physics::scene::{self, RawBody, RigidBodyHandle},
    simulation::history::{Journal, Mind},
};

/// How many contacts away from a seed bodies still simulate. Those beyond repeat their history.
const DEPTH: u8 = 2;
/// How far around its way an actor's rules can see, in metres.
const SIGHT: f32 = 2.0;
/// Neighbours are found where they are now. This speed allows for where they were.
const NEIGHBOUR_SPEED: f32 = 6.0;

/// An actor that simulates in the replay.
#[derive(Debug)]
pub(crate) struct Player {
    pub actor: Entity,
    pub handle: RigidBodyHandle,
    /// It repeats its history until this tick, and then takes this state.
    pub tick: Tick,
    pub state: RigidBodyState,
    pub mind: Option<Mind>,
    /// Whether its result is used even if it hardly differs.
    pub is_needed: bool,
}

#[derive(Debug)]
pub(crate) struct Cast {
    pub from: Tick,
    present: Tick,
    pub players: Vec<Player>,
    /// Bodies that only go where they went, or stand still.
    pub extras: Vec<RigidBodyHandle>,
    /// Colliders with no body.
    pub scenery: Vec<ColliderHandle>,
    /// Each body in the cast, with whether it plays.
    parts: HashMap<RigidBodyHandle, bool>,
    seen_scenery: HashSet<ColliderHandle>,
    seeds: HashMap<RigidBodyHandle, (Tick, RigidBodyState, Option<Mind>)>,
}

impl Cast {
    pub fn new(scene: Scene, seeds: &[Seed]) -> Self {
        Self {
            from: scene.present,
            present: scene.present,
            players: Vec::new(),
            extras: Vec::new(),
            scenery: Vec::new(),
            parts: default(),
            seen_scenery: default(),
            seeds: seeds
                .iter()
                .map(|seed| (seed.handle, (seed.tick, seed.state, seed.mind.clone())))
                .collect(),
        }
    }

    pub fn plays(&self, handle: RigidBodyHandle) -> bool {
        self.parts.get(&handle) == Some(&true)
    }

    pub fn ticks(&self) -> u32 {
        self.present.since(self.from) as u32
    }

    /// Bodies times ticks.
    pub fn cost(&self) -> u32 {
        self.players.len() as u32 * self.ticks()
    }

    pub fn add(&mut self, scene: Scene, live: &Live, seed: &Seed, budget: u32) {
        let mut open = std::collections::VecDeque::from([(seed.handle, 0)]);
        while let Some((handle, depth)) = open.pop_front() {
            if self.plays(handle) {
                continue;
            }
            let is_seed = self.seeds.contains_key(&handle);
            let affordable = depth == 0 || (depth <= DEPTH || is_seed) && self.cost() < budget;
            let Some(player) = affordable
                .then(|| self.audition(scene, live, handle, seed.tick, depth == 0))
                .flatten()
            else {
                if self.parts.try_insert(handle, false).is_ok() {
                    self.extras.push(handle);
                }
                continue;
            };

            let depth = if is_seed { 0 } else { depth };
            // Joints are never cut, and jointed bodies are corrected as one.
            if scene.bodies[handle].is_dynamic() || depth == 0 {
                open.extend(scene::jointed_to(handle, scene.joints).map(|other| (other, 0)));
            }
            // One that is only asleep in the way passes little on.
            let next = if player.state.asleep && player.mind.is_none() {
                DEPTH.max(depth + 1)
            } else {
                depth + 1
            };
            for collider in obstacles(
                scene,
                live,
                handle,
                player.tick,
                way_of(scene, live, &player),
            ) {
                match scene.colliders[collider].parent() {
                    Some(body) => open.push_back((body, next)),
                    None if self.seen_scenery.insert(collider) => self.scenery.push(collider),
                    None => {}
                }
            }
            if player.tick.since(self.from) < 0 {
                self.from = player.tick;
            }
            if self.parts.insert(handle, true).is_some() {
                self.extras.retain(|&extra| extra != handle);
            }
            self.players.push(player);
        }
    }

    /// How a body would start, if the client predicts it.
    fn audition(
        &self,
        scene: Scene,
        live: &Live,
        handle: RigidBodyHandle,
        tick: Tick,
        is_needed: bool,
    ) -> Option<Player> {
        let actor = scene::entity_of(scene.bodies[handle].user_data)?;
        if let Some((tick, state, mind)) = self.seeds.get(&handle).cloned() {
            return Some(Player {
                actor,
                handle,
                tick,
                state,
                mind,
                is_needed: true,
            });
        }
        let (track, follower, history, has_rules, _) = live
            .actors
            .get(actor)
            .ok()
            .filter(|(_, follower, ..)| follower.follow.predicts())?;
        // The client's past is known to be right at the last state checked, which may be later.
        let tick = tick
            .later(track.until(scene.present).tick)
            .earlier(scene.present);
        let newest = track.newest();
        // Rules may have set it moving since the server last spoke.
        let confirmed = live.frames.timeline.confirmed;
        let is_known = !has_rules || confirmed.is_some_and(|known| known.since(tick) >= 0);
        let state = match newest.asleep && follower.follow != Follow::Character && is_known {
            true => newest.unpack(live.frames.origin.0),
            false => history.at(tick, &live.frames)?,
        };
        let mind = match has_rules {
            true => Some(scene.world.get::<Journal>(actor)?.at(tick)?.mind.clone()),
            false => None,
        };
        Some(Player {
            actor,
            handle,
            tick,
            state,
            mind,
            is_needed,
        })
    }
}

/// All that a player may sweep through, falling or not.
fn way_of(scene: Scene, live: &Live, player: &Player) -> Aabb {
    let body = &scene.bodies[player.handle];
    let seconds = scene.present.since(player.tick) as f32 * live.frames.step();
    let onward = player.state.ahead(seconds);
    let fallen = RigidBodyState {
        position: onward.position + scene.gravity * body.gravity_scale() * seconds * seconds / 2.0,
        ..onward
    };
    let way = swept(
        scene,
        body,
        &[player.state, onward, fallen, scene::state_of(body)],
    );
    way.loosened(if player.mind.is_some() { SIGHT } else { 0.02 })
}

/// The box around a body's colliders in each of these states.
pub(crate) fn swept(scene: Scene, body: &RawBody, states: &[RigidBodyState]) -> Aabb {
    let mut way = Aabb::new_invalid();
    for collider in body
        .colliders()
        .iter()
        .map(|&handle| &scene.colliders[handle])
    {
        let within = collider.position_wrt_parent().copied().unwrap_or_default();
        states
            .iter()
            .for_each(|state| way.merge(&collider.shape().compute_aabb(&(state.pose() * within))));
    }
    way
}

/// The solid colliders that have been in `way` since `from`, leaving out bodies that only this client has.
pub(crate) fn obstacles<'a>(
    scene: Scene<'a>,
    live: &'a Live,
    own: RigidBodyHandle,
    from: Tick,
    way: Aabb,
) -> impl Iterator<Item = ColliderHandle> + 'a {
    let seconds = scene.present.since(from) as f32 * live.frames.step();
    let filter = QueryFilter::new().exclude_sensors().exclude_rigid_body(own);
    let queries = scene.simulation.broad_phase.as_query_pipeline(
        &DefaultQueryDispatcher,
        scene.bodies,
        scene.colliders,
        filter,
    );
    let near: Vec<_> = queries
        .intersect_aabb_conservative(way.loosened(NEIGHBOUR_SPEED * seconds))
        .map(|(handle, _)| handle)
        .collect();
    near.into_iter().filter(move |&handle| {
        let collider = &scene.colliders[handle];
        let mut area = collider.compute_aabb();
        if let Some(body) = collider
            .parent()
            .map(|body| &scene.bodies[body])
            .filter(|body| !body.is_fixed())
        {
            let actor =
                scene::entity_of(body.user_data).and_then(|actor| live.actors.get(actor).ok());
            if body.is_dynamic() && actor.is_none() {
                return false;
            }
            let back = match actor {
                Some((_, follower, history, ..)) if follower.follow.predicts() => history
                    .at(from, &live.frames)
                    .map(|then| then.position - body.translation()),
                _ => None,
            };
            area.merge(&area.translated(back.unwrap_or(body.linvel() * -seconds)));
        }
        area.intersects(&way)
    })
}
