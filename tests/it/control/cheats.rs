//! Clients that do not play by the rules.

use std::{cell::RefCell, rc::Rc};

use bevy_replicon_actors::testing::Direction;

use super::*;

/// Runs on, and asserts that the server never moves the character faster than its settings allow.
#[track_caller]
fn run_within_the_rules(game: &mut Game, player: Entity, duration: f32) {
    game.take_trail(SERVER, player);
    game.run(duration);
    for pair in game.take_trail(SERVER, player).stepped.windows(2) {
        let stride = (pair[1].translation - pair[0].translation).xz().length();
        assert!(stride <= 0.1001, "a stride of {stride}");
    }
}

#[test]
fn a_fast_clock_and_a_long_stick_gain_nothing() {
    let (mut game, player) = playing(Link::TYPICAL);
    game.set_clock_speed(CLIENT, 1.5);
    game.walk(CLIENT, player, vec3(50.0, 50.0, 50.0));
    run_within_the_rules(&mut game, player, 10.0);
    let at = game.position(player);
    assert!(at.x > 10.0 && at.y < STANDING + 0.01, "{at}");
}

#[test]
fn inputs_for_the_actor_of_another_player_are_ignored() {
    let (mut game, victim) = playing(Link::TYPICAL);
    let cheat = game.join();
    game.run(1.0);
    game.actor_mut(cheat, victim).insert(LocallyControlled);
    game.walk(cheat, victim, Vec3::X);
    let (before, sent) = (game.position(victim), game.upstream(1));
    for _ in 0..120 {
        game.jump(cheat, victim);
        game.step();
    }
    assert!(
        (game.upstream(1) - sent).bytes > 120 * 55,
        "the cheat sent inputs"
    );
    assert_eq!(game.position(victim), before);
}

#[test]
fn invalid_input_never_reaches_the_game() {
    let spoilers: [fn(&mut Orders); 3] = [
        |orders| orders.throttle = f32::NEG_INFINITY,
        |orders| orders.throttle = 2.0,
        |orders| orders.chat = "a".repeat(5000),
    ];
    for spoil in spoilers {
        let (mut game, player) = playing(Link::TYPICAL);
        game.edit::<Orders>(CLIENT, player, spoil);
        game.walk(CLIENT, player, Vec3::NAN);
        game.run(1.0);
        let orders = game.get::<Orders>(SERVER, player);
        assert!(orders.throttle == 0.0 && orders.chat.is_empty());
        assert_near(game.position(player), Vec3::Y * STANDING, 0.005);
        game.assert_matches(player);
    }
}

#[test]
fn damaged_inputs_are_checked_by_the_server() {
    let (mut game, player) = playing(Link::TYPICAL);
    game.actor_mut(SERVER, player).remove::<Dash>();
    let seen = Rc::new(RefCell::new(0));
    let (count, mut rng) = (seen.clone(), fastrand::Rng::with_seed(1));
    let channels = game
        .world(SERVER)
        .resource::<bevy_replicon::prelude::RepliconChannels>()
        .client_channels();
    let ours = channels
        .iter()
        .position(|&kind| kind == bevy_replicon::prelude::Channel::Unreliable)
        .unwrap();
    game.tamper(0, Direction::Up, move |channel, message| {
        let mut bytes = message.to_vec();
        if channel == ours {
            *count.borrow_mut() += 1;
            let place = rng.usize(..bytes.len());
            bytes[place] = rng.u8(..);
        }
        vec![bytes.into()]
    });
    game.walk(CLIENT, player, Vec3::X);
    // One changed byte can make this a NaN, or far too large.
    game.edit::<Orders>(CLIENT, player, |orders| orders.throttle = 0.99);
    for turn in 0..300u16 {
        // An input that changes is sent on every step.
        game.edit::<Orders>(CLIENT, player, |orders| {
            orders.throttle = 0.99 - f32::from(turn % 2) * 0.01
        });
        run_within_the_rules(&mut game, player, 2.0 / 60.0);
        let throttle = game.get::<Orders>(SERVER, player).throttle;
        assert!(throttle.is_finite() && throttle <= 1.0);
    }
    assert!(*seen.borrow() >= 600);

    game.tamper(0, Direction::Up, |_, message| vec![message]);
    game.walk(CLIENT, player, Vec3::Z);
    game.run(2.0);
    assert_near(game.motion(SERVER, player).velocity, Vec3::Z * 6.0, 0.01);
}
