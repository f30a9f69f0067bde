//! Each figure against a link whose delay, loss and bytes are known, and the warnings that name a cause.

use bevy::{
    diagnostic::{DiagnosticPath, DiagnosticsStore},
    prelude::*,
};
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{
    prelude::{ActorDiagnosticsPlugin as Figure, *},
    testing::{Link, Peer},
};

use crate::support::{CLIENT, Game, Glide, Orbit, Prop, SERVER, seconds};

/// Six frames each way.
const STEADY: Link = Link {
    delay: std::time::Duration::from_millis(95),
    ..Link::PERFECT
};

#[derive(Resource, Default)]
struct Heard(Vec<ActorCorrected>);

fn measured(link: Link) -> Game {
    Game::with(link, |app, _| {
        let listen = |mut corrections: MessageReader<ActorCorrected>, mut heard: ResMut<Heard>| {
            heard.0.extend(corrections.read())
        };
        app.add_plugins(Figure)
            .init_resource::<Heard>()
            .add_systems(Last, listen);
    })
}

fn spawn_restless(game: &mut Game) -> Entity {
    game.spawn_with(Prop::Marker, Vec3::Y, (Glide(Vec3::X * 6.0), Orbit(9.0)))
}

/// Runs on, and leaves each store with that time's measurements alone. It can hold 30 s of them.
fn measure_for(game: &mut Game, duration: f32) {
    for peer in [SERVER, CLIENT] {
        let mut store = game
            .app(peer)
            .world_mut()
            .resource_mut::<DiagnosticsStore>();
        store
            .iter_mut()
            .for_each(|diagnostic| diagnostic.clear_history());
    }
    game.run(duration);
}

fn mean(game: &Game, peer: Peer, path: &DiagnosticPath) -> f64 {
    let values: Vec<_> = game
        .world(peer)
        .resource::<DiagnosticsStore>()
        .get(path)
        .unwrap()
        .values()
        .collect();
    values.iter().copied().sum::<f64>() / values.len() as f64
}

#[track_caller]
fn assert_on_both(game: &Game, path: DiagnosticPath, expected: f64, slack: f64) {
    for peer in [SERVER, CLIENT] {
        let value = mean(game, peer, &path);
        assert!(
            (value - expected).abs() <= slack,
            "{path} is {value} on {peer:?}, not {expected}"
        );
    }
}

fn take_heard(game: &mut Game) -> Vec<ActorCorrected> {
    std::mem::take(&mut game.app(CLIENT).world_mut().resource_mut::<Heard>().0)
}

fn problems(game: &Game) -> Vec<&str> {
    game.world(CLIENT)
        .resource::<ActorProblems>()
        .iter()
        .collect()
}

#[test]
fn round_trip_jitter_and_loss_are_the_links() {
    let mut game = measured(STEADY);
    spawn_restless(&mut game);
    measure_for(&mut game, 3.0);
    assert_on_both(&game, Figure::ROUND_TRIP, 200.0, 2.0);
    assert_on_both(&game, Figure::JITTER, 0.0, 1.0);
    assert_on_both(&game, Figure::LOSS, 0.0, 0.001);

    // Each way takes seven, eight or nine frames, so the trip deviates by 15 ms on average.
    game.set_link(
        0,
        Link {
            delay: seconds(0.1),
            jitter: seconds(0.05),
            loss: 0.1,
        },
    );
    game.run(10.0);
    measure_for(&mut game, 25.0);
    assert_on_both(&game, Figure::ROUND_TRIP, 266.7, 8.0);
    assert_on_both(&game, Figure::JITTER, 15.0, 4.0);
    assert_on_both(&game, Figure::LOSS, 0.1, 0.035);
}

