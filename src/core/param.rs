//! Lets commands and exclusive systems use system parameters.

use bevy::{
    ecs::system::{SystemParam, SystemState},
    prelude::*,
};

use super::disabling::unfiltered;

#[derive(Resource)]
pub(crate) struct Cached<P: SystemParam + 'static>(SystemState<P>);

/// Runs a closure with system parameters fetched from the world. Any resources among them must exist.
pub(crate) fn with_param<P: SystemParam + 'static, T>(
    world: &mut World,
    run: impl FnOnce(P::Item<'_, '_>) -> T,
) -> T {
    if !world.contains_resource::<Cached<P>>() {
        let state = unfiltered(world, SystemState::new);
        world.insert_resource(Cached::<P>(state));
    }
    world.resource_scope(|world, mut cached: Mut<Cached<P>>| {
        run(cached
            .0
            .get_mut(world)
            .expect("the caller has checked the resources"))
    })
}
