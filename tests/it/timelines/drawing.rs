//! What a player sees of others: rivals in a race, turns, landings, kicks and the first frames after joining.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};
use serde::{Deserialize, Serialize};

use super::{FAR, FRIEND, playing};
use crate::support::*;

#[derive(Component, Serialize, Deserialize, Clone, Default)]
struct Thrust(Vec3);

impl ActorInput for Thrust {}

#[derive(Component, Serialize, Deserialize)]
struct Rocket;

impl MovementRules for Rocket {
    type Input = Thrust;

    fn step(&mut self, thrust: &Thrust, context: &mut MoveContext) {
        context.apply_force(thrust.0 * context.mass());
    }
}

#[test]
fn a_fast_rival_is_on_the_players_tick_while_it_is_steady_and_late_while_it_swerves() {
    let (mut game, player) = playing(Link::TYPICAL, |app| _ = app.add_movement_rules::<Rocket>());
    game.join();
    let rival = game.spawn_with(Prop::Balloon, vec3(-100.0, 5.0, 20.0), Rocket);
    game.possess(FRIEND, rival);
    game.edit::<Thrust>(FRIEND, rival, |thrust| thrust.0 = Vec3::X * 10.0);
    game.run(2.0);
    game.edit::<Thrust>(FRIEND, rival, |thrust| thrust.0 = Vec3::ZERO);
    game.run(4.0);
    assert_eq!(game.ticks_late(rival), game.ticks_late(player));

    for side in [1.0, -1.0].repeat(6) {
        game.edit::<Thrust>(FRIEND, rival, |thrust| thrust.0 = Vec3::Z * 80.0 * side);
        game.run(0.2);
    }
    assert!(game.ticks_late(rival) > game.ticks_late(player) + 3.0);
}

#[test]
fn a_player_who_runs_straight_is_still_drawn_late() {
    let (mut game, _) = playing(Link::TYPICAL, |_| {});
    let friend = game.spawn_friend(FAR, ());
    game.walk(FRIEND, friend, Vec3::X);
    game.run(8.0);
    assert!(game.ticks_late(friend) > 1.0);
}

#[test]
fn a_character_turns_evenly_under_each_correction_whatever_turns_it() {
    const STEP: f32 = 0.015;
    for correction in [
        Correction::Auto,
        Correction::Predict,
        Correction::Interpolate,
    ] {
        for (ground, by_view) in [(FAR, true), (Vec3::X * 1.5, true), (FAR, false)] {
            let (mut game, _) = playing(Link::TYPICAL, move |app| {
                _ = app.insert_resource(correction)
            });
            let turn_speed = if by_view { 0.0 } else { 10.0 };
            let bot = game.spawn_walker(
                ground,
                Character {
                    turn_speed,
                    ..default()
                },
            );
            for yaw in (0..240).map(|frame| frame as f32 * STEP) {
                match by_view {
                    true => game.edit::<CharacterInput>(SERVER, bot, |input| input.yaw = yaw),
                    false => game.edit::<Transform>(SERVER, bot, |own| {
                        own.rotation = Quat::from_rotation_y(yaw)
                    }),
                }
                game.step();
            }
            let trail = game.take_trail(CLIENT, bot).drawn;
            let turn = |pair: &[Transform]| {
                (pair[0].rotation.inverse() * pair[1].rotation)
                    .to_scaled_axis()
                    .y
            };
            let errors = trail[trail.len() - 181..]
                .windows(2)
                .map(|pair| (turn(pair) / STEP - 1.0).abs());
            let mean = errors.sum::<f32>() / 180.0;
            assert!(mean < 0.05, "{correction:?}, {ground}, {by_view}: {mean}");
        }
    }
}

#[test]
fn a_character_that_the_game_moves_is_drawn_evenly_with_its_velocity_and_can_walk_again() {
    for ground in [FAR, vec3(-6.0, 0.0, 1.5)] {
        let (mut game, _) = playing(Link::TYPICAL, |_| {});
        let agent = game.spawn_walker(ground, Glide(Vec3::X * 3.0));
        game.run(0.5);
        game.take_trail(CLIENT, agent);
        game.watch(2.0, |game| {
            for peer in [SERVER, CLIENT] {
                assert_near(
                    game.get::<DrawnValue<CharacterMotion>>(peer, agent)
                        .velocity,
                    Vec3::X * 3.0,
                    0.7,
                );
            }
        });
        assert_even(&game.take_trail(CLIENT, agent).drawn, Vec3::X * 0.05, 0.25);

        game.actor_mut(SERVER, agent).remove::<Glide>();
        game.walk(SERVER, agent, Vec3::Z);
        game.run(1.0);
        game.walk(SERVER, agent, Vec3::ZERO);
        game.run(2.0);
        game.assert_matches(agent);
    }
}

