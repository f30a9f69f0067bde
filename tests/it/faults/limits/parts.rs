//! How many handles, wheels and colliders one actor may have.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::grab::{Grab, GrabInput, GrabPlugin, Grabbable, Grip};
use bevy_replicon_actors::vehicle::{Vehicle, VehicleWheel};
use bevy_replicon_actors::{prelude::*, testing::Link};
use serde::{Deserialize, Serialize};

use crate::support::{CLIENT, Game, Prop, SERVER};

/// The handle by which a player at the origin takes a weightless load that is this far ahead.
fn take(handles: Vec<Vec3>, metres: f32) -> (Game, Option<usize>) {
    let mut game = Game::with(Link::TYPICAL, |app, _| _ = app.add_plugins(GrabPlugin));
    let at = vec3(0.0, 1.3, -metres);
    game.spawn_with(Prop::Balloon, at, Grabbable::by_handles(handles));
    let player = game.spawn_walker(Vec3::ZERO, Grab::default());
    game.possess(CLIENT, player);
    game.edit::<GrabInput>(CLIENT, player, |hands| hands.take = true);
    game.run(0.5);

    let [handle, predicted] = [SERVER, CLIENT].map(|peer| game.get::<Grip>(peer, player).handle());
    assert_eq!(handle, predicted);
    (game, handle)
}

#[test]
fn the_255th_handle_can_be_taken_and_the_next_cannot() {
    for (count, expected, messages) in [(255, Some(254), &[][..]), (256, None, &["255 handles"])] {
        // Only the last is within reach.
        let mut handles = vec![Vec3::NEG_Z * 4.9; count - 1];
        handles.push(Vec3::Z * 0.5);

        let (game, handle) = take(handles, 2.0);

        assert_eq!(handle, expected);
        game.assert_messages(SERVER, messages);
    }
}

#[test]
fn a_handle_at_five_metres_can_be_taken_and_a_further_one_cannot() {
    for (metres, expected, messages) in [(5.0, Some(1), &[][..]), (5.01, None, &["5 m"])] {
        let (game, handle) = take(vec![Vec3::NEG_Z * 4.0, Vec3::Z * metres], 6.5);

        assert_eq!(handle, expected);
        game.assert_messages(SERVER, messages);
    }
}

#[test]
fn a_vehicle_drives_on_32_wheels_and_not_on_33() {
    #[derive(Component, Serialize, Deserialize, Clone, Default)]
    struct Pedal;
    impl ActorInput for Pedal {}

    #[derive(Component, Serialize, Deserialize)]
    struct Lorry;
    impl MovementRules for Lorry {
        type Input = Pedal;

        fn step(&mut self, _: &Pedal, context: &mut MoveContext) {
            context.drive(1.0, 0.0);
        }
    }

    for (count, messages) in [(32u8, &[][..]), (33, &["`wheels`"])] {
        let mut game = Game::with(Link::TYPICAL, |app, _| {
            app.add_movement_rules::<Lorry>();
        });
        let mut vehicle = Vehicle::car(1.6, 3.0);
        let at = |i: u8| vec3(f32::from(i % 2) - 0.5, 0.0, f32::from(i / 2) * 0.1 - 0.75);
        vehicle.wheels = Vec::from_iter((0..count).map(|i| VehicleWheel::new(at(i), 0.0)));
        let lorry = game.spawn_with(Prop::Crate, Vec3::Y * 0.65, (Lorry, vehicle));
        game.run(2.0);

        assert_eq!(game.position(lorry).z < -5.0, count == 32);
        game.assert_messages(SERVER, messages);
    }
}

#[test]
fn the_512th_child_collider_is_switched_off_on_clients_and_the_next_is_not() {
    let mut game = Game::new(Link::TYPICAL);
    let actor = game.spawn(Prop::Paddle, Vec3::Y * 5.0);
    game.run(0.5);
    let [parts, _] = [SERVER, CLIENT].map(|peer| {
        let parent = game.actor(peer, actor).id();
        let world = game.app(peer).world_mut();
        let place = |number| Transform::from_xyz(number as f32, 0.0, 0.0);
        let part = |number| (Collider::ball(0.1), place(number), ChildOf(parent));
        Vec::from_iter((0..513).map(|number| world.spawn(part(number)).id()))
    });

    for (count, messages) in [(512, &[][..]), (513, &["more than 512"])] {
        for &part in &parts[..count] {
            game.actor_mut(SERVER, part).insert(ColliderDisabled);
        }
        game.run(1.0);

        assert_eq!(game.count::<ColliderDisabled>(CLIENT), 512);
        game.assert_messages(SERVER, messages);
    }
}
