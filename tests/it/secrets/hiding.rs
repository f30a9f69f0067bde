//! What the game's filters hide.

use bevy_replicon::{
    server::visibility::{
        client_visibility::ClientVisibility, filters_mask::FilterBit, registry::FilterRegistry,
    },
    shared::replication::registry::ReplicationRegistry,
};

use super::*;

under_each_correction!(the_riders_of_a_hidden_deck_are_drawn_where_they_are);

#[test]
fn a_filter_holds_for_an_actor_that_was_pooled_when_a_client_joined_or_changed() {
    let mut game = Game::with(Link::TYPICAL, |app, _| add_secrets(app));
    game.clear(0, Hidden);
    let mine = game.spawn_with(Prop::Crate, Vec3::Y * 0.5, (Hidden, KeepOnClients));
    game.run(1.0);
    game.actor_mut(SERVER, mine).insert(Disabled);
    game.run(0.5);
    let [enemy, friend] = [game.join(), game.join()];
    game.clear(2, Hidden);
    let traitor = game.client_entity(0);
    game.actor_mut(SERVER, traitor).remove::<Hidden>();
    game.run(1.0);
    assert_eq!(game.find(enemy, mine), None);

    (game.actor_mut(SERVER, mine).remove::<Disabled>()).announce(Shot(Vec3::Y));
    game.run(2.0);

    for (peer, may_know) in [(CLIENT, false), (enemy, false), (friend, true)] {
        let shots = &game.world(peer).resource::<Heard>().shots;
        let known = (game.find(peer, mine).is_some(), !shots.is_empty());
        assert_eq!(known, (may_know, may_know), "{peer:?}");
    }
}

#[test]
fn an_actor_in_a_fog_is_not_sent_again_when_it_or_the_player_returns() {
    let (mut game, player) = with_player(|_| {});
    let first = game.spawn_with(Prop::Marker, Vec3::Y, (FirstOnly, Health(30)));
    let fogged = game.spawn_with(Prop::Marker, Vec3::Y, Health(30));
    game.run(1.0);
    game.actor_mut(SERVER, fogged).insert(Fog);

    for (ground, place) in [
        (FAR, Vec3::X),
        (Vec3::ZERO, FAR),
        (Vec3::ZERO, Vec3::X * 9.0),
    ] {
        game.put(player, ground + Vec3::Y * STANDING);
        for enemy in [first, fogged] {
            game.put(enemy, place).insert(Health(2));
        }
        game.run(1.0);
        for enemy in [first, fogged] {
            assert_near(game.mesh(CLIENT, enemy).translation, Vec3::Y, 0.005);
            assert_eq!(game.known(enemy), Some(&Health(30)));
        }
    }
    game.clear(0, (FirstOnly, Fog));
    game.run(1.0);
    game.assert_all_match(&[first, fogged]);
}

#[test]
fn an_actor_that_is_hidden_twice_during_an_outage_returns_without_what_it_lost() {
    let (mut game, _) = with_player(|_| {});
    let enemy = game.spawn_with(Prop::Marker, Vec3::Y, Health(30));
    game.run(1.0);
    game.set_link(0, Link::DEAD);
    let edits: [fn(&mut EntityWorldMut); 4] = [
        |enemy| _ = enemy.insert(Hidden),
        |enemy| _ = enemy.remove::<Hidden>(),
        |enemy| _ = enemy.insert(Hidden).remove::<Health>(),
        |enemy| _ = enemy.remove::<Hidden>(),
    ];
    for edit in edits {
        edit(&mut game.actor_mut(SERVER, enemy));
        game.run(0.25);
    }
    game.set_link(0, Link::PERFECT);
    game.run(2.0);
    game.assert_matches(enemy);
    assert_eq!(game.known::<Health>(enemy), None);
}

#[test]
fn a_kept_actor_that_is_pooled_in_a_fog_is_followed_again() {
    let (mut game, _) = with_player(|_| {});
    let enemy = game.spawn_with(Prop::Marker, Vec3::Y, KeepOnClients);
    game.run(1.0);
    game.actor_mut(SERVER, enemy).insert(Fog);
    game.run(0.5);
    game.actor_mut(SERVER, enemy).insert(Disabled);
    game.run(0.5);

    game.put(enemy, Vec3::X).remove::<(Disabled, Fog)>();
    game.run(1.0);

    game.assert_matches(enemy);
}