#[test]
fn bytes_and_the_budgets_share_are_what_the_link_carried() {
    let mut game = measured(STEADY);
    game.app(SERVER).insert_resource(BudgetSettings {
        kbit_per_second: 100.0,
        ..default()
    });
    for _ in 0..20 {
        spawn_restless(&mut game);
    }
    game.run(3.0);

    let before = (game.downstream(0), game.upstream(0));
    measure_for(&mut game, 10.0);
    let (down, up) = (
        (game.downstream(0) - before.0).bytes as f64 / 10.0,
        (game.upstream(0) - before.1).bytes as f64 / 10.0,
    );
    assert!(down > 3000.0);
    assert_on_both(&game, Figure::BYTES_DOWN, down, down * 0.02);
    assert_on_both(&game, Figure::BYTES_UP, up, up * 0.02);
    assert_on_both(&game, Figure::BUDGET_USED, down / 12_500.0, 0.03);
}

#[test]
fn the_lead_is_how_far_ahead_the_client_runs_and_late_inputs_are_counted() {
    let mut game = measured(STEADY);
    let player = game.spawn_walker(Vec3::ZERO, ());
    measure_for(&mut game, 1.0);
    assert_on_both(&game, Figure::CLOCK_LEAD, 0.0, 1.0);

    game.possess(CLIENT, player);
    measure_for(&mut game, 2.0);
    let tick = |peer| game.world(peer).resource::<ActorClock>().tick();
    let ahead = f64::from(tick(CLIENT).since(tick(SERVER))) * 1000.0 / 60.0;
    assert!(ahead > 100.0);
    assert_on_both(&game, Figure::CLOCK_LEAD, ahead, 17.0);
    assert_on_both(&game, Figure::LATE_INPUTS, 0.0, 0.0);

    // Thirty inputs come at once. Only the last one or two are in time.
    game.set_link(0, Link::DEAD);
    measure_for(&mut game, 0.5);
    game.set_link(0, STEADY);
    game.run(3.5);
    assert_on_both(&game, Figure::LATE_INPUTS, 29.0 / 4.0, 0.75);
}

#[test]
fn the_server_has_figures_for_each_client() {
    let mut game = measured(STEADY);
    game.join();
    game.set_link(
        1,
        Link {
            delay: seconds(0.045),
            ..STEADY
        },
    );
    spawn_restless(&mut game);
    game.run(5.0);

    let millis = [0, 1].map(|client| {
        game.get::<ConnectedClientDiagnostics>(SERVER, game.client_entity(client))
            .round_trip
            .as_millis()
    });
    assert!(
        millis[0].abs_diff(200) <= 2 && millis[1].abs_diff(100) <= 2,
        "{millis:?}"
    );
}

#[test]
fn a_misprediction_is_told_with_its_size_and_its_replay_is_counted() {
    let mut game = measured(STEADY);
    let actor = game.spawn_resting_crate();
    take_heard(&mut game);

    measure_for(&mut game, 0.0);
    game.shove(SERVER, actor, Vec3::X * 4.0);
    game.run(0.5);

    // It has slid for about a tenth of a second before the client hears.
    let heard = take_heard(&mut game);
    assert_eq!(
        (heard[0].entity, heard[0].reason, heard[0].snapped),
        (
            game.actor(CLIENT, actor).id(),
            CorrectionReason::Mispredicted,
            false
        )
    );
    assert!((0.3..0.55).contains(&heard[0].distance), "{heard:?}");
    let size = game
        .world(CLIENT)
        .resource::<DiagnosticsStore>()
        .get(&Figure::CORRECTION_SIZE)
        .unwrap()
        .values()
        .fold(0.0, |most, &size| size.max(most));
    assert!(
        size > f64::from(heard[0].distance) / heard.len() as f64 - 1e-4
            && size <= f64::from(heard[0].distance) + 1e-4
    );
    // One correction is enough. Its snapshot took six ticks to come, of which the last is the live step.
    let replayed = mean(&game, CLIENT, &Figure::REPLAYED_STEPS) * 0.5;
    assert_eq!(replayed.round(), 5.0, "{heard:?}");
}

