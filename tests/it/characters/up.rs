//! Characters whose up is not Y.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::prelude::*;
use serde::{Deserialize, Serialize};

use crate::support::*;

const CENTRE: Vec3 = vec3(0.0, 30.0, 0.0);

/// Gravity towards [`CENTRE`], or away from it if negative.
#[derive(Component, Serialize, Deserialize)]
struct Radial(f32);

impl MovementRules for Radial {
    type Input = CharacterInput;

    fn step(&mut self, _: &CharacterInput, context: &mut MoveContext) {
        context.gravity = (CENTRE - context.body.position).normalize() * self.0;
        context.walk();
    }
}

/// Walks a whole lap about Z, always on the ground and upright on every peer.
fn assert_laps(game: &mut Game, player: Entity, radius: f32, up_sign: f32) {
    let watcher = game.join();
    let outward = |game: &Game, peer| (game.capsule(peer, player) - CENTRE).normalize();
    let mut angle = 0.0;
    for _ in 0..600 {
        let before = outward(game, SERVER);
        game.walk(CLIENT, player, Vec3::Z.cross(outward(game, CLIENT)));
        game.step();
        angle += before.cross(outward(game, SERVER)).z;
        assert_eq!(game.mode(player), MovementMode::Walking);
        assert!((game.position(player).distance(CENTRE) - radius).abs() < 0.04);
        for peer in [SERVER, CLIENT, watcher] {
            let drawn = game.mesh(peer, player);
            let up = (drawn.translation - CENTRE).normalize() * up_sign;
            assert_near(*drawn.up(), up, 0.08);
        }
    }
    assert!(angle > 6.3, "{angle}");

    game.walk(CLIENT, player, Vec3::ZERO);
    game.run(1.0);
    game.jump(CLIENT, player);
    game.run(0.6);
    let height = (game.position(player).distance(CENTRE) - radius) * up_sign;
    assert!(height > 1.2, "{height}");
    game.run(2.0);
    game.assert_stands(player);
}

#[test]
fn it_walks_round_a_planet() {
    let mut game = Game::in_level(|app| {
        app.add_movement_rules::<Radial>();
        app.world_mut()
            .spawn((Collider::ball(6.0), Transform::from_translation(CENTRE)));
    });
    let player = game.spawn_player(CENTRE + Vec3::Y * 6.0, Radial(9.81));
    assert_laps(&mut game, player, 6.0 + STANDING, 1.0);
    game.assert_predicted();
    game.assert_quiet_for(1.0, &[player]);
    game.assert_all_match(&[player]);
}

#[test]
fn it_walks_round_the_inside_of_a_turning_ring() {
    #[derive(Component, Serialize, Deserialize)]
    struct Ring;

    let mut game = Game::in_level(|app| {
        let build = |add: On<Add, Ring>, mut commands: Commands| {
            let planks = (0..64u8).map(|plank| {
                let turn = Quat::from_rotation_z(f32::from(plank) * std::f32::consts::TAU / 64.0);
                (turn * Vec3::Y * 8.5, turn, Collider::cuboid(0.5, 0.5, 3.0))
            });
            let body = (
                RigidBody::KinematicVelocityBased,
                Collider::compound(planks.collect()),
            );
            commands.entity(add.entity).insert(body);
        };
        bevy_replicon::prelude::AppRuleExt::replicate::<Ring>(app)
            .add_observer(build)
            .add_movement_rules::<Radial>();
    });
    game.spawn_with(
        Prop::Marker,
        CENTRE,
        (Ring, Velocity::angular(Vec3::Z * 0.1)),
    );
    let player = game.spawn_player(CENTRE - Vec3::Y * 8.0, Radial(-9.81));
    assert_laps(&mut game, player, 8.0 - STANDING, -1.0);
}

#[test]
fn up_follows_the_worlds_gravity_unless_the_game_sets_it() {
    for is_chosen in [false, true] {
        let mut game = Game::in_level(|app| {
            add_box(app, vec3(-4.0, 0.0, -20.0), vec3(-3.0, 40.0, 20.0), ());
        });
        let abilities = CharacterAbilities::with(|can| can.up = is_chosen.then_some(Dir3::X));
        for peer in [SERVER, CLIENT].into_iter().filter(|_| !is_chosen) {
            let world = game.app(peer).world_mut();
            let mut physics = world.query::<&mut RapierConfiguration>();
            physics.single_mut(world).unwrap().gravity = Vec3::NEG_X * 9.81;
        }
        let player = game.spawn_player(Vec3::Y * 3.0, abilities);
        game.walk(CLIENT, player, Vec3::Y);
        game.run(1.0);
        game.walk(CLIENT, player, Vec3::ZERO);
        game.run(2.0);

        assert_near(
            game.position(player),
            vec3(STANDING - 3.0, 9.0 + STANDING, 0.0),
            0.11,
        );
        assert_near(*game.mesh(CLIENT, player).up(), Vec3::X, 0.01);
        game.assert_stands(player);
        game.assert_predicted();
    }
}
