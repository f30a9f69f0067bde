//! Brings received states forward to the client's present.
//!
//! A state that agrees with the client's history is skipped. A body in free flight is advanced in
//! closed form. Other bodies are replayed in a private physics world as far as the budget allows,
//! and beyond that have their error added to their present state.

pub(crate) mod closed_form;
pub(crate) mod compare;
mod islands;
pub(crate) mod live;
pub(crate) mod mispredictions;
pub(crate) mod replay;
pub(crate) mod replay_set;

use bevy::ecs::{entity::EntityHashSet, system::SystemState};
use bevy::prelude::*;

use self::live::{Live, Outcome};
use self::mispredictions::{Misprediction, Mispredictions};
use self::{replay::replay, replay_set::ReplaySet};
use crate::actor::smoother::Smoother;
use crate::client::history::{History, Ride};
use crate::client::proxy_state::ProxyState;
use crate::core::motion::state::RigidBodyState;
use crate::core::{correction::CorrectionReason, correction_settings::PredictSettings, parallel};
use crate::core::{param::with_param, time::clock::ActorClock};
use crate::physics::{live::PhysicsMut, replay::Solver};
use crate::simulation::rules::step::{self, Pushed};
use crate::simulation::rules::{history::StepHistory, links::Links};

/// The replay work done in this rendered frame, for diagnostics and for the budget.
#[derive(Resource, Debug, Clone, Copy, Default)]
pub(crate) struct ReplayCost {
    /// Bodies times ticks replayed in this frame.
    pub body_steps: u32,
    /// Ticks replayed in this frame.
    pub ticks: u32,
}

pub(crate) fn begin_frame(mut cost: ResMut<ReplayCost>) {
    *cost = ReplayCost::default();
}

/// Resimulates this step's mispredictions, most urgent first, and applies the results.
pub(crate) fn predict(
    world: &mut World,
    live: &mut SystemState<Live>,
    mut solvers: Local<Vec<Solver>>,
) {
    let mut mispredictions = std::mem::take(&mut world.resource_mut::<Mispredictions>().list);
    let Ok(live) = live.get(world) else {
        return;
    };
    mispredictions.sort_unstable_by(|a, b| {
        (b.urgency.total_cmp(&a.urgency)).then(a.start.actor.cmp(&b.start.actor))
    });
    let tolerances = mispredictions.iter().map(|miss| miss.settings.tolerance);
    let tolerance = tolerances.fold(world.resource::<PredictSettings>().tolerance, f32::min);
    let mut cost = *world.resource::<ReplayCost>();
    let (set, mut outcomes) = plan(&live, &mispredictions, cost.body_steps);
    cost.ticks += set.ticks;
    let parts = set.split(&live);
    let count = solvers.len().max(parts.len());
    solvers.resize_with(count, default);
    let parts = parts.into_iter().zip(solvers.iter_mut()).collect();
    let replayed = parallel::map(parts, 1, |(mut set, solver)| {
        (replay(world, &live, &mut set, solver, tolerance), set)
    });
    outcomes.retain(|outcome| replayed.iter().all(|(_, set)| !set.simulates(outcome.body)));
    for (mut replayed, set) in replayed {
        outcomes.append(&mut replayed);
        cost.body_steps += set.cost();
    }
    let restarts = mispredictions.iter().filter(|miss| miss.restart);
    let restarted: EntityHashSet = restarts.map(|miss| miss.start.actor).collect();
    for outcome in &mut outcomes {
        if restarted.contains(&outcome.actor) {
            outcome.reason = CorrectionReason::Restarted;
        }
    }
    let rides: Vec<_> = outcomes
        .iter()
        .map(|outcome| {
            (
                live.physics.scene().body(outcome.body).state(),
                rides_of(&live, outcome),
            )
        })
        .collect();
    world.insert_resource(cost);

    let mut pushed = Vec::new();
    with_param::<PhysicsMut, _>(world, |mut physics| {
        for outcome in &outcomes {
            if let Some(now) = outcome.states.last() {
                physics.bodies().set_state(outcome.body, now);
                pushed.extend((!now.asleep).then_some(outcome.actor));
            }
        }
    });
    world.trigger(Pushed(pushed));
    for (outcome, rides) in outcomes.into_iter().zip(rides) {
        rewrite_past(world, outcome, rides);
    }
}

