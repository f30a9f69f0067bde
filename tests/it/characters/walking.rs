//! The crate's own rules, as a bot on the server meets them.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};

use crate::support::*;

fn level(blocks: Vec<(Vec3, Transform)>) -> (Game, Entity) {
    let mut game = Game::with(Link::TYPICAL, move |app, _| {
        for &(size, place) in &blocks {
            add_block(app, size, place);
        }
    });
    let bot = game.spawn_walker(Vec3::ZERO, ());
    (game, bot)
}

/// A long ramp that rises along X from 2 m on.
fn ramp(degrees: f32) -> (Vec3, Transform) {
    let rotation = Quat::from_rotation_z(degrees.to_radians());
    let centre = Vec3::X * 2.0 + rotation * vec3(20.0, -0.5, 0.0);
    let place = Transform::from_translation(centre).with_rotation(rotation);
    (vec3(40.0, 1.0, 8.0), place)
}

/// A block from the floor up to `height`, and along X from `from` to 30 m.
fn ledge(from: f32, height: f32) -> (Vec3, Transform) {
    let place = Transform::from_xyz((from + 30.0) / 2.0, height / 2.0, 0.0);
    (vec3(30.0 - from, height, 40.0), place)
}

#[track_caller]
fn walk_on_the_ground(game: &mut Game, bot: Entity, way: Vec3, ticks: u32) {
    game.walk(SERVER, bot, way);
    for _ in 0..ticks {
        game.step();
        let (mode, at) = (game.motion(SERVER, bot).mode, game.position(bot));
        assert_eq!(mode, MovementMode::Walking, "at {at}");
    }
}

#[test]
fn a_character_speeds_up_faces_its_way_and_brakes_by_its_settings() {
    let (mut game, bot) = level(vec![]);

    walk_on_the_ground(&mut game, bot, Vec3::X, 60);
    // 0.9 m to reach 6 m/s in 0.3 s, and then 0.7 s at that speed.
    assert_near(game.position(bot), vec3(5.1, STANDING, 0.0), 0.01);
    assert_near(*game.get::<Transform>(SERVER, bot).forward(), Vec3::X, 0.01);

    walk_on_the_ground(&mut game, bot, Vec3::ZERO, 60);
    assert_near(game.position(bot), vec3(6.0, STANDING, 0.0), 0.01);
}

#[test]
fn a_character_keeps_its_speed_in_every_direction_on_a_wide_floor() {
    let (mut game, bot) = level(vec![]);
    for turn in 0..12 {
        let way = Quat::from_rotation_y(turn as f32 * 2.4) * Vec3::X;
        walk_on_the_ground(&mut game, bot, way, 40);
        game.take_trail(SERVER, bot);
        walk_on_the_ground(&mut game, bot, way, 60);
        assert_even(&game.take_trail(SERVER, bot).stepped, way * 0.1, 0.02);
    }
}

#[test]
fn a_character_falls_lands_and_jumps_only_from_the_ground() {
    let (mut game, _) = level(vec![]);
    let bot = game.spawn_walker(vec3(5.0, 10.0, 0.0), ());
    assert_eq!(game.motion(SERVER, bot).mode, MovementMode::Falling);
    game.run(1.0);
    assert_near(game.position(bot), vec3(5.0, STANDING, 0.0), 0.005);

    game.take_trail(SERVER, bot);
    game.jump(SERVER, bot);
    game.run(0.4);
    game.jump(SERVER, bot);
    game.run(1.5);

    let trail = game.take_trail(SERVER, bot).stepped;
    let top = trail.iter().map(|at| at.translation.y).fold(0.0, f32::max);
    assert!((top - STANDING - 25.0 / 19.62).abs() < 0.02, "{top}");
    assert_eq!(game.motion(SERVER, bot).mode, MovementMode::Walking);
    game.assert_matches(bot);
}

#[test]
fn a_character_walks_up_and_down_stairs_at_any_pace() {
    for (pace, rise) in [(1.0, 0.2), (0.25, 0.2), (1.0, 0.38), (0.25, 0.38)] {
        let stair = |i: u8| ledge(2.0 + 0.4 * f32::from(i), rise * f32::from(i + 1));
        let (mut game, bot) = level((0..6).map(stair).collect());
        let ticks = (90.0 / pace) as u32;

        walk_on_the_ground(&mut game, bot, Vec3::X * pace, ticks);
        let at = game.position(bot);
        assert!(at.x > 6.0, "{at} at {pace} up {rise}");
        assert!((at.y - STANDING - 6.0 * rise).abs() < 0.01, "{at}");

        walk_on_the_ground(&mut game, bot, Vec3::NEG_X * pace, ticks + 30);
        assert!((game.position(bot).y - STANDING).abs() < 0.01);
    }
}

#[test]
fn a_ledge_above_the_step_height_stops_a_character_until_it_jumps() {
    let (mut game, bot) = level(vec![ledge(2.0, 0.5)]);
    walk_on_the_ground(&mut game, bot, Vec3::X, 120);
    assert_near(game.position(bot), vec3(1.6, STANDING, 0.0), 0.03);

    game.jump(SERVER, bot);
    game.run(1.5);
    assert!((game.position(bot).y - STANDING - 0.5).abs() < 0.01);
}

