//! Matches in virtual time. The first client is Blue, and starts facing the ball along -Z.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, TestNet},
};

use crate::{
    Football,
    ball::Ball,
    car::{Car, Controls, FULL_TANK},
    common::{
        Game,
        config::Config,
        harness::{self, PEERS, actor_of, all, give, on, on_each_link, wait},
        players,
    },
    pitch::{Pitch, Team},
    referee::{CELEBRATION_SECONDS, Goal, Score},
};

const OWNER: Peer = Peer::Client(0);

on_each_link!(
    the_ball_leaves_the_owners_car_on_the_tick_of_the_hit_and_is_not_pulled_back,
    each_goal_counts_once_on_every_peer,
    clients_predict_the_curve_of_a_spinning_ball,
    boost_and_a_jump_answer_at_once,
    a_bot_scores_from_a_client,
);

/// What a peer has seen.
#[derive(Resource, Default)]
struct Log {
    ball: Vec<(Tick, Vec3)>,
    goals: Vec<Team>,
}

fn keep_log(app: &mut App) {
    app.init_resource::<Log>()
        .add_observer(|goal: On<ActorEvent<Goal>>, mut log: ResMut<Log>| log.goals.push(goal.team))
        .add_systems(
            FixedLast,
            |ball: Single<&Transform, With<Ball>>, clock: Res<ActorClock>, mut log: ResMut<Log>| {
                log.ball.push((clock.tick(), ball.translation));
            },
        );
}

fn log(net: &TestNet, peer: Peer) -> &Log {
    net.world(peer).resource()
}

fn forget(net: &mut TestNet) {
    for peer in PEERS {
        net.app(peer).insert_resource(Log::default());
    }
}

/// A match of two clients, with Orange's car out of the way, and its ball.
fn open_goal(link: Link) -> (TestNet, Entity) {
    let mut net = harness::play_with::<Football>(Football::CONFIG, link, 2, keep_log);
    let (ball, rival) = (all::<Ball>(net.server())[0], actor_of(&mut net, 1));
    place(&mut net, rival, vec3(17.0, 0.65, 0.0), Velocity::zero());
    wait(&mut net, 2.0);
    forget(&mut net);
    (net, ball)
}

fn place(net: &mut TestNet, actor: Entity, at: Vec3, velocity: Velocity) {
    let mut actor = net.server().world_mut().entity_mut(actor);
    actor.teleport(at, Quat::IDENTITY).insert(velocity);
}

/// How far a client's ball was from the server's on the same tick, at worst.
fn worst_error(net: &TestNet, client: Peer) -> f32 {
    let truth = &log(net, Peer::Server).ball;
    let errors = log(net, client).ball.iter().filter_map(|&(tick, seen)| {
        let (_, at) = truth.iter().find(|(own, _)| *own == tick)?;
        Some(at.distance(seen))
    });
    errors.reduce(f32::max).unwrap()
}

fn the_ball_leaves_the_owners_car_on_the_tick_of_the_hit_and_is_not_pulled_back(link: Link) {
    let (mut net, ball) = open_goal(link);
    let hit = |net: &TestNet, peer| log(net, peer).ball.iter().position(|(_, at)| at.z < -0.01);

    give(&mut net, 0, |controls: &mut Controls| controls.throttle = 1);
    while hit(&net, OWNER).is_none() {
        assert!(net.now().as_secs() < 10, "the car missed the ball");
        net.step();
    }
    assert_eq!(hit(&net, Peer::Server), None, "the owner is ahead");
    give(&mut net, 0, |controls: &mut Controls| controls.throttle = 0);
    let mut drawn = Vec::new();
    for _ in 0..75 {
        net.step();
        drawn.push(on::<DrawnPose>(&net, OWNER, ball).translation.z);
    }

    let since_hit = |peer| &log(&net, peer).ball[hit(&net, peer).unwrap()..];
    assert_eq!(since_hit(OWNER)[0].0, since_hit(Peer::Server)[0].0);
    let stepped: Vec<_> = since_hit(OWNER).iter().map(|(_, at)| at.z).collect();
    for trail in [stepped, drawn] {
        // It flies at 15 to 30 cm a step, so even slowing to 10 would be a pull.
        assert!(trail.windows(2).all(|z| z[1] < z[0] - 0.1), "{trail:?}");
    }
    let error = worst_error(&net, OWNER);
    assert!(error < 0.25, "{error} m from the server's");
}

