use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::{bytes::Bytes, prelude::*};
use bevy_replicon_actors::testing::{Direction, Link, Peer};

use super::{assert_keeps_up, assert_one_problem, problems, spawn_circler};
use crate::support::{CLIENT, Game, Prop, SERVER, add_game, each_seed};

/// Duplicates, holds back, truncates and damages messages.
fn vandal(seed: u64) -> impl FnMut(Bytes) -> Vec<Bytes> {
    let (mut rng, mut held) = (fastrand::Rng::with_seed(seed), Vec::new());
    move |message| {
        let mut bytes = message.to_vec();
        match rng.u8(0..6) {
            0 => bytes.truncate(rng.usize(..=bytes.len())),
            1 | 2 => (0..rng.u8(1..4))
                .for_each(|_| *rng.choice(&mut bytes).unwrap() ^= 1 << rng.u8(0..8)),
            3 => bytes = (0..rng.usize(..1500)).map(|_| rng.u8(..)).collect(),
            _ => {}
        }
        held.push(message);
        vec![bytes.into(), rng.choice(&held).unwrap().clone()]
    }
}

/// Passes the first client's acknowledgements and inputs through `tamper`.
pub(super) fn tamper_upstream(
    game: &mut Game,
    mut tamper: impl FnMut(Bytes) -> Vec<Bytes> + 'static,
) {
    let channels = game
        .world(SERVER)
        .resource::<RepliconChannels>()
        .client_channels()
        .to_vec();
    game.tamper(0, Direction::Up, move |channel, message| {
        if channels[channel] == Channel::Unreliable {
            tamper(message)
        } else {
            vec![message]
        }
    });
}

/// Plays a collapse with a second client watching, and returns all that this one drew and was sent.
fn bystanders_view(harm: impl FnOnce(&mut Game)) -> (Game, Vec<Entity>, (Vec<Transform>, u64)) {
    let mut game = Game::new(Link::PERFECT);
    let bystander = game.join();
    let (crates, marker) = (
        game.spawn_stacks(3, 3),
        game.spawn(Prop::Marker, Vec3::X * 20.0),
    );
    spawn_circler(&mut game);
    game.possess(CLIENT, marker);
    harm(&mut game);
    for _ in 0..4 {
        game.topple(&crates);
        game.run(2.0);
    }
    let seen = (
        game.take_trail(bystander, crates[8]).drawn,
        game.downstream(1).bytes,
    );
    (game, crates, seen)
}

#[test]
fn damaged_messages_either_way_harm_nobody_else() {
    let (.., undisturbed) = bystanders_view(|_| {});
    each_seed(0..4, |seed| {
        let (game, _, seen) = bystanders_view(|game| {
            game.tamper_with_snapshots(vandal(seed));
            tamper_upstream(game, vandal(!seed));
        });
        assert_one_problem(&game, SERVER, "malformed");
        assert!(
            problems(&game, CLIENT)
                .iter()
                .any(|message| message.contains("malformed"))
        );
        assert_eq!(seen, undisturbed);
    });
}

#[test]
fn a_client_that_floods_changes_nothing_for_the_others() {
    let (.., undisturbed) = bystanders_view(|_| {});
    let (mut game, crates, seen) =
        bystanders_view(|game| tamper_upstream(game, |message| vec![message; 400]));
    assert_eq!(seen, undisturbed);
    game.settle(&crates);
    game.assert_all_match(&crates);
}

#[test]
fn messages_from_a_client_that_is_not_authorized_are_ignored() {
    let mut game = Game::from_scratch(Link::TYPICAL, |app, _| {
        app.add_plugins(RepliconPlugins.set(RepliconSharedPlugin {
            auth_method: AuthMethod::Custom,
        }));
        add_game(app);
    });
    let (circler, _, guest) = (spawn_circler(&mut game), game.join(), game.join());
    let (authorized, heard) = (game.client_entity(1), game.overhear());
    game.actor_mut(SERVER, authorized).insert(AuthorizedClient);
    let channels = game
        .world(SERVER)
        .resource::<RepliconChannels>()
        .client_channels()
        .len();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..120 {
        let mut messages = game.client(0).world_mut().resource_mut::<ClientMessages>();
        // The first channel is replicon's own.
        (1..channels).for_each(|channel| {
            messages.send(
                channel,
                (0..rng.usize(1..40))
                    .map(|_| rng.u8(..))
                    .collect::<Vec<_>>(),
            )
        });
        game.step();
    }

    assert!(game.upstream(0).datagrams >= 120);
    assert_eq!(
        (heard.borrow().len(), problems(&game, SERVER).len()),
        (0, 0)
    );
    assert_keeps_up(&mut game, guest, circler);
}

#[test]
fn a_peer_with_another_protocol_is_refused_and_told_why() {
    let mut game = Game::with(Link::TYPICAL, |app, peer| {
        if peer == Peer::Client(0) {
            // The wire version enters replicon's hash in the same way.
            app.world_mut()
                .resource_mut::<ProtocolHasher>()
                .add_custom("a later version");
        }
    });
    game.run(0.5);

    assert!(!game.is_connected(0));
    assert_one_problem(&game, CLIENT, "wire version");
}

#[test]
fn a_client_that_is_dropped_before_it_hears_anything_is_told_the_likely_cause() {
    let mut game = Game::unjoined(Link::DEAD, default());
    game.join();
    assert!(problems(&game, CLIENT).is_empty());

    game.disconnect(0);
    game.run(0.5);
    assert_one_problem(&game, CLIENT, "wire version");
}

#[test]
fn a_body_that_is_not_finite_gets_one_warning_and_harms_nothing() {
    let spoilers: [fn(&mut EntityWorldMut); 3] = [
        |actor| _ = actor.insert(Velocity::linear(Vec3::NAN)),
        |actor| _ = actor.insert(Transform::from_xyz(f32::INFINITY, 0.0, 0.0)),
        |actor| _ = actor.insert(Transform::from_rotation(Quat::NAN)),
    ];
    for spoil in spoilers {
        let mut game = Game::new(Link::TYPICAL);
        let (victim, other) = (
            game.spawn_resting_crate(),
            game.spawn(Prop::Crate, vec3(5.0, 3.0, 0.0)),
        );
        spoil(&mut game.actor_mut(SERVER, victim));
        game.settle(&[other]);

        assert_one_problem(&game, SERVER, "not finite");
        assert!(
            game.take_trail(CLIENT, victim)
                .drawn
                .iter()
                .all(Transform::is_finite)
        );
        game.assert_matches(other);
    }
}
