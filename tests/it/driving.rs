//! Rigid bodies that players drive.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer},
};
use serde::{Deserialize, Serialize};

use crate::support::*;

under_each_correction!(
    a_sleeping_vehicle_moves_on_the_step_after_its_driver_says,
    a_driver_has_the_vehicle_where_the_server_will,
    extra_state_is_predicted_and_spent_once,
    a_moving_vehicle_is_handed_on_and_then_left_to_nobody,
);

/// Metres a second squared.
const THRUST: f32 = 10.0;

#[derive(Component, Serialize, Deserialize, Clone, Default)]
struct Pedals {
    throttle: f32,
    hop: bool,
}

impl ActorInput for Pedals {
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        [&mut self.hop]
    }
}

/// Drives along X against drag, at up to 5 m/s, and can hop a few times.
#[derive(Component, Serialize, Deserialize, Debug, PartialEq)]
struct Sledge {
    hops: u8,
}

impl MovementRules for Sledge {
    type Input = Pedals;

    fn step(&mut self, pedals: &Pedals, context: &mut MoveContext) {
        if pedals.throttle != 0.0 {
            let push = THRUST * pedals.throttle - 2.0 * context.body.linear_velocity.x;
            context.apply_force(Vec3::X * push * context.mass());
        }
        if pedals.hop && self.hops > 0 {
            self.hops -= 1;
            context.apply_impulse(Vec3::Y * 4.0 * context.mass());
        }
    }
}

/// A game in which the first client has a sledge that sleeps at the origin.
fn game_with_sledge(link: Link, correction: Correction) -> (Game, Entity) {
    let mut game = Game::comparing(link, move |app, _| {
        let polish = |add: On<Add, Sledge>, mut commands: Commands| {
            commands.entity(add.entity).insert(Friction {
                coefficient: 0.05,
                combine_rule: CoefficientCombineRule::Min,
            });
        };
        app.insert_resource(correction)
            .add_movement_rules::<Sledge>()
            .add_observer(polish);
    });
    let sledge = game.spawn_with(Prop::Crate, Vec3::Y * 0.5, Sledge { hops: 2 });
    hand_to(&mut game, sledge, 0);
    game.settle(&[sledge]);
    game.run(1.0);
    (game, sledge)
}

fn hand_to(game: &mut Game, actor: Entity, client: usize) {
    let driver = ControlledBy(ClientId::Client(game.client_entity(client)));
    game.actor_mut(SERVER, actor).insert(driver);
}

fn press(game: &mut Game, peer: Peer, actor: Entity, edit: impl FnOnce(&mut Pedals)) {
    edit(&mut game.actor_mut(peer, actor).get_mut().unwrap());
}

#[track_caller]
fn assert_never_goes_back(trail: &[Transform]) {
    for (step, pair) in trail.windows(2).enumerate() {
        let moved = pair[1].translation.x - pair[0].translation.x;
        assert!(moved > -0.003, "step {step} went back by {moved}");
    }
}

fn a_sleeping_vehicle_moves_on_the_step_after_its_driver_says(correction: Correction) {
    let (mut game, sledge) = game_with_sledge(SLOW, correction);
    assert!(game.is_asleep(CLIENT, sledge));
    let start = game.get::<Transform>(CLIENT, sledge).translation.x;
    game.take_trail(CLIENT, sledge);

    press(&mut game, CLIENT, sledge, |pedals| pedals.throttle = 1.0);
    game.run(1.5);

    let stepped = game.take_trail(CLIENT, sledge).stepped;
    assert!(stepped[0].translation.x > start + 0.001);
    assert_never_goes_back(&stepped);
    assert!(game.position(sledge).x > 3.0);
}

fn a_driver_has_the_vehicle_where_the_server_will(correction: Correction) {
    let (mut game, sledge) = game_with_sledge(Link::TYPICAL, correction);

    for throttle in [1.0, -1.0, 0.0, 0.5] {
        press(&mut game, CLIENT, sledge, |pedals| {
            pedals.throttle = throttle
        });
        game.assert_tracks(CLIENT, sledge, 1.0, 0.03);
    }
}

