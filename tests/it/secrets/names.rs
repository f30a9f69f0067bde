//! Messages, events and components that name what a client does not have.

use super::*;

#[derive(Component, Serialize, Deserialize)]
struct Compact(
    #[entities]
    #[serde(with = "bevy_replicon::compact_entity")]
    Entity,
);

#[derive(Component, Serialize, Deserialize)]
#[relationship(relationship_target = Hunters)]
struct Hunts(Entity);

#[derive(Component)]
#[relationship_target(relationship = Hunts)]
struct Hunters(Vec<Entity>);

/// Numbers that may have the bytes of an entity.
#[derive(Component, Serialize, Deserialize)]
struct Numbers(Vec<u64>);

fn with_names() -> (Game, Entity) {
    with_player(|app| {
        app.replicate::<Compact>()
            .replicate::<Hunts>()
            .replicate::<Numbers>();
    })
}

fn entity_count(game: &mut Game) -> u32 {
    game.world(CLIENT).entities().count_spawned()
}

#[test]
fn a_message_or_an_event_names_a_far_hidden_or_dead_actor_by_an_empty_entity() {
    let (mut game, player) = with_names();
    let near = game.spawn(Prop::Marker, Vec3::Y);
    let far = game.spawn_with(Prop::Marker, FAR, Health(1));
    let hidden = game.spawn_with(Prop::Marker, Vec3::Y, (Hidden, Health(1)));
    let dead = game.spawn(Prop::Marker, FAR);
    game.run(1.0);
    game.actor_mut(SERVER, dead).despawn();
    let (named, before) = ([near, far, hidden, dead], entity_count(&mut game));

    for actor in named {
        game.actor_mut(SERVER, player).announce(Kill(actor));
    }
    game.run(1.0);
    named.into_iter().for_each(|actor| game.tell_of_kill(actor));
    game.run(1.0);

    let copies = named.map(|actor| game.find(CLIENT, actor).unwrap());
    assert_eq!(game.heard().kills, [copies, copies].concat());
    assert_eq!(
        (game.count::<Health>(CLIENT), game.count::<Prop>(CLIENT)),
        (0, 2)
    );
    game.assert_messages(SERVER, &[]);
    game.run(32.0);
    assert_eq!(entity_count(&mut game), before);
    game.put(far, Vec3::Y);
    game.run(1.0);
    game.assert_matches(far);
}

#[test]
fn every_message_arrives_on_a_bad_link_while_its_actors_leave_or_die() {
    let (mut game, _) = with_names();
    let victims = Vec::from_iter((0..60).map(|_| game.spawn(Prop::Marker, Vec3::Y)));
    for &victim in victims.iter().step_by(2) {
        game.put(victim, FAR).insert(KeepOnClients);
    }
    game.run(1.0);
    game.set_link(0, Link::BAD);

    for (index, &victim) in victims.iter().enumerate() {
        game.tell_of_kill(victim);
        game.run(0.02 * (index % 5) as f32);
        match index % 3 {
            0 => game.actor_mut(SERVER, victim).despawn(),
            _ => _ = game.put(victim, FAR),
        }
    }
    game.run(5.0);

    assert_eq!(game.heard().kills.len(), victims.len());
}

#[test]
fn an_event_that_holds_an_entity_and_is_not_mapped_is_reported() {
    #[derive(Serialize, Deserialize, Clone)]
    struct Hug(Option<Entity>, u32);

    let (mut game, player) = with_player(|app| _ = app.add_actor_event::<Hug>());
    let colour = player.to_bits() as u32;
    game.actor_mut(SERVER, player).announce(Hug(None, colour));
    game.assert_messages(SERVER, &[]);

    for _ in 0..2 {
        game.actor_mut(SERVER, player)
            .announce(Hug(Some(player), 0));
    }
    game.assert_messages(SERVER, &["add_mapped_actor_event"]);
}

