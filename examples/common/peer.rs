//! The plugins that a server and a client both have.

use std::time::Duration;

use bevy::{ecs::schedule::SingleThreadedExecutor, prelude::*, state::app::StatesPlugin};
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;

use super::{Game, config::Config, players};

pub const STEPS_PER_SECOND: f64 = 60.0;
/// Bevy drops the time beyond this, and its default would put a slow window into slow motion.
const LONGEST_FRAME: Duration = Duration::from_secs(2);

/// The game with no window, ready to listen or connect.
pub fn headless<G: Game>(config: &Config<G::Scene>) -> App {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, TransformPlugin, StatesPlugin));
    add_game::<G>(&mut app, config);
    app
}

/// Adds everything but Bevy's own plugins.
pub fn add_game<G: Game>(app: &mut App, config: &Config<G::Scene>) {
    app.insert_resource(Time::<Fixed>::from_hz(STEPS_PER_SECOND))
        .insert_resource(Time::<Virtual>::from_max_delta(LONGEST_FRAME))
        .insert_resource(config.scene.clone())
        .add_plugins((
            RepliconPlugins,
            ActorPlugins,
            RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule(),
            players::plugin::<G>,
            super::speed::plugin,
        ));
    config.actors.insert_into(app);
    G::rules(app);

    // These systems are many and small, so handing them to other threads costs more than it saves.
    for (_, schedule) in app.world_mut().resource_mut::<Schedules>().iter_mut() {
        schedule.set_executor(SingleThreadedExecutor::new());
    }
}
