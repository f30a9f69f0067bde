//! Runs every actor's rules for the live step.

use bevy::{ecs::system::SystemState, prelude::*};

use super::history::{RulesState, RulesStep, StepHistory};
use super::{
    character::{capsule::Character, motion::CharacterMotion},
    context::Raised,
    input::Sampled,
    rules::{self, RulesRegistry},
    run_rules::run_rules,
};
use crate::actor::{attachment::Attachment, net_actor::NetRole};
use crate::core::{clock::ActorClock, param::with_param};
use crate::physics::body::Body;
use crate::physics::live::{Physics, PhysicsMut};

/// Whether an actor's rules run on this step. A client sets it on its copies of the server's actors.
#[derive(Component, Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Stepping {
    #[default]
    Skip,
    /// A character that is only carried by what it stands on.
    Stand,
    Run,
}

/// Rules or a correction have set these actors' dynamic bodies moving, however gently.
#[derive(Event)]
pub(crate) struct Pushed(pub Vec<Entity>);

/// Runs the rules of every actor for this tick, applies their effects, and triggers their events.
pub(crate) fn run_live_step(
    world: &mut World,
    physics: &mut SystemState<Physics>,
    actors: &mut QueryState<(EntityRef, &NetRole), (With<StepHistory>, Without<Attachment>)>,
) {
    let Some(physics) = physics.get(world).ok().filter(Physics::is_running) else {
        return;
    };
    let (scene, tick) = (physics.scene(), world.resource::<ActorClock>().tick());
    // All rules run before any effect applies, so entity order, which differs by peer, is
    // irrelevant.
    let (mut decided, mut pushed) = (Vec::new(), Vec::new());
    for (actor, &role) in actors.iter(world) {
        let stepping = match actor.get() {
            Some(&stepping) => stepping,
            None if role == NetRole::SimulatedProxy => Stepping::Skip,
            // The authority, or a predicted spawn that the server has yet to take over.
            None => Stepping::Run,
        };
        let is_movable =
            |body: &Body| body.is_enabled() && (body.is_dynamic() || actor.contains::<Character>());
        let Some(body) = physics
            .body(actor.id())
            .filter(|body| stepping != Stepping::Skip && is_movable(body))
        else {
            continue;
        };
        let inputs = actor
            .get()
            .map_or_else(default, |sampled: &Sampled| sampled.local.clone());
        let mut rules = RulesState {
            motion: actor.get().copied().unwrap_or_default(),
            state: world.resource::<RulesRegistry>().read(actor),
        };
        let given = (stepping == Stepping::Run).then_some(&inputs);
        let effects = run_rules(
            world,
            scene,
            (tick, false),
            (actor.id(), body),
            given,
            &mut rules,
        );
        pushed.extend(effects.pushed().filter_map(|id| scene.body(id).entity()));
        decided.push((
            actor.id(),
            RulesStep {
                tick,
                inputs,
                rules,
            },
            effects,
        ));
    }

    with_param::<PhysicsMut, _>(world, |mut physics| {
        for (.., effects) in &decided {
            effects.apply(physics.bodies());
        }
    });
    world.trigger(Pushed(pushed));
    let mut events = Vec::new();
    for (actor, step, effects) in decided {
        write_rules_state(world, actor, &step.rules);
        events.extend(note_step(world, actor, step, effects.events));
    }
    events.into_iter().for_each(|event| (event.trigger)(world));
}

pub(crate) fn write_rules_state(world: &mut World, actor: Entity, rules: &RulesState) {
    if let Some(mut motion) = world.get_mut::<CharacterMotion>(actor) {
        motion.set_if_neq(rules.motion);
    }
    rules::write_state(world, actor, &rules.state);
}

/// Records a step on a client, and returns those of its events that are new.
pub(crate) fn note_step(
    world: &mut World,
    actor: Entity,
    step: RulesStep,
    mut events: Vec<Raised>,
) -> Vec<Raised> {
    if world.get(actor) != Some(&NetRole::Authority)
        && let Some(mut steps) = world.get_mut::<StepHistory>(actor)
    {
        events.retain(|event| steps.is_new_event(step.tick, event.kind));
        steps.push(step);
    }
    events
}
