//! Steps a replay set from the past to the present, in a private physics world.
//!
//! The live world is only read, so the game sees no events, and nothing else moves.

use bevy::prelude::*;

use super::live::{Live, Outcome};
use super::replay_set::ReplaySet;
use crate::actor::net_actor::NetRole;
use crate::client::substeps::moves_evenly;
use crate::core::{clock::Tick, correction::CorrectionReason};
use crate::physics::replay::{ReplayWorld, Solver};
use crate::physics::{hooks, push::Loads};
use crate::simulation::history::{RulesState, RulesStep, StepHistory};
use crate::simulation::relayed::StepInputs;
use crate::simulation::{run_rules::run_rules, step::Stepping};

struct Replay<'a, 'w, 's> {
    world: &'a World,
    live: &'a Live<'w, 's>,
    set: &'a ReplaySet,
    physics: ReplayWorld<'a>,
    loads: Loads,
    /// For each simulated body, its corrected history and the current state of its rules.
    results: Vec<(Outcome, Option<RulesState>)>,
}

/// Returns the corrected history of each body that the set needs, or that ends more than
/// `tolerance` from its live state.
pub(crate) fn replay(
    world: &World,
    live: &Live,
    set: &ReplaySet,
    solver: &mut Solver,
    tolerance: f32,
) -> Vec<Outcome> {
    if set.simulated.is_empty() {
        return Vec::new();
    }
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
    let differs = |outcome: &Outcome| {
        let had = live.physics.scene().body(outcome.body).state();
        outcome.states.last().is_some_and(|now| {
            now.is_valid() && (set.needs(outcome.body) || now.error(&had, 0.5) > tolerance)
        })
    };
    let outcomes = replay.results.into_iter().map(|(outcome, _)| outcome);
    outcomes.filter(differs).collect()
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
            let (mut before, after) = (live.where_was(body, tick - 1), live.where_was(body, tick));
            let back = after.ahead(-live.frames.step());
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
                    .add_velocity(id, pull * live.frames.step());
            }
        }
        self.physics.update_queries();
        let Some(scene) = self.physics.scene() else {
            return;
        };
        let mut decided = Vec::new();
        for (outcome, rules) in &mut self.results {
            if let (Some(rules), true) = (rules, tick.since(outcome.from) > 0) {
                let (actor, copy) = (outcome.actor, self.physics.copy_of(outcome.body));
                let inputs = inputs_of(world, actor, tick);
                let given = (world.get(actor) != Some(&Stepping::Stand)).then_some(&inputs);
                let mut effects =
                    run_rules(world, scene, (tick, None), (actor, copy), given, rules);
                let (rules, events) = (rules.clone(), std::mem::take(&mut effects.events));
                outcome.steps.push((
                    RulesStep {
                        tick,
                        inputs: inputs.values,
                        rules,
                    },
                    events,
                ));
                decided.push(effects);
            }
        }
        decided
            .iter()
            .for_each(|effects| effects.apply(self.physics.bodies(), &mut self.loads));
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
                glides.extend(self.physics.bodies().begin_glide(id, live.frames.step()));
            }
        }
        (0..substeps).for_each(|_| self.physics.step(solver, self.world));
        self.physics
            .bodies()
            .unload(&mut self.loads, live.frames.step());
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
