//! Joining, leaving, who is told what, and how often.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::{prelude::*, server::increment_tick};
use bevy_replicon_actors::{
    prelude::*,
    testing::{Conditioner, ConditionerPlugin, Link},
};
use serde::{Deserialize, Serialize};

use crate::support::*;

/// An actor that never keeps to a straight path, so that every snapshot has news of it.
fn spawn_restless(game: &mut Game) -> Entity {
    game.spawn_with(Prop::Marker, Vec3::Y, (Glide(Vec3::X * 20.0), Orbit(6.0)))
}

fn ticks_ahead(game: &Game) -> i32 {
    let [client, server] = [CLIENT, SERVER].map(|p| game.world(p).resource::<ActorClock>().tick());
    client.since(server)
}

#[test]
fn a_client_can_leave_and_join_a_fresh_server() {
    let mut game = Game::new(Link::TYPICAL);
    let crates = game.spawn_stacks(2, 3);
    game.run(20.0);
    game.topple(&crates);
    game.run(0.5);
    assert_eq!(game.count::<NetActor>(CLIENT), 6);

    game.restart_server();
    game.step();
    assert_eq!(game.count::<NetActor>(CLIENT), 0);
    assert_eq!(game.count::<SmoothedMesh>(CLIENT), 0);

    let actor = game.spawn(Prop::Crate, vec3(9.0, 0.5, 9.0));
    game.connect(0);
    game.run(2.0);
    assert!(ticks_ahead(&game).abs() <= 2, "{}", ticks_ahead(&game));
    game.shove(SERVER, actor, vec3(3.0, 5.0, 0.0));
    game.settle(&[actor]);

    assert_eq!(game.count::<NetActor>(CLIENT), 1);
    assert!(game.position(actor).x > 10.0);
    game.assert_matches(actor);
}

#[test]
fn reconnecting_to_the_same_server_doubles_nothing() {
    let mut game = Game::new(Link::TYPICAL);
    let actor = game.spawn_resting_crate();

    game.disconnect(0);
    game.shove(SERVER, actor, Vec3::X * 5.0);
    game.connect(0);
    game.settle(&[actor]);

    assert_eq!(game.count::<NetActor>(CLIENT), 1);
    game.assert_matches(actor);
}

#[test]
fn a_client_that_the_server_dismisses_loses_its_actors() {
    let mut game = Game::new(Link::TYPICAL);
    game.spawn_resting_crate();

    let client = game.client_entity(0);
    let server = game.server().world_mut();
    server.write_message(DisconnectRequest { client });
    game.run(1.0);

    assert!(!game.is_connected(0));
    assert_eq!(game.count::<NetActor>(CLIENT), 0);
}

#[test]
fn a_client_that_joins_in_the_middle_of_a_collapse_catches_up() {
    let mut game = Game::new(Link::TYPICAL);
    let crates = game.spawn_stacks(4, 4);
    game.settle(&crates);
    game.topple(&crates);
    game.run(0.3);

    let late = game.join();
    game.settle(&crates);

    for actor in crates {
        game.assert_matches_on(CLIENT, actor);
        game.assert_matches_on(late, actor);
    }
}

#[test]
fn one_clients_outage_does_not_hold_up_another() {
    let mut game = Game::new(Link::TYPICAL);
    game.join();
    let actor = game.spawn_resting_crate();

    game.set_link(1, Link::DEAD);
    game.shove(SERVER, actor, vec3(4.0, 4.0, 0.0));
    game.settle(&[actor]);

    game.assert_matches(actor);
    game.assert_quiet_for(2.0, &[actor]);
}

#[test]
fn the_same_seed_gives_the_same_run() {
    let [first, second] = [(); 2].map(|()| {
        let mut game = Game::new(Link::BAD);
        let crates = game.spawn_stacks(3, 3);
        game.run(1.0);
        game.topple(&crates);
        game.run(3.0);
        (game.downstream(0), game.take_trail(CLIENT, crates[8]).drawn)
    });

    assert!(first.0.lost > 0);
    assert_eq!(first, second);
}

mod level_actors {
    use super::*;

    /// The entity of the crate that this peer spawned with its level.
    #[derive(Resource)]
    struct LevelCrate(Entity);