#[test]
fn snaps_are_told_with_their_reasons_and_counted() {
    let mut game = measured(STEADY);
    game.app(CLIENT).insert_resource(Correction::Steer);
    let actor = game.spawn_with(Prop::Balloon, Vec3::Y * 3.0, Velocity::linear(Vec3::X));
    game.run(2.0);
    take_heard(&mut game);

    measure_for(&mut game, 0.0);
    game.actor_mut(SERVER, actor)
        .teleport(vec3(0.0, 3.0, 10.0), Quat::IDENTITY);
    game.run(1.0);
    game.actor_mut(SERVER, actor)
        .get_mut::<Transform>()
        .unwrap()
        .translation
        .z += 6.0;
    game.run(1.0);

    let snaps: Vec<_> = take_heard(&mut game)
        .iter()
        .filter(|heard| heard.snapped)
        .map(|heard| heard.reason)
        .collect();
    assert_eq!(
        snaps,
        [CorrectionReason::Teleported, CorrectionReason::TooFar]
    );
    assert!((mean(&game, CLIENT, &Figure::SNAPS) - 1.0).abs() < 0.1);
}

#[test]
fn actors_are_ranked_by_bytes_and_by_corrections() {
    let mut game = measured(STEADY);
    game.spawn_resting_crate();
    let gentle = game.spawn_with(Prop::Marker, Vec3::Y, (Glide(Vec3::X), Orbit(1.0)));
    let wild = spawn_restless(&mut game);
    game.run(12.0);

    for peer in [SERVER, CLIENT] {
        let expected = [wild, gentle].map(|actor| game.actor(peer, actor).id());
        let rank = |ranking: ActorRanking| (ranking.most_bytes(2), ranking.most_corrected(2));
        let (bytes, corrected) = game.app(peer).world_mut().run_system_cached(rank).unwrap();
        assert!(bytes.iter().map(|&(actor, _)| actor).eq(expected));
        // Twenty records a second, of five to fifteen bytes.
        assert!((100.0..300.0).contains(&bytes[0].1), "{bytes:?}");
        assert!(
            corrected
                .iter()
                .map(|&(actor, _)| actor)
                .eq(expected.into_iter().filter(|_| peer == CLIENT))
        );
    }
}

#[test]
fn without_the_plugin_nothing_is_measured() {
    let mut game = Game::new(STEADY);
    spawn_restless(&mut game);
    game.run(1.0);

    assert_eq!(game.count::<ConnectedClientDiagnostics>(SERVER), 0);
    let ranked = game
        .app(CLIENT)
        .world_mut()
        .run_system_cached(|ranking: ActorRanking| ranking.most_bytes(5));
    assert!(ranked.unwrap().is_empty());
}

/// Knocks two crates into each other for a while, after `spoil` has changed the client's copy of one.
fn problems_after(spoil: fn(&mut EntityWorldMut)) -> Vec<String> {
    let mut game = Game::new(Link::TYPICAL);
    let (odd, other) = (
        game.spawn(Prop::Crate, Vec3::Y * 0.5),
        game.spawn(Prop::Crate, vec3(2.0, 0.5, 0.0)),
    );
    game.run(1.0);
    spoil(game.actor_mut(CLIENT, odd).insert(Name::new("odd one")));
    for _ in 0..40 {
        let towards = (game.position(other) - game.position(odd)).normalize();
        game.shove(SERVER, odd, towards * 4.0 + Vec3::Y * 2.0);
        game.run(0.6);
    }
    problems(&game).into_iter().map(Into::into).collect()
}

#[test]
fn a_body_that_differs_from_the_servers_is_named_once_with_the_cause() {
    let cases: [(fn(&mut EntityWorldMut), _); 3] = [
        (|actor| _ = actor.remove::<Collider>(), "no collider"),
        (
            |actor| _ = actor.insert(ColliderMassProperties::Density(20.0)),
            "mass is 20.000 kg here and about 1.000 kg",
        ),
        (|actor| _ = actor.insert(GravityScale(0.3)), "gravity"),
    ];
    for (spoil, cause) in cases {
        let problems = problems_after(spoil);
        assert!(
            matches!(&problems[..], [only] if only.contains("odd one") && only.contains(cause)),
            "{problems:?}"
        );
    }
}

#[test]
fn a_body_that_is_merely_knocked_about_is_not() {
    assert_eq!(problems_after(|_| {}), [""; 0]);
}
