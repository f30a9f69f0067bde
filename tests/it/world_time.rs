//! Pause and slow motion.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::*, world_time::WorldTime};

use crate::support::*;

const CORRECTIONS: [Correction; 4] = [
    Correction::Auto,
    Correction::Predict,
    Correction::Interpolate,
    Correction::Steer,
];
const WATCHER: Peer = Peer::Client(1);

/// The first client's player runs along X beside a bot, a drifting ball and a paddle. Another watches.
struct Race {
    game: Game,
    player: Entity,
    actors: [Entity; 4],
}

impl Race {
    fn new(link: Link, correction: Correction) -> Self {
        let mut game = Game::correcting(link, correction);
        game.join();
        let player = game.spawn_walker(Vec3::X * -60.0, ());
        game.possess(CLIENT, player);
        game.walk(CLIENT, player, Vec3::X);
        let input = CharacterInput {
            movement: Vec3::X,
            ..default()
        };
        let bot = game.spawn_walker(vec3(-60.0, 0.0, 15.0), input);
        let ball = game.spawn_with(
            Prop::Balloon,
            vec3(-55.0, 3.0, -10.0),
            Velocity::linear(Vec3::X * 6.0),
        );
        let paddle = game.spawn_with(Prop::Paddle, vec3(-55.0, 3.0, -20.0), Glide(Vec3::X * 6.0));
        game.run(2.0);
        let mut race = Self {
            game,
            player,
            actors: [player, bot, ball, paddle],
        };
        race.strides();
        race
    }

    /// How far along X each client has drawn each actor in each frame, since the last call.
    fn strides(&mut self) -> Vec<(String, Vec<f32>)> {
        let mut all = Vec::new();
        for peer in [SERVER, CLIENT, WATCHER] {
            for (index, actor) in self.actors.into_iter().enumerate() {
                let drawn = self.game.take_trail(peer, actor).drawn;
                let strides = drawn
                    .windows(2)
                    .map(|pair| pair[1].translation.x - pair[0].translation.x);
                all.push((format!("actor {index} on {peer:?}"), strides.collect()));
            }
        }
        all
    }

    #[track_caller]
    fn assert_strides(&mut self, range: std::ops::RangeInclusive<f32>, what: impl std::fmt::Debug) {
        for (who, strides) in self.strides() {
            if let Some(frame) = strides.iter().position(|stride| !range.contains(stride)) {
                panic!(
                    "{what:?}, {who}, from frame {frame}: {:.3?}",
                    &strides[frame..]
                );
            }
        }
    }

    #[track_caller]
    fn assert_one_picture(&self) {
        for actor in self.actors {
            for peer in [CLIENT, WATCHER] {
                assert_same_pose(self.game.mesh(peer, actor), self.game.mesh(SERVER, actor));
            }
        }
    }
}

/// One frame's motion at 6 m/s.
const STRIDE: f32 = 0.1;

fn time(game: &mut Game, peer: Peer) -> Mut<'_, Time<Virtual>> {
    game.app(peer).world_mut().resource_mut()
}

fn tick(game: &Game, peer: Peer) -> Tick {
    game.world(peer).resource::<ActorClock>().tick()
}

fn schedule(game: &mut Game, speed: f32) -> Tick {
    let mut time = game.server().world_mut().resource_mut::<WorldTime>();
    let tick = time.earliest_tick();
    time.schedule(tick, speed).unwrap();
    tick
}

#[track_caller]
fn assert_no_problems(game: &Game) {
    for peer in [SERVER, CLIENT, WATCHER] {
        let problems: Vec<_> = game
            .world(peer)
            .resource::<ActorProblems>()
            .iter()
            .collect();
        assert!(problems.is_empty(), "{problems:?}");
    }
}

