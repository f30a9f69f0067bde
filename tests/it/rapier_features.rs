//! Rapier's own features, used on actors.

mod parts;
mod scenery_joints;
mod sensors;
mod steps;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, STEP},
};
use serde::{Deserialize, Serialize};

use crate::support::*;

under_each_correction!(
    a_body_spins_about_its_centre_of_mass_and_is_seldom_sent,
    a_thrown_body_with_its_origin_at_its_base_flies_true_and_lands,
    a_deck_that_turns_about_its_centre_of_mass_is_seldom_sent,
    a_landing_body_raises_a_collision_event,
    a_sensor_that_is_crossed_within_a_correction_raises_its_events,
    a_body_that_creeps_on_the_server_stays_awake,
    a_body_that_regains_its_rigid_body_has_its_colliders,
    a_fast_spin_is_drawn_evenly,
    a_fast_body_is_drawn_evenly,
    cargo_does_not_creep_on_a_turning_deck,
    a_fast_body_is_not_stopped_by_a_wall_that_its_groups_ignore,
);

const PEERS: [Peer; 2] = [SERVER, CLIENT];

#[derive(Resource, Default)]
struct Heard {
    corrections: Vec<ActorCorrected>,
    collisions: Vec<CollisionEvent>,
}

fn listen(
    mut heard: ResMut<Heard>,
    mut corrections: MessageReader<ActorCorrected>,
    mut collisions: MessageReader<CollisionEvent>,
) {
    heard.corrections.extend(corrections.read());
    heard.collisions.extend(collisions.read());
}

fn game_on(link: Link, correction: Correction) -> Game {
    Game::with(link, move |app, _| {
        app.insert_resource(correction)
            .init_resource::<Heard>()
            .add_systems(Last, listen);
    })
}

fn take_heard(game: &mut Game, peer: Peer) -> Heard {
    std::mem::take(&mut game.app(peer).world_mut().resource_mut())
}

/// For each collision event since the last call, whether it is a start.
fn take_starts(game: &mut Game, peer: Peer) -> Vec<bool> {
    let events = take_heard(game, peer).collisions.into_iter();
    (events.map(|event| matches!(event, CollisionEvent::Started(..)))).collect()
}

fn add_to_level(game: &mut Game, bundle: impl Bundle + Clone) {
    for peer in PEERS {
        game.app(peer).world_mut().spawn(bundle.clone());
    }
}

fn records_in(game: &mut Game, duration: f32) -> u64 {
    let before = game.stats().records;
    game.run(duration);
    game.stats().records - before
}

fn cube_at(centre: Vec3) -> Collider {
    let cube = Collider::cuboid(0.5, 0.5, 0.5);
    Collider::compound(vec![(centre, Quat::IDENTITY, cube)])
}

fn a_body_spins_about_its_centre_of_mass_and_is_seldom_sent(correction: Correction) {
    for (centre, spin) in [
        (Vec3::Y * 0.5, Vec3::Z * 6.0),
        (vec3(-1.0, 0.5, 0.7), vec3(2.0, -3.0, 1.0)),
    ] {
        let mut game = game_on(Link::TYPICAL, correction);
        let body = game.spawn(Prop::Balloon, Vec3::Y * 10.0);
        game.equip(body, cube_at(centre));
        game.actor_mut(SERVER, body).insert(Velocity::angular(spin));
        game.run(2.0);
        let middle = game.mesh(SERVER, body) * centre;
        game.set_frame_rate(CLIENT, 144.0);
        game.take_trail(CLIENT, body);

        let records = records_in(&mut game, 5.0);

        assert!(records <= 10, "{records} records");
        for drawn in game.take_trail(CLIENT, body).drawn {
            assert_near(drawn * centre, middle, 0.01);
        }
    }
}

