//! Steps a replay set from the past to the present, in a private physics world.
//!
//! The live world is only read, so the game sees no events, and nothing else moves.

use bevy::ecs::entity::EntityHashMap;
use bevy::prelude::*;

use super::live::{Live, Outcome};
use super::replay_set::ReplaySet;
use crate::actor::net_actor::NetRole;
use crate::client::correct::substeps::moves_evenly;
use crate::core::{correction::CorrectionReason, parallel, time::clock::Tick};
use crate::physics::replay::{ReplayWorld, Solver};
use crate::physics::{body::Body, hooks, push::Loads, queries::flight::ColliderId};
use crate::simulation::rules::history::{RulesState, RulesStep, StepHistory};
use crate::simulation::rules::others::{Earlier, Others, ReplayedWorld};
use crate::simulation::rules::run_rules::{RULES_PER_THREAD, run_rules};
use crate::simulation::{input::relayed::StepInputs, rules::step::Stepping};

struct Replay<'a, 'w, 's> {
    world: &'a World,
    live: &'a Live<'w, 's>,
    set: &'a ReplaySet,
    physics: ReplayWorld<'a>,
    loads: Loads,
    /// The live colliders near the rules' queries. If the replay set lacks any, the replay is run again with them.
    seen: Vec<ColliderId>,
    /// For each simulated body, its corrected history and the current state of its rules.
    results: Vec<(Outcome, Option<RulesState>)>,
}

/// How many times a replay may restart because its rules reached a body or collider outside the replay set.
const RETRIES: usize = 2;

/// Returns the corrected history of each body that the set needs, or that ends more than
/// `tolerance` from its live state.
pub(crate) fn replay(
    world: &World,
    live: &Live,
    set: &mut ReplaySet,
    solver: &mut Solver,
    tolerance: f32,
) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    if set.simulated.is_empty() {
        return outcomes;
    }
    for attempt in 0..=RETRIES {
        let (mut replay, from) = (
            Replay::new(world, live, set),
            live.present() - set.ticks as i32,
        );
        replay.record(from, true);
        for tick in (1..=set.ticks as i32).map(|i| from + i) {
            replay.repeat_history(tick);
            replay.run_rules(tick);
            replay.step(solver);
            replay.record(tick, false);
        }
        let Replay { results, seen, .. } = replay;
        outcomes = results.into_iter().map(|(outcome, _)| outcome).collect();
        if attempt == RETRIES || !widen(set, live, &outcomes, &seen) {
            break;
        }
    }
    let differs = |outcome: &Outcome| {
        let had = live.physics.scene().body(outcome.body).state();
        outcome.states.last().is_some_and(|now| {
            now.is_valid() && (set.needs(outcome.body) || now.error(&had, 0.5) > tolerance)
        })
    };
    outcomes.retain(differs);
    outcomes
}

/// Adds the actors that a replay's rules acted on, and the colliders that they queried. Returns whether the set grew.
fn widen(set: &mut ReplaySet, live: &Live, outcomes: &[Outcome], seen: &[ColliderId]) -> bool {
    let mut has_grown = false;
    for outcome in outcomes {
        for &(other, _) in &outcome.links {
            has_grown |= set.add_reached(live, other, outcome.from);
        }
    }
    seen.iter().fold(has_grown, |has_grown, &collider| {
        set.add_seen(live, collider) || has_grown
    })
}

/// A view of a replay just before it runs the rules of the given tick.
struct Before<'r, 'a, 'w, 's>(&'r Replay<'a, 'w, 's>, Tick);

