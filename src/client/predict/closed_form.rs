//! The two ways to the present that need no replay.

use bevy::prelude::*;

use super::{
    live::{Live, Outcome, Scene},
    mispredictions::Seed,
    replay_set::{obstacles, swept},
};
use crate::{
    core::{
        correction::CorrectionReason,
        pose::{turn_between, turned},
        state::RigidBodyState,
    },
    physics::scene::{self, RawBody},
    simulation::history::Step,
};

/// Advances a body that can touch nothing on its way. `None` if it might, or has rules or joints.
pub(crate) fn fly(scene: Scene, live: &Live, seed: &Seed) -> Option<Outcome> {
    let body = &scene.bodies[seed.handle];
    if seed.mind.is_some()
        || !is_simple(body)
        || scene::jointed_to(seed.handle, scene.joints)
            .next()
            .is_some()
    {
        return None;
    }
    let dt = live.frames.step() / scene.substeps as f32;
    let substeps = scene
        .simulation
        .integration_parameters
        .num_solver_iterations as f32;
    let acceleration = live.pull_on(seed.actor)
        + scene.gravity * body.gravity_scale()
        + body.user_force() * body.mass_properties().effective_inv_mass;
    let step = |state: RigidBodyState, _| RigidBodyState {
        // Rapier's solver takes several semi-implicit steps, and damps after them.
        position: state.position
            + (state.linear_velocity + acceleration * dt * (substeps + 1.0) / (2.0 * substeps))
                * dt,
        rotation: turned(state.rotation, state.angular_velocity * dt),
        linear_velocity: (state.linear_velocity + acceleration * dt)
            / (1.0 + body.linear_damping() * dt),
        angular_velocity: state.angular_velocity / (1.0 + body.angular_damping() * dt),
        asleep: false,
    };
    let ticks = scene.present.since(seed.tick) as usize;
    let tick = |&state: &RigidBodyState| Some((0..scene.substeps).fold(state, step));
    let states: Vec<_> = std::iter::successors(Some(seed.state), tick)
        .take(ticks + 1)
        .collect();
    let way = swept(scene, body, &[seed.state, states[ticks / 2], states[ticks]]);
    let is_clear = obstacles(scene, live, seed.handle, seed.tick, way)
        .next()
        .is_none();
    is_clear.then_some(Outcome {
        reason: CorrectionReason::Mispredicted,
        actor: seed.actor,
        handle: seed.handle,
        from: seed.tick,
        states,
        steps: Vec::new(),
    })
}

/// Whether it spins evenly about its own origin, as far as a few ticks can tell.
fn is_simple(body: &RawBody) -> bool {
    let mass = &body.mass_properties().local_mprops;
    let inertia = mass.inv_principal_inertia;
    body.locked_axes().is_empty()
        && body.user_torque() == Vec3::ZERO
        && mass.local_com.length_squared() < 1e-6
        && inertia.max_element() < inertia.min_element() * 1.5
}

/// Adds the error at the seed's tick to each state since. It knows nothing of contacts.
pub(crate) fn add_error(scene: Scene, live: &Live, seed: &Seed) -> Outcome {
    let history = live
        .actors
        .get(seed.actor)
        .ok()
        .filter(|_| !seed.fresh)
        .map(|(_, _, history, ..)| history);
    let had = |ticks| history.and_then(|history| history.at(seed.tick + ticks, &live.frames));
    let corrected = |ticks: i32| {
        let seconds = ticks as f32 * live.frames.step();
        let (Some(then), Some(since)) = (had(0), had(ticks)) else {
            return seed.state.ahead(seconds);
        };
        let (linear, angular) = (
            seed.state.linear_velocity - then.linear_velocity,
            seed.state.angular_velocity - then.angular_velocity,
        );
        RigidBodyState {
            position: since.position + seed.state.position - then.position + linear * seconds,
            rotation: turned(
                since.rotation,
                turn_between(then.rotation, seed.state.rotation) + angular * seconds,
            ),
            linear_velocity: since.linear_velocity + linear,
            angular_velocity: since.angular_velocity + angular,
            asleep: false,
        }
    };
    let steps = seed.mind.iter().map(|mind| {
        (
            Step {
                tick: scene.present,
                inputs: default(),
                mind: mind.clone(),
            },
            Vec::new(),
        )
    });
    Outcome {
        reason: CorrectionReason::OverBudget,
        actor: seed.actor,
        handle: seed.handle,
        from: seed.tick,
        states: (0..=scene.present.since(seed.tick))
            .map(corrected)
            .collect(),
        steps: steps.collect(),
    }
}
