//! Limits that no other module's tests reach.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};
use serde::{Deserialize, Serialize};

use super::assert_one_problem;
use crate::support::{CLIENT, Game, Prop, SERVER};

#[test]
fn a_speed_past_the_range_of_its_precision_is_clamped() {
    let mut game = Game::new(Link::PERFECT);
    let fine = NetActor {
        precision: Precision {
            linear_velocity: 0.0001,
            ..default()
        },
        ..default()
    };
    let actor = game.spawn_with(
        Prop::Marker,
        Vec3::Y,
        (fine, Velocity::linear(Vec3::X * 1e9)),
    );
    game.run(0.5);

    let speed = game
        .get::<ReplicatedMovement>(CLIENT, actor)
        .linear_velocity
        .x;
    assert!((214_000.0..215_000.0).contains(&speed), "{speed}");
}

#[test]
fn sixty_four_clients_each_get_the_world() {
    let mut game = Game::unjoined(Link::TYPICAL, Correction::Predict);
    let actor = game.spawn(Prop::Crate, Vec3::Y * 0.6);
    let clients: Vec<_> = (0..64).map(|_| game.add_client()).collect();
    game.settle(&[actor]);

    for client in clients {
        game.assert_matches_on(bevy_replicon_actors::testing::Peer::Client(client), actor);
    }
}

#[test]
fn a_value_too_large_for_a_record_is_left_out() {
    #[derive(Component, Serialize, Deserialize)]
    struct Cargo(Vec<u8>);

    let mut game = Game::with(Link::TYPICAL, |app, _| {
        app.replicate_with_movement::<Cargo>();
    });
    let [fits, overflows] =
        [63, 64].map(|len| game.spawn_with(Prop::Marker, Vec3::Y, Cargo(vec![7; len])));
    game.run(0.5);

    assert_eq!(game.get::<Cargo>(CLIENT, fits).0, [7; 63]);
    assert!(!game.actor(CLIENT, overflows).contains::<Cargo>());
    assert_one_problem(&game, SERVER, "64 bytes");
}

#[test]
fn joints_past_the_thirty_second_on_one_actor_are_left_out() {
    let mut game = Game::new(Link::TYPICAL);
    let [anchor, hub] = [0.0, 2.0].map(|x| game.spawn(Prop::Balloon, vec3(x, 3.0, 0.0)));
    for _ in 0..33 {
        game.actor_mut(SERVER, hub)
            .with_child(ImpulseJoint::new(anchor, RopeJointBuilder::new(5.0)));
    }
    game.run(0.5);

    assert_eq!(game.count::<ImpulseJoint>(CLIENT), 32);
    assert_one_problem(&game, SERVER, "32 joints");
}

#[test]
fn a_state_older_than_the_history_is_still_brought_forward() {
    let mut game = Game::new(Link {
        delay: crate::support::seconds(0.9),
        ..Link::PERFECT
    });
    game.run(4.0);
    let player = game.spawn_walker(Vec3::Z * 9.0, ());
    game.possess(CLIENT, player);
    game.run(4.0);
    let balloon = game.spawn_with(Prop::Balloon, Vec3::Y * 3.0, Velocity::linear(Vec3::X));
    game.run(4.0);

    let tick = |peer| game.world(peer).resource::<ActorClock>().tick();
    let lead = tick(CLIENT).since(tick(SERVER)) as f32 / 60.0;
    assert!(lead + 0.9 > 64.0 / 60.0);
    crate::support::assert_near(
        game.mesh(CLIENT, balloon).translation,
        game.position(balloon) + Vec3::X * lead,
        0.05,
    );
}
