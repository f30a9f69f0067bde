//! Replays leave no trace in the game.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::prelude::*;

use super::{force_replays, replaying_game, watch};
use crate::support::*;

/// How many collisions began and ended.
#[derive(Resource, Default, Debug, PartialEq)]
struct Heard(u32, u32);

fn listening_game() -> Game {
    Game::comparing(SLOW, |app, _| {
        force_replays(app);
        app.init_resource::<Heard>().add_systems(
            Update,
            |mut events: MessageReader<CollisionEvent>, mut heard: ResMut<Heard>| {
                for event in events.read() {
                    match event {
                        CollisionEvent::Started(..) => heard.0 += 1,
                        CollisionEvent::Stopped(..) => heard.1 += 1,
                    }
                }
            },
        );
    })
}

/// What the client hears of a balloon sent at `speed` through a sensor that begins `gap` from it.
fn heard_passing_a_sensor(gap: f32, speed: f32) {
    let mut game = listening_game();
    game.app(CLIENT).world_mut().spawn((
        Collider::cuboid(1.0, 1.0, 1.0),
        Sensor,
        ActiveEvents::COLLISION_EVENTS,
        Transform::from_xyz(1.5 + gap, 3.0, 0.0),
    ));
    let balloon = game.spawn(Prop::Balloon, Vec3::Y * 3.0);
    let witness = watch(&mut game, balloon);
    game.settle(&[balloon]);

    game.shove(SERVER, balloon, Vec3::X * speed);
    game.run(3.0);

    assert!(witness.replayed_ticks() > 100);
    assert_eq!(*game.world(CLIENT).resource::<Heard>(), Heard(1, 1));
}

#[test]
fn entering_a_sensor_is_one_event_however_often_it_is_replayed() {
    heard_passing_a_sensor(2.0, 3.1);
}

#[test]
fn an_entry_first_found_in_a_replay_is_one_event() {
    // It is well inside before the client hears that it has set off.
    heard_passing_a_sensor(0.1, 6.1);
}

#[test]
fn a_lasting_contact_is_not_announced_again() {
    let mut game = listening_game();
    let actor = game.spawn_resting_crate();
    let witness = watch(&mut game, actor);
    game.equip(actor, ActiveEvents::COLLISION_EVENTS);
    game.run(0.5);
    game.app(CLIENT).insert_resource(Heard::default());

    game.shove(SERVER, actor, Vec3::X * 6.0);
    game.run(2.0);

    assert!(witness.replayed_ticks() > 100);
    assert_eq!(*game.world(CLIENT).resource::<Heard>(), Heard(0, 0));
}

#[test]
fn a_games_systems_run_once_a_tick() {
    #[derive(Resource, Default)]
    struct Ticks(Vec<Tick>);

    let mut game = replaying_game();
    let actor = game.spawn_resting_crate();
    let witness = watch(&mut game, actor);
    let note = |clock: Res<ActorClock>, mut ticks: ResMut<Ticks>| ticks.0.push(clock.tick());
    game.app(CLIENT)
        .init_resource::<Ticks>()
        .add_systems(FixedUpdate, note.in_set(PhysicsSet::StepSimulation));

    game.shove(SERVER, actor, Vec3::X * 6.0);
    game.run(2.0);

    let ticks = &game.world(CLIENT).resource::<Ticks>().0;
    assert!(witness.replayed_ticks() > 100);
    assert!(ticks.len().abs_diff(120) <= 2);
    assert!(ticks.windows(2).all(|pair| pair[1].since(pair[0]) == 1));
}

#[test]
fn bodies_that_only_the_client_has_are_not_advanced() {
    let mut game = replaying_game();
    let actor = game.spawn(Prop::Balloon, Vec3::Y * 3.0);
    let witness = watch(&mut game, actor);
    let local = game.spawn_local(CLIENT, Prop::Balloon, vec3(0.0, 3.0, 1.1));
    let drift = Vec3::X * 1.03;
    let world = game.app(CLIENT).world_mut();
    world.entity_mut(local).insert(Velocity::linear(drift));

    game.shove(SERVER, actor, drift);
    game.run(2.0);

    assert!(witness.replayed_ticks() > 100);
    let trail = game.world(CLIENT).get::<Trail>(local).unwrap();
    assert_even(&trail.stepped, drift / 60.0, 0.001);
}

#[test]
fn replaying_across_a_teleport_a_spawn_and_a_despawn_ends_in_agreement() {
    let mut game = replaying_game();
    let [slider, doomed] = [0.0, 1.2].map(|x| game.spawn(Prop::Crate, vec3(x, 0.5, 0.0)));
    let witness = watch(&mut game, slider);
    game.shove(SERVER, slider, Vec3::X * 9.0);
    game.run(0.3);

    game.actor_mut(SERVER, doomed).despawn();
    let newcomer = game.spawn(Prop::Crate, vec3(1.5, 0.5, 10.0));
    game.run(0.05);
    game.actor_mut(SERVER, slider)
        .teleport(vec3(0.0, 0.5, 10.0), Quat::IDENTITY);
    game.run(0.4);
    game.assert_tracks(CLIENT, slider, 0.5, 0.05);
    game.settle(&[slider, newcomer]);

    assert!(witness.replayed_ticks() > 100);
    assert!(game.position(newcomer).x > 1.52, "it was never hit");
    assert_eq!(game.count::<NetActor>(CLIENT), 2);
    for actor in [slider, newcomer] {
        let context = game.get::<RapierContextEntityLink>(CLIENT, actor).0;
        let set = game.world(CLIENT).get::<RapierRigidBodySet>(context);
        let body = &set.unwrap().bodies[game.get::<RapierRigidBodyHandle>(CLIENT, actor).0];
        assert_near(body.translation(), game.position(actor), MATCH_METRES);
        assert_same_pose(*game.get(CLIENT, actor), *game.get(SERVER, actor));
        game.assert_matches(actor);
    }
    let drawn = game.take_trail(CLIENT, slider).drawn;
    assert!(
        !drawn
            .iter()
            .any(|at| (1.0..9.0).contains(&at.translation.z))
    );
}

#[test]
fn a_replay_just_after_an_origin_shift_moves_nothing() {
    let mut game = replaying_game();
    let [pusher, pushed] = [0.0, 1.0].map(|x| game.spawn(Prop::Crate, vec3(x, 0.5, 0.0)));
    let witness = watch(&mut game, pusher);
    game.shove(SERVER, pusher, Vec3::X * 12.0);
    game.run(0.4);

    let by = vec3(40.0, 0.0, -25.0);
    ShiftOrigin(by).apply(game.app(CLIENT).world_mut());
    let before = witness.replayed_ticks();

    for [seen, truth] in game.compare(CLIENT, pushed, 0.5) {
        assert_near(seen.translation + by, truth.translation, 0.05);
    }
    assert!(witness.replayed_ticks() > before);
}

#[test]
fn a_resting_body_stays_still_through_its_neighbours_replays() {
    let mut game = Game::new(SLOW);
    let resting = game.spawn_resting_crate();
    let bot = game.spawn_walker(Vec3::Z * 1.8, ());
    game.take_trail(CLIENT, resting);

    for way in [Vec3::X, Vec3::NEG_X].repeat(5) {
        game.walk(SERVER, bot, way);
        game.run(0.25);
    }

    for drawn in game.take_trail(CLIENT, resting).drawn {
        assert_near(drawn.translation, game.position(resting), 0.002);
    }
}