#[test]
fn after_a_pause_all_glide_to_one_picture_within_a_second_and_go_on_from_there() {
    for correction in CORRECTIONS {
        for link in [Link::PERFECT, Link::TYPICAL, Link::BAD] {
            let mut race = Race::new(link, correction);
            time(&mut race.game, SERVER).pause();
            race.game.run(1.25);
            race.assert_strides(-STRIDE..=2.1 * STRIDE, (correction, link));
            race.assert_one_picture();
            assert!(time(&mut race.game, WATCHER).is_paused());
            race.game.run(20.0);
            race.assert_strides(0.0..=0.0, (correction, link));

            time(&mut race.game, SERVER).unpause();
            race.game.run(3.0);
            // Steering snaps a body that has not reached its target for a while.
            match correction {
                Correction::Steer => _ = race.strides(),
                _ => race.assert_strides(-0.1 * STRIDE..=2.6 * STRIDE, (correction, link)),
            }
            race.game.run(1.0);
            race.assert_strides(0.7 * STRIDE..=1.3 * STRIDE, (correction, link));
            assert_no_problems(&race.game);
        }
    }
}

#[test]
fn a_scheduled_pause_comes_on_one_tick_with_nothing_drawn_backwards() {
    for correction in CORRECTIONS {
        for link in [Link::TYPICAL, Link::BAD] {
            let mut race = Race::new(link, correction);
            let last = schedule(&mut race.game, 0.0);
            race.game.watch(2.5, |game| {
                assert!(
                    [SERVER, CLIENT, WATCHER]
                        .iter()
                        .all(|&peer| tick(game, peer).since(last) <= 0)
                );
            });
            assert_eq!(
                [SERVER, CLIENT, WATCHER].map(|peer| tick(&race.game, peer)),
                [last; 3]
            );
            race.assert_strides(-0.005..=2.0 * STRIDE, (correction, link));
            race.assert_one_picture();
        }
    }
}

#[test]
fn every_speed_is_as_even_as_full_speed() {
    for correction in [Correction::Auto, Correction::Interpolate] {
        for speed in [0.05, 0.25, 2.0, 4.0] {
            for is_scheduled in [true, false] {
                let what = (correction, speed, is_scheduled);
                let mut race = Race::new(Link::TYPICAL, correction);
                match is_scheduled {
                    true => _ = schedule(&mut race.game, speed),
                    false => time(&mut race.game, SERVER).set_relative_speed(speed),
                }
                race.game.run(2.0);
                let back = if is_scheduled { -0.001 } else { -STRIDE };
                race.assert_strides(back..=2.2 * STRIDE * speed.max(1.0), what);
                assert_eq!(time(&mut race.game, CLIENT).relative_speed(), speed);
                race.game.run(2.0);
                race.assert_strides(0.8 * STRIDE * speed..=1.2 * STRIDE * speed, what);
                assert_no_problems(&race.game);
            }
        }
    }
}

#[test]
fn switching_rapier_off_on_the_server_pauses_everybody() {
    let mut race = Race::new(Link::TYPICAL, Correction::Auto);

    race.game
        .actor_mut(SERVER, race.actors[3])
        .remove::<Glide>();
    race.game.switch_physics(SERVER, false);
    race.game.run(1.2);
    race.assert_one_picture();
    let before = race.game.position(race.player);
    race.game.switch_physics(SERVER, true);
    race.game.run(1.0);
    assert_near(race.game.position(race.player), before + Vec3::X * 6.0, 0.2);
    assert!(!time(&mut race.game, CLIENT).is_paused());
}

#[test]
fn spawns_teleports_despawns_and_joining_work_in_a_pause() {
    for correction in CORRECTIONS {
        let mut race = Race::new(Link::TYPICAL, correction);
        let doomed = race.game.spawn(Prop::Crate, Vec3::Y * 9.0);
        race.game.run(0.5);
        time(&mut race.game, SERVER).pause();
        race.game.run(1.0);
        let (game, ball) = (&mut race.game, race.actors[2]);
        let new = game.spawn(Prop::Crate, vec3(0.0, 5.0, 3.0));
        game.actor_mut(SERVER, race.player)
            .teleport(vec3(-30.0, STANDING, 2.0), Quat::IDENTITY);
        game.edit::<Transform>(SERVER, ball, |at| at.translation.y = 7.0);
        game.actor_mut(SERVER, doomed).despawn();
        let late = game.join();
        for peer in [CLIENT, WATCHER, late] {
            for actor in race.actors.into_iter().chain([new]) {
                game.assert_matches_on(peer, actor);
                assert_near(game.mesh(peer, actor).scale, Vec3::ONE, 0.001);
            }
            assert_eq!(game.count::<Prop>(peer), 5);
        }
        game.possess(late, race.actors[1]);
        assert!(
            game.actor(late, race.actors[1])
                .contains::<LocallyControlled>()
        );
        time(game, SERVER).unpause();
        game.run(1.0);
        assert_eq!(game.position(ball).y, 7.0);
    }
}

