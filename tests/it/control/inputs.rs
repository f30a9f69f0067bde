//! Input on its way to the server.

use std::time::Duration;

use super::*;

#[test]
fn every_tap_is_seen_once_on_any_link() {
    for round_trip in [0, 100, 250] {
        let mut link = Link::PERFECT;
        (link.delay, link.loss) = (Duration::from_millis(round_trip / 2), 0.1);
        let (mut game, player) = playing(link);
        for tap in 0..100 {
            game.jump(CLIENT, player);
            game.run((2 + tap % 7) as f32 / 60.0);
        }
        game.run(1.0);
        assert_eq!(game.world(SERVER).resource::<Tally>().jumps, 100);
    }
}

#[test]
fn a_press_lasts_one_step_at_any_frame_rate() {
    for hertz in [20.0, 240.0] {
        let (mut game, player) = playing(Link::TYPICAL);
        game.set_frame_rate(CLIENT, hertz);
        for _ in 0..20 {
            game.jump(CLIENT, player);
            game.run(0.15);
        }
        game.run(1.0);
        for peer in [SERVER, CLIENT] {
            assert_eq!(game.world(peer).resource::<Tally>().jumps, 20);
        }
    }
}

#[test]
fn host_client_and_offline_player_cover_the_same_distance() {
    fn script(mut steps: Local<u32>, mut input: Single<&mut CharacterInput>) {
        *steps += 1;
        input.movement = match *steps {
            ..90 => vec3(0.6, 0.0, 0.8),
            90..150 => Vec3::NEG_X,
            _ => Vec3::ZERO,
        };
        input.jump |= *steps == 70;
    }
    let script = || script.before(ActorSystems::Correct);

    let ends = [SERVER, CLIENT].map(|peer| {
        let mut game = Game::new(Link::TYPICAL);
        let player = game.spawn_walker(Vec3::ZERO, ());
        game.possess(peer, player);
        game.app(peer).add_systems(FixedUpdate, script());
        game.run(5.0);
        game.position(player)
    });

    let mut offline = bevy_replicon_actors::testing::offline_app(|app| {
        app.add_plugins(bevy_replicon::RepliconPlugins);
        add_game(app);
    });
    let start = Transform::from_xyz(0.0, STANDING, 0.0);
    let owner = ControlledBy(bevy_replicon::prelude::ClientId::Server);
    let player = offline
        .world_mut()
        .spawn((Character::default(), start, owner))
        .id();
    (0..60).for_each(|_| offline.update());
    assert!(
        offline
            .world()
            .entity(player)
            .contains::<LocallyControlled>()
    );
    offline.add_systems(FixedUpdate, script());
    (0..300).for_each(|_| offline.update());

    let alone = offline
        .world()
        .get::<Transform>(player)
        .unwrap()
        .translation;
    assert!(alone.xz().length() > 5.0);
    ends.into_iter()
        .for_each(|end| assert_near(end, alone, 0.005));
}

#[test]
fn an_input_may_name_an_entity() {
    let (mut game, player) = playing(Link::TYPICAL);
    game.spawn_local(CLIENT, Prop::Marker, Vec3::ZERO);
    let target = game.spawn(Prop::Marker, Vec3::X);
    game.run(1.0);
    let private = game.spawn_local(CLIENT, Prop::Marker, Vec3::ZERO);
    let copy = game.actor(CLIENT, target).id();
    assert_ne!(copy, target);

    for (named, meant) in [(copy, target), (private, Entity::PLACEHOLDER)] {
        game.edit::<Orders>(CLIENT, player, |orders| orders.target = Some(named));
        game.run(0.5);
        assert_eq!(game.get::<Orders>(SERVER, player).target, Some(meant));
    }
}

#[test]
fn a_missing_input_is_repeated_briefly_and_then_the_character_stops() {
    let (mut game, player) = playing(Link::TYPICAL);
    game.walk(CLIENT, player, Vec3::X);
    game.run(1.0);

    game.set_link(0, Link::DEAD);
    game.run(0.25);
    assert_near(game.motion(SERVER, player).velocity, Vec3::X * 6.0, 0.01);
    game.run(0.75);
    assert_eq!(game.motion(SERVER, player).velocity, Vec3::ZERO);

    game.set_link(0, Link::TYPICAL);
    game.run(1.0);
    assert_near(game.motion(SERVER, player).velocity, Vec3::X * 6.0, 0.01);
    game.walk(CLIENT, player, Vec3::ZERO);
    game.run(2.0);
    game.assert_matches(player);
}

#[test]
fn the_lead_follows_the_link_so_that_input_arrives_just_in_time() {
    let (mut game, player) = playing(Link::TYPICAL);
    for (link, leads) in [
        (Link::TYPICAL, 3..=7),
        (Link::BAD, 8..=14),
        (Link::TYPICAL, 3..=7),
    ] {
        game.set_link(0, link);
        game.run(15.0);
        let tick = |game: &Game, peer| game.world(peer).resource::<ActorClock>().tick();
        let lead = tick(&game, CLIENT).since(tick(&game, SERVER));
        assert!(leads.contains(&lead), "{lead} ticks ahead");

        let jumps = game.world(SERVER).resource::<Tally>().jumps;
        let pressed = tick(&game, CLIENT) + 1;
        game.jump(CLIENT, player);
        game.run_until(1.0, "the server jumps", |game| {
            game.world(SERVER).resource::<Tally>().jumps > jumps
        });
        assert_eq!(tick(&game, SERVER), pressed);
    }
}
