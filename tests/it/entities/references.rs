//! Messages, components and children that name an actor, under relevancy and streaming.

use bevy_replicon::shared::replication::registry::ReplicationRegistry;

use super::*;

fn mention(game: &mut Game, number: usize, actor: Entity) {
    let (targets, message) = (SendTargets::All, Mention(number, actor));
    game.server()
        .world_mut()
        .write_message(ToClients { targets, message });
}

fn spawn_field(game: &mut Game, count: usize) -> Vec<Entity> {
    let place = |i| vec3((i % 20) as f32 * 2.0, 2.0, (i / 20) as f32 * -2.0);
    (0..count)
        .map(|i| game.spawn(Prop::Marker, place(i)))
        .collect()
}

#[test]
fn a_player_and_what_it_carries_never_leave_its_client() {
    let mut game = game_with(|_, _| {});
    let player = spawn_player(&mut game);
    let sword = game.spawn(Prop::Marker, Vec3::Y);
    game.actor_mut(SERVER, sword)
        .attach(player, AttachPose::Snap);
    game.run(1.0);
    let copies = |game: &Game| [player, sword].map(|actor| game.find(CLIENT, actor));
    let before = copies(&game);

    for ground in [FAR, Vec3::ZERO, -FAR, FAR, Vec3::ZERO, FAR] {
        send_to(&mut game, player, ground);
        game.step();
        assert_eq!(copies(&game), before);
    }
}

#[test]
fn messages_about_a_burst_of_new_actors_all_arrive_in_order() {
    let mut game = game_with(|_, _| {});
    let player = spawn_player(&mut game);

    for (number, actor) in spawn_field(&mut game, 400).into_iter().enumerate() {
        mention(&mut game, number, actor);
    }
    game.step();
    mention(&mut game, 400, player);
    game.run(3.0);

    assert_eq!(
        game.world(CLIENT).resource::<Heard>().0,
        Vec::from_iter(0..=400)
    );
    assert_told(&game, &[]);
}

#[test]
fn a_newcomer_hears_of_an_actor_that_is_last_in_its_queue() {
    let mut game = game_with(|app, _| {
        app.add_observer(
            |add: On<Add, AuthorizedClient>,
             flags: Query<Entity, With<Health>>,
             mut commands: Commands| {
                let targets = SendTargets::Single(ClientId::Client(add.entity));
                for flag in &flags {
                    commands.write_message(ToClients {
                        targets,
                        message: Mention(7, flag),
                    });
                }
            },
        );
    });
    spawn_field(&mut game, 400);
    game.spawn_with(Prop::Marker, Vec3::X * 100.0, Health(1));
    game.run(0.5);

    let newcomer = game.join();

    assert_eq!(game.world(newcomer).resource::<Heard>().0, [7]);
}

#[test]
fn an_event_reaches_a_client_whose_queue_still_holds_its_actor() {
    #[derive(Serialize, Deserialize, Clone)]
    struct Ping;

    let mut game = game_with(|app, _| {
        app.add_actor_event::<Ping>().add_observer(
            |ping: On<ActorEvent<Ping>>, mut heard: ResMut<Heard>| {
                heard.0.push(ping.actor.iter().count());
            },
        );
    });
    let last = spawn_field(&mut game, 400)[399];
    game.run(0.05);

    game.actor_mut(SERVER, last).announce(Ping);
    game.run(1.0);

    assert_eq!(game.world(CLIENT).resource::<Heard>().0, [1]);
}

