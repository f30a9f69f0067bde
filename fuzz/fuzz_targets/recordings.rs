#![no_main]

use std::cell::RefCell;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{fuzz, prelude::*, recording::*, testing::offline_app};

fn game() -> App {
    offline_app(|app| {
        let rapier = RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule();
        app.add_plugins((RepliconPlugins, ActorPlugins, rapier))
            .record::<fuzz::Stored>("stored")
            .add_observer(|add: On<Add, NetActor>, mut commands: Commands| {
                let body = (RigidBody::Dynamic, Collider::ball(0.5));
                commands.entity(add.entity).try_insert_if_new(body);
            });
    })
}

thread_local! {
    static GAME: RefCell<App> = game().into();
}

/// Restores a world, steps it, and clears it away.
fn restore(saved: SavedWorld) {
    GAME.with_borrow_mut(|game| {
        let restored = saved.restore(game.world_mut()).unwrap_or_default();
        if restored.values().any(|&own| game.world().get::<Transform>(own).is_some()) {
            game.update();
        }
        for &entity in restored.values() {
            _ = game.world_mut().try_despawn(entity);
        }
    });
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fuzz::recordings(bytes, restore));
