#![no_main]

use std::cell::RefCell;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{fuzz, prelude::*, testing::offline_app};

fn game() -> App {
    offline_app(|app| {
        let rapier = RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule();
        app.add_plugins((RepliconPlugins, ActorPlugins, rapier));
        app.world_mut().spawn(Collider::cuboid(9.0, 0.1, 9.0));
    })
}

thread_local! {
    static GAME: RefCell<App> = game().into();
}

/// Builds a body, steps it against the floor and a character, and clears both away.
fn step(build: &dyn Fn(&mut EntityWorldMut)) {
    GAME.with_borrow_mut(|game| {
        let character = game.world_mut().spawn(Character::default()).id();
        let mut actor = game.world_mut().spawn(NetActor::default());
        build(&mut actor);
        let actor = actor.id();
        game.update();
        game.update();
        game.world_mut().despawn(actor);
        game.world_mut().despawn(character);
    });
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| fuzz::bodies(bytes, step));