fn a_thrown_body_with_its_origin_at_its_base_flies_true_and_lands(correction: Correction) {
    let (mut game, centre) = (game_on(Link::TYPICAL, correction), Vec3::Y * 0.5);
    let body = game.spawn(Prop::Crate, Vec3::ZERO);
    game.equip(body, cube_at(centre));
    game.settle(&[body]);
    game.actor_mut(SERVER, body).insert(Velocity {
        linear: Vec3::Y * 15.0,
        angular: Vec3::Z * 6.0,
    });
    game.run(0.8);
    let middle = game.mesh(SERVER, body) * centre;
    game.take_trail(CLIENT, body);

    game.run(1.5);

    for drawn in game.take_trail(CLIENT, body).drawn {
        assert_near((drawn * centre).with_y(middle.y), middle, 0.015);
    }
    game.settle(&[body]);
    game.assert_matches(body);
}

fn a_deck_that_turns_about_its_centre_of_mass_is_seldom_sent(correction: Correction) {
    let mut game = game_on(Link::TYPICAL, correction);
    let spinning = (
        RigidBody::KinematicVelocityBased,
        Velocity::angular(Vec3::Y * 2.0),
    );
    let deck = game.spawn_with(Prop::Paddle, Vec3::Y * 3.0, spinning);
    game.equip(deck, cube_at(Vec3::X));
    game.run(2.0);

    let records = records_in(&mut game, 5.0);

    assert!(records <= 10, "{records} records");
    let [truth, seen] = PEERS.map(|peer| game.mesh(peer, deck) * Vec3::X);
    assert_near(seen, truth, 0.01);
}

fn a_landing_body_raises_a_collision_event(correction: Correction) {
    // Either collider may ask for the event, and the other may be the level's or an actor's.
    for (body_asks, onto_actor) in [(true, false), (false, false), (true, true)] {
        let mut game = game_on(Link::TYPICAL, correction);
        let asks = |asks| match asks {
            true => ActiveEvents::COLLISION_EVENTS,
            false => ActiveEvents::empty(),
        };
        let table = Collider::cuboid(3.0, 0.5, 3.0);
        let place = Transform::from_xyz(0.0, 0.5, 0.0);
        add_to_level(&mut game, (table, place, asks(!body_asks)));
        if onto_actor {
            let below = game.spawn(Prop::Crate, Vec3::Y * 1.5);
            game.settle(&[below]);
        }
        let body = game.spawn(Prop::Crate, Vec3::Y * 6.0);
        game.equip(body, asks(body_asks));

        game.settle(&[body]);

        // A crate that lands on another rebounds a little.
        let [truth, seen] = PEERS.map(|peer| take_starts(&mut game, peer));
        assert!(seen == truth || seen == [true], "{seen:?} for {truth:?}");
        assert_eq!(seen.last(), Some(&true));
        game.assert_matches(body);
        game.assert_quiet_for(1.0, &[body]);
    }
}

#[test]
fn a_kinematic_actor_raises_no_event_with_the_level_on_any_peer() {
    let mut game = game_on(Link::TYPICAL, Correction::Interpolate);
    let paddle = game.spawn_with(Prop::Paddle, Vec3::Y * 2.0, Glide(Vec3::NEG_Y));
    game.equip(paddle, ActiveEvents::COLLISION_EVENTS);
    game.run(3.0);

    for peer in PEERS {
        assert!(take_starts(&mut game, peer).is_empty());
    }
}

fn a_sensor_that_is_crossed_within_a_correction_raises_its_events(correction: Correction) {
    let mut game = game_on(SLOW, correction);
    let gate = (
        Collider::cuboid(0.1, 2.0, 2.0),
        Sensor,
        ActiveEvents::COLLISION_EVENTS,
        Transform::from_xyz(1.0, 5.0, 0.0),
    );
    add_to_level(&mut game, gate);
    let body = game.spawn(Prop::Balloon, Vec3::Y * 5.0);
    game.settle(&[body]);

    game.shove(SERVER, body, Vec3::X * 20.0);
    game.run(1.0);
    // A teleport back crosses nothing.
    game.shove(SERVER, body, Vec3::ZERO);
    game.actor_mut(SERVER, body)
        .teleport(vec3(-3.0, 5.0, 0.0), Quat::IDENTITY);
    game.run(1.0);

    for peer in PEERS {
        assert_eq!(take_starts(&mut game, peer), [true, false], "on {peer:?}");
    }
}

