//! Spawns, despawns and events take effect when their actor is drawn at their tick.

use super::{
    walls::{WALL, add_wall},
    *,
};
use crate::support::{Glide, seconds, under_each_correction};

under_each_correction!(
    drawn_time_names_the_moment_at_which_an_actor_is_shown,
    an_event_comes_once_and_before_the_despawn_of_its_tick,
);

const START: Vec3 = Vec3::new(0.0, 2.0, 3.0);
/// Slow, but losing nothing.
const DISTANT: Link = Link {
    loss: 0.0,
    ..Link::BAD
};

/// A client that draws a quarter of a second later than it must.
fn spectating() -> Game {
    let (mut game, _) = range(DISTANT, Correction::Interpolate, |app| {
        add_wall(app.insert_resource(InterpolateSettings {
            extra_delay: seconds(0.25),
            ..default()
        }));
    });
    game.run(2.0);
    game
}

fn spawn_rocket(game: &mut Game, from: Vec3) -> Entity {
    let world = game.server().world_mut();
    world.spawn((NetActor::default(), rocket(from))).id()
}

fn drawn_time_names_the_moment_at_which_an_actor_is_shown(correction: Correction) {
    let (mut game, _) = range(Link::TYPICAL, correction, |_| {});
    game.set_frame_rate(CLIENT, 144.0);
    let actor = game.spawn_with(Prop::Marker, START, Glide(Vec3::X * 6.0));
    game.run(3.0);

    for _ in 0..60 {
        game.step();
        let copy = game.actor(CLIENT, actor).id();
        let drawn_time = |In(actor), drawn: DrawnTime| drawn.of(actor);
        let world = game.app(CLIENT).world_mut();
        let time = world.run_system_cached_with(drawn_time, copy).unwrap();
        let then = game.position(actor).x + 0.1 * time.since(game.server_tick());
        let shown = game.mesh(CLIENT, actor).translation.x;
        assert!((shown - then).abs() < 0.02, "drawn at {shown}, not {then}");
    }
}

#[test]
fn an_interpolated_rocket_is_hidden_until_its_spawn_is_drawn() {
    let mut game = spectating();
    let rocket = spawn_rocket(&mut game, START);
    let born = game.server_tick();

    game.run_until(1.0, "it arrives", |game| {
        game.find(CLIENT, rocket).is_some()
    });
    game.run(0.15);
    assert!(game.shown(CLIENT).sightings.is_empty());
    game.run(0.5);

    let log = game.shown(CLIENT);
    let first = log.sightings[0];
    assert!(
        first.time.since(born).abs() <= 2.0,
        "{first:?}, born {born:?}"
    );
    assert!(first.at.distance(START) <= 2.0 * STRIDE, "{first:?}");
    assert_eq!(log.appearances, [first.frame]);
}

#[test]
fn an_interpolated_rocket_flies_on_to_its_impact_and_explodes_there() {
    let mut game = spectating();
    spawn_rocket(&mut game, START);

    game.run(2.0);

    let log = game.shown(CLIENT);
    let (last, bang) = (log.sightings.last().unwrap(), &log.bangs[0]);
    assert!(last.at.x > WALL - 2.0 * STRIDE, "{last:?}");
    assert_eq!(bang.tick, game.shown(SERVER).bangs[0].tick);
    assert!(
        (0.0..1.1).contains(&bang.drawn.unwrap().since(bang.tick)),
        "{bang:?}"
    );
    assert!(
        bang.frame.abs_diff(last.frame) < seconds(0.04),
        "{bang:?}, {last:?}"
    );
    assert_eq!(game.count::<Rocket>(CLIENT), 0);
}

#[test]
fn a_rocket_whose_spawn_and_despawn_arrive_together_is_still_drawn() {
    let mut game = spectating();
    spawn_rocket(&mut game, START.with_x(WALL - 8.0));

    game.stall(CLIENT, seconds(0.28));
    game.run(2.0);

    let log = game.shown(CLIENT);
    assert!(log.sightings.len() >= 3, "{:?}", log.sightings);
    assert!(log.sightings.iter().all(|seen| seen.at.x < WALL));
    assert_eq!(game.count::<Rocket>(CLIENT), 0);
}

#[test]
fn an_interpolated_rocket_reaches_its_impact_on_a_bad_link() {
    let (mut game, _) = range(Link::BAD, Correction::Interpolate, add_wall);

    for _ in 0..20 {
        spawn_rocket(&mut game, START);
        game.run(1.6);
        let last = game.shown(CLIENT).sightings.last().unwrap();
        assert!(last.at.x > WALL - 2.0 * STRIDE, "{last:?}");
    }

    for bang in &game.shown(CLIENT).bangs {
        assert!(bang.drawn.is_none_or(|drawn| drawn.since(bang.tick) >= 0.0));
    }
}

fn an_event_comes_once_and_before_the_despawn_of_its_tick(correction: Correction) {
    let (mut game, _) = range(Link::PERFECT, correction, add_wall);
    spawn_rocket(&mut game, START);

    game.run(2.0);

    for peer in [SERVER, CLIENT] {
        let log = game.shown(peer);
        let actors: Vec<_> = log.bangs.iter().map(|bang| bang.actor).collect();
        assert_eq!(actors, [Some(log.sightings[0].rocket)]);
    }
}

#[test]
fn each_event_waits_for_its_own_actor_and_a_late_one_comes_at_once() {
    let mut game = spectating();
    let [slow, quick] = [1.0, 2.0].map(|z| game.spawn(Prop::Marker, Vec3::Z * z));
    game.run(1.0);
    game.actor_mut(CLIENT, quick)
        .insert(ActorOverride(Correction::Predict));
    game.run(1.0);

    game.actor_mut(SERVER, slow).announce(Bang);
    game.actor_mut(SERVER, quick).announce(Bang);
    let heard = |game: &Game| -> Vec<_> {
        game.shown(CLIENT)
            .bangs
            .iter()
            .map(|bang| bang.actor)
            .collect()
    };

    game.run_for(DISTANT.delay + DISTANT.jitter + seconds(0.05));
    let [slow, quick] = [slow, quick].map(|actor| game.find(CLIENT, actor));
    assert_eq!(heard(&game), [quick]);
    game.run(0.5);
    assert_eq!(heard(&game), [quick, slow]);
}

#[test]
fn an_event_of_an_actor_that_a_client_never_had_still_comes() {
    let mut game = spectating();
    let rocket = spawn_rocket(&mut game, START);
    game.actor_mut(SERVER, rocket).announce(Bang);
    game.actor_mut(SERVER, rocket).despawn();

    game.run(1.0);

    let bangs = &game.shown(CLIENT).bangs;
    assert!(
        matches!(bangs[..], [Heard { actor: None, .. }]),
        "{bangs:?}"
    );
}

#[test]
fn announcing_an_unregistered_event_is_reported() {
    let mut game = Game::new(Link::PERFECT);
    let actor = game.spawn(Prop::Marker, START);

    game.actor_mut(SERVER, actor).announce(Bang);

    let problems = game.world(SERVER).resource::<ActorProblems>();
    assert!(problems.iter().any(|text| text.contains("add_actor_event")));
}
