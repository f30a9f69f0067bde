//! The table of limits in `docs/settings.md`: at each limit, and just past it.
//!
//! Limits that are too large to reach in a game, or that a game cannot see, are in `src/limit_tests.rs`.

mod depth;
mod distance;
mod parts;
mod sizes;
mod times;
mod uptime;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};
use serde::{Deserialize, Serialize};

use super::assert_one_problem;
use crate::support::{CLIENT, Game, Prop, SERVER, seconds};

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
    let actors = [214_748.0, 214_749.0, 1e9].map(|speed| {
        let velocity = Velocity::linear(Vec3::X * speed);
        game.spawn_with(Prop::Marker, Vec3::Y, (fine, velocity))
    });
    game.run(0.5);

    let speeds = actors.map(|actor| {
        let movement = game.get::<ReplicatedMovement>(CLIENT, actor);
        movement.linear_velocity.x
    });
    let most = (f64::from(i32::MAX) * 1e-4) as f32;
    assert_eq!(speeds, [214_748.0, most, most]);
}

#[test]
fn more_than_sixty_four_clients_each_get_the_world() {
    let mut game = Game::unjoined(Link::TYPICAL, Correction::Predict);
    let actor = game.spawn(Prop::Crate, Vec3::Y * 0.6);
    let clients: Vec<_> = (0..65).map(|_| game.add_client()).collect();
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
    let mut game = Game::correcting(
        Link {
            delay: seconds(0.9),
            ..Link::PERFECT
        },
        Correction::Predict,
    );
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

#[test]
fn a_ninth_actor_is_not_given_to_a_client() {
    let mut game = Game::new(Link::TYPICAL);
    let player = game.player_at(CLIENT);
    for _ in 0..9 {
        game.spawn_with(Prop::Marker, Vec3::Y, player);
    }
    game.run(1.0);

    assert_eq!(game.count::<NetActor>(CLIENT), 9);
    assert_eq!(game.count::<LocallyControlled>(CLIENT), 8);
    assert_one_problem(&game, SERVER, "controls 8 actors");
}

#[test]
fn an_input_that_does_not_fit_beside_the_others_is_dropped() {
    #[derive(Component, Serialize, Deserialize, Clone, Default)]
    struct Notes<const N: u8>(Vec<u8>);
    impl<const N: u8> ActorInput for Notes<N> {}

    // Each takes a byte for its length, and two more beside the others.
    for (second, fits) in [(44, true), (45, false)] {
        let mut game = Game::with(Link::TYPICAL, |app, _| {
            app.add_actor_input::<Notes<1>>()
                .add_actor_input::<Notes<2>>();
        });
        let actor = game.spawn_with(
            Prop::Marker,
            Vec3::Y,
            (Notes::<1>(vec![]), Notes::<2>(vec![])),
        );
        game.possess(CLIENT, actor);
        game.actor_mut(CLIENT, actor)
            .insert((Notes::<1>(vec![7; 60]), Notes::<2>(vec![7; second])));
        game.run(1.0);

        let arrived = game.get::<Notes<1>>(SERVER, actor).0.len()
            + game.get::<Notes<2>>(SERVER, actor).0.len();
        assert_eq!(arrived == 60 + second, fits);
        if !fits {
            assert_one_problem(&game, CLIENT, "at most 110");
        }
    }
}

#[test]
fn a_socket_with_too_long_a_name_is_refused() {
    let mut game = Game::new(Link::TYPICAL);
    let [parent, fits, overflows] = [(); 3].map(|()| game.spawn(Prop::Marker, Vec3::Y));
    for (actor, len) in [(fits, 64), (overflows, 65)] {
        game.actor_mut(SERVER, actor)
            .attach_to_socket(parent, "a".repeat(len), AttachPose::Snap);
    }
    game.run(0.5);

    assert_eq!(
        game.get::<Attachment>(CLIENT, fits).socket().map(str::len),
        Some(64)
    );
    assert!(!game.actor(CLIENT, overflows).contains::<Attachment>());
    assert_one_problem(&game, SERVER, "64 bytes");
}

#[test]
fn a_body_in_another_context_replicates_as_plain() {
    let mut game = Game::new(Link::TYPICAL);
    let other = (
        RapierContextSimulation::default(),
        RapierConfiguration::new(1.0),
    );
    let link = RapierContextEntityLink(game.server().world_mut().spawn(other).id());
    let actor = game.spawn_with(Prop::Crate, Vec3::Y * 100.0, link);
    game.run(1.0);

    assert!(
        !game
            .get::<ReplicatedMovement>(CLIENT, actor)
            .replicate_physics
    );
    assert!(game.mesh(CLIENT, actor).translation.y < 97.0);
    assert_one_problem(&game, SERVER, "default context");
}

#[test]
fn too_many_waiting_events_push_the_oldest_out_early() {
    #[derive(Serialize, Deserialize, Clone)]
    struct Spark(u32);
    #[derive(Resource, Default)]
    struct Seen(Vec<u32>);

    let mut game = Game::with(Link::PERFECT, |app, _| {
        app.add_actor_event::<Spark>()
            .insert_resource(Correction::Interpolate)
            .insert_resource(InterpolateSettings {
                extra_delay: seconds(1.0),
                ..default()
            })
            .init_resource::<Seen>()
            .add_observer(|spark: On<ActorEvent<Spark>>, mut seen: ResMut<Seen>| {
                seen.0.push(spark.event.0)
            });
    });
    let actor = game.spawn(Prop::Marker, Vec3::Y);
    game.run(3.0);
    for number in 0..4099 {
        game.actor_mut(SERVER, actor).announce(Spark(number));
    }

    game.run(0.5);
    assert_eq!(game.world(CLIENT).resource::<Seen>().0, [0, 1, 2]);
    game.run(1.0);
    assert!(
        game.world(CLIENT)
            .resource::<Seen>()
            .0
            .iter()
            .copied()
            .eq(0..4099)
    );
}

#[test]
fn a_clients_messages_past_the_hundred_and_twenty_eighth_of_a_frame_are_dropped() {
    // A frame has an acknowledgement and then the input.
    for (before_each, moves) in [(63, true), (128, false)] {
        let mut game = Game::new(Link::PERFECT);
        let player = game.spawn_walker(Vec3::ZERO, ());
        game.possess(CLIENT, player);
        super::hostile::tamper_upstream(&mut game, move |message| {
            let mut flood = vec![message.slice(..1); before_each];
            flood.push(message);
            flood
        });
        game.walk(CLIENT, player, Vec3::X);
        game.run(1.0);

        assert_eq!(game.position(player).x > 1.0, moves);
    }
}
