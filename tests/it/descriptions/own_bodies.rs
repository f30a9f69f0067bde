//! A client whose game builds or changes bodies itself.

use super::*;

/// A game whose clients add this to each prop as it arrives.
fn adding(extra: impl Bundle + Clone) -> Game {
    Game::with(Link::TYPICAL, move |app, peer| {
        let extra = extra.clone();
        if peer != SERVER {
            app.add_observer(move |add: On<Add, Prop>, mut commands: Commands| {
                commands.entity(add.entity).insert(extra.clone());
            });
        }
    })
}

#[test]
fn the_servers_body_wins_and_the_game_is_told_once_what_differed() {
    let mut game = adding((Collider::ball(2.0), Friction::new(0.0)));
    let crates = game.spawn_stacks(3, 1);
    game.settle(&crates);

    for &actor in &crates {
        assert_same_body(&game, CLIENT, actor);
    }
    game.assert_all_match(&crates);
    game.assert_messages(CLIENT, &["another `Collider`, `Friction`"]);
}

#[test]
fn a_body_that_a_system_builds_a_frame_later_counts_as_built_at_the_spawn() {
    let mut game = Game::new(Link::TYPICAL);
    let build = |new: Query<Entity, Added<Prop>>, mut commands: Commands| {
        new.iter()
            .for_each(|prop| _ = commands.entity(prop).insert(Sensor));
    };
    game.client(0).add_systems(First, build);
    let actor = game.spawn(Prop::Crate, Vec3::Y * 0.5);
    game.run(0.5);

    assert_same_body(&game, CLIENT, actor);
    game.assert_messages(CLIENT, &["another `Sensor`"]);
}

#[test]
fn a_late_joiner_is_not_told_of_what_the_server_has_changed_since_the_spawn() {
    let mut game = Game::new(Link::TYPICAL);
    let actor = game.spawn_resting_crate();
    game.actor_mut(SERVER, actor)
        .insert(Collider::ball(0.5))
        .remove::<Damping>();

    let late = game.join();

    assert_same_body(&game, late, actor);
    game.assert_messages(late, &[]);
}

#[test]
fn a_client_keeps_the_events_that_it_asks_for_beside_the_servers() {
    let (own, servers) = (
        ActiveEvents::COLLISION_EVENTS,
        ActiveEvents::CONTACT_FORCE_EVENTS,
    );
    let mut game = adding(own);
    let actor = game.spawn_with(Prop::Crate, Vec3::Y * 0.5, servers);
    game.run(3.0);
    assert_eq!(*game.get::<ActiveEvents>(CLIENT, actor), own | servers);

    game.actor_mut(SERVER, actor).remove::<ActiveEvents>();
    game.run(3.0);
    assert_eq!(*game.get::<ActiveEvents>(CLIENT, actor), own);
    assert_silent(&game);
}

#[test]
fn a_clients_later_change_stands_for_a_second_and_for_good_if_the_server_makes_it_too() {
    let mut game = Game::new(Link::TYPICAL);
    let crates = game.spawn_stacks(2, 1);
    game.settle(&crates);
    let has_changed = |game: &Game| [0, 1].map(|i| game.actor(CLIENT, crates[i]).contains::<Ccd>());

    crates
        .iter()
        .for_each(|&actor| _ = game.actor_mut(CLIENT, actor).insert(Ccd::enabled()));
    game.run(0.2);
    game.actor_mut(SERVER, crates[0]).insert(Ccd::enabled());
    game.watch(0.7, |game| assert_eq!(has_changed(game), [true, true]));
    game.run(0.5);

    assert_eq!(has_changed(&game), [true, false]);
    assert_silent(&game);
}

#[test]
fn an_actor_with_no_body_on_the_server_keeps_a_clients_own() {
    let mut game = adding((Collider::ball(0.2), Sensor));
    let actor = game.spawn(Prop::Marker, Vec3::Y);
    game.run(3.0);

    assert!(game.actor(CLIENT, actor).contains::<Collider>());
    assert_silent(&game);
}

#[test]
fn a_local_body_stays_on_the_server_for_one_actor_or_for_all() {
    for is_for_all in [false, true] {
        let mut game = Game::with(Link::TYPICAL, move |app, peer| {
            if is_for_all && peer == SERVER {
                app.register_required_components::<NetActor, LocalBody>();
            }
        });
        let one = spawn(&mut game, Vec3::Y, (ball(), LocalBody));
        let other = spawn(&mut game, vec3(3.0, 1.0, 0.0), ball());
        game.run(0.5);
        game.actor_mut(SERVER, one).insert(Friction::new(0.1));
        game.run(0.5);

        let has_body = |game: &Game, actor| !body_of(game.actor(CLIENT, actor)).is_empty();
        assert_eq!(
            [one, other].map(|actor| has_body(&game, actor)),
            [false, !is_for_all]
        );
        game.actor_mut(SERVER, one).remove::<LocalBody>();
        game.run(0.5);
        assert_same_body(&game, CLIENT, one);
    }
}

#[test]
fn a_client_keeps_its_own_local_body() {
    let mut game = adding((LocalBody, Restitution::new(0.1)));
    let actor = game.spawn_resting_crate();

    assert!(game.actor(CLIENT, actor).contains::<Restitution>());
    assert_silent(&game);
}

#[test]
fn a_level_actor_with_a_local_body_keeps_what_a_client_does_to_it() {
    let mut game = Game::with(Link::TYPICAL, |app, peer| {
        let lift = (NetActor::default(), Signature::from("lift"), Prop::Paddle);
        let mut lift = app.world_mut().spawn(lift);
        (peer == SERVER).then(|| lift.insert(LocalBody));
    });
    let world = game.client(0).world_mut();
    let lift = world
        .query_filtered::<Entity, With<Prop>>()
        .single(world)
        .unwrap();

    world.entity_mut(lift).insert(Sensor);
    game.run(3.0);

    assert_eq!(game.count::<Sensor>(CLIENT), 1);
}

#[test]
fn a_large_shape_that_a_client_builds_before_the_server_is_kept() {
    let terrain = Collider::heightfield(vec![0.0; 80 * 80], 80, 80, Vec3::ONE);
    let mut game = adding(terrain.clone());
    let actor = spawn(
        &mut game,
        Vec3::NEG_Y * 9.0,
        (Prop::Marker, RigidBody::Fixed),
    );
    game.run(3.0);

    game.actor_mut(SERVER, actor).insert(terrain);
    game.run(1.0);

    assert_same_body(&game, CLIENT, actor);
    assert_silent(&game);
}
