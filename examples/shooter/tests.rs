//! The game's rules in virtual time, on a typical link and on a bad one.

use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    recording::InstantReplay,
    testing::{Link, Peer, TestNet},
};

use crate::{
    Shooter,
    blast::Blast,
    common::{
        Game,
        config::Config,
        peer,
        players::{self, Player},
    },
    health::{Health, Score},
    level::Barrel,
    rifle::{self, Tracer},
    rocket::Rocket,
    scene::ShooterScene,
    weapons::{Triggers, aim, eye},
};

const LINKS: [Link; 2] = [Link::TYPICAL, Link::BAD];
const CORRECTIONS: [Correction; 4] = [
    Correction::Auto,
    Correction::Predict,
    Correction::Interpolate,
    Correction::Steer,
];
const OWNER: Peer = Peer::Client(0);
const OTHER: Peer = Peer::Client(1);
const PEERS: [Peer; 3] = [Peer::Server, OWNER, OTHER];
/// The owner starts at Z = 40.
const FIELD: &str = "[scene]\nfloor = 100\n";

/// What a peer has drawn.
#[derive(Resource, Default)]
struct Shown {
    blasts: Vec<Vec3>,
    tracers: usize,
    rockets: Vec<Vec3>,
}

#[derive(Deref, DerefMut)]
struct Match(TestNet);

impl Match {
    fn new(settings: &str, link: Link, correction: Correction, extra: fn(&mut App)) -> Self {
        let config = Config::parse("my.toml", settings).unwrap();
        let mut game = Self(TestNet::new(link, 1, move |app, _| {
            peer::add_game::<Shooter>(app, &config);
            app.insert_resource(correction)
                .init_resource::<Shown>()
                .add_observer(|blast: On<Blast>, mut shown: ResMut<Shown>| {
                    shown.blasts.push(blast.at)
                })
                .add_observer(|_: On<Tracer>, mut shown: ResMut<Shown>| shown.tracers += 1)
                .add_systems(Last, note_rockets);
            extra(app);
        }));
        for _ in 0..2 {
            game.add_client();
            game.run(2.0);
        }
        game.run(1.0);
        game
    }

    fn run(&mut self, seconds: f32) {
        self.run_for(Duration::from_secs_f32(seconds));
    }

    /// A component of the player with this number, as `peer` has it.
    fn of<C: Component + Copy>(&mut self, peer: Peer, number: u8) -> C {
        let world = self.app(peer).world_mut();
        let mut players = world.query::<(&Player, &C)>();
        *players
            .iter(world)
            .find(|(player, _)| player.0 == number)
            .unwrap()
            .1
    }

    fn play(&mut self, peer: Peer, act: impl FnOnce(Vec3, &mut CharacterInput, &mut Triggers)) {
        let world = self.app(peer).world_mut();
        let mut own = world
            .query_filtered::<(&Transform, &mut CharacterInput, &mut Triggers), With<LocallyControlled>>();
        let (pose, mut input, mut triggers) = own.single_mut(world).unwrap();
        act(
            pose.translation + eye(&default()),
            &mut input,
            &mut triggers,
        );
    }

    fn fire_rocket(&mut self, at: Vec3) {
        self.play(OWNER, |eye, input, triggers| {
            aim(input, at - eye);
            triggers.rocket = true;
        });
    }

    fn count<C: Component>(&mut self, peer: Peer) -> usize {
        let world = self.app(peer).world_mut();
        world.query::<&C>().iter(world).count()
    }

    fn shown(&self, peer: Peer) -> &Shown {
        self.world(peer).resource()
    }
}

fn note_rockets(mut shown: ResMut<Shown>, rockets: Query<&DrawnPose, With<Rocket>>) {
    shown
        .rockets
        .extend(rockets.iter().map(|drawn| drawn.translation));
}

fn in_every_case(settings: &str, test: impl Fn(&mut Match)) {
    for link in LINKS {
        for correction in CORRECTIONS {
            println!("{correction:?} on {link:?}");
            test(&mut Match::new(settings, link, correction, |_| {}));
        }
    }
}

#[test]
fn the_rifle_hits_a_running_player_where_the_shooter_drew_it() {
    in_every_case(FIELD, |game| {
        game.play(OTHER, |_, input, _| input.movement = Vec3::NEG_X);
        game.run(1.5);

        for _ in 0..Health::PLAYER.0 / rifle::DAMAGE {
            let target = game.of::<DrawnPose>(OWNER, 1).translation;
            game.play(OWNER, |eye, input, triggers| {
                aim(input, target - eye);
                triggers.rifle = true;
            });
            game.run(0.5);
        }
        game.run(0.8);
        let has_kill_cam = |peer| game.world(peer).resource::<InstantReplay>().is_playing();
        assert_eq!([OWNER, OTHER].map(has_kill_cam), [false, true]);
        game.run(0.7);
        for peer in PEERS {
            assert_eq!(game.of::<Score>(peer, 0).kills, 1);
            assert_eq!(game.of::<Score>(peer, 1).deaths, 1);
            assert_eq!(game.shown(peer).tracers, 4);
        }
    });
}

