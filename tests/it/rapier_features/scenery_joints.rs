//! Joints between an actor and the scenery.

use super::*;

fn rope_to(other: Entity) -> ImpulseJoint {
    ImpulseJoint::new(other, RopeJointBuilder::new(10.0))
}

#[test]
fn a_rope_whose_joint_is_on_the_hook_holds_the_player_on_its_client_until_it_is_cut() {
    let mut game = Game::in_level(|_| {});
    let player = game.spawn_player(Vec3::ZERO, ());
    let hook = (
        RigidBody::Fixed,
        Transform::from_xyz(0.0, 20.0, 0.0),
        rope_to(player),
    );
    let hook = game.server().world_mut().spawn(hook).id();
    game.actor_mut(SERVER, player)
        .teleport(vec3(6.0, 12.0, 0.0), Quat::IDENTITY);
    game.run(1.0);

    game.forget_corrections();
    game.run(5.0);
    game.assert_predicted();
    assert!(game.position(player).y > 9.0);

    game.server().world_mut().despawn(hook);
    game.run(1.0);
    assert_eq!(game.count::<ImpulseJoint>(CLIENT), 0);
}

#[test]
fn a_loose_ornament_on_either_peer_pins_no_actor_and_stays_on() {
    let mut game = Game::new(Link::TYPICAL);
    let actor = game.spawn_resting_crate();
    for peer in PEERS {
        let (own, charm) = (
            game.actor(peer, actor).id(),
            game.spawn_local(peer, Prop::Ball, Vec3::ONE),
        );
        game.app(peer)
            .world_mut()
            .entity_mut(charm)
            .insert(rope_to(own));
    }
    game.run(1.0);

    assert_eq!(game.count::<ImpulseJoint>(CLIENT), 1);
}

#[test]
fn a_sail_turns_freely_on_a_post_of_the_scenery_whenever_the_client_loads_that() {
    let place = Transform::from_xyz(0.0, 3.0, 0.0);
    let post = move || (RigidBody::Fixed, Collider::cuboid(0.3, 3.0, 0.3), place);
    for (is_on_post, loads_late) in [(false, false), (false, true), (true, false)] {
        let mut game = Game::new(Link::TYPICAL);
        // Another body at the same pose is not the post.
        add_to_level(&mut game, (RigidBody::Fixed, place));
        let servers = game.server().world_mut().spawn(post()).id();
        let mut clients = (!loads_late).then(|| game.client(0).world_mut().spawn(post()).id());
        let hub = vec3(0.0, 2.0, 0.3);
        let anchors = if is_on_post {
            [Vec3::ZERO, hub]
        } else {
            [hub, Vec3::ZERO]
        };
        let hinge = RevoluteJointBuilder::new(Vec3::Z)
            .local_anchor1(anchors[0])
            .local_anchor2(anchors[1]);
        let mut hinge = hinge.motor_velocity(2.0, 50.0).build();
        hinge.set_contacts_enabled(false);
        let sail = game.spawn_with(Prop::Crate, place * hub, Collider::cuboid(2.0, 0.2, 0.1));
        let [holder, first] = if is_on_post {
            [servers, sail]
        } else {
            [sail, servers]
        };
        game.actor_mut(SERVER, holder)
            .insert(ImpulseJoint::new(first, hinge));
        game.run(1.0);
        let clients = *clients.get_or_insert_with(|| game.client(0).world_mut().spawn(post()).id());
        game.run(2.0);

        game.watch(3.0, |game| {
            let degrees = degrees_between(
                game.mesh(CLIENT, sail).rotation,
                game.mesh(SERVER, sail).rotation,
            );
            assert!(degrees < 2.0, "{degrees}° off");
        });
        game.actor_mut(SERVER, sail).despawn();
        game.run(1.0);
        assert_eq!(game.count::<ImpulseJoint>(CLIENT), 0);
        assert!(game.world(CLIENT).get_entity(clients).is_ok());
    }
}
