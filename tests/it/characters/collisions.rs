//! What a character starts inside of, is caught between, or may pass through.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};

use crate::support::*;

fn spawn_slab(game: &mut Game, at: Vec3, size: Vec3, velocity: Vec3) -> Entity {
    let pose = Transform::from_translation(at).with_scale(size);
    game.spawn_with(Prop::Paddle, at, (pose, Glide(velocity)))
}

#[test]
fn characters_on_one_spot_step_apart_and_stop() {
    for count in [2, 3, 8] {
        let mut game = Game::new(Link::TYPICAL);
        let spawn = |_| game.spawn_with(Prop::Marker, Vec3::Y, Character::default());
        let crowd: Vec<_> = (0..count).map(spawn).collect();
        game.run(4.0);

        for (i, &one) in crowd.iter().enumerate() {
            game.assert_stands(one);
            assert_near(
                game.position(one),
                Vec3::Y * STANDING,
                0.3 + 0.2 * count as f32,
            );
            for &other in &crowd[..i] {
                assert!(game.position(one).distance(game.position(other)) > 0.79);
            }
        }
        game.assert_all_match(&crowd);
    }
}

#[test]
fn one_that_starts_inside_scenery_ends_in_the_nearest_free_place() {
    let wall = (vec3(-0.5, 0.0, -5.0), vec3(0.5, 5.0, 5.0));
    let half_wall = |z: f32| (wall.0.with_z(0.0), wall.1.with_z(z));
    let cases = [
        (vec![], vec3(0.0, -0.9, 0.0), Vec3::ZERO),
        (vec![wall], Vec3::X * 0.2, Vec3::X * 0.91),
        (vec![wall], Vec3::X * -0.7, Vec3::X * -0.91),
        (
            vec![half_wall(5.0), half_wall(-5.0)],
            Vec3::X * 0.1,
            Vec3::X * 0.91,
        ),
        (
            vec![(wall.0, vec3(9.0, 0.5, 5.0))],
            Vec3::X * 4.0,
            vec3(4.0, 0.5, 0.0),
        ),
    ];
    for (boxes, start, end) in cases {
        let mut game = Game::in_level(move |app| {
            boxes
                .iter()
                .for_each(|&(from, to)| _ = add_box(app, from, to, ()));
        });
        let player = game.spawn_player(start, ());
        assert_near(game.position(player), end + Vec3::Y * STANDING, 0.02);
        game.assert_stands(player);

        game.jump(CLIENT, player);
        assert!(game.peak(1.0, player) > end.y + STANDING + 1.2);
    }
}

#[test]
fn one_that_starts_knee_deep_in_a_rising_lift_ends_on_top_of_it() {
    let mut game = Game::in_level(|_| {});
    let lift = spawn_slab(&mut game, Vec3::Y * 2.0, vec3(6.0, 1.0, 6.0), Vec3::Y * 0.2);
    game.run(1.0);
    let bot = game.spawn_walker(game.position(lift) + Vec3::Y * 0.15, ());
    game.run(0.2);
    assert_near(
        game.position(bot),
        game.position(lift) + Vec3::Y * (0.5 + STANDING),
        0.02,
    );
}

#[test]
fn at_the_foot_of_a_steep_slope_it_stays_on_the_ground_and_every_jump_counts() {
    for degrees in [50f32, 60.0, 75.0, 85.0] {
        let mut game = Game::in_level(move |app| {
            let rotation = Quat::from_rotation_z(degrees.to_radians());
            let centre = Vec3::X * 2.0 + rotation * vec3(0.0, -0.5, 0.0);
            add_block(
                app,
                vec3(20.0, 1.0, 40.0),
                Transform::from_translation(centre).with_rotation(rotation),
            );
        });
        let bot = game.spawn_walker(Vec3::ZERO, ());
        game.walk(SERVER, bot, vec3(1.0, 0.0, 0.1));
        for _ in 0..4 {
            game.watch(0.7, |game| {
                assert_eq!(game.mode(bot), MovementMode::Walking)
            });
            game.jump(SERVER, bot);
            let peak = game.peak(2.0, bot) - STANDING;
            assert!((1.2..1.5).contains(&peak), "{peak} at {degrees}°");
        }
    }
}

#[test]
fn a_floor_of_kilometres_is_as_level_as_a_small_one() {
    let mut game = Game::in_level(|app| {
        add_box(
            app,
            vec3(-2000.0, 0.0, -2000.0),
            vec3(2000.0, 1.0, 2000.0),
            (),
        );
    });
    let bot = game.spawn_walker(vec3(170.0, 1.0, -320.0), ());
    game.walk(SERVER, bot, vec3(0.6, 0.0, 0.8));
    game.run(1.0);
    game.take_trail(SERVER, bot);
    game.run(5.0);
    assert_even(
        &game.take_trail(SERVER, bot).stepped,
        vec3(0.06, 0.0, 0.08),
        0.01,
    );
}

