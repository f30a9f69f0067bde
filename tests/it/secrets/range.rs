//! What is out of range.

use super::*;

#[test]
fn a_client_stands_at_the_origin_until_it_has_a_viewer_and_then_keeps_its_last_view() {
    let deaths: [fn(EntityWorldMut); 3] = [
        |player| player.despawn(),
        |mut player| _ = player.remove::<ControlledBy>(),
        |mut player| _ = player.insert(Disabled).teleport(Vec3::Y, Quat::IDENTITY),
    ];
    for die in deaths {
        let mut game = Game::new(Link::TYPICAL);
        let marks = [Vec3::ZERO, FAR, -FAR].map(|at| game.spawn(Prop::Marker, at));
        let seen = |game: &Game| marks.map(|mark| game.find(CLIENT, mark).is_some());
        let player = game.spawn_walker(FAR, ());
        assert_eq!(seen(&game), [true, false, false]);

        game.possess(CLIENT, player);
        assert_eq!(seen(&game), [false, true, false]);

        die(game.actor_mut(SERVER, player));
        game.watch(2.0, |game| assert_eq!(seen(game), [false, true, false]));
    }
}

#[test]
fn one_line_shows_a_client_everything_that_no_filter_hides() {
    let (mut game, _) = with_player(|_| {});
    let shy = NetActor {
        relevancy: Relevancy::Range(1.0),
        ..default()
    };
    let far = game.spawn_with(Prop::Marker, FAR * 100.0, shy);
    let hidden = game.spawn_with(Prop::Marker, FAR, Hidden);

    game.clear(0, ActorOverride(RelevancySettings::EVERYTHING));
    game.run(1.0);

    game.assert_matches(far);
    assert_eq!(game.find(CLIENT, hidden), None);
}

#[test]
fn nothing_tells_where_an_actor_leaps_to_or_from() {
    let leaps: [fn(&mut Game, Entity); 4] = [
        |game, actor| _ = game.put(actor, FAR),
        |game, actor| game.edit::<Transform>(SERVER, actor, |pose| pose.translation = FAR),
        |game, actor| _ = game.put(actor, FAR).insert(Disabled),
        |game, actor| {
            let carrier = game.spawn(Prop::Marker, FAR);
            (game.actor_mut(SERVER, actor)).attach(carrier, AttachPose::Snap);
        },
    ];
    let (mut game, _) = with_player(|_| {});
    for (leap, phase) in leaps
        .into_iter()
        .flat_map(|leap| [0, 1, 2].map(|phase| (leap, phase)))
    {
        let enemy = game.spawn_with(Prop::Marker, Vec3::Y, Health(9));
        game.run(1.0 + phase as f32 / 60.0);
        let knows_nothing = |game: &Game| {
            let place = game.known::<ReplicatedMovement>(enemy);
            assert!(place.is_none_or(|place| place.location == Vec3::Y && place.frame.is_none()));
            assert_ne!(game.known(enemy), Some(&Health(1)));
        };

        game.actor_mut(SERVER, enemy).announce(Shot(Vec3::Y));
        leap(&mut game, enemy);
        (game.actor_mut(SERVER, enemy).insert(Health(1))).announce(Shot(FAR));
        game.watch(1.0, knows_nothing);
        assert_eq!(game.find(CLIENT, enemy), None);

        let mut returning = game.actor_mut(SERVER, enemy);
        if returning.remove::<Disabled>().contains::<Attachment>() {
            returning.detach(Velocity::zero());
        }
        game.put(enemy, Vec3::Y).insert(Health(9));
        game.watch(0.5, knows_nothing);
        game.assert_matches(enemy);
    }
    assert_eq!(game.heard().shots, [Vec3::Y; 12]);
}

#[test]
fn what_a_despawned_actor_carried_stays_on_its_clients() {
    let (mut game, _) = with_player(|_| {});
    for phase in 0..12 {
        let [knight, sword] = [(); 2].map(|()| game.spawn(Prop::Marker, Vec3::Y));
        game.actor_mut(SERVER, sword)
            .attach(knight, AttachPose::Snap);
        game.run(1.0 + phase as f32 / 60.0);
        let copy = game.find(CLIENT, sword).unwrap();

        game.actor_mut(SERVER, knight).despawn();

        game.watch(1.0, |game| assert_eq!(game.find(CLIENT, sword), Some(copy)));
    }
}

#[test]
fn a_party_that_is_teleported_together_stays_on_its_clients() {
    let (mut game, player) = with_player(|_| {});
    let friend = game.spawn_walker(Vec3::ZERO, ());
    let copy = game.find(CLIENT, friend);

    game.put(player, FAR + Vec3::Y * STANDING);
    game.put(friend, FAR + vec3(3.0, STANDING, 0.0));

    game.watch(1.0, |game| assert_eq!(game.find(CLIENT, friend), copy));
    game.assert_matches(friend);
}

#[test]
fn a_level_actor_is_matched_at_any_distance_but_followed_only_in_range() {
    let (mut game, player) = with_player(|_| {});
    let [guard, own] = [SERVER, CLIENT].map(|peer| {
        let start = Transform::from_translation(FAR);
        let guard = (NetActor::default(), Signature::from("guard"), start);
        game.app(peer).world_mut().spawn((guard, Prop::Marker)).id()
    });
    for post in [FAR + Vec3::X * 3.0, FAR + Vec3::X * 6.0] {
        game.put(guard, post);
        game.run(1.0);
        assert_eq!(game.find(CLIENT, guard), Some(own));
        assert!(game.known::<ActorAbsent>(guard).is_some());
        assert!(game.capsule(CLIENT, guard).distance(post) > 2.9);

        game.put(player, FAR + Vec3::Y * STANDING);
        game.run(1.0);
        game.assert_matches(guard);
        game.put(player, Vec3::Y * STANDING);
        game.run(0.1);
    }
}

#[test]
fn a_far_actors_events_and_joints_stay_unknown_even_if_it_is_kept_or_new() {
    let (mut game, _) = with_player(|_| {});
    let hook = (RigidBody::Fixed, Transform::from_translation(FAR));
    let hook = game.server().world_mut().spawn(hook).id();
    let rope = ImpulseJoint::new(hook, RopeJointBuilder::new(9.0));
    let kept = game.spawn_with(Prop::Balloon, FAR + Vec3::Y, (KeepOnClients, rope));
    game.run(1.0);

    let [near, far] = [Vec3::Y, FAR].map(|at| game.spawn(Prop::Marker, at));
    for actor in [kept, near, far] {
        let from = game.position(actor);
        game.actor_mut(SERVER, actor).announce(Shot(from));
    }
    game.run(1.0);

    assert!(game.known::<ActorAbsent>(kept).is_some());
    assert_eq!(game.heard().shots, [Vec3::Y]);
    assert_eq!(game.count::<ImpulseJoint>(CLIENT), 0);
    game.clear(0, ActorOverride(RelevancySettings::EVERYTHING));
    game.run(1.0);
    assert_eq!(game.count::<ImpulseJoint>(CLIENT), 1);
}
