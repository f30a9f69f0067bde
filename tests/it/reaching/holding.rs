//! The ready-made grab.

use super::*;
use bevy_replicon_actors::grab::{Grab, GrabInput, GrabPlugin, Grabbable, Grip};

const AHEAD: Vec3 = vec3(0.0, 0.5, -1.6);
/// Where a default `Grab` at the origin holds a load.
const HAND: Vec3 = vec3(0.0, STANDING + 0.4, -1.5);

fn holding(level: impl Fn(&mut App) + 'static, grabbable: Grabbable) -> (Game, Entity, Entity) {
    let mut game = party(SLOW, move |app| level(app.add_plugins(GrabPlugin)));
    let load = game.spawn_with(Prop::Crate, AHEAD, grabbable);
    let player = game.spawn_for(CLIENT, Vec3::ZERO, Grab::default());
    game.take_worst(CLIENT, load);
    game.edit::<GrabInput>(CLIENT, player, |hands| hands.take = true);
    (game, player, load)
}

fn held(game: &Game, player: Entity) -> Option<Entity> {
    game.get::<Grip>(SERVER, player).held()
}

#[test]
fn a_load_rises_at_once_turns_with_the_view_and_is_thrown() {
    let (mut game, player, load) = holding(|_| {}, default());
    game.run(3.0 / 60.0);
    assert!(game.mesh(CLIENT, load).translation.y > 0.55);
    game.run(1.0);
    assert_near(game.position(load), HAND, 0.03);

    for _ in 0..50 {
        game.edit::<CharacterInput>(CLIENT, player, |input| input.yaw += 0.03);
        game.step();
    }
    game.run(1.5);
    let view = Quat::from_rotation_y(1.5);
    for peer in [SERVER, CLIENT, FRIEND] {
        assert_near(game.mesh(peer, load).translation, view * HAND, 0.05);
        assert!(degrees_between(game.mesh(peer, load).rotation, view) < 3.0);
    }

    game.edit::<GrabInput>(CLIENT, player, |hands| hands.throw = true);
    game.run(0.8);
    assert!(game.position(load).x < -6.0 && held(&game, player).is_none());
    assert!(game.take_worst(CLIENT, load) < 0.03);
}

#[test]
fn a_load_stops_at_a_wall_and_is_let_go_once_stuck() {
    let wall = |app: &mut App| _ = add_box(app, vec3(1.0, 0.0, -9.0), vec3(1.2, 4.0, -0.8), ());
    let (mut game, player, load) = holding(wall, default());
    game.run(1.0);
    game.walk(CLIENT, player, Vec3::X * 0.4);
    game.watch(3.0, |game| assert!(game.position(load).x < 0.55));
    assert_eq!(held(&game, player), None);
}

#[test]
fn a_heavy_load_from_afar_stops_at_the_hand() {
    for kilograms in [5.0, 20.0, 50.0, 85.0] {
        let mut game = party(SLOW, |app| _ = app.add_plugins(GrabPlugin));
        let load = game.spawn_with(Prop::Crate, vec3(0.0, 0.5, -8.0), Grabbable::default());
        let player = game.spawn_for(CLIENT, Vec3::ZERO, Grab::with(|grab| grab.reach = 20.0));
        game.equip(load, ColliderMassProperties::Mass(kilograms));
        game.edit::<CharacterInput>(CLIENT, player, |input| input.pitch = -0.12);
        game.run(0.5);
        game.edit::<GrabInput>(CLIENT, player, |hands| hands.take = true);

        game.watch(4.0, |game| {
            assert!(game.position(load).z < HAND.z + 0.15, "{kilograms} kg")
        });
        assert_eq!(held(&game, player), Some(load), "{kilograms} kg");
        assert!(game.position(load).distance(HAND) < 0.3, "{kilograms} kg");
    }
}

#[test]
fn what_is_too_heavy_or_not_grabbable_stays() {
    let (mut game, player, load) = holding(|_| {}, default());
    game.edit::<GrabInput>(CLIENT, player, |hands| hands.take = false);
    game.edit::<Grab>(SERVER, player, |grab| grab.strength = 9.0);
    for _ in 0..2 {
        game.run(1.0);
        game.edit::<GrabInput>(CLIENT, player, |hands| hands.take = true);
        game.run(1.0);
        assert_eq!(held(&game, player), None);
        game.actor_mut(SERVER, player).insert(Grab::default());
        game.actor_mut(SERVER, load).remove::<Grabbable>();
    }
}

/// Two players who face each other across a load, and take it at once.
fn facing(grabbable: Grabbable) -> (Game, [Entity; 2], Entity) {
    let (mut game, player, load) = holding(|_| {}, grabbable);
    game.edit::<GrabInput>(CLIENT, player, |hands| hands.take = false);
    let friend = game.spawn_for(FRIEND, Vec3::Z * -3.4, Grab::default());
    game.edit::<CharacterInput>(FRIEND, friend, |input| input.yaw = std::f32::consts::PI);
    game.run(1.0);
    for (peer, actor) in [(CLIENT, player), (FRIEND, friend)] {
        game.edit::<GrabInput>(peer, actor, |hands| hands.take = true);
        game.take_trail(peer, load);
    }
    game.run(2.0);
    (game, [player, friend], load)
}

#[test]
fn of_two_who_grab_at_once_one_wins_and_neither_sees_a_jump() {
    let (mut game, players, load) = facing(default());
    assert_eq!(
        players
            .iter()
            .filter_map(|&player| held(&game, player))
            .count(),
        1
    );
    for peer in [CLIENT, FRIEND] {
        assert_no_jump(&game.take_trail(peer, load).drawn, 0.22);
        assert_near(game.mesh(peer, load).translation, game.position(load), 0.03);
    }
}