#[test]
fn a_character_slides_along_a_wall() {
    let (mut game, bot) = level(vec![ledge(2.0, 3.0)]);
    walk_on_the_ground(&mut game, bot, vec3(1.0, 0.0, 1.0).normalize(), 120);
    game.take_trail(SERVER, bot);
    game.run(0.5);
    let stride = Vec3::Z * 0.1 * 0.5f32.sqrt();
    assert_even(&game.take_trail(SERVER, bot).stepped, stride, 0.1);
    assert!((game.position(bot).x - 1.6).abs() < 0.03);
}

#[test]
fn a_character_climbs_a_gentle_slope_and_stands_on_it() {
    let (mut game, bot) = level(vec![ramp(35.0)]);
    walk_on_the_ground(&mut game, bot, Vec3::X, 120);
    assert!(game.position(bot).x > 10.0, "{}", game.position(bot));

    walk_on_the_ground(&mut game, bot, Vec3::ZERO, 180);
    game.assert_quiet_for(2.0, &[bot]);

    walk_on_the_ground(&mut game, bot, Vec3::NEG_X, 180);
    assert!((game.position(bot).y - STANDING).abs() < 0.01);
}

#[test]
fn a_character_crosses_hills_of_triangles_without_leaving_the_ground() {
    let mut game = Game::with(Link::TYPICAL, |app, _| {
        let hill = |i: u16| 1.0 + (f32::from(i / 41) * 0.6).sin() * (f32::from(i % 41) * 0.5).cos();
        let hills = Collider::heightfield(
            (0..41 * 41).map(hill).collect(),
            41,
            41,
            vec3(60.0, 1.0, 60.0),
        );
        app.world_mut().spawn((hills, Transform::default()));
    });
    let bot = game.spawn_walker(vec3(-20.0, 2.5, -10.0), ());

    walk_on_the_ground(&mut game, bot, vec3(0.8, 0.0, 0.6), 360);
    walk_on_the_ground(&mut game, bot, Vec3::ZERO, 150);

    assert_near(game.position(bot).with_y(0.0), vec3(8.8, 0.0, 11.6), 1.0);
    game.assert_matches(bot);
    game.assert_quiet_for(1.0, &[bot]);
}

#[test]
fn a_ceiling_cuts_a_jump_short() {
    let (mut game, bot) = level(vec![(
        vec3(8.0, 1.0, 8.0),
        Transform::from_xyz(0.0, 2.7, 0.0),
    )]);
    game.jump(SERVER, bot);
    game.run(0.1);
    assert!((1.2..1.3).contains(&game.position(bot).y));
    game.run(0.35);
    assert_eq!(game.motion(SERVER, bot).mode, MovementMode::Walking);
}

#[test]
fn a_steep_slope_is_not_climbed_and_is_slid_down() {
    let (mut game, bot) = level(vec![ramp(60.0)]);
    game.walk(SERVER, bot, Vec3::X);
    let dropped = game.spawn_walker(vec3(5.0, 7.0, 2.0), ());
    game.run(3.0);
    for actor in [bot, dropped] {
        let at = game.position(actor);
        assert!(at.y < STANDING + 0.1, "{at}");
    }
}

#[test]
fn a_character_pushes_a_light_crate_and_not_a_heavy_one() {
    for (mass, moves) in [(10.0, true), (5000.0, false)] {
        let (mut game, bot) = level(vec![]);
        let weight = ColliderMassProperties::Mass(mass);
        let load = game.spawn_with(Prop::Crate, vec3(3.0, 0.5, 0.0), weight);
        game.settle(&[load]);

        game.walk(SERVER, bot, Vec3::X);
        game.run(2.0);

        let (pusher, load) = (game.position(bot), game.position(load));
        assert!(if moves { load.x > 7.0 } else { load.x < 3.1 }, "{load}");
        assert!(pusher.distance(load) > 0.85, "{pusher} is in {load}");
    }
}

#[test]
fn characters_do_not_walk_through_each_other() {
    let (mut game, left) = level(vec![]);
    let right = game.spawn_walker(Vec3::X * 5.0, ());
    game.walk(SERVER, left, Vec3::X);
    game.walk(SERVER, right, Vec3::NEG_X);
    for _ in 0..120 {
        game.step();
        assert!(game.position(left).distance(game.position(right)) > 0.6);
    }
}

#[test]
fn a_flying_character_goes_in_all_three_axes() {
    let (mut game, bot) = level(vec![]);
    game.edit::<CharacterMotion>(SERVER, bot, |motion| motion.mode = MovementMode::Flying);
    game.walk(SERVER, bot, Vec3::Y);
    game.run(1.0);
    game.walk(SERVER, bot, Vec3::ZERO);
    game.run(2.0);
    assert_near(game.position(bot), Vec3::Y * (6.0 + STANDING), 0.02);
    assert_eq!(game.motion(CLIENT, bot).mode, MovementMode::Flying);
    game.assert_matches(bot);
}

#[test]
fn impossible_settings_are_refused_and_the_last_good_ones_kept() {
    let (mut game, bot) = level(vec![]);
    game.edit::<Character>(SERVER, bot, |character| character.radius = f32::NAN);
    game.run(1.0);
    assert_eq!(*game.get::<Character>(SERVER, bot), Character::default());
    game.assert_matches(bot);
}