#[test]
fn a_press_at_any_moment_around_a_pause_acts_once() {
    #[derive(Resource, Default)]
    struct Jumps(u32);

    for frames in [0, 2, 5, 9, 60] {
        let mut race = Race::new(Link::TYPICAL, Correction::Auto);
        race.game.server().init_resource::<Jumps>().add_systems(
            FixedUpdate,
            |inputs: Query<&CharacterInput>, mut jumps: ResMut<Jumps>| {
                jumps.0 += inputs.iter().filter(|input| input.jump).count() as u32
            },
        );
        time(&mut race.game, SERVER).pause();
        (0..frames).for_each(|_| race.game.step());
        race.game.jump(CLIENT, race.player);
        race.game.run(2.0);
        time(&mut race.game, SERVER).unpause();
        race.game.run(3.0);
        assert_eq!(race.game.world(SERVER).resource::<Jumps>().0, 1, "{frames}");
    }
}

#[test]
fn a_client_that_pauses_its_own_time_stays_paused_and_then_catches_up() {
    for correction in CORRECTIONS {
        let mut race = Race::new(Link::TYPICAL, correction);
        time(&mut race.game, CLIENT).pause();
        race.game.run(2.0);
        time(&mut race.game, SERVER).pause();
        race.game.run(1.0);
        time(&mut race.game, SERVER).unpause();
        race.game.run(3.0);
        assert!(time(&mut race.game, CLIENT).is_paused());
        time(&mut race.game, CLIENT).unpause();
        race.game.run(2.0);
        race.strides();
        race.game.run(1.0);
        race.assert_strides(0.7 * STRIDE..=1.3 * STRIDE, correction);
        assert!((0..15).contains(&tick(&race.game, CLIENT).since(tick(&race.game, SERVER))));
    }
}

#[test]
fn a_client_gets_its_time_back_when_it_leaves() {
    let mut game = Game::new(Link::TYPICAL);
    time(&mut game, SERVER).set_relative_speed(0.5);
    game.run(1.0);
    time(&mut game, SERVER).pause();
    game.run(1.0);
    game.disconnect(0);
    game.run(0.1);
    assert_eq!(time(&mut game, CLIENT).effective_speed(), 1.0);
}

#[test]
fn a_bad_schedule_is_refused() {
    let mut time = WorldTime::default();
    for speed in [f32::NAN, -1.0, 0.01, 5.0] {
        assert_eq!(
            time.schedule(Tick::new(1), speed).unwrap_err().field,
            "speed"
        );
    }
    let accepted = (0..20)
        .rev()
        .filter(|&tick| time.schedule(Tick::new(tick), 0.5).is_ok());
    assert_eq!(accepted.count(), 16);
}

#[test]
fn a_scheduled_change_waits_through_a_pause_that_came_first() {
    let mut game = Game::new(Link::PERFECT);
    let marker = game.spawn(Prop::Marker, Vec3::Y);
    schedule(&mut game, 0.5);
    time(&mut game, SERVER).pause();
    for _ in 0..200 {
        game.edit::<Transform>(SERVER, marker, |at| at.translation.x += 0.1);
        game.step();
    }
    assert!(time(&mut game, SERVER).is_paused());
    time(&mut game, SERVER).unpause();
    game.run(1.0);
    assert_eq!(time(&mut game, CLIENT).effective_speed(), 0.5);
}

#[test]
fn a_peer_whose_physics_was_off_in_its_menu_plays_once_it_connects() {
    let mut game = Game::new(Link::TYPICAL);
    game.disconnect(0);
    game.switch_physics(CLIENT, false);
    game.run(1.0);
    game.connect(0);
    game.step();
    game.switch_physics(CLIENT, true);
    let falling = game.spawn(Prop::Crate, Vec3::Y * 5.0);
    game.settle(&[falling]);
    game.assert_matches(falling);
    assert!(tick(&game, CLIENT).since(tick(&game, SERVER)).abs() < 3);
}