fn each_goal_counts_once_on_every_peer(link: Link) {
    let (mut net, ball) = open_goal(link);

    // Blue dribbles one in, and then the ball is shot into either goal, and at the wall beside one.
    give(&mut net, 0, |controls: &mut Controls| controls.throttle = 1);
    while log(&net, OWNER).goals.is_empty() {
        assert!(net.now().as_secs() < 16, "Blue did not score");
        net.step();
    }
    give(&mut net, 0, |controls: &mut Controls| controls.throttle = 0);
    for (x, forwards) in [(3.0, 1.0), (3.0, -1.0), (12.0, 1.0), (-3.0, 1.0)] {
        wait(&mut net, CELEBRATION_SECONDS + 1.0);
        let shot = Velocity::linear(Vec3::Z * 25.0 * forwards);
        place(&mut net, ball, vec3(x, 2.0, 24.0 * forwards), shot);
    }
    wait(&mut net, CELEBRATION_SECONDS + 2.0);

    for peer in PEERS {
        let scorers = [Team::Blue, Team::Orange, Team::Blue, Team::Orange];
        assert_eq!(log(&net, peer).goals, scorers, "{peer:?}");
        assert_eq!(on::<Score>(&net, peer, ball), &Score([2, 2]));
        let at = on::<DrawnPose>(&net, peer, ball).translation;
        assert!(at.xz().length() < 0.01, "{peer:?} kicks off from {at}");
    }
    let late = Peer::Client(net.add_client());
    wait(&mut net, 2.0);
    assert_eq!(on::<Score>(&net, late, ball), &Score([2, 2]));
    assert_eq!(log(&net, late).goals, []);
    harness::assert_no_problems(&net, &PEERS);
}

fn clients_predict_the_curve_of_a_spinning_ball(link: Link) {
    let (mut net, ball) = open_goal(link);
    let sliced = Velocity {
        linear: vec3(0.0, 11.0, -20.0),
        angular: Vec3::Y * 10.0,
    };

    place(&mut net, ball, vec3(5.0, 2.0, 20.0), sliced);
    wait(&mut net, 0.6);
    forget(&mut net);
    wait(&mut net, 1.0);

    let swerve = 5.0 - on::<Transform>(&net, Peer::Server, ball).translation.x;
    assert!(swerve > 4.0, "it swerved by {swerve} m");
    for client in [OWNER, Peer::Client(1)] {
        let error = worst_error(&net, client);
        assert!(error < 0.05, "{error} m from the server's");
    }
}

fn boost_and_a_jump_answer_at_once(link: Link) {
    let (mut net, _) = open_goal(link);
    let car = actor_of(&mut net, 0);
    let at = |net: &TestNet, peer| on::<Transform>(net, peer, car).translation;
    let start = at(&net, OWNER);

    give(&mut net, 0, |controls: &mut Controls| controls.jump = true);
    wait(&mut net, 0.05);
    assert!(at(&net, OWNER).y > start.y + 0.15);
    assert!(at(&net, Peer::Server).y < start.y + 0.01);
    wait(&mut net, 2.5);

    give(&mut net, 0, |controls: &mut Controls| controls.boost = true);
    wait(&mut net, 0.05);
    assert!(on::<Car>(&net, OWNER, car).fuel() < FULL_TANK);
    assert_eq!(on::<Car>(&net, Peer::Server, car).fuel(), FULL_TANK);
    wait(&mut net, 1.25);
    let speed = on::<ReplicatedMovement>(&net, Peer::Server, car).linear_velocity;
    assert!(
        speed.length() > crate::common::chassis::wheels().top_speed,
        "{speed}"
    );

    wait(&mut net, 1.5);
    for peer in PEERS {
        assert_eq!(on::<Car>(&net, peer, car).fuel(), 0);
    }
}

fn a_bot_scores_from_a_client(link: Link) {
    let mut net = harness::play_with::<Football>(Football::CONFIG, link, 1, |app| {
        app.add_plugins((keep_log, players::autopilot));
    });
    wait(&mut net, 8.0);
    let ball = all::<Ball>(net.server())[0];
    place(&mut net, ball, vec3(-10.0, 2.0, -5.0), Velocity::zero());
    net.server().insert_resource(Log::default());

    while !log(&net, Peer::Server).goals.contains(&Team::Blue) {
        assert!(net.now().as_secs() < 70, "the bot did not score");
        net.step();
    }
}

#[test]
fn the_winning_goal_starts_a_new_match() {
    let settings = Football::CONFIG.replace("goals_to_win = 5", "goals_to_win = 1");
    let mut net = harness::play::<Football>(&settings, Link::TYPICAL, 1);
    let ball = all::<Ball>(net.server())[0];

    place(&mut net, ball, vec3(0.0, 2.0, -35.0), Velocity::zero());
    wait(&mut net, 1.0);
    assert_eq!(on::<Score>(&net, OWNER, ball), &Score([1, 0]));
    wait(&mut net, CELEBRATION_SECONDS);
    assert_eq!(on::<Score>(&net, OWNER, ball), &Score([0, 0]));
}

#[test]
fn a_ball_too_large_for_the_goal_is_refused() {
    let settings = Football::CONFIG.replace("ball_radius = 1.25", "ball_radius = 9");
    let error = Config::<Pitch>::parse("my.toml", &settings).err().unwrap();
    assert!(error.contains("radius must be from 0.5 to 2.5"), "{error}");
}

#[test]
fn a_recording_of_it_plays_back() {
    crate::common::harness::assert_plays_back::<crate::Football>();
}

#[test]
fn bots_on_a_bad_link_get_no_message() {
    crate::common::harness::assert_bots_get_no_message::<crate::Football>();
}