#[test]
fn each_landing_of_another_player_is_told_once_as_it_is_drawn() {
    #[derive(Resource, Default)]
    struct Heights(Vec<f32>);

    for (link, ground) in [
        (Link::TYPICAL, Vec3::X * 1.5),
        (Link::BAD, Vec3::X * 1.5),
        (Link::BAD, FAR),
    ] {
        let (mut game, _) = playing(link, |app| {
            app.init_resource::<Heights>().add_observer(
                |landed: On<CharacterLanded>,
                 poses: Query<&DrawnPose>,
                 mut heights: ResMut<Heights>| {
                    heights
                        .0
                        .push(poses.get(landed.entity).unwrap().translation.y - STANDING);
                },
            );
        });
        let friend = game.spawn_friend(ground, CharacterEvents);
        game.client(0).insert_resource(Heights::default());
        for count in 1..=6 {
            game.jump(FRIEND, friend);
            game.run_until(1.0, "it jumps", |game| {
                game.mesh(CLIENT, friend).translation.y > STANDING + 0.5
            });
            game.run_until(2.0, "it lands", |game| {
                game.mesh(CLIENT, friend).translation.y < STANDING + 0.01
            });
            game.run(0.05);
            assert_eq!(
                game.world(CLIENT).resource::<Heights>().0.len(),
                count,
                "{ground}"
            );
            game.run(1.0);
        }
        let heights = &game.world(CLIENT).resource::<Heights>().0;
        assert!(
            heights.len() == 6 && heights.iter().all(|&height| height < 0.2),
            "{heights:?}"
        );
    }
}

#[test]
fn a_ball_that_is_kicked_beside_a_running_player_catches_up_without_a_leap() {
    for (link, aside) in [
        (Link::TYPICAL, 1.2),
        (Link::TYPICAL, 2.5),
        (Link::BAD, 1.2),
        (Link::BAD, 2.5),
    ] {
        let (mut game, player) = playing(link, |_| {});
        let ball = game.spawn_with(Prop::Ball, vec3(8.0, 0.5, aside), Velocity::zero());
        game.run(2.0);
        game.walk(CLIENT, player, Vec3::X);
        game.run_until(3.0, "the player is near", |game| {
            game.position(player).x > 6.0
        });
        game.take_trail(CLIENT, ball);
        game.shove(SERVER, ball, vec3(8.0, 0.0, 0.5));
        game.run(1.0);
        // It truly moves 13 cm in a frame.
        assert_no_jump(&game.take_trail(CLIENT, ball).drawn, 0.27);
    }
}

#[test]
fn a_joiner_never_draws_a_moving_actor_far_from_its_place() {
    for correction in [
        Correction::Auto,
        Correction::Steer,
        Correction::Interpolate,
        Correction::Predict,
    ] {
        let mut game = Game::unjoined(Link::BAD, correction);
        let velocity = Vec3::X * 5.0;
        let actors = [
            game.spawn_with(
                Prop::Balloon,
                vec3(-40.0, 3.0, 0.0),
                Velocity::linear(velocity),
            ),
            game.spawn_with(Prop::Paddle, vec3(-40.0, 6.0, 0.0), Glide(velocity)),
        ];
        game.run(8.0);
        game.add_client();
        let mut seen = 0;
        game.watch(2.0, |game| {
            let has_arrived = |&actor: &Entity| game.find(CLIENT, actor).is_some();
            for actor in actors.into_iter().filter(has_arrived) {
                let mesh = game.mesh(CLIENT, actor);
                if mesh.scale.x > 0.5 {
                    assert_near(mesh.translation, game.position(actor), 2.5);
                    seen += 1;
                }
            }
        });
        assert!(seen > 120);
    }
}

#[test]
fn a_mesh_is_smoothed_at_any_depth_below_its_actor() {
    let (mut game, _) = playing(Link::TYPICAL, |_| {});
    // This keeps the bot's body at the present, and so away from its mesh.
    let bot = game.spawn_walker(FAR, CharacterEvents);
    let copy = game.actor(CLIENT, bot).id();
    let world = game.client(0).world_mut();
    let node = Transform::from_xyz(0.0, 1.0, 0.0)
        .with_rotation(Quat::from_rotation_z(0.7))
        .with_scale(Vec3::splat(2.0));
    let (model, local) = (
        world.spawn((node, ChildOf(copy))).id(),
        Transform::from_xyz(0.5, 0.0, 0.0),
    );
    let deep = world.spawn((SmoothedMesh, local, ChildOf(model))).id();
    // A mesh below another moves with that, and not twice.
    let inner = world.spawn((SmoothedMesh, ChildOf(deep))).id();
    game.walk(SERVER, bot, Vec3::X);
    game.watch(1.0, |game| {
        for mesh in [deep, inner] {
            let drawn = game.world(CLIENT).get::<GlobalTransform>(mesh).unwrap();
            assert_same_pose(
                drawn.compute_transform(),
                game.mesh(CLIENT, bot) * node * local,
            );
        }
    });
    assert!(
        game.mesh(CLIENT, bot)
            .translation
            .distance(game.get::<Transform>(CLIENT, bot).translation)
            > 0.3
    );
}

#[test]
fn a_jump_near_a_pause_is_told_once() {
    #[derive(Resource, Default)]
    struct Jumps(u32);

    let (mut game, player) = playing(Link::TYPICAL, |app| {
        app.init_resource::<Jumps>()
            .add_observer(|_: On<CharacterJumped>, mut jumps: ResMut<Jumps>| jumps.0 += 1);
    });
    game.actor_mut(SERVER, player).insert(CharacterEvents);
    game.run(1.0);
    for (count, begins) in (1..).zip([-30, -8, -4, 0, 4]) {
        for frame in -30..150 {
            let mut time = game.server().world_mut().resource_mut::<Time<Virtual>>();
            match (begins..begins + 60).contains(&frame) {
                true => time.pause(),
                false => time.unpause(),
            }
            if frame == 0 {
                game.jump(CLIENT, player);
            }
            game.step();
        }
        let told = [SERVER, CLIENT].map(|peer| game.world(peer).resource::<Jumps>().0);
        assert_eq!(told, [count; 2], "{begins}");
    }
}
