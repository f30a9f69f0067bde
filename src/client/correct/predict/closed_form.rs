//! Two cheap ways to bring a server state to the present without a replay.

use bevy::prelude::*;

use super::live::{Live, Outcome, Start};
use super::mispredictions::Misprediction;
use crate::core::motion::pose::{turn_between, turned};
use crate::core::{correction::CorrectionReason, motion::state::RigidBodyState};
use crate::physics::queries::flight::SweptBounds;
use crate::simulation::rules::history::RulesStep;

/// Integrates a body in free flight. `None` if it might hit something, or has rules or joints.
pub(crate) fn fly(live: &Live, start: &Start, swept: &mut SweptBounds) -> Option<Outcome> {
    let scene = live.physics.scene();
    let body = Some(scene.body(start.body)).filter(|_| {
        start.rules.is_none()
            && live
                .links
                .since(start.actor, start.tick + 1)
                .next()
                .is_none()
    })?;
    if start.tick == live.present() && scene.jointed_to(body.id).next().is_none() {
        return Some(start.outcome(CorrectionReason::Mispredicted, vec![start.state]));
    }
    let step = scene.free_flight(body, live.pull_on(body), live.substep())?;
    let tick = |&state: &_| Some((0..live.physics.substeps()).fold(state, |state, _| step(state)));
    let ticks = live.present().since(start.tick) as usize;
    let states: Vec<_> = std::iter::successors(Some(start.state), tick)
        .take(ticks + 1)
        .collect();
    let way = [start.state, states[ticks / 2], states[ticks]];
    let is_clear = live
        .obstacles(body, start.tick, &way, (0.0, 1), swept)
        .is_empty();
    is_clear.then(|| start.outcome(CorrectionReason::Mispredicted, states))
}

/// The fallback when the replay budget is spent: adds the error at the mispredicted tick to each
/// later state in the history. Contacts are ignored.
pub(crate) fn add_error(live: &Live, miss: &Misprediction) -> Outcome {
    let start = &miss.start;
    // Adding errors would pull joints apart. The solver's reaction would enter the history that the next error is added
    // to, and grow each time. So a jointed body is only extrapolated from the server's state.
    let is_jointed = live.physics.scene().jointed_to(start.body).next().is_some();
    let actor = live
        .actors
        .get(start.actor)
        .ok()
        .filter(|_| !miss.restart && !is_jointed);
    let history = actor.map(|actor| actor.history);
    let had =
        |ticks| history.and_then(|history| live.sampler.simulated_at(history, start.tick + ticks));
    let corrected = |ticks: i32| {
        let seconds = ticks as f32 * live.sampler.step();
        let (Some(then), Some(since)) = (had(0), had(ticks)) else {
            return start.state.ahead(seconds);
        };
        let centre = start.state.centre;
        let [right, then, since] = [start.state, then, since].map(|state| state.centred(centre));
        let (linear, angular) = (
            start.state.linear_velocity - then.linear_velocity,
            start.state.angular_velocity - then.angular_velocity,
        );
        RigidBodyState {
            position: since.position + right.position - then.position + linear * seconds,
            rotation: turned(
                since.rotation,
                turn_between(then.rotation, start.state.rotation) + angular * seconds,
            ),
            linear_velocity: since.linear_velocity + linear,
            angular_velocity: since.angular_velocity + angular,
            asleep: false,
            ..right
        }
        .uncentred(centre)
    };
    let states = (0..=live.present().since(start.tick)).map(corrected);
    let mut outcome = start.outcome(CorrectionReason::OverBudget, states.collect());
    if let Some(rules) = start.rules.clone() {
        let (tick, inputs) = (live.present(), default());
        outcome.steps.push((
            RulesStep {
                tick,
                inputs,
                rules,
            },
            Vec::new(),
        ));
    }
    outcome
}