fn extra_state_is_predicted_and_spent_once(correction: Correction) {
    let (mut game, sledge) = game_with_sledge(Link::TYPICAL, correction);
    let hops = |game: &Game, peer| game.get::<Sledge>(peer, sledge).hops;

    press(&mut game, CLIENT, sledge, |pedals| pedals.hop = true);
    game.run(0.035);
    assert_eq!((hops(&game, CLIENT), hops(&game, SERVER)), (1, 2));
    for _ in 0..90 {
        game.step();
        assert_eq!(hops(&game, CLIENT), 1);
    }
    assert_eq!(hops(&game, SERVER), 1);

    // The server has the last word, even on a vehicle that sleeps.
    game.settle(&[sledge]);
    game.actor_mut(SERVER, sledge).insert(Sledge { hops: 5 });
    game.run(0.5);
    assert_eq!(hops(&game, CLIENT), 5);
}

#[test]
fn a_hop_that_the_server_refuses_is_taken_back() {
    let (mut game, sledge) = game_with_sledge(SLOW, Correction::Predict);

    game.actor_mut(SERVER, sledge).insert(Sledge { hops: 0 });
    press(&mut game, CLIENT, sledge, |pedals| pedals.hop = true);
    game.run(1.5);

    let stepped = game.take_trail(CLIENT, sledge).stepped;
    assert!(stepped.iter().any(|at| at.translation.y > 0.6));
    assert_eq!(*game.get::<Sledge>(CLIENT, sledge), Sledge { hops: 0 });
    game.assert_matches(sledge);
}

#[test]
fn another_client_predicts_a_vehicle_from_its_last_input() {
    let (mut game, sledge) = game_with_sledge(SLOW, Correction::Predict);
    let onlooker = game.join();

    press(&mut game, CLIENT, sledge, |pedals| pedals.throttle = 1.0);
    game.run(0.45);

    assert_eq!(game.get::<Pedals>(onlooker, sledge).throttle, 1.0);
    assert!(!game.actor(onlooker, sledge).contains::<LocallyControlled>());
    // Without the input, it would be 4 cm short while it gathers speed.
    game.assert_tracks(onlooker, sledge, 1.5, 0.02);
}

#[test]
fn what_a_vehicle_hits_moves_at_once_and_is_not_pulled_back() {
    let (mut game, sledge) = game_with_sledge(SLOW, Correction::Predict);
    let ball = game.spawn(Prop::Ball, vec3(4.0, 0.5, 0.0));
    game.settle(&[ball]);
    game.take_trail(CLIENT, sledge);
    game.take_trail(CLIENT, ball);

    press(&mut game, CLIENT, sledge, |pedals| pedals.throttle = 1.0);
    game.assert_tracks(CLIENT, ball, 2.0, 0.1);

    let [sledge, ball] = [sledge, ball].map(|actor| game.take_trail(CLIENT, actor).stepped);
    let touch = sledge.iter().position(|at| at.translation.x > 3.0).unwrap();
    assert!(ball[touch + 1].translation.x > 4.01);
    assert_never_goes_back(&ball);
}

fn a_moving_vehicle_is_handed_on_and_then_left_to_nobody(correction: Correction) {
    let (mut game, sledge) = game_with_sledge(Link::TYPICAL, correction);
    let second = game.join();
    let drives = |game: &Game, peer| game.actor(peer, sledge).contains::<LocallyControlled>();
    press(&mut game, CLIENT, sledge, |pedals| pedals.throttle = 1.0);
    game.run(2.0);
    for peer in [SERVER, CLIENT, second] {
        game.take_trail(peer, sledge);
    }

    hand_to(&mut game, sledge, 1);
    game.run_until(0.5, "the second player drives", |game| drives(game, second));
    press(&mut game, second, sledge, |pedals| pedals.throttle = 1.0);
    game.run(2.0);
    assert!(!drives(&game, CLIENT));
    // It goes at 4.7 m/s, which is 8 cm a frame.
    let drawn = game.take_trail(second, sledge).drawn;
    assert_no_jump(&drawn, 0.2);
    assert_never_goes_back(&drawn);

    game.disconnect(1);
    game.run(1.0);

    assert!(!game.actor(SERVER, sledge).contains::<ControlledBy>());
    assert_eq!(game.get::<Pedals>(SERVER, sledge).throttle, 0.0);
    assert_even(
        &game.take_trail(SERVER, sledge).stepped,
        Vec3::X * 4.5 / 60.0,
        0.1,
    );
    let drawn = game.take_trail(CLIENT, sledge).drawn;
    assert_no_jump(&drawn, 0.2);
    assert_never_goes_back(&drawn);
}