#[test]
fn a_rocket_leaves_at_once_and_explodes_once_on_the_near_side_of_a_thin_wall() {
    let wall = "blocks = [{ at = [0, 0, -20], size = [30, 6, 0.05] }]\nbarrels = [[5, 0, -21]]";
    in_every_case(&format!("{FIELD}{wall}"), |game| {
        for shot in 1..=4 {
            game.fire_rocket(vec3(5.0, 1.0, -20.0));
            game.step();
            assert_eq!(game.count::<Rocket>(OWNER), 1);
            game.run(2.0);

            for peer in PEERS {
                assert_eq!(game.count::<Rocket>(peer), 0);
                assert_eq!(game.shown(peer).blasts.len(), shot, "on {peer:?}");
            }
        }

        for peer in PEERS {
            assert_eq!(game.count::<Barrel>(peer), 1, "the wall shelters it");
            let Shown {
                blasts, rockets, ..
            } = game.shown(peer);
            assert!(blasts.iter().all(|at| (-20.0..-19.5).contains(&at.z)));
            let furthest = rockets.iter().map(|at| at.z).fold(0.0, f32::min);
            assert!((-20.0..-16.0).contains(&furthest), "{furthest} on {peer:?}");
        }
    });
}

#[test]
fn one_barrel_sets_off_the_next_and_both_come_back() {
    in_every_case(
        &format!("{FIELD}barrels = [[0, 0, 10], [0, 0, 6.9]]"),
        |game| {
            game.fire_rocket(vec3(0.0, 0.7, 10.0));
            game.run(3.0);

            for peer in PEERS {
                assert_eq!(game.count::<Barrel>(peer), 0);
                assert_eq!(game.shown(peer).blasts.len(), 3, "on {peer:?}");
            }
            game.run(7.0);
            assert_eq!(PEERS.map(|peer| game.count::<Barrel>(peer)), [2; 3]);
        },
    );
}

#[test]
fn a_rocket_jump_starts_at_once_and_goes_as_high_as_on_the_server() {
    in_every_case(FIELD, |game| {
        let start = game.of::<Transform>(OWNER, 0).translation;

        game.fire_rocket(start.with_y(0.0));
        game.run(0.05);
        assert!(game.of::<Transform>(OWNER, 0).translation.y > start.y + 0.1);

        let mut peaks = [0.0_f32; 2];
        for _ in 0..120 {
            game.step();
            for (peak, peer) in peaks.iter_mut().zip([Peer::Server, OWNER]) {
                *peak = peak.max(game.of::<Transform>(peer, 0).translation.y);
            }
        }
        assert!(
            peaks[0] > 4.0 && (peaks[0] - peaks[1]).abs() < 0.05,
            "{peaks:?}"
        );
        assert_eq!(PEERS.map(|peer| game.shown(peer).blasts.len()), [1; 3]);
    });
}

#[test]
fn bots_fight_on_the_built_in_level_and_every_peer_agrees_on_the_score() {
    for link in LINKS {
        let mut game = Match::new(
            Shooter::CONFIG,
            link,
            Correction::Predict,
            players::autopilot,
        );
        game.run(40.0);
        for peer in [OWNER, OTHER] {
            let world = game.app(peer).world_mut();
            let mut bots = world.query_filtered::<Entity, With<players::Bot>>();
            let bot = bots.single(world).unwrap();
            world
                .entity_mut(bot)
                .remove::<players::Bot>()
                .insert(CharacterInput::default());
        }
        game.run(5.0);

        let scores = PEERS.map(|peer| [0, 1].map(|number| game.of::<Score>(peer, number)));
        assert!(scores[0].iter().any(|score| score.kills > 0), "{scores:?}");
        assert_eq!(scores, [scores[0]; 3]);
        for peer in PEERS {
            assert_eq!(game.count::<Rocket>(peer), 0);
            let problems = game.world(peer).resource::<ActorProblems>();
            assert_eq!(problems.iter().next(), None);
        }
    }
}

#[test]
fn a_bad_scene_is_refused_with_its_line() {
    for line in [
        "barrels = [[0, nan, 0]]",
        "blocks = [{ at = [0, 0, 0], size = [1, 0, 1] }]",
    ] {
        let error = Config::<ShooterScene>::parse("my.toml", &format!("{FIELD}{line}"))
            .err()
            .unwrap();
        assert!(
            error.starts_with("my.toml:3: ") && error.contains("must be from"),
            "{error}"
        );
    }
}

#[test]
fn a_recording_of_it_plays_back() {
    crate::common::harness::assert_plays_back::<crate::Shooter>();
}

#[test]
fn bots_on_a_bad_link_get_no_message() {
    crate::common::harness::assert_bots_get_no_message::<crate::Shooter>();
}