#[test]
fn what_a_hidden_actor_carries_is_hidden_with_it() {
    let ways: [fn(&mut EntityWorldMut); 2] = [
        |enemy| _ = enemy.insert(Hidden),
        |enemy| _ = enemy.insert(Fog),
    ];
    for hide in ways {
        let (mut game, _) = with_player(|_| {});
        let [enemy, rifle, sight] =
            [(); 3].map(|()| game.spawn_with(Prop::Marker, Vec3::Y, Health(1)));
        for (part, carrier) in [(rifle, enemy), (sight, rifle)] {
            (game.actor_mut(SERVER, part)).attach(carrier, AttachPose::Snap);
        }
        let badge = (Replicated, Health(1), ChildOf(enemy));
        let badge = game.server().world_mut().spawn(badge).id();
        game.run(1.0);

        hide(&mut game.actor_mut(SERVER, enemy));
        game.actor_mut(SERVER, sight).announce(Shot(Vec3::Y));
        for part in [rifle, sight, badge] {
            game.actor_mut(SERVER, part).insert(Health(2));
        }
        let health = |game: &Game| [rifle, sight, badge].map(|part| game.known(part).copied());
        game.watch(2.0, |game| {
            assert!(!health(game).contains(&Some(Health(2))))
        });
        assert!(game.heard().shots.is_empty());

        game.actor_mut(SERVER, enemy).remove::<(Hidden, Fog)>();
        game.run(1.0);
        assert_eq!(health(&game), [Some(Health(2)); 3]);
        assert_near(game.mesh(CLIENT, sight).translation, Vec3::Y, 0.005);
        game.assert_messages(CLIENT, &[]);
    }
}

fn the_riders_of_a_hidden_deck_are_drawn_where_they_are(correction: Correction) {
    let (mut game, _) = with_player(move |app| _ = app.insert_resource(correction));
    let friend = game.join();
    game.clear(1, (Hidden, Fog));
    let size = Transform::from_xyz(0.0, 5.0, 0.0).with_scale(vec3(12.0, 1.0, 12.0));
    let deck = game.spawn_with(Prop::Paddle, Vec3::ZERO, (size, Hidden));
    let riders = [
        game.spawn(Prop::Crate, Vec3::Y * 6.0),
        game.spawn_walker(vec3(3.0, 5.5, 0.0), ()),
    ];
    game.actor_mut(SERVER, deck).insert(Glide(Vec3::X * 2.0));
    let changes: [fn(&mut EntityWorldMut); 4] = [
        |_| {},
        |deck| _ = deck.remove::<Hidden>(),
        |deck| _ = deck.insert(Fog),
        |deck| _ = deck.remove::<Glide>(),
    ];
    for change in changes {
        change(&mut game.actor_mut(SERVER, deck));
        game.run(3.0);
        game.watch(1.0, |game| {
            for rider in riders {
                assert_near(
                    game.mesh(CLIENT, rider).translation,
                    game.position(rider),
                    0.5,
                );
            }
        });
        assert_eq!(
            game.get::<ReplicatedMovement>(friend, riders[1]).frame,
            game.find(friend, deck)
        );
    }
    game.settle(&riders[..1]);
    game.assert_all_match(&riders);
}

#[derive(Resource, Clone, Copy)]
struct OwnBit(FilterBit);

#[test]
fn a_filter_of_components_is_reported_once_until_it_is_declared() {
    for is_declared in [false, true] {
        let (mut game, _) = with_player(move |app| {
            let bit =
                (app.world_mut()).resource_scope(|world, mut filters: Mut<FilterRegistry>| {
                    world.resource_scope(|world, mut registry: Mut<ReplicationRegistry>| {
                        let lifetime = ScopeLifetime::WhileVisible;
                        filters.register_scope::<SingleComponent<Ammo>>(
                            world,
                            &mut registry,
                            lifetime,
                        )
                    })
                });
            app.insert_resource(OwnBit(bit));
            if is_declared {
                app.keep_movement_visible_under::<SingleComponent<Ammo>>(bit)
                    .keep_movement_visible::<Undeclared>();
            }
        });
        let typed = game.spawn_with(Prop::Marker, Vec3::Y, (Ammo(3), Undeclared));
        let manual = game.spawn_with(Prop::Marker, Vec3::Y, Ammo(3));
        let (client, &OwnBit(bit)) = (game.client_entity(0), game.world(SERVER).resource());
        game.edit::<ClientVisibility>(SERVER, client, |all| all.set(manual, bit, false));
        game.run(1.0);

        for actor in [typed, manual] {
            game.put(actor, Vec3::X * 3.0);
            game.run(11.0);
            let drawn = if is_declared { Vec3::X * 3.0 } else { Vec3::Y };
            assert_near(game.mesh(CLIENT, actor).translation, drawn, 0.005);
            assert_eq!(game.known::<Ammo>(actor), None);
        }
        game.assert_messages(
            SERVER,
            &["keep_movement_visible"][..usize::from(!is_declared)],
        );
    }
}

#[test]
fn a_bit_that_is_registered_while_the_game_runs_hides_the_actor() {
    let mut game = Game::new(Link::TYPICAL);
    let actor = game.spawn_with(Prop::Marker, Vec3::Y, Glide(Vec3::X));
    game.run(1.0);
    let client = game.client_entity(0);
    let bit =
        (game.server().world_mut()).resource_scope(|world, mut filters: Mut<FilterRegistry>| {
            world.resource_scope(|world, mut registry: Mut<ReplicationRegistry>| {
                filters.register_scope::<Entity>(world, &mut registry, ScopeLifetime::WhileVisible)
            })
        });

    for is_visible in [false, true] {
        game.edit::<ClientVisibility>(SERVER, client, |all| all.set(actor, bit, is_visible));
        game.run(1.0);
        assert_eq!(game.find(CLIENT, actor).is_some(), is_visible);
    }
    game.actor_mut(SERVER, actor).remove::<Glide>();
    game.run(1.0);
    game.assert_matches(actor);
}
