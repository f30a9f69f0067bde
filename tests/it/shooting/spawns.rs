//! An owner's rocket, from the trigger until the server takes it over or refuses it.

use super::*;
use crate::support::{assert_near, under_each_correction};

under_each_correction!(
    a_rocket_appears_on_the_tick_that_it_is_fired,
    the_server_takes_a_rocket_over_with_no_double_and_no_jump,
);

fn only_rocket(game: &mut Game, peer: Peer) -> Entity {
    let world = game.app(peer).world_mut();
    let mut rockets = world.query_filtered::<Entity, With<Rocket>>();
    rockets.single(world).expect("there is one rocket")
}

fn a_rocket_appears_on_the_tick_that_it_is_fired(correction: Correction) {
    let (mut game, shooter) = range(Link::BAD, correction, |_| {});

    game.pull_trigger(CLIENT, shooter);
    game.step();

    let muzzle = game.capsule(CLIENT, shooter) + MUZZLE;
    assert_near(game.shown(CLIENT).sightings[0].at, muzzle, 0.001);
    assert_eq!(game.shown(CLIENT).appearances.len(), 1);
    assert_eq!(game.count::<Rocket>(SERVER), 0);
}

fn the_server_takes_a_rocket_over_with_no_double_and_no_jump(correction: Correction) {
    for link in [Link::PERFECT, Link::TYPICAL, Link::BAD] {
        let (mut game, shooter) = range(link, correction, |_| {});

        game.pull_trigger(CLIENT, shooter);
        game.run(3.0);

        let real = only_rocket(&mut game, SERVER);
        let (copy, log) = (game.actor(CLIENT, real).id(), game.shown(CLIENT));
        assert!(log.sightings.iter().all(|seen| seen.rocket == copy));
        assert_eq!((log.sightings.len(), log.appearances.len()), (180, 1));
        for pair in log.sightings[2..].windows(2) {
            let ticks = pair[1].time.since(pair[0].time.tick) - pair[0].time.fraction;
            assert_near(pair[1].at - pair[0].at, Vec3::X * STRIDE * ticks, 0.02);
        }
    }
}

#[test]
fn each_rocket_of_a_volley_is_taken_over_by_its_own_copy() {
    let (mut game, shooter) = range(Link::BAD, Correction::Predict, |_| {});
    let watcher = game.join();

    for _ in 0..30 {
        game.pull_trigger(CLIENT, shooter);
        game.run(0.1);
    }
    game.run(2.5);

    for peer in [SERVER, CLIENT, watcher] {
        assert_eq!(game.count::<Rocket>(peer), 30, "on {peer:?}");
    }
    assert_eq!(game.shown(CLIENT).appearances.len(), 30);
}

#[test]
fn a_rocket_that_the_server_refuses_is_removed_and_the_next_is_not() {
    let (mut game, shooter) = range(Link::BAD, Correction::Predict, |_| {});
    game.server().insert_resource(Jammed);

    game.pull_trigger(CLIENT, shooter);
    game.step();
    assert_eq!(game.count::<Rocket>(CLIENT), 1);
    game.run(0.8);
    assert_eq!(game.count::<Rocket>(CLIENT), 0);

    game.server().world_mut().remove_resource::<Jammed>();
    game.pull_trigger(CLIENT, shooter);
    game.run(3.0);
    let real = only_rocket(&mut game, SERVER);
    assert_eq!(
        Some(only_rocket(&mut game, CLIENT)),
        game.find(CLIENT, real)
    );
}

#[test]
fn a_rocket_that_its_owner_did_not_foresee_arrives_like_any_actor() {
    let (mut game, shooter) = range(Link::TYPICAL, Correction::Predict, |_| {});
    game.app(CLIENT).insert_resource(Jammed);

    game.pull_trigger(CLIENT, shooter);
    game.run(1.0);

    let real = only_rocket(&mut game, SERVER);
    assert_eq!(
        Some(only_rocket(&mut game, CLIENT)),
        game.find(CLIENT, real)
    );
}

#[test]
fn a_rocket_despawned_before_the_servers_copy_arrives_stays_gone() {
    let (mut game, shooter) = range(Link::BAD, Correction::Predict, |_| {});
    game.pull_trigger(CLIENT, shooter);
    game.run(0.05);

    let own = only_rocket(&mut game, CLIENT);
    game.app(CLIENT).world_mut().despawn(own);
    let frames = game.shown(CLIENT).sightings.len();
    game.run(3.0);

    assert_eq!(game.count::<Rocket>(SERVER), 1);
    assert_eq!(game.shown(CLIENT).sightings.len(), frames);
    assert_eq!(game.count::<Signature>(CLIENT), 0);
}

#[test]
fn a_disconnection_removes_a_rocket_that_the_server_never_saw() {
    let (mut game, shooter) = range(Link::BAD, Correction::Predict, |_| {});
    game.pull_trigger(CLIENT, shooter);
    game.step();
    assert_eq!(game.count::<Rocket>(CLIENT), 1);

    game.disconnect(0);
    game.run(0.1);

    assert_eq!(game.count::<Rocket>(CLIENT), 0);
}

#[test]
fn a_hosts_rocket_is_an_ordinary_actor() {
    let (mut game, shooter) = range(Link::TYPICAL, Correction::Predict, |_| {});
    game.possess(SERVER, shooter);

    game.pull_trigger(SERVER, shooter);
    game.run(3.0);

    assert_eq!(game.count::<Rocket>(SERVER), 1);
    assert_eq!(game.count::<Rocket>(CLIENT), 1);
}

#[test]
fn a_shared_force_acts_on_a_rocket_before_the_server_has_it() {
    #[derive(Component, Default)]
    struct Lift;

    impl SharedForce for Lift {
        fn apply(&self, context: &mut MoveContext) {
            context.apply_force(Vec3::Y * 50.0 * context.mass());
        }
    }

    let (mut game, shooter) = range(Link::BAD, Correction::Predict, |app| {
        app.add_shared_force::<Lift>().add_observer(
            |add: On<Add, Rocket>, mut commands: Commands| {
                commands.entity(add.entity).insert(Lift);
            },
        );
    });

    game.pull_trigger(CLIENT, shooter);
    game.run(0.2);

    let seen = &game.shown(CLIENT).sightings;
    assert!(seen.last().unwrap().at.y - seen[0].at.y > 0.5);
}
