//! The bytes on the wire, with every header and acknowledgement.

use bevy::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::testing::{Link, Peer};
use fastrand::Rng;

use super::{Meter, Transport, in_grid, on_both, spawn_crates};
use crate::support::{CLIENT, Game, Prop, SERVER};

fn seat(game: &mut Game, peer: Peer, ground: Vec3) -> Entity {
    let player = game.player_at(peer);
    game.spawn_walker(ground, player)
}

#[test]
fn what_a_player_sends_hardly_depends_on_its_frame_rate() {
    for (frame_rate, most) in [(60.0, 48.0), (240.0, 52.0)] {
        let [standing, looking] = on_both(|transport| {
            let mut game = transport.game(Link::TYPICAL);
            game.set_frame_rate(CLIENT, frame_rate);
            let player = seat(&mut game, CLIENT, Vec3::ZERO);
            game.run(2.0);
            let standing = Meter::run(&mut game, 5, |_, _| true);
            let looking = Meter::run(&mut game, 10, |game, step| {
                game.edit::<CharacterInput>(CLIENT, player, |input| {
                    (input.yaw, input.pitch) =
                        (step as f32 * 0.02, (step as f32 * 0.05).sin() / 2.0);
                    input.movement = Quat::from_rotation_y(input.yaw) * Vec3::NEG_Z;
                });
                true
            });
            [standing, looking].map(|own| own.kbit_per_second()[1])
        });
        assert!(standing <= 20.0 && looking <= most, "{standing} {looking}");
    }
}

#[test]
fn a_world_at_rest_costs_only_its_heartbeat() {
    let [down, _] = on_both(|transport| {
        let mut game = transport.game(Link::TYPICAL);
        // Clients that join at other moments add nothing to the first one's bytes.
        for _ in 0..3 {
            game.run(0.1);
            game.add_client();
        }
        let crates = spawn_crates(&mut game, 20);
        game.settle(&crates);
        Meter::run(&mut game, 10, |_, _| true).kbit_per_second()
    });
    assert!(down <= 5.0, "{down}");
}

/// Six players, who each take a new direction about once a second.
fn six_players(transport: Transport, budget: f32) -> Meter {
    let mut game = transport.game(Link::TYPICAL);
    (1..6).for_each(|_| _ = game.add_client());
    game.run(2.0);
    let seat = |own| {
        seat(
            &mut game,
            Peer::Client(own),
            Vec3::X * (own as f32 * 12.0 - 30.0),
        )
    };
    let players = Vec::from_iter((0..6).map(seat));
    let mut settings = game.server().world_mut().resource_mut::<BudgetSettings>();
    settings.kbit_per_second = budget;
    game.run(2.0);
    let mut rng = Rng::with_seed(1);
    Meter::run(&mut game, 10, |game, _| {
        for (own, &player) in players.iter().enumerate() {
            if rng.u32(..54) == 0 {
                let heading = Quat::from_rotation_y(rng.f32() * std::f32::consts::TAU);
                game.walk(Peer::Client(own), player, heading * Vec3::X);
            }
        }
        true
    })
}

#[test]
fn five_other_players_cost_little() {
    let [down, _] = on_both(|transport| six_players(transport, 1000.0).kbit_per_second());
    assert!(down <= 38.0, "{down}");
}

#[test]
fn the_budget_covers_acknowledgements_on_frames_that_are_sent_for_others() {
    let busiest = six_players(Transport::Sockets, 28.0).busiest();
    assert!(busiest <= 28.0 * 1.05, "{busiest}");
}

#[test]
fn the_budget_holds_on_the_wire() {
    let [busiest] = on_both(|transport| {
        let mut game = transport.game(Link::TYPICAL);
        let crates = spawn_crates(&mut game, 100);
        let mut settings = game.server().world_mut().resource_mut::<BudgetSettings>();
        settings.kbit_per_second = 64.0;
        game.run(3.0);
        let mut rng = Rng::with_seed(1);
        let meter = Meter::run(&mut game, 6, |game, _| {
            for _ in 0..4 {
                let kick = vec3(rng.f32() - 0.5, 1.0, rng.f32() - 0.5) * 4.0;
                game.shove(SERVER, crates[rng.usize(..100)], kick);
            }
            true
        });
        [meter.busiest()]
    });
    assert!((50.0..=67.0).contains(&busiest), "{busiest}");
}

#[test]
fn a_player_who_interpolates_debris_reports_only_what_changes() {
    let mut game = Transport::Sockets.game(Link::TYPICAL);
    seat(&mut game, CLIENT, Vec3::ZERO);
    game.client(0)
        .add_observer(|add: On<Add, Prop>, mut commands: Commands| {
            let own = ActorOverride(Correction::Interpolate);
            commands.entity(add.entity).insert(own);
        });
    let mut debris =
        Vec::from_iter((0..800).map(|own| game.spawn(Prop::Marker, in_grid(own, 9.0))));
    game.run(3.0);

    let meter = Meter::run(&mut game, 5, |game, step| {
        if step % 15 == 0 {
            game.actor_mut(SERVER, debris.swap_remove(0)).despawn();
            debris.push(game.spawn(Prop::Marker, in_grid(0, 9.0)));
        }
        true
    });

    assert!(
        meter.kbit_per_second()[1] < 23.0,
        "{:?}",
        meter.kbit_per_second()
    );
}
