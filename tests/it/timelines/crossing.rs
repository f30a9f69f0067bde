//! Actors that change timeline, and those that must share one.

use super::*;

/// Asserts that an actor that moves along X at a steady speed went to the player's tick and back.
#[track_caller]
fn assert_crosses(game: &mut Game, player: Entity, actor: Entity, speed: f32) {
    game.take_trail(CLIENT, actor);
    let mut lags = Vec::new();
    while game.position(actor).x < 45.0 {
        game.step();
        let lag = game.ticks_late(actor) - game.ticks_late(player);
        assert!(
            game.capsule(CLIENT, actor).x.abs() > 0.3 || lag < 1.0,
            "it passed with a lag of {lag}"
        );
        lags.push(lag);
    }
    assert!(lags[0] > 6.0 && lags[lags.len() - 1] > 6.0);
    assert_even(
        &game.take_trail(CLIENT, actor).drawn,
        Vec3::X * speed / 60.0,
        0.25,
    );
}

#[test]
fn a_body_that_passes_runs_a_little_fast_and_then_slow() {
    for link in [Link::TYPICAL, SLOW] {
        let (mut game, player) = playing(link, |_| {});
        let balloon = game.spawn_with(
            Prop::Balloon,
            vec3(-50.0, 1.0, 1.3),
            Velocity::linear(Vec3::X * 9.0),
        );
        game.run(1.5);
        assert_crosses(&mut game, player, balloon, 9.0);
    }
}

#[test]
fn so_does_a_player() {
    let (mut game, player) = playing(Link::TYPICAL, |_| {});
    let friend = game.spawn_friend(vec3(-35.0, 0.0, 1.2), ());
    game.walk(FRIEND, friend, Vec3::X);
    game.run(1.5);
    assert_crosses(&mut game, player, friend, 6.0);
}

#[test]
fn a_crate_shares_the_timeline_of_whoever_pushes_it() {
    let (mut game, _) = playing(Link::BAD, |_| {});
    let friend = game.spawn_friend(
        vec3(-14.0, 0.0, 1.6),
        Character {
            max_speed: 3.0,
            ..default()
        },
    );
    let pushed = game.spawn_with(
        Prop::Crate,
        vec3(-12.5, 0.5, 1.6),
        LockedAxes::ROTATION_LOCKED,
    );
    game.equip(pushed, LockedAxes::ROTATION_LOCKED);
    game.walk(FRIEND, friend, Vec3::X);
    game.run(1.5);
    for _ in 0..420 {
        game.step();
        assert!((game.ticks_late(pushed) - game.ticks_late(friend)).abs() < 0.5);
        let gap = game.mesh(CLIENT, pushed).translation.x - game.mesh(CLIENT, friend).translation.x;
        let truth = game.position(pushed).x - game.position(friend).x;
        assert!((gap - truth).abs() < 0.08, "{gap} apart, not {truth}");
    }
    assert!(game.position(friend).x > 6.0);
}

#[test]
fn a_rider_stays_on_its_deck_as_that_comes_and_goes() {
    let (mut game, _) = playing(Link::TYPICAL, |_| {});
    let deck = game.spawn_with(Prop::Paddle, vec3(-18.0, 0.5, 1.5), Glide(Vec3::X));
    let cargo = game.spawn_with(
        Prop::Crate,
        vec3(-18.0, 1.5, 1.5),
        Velocity::linear(Vec3::X),
    );
    game.run(3.0);
    game.watch(28.0, |game| {
        let drawn = game.mesh(CLIENT, cargo).translation - game.mesh(CLIENT, deck).translation;
        assert_near(drawn, game.position(cargo) - game.position(deck), 0.02);
    });
}

#[test]
fn jointed_bodies_share_a_timeline_however_long_the_joint() {
    let (mut game, player) = playing(Link::TYPICAL, |_| {});
    let [near, far] = [1.5, 21.5].map(|z| {
        game.spawn_with(
            Prop::Balloon,
            vec3(-1.0, 1.0, z),
            Velocity::linear(Vec3::X * 0.3),
        )
    });
    game.actor_mut(SERVER, far)
        .insert(ImpulseJoint::new(near, RopeJointBuilder::new(21.0)));
    game.run(3.0);
    assert!(game.ticks_late(far) - game.ticks_late(player) < 0.1);
}