fn a_body_that_creeps_on_the_server_stays_awake(correction: Correction) {
    let mut game = game_on(Link::TYPICAL, correction);
    let creeping = (Velocity::linear(Vec3::X * 0.02), Sleeping::disabled());
    let body = game.spawn_with(Prop::Balloon, Vec3::Y * 5.0, creeping);
    game.run(1.0);

    for _ in 0..300 {
        game.step();
        assert!(!game.is_asleep(CLIENT, body));
        assert_near(
            game.mesh(CLIENT, body).translation,
            game.position(body),
            0.008,
        );
    }
}

fn a_body_that_regains_its_rigid_body_has_its_colliders(correction: Correction) {
    let mut game = game_on(Link::TYPICAL, correction);
    let body = game.spawn_resting_crate();
    game.actor_mut(SERVER, body).remove::<RigidBody>();
    game.run(1.0);
    game.actor_mut(SERVER, body).insert(RigidBody::Dynamic);
    game.run(1.0);

    game.shove(SERVER, body, vec3(2.0, 6.0, 0.0));
    game.settle(&[body]);

    assert!((game.position(body).y - 0.5).abs() < 0.01);
    game.assert_matches(body);
    let problems = game.world(CLIENT).resource::<ActorProblems>();
    assert_eq!(problems.iter().next(), None);
}

#[test]
fn cargo_rides_a_velocity_based_deck_with_substeps() {
    let mut game = game_on(Link::TYPICAL, Correction::Predict);
    for peer in PEERS {
        game.app(peer).insert_resource(TimestepMode::Fixed {
            dt: STEP.as_secs_f32(),
            substeps: 4,
        });
    }
    let sailing = (
        RigidBody::KinematicVelocityBased,
        Velocity::linear(Vec3::X * 2.0),
    );
    let deck = game.spawn_with(Prop::Paddle, Vec3::Y * 2.0, sailing);
    game.equip(deck, Collider::cuboid(20.0, 0.5, 5.0));
    let cargo = game.spawn(Prop::Crate, game.position(deck) + Vec3::Y);
    game.run(3.0);
    take_heard(&mut game, CLIENT);

    game.run(3.0);
    // The replay that this causes must move the deck in the same way.
    game.shove(SERVER, cargo, vec3(2.0, 0.0, 2.0));
    game.run(3.0);

    let corrections = take_heard(&mut game, CLIENT).corrections.len();
    assert!(corrections <= 3, "{corrections} corrections");
    let [truth, seen] = PEERS.map(|peer| game.mesh(peer, cargo).translation);
    assert_near(seen, truth, 0.01);
}

#[test]
fn relevancy_follows_a_bodys_size() {
    fn hull() -> Collider {
        Collider::cuboid(50.0, 0.5, 0.5)
    }
    let edits: [fn(&mut EntityWorldMut); 3] = [
        |ship| _ = ship.insert(hull()),
        |ship| ship.get_mut::<Transform>().unwrap().scale.x = 100.0,
        |ship| _ = ship.with_child((hull(), Transform::default())),
    ];
    for (grow, speed) in edits
        .into_iter()
        .flat_map(|edit| [(edit, 0.0), (edit, 0.5)])
    {
        let mut game = Game::with(Link::TYPICAL, |app, _| {
            app.insert_resource(RelevancySettings {
                range: 20.0,
                ..default()
            });
        });
        let player = game.spawn_walker(Vec3::ZERO, ());
        game.possess(CLIENT, player);
        let ship = game.spawn_with(Prop::Paddle, vec3(60.0, 5.0, 0.0), Glide(Vec3::Z * speed));
        game.run(1.0);
        assert_eq!(game.find(CLIENT, ship), None);

        grow(&mut game.actor_mut(SERVER, ship));
        game.run_until(2.0, "it arrives", |game| game.find(CLIENT, ship).is_some());

        let mut shrunk = game.actor_mut(SERVER, ship);
        shrunk.despawn_children().insert(Collider::ball(0.5));
        shrunk.get_mut::<Transform>().unwrap().scale = Vec3::ONE;
        game.run_until(8.0, "it leaves", |game| game.find(CLIENT, ship).is_none());
    }
}