#[test]
fn a_deck_cannot_carry_it_through_a_wall_on_any_peer() {
    let mut game = Game::in_level(|app| {
        add_box(app, vec3(3.0, 1.3, -5.0), vec3(3.1, 5.0, 5.0), ());
    });
    let watcher = game.join();
    let deck = spawn_slab(&mut game, Vec3::Y * 0.5, vec3(60.0, 1.0, 4.0), Vec3::ZERO);
    let player = game.spawn_player(Vec3::Y, ());
    game.actor_mut(SERVER, deck).insert(Glide(Vec3::X * 3.0));
    game.watch(5.0, |game| {
        for peer in [SERVER, CLIENT, watcher] {
            let x = game.mesh(peer, player).translation.x;
            assert!(x < 2.65, "{x} on {peer:?}");
        }
    });
    assert_near(game.position(player), vec3(2.59, 1.0 + STANDING, 0.0), 0.01);

    // Nor can one that starts when the player is already at the wall.
    for speed in [0.0, 3.0] {
        game.actor_mut(SERVER, deck).insert(Glide(Vec3::X * speed));
        game.run(2.0);
    }
    for peer in [CLIENT, watcher] {
        assert_near(
            game.mesh(peer, player).translation,
            game.position(player),
            0.01,
        );
    }
}

#[test]
fn nor_can_a_deck_that_reaches_the_wall_before_clients_hear_that_it_has_started() {
    for speed in [15.0, 30.0] {
        let mut game = Game::in_level(|app| {
            add_box(app, vec3(2.0, 1.3, -5.0), vec3(2.1, 5.0, 5.0), ());
        });
        let watcher = game.join();
        let deck = spawn_slab(&mut game, Vec3::Y * 0.5, vec3(90.0, 1.0, 4.0), Vec3::ZERO);
        let player = game.spawn_player(Vec3::Y, ());
        game.run(2.0);
        game.actor_mut(SERVER, deck).insert(Glide(Vec3::X * speed));
        game.watch(1.0, |game| {
            assert!(game.position(player).x < 1.6);
            for peer in [CLIENT, watcher] {
                let x = game.mesh(peer, player).translation.x;
                assert!(x < 1.65, "{x} on {peer:?} at {speed} m/s");
            }
        });
    }
}

#[test]
fn the_seams_of_a_steep_slope_give_no_foothold() {
    for degrees in [47f32, 50.0, 55.0] {
        let mut game = Game::in_level(move |app| {
            let heights = (0..21 * 21).map(|i: u16| f32::from(i / 21)).collect();
            let scale = vec3(10.0, degrees.to_radians().tan() / 2.0, 10.0);
            let slope = Collider::heightfield(heights, 21, 21, scale);
            app.world_mut()
                .spawn((slope, Transform::from_xyz(6.0, 0.0, 0.2)));
        });
        let bot = game.spawn_walker(Vec3::ZERO, ());
        game.walk(SERVER, bot, Vec3::X);
        for _ in 0..400 {
            game.jump(SERVER, bot);
            game.step();
            assert!(game.position(bot).y < STANDING + 1.5, "at {degrees}°");
        }
    }
}

#[test]
fn a_jump_on_a_train_lands_where_it_began_even_when_steered_there_and_back() {
    let mut game = Game::in_level(|_| {});
    let train = spawn_slab(&mut game, Vec3::Y * 0.5, vec3(8.0, 1.0, 20.0), Vec3::ZERO);
    let player = game.spawn_player(Vec3::Y, ());
    game.actor_mut(SERVER, train).insert(Glide(Vec3::X * 15.0));
    game.run(1.0);
    for steer in [Vec3::ZERO, Vec3::Z] {
        let astern = |game: &Game| game.position(train).x - game.position(player).x;
        let before = astern(&game);
        game.walk(CLIENT, player, steer);
        game.jump(CLIENT, player);
        assert!(game.peak(1.4, player) > 3.0);
        assert!((astern(&game) - before).abs() < 0.02, "{}", astern(&game));
    }
}

#[test]
fn a_press_crushes_it_where_it_is_and_it_is_free_once_the_press_withdraws() {
    let presses = [
        (vec3(-3.0, 1.5, 0.0), vec3(2.0, 3.0, 8.0), Vec3::X),
        (vec3(-3.0, 3.0, 0.0), vec3(7.0, 0.2, 8.0), Vec3::NEG_Y),
    ];
    for (at, size, way) in presses {
        let mut game = Game::in_level(|app| {
            add_box(app, vec3(0.5, 0.0, -9.0), vec3(0.55, 5.0, 9.0), ());
        });
        let player = game.spawn_player(Vec3::NEG_X * 0.5, ());
        let press = spawn_slab(&mut game, at, size, way);
        let stays = |game: &Game| {
            let at = game.position(player);
            assert!(
                (-0.6..0.11).contains(&at.x) && (at.y - STANDING).abs() < 0.03,
                "{at}"
            );
        };
        game.watch(2.45, stays);
        assert!(game.motion(SERVER, player).is_crushed());

        game.actor_mut(SERVER, press).insert(Glide(-way));
        game.watch(3.0, stays);
        game.assert_stands(player);
        game.assert_matches(player);
    }
}