#[test]
fn two_carry_one_load_by_its_handles() {
    let (mut game, players, load) = facing(Grabbable::by_handles([Vec3::Z * 0.3, Vec3::Z * -0.3]));
    for (peer, player) in [CLIENT, FRIEND].into_iter().zip(players) {
        game.walk(peer, player, Vec3::X * 0.5);
    }
    game.run(2.0);
    game.assert_tracks(CLIENT, load, 1.0, 0.05);
    assert_eq!(players.map(|player| held(&game, player)), [Some(load); 2]);
    assert!(game.position(load).y > 1.0 && game.position(load).x > 6.0);
}

/// The player holds a load that is lent to `borrower`, and walks to and fro with it.
fn carrying_what_is_lent_to(borrower: Peer) -> (Game, Entity, Entity) {
    let (mut game, player, load) = holding(|_| {}, default());
    game.spawn_for(FRIEND, Vec3::Z * 6.0, ());
    game.actor_mut(SERVER, load)
        .insert(ClientAuthority::default());
    game.possess(borrower, load);
    game.run(2.0);
    game.take_worst(CLIENT, load);
    for way in [Vec3::X, Vec3::NEG_X, Vec3::X, Vec3::ZERO] {
        game.walk(CLIENT, player, way);
        game.run(0.7);
    }
    (game, player, load)
}

/// Whether the server's load follows when the borrower moves its own copy.
fn obeys(game: &mut Game, borrower: Peer, load: Entity) -> bool {
    let from = game.position(load).z;
    let mut moved = 0.0;
    game.edit::<Transform>(borrower, load, |pose| pose.translation.z -= 0.8);
    game.watch(1.0, |game| {
        moved = (from - game.position(load).z).max(moved)
    });
    moved > 0.1
}

#[test]
fn a_load_that_is_lent_to_another_player_follows_its_holder_until_it_is_let_go() {
    let (mut game, player, load) = carrying_what_is_lent_to(FRIEND);
    let corrected = game.take_worst(CLIENT, load);
    assert!(corrected < 0.03, "{corrected}");
    assert_eq!(held(&game, player), Some(load));
    assert!(!obeys(&mut game, FRIEND, load));

    game.edit::<GrabInput>(CLIENT, player, |hands| hands.release = true);
    game.run(5.0);
    assert!(obeys(&mut game, FRIEND, load));
}

#[test]
fn a_load_that_is_lent_to_its_holder_stays_lent() {
    let (mut game, player, load) = carrying_what_is_lent_to(CLIENT);
    assert_eq!(held(&game, player), Some(load));
    assert!(obeys(&mut game, CLIENT, load));
}

#[test]
fn a_grab_without_its_plugin_is_reported() {
    let mut game = Game::new(Link::PERFECT);
    game.spawn_walker(Vec3::ZERO, Grab::default());
    let problems = game.world(SERVER).resource::<ActorProblems>();
    assert!(
        problems
            .iter()
            .any(|problem| problem.contains("GrabPlugin"))
    );
}

#[test]
fn a_rigid_holder_is_drawn_in_place_when_its_load_is_taken_away_at_any_speed_of_time() {
    let here = vec3(20.0, 0.0, 20.0);
    for (speed, is_despawned) in [(1.0, true), (0.1, false), (0.0, true), (0.0, false)] {
        let mut game = party(Link::TYPICAL, |app| _ = app.add_plugins(GrabPlugin));
        let load = game.spawn_with(Prop::Crate, here + AHEAD, Grabbable::default());
        let player = game.spawn_for(
            CLIENT,
            here,
            Grab {
                rigid: true,
                ..default()
            },
        );
        game.edit::<GrabInput>(CLIENT, player, |hands| hands.take = true);
        game.walk(CLIENT, player, Vec3::Z * 0.15);
        game.run(1.5);
        assert_eq!(held(&game, player), Some(load));
        let mut time = game.server().world_mut().resource_mut::<Time<Virtual>>();
        if speed == 0.0 {
            time.pause()
        } else {
            time.set_relative_speed(speed)
        }
        game.run(1.5);

        match is_despawned {
            true => game.actor_mut(SERVER, load).despawn(),
            false => {
                _ = game
                    .actor_mut(SERVER, load)
                    .teleport(Vec3::Y, Quat::IDENTITY)
            }
        }
        game.watch(1.0, |game| {
            for peer in [CLIENT, FRIEND] {
                assert_near(
                    game.mesh(peer, player).translation,
                    game.position(player),
                    0.5,
                );
            }
        });
    }
}

#[test]
fn a_still_load_stays_still_for_a_far_player() {
    let mut game = party(Link::TYPICAL, |app| _ = app.add_plugins(GrabPlugin));
    let load = game.spawn_with(Prop::Crate, AHEAD, Grabbable::default());
    game.spawn_for(FRIEND, Vec3::X * 9.0, ());
    let player = game.spawn_for(CLIENT, Vec3::ZERO, Grab::default());
    game.edit::<GrabInput>(CLIENT, player, |hands| hands.take = true);
    game.run(6.0);
    assert_eq!(held(&game, player), Some(load));
    game.watch(5.0, |game| {
        assert_near(
            game.mesh(FRIEND, load).translation,
            game.position(load),
            MATCH_METRES,
        )
    });
}