    fn game_with_a_level_crate() -> (Game, Entity, Entity) {
        let game = Game::with(Link::TYPICAL, |app, _| {
            app.add_systems(Startup, |mut commands: Commands| {
                let actor = commands.spawn((
                    NetActor::default(),
                    Prop::Crate,
                    Signature::from("crate by the door"),
                    Transform::from_xyz(2.0, 0.5, 0.0),
                ));
                let id = actor.id();
                commands.insert_resource(LevelCrate(id));
            });
        });
        let [actor, local] = [SERVER, CLIENT].map(|p| game.world(p).resource::<LevelCrate>().0);
        (game, actor, local)
    }

    #[test]
    fn the_clients_own_copy_follows_the_servers() {
        let (mut game, actor, local) = game_with_a_level_crate();

        game.shove(SERVER, actor, vec3(4.0, 4.0, 0.0));
        game.settle(&[actor]);

        assert_eq!(game.find(CLIENT, actor), Some(local));
        assert_eq!(game.count::<NetActor>(CLIENT), 1);
        assert_eq!(*game.get::<NetRole>(CLIENT, actor), NetRole::SimulatedProxy);
        assert!(game.position(actor).x > 4.0);
        game.assert_matches(actor);
    }

    #[test]
    fn it_outlives_the_connection_and_catches_up_on_the_next() {
        let (mut game, actor, local) = game_with_a_level_crate();

        game.disconnect(0);
        game.shove(SERVER, actor, vec3(4.0, 4.0, 0.0));
        game.settle(&[actor]);
        let role = game.world(CLIENT).get::<NetRole>(local);
        assert_eq!(role, Some(&NetRole::Authority));

        game.connect(0);
        game.run(1.0);

        assert_eq!(game.find(CLIENT, actor), Some(local));
        game.assert_matches(actor);
    }

    #[test]
    fn it_follows_a_fresh_server_whose_ticks_are_earlier() {
        let (mut game, actor, local) = game_with_a_level_crate();
        game.run(20.0);
        game.shove(SERVER, actor, vec3(4.0, 4.0, 0.0));
        game.settle(&[actor]);

        game.restart_server();
        game.connect(0);
        game.run(1.0);
        let actor = game.world(SERVER).resource::<LevelCrate>().0;
        game.shove(SERVER, actor, vec3(-4.0, 4.0, 0.0));
        game.settle(&[actor]);

        assert_eq!(game.find(CLIENT, actor), Some(local));
        game.assert_matches(actor);
    }
}

mod visibility {
    use super::*;

    /// On a client's entity: it may see what is hidden.
    #[derive(Component)]
    #[component(immutable)]
    struct Cleared;

    #[derive(Component, Serialize, Deserialize)]
    struct Contents;

    filter!(Hidden for Cleared, Entity, WhileVisible);
    filter!(Fogged for Cleared, Entity, AfterFirstVisibility);
    filter!(Sealed for Cleared, SingleComponent<Contents>, WhileVisible);

    fn game_with_filters(link: Link) -> Game {
        Game::with(link, |app, _| {
            app.replicate::<Contents>()
                .add_visibility_filter::<Hidden>()
                .add_visibility_filter::<Fogged>()
                .add_visibility_filter::<Sealed>()
                .keep_movement_visible::<Sealed>();
        })
    }

    #[test]
    fn a_hidden_actors_movement_goes_only_to_those_who_may_see_it() {
        let mut game = game_with_filters(Link::TYPICAL);
        let insider = game.join();
        let client = game.client_entity(1);
        game.server().world_mut().entity_mut(client).insert(Cleared);
        let snapshots = game.overhear_snapshots();
        game.run(1.0);
        let longest = || snapshots.take().iter().map(|s| s.len()).max().unwrap();
        let heartbeat = longest();

        let actor = game.spawn_with(Prop::Crate, Vec3::Y * 3.0, Hidden);
        game.run(0.5);
        game.shove(SERVER, actor, vec3(4.0, 4.0, 0.0));
        game.settle(&[actor]);

        game.assert_matches_on(insider, actor);
        assert_eq!(game.count::<NetActor>(CLIENT), 0);
        assert_eq!(game.stats().records, 0);
        // A header's numbers may grow by a byte or two; a state is longer than that.
        assert!(longest() <= heartbeat + 2);
    }

