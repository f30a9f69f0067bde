//! The slips of a first game that cause no correction.

use bevy::state::app::StatesPlugin;
use bevy_replicon_renet::{
    RenetClient, RenetServer, RepliconRenetPlugins, renet::ConnectionConfig,
};

use super::*;

#[track_caller]
fn assert_said(app: &App, phrase: &str) {
    let said = Vec::from_iter(app.world().resource::<ActorProblems>().iter());
    assert!(
        matches!(said[..], [only] if only.contains(phrase)),
        "{said:?}"
    );
}

#[test]
fn a_mesh_that_only_the_server_can_build() {
    let mut game = Game::new(Link::TYPICAL);
    game.spawn(Prop::Marker, Vec3::Y);
    game.server().world_mut().spawn(NetActor::default());
    game.run(4.0);
    game.assert_messages(CLIENT, &[]);

    game.server()
        .world_mut()
        .spawn(NetActor::default())
        .with_child(SmoothedMesh);
    game.run(4.0);
    game.assert_messages(CLIENT, &["Call `replicate`"]);
}

#[test]
fn an_actor_that_every_peer_spawns_at_its_start() {
    for is_level in [true, false] {
        let mut game = Game::with(Link::TYPICAL, move |app, _| {
            let mut actor = app.world_mut().spawn((NetActor::default(), Prop::Paddle));
            if is_level {
                actor.insert(Signature::from("lift"));
            }
        });
        game.run(2.0);

        game.assert_messages(CLIENT, &["before it connected"][usize::from(is_level)..]);
    }
}

#[test]
fn a_replicated_body_that_is_no_actor() {
    let mut game = Game::new(Link::TYPICAL);
    game.server().world_mut().spawn((Replicated, Prop::Paddle));
    game.run(5.0);
    game.assert_messages(SERVER, &[]);

    game.server().world_mut().spawn((Replicated, Prop::Crate));
    game.run(5.0);
    game.assert_messages(SERVER, &["Give it `NetActor`"]);
}

#[test]
fn a_character_that_is_not_given_to_its_player() {
    for is_given in [true, false] {
        let mut game = Game::with(Link::TYPICAL, move |app, _| {
            app.add_observer(
                move |add: On<Add, AuthorizedClient>, mut commands: Commands| {
                    let mut player =
                        commands.spawn((Character::default(), Transform::from_xyz(0.0, 1.0, 0.0)));
                    player.insert_if(ControlledBy(ClientId::Client(add.entity)), || is_given);
                },
            );
        });
        game.run(3.0);

        game.assert_messages(SERVER, &["Give it `ControlledBy"][usize::from(is_given)..]);
    }
}

/// A game that `clients` join on one frame, and that spawns `each` characters as each is let in.
fn welcoming(clients: usize, each: usize, is_given: bool) -> Game {
    let welcome = move |new: Query<Entity, Added<AuthorizedClient>>, mut commands: Commands| {
        let owners = new.iter().flat_map(|client| vec![client; each]);
        for (seat, client) in owners.enumerate() {
            let place = Transform::from_xyz(seat as f32 * 2.0, 1.0, 0.0);
            commands
                .spawn((Character::default(), place))
                .insert_if(ControlledBy(ClientId::Client(client)), || is_given);
        }
    };
    let mut game = Game::unjoined(Link::PERFECT, default());
    game.server().add_systems(Update, welcome);
    for _ in 0..clients {
        game.add_client();
    }
    game.run(5.0);
    game
}

#[test]
fn characters_that_are_not_given_to_players_who_join_together() {
    for clients in 1..=3 {
        welcoming(clients, 1, true).assert_messages(SERVER, &[]);
        welcoming(clients, 1, false).assert_messages(SERVER, &["Give it `ControlledBy"]);
    }
}

#[test]
fn a_crowd_that_is_spawned_as_spectators_join_is_no_slip() {
    for clients in 1..=3 {
        welcoming(clients, 2, false).assert_messages(SERVER, &[]);
    }
}

#[test]
fn a_server_with_no_scenery() {
    let (mut game, player) = with_player(Link::TYPICAL, |_, _| {});
    game.actor_mut(SERVER, player)
        .teleport(Vec3::NEG_Y * 9.0, Quat::IDENTITY);
    game.run(5.0);
    game.assert_messages(SERVER, &[]);

    let world = game.server().world_mut();
    let floor = world
        .query_filtered::<Entity, (With<Collider>, Without<NetActor>)>()
        .single(world);
    world.despawn(floor.unwrap());
    game.run(3.0);
    game.assert_messages(SERVER, &["no scenery"]);
}

#[test]
fn no_transform_plugin() {
    let mut app = App::new();
    app.add_plugins((
        MinimalPlugins,
        StatesPlugin,
        RepliconPlugins,
        ActorPlugins,
        rapier(),
    ))
    .finish();

    app.update();
    app.world_mut().run_schedule(FixedUpdate);

    assert_said(&app, "`TransformPlugin`");
}

#[test]
fn renet_without_its_plugins() {
    let mut app = offline_app(|app| {
        add_game(app.add_plugins(RepliconPlugins));
        app.insert_resource(RenetServer::new(ConnectionConfig::default()));
    });
    app.update();

    assert_said(&app, "Add `RepliconRenetPlugins`");
}

#[test]
fn an_event_that_is_registered_after_renet_has_its_channels() {
    let app = offline_app(|app| {
        add_game(app.add_plugins(RepliconPlugins));
        app.insert_resource(RenetServer::new(ConnectionConfig::default()));
        app.add_actor_event::<u8>()
            .world_mut()
            .remove_resource::<RenetServer>();
    });

    assert_said(&app, "`u8` was not registered");
}

#[test]
fn a_server_that_never_lets_the_client_in() {
    let mut app = offline_app(|app| {
        add_game(app.add_plugins((RepliconPlugins, RepliconRenetPlugins)));
        app.insert_resource(RenetClient::new(ConnectionConfig::default()));
    });
    (0..360).for_each(|_| app.update());

    assert_said(&app, "`client_id`");
}

#[test]
fn a_body_that_stopped_being_an_actor_on_purpose_gets_no_message() {
    let mut game = Game::new(Link::TYPICAL);
    let actor = game.spawn_resting_crate();

    game.actor_mut(SERVER, actor).remove::<NetActor>();
    game.run(7.0);

    game.assert_messages(SERVER, &[]);
}
