//! Steps a cast from the past to the present, in a world of its own.
//!
//! The live world is only read, so the game sees no events, and nothing else moves.

use bevy::{platform::collections::HashMap, prelude::*};
use bevy_rapier3d::rapier::{
    dynamics::RigidBodyType,
    geometry::BroadPhaseBvh,
    pipeline::{PhysicsHooks, PhysicsPipeline, PhysicsWorld},
};

use super::{
    live::{Live, Outcome, Scene},
    replay_set::{Cast, Player},
};
use crate::{
    actor::net_actor::NetRole,
    client::{proxy_state::Follow, unknown_force::pull_on},
    core::{
        clock::Tick, correction::CorrectionReason, problems::ActorProblems, state::RigidBodyState,
    },
    physics::{
        hooks::{ReplayHooks, with_hooks},
        scene::{self, RigidBodyHandle},
    },
    simulation::{
        context::Stage,
        history::{Journal, Mind, Step},
        input::Sampled,
    },
    wire::extra_values::Slots,
};

/// Keeps the solver's buffers between replays.
#[derive(Default)]
pub(crate) struct Sandbox(PhysicsPipeline);

struct Replay<'a, 'w, 's> {
    scene: Scene<'a>,
    live: &'a Live<'w, 's>,
    cast: &'a Cast,
    physics: PhysicsWorld,
    /// Each live body's copy.
    copies: HashMap<RigidBodyHandle, RigidBodyHandle>,
    /// For rules' queries. The physics has none until it has stepped.
    index: Option<BroadPhaseBvh>,
    /// One of each for each player.
    outcomes: Vec<Outcome>,
    minds: Vec<Option<Mind>>,
}

impl Sandbox {
    pub(super) fn replay(
        &mut self,
        scene: Scene,
        live: &Live,
        cast: &Cast,
        tolerance: f32,
    ) -> Vec<Outcome> {
        if cast.players.is_empty() {
            return Vec::new();
        }
        let mut replay = Replay::new(scene, live, cast);
        std::mem::swap(&mut self.0, &mut replay.physics.physics_pipeline);
        replay.record(cast.from);
        with_hooks(scene.world, |hooks| {
            (1..=cast.ticks() as i32).for_each(|i| replay.step(cast.from + i, hooks))
        });
        std::mem::swap(&mut self.0, &mut replay.physics.physics_pipeline);

        let differs = |player: &Player, outcome: &Outcome| {
            let had = scene::state_of(&scene.bodies[player.handle]);
            outcome.states.last().is_some_and(|now| {
                now.is_sound() && (player.is_needed || now.error(&had, 0.5) > tolerance)
            })
        };
        let results = cast.players.iter().zip(replay.outcomes);
        results
            .filter(|(player, outcome)| differs(player, outcome))
            .map(|(_, outcome)| outcome)
            .collect()
    }
}

impl<'a, 'w, 's> Replay<'a, 'w, 's> {
    fn new(scene: Scene<'a>, live: &'a Live<'w, 's>, cast: &'a Cast) -> Self {
        let mut physics = PhysicsWorld {
            gravity: scene.gravity,
            integration_parameters: scene.simulation.integration_parameters,
            ..default()
        };
        physics.integration_parameters.dt = live.frames.step() / scene.substeps as f32;
        let outcome = |player: &Player| Outcome {
            reason: CorrectionReason::Mispredicted,
            actor: player.actor,
            handle: player.handle,
            from: player.tick,
            states: Vec::new(),
            steps: Vec::new(),
        };
        let mut replay = Self {
            scene,
            live,
            cast,
            physics,
            copies: default(),
            index: cast
                .players
                .iter()
                .any(|player| player.mind.is_some())
                .then(default),
            outcomes: cast.players.iter().map(outcome).collect(),
            minds: cast
                .players
                .iter()
                .map(|player| player.mind.clone())
                .collect(),
        };
        for player in &cast.players {
            replay.copy(player.handle, Some(&player.state));
        }
        for &extra in &cast.extras {
            replay.copy(extra, None);
        }
        for &collider in &cast.scenery {
            replay
                .physics
                .colliders
                .insert(scene.colliders[collider].clone());
        }
        replay.copy_joints();
        if !scene.world.contains_resource::<ReplayHooks>()
            && replay
                .physics
                .colliders
                .iter()
                .any(|(_, collider)| !collider.active_hooks().is_empty())
        {
            scene.world.resource::<ActorProblems>().report("hooks", || {
                "a collider has `ActiveHooks`, but replays do not know the game's hooks. Call `add_replay_hooks` with the type that Rapier's plugin has.".into()
            });
        }
        replay
    }

