//! When a change of body takes effect.

use super::*;

#[test]
fn a_player_walks_through_a_door_that_the_server_has_opened_in_any_way() {
    let ways: [fn(&mut EntityWorldMut); 5] = [
        |door| _ = door.insert(Sensor),
        |door| _ = door.insert(Collider::cuboid(1.0, 0.05, 3.0)),
        |door| _ = door.insert(CollisionGroups::new(Group::ALL, Group::NONE)),
        |door| _ = door.insert(ColliderScale::Absolute(Vec3::splat(0.01))),
        |door| _ = door.remove::<Collider>(),
    ];
    for open in ways {
        let mut game = Game::in_level(|_| {});
        let body = (RigidBody::Fixed, Collider::cuboid(1.0, 2.0, 3.0));
        let door = spawn(&mut game, vec3(5.0, 2.0, 0.0), body);
        let player = game.spawn_player(Vec3::ZERO, ());

        open(&mut game.actor_mut(SERVER, door));
        game.run(0.3);
        game.walk(CLIENT, player, Vec3::X);
        game.run(2.0);

        assert!(game.position(player).x > 8.0);
        game.assert_predicted();
    }
}

#[test]
fn a_component_that_is_removed_stops_acting_on_every_peer() {
    let mut game = Game::new(Link::TYPICAL);
    let ghostly = CollisionGroups::new(Group::NONE, Group::NONE);
    let extras = (GravityScale(0.0), LockedAxes::all(), ghostly);
    let actor = spawn(&mut game, Vec3::Y * 5.0, (ball(), extras));
    game.run(1.0);

    (game.actor_mut(SERVER, actor)).remove::<(GravityScale, LockedAxes, CollisionGroups)>();
    game.settle(&[actor]);

    assert_near(game.position(actor), Vec3::Y * 0.5, MATCH_METRES);
    let body = game.get::<RapierRigidBodyHandle>(CLIENT, actor).0;
    let context = game.get::<RapierContextEntityLink>(CLIENT, actor).0;
    let set = game.world(CLIENT).get::<RapierRigidBodySet>(context);
    assert_eq!(set.unwrap().bodies[body].gravity_scale(), 1.0);
}

#[derive(Resource, Default)]
struct Opened(Option<f32>);

fn note_opening(door: Single<Entity, With<Sensor>>, drawn: DrawnTime, mut at: ResMut<Opened>) {
    at.0.get_or_insert(drawn.of(*door).since(Tick::default()));
}

#[test]
fn an_interpolated_actor_changes_on_the_drawn_tick_on_which_the_servers_did() {
    for phase in 0..3 {
        let mut game = Game::with(Link::TYPICAL, |app, _| {
            app.world_mut()
                .resource_mut::<InterpolateSettings>()
                .extra_delay = seconds(0.2);
            app.insert_resource(Correction::Interpolate)
                .init_resource::<Opened>()
                .add_systems(FixedUpdate, note_opening);
        });
        let door = game.spawn_with(Prop::Paddle, Vec3::Y, Glide(Vec3::X));
        game.run(3.0);
        (0..phase).for_each(|_| game.step());

        game.actor_mut(SERVER, door).insert(Sensor);
        game.run(1.0);

        let [server, client] =
            [SERVER, CLIENT].map(|peer| game.world(peer).resource::<Opened>().0.unwrap());
        assert!((client - server).abs() <= 1.0, "{client} against {server}");
    }
}

#[test]
fn a_change_arrives_while_the_world_is_paused() {
    let mut game = Game::new(Link::TYPICAL);
    let actor = spawn(&mut game, Vec3::Y * 50.0, (ball(), Friction::new(1.0)));
    game.run(0.5);
    game.server()
        .world_mut()
        .resource_mut::<Time<Virtual>>()
        .pause();
    game.run(1.0);

    game.edit::<Friction>(SERVER, actor, |own| own.coefficient = 0.2);
    game.run(0.5);

    assert_eq!(game.get::<Friction>(CLIENT, actor).coefficient, 0.2);
}

#[test]
fn a_quiet_actor_on_a_large_server_changes_too() {
    let mut game = Game::with(Link::TYPICAL, |app, _| {
        app.world_mut()
            .resource_mut::<LargeServerSettings>()
            .enabled = true;
    });
    let actor = spawn(&mut game, Vec3::Y * 0.5, ball());
    game.run_until(9.0, "it is quiet", |game| {
        game.actor(SERVER, actor).contains::<QuietActor>()
    });

    game.actor_mut(SERVER, actor).insert(Restitution::new(0.7));
    game.run(0.5);

    let late = game.join();
    for peer in [CLIENT, late] {
        assert_same_body(&game, peer, actor);
    }
}
