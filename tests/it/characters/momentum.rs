//! Characters and dynamic bodies move each other, by their masses.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::prelude::*;

use crate::support::*;

fn spawn_box(game: &mut Game, at: Vec3, size: Vec3, mass: f32, extra: impl Bundle) -> Entity {
    let pose = Transform::from_translation(at).with_scale(size);
    game.spawn_with(
        Prop::Crate,
        at,
        (pose, ColliderMassProperties::Mass(mass), extra),
    )
}

/// The speeds of a standing character and of a body, just after the body has hit it at 13 m/s.
fn speeds_after_a_blow(mass: f32) -> (f32, f32) {
    let mut game = Game::in_level(|_| {});
    let bot = game.spawn_walker(Vec3::ZERO, ());
    let flying = (GravityScale(0.0), Velocity::linear(Vec3::X * 13.0));
    let body = spawn_box(&mut game, vec3(-5.0, 0.9, 0.0), Vec3::ONE, mass, flying);
    let speed = |game: &Game| game.get::<Velocity>(SERVER, body).linear.x;
    game.run_until(1.0, "they meet", |game| speed(game) < 12.9);
    game.step();
    (game.motion(SERVER, bot).velocity.x, speed(&game))
}

#[test]
fn a_car_moves_a_character_and_a_football_does_not() {
    let shared = 13.0 * 300.0 / 380.0;
    let (character, car) = speeds_after_a_blow(300.0);
    assert!(
        (character - shared).abs() < 0.5 && (car - shared).abs() < 0.5,
        "{character} {car}"
    );

    let (character, football) = speeds_after_a_blow(0.45);
    assert!(character == 0.0 && football < 1.0, "{character} {football}");
}

#[test]
fn it_pushes_at_the_point_of_contact_and_so_turns_a_door() {
    let mut game = Game::in_level(|_| {});
    let hinged = LockedAxes::all() - LockedAxes::ROTATION_LOCKED_Y;
    let door = spawn_box(
        &mut game,
        vec3(2.0, 1.2, 0.0),
        vec3(0.1, 2.0, 4.0),
        40.0,
        hinged,
    );
    let bot = game.spawn_walker(Vec3::Z * 1.3, ());
    game.walk(SERVER, bot, Vec3::X * 0.5);
    game.run(2.0);

    assert!(game.position(bot).x > 4.0, "{}", game.position(bot));
    assert!(game.get::<Velocity>(SERVER, door).angular.y > 0.3);
}

#[test]
fn its_weight_tilts_a_see_saw() {
    for side in [1.0, -1.0] {
        let mut game = Game::in_level(|_| {});
        let hinged = LockedAxes::all() - LockedAxes::ROTATION_LOCKED_Z;
        let plank = spawn_box(&mut game, Vec3::Y * 0.6, vec3(6.0, 0.1, 1.0), 30.0, hinged);
        let bot = game.spawn_walker(vec3(2.0 * side, 0.7, 0.0), ());
        game.run(4.0);

        let end = game.get::<Transform>(SERVER, plank).rotation * Vec3::X * 3.0 * side;
        assert!(end.y < -0.5, "{end}");
        assert_eq!(game.motion(SERVER, bot).base, Some(plank));
        game.assert_all_match(&[bot, plank]);
    }
}

#[test]
fn it_balances_on_the_top_of_a_ball() {
    let mut game = Game::in_level(|_| {});
    let ball = game.spawn_with(Prop::Ball, Vec3::Y * 0.5, ());
    game.settle(&[ball]);
    let start = game.position(ball);
    let bot = game.spawn_walker(start * 2.0 + vec3(0.05, 0.3, 0.0), ());
    game.run(4.0);

    assert_near(game.position(ball), start, 0.05);
    assert_eq!(game.motion(SERVER, bot).base, Some(ball));
}

#[test]
fn it_does_not_creep_on_a_deck_that_rocks_and_drifts() {
    #[derive(Component)]
    struct Afloat;

    fn rock(time: Res<Time>, mut decks: Query<&mut Velocity, With<Afloat>>) {
        let (sine, cosine) = (1.3 * time.elapsed_secs()).sin_cos();
        for mut velocity in &mut decks {
            velocity.linear = vec3(2.0 + sine, 0.4 * cosine, cosine);
            velocity.angular = vec3(0.1 * cosine, 0.2, 0.1 * sine);
        }
    }

    let mut game =
        Game::in_level(|app| _ = app.add_systems(FixedUpdate, rock.before(ActorSystems::Correct)));
    let deck = spawn_box(
        &mut game,
        Vec3::Y * 9.0,
        vec3(10.0, 1.0, 10.0),
        1e4,
        GravityScale(0.0),
    );
    let bot = game.spawn_walker(vec3(3.0, 9.5, 2.0), ());
    game.actor_mut(SERVER, deck).insert(Afloat);
    game.run(1.0);
    let feet = |game: &Game| {
        let offset = game.position(bot) - Vec3::Y * 0.5 - game.position(deck);
        game.get::<Transform>(SERVER, deck).rotation.inverse() * offset
    };
    let place = feet(&game);
    game.watch(10.0, |game| assert_near(feet(game), place, 0.02));
}

#[test]
fn a_rope_holds_it_back_and_hauls_it_along() {
    let mut game = Game::in_level(|_| {});
    let post = game.spawn(Prop::Paddle, vec3(-2.0, STANDING, 0.0));
    let bot = game.spawn_walker(
        Vec3::ZERO,
        ImpulseJoint::new(post, RopeJointBuilder::new(4.0)),
    );
    game.walk(SERVER, bot, Vec3::X);
    game.run(2.0);
    assert_near(game.position(bot), vec3(2.0, STANDING, 0.0), 0.03);

    game.actor_mut(SERVER, post)
        .insert(Glide(Vec3::NEG_X * 2.0));
    game.run(3.0);
    assert_near(game.position(bot), vec3(-4.0, STANDING, 0.0), 0.1);
}

#[test]
fn it_becomes_a_ragdoll_and_stands_up_again_with_its_momentum_and_its_player() {
    let mut game = Game::in_level(|_| {});
    let watcher = game.join();
    let player = game.spawn_player(Vec3::ZERO, ());
    game.walk(CLIENT, player, Vec3::X);
    game.run(1.0);

    let drag = Damping {
        linear_damping: 0.0,
        angular_damping: 5.0,
    };
    let start = game.position(player);
    game.actor_mut(SERVER, player)
        .insert((RigidBody::Dynamic, drag));
    game.run(0.1);
    assert!((0.5..0.65).contains(&(game.position(player).x - start.x)));
    game.walk(CLIENT, player, Vec3::ZERO);
    game.settle(&[player]);
    assert_near(game.position(player), start.with_y(0.4), 6.0);
    assert!(game.position(player).y < 0.45, "it lies down");
    for peer in [CLIENT, watcher] {
        assert_eq!(game.motion(peer, player).mode, MovementMode::Ragdoll);
        game.assert_matches_on(peer, player);
    }

    let lying = game.position(player);
    game.actor_mut(SERVER, player)
        .insert(RigidBody::KinematicPositionBased);
    game.run(2.0);
    game.assert_stands(player);
    assert_near(game.position(player), lying.with_y(STANDING), 0.02);
    game.assert_matches_on(watcher, player);
    game.walk(CLIENT, player, Vec3::Z);
    game.run(0.05);
    assert!(game.capsule(CLIENT, player).z > lying.z + 0.01);
}
