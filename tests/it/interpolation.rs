//! Showing the past, on a curve between received states.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};

use crate::support::*;

const WALK: Vec3 = Vec3::new(3.0, 0.0, 0.0);

fn interpolating(link: Link) -> Game {
    Game::correcting(link, Correction::Interpolate)
}

/// Goes round a circle of radius 2 m, and so is always being sent.
fn spawn_circling(game: &mut Game) -> Entity {
    game.spawn_with(Prop::Marker, Vec3::Y * 5.0, (Glide(WALK), Orbit(1.5)))
}

/// How many seconds behind the client draws, once it has got used to the link.
fn delay_on(link: Link, settings: InterpolateSettings) -> f32 {
    let mut game = interpolating(Link::PERFECT);
    game.app(CLIENT).insert_resource(settings);
    spawn_circling(&mut game);
    let actor = game.spawn_with(Prop::Marker, Vec3::Y, Glide(WALK));
    game.set_link(0, link);
    game.run(12.0);
    (game.mesh(SERVER, actor).translation.x - game.mesh(CLIENT, actor).translation.x) / WALK.x
}

#[test]
fn the_delay_adapts_to_jitter_and_to_loss() {
    let link = |delay, jitter, loss| Link {
        delay: seconds(delay),
        jitter: seconds(jitter),
        loss,
    };
    let steady = delay_on(link(0.08, 0.0, 0.0), default());
    let jittery = delay_on(link(0.03, 0.1, 0.0), default());
    let lossy = delay_on(link(0.08, 0.0, 0.2), default());

    assert!((0.08..0.16).contains(&steady), "{steady}");
    assert!(
        (0.02..0.12).contains(&(jittery - steady)),
        "{jittery} against {steady}"
    );
    assert!(
        (0.04..0.15).contains(&(lossy - steady)),
        "{lossy} against {steady}"
    );
}

#[test]
fn extra_delay_is_added() {
    let longer = InterpolateSettings {
        extra_delay: seconds(0.3),
        ..default()
    };
    let added = delay_on(SLOW, longer) - delay_on(SLOW, default());
    assert!((added - 0.3).abs() < 0.02, "{added}");
}

#[test]
fn a_curve_is_drawn_as_a_curve_even_with_a_long_delay() {
    for extra_delay in [0.0, 1.0].map(seconds) {
        let mut game = interpolating(Link::TYPICAL);
        game.app(CLIENT).insert_resource(InterpolateSettings {
            extra_delay,
            ..default()
        });
        let actor = spawn_circling(&mut game);
        game.run(12.0);
        game.take_trail(CLIENT, actor);

        game.run(3.0);

        let truth = game.take_trail(SERVER, actor).stepped;
        let lap = &truth[..251];
        let centre = lap.iter().map(|at| at.translation).sum::<Vec3>() / lap.len() as f32;
        for pair in game.take_trail(CLIENT, actor).drawn.windows(2) {
            let [from, to] = [pair[0].translation, pair[1].translation];
            let radius = to.distance(centre);
            assert!((radius - 2.0).abs() < 0.015, "{radius} m");
            let speed = from.distance(to) * 60.0;
            assert!(
                (speed - 3.0).abs() < 0.6,
                "{speed} m/s, {extra_delay:?} behind"
            );
        }
    }
}

#[test]
fn a_body_is_kinematic_and_goes_only_where_the_servers_went() {
    let mut game = interpolating(Link::TYPICAL);
    let ball = game.spawn_with(Prop::Ball, Vec3::Y * 4.0, Velocity::linear(WALK));
    game.run(4.0);

    assert!(*game.get::<RigidBody>(CLIENT, ball) == RigidBody::KinematicPositionBased);
    let truth = game.take_trail(SERVER, ball).stepped;
    for drawn in game.take_trail(CLIENT, ball).drawn {
        let gaps = truth
            .iter()
            .map(|at| at.translation.distance(drawn.translation));
        assert!(
            gaps.fold(f32::MAX, f32::min) < 0.12,
            "{}",
            drawn.translation
        );
    }
}

#[test]
fn a_starved_actor_goes_on_briefly_then_waits_and_recovers() {
    let mut game = interpolating(Link::TYPICAL);
    let actor = spawn_circling(&mut game);
    game.run(3.0);

    game.set_link(0, Link::DEAD);
    let last_known = game.position(actor);
    game.run(1.0);
    let halted = game.mesh(CLIENT, actor).translation;
    game.run(2.0);
    assert_near(halted, last_known, WALK.x * 0.35);
    assert_near(game.mesh(CLIENT, actor).translation, halted, 0.001);

    game.set_link(0, Link::TYPICAL);
    game.run(2.0);
    assert_near(
        game.mesh(CLIENT, actor).translation,
        game.position(actor),
        0.9,
    );
}

#[test]
fn a_teleport_happens_when_the_timeline_reaches_it() {
    let mut game = interpolating(SLOW);
    game.app(CLIENT).insert_resource(InterpolateSettings {
        extra_delay: seconds(0.3),
        ..default()
    });
    let actor = game.spawn_with(Prop::Paddle, Vec3::Y, Glide(WALK));
    game.run(4.0);

    let left = game.position(actor);
    game.actor_mut(SERVER, actor)
        .teleport(vec3(0.0, 1.0, 20.0), Quat::IDENTITY);
    game.run(1.5);

    let drawn = game.take_trail(CLIENT, actor).drawn;
    let cut = drawn.iter().position(|at| at.translation.z > 0.01).unwrap();
    assert_near(drawn[cut - 1].translation, left, 0.25);
    assert_near(drawn[cut].translation, vec3(0.0, 1.0, 20.0), 0.25);
}

#[test]
fn attaching_and_detaching_happen_when_the_timeline_reaches_them() {
    let mut game = interpolating(SLOW);
    game.app(CLIENT).insert_resource(InterpolateSettings {
        extra_delay: seconds(0.3),
        ..default()
    });
    let carrier = game.spawn_with(Prop::Paddle, vec3(-12.0, 3.0, 0.0), Glide(WALK));
    let cargo = game.spawn(Prop::Marker, Vec3::Y);
    game.run(4.0);
    game.take_trail(CLIENT, cargo);

    game.actor_mut(SERVER, cargo)
        .attach(carrier, AttachPose::KeepWorld);
    game.run(2.0);
    game.actor_mut(SERVER, cargo).detach(Velocity::zero());
    game.run(2.0);

    game.assert_matches(cargo);
    let (drawn, end) = (game.take_trail(CLIENT, cargo).drawn, game.position(cargo).x);
    assert_no_jump(&drawn, WALK.x / 60.0 * 1.6);
    for at in drawn {
        assert!(
            (-0.15..end + 0.2).contains(&at.translation.x),
            "{} of {end}",
            at.translation
        );
    }
}
