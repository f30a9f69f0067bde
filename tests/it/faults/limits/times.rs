//! How long and how fast things may be.

use std::time::Duration;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link, world_time::WorldTime};

use crate::support::{CLIENT, Game, Glide, Prop, SERVER, seconds};

const MINUTE: Duration = Duration::from_secs(60);

#[test]
fn a_curve_lasts_up_to_a_minute_and_has_2_to_65536_samples() {
    let refusal = |duration, samples| {
        let curve = RootMotionCurve::new(duration, std::iter::repeat_n((Vec3::X, 0.0), samples));
        curve.err().map(|error| error.field)
    };

    assert_eq!(refusal(MINUTE, 2), None);
    assert_eq!(refusal(MINUTE, 65_536), None);
    assert_eq!(refusal(MINUTE, 1), Some("samples"));
    assert_eq!(refusal(MINUTE, 65_537), Some("samples"));
    let longer = MINUTE + Duration::from_nanos(1);
    assert_eq!(refusal(longer, 2), Some("duration"));
}

#[test]
fn a_move_or_a_force_ends_after_a_minute() {
    let mut game = Game::unjoined(Link::PERFECT, Correction::Auto);
    let longer = MINUTE + seconds(0.1);
    let walkers = [
        RootMotion::move_to(Vec3::ZERO, Vec3::X * 60.0, MINUTE),
        RootMotion::move_to(Vec3::ZERO, Vec3::X * 60.0, longer),
        RootMotion::force(Vec3::X, MINUTE),
        RootMotion::force(Vec3::X, longer),
    ];
    let mut lanes = (0u8..4).map(|lane| Vec3::Z * 3.0 * f32::from(lane));
    let walkers = walkers.map(|motion| (game.spawn_walker(lanes.next().unwrap(), ()), motion));
    for (walker, motion) in walkers {
        game.edit::<CharacterMotion>(SERVER, walker, |own| own.play(motion));
    }

    for (time, is_playing) in [(59.95, true), (0.1, false)] {
        game.run(time);
        for (walker, _) in walkers {
            let playing = game.motion(SERVER, walker).root_motion();
            assert_eq!(playing.is_some(), is_playing);
        }
    }
    for (walker, _) in &walkers[..2] {
        assert!((game.position(*walker).x - 60.0).abs() < 0.05);
    }
}

#[test]
fn clients_follow_the_slowest_and_the_fastest_world_and_no_other_is_scheduled() {
    for (speed, beyond) in [(0.05, 0.0499), (4.0, 4.001)] {
        let mut game = Game::new(Link::TYPICAL);
        let mut time = game.server().world_mut().resource_mut::<WorldTime>();
        let tick = time.earliest_tick();
        time.schedule(tick, speed).unwrap();
        assert_eq!(time.schedule(tick, beyond).unwrap_err().field, "speed");
        game.run(2.0);

        let tick = |game: &Game, peer| game.world(peer).resource::<ActorClock>().tick();
        let before = [SERVER, CLIENT].map(|peer| (peer, tick(&game, peer)));
        game.run(2.0);

        for (peer, before) in before {
            assert_eq!(game.world(peer).resource::<WorldTime>().speed(), speed);
            let steps = tick(&game, peer).since(before) as f32;
            assert!((steps - 120.0 * speed).abs() <= 2.0, "{peer:?}: {steps}");
        }
    }
}

/// Metres a second, along X.
const PACE: f32 = 6.0;

/// How many seconds in the past the player last saw the target, by the server's reckoning.
#[derive(Resource, Default)]
struct Rewound(f32);

fn probe(
    rewind: Rewind,
    player: Single<Entity, With<ControlledBy>>,
    target: Single<&Transform, With<Glide>>,
    mut rewound: ResMut<Rewound>,
) {
    let seen = rewind.seen_by(*player);
    if let Some(hit) = seen.cast_ray(
        target.translation - Vec3::X * 30.0,
        Dir3::X,
        40.0,
        QueryFilter::new(),
    ) {
        rewound.0 = (target.translation.x - 0.5 - hit.point.x) / PACE;
    }
}

#[test]
fn the_server_rewinds_up_to_two_seconds_and_no_further() {
    let longest = Duration::from_secs(2);
    for (delay, drawn) in [(0.4, 1.85..2.0), (0.5, 2.0..2.3)] {
        let link = Link {
            delay: seconds(delay),
            ..Link::PERFECT
        };
        let mut game = Game::with(link, move |app, _| {
            app.insert_resource(Correction::Interpolate)
                .insert_resource(InterpolateSettings {
                    extra_delay: seconds(1.0),
                    ..default()
                })
                .insert_resource(RewindSettings {
                    max_rewind: longest,
                })
                .init_resource::<Rewound>()
                .add_systems(FixedLast, probe);
        });
        let player = game.spawn_walker(Vec3::ZERO, ());
        game.possess(CLIENT, player);
        let target = game.spawn_with(Prop::Paddle, vec3(0.0, 2.0, 5.0), Glide(Vec3::X * PACE));
        game.run(6.0);
        game.assert_messages(SERVER, &[]);

        game.server().insert_resource(RewindSettings {
            max_rewind: longest + Duration::from_millis(1),
        });
        game.run(1.0);

        let tick = |peer| game.world(peer).resource::<ActorClock>().tick();
        let lead = tick(CLIENT).since(tick(SERVER)) as f32 / 60.0;
        let gap = game.position(target).x - game.mesh(CLIENT, target).translation.x;
        let (lag, rewound) = (
            lead + gap / PACE,
            game.world(SERVER).resource::<Rewound>().0,
        );
        assert!(drawn.contains(&lag), "{lag}");
        assert!((rewound - lag.min(2.0)).abs() < 0.02, "{rewound} for {lag}");
        game.assert_messages(SERVER, &["max_rewind"]);
    }
}
