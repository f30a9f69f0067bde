//! What descriptions cost, and what they reveal.

use super::*;

/// The bytes that a client is sent until it has a level of 4,096 like crates.
fn bytes_to_join(is_local: bool) -> u64 {
    let mut game = Game::unjoined(Link::PERFECT, Correction::Auto);
    for index in 0..4096 {
        let at = vec3(
            (index % 64) as f32 * 3.0 - 96.0,
            0.5,
            (index / 64) as f32 * 3.0 - 96.0,
        );
        let body = (
            RigidBody::Dynamic,
            Collider::cuboid(0.5, 0.5, 0.5),
            Friction::new(0.8),
        );
        let actor = spawn(&mut game, at, body);
        if is_local {
            game.actor_mut(SERVER, actor).insert(LocalBody);
        }
    }
    game.run(3.0);
    game.add_client();
    while game.count::<NetActor>(CLIENT) < 4096 {
        assert!(game.now() < seconds(20.0));
        game.step();
    }
    assert_eq!(
        game.count::<Friction>(CLIENT),
        if is_local { 0 } else { 4096 }
    );
    game.downstream(0).bytes
}

#[test]
fn a_level_of_like_bodies_takes_under_a_twentieth_more_to_join() {
    let [with, without] = [false, true].map(bytes_to_join);
    assert!(with * 100 <= without * 105, "{with} against {without}");
}

/// A hull of over a kilobyte.
fn boulder() -> Collider {
    let mut rng = fastrand::Rng::with_seed(3);
    let point = |_| vec3(rng.f32() - 0.5, rng.f32() - 0.5, rng.f32() - 0.5).normalize();
    Collider::convex_hull(&Vec::from_iter((0..100).map(point))).unwrap()
}

#[test]
fn a_shape_is_sent_once_however_many_actors_share_it_and_whatever_else_changes() {
    let mut game = Game::new(Link::PERFECT);
    let heard = game.overhear();
    let bytes_of = |game: &mut Game| {
        game.run(1.0);
        heard
            .take()
            .iter()
            .map(|(_, message)| message.len())
            .sum::<usize>()
    };
    let idle = bytes_of(&mut game);

    spawn(&mut game, Vec3::NEG_Y * 9.0, boulder());
    let first = bytes_of(&mut game) - idle;
    let second = spawn(&mut game, Vec3::NEG_Y * 20.0, boulder());
    let again = bytes_of(&mut game) - idle;
    game.actor_mut(SERVER, second).insert(Friction::new(0.1));
    let changed = bytes_of(&mut game) - idle;

    assert!(
        first > 1500 && again < 150 && changed < 50,
        "{first}, {again}, {changed}"
    );
    assert_same_body(&game, CLIENT, second);
}

#[test]
fn bodies_that_change_on_every_step_keep_to_the_budget_and_starve_no_spawn() {
    let mut game = Game::with(Link::TYPICAL, |app, _| {
        app.world_mut()
            .resource_mut::<BudgetSettings>()
            .kbit_per_second = 100.0;
    });
    let actors = Vec::from_iter((0..300).map(|index| {
        let body = (Collider::ball(0.1), Friction::new(index as f32));
        spawn(&mut game, vec3(index as f32 * 0.3, 9.0, 0.0), body)
    }));
    game.run(5.0);
    let (before, mut new) = (game.downstream(0).bytes, None);

    for frame in 0..300 {
        for &actor in &actors {
            game.edit::<Friction>(SERVER, actor, |own| own.coefficient += 0.001);
        }
        if frame == 240 {
            new = Some(spawn(&mut game, Vec3::Y, ball()));
        }
        game.step();
    }

    let bytes = game.downstream(0).bytes - before;
    assert!(bytes <= 5 * 12_500, "{bytes} bytes in five seconds");
    assert_same_body(&game, CLIENT, new.unwrap());
    game.run(3.0);
    actors
        .iter()
        .for_each(|&actor| assert_same_body(&game, CLIENT, actor));
}

filter!(Hidden, Entity, WhileVisible);
filter!(Fog, Entity, AfterFirstVisibility);

#[test]
fn local_bodies_and_those_of_hidden_actors_change_no_byte() {
    let [first, second] = [1.0, 2.0].map(|secret: f32| {
        let mut game = Game::with(Link::TYPICAL, |app, _| {
            app.add_visibility_filter::<Hidden>()
                .add_visibility_filter::<Fog>();
        });
        let heard = game.overhear();
        let fogged = spawn(&mut game, Vec3::Y * 9.0, Collider::ball(1.0));
        let hidden = spawn(&mut game, Vec3::Y * 9.0, (Collider::ball(secret), Hidden));
        let far = spawn(&mut game, Vec3::X * 900.0, Collider::ball(secret));
        let local = spawn(
            &mut game,
            Vec3::Y * 9.0,
            (Collider::ball(secret), LocalBody),
        );
        game.run(1.0);
        if secret == 2.0 {
            game.actor_mut(SERVER, local).insert(Friction::new(secret));
        }
        game.actor_mut(SERVER, fogged).insert(Fog);
        game.run(1.0);
        for actor in [fogged, hidden, far] {
            game.actor_mut(SERVER, actor).insert(Friction::new(secret));
        }
        // This shares its pieces with the secrets of only one match.
        spawn(
            &mut game,
            Vec3::Y * 9.0,
            (Collider::ball(2.0), Friction::new(2.0)),
        );
        game.run(1.0);
        let sent = heard.take();
        game.actor_mut(SERVER, fogged).remove::<Fog>();
        game.run(1.0);
        assert_same_body(&game, CLIENT, fogged);
        sent
    });
    assert_eq!(first, second);
}