/// Solid only from above.
#[derive(SystemParam)]
struct OneWay;

impl BevyPhysicsHooks for OneWay {
    fn modify_solver_contacts(&self, context: ContactModificationContextView) {
        context.raw.update_as_oneway_platform(Vec3::Y, 0.1);
    }
}

#[test]
fn it_jumps_up_through_a_one_way_platform_and_stands_on_it() {
    let mut game = Game::from_scratch(Link::TYPICAL, |app, _| {
        let rapier = RapierPhysicsPlugin::<OneWay>::default().in_fixed_schedule();
        app.add_plugins((RepliconPlugins, rapier, ActorPlugins))
            .add_replay_hooks::<OneWay>();
        add_props(app);
        let hooks = ActiveHooks::MODIFY_SOLVER_CONTACTS;
        add_box(app, vec3(-3.0, 2.0, -3.0), vec3(3.0, 2.2, 3.0), hooks);
    });
    game.join();
    let player = game.spawn_walker(
        Vec3::ZERO,
        Character {
            jump_speed: 8.0,
            ..default()
        },
    );
    game.possess(CLIENT, player);

    game.jump(CLIENT, player);
    game.run(3.0);

    assert_near(game.position(player), Vec3::Y * (2.2 + STANDING), 0.005);
    game.assert_matches(player);
}

#[test]
fn the_capsule_is_scaled_with_the_transform() {
    let mut game = Game::in_level(|app| {
        add_box(app, vec3(4.0, 0.0, -9.0), vec3(5.0, 9.0, 9.0), ());
    });
    let player = game.spawn_player(
        Vec3::ZERO,
        Transform::from_xyz(0.0, 2.0, 0.0).with_scale(Vec3::splat(2.0)),
    );
    game.walk(CLIENT, player, Vec3::X);
    game.run(2.0);
    assert_near(game.position(player), vec3(3.19, 1.82, 0.0), 0.005);
    game.assert_predicted();
}

#[test]
fn clients_have_it_within_five_millimetres_after_every_stop() {
    let mut game = Game::in_level(|_| {});
    let watcher = game.join();
    let player = game.spawn_player(Vec3::ZERO, ());
    for turn in 0..12 {
        let turn = turn as f32;
        game.walk(CLIENT, player, Quat::from_rotation_y(turn * 2.4) * Vec3::X);
        game.run(0.05 + 0.07 * turn);
        game.walk(CLIENT, player, Vec3::ZERO);
        game.run(2.0);
        game.assert_matches(player);
        game.assert_matches_on(watcher, player);
    }
}

#[test]
fn a_character_whose_rules_stop_on_a_stair_does_not_take_it_again() {
    let mut game = Game::in_level(|app| {
        add_box(app, vec3(2.0, 0.0, -4.0), vec3(30.0, 0.35, 4.0), ());
    });
    let bot = game.spawn_walker(Vec3::ZERO, ());
    game.walk(SERVER, bot, Vec3::X);
    game.run_until(3.0, "the stair", |game| {
        game.position(bot).y > STANDING + 0.05
    });
    game.actor_mut(SERVER, bot).insert(RigidBodyDisabled);
    game.run(1.5);
    for _ in 0..10 {
        game.edit::<Transform>(SERVER, bot, |own| own.translation.x += 0.001);
        game.step();
        assert_near(
            game.mesh(SERVER, bot).translation,
            game.position(bot),
            0.005,
        );
    }
}

#[test]
fn stairs_are_drawn_as_a_smooth_rise() {
    let mut game = Game::in_level(|app| {
        for stair in 1..=6u8 {
            let stair = f32::from(stair);
            add_box(
                app,
                vec3(1.0 + 1.5 * stair, 0.0, -4.0),
                vec3(30.0, 0.35 * stair, 4.0),
                (),
            );
        }
    });
    let player = game.spawn_player(Vec3::ZERO, ());
    game.take_trail(CLIENT, player);
    game.walk(CLIENT, player, Vec3::X);
    game.run(3.0);

    let trail = game.take_trail(CLIENT, player);
    let [stepped, drawn] = [trail.stepped, trail.drawn].map(|poses| {
        let rises = poses
            .windows(2)
            .map(|pair| pair[1].translation.y - pair[0].translation.y);
        rises.fold(0.0, f32::max)
    });
    assert!(drawn < 0.06 && drawn < stepped / 2.0, "{drawn} {stepped}");
    assert!((game.mesh(CLIENT, player).translation.y - 2.1 - STANDING).abs() < 0.005);
    game.assert_predicted();
}