impl ReplayedWorld for Before<'_, '_, '_, '_> {
    fn copy(&self, entity: Entity) -> Option<Body<'_>> {
        let Replay { live, physics, .. } = self.0;
        let id = live.physics.body(entity)?.id;
        physics.has_copy(id).then(|| physics.copy_of(id))
    }

    fn earlier(&self, actor: Entity) -> Option<Earlier<'_>> {
        let (live, tick) = (self.0.live, self.1 - 1);
        let (known, body) = (live.actors.get(actor).ok()?, live.physics.body(actor)?);
        let simulated = self
            .0
            .results
            .iter()
            .find(|(outcome, _)| outcome.actor == actor && tick.since(outcome.from) >= 0);
        let (state, rules) = match simulated {
            Some((_, rules)) => (self.copy(actor)?.state(), rules.as_ref()),
            None => (
                live.body_at(body, tick),
                known.steps.and_then(|steps| Some(&steps.at(tick)?.rules)),
            ),
        };
        let meta = &known.buffer.until(self.1).meta;
        let parent = meta.frame.filter(|_| meta.mode.is_attached());
        Some(Earlier {
            state,
            rules,
            attached_to: parent.and_then(|id| live.sampler.proxies.get(id)),
            is_controlled: meta.controller != 0,
        })
    }
}

impl<'a, 'w, 's> Replay<'a, 'w, 's> {
    fn new(world: &'a World, live: &'a Live<'w, 's>, set: &'a ReplaySet) -> Self {
        let has_rules = set.simulated.iter().any(|start| start.rules.is_some());
        let mut physics = ReplayWorld::new(live.physics.scene(), live.substep(), has_rules);
        let mut results = Vec::new();
        for start in &set.simulated {
            physics.add_body(start.body, Some(&start.state));
            let outcome = start.outcome(CorrectionReason::Mispredicted, Vec::new());
            results.push((outcome, start.rules.clone()));
        }
        set.obstacles
            .iter()
            .for_each(|&id| physics.add_body(id, None));
        set.scenery.iter().for_each(|&id| physics.add_collider(id));
        for start in &set.simulated {
            physics.add_joints(start.body, |id| set.simulates(id));
        }
        if physics.has_hooks() {
            hooks::check_registered(world);
        }
        Self {
            world,
            live,
            set,
            physics,
            loads: default(),
            seen: default(),
            results,
        }
    }

    /// Moves the obstacles, and the bodies that have not started yet, along their history for
    /// `tick`.
    fn repeat_history(&mut self, tick: Tick) {
        let (live, set) = (self.live, self.set);
        let waiting = set
            .simulated
            .iter()
            .filter(|start| tick.since(start.tick) <= 0);
        let ids = set
            .obstacles
            .iter()
            .copied()
            .chain(waiting.map(|start| start.body));
        for body in ids
            .map(|id| live.physics.scene().body(id))
            .filter(|body| !body.is_fixed())
        {
            let (mut before, after) = (live.body_at(body, tick - 1), live.body_at(body, tick));
            let back = after.ahead(-live.sampler.step());
            // Do not sweep a body across a teleport.
            if before.position.distance(back.position) > 0.1 {
                before = back;
            }
            let copy = self.physics.copy_of(body.id);
            let id = copy.id;
            if copy.state().pose() != before.pose() || !before.asleep && copy.is_dynamic() {
                self.physics.bodies().set_state(id, &before);
            }
            self.physics.bodies().move_to(id, after.pose());
        }
    }

