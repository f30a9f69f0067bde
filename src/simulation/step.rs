//! Runs every actor's rules for the live step.

use std::fmt::Debug;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use super::{
    character::{capsule::Character, motion::CharacterMotion},
    context::{Raised, Stage},
    history::{Journal, Mind, Step},
    input::Sampled,
    rules::{self, Rulebook},
};
use crate::{
    actor::{attachment::Attachment, net_actor::NetRole},
    client::proxy_state::Follower,
    core::clock::ActorClock,
    physics::scene,
    wire::extra_values::Slots,
};

/// How an actor takes part in a step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Turn {
    Skip,
    /// A character that is only carried by what it stands on.
    Stand,
    Run,
}

type Context = (
    Entity,
    &'static RapierContextSimulation,
    &'static RapierRigidBodySet,
    &'static RapierContextColliders,
    &'static RapierConfiguration,
);

pub(crate) fn drive(
    world: &mut World,
    contexts: &mut QueryState<Context, With<DefaultRapierContext>>,
    actors: &mut QueryState<
        (EntityRef, &RapierRigidBodyHandle),
        (With<Journal>, With<NetRole>, Without<Attachment>),
    >,
) {
    let Ok((context, simulation, set, colliders, config)) = contexts.single(world) else {
        return;
    };
    if !config.physics_pipeline_active {
        return;
    }
    let stage = Stage {
        world,
        broad_phase: &simulation.broad_phase,
        bodies: &set.bodies,
        colliders: &colliders.colliders,
        gravity: config.gravity,
        tick: world.resource::<ActorClock>().tick(),
        step: world.resource::<Time<Fixed>>().timestep(),
        is_replay: false,
    };
    // All decide before any acts, so the order of entities, which differs by peer, does not matter.
    let mut decided = Vec::new();
    for (actor, handle) in actors.iter(world) {
        let movable = |body: &scene::RawBody| {
            body.is_enabled() && (body.is_dynamic() || actor.contains::<Character>())
        };
        let turn = turn_of(world, actor);
        if turn == Turn::Skip
            || !scene::body_of(&set.bodies, actor.id(), handle).is_some_and(movable)
        {
            continue;
        }
        let inputs = actor
            .get::<Sampled>()
            .map(|sampled| sampled.local.clone())
            .unwrap_or_default();
        let mut mind = mind_of(world, actor);
        let effects = stage.think(
            actor.id(),
            handle.0,
            (turn == Turn::Run).then_some(&inputs),
            &mut mind,
        );
        decided.push((
            actor.id(),
            Step {
                tick: stage.tick,
                inputs,
                mind,
            },
            effects,
        ));
    }

    let mut events = Vec::new();
    for (actor, step, effects) in decided {
        if let Some(mut set) = world.get_mut::<RapierRigidBodySet>(context) {
            let _stirred = effects.apply(&mut set.bodies);
            #[cfg(feature = "client")]
            crate::client::rest::note_pushed(world, &_stirred);
        }
        write_mind(world, actor, &step.mind);
        events.extend(note_step(world, actor, step, effects.events));
    }
    events.into_iter().for_each(|event| (event.trigger)(world));
}

fn turn_of(_world: &World, actor: EntityRef) -> Turn {
    #[cfg(feature = "client")]
    if let Some(follower) = actor.get::<Follower>() {
        return follower.turn(_world, actor);
    }
    match actor.get() {
        // The latter is a predicted spawn that the server has yet to take over.
        Some(NetRole::Authority | NetRole::AutonomousProxy) => Turn::Run,
        _ => Turn::Skip,
    }
}

pub(crate) fn mind_of(world: &World, actor: EntityRef) -> Mind {
    let state: Slots = world.resource::<Rulebook>().read(actor);
    Mind {
        motion: actor.get().copied().unwrap_or_default(),
        state,
    }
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
