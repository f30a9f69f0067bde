//! Level actors, through reloads, late loads and reconnections.

use bevy::ecs::entity_disabling::Disabled;

use super::*;

under_each_correction!(a_new_round_leaves_one_door_whoever_loads_it_first);

fn load_door(game: &mut Game, peer: Peer) -> Entity {
    let door = (
        NetActor::default(),
        Signature::from("door"),
        Prop::Crate,
        Transform::from_xyz(4.0, 0.5, 0.0),
    );
    game.app(peer).world_mut().spawn(door).id()
}

#[track_caller]
fn assert_matched(game: &mut Game, [door, own]: [Entity; 2]) {
    game.shove(SERVER, door, vec3(1.0, 3.0, 0.0));
    game.settle(&[door]);
    assert_eq!(
        (game.find(CLIENT, door), game.count::<Prop>(CLIENT)),
        (Some(own), 1)
    );
    game.assert_matches(door);
    assert_told(game, &[]);
}

fn a_new_round_leaves_one_door_whoever_loads_it_first(correction: Correction) {
    let mut game = game_under(correction);
    let mut doors = [SERVER, CLIENT].map(|peer| load_door(&mut game, peer));
    for (first, gap) in [(CLIENT, 1.0), (CLIENT, 0.0), (SERVER, 0.05), (SERVER, 3.0)] {
        assert_matched(&mut game, doors);
        game.actor_mut(SERVER, doors[0]).despawn();
        // Under `Interpolate`, the old door has been despawned by then, but is still drawn.
        game.run(0.1);

        let early = load_door(&mut game, first);
        game.run(gap);
        doors = match first {
            SERVER => [early, load_door(&mut game, CLIENT)],
            _ => [load_door(&mut game, SERVER), early],
        };
        game.run(1.0);
    }
    assert_matched(&mut game, doors);
}

#[test]
fn a_client_may_reload_its_level_alone() {
    let mut game = game_with(|_, _| {});
    let [door, own] = [SERVER, CLIENT].map(|peer| load_door(&mut game, peer));
    game.run(1.0);

    game.client(0).world_mut().despawn(own);
    let own = load_door(&mut game, CLIENT);

    assert_matched(&mut game, [door, own]);
}

#[test]
fn a_door_that_was_despawned_is_not_left_on_a_client_that_was_away_or_loading() {
    for is_away in [true, false] {
        let mut game = game_with(|_, _| {});
        let door = load_door(&mut game, SERVER);
        if is_away {
            load_door(&mut game, CLIENT);
            game.run(1.0);
            game.disconnect(0);
        }
        game.run(1.0);
        game.actor_mut(SERVER, door).despawn();
        game.run(1.0);

        match is_away {
            true => game.connect(0),
            false => _ = load_door(&mut game, CLIENT),
        }
        game.run(2.0);

        assert_eq!(game.count::<Prop>(CLIENT), 0);
    }
}

#[test]
fn a_signature_that_came_from_the_server_goes_with_the_connection() {
    #[derive(Component, Serialize, Deserialize, Hash)]
    #[require(Signature::of::<Piece>())]
    struct Piece(u8);

    let mut game = game_with(|app, _| _ = app.replicate::<Piece>());
    game.spawn_with(Prop::Crate, Vec3::Y, Piece(1));
    game.run(1.0);
    assert_eq!(game.count::<Piece>(CLIENT), 1);

    game.disconnect(0);
    game.step();

    assert_eq!(game.count::<Piece>(CLIENT), 0);
}

#[test]
fn a_disabled_level_actor_stays_on_clients_unseen() {
    let mut game = game_with(|_, _| {});
    let doors = [SERVER, CLIENT].map(|peer| load_door(&mut game, peer));
    game.run(1.0);

    game.actor_mut(SERVER, doors[0]).insert(Disabled);
    game.run(1.0);
    assert!(!is_drawn(&game, doors[0]) && !is_solid(&mut game, CLIENT, Vec3::X * 4.0));
    game.actor_mut(SERVER, doors[0]).remove::<Disabled>();

    assert_matched(&mut game, doors);
    assert!(is_drawn(&game, doors[0]));
}

#[test]
fn a_client_that_joins_while_a_level_actor_is_disabled_learns_what_becomes_of_it() {
    for returns in [true, false] {
        let mut game = game_with(|_, _| {});
        game.disconnect(0);
        let doors = [SERVER, CLIENT].map(|peer| load_door(&mut game, peer));
        game.actor_mut(SERVER, doors[0]).insert(Disabled);
        game.connect(0);
        game.run(2.0);
        assert!(!is_solid(&mut game, CLIENT, Vec3::X * 4.0));

        if returns {
            game.actor_mut(SERVER, doors[0]).remove::<Disabled>();
            assert_matched(&mut game, doors);
        } else {
            game.actor_mut(SERVER, doors[0]).despawn();
            game.run(1.0);
            assert_eq!(game.count::<Prop>(CLIENT), 0);
        }
    }
}

#[test]
fn a_level_actor_that_is_carried_out_of_range_is_absent_for_a_client_that_joins() {
    let mut game = game_with(|_, _| {});
    let door = load_door(&mut game, SERVER);
    let carrier = game.spawn(Prop::Marker, Vec3::X * 500.0);
    game.actor_mut(SERVER, door)
        .attach(carrier, AttachPose::Snap);
    game.run(1.0);
    game.server()
        .add_observer(|add: On<Add, AuthorizedClient>, mut commands: Commands| {
            commands.spawn(Viewer(ClientId::Client(add.entity)));
        });
    game.disconnect(0);
    game.step();

    let own = load_door(&mut game, CLIENT);
    game.connect(0);
    game.run(2.0);

    assert_eq!(game.find(CLIENT, door), Some(own));
    assert!(game.actor(CLIENT, door).contains::<ActorAbsent>());
    game.actor_mut(SERVER, carrier)
        .teleport(Vec3::Y, Quat::IDENTITY);
    game.run(2.0);
    assert_near(game.mesh(CLIENT, door).translation, Vec3::Y, 0.005);
}