#[test]
fn a_message_about_a_far_actor_arrives_and_a_kept_actor_has_its_components() {
    let mut game = game_with(|_, _| {});
    let player = spawn_player(&mut game);
    let lost = game.spawn(Prop::Crate, -FAR + Vec3::Y * 0.5);
    let kept = game.spawn_with(Prop::Crate, FAR + Vec3::Y * 0.5, (KeepOnClients, Health(9)));
    game.run(1.0);

    mention(&mut game, 0, kept);
    game.actor_mut(SERVER, kept).insert(Health(3));
    game.run(1.0);
    assert_told(&game, &[]);
    mention(&mut game, 1, lost);
    game.run(1.0);

    assert_told(&game, &[]);
    assert_eq!(game.world(CLIENT).resource::<Heard>().0, [0, 1]);
    let copy = game.find(CLIENT, kept);
    for _ in 0..2 {
        assert_eq!(game.get::<Health>(CLIENT, kept), &Health(3));
        assert!(game.actor(CLIENT, kept).contains::<ActorAbsent>() && !is_drawn(&game, kept));
        let stale = game.capsule(CLIENT, kept);
        assert!(!is_solid(&mut game, CLIENT, stale));
        send_to(&mut game, player, FAR - Vec3::X * 5.0);
        assert!(!game.actor(CLIENT, kept).contains::<ActorAbsent>() && is_drawn(&game, kept));
        assert!(is_solid(&mut game, CLIENT, FAR));
        game.assert_matches(kept);
        send_to(&mut game, player, Vec3::Z * 5.0);
    }
    assert_eq!(game.find(CLIENT, kept), copy);
}

#[test]
fn references_and_replicated_children_outlast_a_time_out_of_range() {
    let mut game = game_with(|app, _| _ = app.replicate::<ChildOf>());
    let player = spawn_player(&mut game);
    let [named, parent] = [-3.0, 3.0].map(|x| game.spawn(Prop::Crate, vec3(x, 0.5, 0.0)));
    let world = game.server().world_mut();
    let quest = world.spawn((Replicated, Target(named))).id();
    let lamp = world.spawn((Replicated, ChildOf(parent))).id();
    let flame = world.spawn((Replicated, Health(1), ChildOf(lamp))).id();
    game.run(1.0);

    send_to(&mut game, player, FAR);
    assert_eq!(
        [parent, lamp, flame].map(|entity| game.find(CLIENT, entity)),
        [None; 3]
    );
    send_to(&mut game, player, Vec3::Z * 5.0);

    assert_eq!(
        Some(game.get::<Target>(CLIENT, quest).0),
        game.find(CLIENT, named)
    );
    for (child, parent) in [(flame, lamp), (lamp, parent)] {
        assert_eq!(
            Some(game.get::<ChildOf>(CLIENT, child).parent()),
            game.find(CLIENT, parent)
        );
    }
    game.assert_all_match(&[named, parent]);
}

#[test]
fn an_item_whose_carrier_dies_is_let_go_where_it_was() {
    for phase in 0..6 {
        let mut game = Game::new(Link::BAD);
        let knight = game.spawn_walker(Vec3::X * 10.0, ());
        let sword = game.spawn(Prop::Crate, vec3(10.0, 3.0, 0.0));
        game.actor_mut(SERVER, sword)
            .attach(knight, AttachPose::KeepWorld);
        game.run(2.0 + phase as f32 / 60.0);
        game.take_trail(CLIENT, sword);

        game.actor_mut(SERVER, knight).despawn();
        game.settle(&[sword]);

        assert_no_jump(&game.take_trail(CLIENT, sword).drawn, 0.5);
        game.assert_matches(sword);
    }
}

#[test]
fn the_games_despawn_function_is_called_for_actors() {
    let mut game = game_with(|app, _| {
        let mut registry = app.world_mut().resource_mut::<ReplicationRegistry>();
        registry.despawn = |_, mut entity| _ = entity.insert(Health(0));
    });
    let actor = game.spawn_resting_crate();

    game.actor_mut(SERVER, actor).despawn();
    game.run(2.0);

    assert_eq!(game.get::<Health>(CLIENT, actor), &Health(0));
}

#[test]
fn a_game_that_replicates_transform_still_has_a_smooth_player() {
    let mut game = game_with(|app, _| _ = app.replicate::<Transform>());
    let player = spawn_player(&mut game);
    let pickup = game
        .server()
        .world_mut()
        .spawn((Replicated, Transform::default(), Glide(Vec3::X)))
        .id();
    game.walk(CLIENT, player, Vec3::X);
    game.run(1.0);
    game.take_trail(CLIENT, player);

    game.run(3.0);

    assert_even(&game.take_trail(CLIENT, player).drawn, Vec3::X * 0.1, 0.1);
    assert_near(game.capsule(CLIENT, pickup), game.position(pickup), 0.3);
}