/// For each tick of an outcome, the actor's reference frame as it was on that tick.
fn rides_of(live: &Live, outcome: &Outcome) -> Vec<Option<Ride>> {
    let actor = live.actors.get(outcome.actor).ok();
    let frame = actor.and_then(|actor| Some(actor.proxy.ride()?.frame));
    (0..outcome.states.len() as i32)
        .map(|i| live.sampler.frame_at(frame?, outcome.from + i))
        .collect()
}

/// Chooses which mispredictions to replay, and solves the others in closed form.
fn plan(live: &Live, mispredictions: &[Misprediction], spent: u32) -> (ReplaySet, Vec<Outcome>) {
    let mut set = ReplaySet::new(mispredictions);
    let mut cheap = Vec::new();
    for miss in mispredictions {
        if set.simulates(miss.start.body) {
            continue;
        }
        let budget = miss.settings.budget.saturating_sub(spent);
        match closed_form::fly(live, &miss.start, &mut set.swept) {
            Some(outcome) => cheap.push(outcome),
            // The player's own actor is always replayed.
            None if miss.owned || set.affords(live, miss.start.body, miss.start.tick, budget) => {
                trace!(
                    "replaying `{}` from {:?}",
                    miss.start.actor, miss.start.tick
                );
                set.add(live, &miss.start, budget)
            }
            None => {
                trace!(
                    "offsetting `{}` by its error, since the replay budget is spent",
                    miss.start.actor
                );
                cheap.push(closed_form::add_error(live, miss));
            }
        }
    }
    (set, cheap)
}

/// Replaces an actor's history, step history and rules' state with the corrected ones. `had` is the body's state
/// before the replay.
fn rewrite_past(
    world: &mut World,
    outcome: Outcome,
    (had, rides): (RigidBodyState, Vec<Option<Ride>>),
) {
    let (actor, from, steps) = (outcome.actor, outcome.from, outcome.steps);
    let Some(&now) = outcome.states.last() else {
        return;
    };
    let step = world.resource::<Time<Fixed>>().timestep();
    let tick = world.resource::<ActorClock>().tick();
    let mut links = world.resource_mut::<Links>();
    outcome
        .links
        .iter()
        .for_each(|&(other, tick)| links.note(actor, other, tick));
    let mut entity = world.entity_mut(actor);
    if !steps.is_empty()
        && outcome.reason != CorrectionReason::Restarted
        && let Some(mut proxy) = entity.get_mut::<ProxyState>()
    {
        proxy.on_replayed(
            now.position.distance(had.position),
            tick,
            step.as_secs_f32(),
        );
    }
    // The next step may move the body right back to its old pose, which must still be recorded.
    if let Some(mut transform) = entity.get_mut::<Transform>() {
        transform.set_changed();
    }
    if let Some(mut smoother) = entity.get_mut::<Smoother>() {
        smoother.correct_to(now.pose(), outcome.reason);
        let seconds = step.as_secs_f32() * outcome.states.len() as f32;
        smoother.mesh.allow_for(outcome.velocity_change, seconds);
        smoother.mesh.flung = now.linear_velocity.distance(had.linear_velocity) * seconds;
    }
    if let Some(mut history) = entity.get_mut::<History>() {
        for ((i, state), frame) in (0..).zip(outcome.states).zip(rides) {
            history.push(from + i, state, frame, step);
        }
    }
    if let Some(mut steps) = entity.get_mut::<StepHistory>() {
        steps.rewind(from);
    }

    if let Some((last, _)) = steps.last() {
        step::correct_rules(world, actor, &last.rules);
    }
    for (step, raised) in steps {
        step::note_step(world, actor, step, raised);
    }
}

/// Applies the forces that only the server knows, as estimated.
pub(crate) fn pull(
    mut mispredictions: ResMut<Mispredictions>,
    mut physics: PhysicsMut,
    time: Res<Time<Fixed>>,
) {
    for (id, pull) in mispredictions.forces.drain(..) {
        physics.bodies().add_velocity(id, pull * time.delta_secs());
    }
}