    #[test]
    fn an_actor_hidden_while_moving_reappears_where_it_now_is() {
        let mut game = game_with_filters(Link::TYPICAL);
        let actor = game.spawn_with(
            Prop::Balloon,
            Vec3::Y * 5.0,
            Velocity::linear(Vec3::X * 3.0),
        );
        game.run(1.0);

        game.actor_mut(SERVER, actor).insert(Hidden);
        game.run(1.0);
        assert_eq!(game.find(CLIENT, actor), None);
        game.shove(SERVER, actor, Vec3::Z * 3.0);
        game.run(2.0);
        game.actor_mut(SERVER, actor).remove::<Hidden>();
        game.run_until(1.0, "it reappears", |game| {
            game.find(CLIENT, actor).is_some()
        });

        for _ in 0..60 {
            assert_near(
                game.mesh(CLIENT, actor).translation,
                game.position(actor),
                0.5,
            );
            game.step();
        }
    }

    #[test]
    fn an_actor_that_flickers_on_a_bad_link_ends_up_right() {
        let mut game = game_with_filters(Link::BAD);
        let actor = game.spawn_resting_crate();

        for hidden_steps in 1..10 {
            game.shove(SERVER, actor, vec3(3.0, 2.0, 0.0));
            game.run(0.1 * hidden_steps as f32);
            game.actor_mut(SERVER, actor).insert(Hidden);
            game.run(hidden_steps as f32 / 60.0);
            game.actor_mut(SERVER, actor).remove::<Hidden>();
            game.settle(&[actor]);
            game.run(1.0);

            game.assert_matches(actor);
        }
    }

    #[test]
    fn an_actor_left_behind_in_fog_stays_put_and_then_catches_up() {
        let mut game = game_with_filters(Link::TYPICAL);
        let actor = game.spawn_resting_crate();

        game.actor_mut(SERVER, actor).insert(Fogged);
        game.step();
        game.shove(SERVER, actor, vec3(4.0, 4.0, 0.0));
        game.assert_quiet_for(6.0, &[actor]);
        assert!(game.is_asleep(SERVER, actor));
        game.actor_mut(SERVER, actor).remove::<Fogged>();
        game.run(1.5);

        assert!(game.position(actor).x > 2.0);
        game.assert_matches(actor);
    }

    #[test]
    fn a_filter_that_hides_only_a_component_lets_movement_through() {
        let mut game = game_with_filters(Link::TYPICAL);
        let actor = game.spawn_with(Prop::Crate, Vec3::Y * 0.5, (Sealed, Contents));
        game.settle(&[actor]);

        game.shove(SERVER, actor, vec3(4.0, 4.0, 0.0));
        game.settle(&[actor]);

        assert!(!game.actor(CLIENT, actor).contains::<Contents>());
        assert!(game.position(actor).x > 2.0);
        game.assert_matches(actor);
    }
}

#[test]
fn a_client_is_sent_nothing_until_it_is_authorized() {
    let mut game = Game::from_scratch(Link::TYPICAL, |app, _| {
        app.add_plugins(RepliconPlugins.set(RepliconSharedPlugin {
            auth_method: AuthMethod::Custom,
        }));
        add_game(app);
    });
    let actor = game.spawn(Prop::Ball, Vec3::Y * 20.0);

    game.add_client();
    let heard = game.overhear();
    game.run(2.0);
    assert_eq!(*heard.borrow(), []);

    let client = game.client_entity(0);
    let server = game.server().world_mut();
    server.entity_mut(client).insert(AuthorizedClient);
    game.settle(&[actor]);
    game.assert_matches(actor);
}

#[test]
fn a_clients_clock_finds_the_servers_tick_and_the_round_trip() {
    // Waiting for a frame adds up to one at each end.
    for (link, round_trip_millis, slack) in [
        (Link::PERFECT, 0..35, 1),
        (Link::TYPICAL, 90..145, 1),
        (Link::BAD, 210..320, 2),
    ] {
        let mut game = Game::unjoined(link, Correction::default());
        game.run(30.0);
        game.join();
        game.run(2.0);

        for _ in 0..300 {
            game.step();
            let ahead = ticks_ahead(&game);
            assert!(ahead.abs() <= slack, "{ahead} ticks ahead on {link:?}");
        }
        let measured = game.world(CLIENT).resource::<ActorClock>().round_trip();
        assert!(
            round_trip_millis.contains(&measured.as_millis()),
            "{measured:?} on {link:?}"
        );
    }
}