fn a_fast_spin_is_drawn_evenly(correction: Correction) {
    for rate in [5.0, 20.0, 45.0] {
        let mut game = game_on(Link::TYPICAL, correction);
        let spin = Velocity::angular(Vec3::X * rate);
        let wheel = game.spawn_with(Prop::Balloon, Vec3::Y * 3.0, spin);
        game.run(3.0);
        game.take_trail(CLIENT, wheel);

        game.run(3.0);

        for pair in game.take_trail(CLIENT, wheel).drawn.windows(2) {
            let turn = degrees_between(pair[0].rotation, pair[1].rotation).to_radians();
            let drawn = turn / STEP.as_secs_f32();
            assert!((drawn / rate - 1.0).abs() < 0.15, "{drawn} for {rate}");
        }
    }
}

fn a_fast_body_is_drawn_evenly(correction: Correction) {
    for speed in [100.0, 250.0] {
        let (mut game, velocity) = (game_on(Link::TYPICAL, correction), Vec3::X * speed);
        game.server().insert_resource(RelevancySettings::EVERYTHING);
        let body = game.spawn_with(Prop::Balloon, Vec3::Y * 30.0, Velocity::linear(velocity));
        game.run(2.0);
        game.take_trail(CLIENT, body);
        take_heard(&mut game, CLIENT);

        game.run(3.0);

        let heard = take_heard(&mut game, CLIENT).corrections;
        assert_eq!(heard.iter().find(|correction| correction.snapped), None);
        let trail = game.take_trail(CLIENT, body).drawn;
        assert_even(&trail, velocity * STEP.as_secs_f32(), 0.05);
    }
}

fn cargo_does_not_creep_on_a_turning_deck(correction: Correction) {
    for (rate, radius) in [(0.4, 2.0), (1.0, 3.0)] {
        let mut game = game_on(Link::TYPICAL, correction);
        let spinning = (
            RigidBody::KinematicVelocityBased,
            Velocity::angular(Vec3::Y * rate),
        );
        let deck = game.spawn_with(Prop::Paddle, Vec3::Y * 2.0, spinning);
        game.equip(deck, Collider::cuboid(8.0, 0.5, 8.0));
        let cargo = game.spawn(Prop::Crate, vec3(radius, 3.0, 0.0));
        game.run(5.0);
        let place = |game: &Game| {
            game.get::<Transform>(SERVER, deck).rotation.inverse() * game.position(cargo)
        };
        let start = place(&game);

        game.run(10.0);

        assert_near(place(&game), start, 0.004);
    }
}

#[test]
fn the_round_trip_follows_the_link_when_every_frame_is_long() {
    let mut game = Game::new(Link::TYPICAL);
    game.set_frame_rate(CLIENT, 0.8);
    game.run(15.0);
    let before = game.stats().round_trip;

    let delay = Link::TYPICAL.delay + seconds(0.3);
    game.set_link(
        0,
        Link {
            delay,
            ..Link::TYPICAL
        },
    );
    game.run(15.0);

    let rise = game.stats().round_trip.saturating_sub(before);
    assert!(
        (0.45..0.75).contains(&rise.as_secs_f32()),
        "{before:?} rose by {rise:?}"
    );
}

