//! What a player sends, when its input acts, and how that holds up at any rate.

use std::collections::VecDeque;

use bevy_replicon::prelude::{Channel, RepliconChannels};
use bevy_replicon_actors::testing::Direction;

use super::*;

fn on_link(link: Link, extra: impl Fn(&mut App) + 'static) -> (Game, Entity) {
    let mut game = Game::in_level(extra);
    game.set_link(0, link);
    game.run(3.0);
    let player = game.spawn_player(Vec3::ZERO, ());
    (game, player)
}

/// Turns the view all the time, and changes keys twice a second.
fn play(game: &mut Game, player: Entity, frames: u32) {
    for frame in 0..frames {
        game.edit::<CharacterInput>(CLIENT, player, |input| {
            input.yaw += 0.02;
            input.movement = Quat::from_rotation_y((frame / 30) as f32 * 2.4) * Vec3::X;
            input.jump |= frame % 150 == 10;
        });
        game.step();
    }
}

#[test]
fn an_unchanged_input_costs_little_and_a_moving_mouse_not_much() {
    for (link, idle, mouse) in [(Link::TYPICAL, 18.5, 53.0), (Link::BAD, 20.0, 61.0)] {
        let (mut game, player) = on_link(link, |_| {});
        game.walk(CLIENT, player, Vec3::X);
        let before = game.upstream(0);
        game.run(5.0);
        assert!((game.upstream(0) - before).kbit_per_second(seconds(5.0)) <= idle);

        let before = game.upstream(0);
        play(&mut game, player, 300);
        assert!((game.upstream(0) - before).kbit_per_second(seconds(5.0)) <= mouse);
    }
}

#[test]
fn the_owner_is_not_corrected_at_240_ticks_or_10_frames_a_second() {
    for (ticks, frames) in [(240.0, 60.0), (60.0, 10.0), (30.0, 144.0)] {
        let mut game = Game::in_level(move |app| {
            app.insert_resource(Time::<Fixed>::from_hz(ticks));
        });
        game.set_link(
            0,
            Link {
                delay: seconds(0.16),
                ..Link::PERFECT
            },
        );
        game.set_frame_rate(CLIENT, frames);
        game.run(4.0);
        let player = game.spawn_player(Vec3::ZERO, ());
        play(&mut game, player, 400);
        game.assert_predicted();
    }
}

#[test]
fn datagrams_that_come_again_seconds_late_change_nothing() {
    let (mut game, player) = on_link(SLOW, |_| {});
    let channels = game
        .world(SERVER)
        .resource::<RepliconChannels>()
        .client_channels()
        .to_vec();
    let mut old = VecDeque::new();
    game.tamper(0, Direction::Up, move |channel, message| {
        if channels[channel] != Channel::Unreliable {
            return vec![message];
        }
        old.push_back(message.clone());
        let again = (old.len() > 600).then(|| old.pop_front()).flatten();
        [message].into_iter().chain(again).collect()
    });
    play(&mut game, player, 1500);
    game.assert_predicted();
    assert!(game.stats().round_trip < seconds(0.3));
}

/// The steps from a press of jump until the owner leaves the ground, and its lead in ticks.
fn delay_and_lead(game: &mut Game, player: Entity) -> (u32, i32) {
    game.walk(CLIENT, player, Vec3::ZERO);
    game.run(2.0);
    game.jump(CLIENT, player);
    let steps = (0..60).position(|_| {
        game.step();
        game.motion(CLIENT, player).mode == MovementMode::Falling
    });
    let tick = |peer| game.world(peer).resource::<ActorClock>().tick();
    (steps.unwrap() as u32, tick(CLIENT).since(tick(SERVER)))
}

#[test]
fn an_input_delay_shortens_the_lead_and_can_change_in_play() {
    let (mut game, player) = on_link(SLOW, |_| {});
    let (_, lead) = delay_and_lead(&mut game, player);
    for (delay, ticks) in [
        (InputDelay::Fixed(seconds(0.1)), 6),
        (InputDelay::UpTo(seconds(0.05)), 3),
        (InputDelay::UpTo(seconds(0.5)), 8),
        (InputDelay::None, 0),
    ] {
        game.client(0).insert_resource(delay);
        play(&mut game, player, 240);
        let found = delay_and_lead(&mut game, player);
        assert!(
            found.0 == ticks && (found.1 - lead + ticks as i32).abs() <= 1,
            "{delay:?}: {found:?}"
        );
        game.assert_predicted();
    }
}