    /// Applies each simulated body's estimated force, and runs its rules.
    fn run_rules(&mut self, tick: Tick) {
        let (world, live) = (self.world, self.live);
        for start in &self.set.simulated {
            let pull = live.pull_on(live.physics.scene().body(start.body));
            if pull != Vec3::ZERO {
                let id = self.physics.copy_of(start.body).id;
                self.physics
                    .bodies()
                    .add_velocity(id, pull * live.sampler.step());
            }
        }
        self.physics.update_queries();
        let Some(scene) = self.physics.scene() else {
            return;
        };
        let before = Before(self, tick);
        let others = Others {
            world,
            live: live.physics.scene(),
            past: Some(&before),
        };
        let due = self
            .results
            .iter()
            .enumerate()
            .filter(|(_, (outcome, _))| tick.since(outcome.from) > 0);
        let due =
            due.filter_map(|(index, (outcome, rules))| Some((index, outcome, rules.clone()?)));
        let decided = parallel::map(
            due.collect(),
            RULES_PER_THREAD,
            |(index, outcome, mut rules)| {
                let (actor, copy) = (outcome.actor, self.physics.copy_of(outcome.body));
                let inputs = inputs_of(world, actor, tick);
                let given = (world.get(actor) != Some(&Stepping::Stand)).then_some(&inputs);
                let effects = run_rules(
                    others,
                    scene,
                    (tick, None),
                    (actor, copy),
                    given,
                    &mut rules,
                );
                (
                    index,
                    RulesStep {
                        tick,
                        inputs: inputs.values,
                        rules,
                    },
                    effects,
                )
            },
        );
        let reached = decided
            .iter()
            .flat_map(|(.., effects)| effects.on_others.actors());
        let ids: EntityHashMap<_> = reached
            .filter_map(|other| Some((other, before.copy(other)?.id)))
            .collect();
        let find = |other| ids.get(&other).copied();
        for (.., effects) in &decided {
            effects.apply(self.physics.bodies(), &mut self.loads);
        }
        for (.., effects) in &decided {
            effects.on_others.strike(self.physics.bodies(), find);
            effects
                .on_others
                .join(self.physics.joints(), effects.id, find);
        }
        let launches: Vec<_> = decided
            .iter()
            .flat_map(|(.., effects)| effects.on_others.launches.clone())
            .collect();
        for (index, mut step, effects) in decided {
            let (outcome, rules) = &mut self.results[index];
            for &(_, velocity) in launches.iter().filter(|(actor, _)| *actor == outcome.actor) {
                step.rules.motion.launch(velocity);
            }
            *rules = Some(step.rules.clone());
            outcome
                .links
                .extend(effects.on_others.actors().map(|other| (other, tick)));
            outcome.steps.push((step, effects.events));
            self.seen.extend(effects.seen);
        }
    }

    /// Steps one tick. With substeps, each obstacle moves over them as it does on the server.
    fn step(&mut self, solver: &mut Solver) {
        let (live, mut glides) = (self.live, Vec::new());
        let substeps = live.physics.substeps();
        for &id in self.set.obstacles.iter().filter(|_| substeps > 1) {
            let body = live.physics.scene().body(id);
            let meta = live.actor(body).map(|actor| &actor.buffer.newest().meta);
            if meta.map_or(body.is_velocity_based(), moves_evenly) {
                let id = self.physics.copy_of(id).id;
                glides.extend(self.physics.bodies().begin_glide(id, live.sampler.step()));
            }
        }
        (0..substeps).for_each(|_| self.physics.step(solver, self.world));
        self.physics
            .bodies()
            .unload(&mut self.loads, live.sampler.step());
        self.physics.joints().undo();
        for glide in glides {
            self.physics.bodies().end_glide(glide);
        }
    }

    /// Appends this tick to each corrected history, and starts the bodies whose start tick it is.
    fn record(&mut self, tick: Tick, is_first: bool) {
        for (start, (outcome, _)) in self.set.simulated.iter().zip(&mut self.results) {
            let copy = self.physics.copy_of(start.body);
            match (tick.since(start.tick), copy.id) {
                (..0, _) => {}
                (0, id) => {
                    if !is_first {
                        self.physics.bodies().set_state(id, &start.state);
                    }
                    outcome.states.push(start.state);
                    if let Some(rules) = start.rules.clone() {
                        let inputs = inputs_of(self.world, start.actor, tick);
                        outcome.steps.push((
                            RulesStep {
                                tick,
                                inputs: inputs.values,
                                rules,
                            },
                            Vec::new(),
                        ));
                    }
                }
                _ => outcome.states.push(copy.state()),
            }
        }
    }
}

/// The inputs to replay: that tick's for a locally controlled actor, otherwise the latest known.
fn inputs_of(world: &World, actor: Entity, tick: Tick) -> StepInputs {
    if world.get(actor) != Some(&NetRole::AutonomousProxy) {
        return StepInputs::of(world, actor, tick);
    }
    let step = world
        .get::<StepHistory>(actor)
        .and_then(|steps| steps.at(tick));
    StepInputs::own(step.map_or_else(default, |step| step.inputs.clone()))
}