    /// A player starts from its state. An extra is only ever put where it was.
    fn copy(&mut self, handle: RigidBodyHandle, start: Option<&RigidBodyState>) {
        let live = &self.scene.bodies[handle];
        let mut body = live.clone();
        match start {
            Some(state) => scene::set_state(&mut body, state),
            None if !body.is_fixed() => {
                body.set_body_type(RigidBodyType::KinematicPositionBased, true)
            }
            None => {}
        }
        // A copy's contacts are all new, and so wake it. But Rapier does not solve those that it found
        // on a sleeper until that has sunk 5 cm, so only what touches nothing may start asleep.
        let floats = || {
            live.is_sleeping()
                && !live.colliders().iter().any(|&own| {
                    let mut pairs = self.scene.simulation.narrow_phase.contact_pairs_with(own);
                    pairs.any(|pair| pair.has_any_active_contact())
                })
        };
        if start.is_some_and(|state| state.asleep) && body.is_dynamic() && floats() {
            body.sleep();
        }
        let physics = &mut self.physics;
        let copy = physics.bodies.insert(body);
        for collider in live
            .colliders()
            .iter()
            .map(|&handle| &self.scene.colliders[handle])
            .filter(|collider| !collider.is_sensor() || live.is_dynamic())
        {
            physics
                .colliders
                .insert_with_parent(collider.clone(), copy, &mut physics.bodies);
        }
        if self.index.is_some() {
            // Each collider has added its mass to that which the clone came with.
            physics.bodies[copy].recompute_mass_properties_from_colliders(&physics.colliders);
        }
        self.copies.insert(handle, copy);
    }

    fn copy_joints(&mut self) {
        for player in &self.cast.players {
            for (first, second, _, joint) in self
                .scene
                .joints
                .impulse_joints
                .attached_joints(player.handle)
            {
                // One between two players is met twice.
                if (first == player.handle || !self.cast.plays(first))
                    && let (Some(&first), Some(&second)) =
                        (self.copies.get(&first), self.copies.get(&second))
                {
                    self.physics
                        .impulse_joints
                        .insert(first, second, joint.data, false);
                }
            }
        }
    }

    fn step(&mut self, tick: Tick, hooks: &dyn PhysicsHooks) {
        let waiting = self
            .cast
            .players
            .iter()
            .filter(|player| tick.since(player.tick) <= 0)
            .map(|player| player.handle);
        for handle in self.cast.extras.iter().copied().chain(waiting) {
            self.repeat(handle, tick);
        }
        for player in &self.cast.players {
            let pull = self.live.pull_on(player.actor);
            if pull != Vec3::ZERO {
                pull_on(
                    &mut self.physics.bodies[self.copies[&player.handle]],
                    pull,
                    self.live.frames.step(),
                );
            }
        }
        self.think(tick);
        for _ in 0..self.scene.substeps {
            self.physics.step_with_events(hooks, &());
        }
        self.record(tick);
    }

    /// Has a body go where the client had it on this tick.
    fn repeat(&mut self, handle: RigidBodyHandle, tick: Tick) {
        if self.scene.bodies[handle].is_fixed() {
            return;
        }
        let (before, after) = (
            self.where_was(handle, tick - 1),
            self.where_was(handle, tick),
        );
        let back = after.ahead(-self.live.frames.step());
        // Nothing sweeps through a teleport.
        let before = if before.position.distance(back.position) > 0.1 {
            back
        } else {
            before
        };
        let body = &mut self.physics.bodies[self.copies[&handle]];
        if *body.position() != before.pose() || !before.asleep && body.is_dynamic() {
            scene::set_state(body, &before);
        }
        body.set_next_kinematic_position(after.pose());
    }