fn snapshots_a_second(game: &mut Game) -> f32 {
    game.run(1.0);
    let before = game.stats().snapshots;
    game.run(5.0);
    (game.stats().snapshots - before) as f32 / 5.0
}

#[test]
fn snapshots_go_out_twenty_times_a_second_whatever_replicons_tick_rate() {
    for steps_per_tick in [1, 4, 30] {
        let mut game = Game::from_scratch(Link::PERFECT, move |app, _| {
            app.add_plugins(RepliconPlugins.set(ServerPlugin {
                tick_schedule: None,
                ..default()
            }));
            let due = move |mut steps: Local<u32>| {
                *steps += 1;
                steps.is_multiple_of(steps_per_tick)
            };
            app.add_systems(FixedPostUpdate, increment_tick.run_if(due));
            add_game(app);
        });
        game.join();
        spawn_restless(&mut game);

        let rate = snapshots_a_second(&mut game);
        assert!((rate - 20.0).abs() < 0.5, "{rate} at {steps_per_tick}");
    }
}

#[test]
fn the_send_rate_can_change_while_running() {
    let mut game = Game::new(Link::PERFECT);
    spawn_restless(&mut game);

    for wanted in [10.0, 25.0, 60.0] {
        game.server()
            .world_mut()
            .resource_mut::<SendSettings>()
            .rate = wanted;

        let rate = snapshots_a_second(&mut game);
        assert!((rate - wanted).abs() < 0.5, "{rate}, not {wanted}");
    }
}

#[test]
fn a_server_with_nothing_to_say_sends_at_most_four_heartbeats_a_second() {
    let mut game = Game::new(Link::PERFECT);
    game.spawn_resting_crate();

    let rate = snapshots_a_second(&mut game);

    assert!(rate > 0.0 && rate <= 4.0, "{rate}");
}

#[test]
fn news_of_many_bodies_is_split_over_several_datagrams() {
    let mut game = Game::new(Link::TYPICAL);
    let crates: Vec<_> = (0..400)
        .map(|i| vec3((i % 20) as f32 * 3.0, 0.5, (i / 20) as f32 * 3.0))
        .map(|at| game.spawn(Prop::Crate, at))
        .collect();
    game.settle(&crates);
    let snapshots = game.overhear_snapshots();

    for &actor in &crates {
        game.shove(SERVER, actor, vec3(2.0, 4.0, 1.0));
    }
    game.run(0.05);
    assert!(snapshots.borrow().len() > 1);
    game.settle(&crates);

    // Transports slice longer messages, and one lost slice then loses the whole.
    assert!(snapshots.borrow().iter().all(|s| s.len() <= 1150));
    game.assert_all_match(&crates);
}

#[test]
fn a_conditioner_on_either_end_makes_a_perfect_link_bad() {
    for end in [CLIENT, SERVER] {
        let mut game = Game::with(Link::PERFECT, move |app, peer| {
            if peer == end {
                app.add_plugins(ConditionerPlugin)
                    .insert_resource(Conditioner::new(Link::BAD));
            }
        });
        spawn_restless(&mut game);
        let actor = game.spawn(Prop::Ball, Vec3::Y * 5.0);

        game.run(20.0);

        game.assert_matches(actor);
        let round_trip = game.stats().round_trip;
        assert!(
            (210..340).contains(&round_trip.as_millis()),
            "{round_trip:?}"
        );
        let conditioner = game.world(end).resource::<Conditioner>();
        for traffic in [conditioner.sent(), conditioner.received()] {
            let loss = traffic.lost as f32 / traffic.datagrams as f32;
            assert!((0.04..0.18).contains(&loss), "{traffic:?}");
        }

        game.app(end)
            .insert_resource(Conditioner::new(Link::PERFECT));
        game.run(5.0);
        assert!(game.stats().round_trip.as_millis() < 50);
    }
}
