//! Values and inputs that travel with the movement.

use super::*;

#[test]
fn a_filter_hides_a_carried_value_from_those_that_it_denies_even_on_a_resting_actor() {
    let ways: [fn(&mut EntityWorldMut); 2] = [
        |entity| _ = entity.insert(Private),
        |entity| _ = entity.insert(Outline),
    ];
    for mark in ways {
        let (mut game, _) = with_player(|_| {});
        game.join();
        let rival = game.client_entity(1);
        mark(&mut game.actor_mut(SERVER, rival));
        let chest = game.spawn_with(Prop::Crate, Vec3::Y * 0.5, Ammo(30));
        mark(&mut game.actor_mut(SERVER, chest));
        game.watch(3.0, |game| assert_eq!(game.known::<Ammo>(chest), None));
        assert_eq!(game.get::<Ammo>(RIVAL, chest), &Ammo(30));

        game.actor_mut(SERVER, chest).insert(Ammo(2));
        game.watch(1.0, |game| assert_eq!(game.known::<Ammo>(chest), None));
        assert_eq!(game.get::<Ammo>(RIVAL, chest), &Ammo(2));
        game.assert_matches(chest);

        let client = game.client_entity(0);
        mark(&mut game.actor_mut(SERVER, client));
        game.actor_mut(SERVER, rival).remove::<(Private, Outline)>();
        game.run(1.0);
        assert_eq!(game.known(chest), Some(&Ammo(2)));
        assert!(!game.actor(RIVAL, chest).contains::<Ammo>());
        game.assert_quiet_for(2.0, &[chest]);
    }
}

#[test]
fn a_value_for_the_owner_follows_the_control_of_its_actor_or_carrier() {
    let (mut game, player) = with_player(|_| {});
    game.join();
    let purse = game.spawn_with(Prop::Marker, Vec3::Y, Gold(7));
    (game.actor_mut(SERVER, purse)).attach(player, AttachPose::Snap);
    game.actor_mut(SERVER, player).insert(Gold(7));

    for (owner, other) in [(CLIENT, RIVAL), (RIVAL, CLIENT)] {
        game.possess(owner, player);
        for actor in [player, purse] {
            assert_eq!(game.get::<Gold>(owner, actor), &Gold(7));
            assert!(!game.actor(other, actor).contains::<Gold>());
        }
    }
    game.actor_mut(SERVER, player).insert(Gold(8));
    game.actor_mut(SERVER, player).despawn();
    game.watch(1.0, |game| assert_eq!(game.known::<Gold>(player), None));
}

#[test]
fn rules_for_the_owner_are_predicted_there_and_unknown_elsewhere_with_their_input() {
    let (mut game, _) = with_player(|app| _ = app.send_to_owner_only::<Engine>());
    game.join();
    let car = game.spawn_with(Prop::Balloon, Vec3::Y * 3.0, Engine);
    game.possess(RIVAL, car);

    game.edit::<Pedal>(RIVAL, car, |pedal| pedal.0 = 1.0);
    game.run(0.05);
    assert!(game.capsule(RIVAL, car).x > 0.0 && game.position(car).x == 0.0);

    game.watch(1.0, |game| {
        assert!(game.known::<Engine>(car).is_none() && game.known::<Pedal>(car).is_none());
    });
    assert!(game.mesh(CLIENT, car).translation.x > 0.5);
}

#[test]
fn other_clients_get_only_the_inputs_that_a_bodys_rules_read() {
    let (mut game, _) = with_player(|_| {});
    game.join();
    let car = game.spawn_with(Prop::Crate, Vec3::Y * 0.5, (Engine, Order(0)));
    game.possess(RIVAL, car);

    game.actor_mut(RIVAL, car).insert((Order(5), Pedal(0.5)));
    game.run(1.0);

    assert_eq!(game.get::<Order>(SERVER, car), &Order(5));
    assert_eq!(
        (game.known::<Order>(car), game.known(car)),
        (None, Some(&Pedal(0.5)))
    );
}

#[test]
fn a_value_that_replicon_sends_cannot_be_for_the_owner_alone() {
    let (game, _) = with_player(|app| _ = app.send_to_owner_only::<Health>());

    game.assert_messages(
        SERVER,
        &["`Health`, which does not travel with the movement"],
    );
}