    fn where_was(&self, handle: RigidBodyHandle, tick: Tick) -> RigidBodyState {
        let (body, frames) = (&self.scene.bodies[handle], &self.live.frames);
        let now = scene::state_of(body);
        let actor =
            scene::entity_of(body.user_data).and_then(|actor| self.live.actors.get(actor).ok());
        let known =
            actor.and_then(
                |(track, follower, history, _, attached)| match follower.follow {
                    Follow::Body(_) | Follow::Character => history.at(tick, frames),
                    Follow::Path(correction) if !attached => {
                        let (state, source) = frames.sample(
                            track,
                            correction,
                            frames.timeline.moment(correction, tick),
                        );
                        frames.to_world(state, &source.head, tick)
                    }
                    _ => None,
                },
            );
        known.unwrap_or_else(|| now.ahead(tick.since(self.scene.present) as f32 * frames.step()))
    }

    fn think(&mut self, tick: Tick) {
        let (Some(index), physics, world) = (&mut self.index, &mut self.physics, self.scene.world)
        else {
            return;
        };
        physics
            .bodies
            .propagate_modified_body_positions_to_colliders(&mut physics.colliders);
        for (handle, collider) in physics.colliders.iter_enabled() {
            index.set_aabb(
                &physics.integration_parameters,
                handle,
                collider.compute_aabb(),
            );
        }
        let stage = Stage {
            world,
            broad_phase: index,
            bodies: &physics.bodies,
            colliders: &physics.colliders,
            gravity: self.scene.gravity,
            tick,
            step: world.resource::<Time<Fixed>>().timestep(),
            is_replay: true,
        };
        let mut decided = Vec::new();
        for ((player, mind), outcome) in self
            .cast
            .players
            .iter()
            .zip(&mut self.minds)
            .zip(&mut self.outcomes)
        {
            if let (Some(mind), true) = (mind, tick.since(player.tick) > 0) {
                let inputs = inputs_of(world, player.actor, tick);
                let stands = self.live.stands(world, player.actor);
                let mut effects = stage.think(
                    player.actor,
                    self.copies[&player.handle],
                    (!stands).then_some(&inputs),
                    mind,
                );
                outcome.steps.push((
                    Step {
                        tick,
                        inputs,
                        mind: mind.clone(),
                    },
                    std::mem::take(&mut effects.events),
                ));
                decided.push(effects);
            }
        }
        for effects in decided {
            effects.apply(&mut physics.bodies);
        }
    }

    fn record(&mut self, tick: Tick) {
        for (player, outcome) in self.cast.players.iter().zip(&mut self.outcomes) {
            let copy = self.copies[&player.handle];
            match tick.since(player.tick) {
                ..0 => {}
                0 => {
                    if tick != self.cast.from {
                        scene::set_state(&mut self.physics.bodies[copy], &player.state);
                    }
                    outcome.states.push(player.state);
                    let step = |mind: &Mind| Step {
                        tick,
                        inputs: inputs_of(self.scene.world, player.actor, tick),
                        mind: mind.clone(),
                    };
                    outcome
                        .steps
                        .extend(player.mind.iter().map(|mind| (step(mind), Vec::new())));
                }
                _ => outcome
                    .states
                    .push(scene::state_of(&self.physics.bodies[copy])),
            }
        }
    }
}

/// The owner's input on that tick. For anyone else, the latest that is known.
fn inputs_of(world: &World, actor: Entity, tick: Tick) -> Slots {
    let inputs = match world.get(actor) {
        Some(NetRole::AutonomousProxy) => world
            .get::<Journal>(actor)
            .and_then(|journal| Some(&journal.at(tick)?.inputs)),
        _ => world.get::<Sampled>(actor).map(|sampled| &sampled.local),
    };
    inputs.cloned().unwrap_or_default()
}
