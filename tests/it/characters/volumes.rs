//! Sensors: water, ladders, and those that a game's rules and systems look for.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::prelude::*;
use serde::{Deserialize, Serialize};

use crate::support::*;

/// A player on a bank 4 m high, with water to half a metre below that from X = 2 to 14.
fn by_the_pool(water: Water) -> (Game, Entity) {
    let mut game = Game::in_level(move |app| {
        add_box(app, vec3(-9.0, 0.0, -40.0), vec3(2.0, 4.0, 40.0), ());
        add_box(app, vec3(14.0, 0.0, -40.0), vec3(30.0, 3.7, 40.0), ());
        add_box(app, vec3(2.0, 0.0, -40.0), vec3(14.0, 3.5, 40.0), water);
    });
    let player = game.spawn_player(Vec3::Y * 4.0, ());
    game.walk(CLIENT, player, Vec3::X);
    game.run(1.0);
    game.walk(CLIENT, player, Vec3::ZERO);
    game.run(4.0);
    (game, player)
}

#[test]
fn it_floats_dives_swims_across_and_jumps_out() {
    let (mut game, player) = by_the_pool(default());
    let joiner = game.join();
    assert_eq!(game.motion(joiner, player).mode, MovementMode::Swimming);
    game.assert_quiet_for(1.0, &[player]);

    game.walk(CLIENT, player, Vec3::NEG_Y);
    game.run(2.0);
    assert!(game.position(player).y < 1.0);
    game.walk(CLIENT, player, vec3(0.8, 0.6, 0.0));
    game.run(6.0);
    assert_near(game.position(player), vec3(13.59, 3.135, 0.0), 0.025);

    game.jump(CLIENT, player);
    game.run(1.5);
    assert_eq!(game.mode(player), MovementMode::Walking);
    assert!(game.position(player).x > 15.0);
    game.assert_predicted();
}

#[test]
fn a_current_carries_a_swimmer() {
    let (game, player) = by_the_pool(Water::flowing(Vec3::Z * 2.0));
    assert_near(game.motion(SERVER, player).velocity, Vec3::Z * 2.0, 0.05);
    game.assert_predicted();
}

fn at_the_ladder() -> (Game, Entity) {
    let mut game = Game::in_level(|app| {
        add_box(app, vec3(-3.0, 0.0, -30.0), vec3(3.0, 5.0, -2.0), ());
        add_box(
            app,
            vec3(-0.5, 0.0, -2.0),
            vec3(0.5, 5.0, -1.8),
            Ladder::default(),
        );
    });
    let player = game.spawn_player(Vec3::ZERO, ());
    game.walk(CLIENT, player, Vec3::NEG_Z);
    game.run(1.5);
    game.walk(CLIENT, player, Vec3::ZERO);
    game.run(1.5);
    assert_eq!(game.mode(player), MovementMode::Climbing);
    assert!(game.position(player).y > 3.0);
    (game, player)
}

#[test]
fn it_climbs_a_ladder_rests_on_it_and_walks_off_either_end() {
    for (way, height) in [(Vec3::NEG_Z, 5.0), (Vec3::Z, 0.0)] {
        let (mut game, player) = at_the_ladder();
        game.assert_quiet_for(1.0, &[player]);
        game.walk(CLIENT, player, way);
        game.run(3.0);
        assert_eq!(game.mode(player), MovementMode::Walking);
        assert!((game.position(player).y - height - STANDING).abs() < 0.005);
        game.assert_predicted();
    }
}

#[test]
fn a_jump_takes_it_off_a_ladder() {
    let (mut game, player) = at_the_ladder();
    game.jump(CLIENT, player);
    game.run(3.0);
    game.assert_stands(player);
    assert!(game.position(player).z > 1.0);
    game.assert_predicted();
}

#[derive(Component)]
struct Pad;

/// Is launched by pads, and counts its steps on them.
#[derive(Component, Serialize, Deserialize, Default, Debug, PartialEq)]
struct Bouncing {
    entered: u8,
    inside: u8,
    left: u8,
}

impl MovementRules for Bouncing {
    type Input = CharacterInput;

    fn step(&mut self, _: &CharacterInput, context: &mut MoveContext) {
        let world = context.world();
        let is_pad = |volume| world.get::<Pad>(volume).is_some();
        if context.entered().any(is_pad) {
            self.entered += 1;
            context.motion.launch(Vec3::Y * 10.0);
        }
        self.inside += u8::from(context.volumes().any(is_pad));
        self.left += u8::from(context.left().any(is_pad));
        let below = context.cast_ray(context.body.position, Dir3::NEG_Y, 20.0);
        assert!(!below.is_some_and(|hit| is_pad(hit.entity)));
        context.walk();
    }
}

#[test]
fn a_jump_pad_is_predicted_even_through_replays() {
    let mut game = Game::in_level(|app| {
        app.add_movement_rules::<Bouncing>();
        add_box(
            app,
            vec3(3.0, 0.0, -1.0),
            vec3(5.0, 0.5, 1.0),
            (Sensor, Pad),
        );
    });
    let player = game.spawn_player(Vec3::ZERO, Bouncing::default());
    game.walk(CLIENT, player, Vec3::X);
    // A state that the owner cannot foresee makes it replay on every snapshot.
    for _ in 0..60 {
        game.edit::<Bouncing>(SERVER, player, |state| state.inside ^= 64);
        game.step();
    }
    assert!(game.peak(3.0, player) > 5.5);

    let counts = game.get::<Bouncing>(SERVER, player);
    assert_eq!(
        *counts,
        Bouncing {
            entered: 1,
            inside: 3,
            left: 1
        }
    );
    assert_eq!(game.get::<Bouncing>(CLIENT, player), counts);
    game.assert_predicted();
}

#[test]
fn it_sets_off_a_fixed_sensor() {
    #[derive(Resource, Default)]
    struct Started(Vec<bool>);

    let mut game = Game::in_level(|app| {
        add_box(
            app,
            vec3(3.0, 0.0, -1.0),
            vec3(5.0, 2.0, 1.0),
            (Sensor, ActiveEvents::COLLISION_EVENTS),
        );
        let log = |mut events: MessageReader<CollisionEvent>, mut log: ResMut<Started>| {
            log.0.extend(
                events
                    .read()
                    .map(|event| matches!(event, CollisionEvent::Started(..))),
            );
        };
        app.init_resource::<Started>().add_systems(Last, log);
    });
    let player = game.spawn_player(Vec3::ZERO, ());
    game.walk(CLIENT, player, Vec3::X);
    game.run(2.0);
    for peer in [SERVER, CLIENT] {
        assert_eq!(game.world(peer).resource::<Started>().0, [true, false]);
    }
}
