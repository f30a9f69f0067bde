//! Lends the game's Rapier hooks to replays.

use std::sync::{Mutex, PoisonError};

use bevy::{
    ecs::system::{ReadOnlySystemParam, SystemParamItem, SystemState},
    prelude::*,
};
use bevy_rapier3d::{
    prelude::*,
    rapier::pipeline::{ContactModificationContext, PairFilterContext, PhysicsHooks},
};

type Lend = dyn FnMut(&World, &mut dyn FnMut(&dyn PhysicsHooks)) + Send;

/// Fetches the game's hooks from the world, with their type erased.
#[derive(Resource)]
pub(crate) struct ReplayHooks(Mutex<Box<Lend>>);

pub(crate) fn register<H>(world: &mut World)
where
    H: ReadOnlySystemParam + 'static,
    for<'w, 's> SystemParamItem<'w, 's, H>: BevyPhysicsHooks,
{
    let mut state = SystemState::<H>::new(world);
    let lend = move |world: &World, run: &mut dyn FnMut(&dyn PhysicsHooks)| match state.get(world) {
        Ok(hooks) => run(&Adapter(hooks)),
        Err(_) => run(&()),
    };
    world.insert_resource(ReplayHooks(Mutex::new(Box::new(lend))));
}

pub(super) fn with_hooks(world: &World, mut run: impl FnMut(&dyn PhysicsHooks)) {
    match world.get_resource::<ReplayHooks>() {
        Some(hooks) => hooks.0.lock().unwrap_or_else(PoisonError::into_inner)(world, &mut run),
        None => run(&()),
    }
}

/// Adapts Bevy hooks to Rapier's trait. Rapier's plugin keeps its own adapter private.
struct Adapter<H>(H);

impl<H: BevyPhysicsHooks> PhysicsHooks for Adapter<H> {
    fn filter_contact_pair(&self, raw: &PairFilterContext) -> Option<SolverFlags> {
        self.0.filter_contact_pair(PairFilterContextView { raw })
    }

    fn modify_solver_contacts(&self, raw: &mut ContactModificationContext) {
        self.0
            .modify_solver_contacts(ContactModificationContextView { raw });
    }
}
