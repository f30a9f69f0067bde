//! Runs every actor's rules for the live step.

use std::fmt::Debug;

use bevy::{ecs::system::SystemState, prelude::*};

use super::{
    character::{capsule::Character, motion::CharacterMotion},
    context::Raised,
    history::{Journal, Mind, Step},
    input::Sampled,
    rules::{self, Rulebook},
    run_rules::run_rules,
};
use crate::{
    actor::{attachment::Attachment, net_actor::NetRole},
    core::{clock::ActorClock, param::with_param},
    physics::{
        body::Body,
        live::{Physics, PhysicsMut},
    },
};

/// Whether an actor's rules run on this step. A client sets it on its copies of the server's actors.
#[derive(Component, Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Turn {
    #[default]
    Skip,
    /// A character that is only carried by what it stands on.
    Stand,
    Run,
}

/// Rules or a correction have set these actors' dynamic bodies moving, however gently.
#[derive(Event)]
pub(crate) struct Pushed(pub Vec<Entity>);

pub(crate) fn drive(
    world: &mut World,
    physics: &mut SystemState<Physics>,
    actors: &mut QueryState<(EntityRef, &NetRole), (With<Journal>, Without<Attachment>)>,
) {
    let Some(physics) = physics.get(world).ok().filter(Physics::is_running) else {
        return;
    };
    let (scene, tick) = (physics.scene(), world.resource::<ActorClock>().tick());
    // All decide before any acts, so the order of entities, which differs by peer, does not matter.
    let (mut decided, mut pushed) = (Vec::new(), Vec::new());
    for (actor, &role) in actors.iter(world) {
        let turn = match actor.get() {
            Some(&turn) => turn,
            None if role == NetRole::SimulatedProxy => Turn::Skip,
            // The authority, or a predicted spawn that the server has yet to take over.
            None => Turn::Run,
        };
        let is_movable =
            |body: &Body| body.is_enabled() && (body.is_dynamic() || actor.contains::<Character>());
        let Some(body) = physics
            .body(actor.id())
            .filter(|body| turn != Turn::Skip && is_movable(body))
        else {
            continue;
        };
        let inputs = actor
            .get()
            .map_or_else(default, |sampled: &Sampled| sampled.local.clone());
        let mut mind = Mind {
            motion: actor.get().copied().unwrap_or_default(),
            state: world.resource::<Rulebook>().read(actor),
        };
        let given = (turn == Turn::Run).then_some(&inputs);
        let effects = run_rules(
            world,
            scene,
            (tick, false),
            (actor.id(), body),
            given,
            &mut mind,
        );
        pushed.extend(effects.pushed().filter_map(|id| scene.body(id).entity()));
        decided.push((actor.id(), Step { tick, inputs, mind }, effects));
    }

    with_param::<PhysicsMut, _>(world, |mut physics| {
        for (.., effects) in &decided {
            effects.apply(physics.bodies());
        }
    });
    world.trigger(Pushed(pushed));
    let mut events = Vec::new();
    for (actor, step, effects) in decided {
        write_mind(world, actor, &step.mind);
        events.extend(note_step(world, actor, step, effects.events));
    }
    events.into_iter().for_each(|event| (event.trigger)(world));
}

pub(crate) fn write_mind(world: &mut World, actor: Entity, mind: &Mind) {
    if let Some(mut motion) = world.get_mut::<CharacterMotion>(actor) {
        motion.set_if_neq(mind.motion);
    }
    rules::write_state(world, actor, &mind.state);
}

/// Records a step on a client, and returns those of its events that are new.
pub(crate) fn note_step(
    world: &mut World,
    actor: Entity,
    step: Step,
    mut events: Vec<Raised>,
) -> Vec<Raised> {
    if world.get(actor) != Some(&NetRole::Authority)
        && let Some(mut journal) = world.get_mut::<Journal>(actor)
    {
        events.retain(|event| journal.is_news(step.tick, event.kind));
        journal.push(step);
    }
    events
}