#[test]
fn a_reference_in_any_form_outlasts_its_actors_absence_and_tells_nothing_meanwhile() {
    let (mut game, player) = with_names();
    let named = [(); 3].map(|()| game.spawn_with(Prop::Marker, Vec3::Y, Health(9)));
    let references = (Target(named[0]), Compact(named[1]), Hunts(named[2]));
    game.actor_mut(SERVER, player).insert(references);
    game.run(1.0);
    let absences: [fn(&mut EntityWorldMut); 3] = [
        |actor| _ = actor.teleport(FAR, Quat::IDENTITY),
        |actor| _ = actor.insert(Disabled),
        |actor| _ = actor.insert(Hidden),
    ];
    let assert_named = |game: &Game| {
        let held = [
            game.get::<Target>(CLIENT, player).0,
            game.get::<Compact>(CLIENT, player).0,
            game.get::<Hunts>(CLIENT, player).0,
        ];
        assert_eq!(held.map(Some), named.map(|actor| game.find(CLIENT, actor)));
    };

    for leave in absences {
        for actor in named {
            leave(game.actor_mut(SERVER, actor).insert(Health(1)));
        }
        game.run(3.0);
        assert_named(&game);
        assert_eq!(
            (
                game.count::<Health>(CLIENT),
                game.count::<ActorAbsent>(CLIENT)
            ),
            (0, 3)
        );

        for actor in named {
            game.put(actor, Vec3::Y).remove::<(Disabled, Hidden)>();
        }
        game.run(1.0);
        assert_named(&game);
        game.assert_all_match(&named);
        assert_eq!(
            (
                game.count::<Health>(CLIENT),
                game.count::<ActorAbsent>(CLIENT)
            ),
            (3, 0)
        );
    }
}

#[test]
fn a_named_actor_is_despawned_when_it_dies_or_is_no_longer_named() {
    let (mut game, player) = with_names();
    let [dying, leaving] = [(); 2].map(|()| game.spawn(Prop::Marker, Vec3::Y));
    (game.actor_mut(SERVER, player)).insert((Target(dying), Compact(leaving)));
    game.run(1.0);

    game.actor_mut(SERVER, dying).despawn();
    game.put(leaving, FAR);
    game.run(0.5);
    assert_eq!(game.find(CLIENT, dying), None);

    game.run(3.0);
    game.actor_mut(SERVER, player).remove::<Compact>();
    game.run(2.0);
    assert_eq!(game.find(CLIENT, leaving), None);
}

#[test]
fn a_number_with_the_bytes_of_an_entity_reveals_nothing() {
    let (mut game, player) = with_names();
    let enemy = game.spawn_with(Prop::Marker, Vec3::Y, Health(9));
    let numbers = Numbers(vec![enemy.to_bits(), u64::from(enemy.index_u32()) << 1]);
    game.actor_mut(SERVER, player).insert(numbers);
    game.run(1.0);

    game.put(enemy, FAR).insert(Health(1));

    game.watch(2.0, |game| assert_ne!(game.known(enemy), Some(&Health(1))));
    assert_eq!(game.known::<Health>(enemy), None);
}

#[test]
fn reconnecting_leaves_no_stand_in_behind() {
    let mut game = Game::with(Link::TYPICAL, |app, _| add_secrets(app));
    let [holder, far] = [Vec3::Y, FAR].map(|at| game.spawn(Prop::Marker, at));
    let gone = game.server().world_mut().spawn(Replicated).id();
    game.actor_mut(SERVER, holder).insert(Target(gone));
    game.actor_mut(SERVER, gone).despawn();

    let counts = [0.5, 2.0, 0.5, 2.0].map(|stay| {
        game.tell_of_kill(far);
        game.run(stay);
        game.disconnect(0);
        game.step();
        let count = entity_count(&mut game);
        game.connect(0);
        game.run(0.3);
        count
    });

    assert_eq!(counts[1..], [counts[1]; 3]);
}