/// The groups of a mover, and of a wall that it passes through.
fn ghost_groups() -> [CollisionGroups; 2] {
    [
        CollisionGroups::new(Group::GROUP_1, !Group::GROUP_2),
        CollisionGroups::new(Group::GROUP_2, Group::ALL),
    ]
}

fn a_fast_body_is_not_stopped_by_a_wall_that_its_groups_ignore(correction: Correction) {
    let ([own, walls], velocity) = (ghost_groups(), Vec3::X * 30.0);
    let mut game = game_on(Link::TYPICAL, correction);
    let place = Transform::from_xyz(60.0, 5.0, 0.0);
    add_to_level(&mut game, (Collider::cuboid(0.5, 5.0, 5.0), place, walls));
    let body = game.spawn_with(Prop::Balloon, Vec3::Y * 5.0, Velocity::linear(velocity));
    game.equip(body, own);
    game.run(1.4);
    game.take_trail(CLIENT, body);

    // With no snapshots, the client has only its own guess at the wall.
    game.run_until(1.0, "it nears the wall", |game| {
        game.position(body).x > 58.0
    });
    game.set_link(0, Link::DEAD);
    game.run(0.25);

    let trail = game.take_trail(CLIENT, body).drawn;
    assert_even(&trail, velocity * STEP.as_secs_f32(), 0.1);
    assert!(trail.last().unwrap().translation.x > 61.0);
}

#[derive(Component, Serialize, Deserialize, Clone, Default)]
struct Idle;

impl ActorInput for Idle {}

/// Measures the distance to whatever is below.
#[derive(Component, Serialize, Deserialize)]
struct Altimeter(Option<f32>);

impl MovementRules for Altimeter {
    type Input = Idle;

    fn step(&mut self, _: &Idle, context: &mut MoveContext) {
        let hit = context.cast_ray(context.body.position, Dir3::NEG_Y, 20.0);
        self.0 = hit.map(|hit| hit.distance.round());
    }
}

#[test]
fn a_ray_from_rules_honours_the_actors_collision_groups() {
    let [own, shelves] = ghost_groups();
    for (groups, height) in [(CollisionGroups::default(), 4.0), (own, 10.0)] {
        let mut game = Game::with(Link::TYPICAL, |app, _| {
            app.add_movement_rules::<Altimeter>();
        });
        let place = Transform::from_xyz(0.0, 5.5, 0.0);
        add_to_level(&mut game, (Collider::cuboid(2.0, 0.5, 2.0), place, shelves));
        let body = game.spawn_with(Prop::Balloon, Vec3::Y * 10.0, (Altimeter(None), Idle));
        game.equip(body, groups);
        game.run(1.0);

        for peer in PEERS {
            assert_eq!(game.get::<Altimeter>(peer, body).0, Some(height));
        }
    }
}

#[test]
fn crates_that_have_touched_stay_put_once_they_sleep_at_any_frame_rate() {
    for (peer, rate) in [(CLIENT, 240.0), (SERVER, 30.0)] {
        let (mut game, mut rng) = (Game::new(Link::TYPICAL), fastrand::Rng::with_seed(7));
        let place = |i| vec3((i % 6) as f32 * 1.5, 0.5, (i / 6) as f32 * 1.5);
        let crates: Vec<_> = (0..30).map(|i| game.spawn(Prop::Crate, place(i))).collect();
        game.set_frame_rate(peer, rate);
        for _ in 0..48 {
            let kick = vec3(rng.f32() * 4.0 - 2.0, 4.0, rng.f32() * 4.0 - 2.0);
            game.shove(SERVER, crates[rng.usize(..30)], kick);
            game.run(0.25);
        }

        game.settle(&crates);

        game.assert_quiet_for(3.0, &crates);
        game.assert_all_match(&crates);
    }
}
