//! Brings received states forward to the client's present.
//!
//! What agrees with the client's history is skipped. What flies free is advanced in closed form.
//! The rest is replayed in a private physics world, as far as the budget allows, and beyond that
//! has its error added to its present state.

pub(crate) mod closed_form;
pub(crate) mod live;
pub(crate) mod mispredictions;
pub(crate) mod replay;
pub(crate) mod replay_set;

use std::fmt::Debug;

use bevy::{ecs::system::SystemState, prelude::*};
use bevy_rapier3d::prelude::*;

use self::{
    live::{Live, Outcome, Scene},
    mispredictions::{Seed, Seeds},
    replay::Sandbox,
    replay_set::Cast,
};
use super::{history::History, rest, unknown_force::pull_on};
use crate::{
    actor::smoother::Smoother,
    core::{
        correction::CorrectionReason, correction_settings::PredictSettings, state::RigidBodyState,
    },
    physics::scene,
    simulation::{context::Raised, history::Journal, step},
};

/// How much prediction did, for diagnostics and for the budget.
#[derive(Resource, Debug, Default)]
pub(crate) struct Effort {
    /// Bodies times ticks replayed in this frame.
    pub body_steps: u32,
    /// Ticks replayed in this frame.
    pub ticks: u32,
}

pub(crate) fn begin_frame(mut effort: ResMut<Effort>) {
    *effort = Effort::default();
}

pub(crate) fn predict(
    world: &mut World,
    live: &mut SystemState<Live>,
    mut sandbox: Local<Sandbox>,
) {
    let mut seeds = std::mem::take(&mut world.resource_mut::<Seeds>().list);
    let Ok(view) = live.get(world) else { return };
    let Ok((context, simulation, set, colliders, joints, config)) = view.context.single() else {
        return;
    };
    let scene = Scene {
        world,
        simulation,
        bodies: &set.bodies,
        colliders: &colliders.colliders,
        joints,
        gravity: config.gravity,
        present: view.frames.clock.tick() - 1,
        substeps: match *world.resource::<TimestepMode>() {
            TimestepMode::Fixed { substeps, .. } => substeps.max(1),
            _ => 1,
        },
    };
    seeds.sort_unstable_by(|a, b| b.urgency.total_cmp(&a.urgency).then(a.actor.cmp(&b.actor)));
    let settings = world.resource::<PredictSettings>();
    let budget = settings
        .budget
        .saturating_sub(world.resource::<Effort>().body_steps);
    let (cast, mut outcomes) = plan(scene, &view, &seeds, budget);
    let (body_steps, ticks) = (cast.cost(), cast.ticks());
    outcomes.extend(sandbox.replay(scene, &view, &cast, settings.tolerance));

    for seed in seeds.iter().filter(|seed| seed.fresh) {
        let restarted = outcomes
            .iter_mut()
            .find(|outcome| outcome.actor == seed.actor);
        restarted
            .into_iter()
            .for_each(|outcome| outcome.reason = CorrectionReason::Restarted);
    }

    // Each state is kept within the frame that the actor rides, as that frame was then.
    let pasts: Vec<Vec<_>> = (outcomes.iter())
        .map(|outcome| {
            let frame = view
                .actors
                .get(outcome.actor)
                .ok()
                .and_then(|(_, follower, ..)| Some(follower.ride.as_ref()?.frame));
            let within =
                |tick| frame.and_then(|frame| Some((frame, view.frames.at(frame, tick)?.state)));
            (0..outcome.states.len() as i32)
                .map(|i| within(outcome.from + i))
                .collect()
        })
        .collect();
    let mut effort = world.resource_mut::<Effort>();
    (effort.body_steps, effort.ticks) = (effort.body_steps + body_steps, effort.ticks + ticks);
    let mut events = Vec::new();
    for (outcome, frames) in outcomes.into_iter().zip(pasts) {
        apply(world, context, outcome, frames, &mut events);
    }
    events.into_iter().for_each(|event| (event.trigger)(world));
}

/// Chooses what is replayed, and works out the rest.
fn plan(scene: Scene, live: &Live, seeds: &[Seed], budget: u32) -> (Cast, Vec<Outcome>) {
    let mut cast = Cast::new(scene, seeds);
    let mut cheap = Vec::new();
    for seed in seeds {
        if cast.plays(seed.handle) {
            continue;
        }
        match closed_form::fly(scene, live, seed) {
            Some(outcome) => cheap.push(outcome),
            // The player's own actor is always replayed.
            None if cast.cost() < budget || seed.owned => cast.add(scene, live, seed, budget),
            None => cheap.push(closed_form::add_error(scene, live, seed)),
        }
    }
    cheap.retain(|outcome| !cast.plays(outcome.handle));
    (cast, cheap)
}

fn apply(
    world: &mut World,
    context: Entity,
    outcome: Outcome,
    frames: Vec<Option<(Entity, RigidBodyState)>>,
    events: &mut Vec<Raised>,
) {
    let Outcome {
        reason,
        actor,
        handle,
        from,
        states,
        steps,
    } = outcome;
    let Some(&now) = states.last() else { return };
    if let Some(mut set) = world.get_mut::<RapierRigidBodySet>(context) {
        scene::set_state(&mut set.bodies[handle], &now);
    }
    let mut entity = world.entity_mut(actor);
    // The step may take it right back to where it was, and that too must be recorded.
    if let Some(mut transform) = entity.get_mut::<Transform>() {
        transform.set_changed();
    }
    if let Some(mut smoother) = entity.get_mut::<Smoother>() {
        smoother.correct_to(now.pose(), reason);
    }
    if let Some(mut history) = entity.get_mut::<History>() {
        for ((i, state), frame) in (0..).zip(states).zip(frames) {
            history.push(from + i, state, frame);
        }
    }
    if let Some(mut journal) = entity.get_mut::<Journal>() {
        journal.rewind(from);
    }
    if !now.asleep {
        rest::note_pushed(world, &[actor]);
    }
    if let Some((last, _)) = steps.last() {
        step::write_mind(world, actor, &last.mind);
    }
    for (step, raised) in steps {
        events.extend(step::note_step(world, actor, step, raised));
    }
}

pub(crate) fn pull(
    mut seeds: ResMut<Seeds>,
    mut set: Single<&mut RapierRigidBodySet, With<DefaultRapierContext>>,
    time: Res<Time<Fixed>>,
) {
    for (handle, pull) in seeds.drifting.drain(..) {
        if let Some(body) = set.bodies.get_mut(handle) {
            pull_on(body, pull, time.delta_secs());
        }
    }
}
