//! Replicon's visibility scopes and lifetimes, and `Replicated` itself.

use bevy_replicon::shared::replication::visibility::ScopeLifetime;

use super::*;

under_each_correction!(
    a_withheld_actor_stops_where_it_was_last_seen_and_follows_again,
    an_actor_that_is_shown_again_at_once_has_no_stale_components,
);

filter!(Hidden, Entity, WhileVisible);
filter!(Fog, Entity, AfterFirstVisibility);
filter!(Outline, AllExcept<SingleComponent<Prop>>, WhileVisible);

fn filtered(correction: Correction) -> Game {
    game_with(move |app, _| {
        app.insert_resource(correction)
            .add_visibility_filter::<Hidden>()
            .add_visibility_filter::<Fog>()
            .add_visibility_filter::<Outline>()
            .keep_movement_visible::<Outline>();
    })
}

fn a_withheld_actor_stops_where_it_was_last_seen_and_follows_again(correction: Correction) {
    let ways: [[fn(&mut EntityWorldMut); 2]; 2] = [
        [
            |actor| _ = actor.insert(Fog),
            |actor| _ = actor.remove::<Fog>(),
        ],
        [
            |actor| _ = actor.remove::<Replicated>(),
            |actor| _ = actor.insert(Replicated),
        ],
    ];
    for ([withhold, show], prop) in ways
        .into_iter()
        .flat_map(|way| [(way, Prop::Paddle), (way, Prop::Balloon)])
    {
        let mut game = filtered(correction);
        let actor = game.spawn(prop, Vec3::Y * 3.0);
        let drive = |game: &mut Game, speed: f32| match prop {
            Prop::Paddle => _ = game.actor_mut(SERVER, actor).insert(Glide(Vec3::X * speed)),
            _ => game.shove(SERVER, actor, Vec3::X * speed),
        };
        drive(&mut game, 2.0);
        game.run(2.0);
        let last_seen = game.position(actor);

        withhold(&mut game.actor_mut(SERVER, actor));
        game.run(3.0);
        drive(&mut game, 0.0);
        game.run(2.0);
        assert_near(game.mesh(CLIENT, actor).translation, last_seen, 0.2);

        show(&mut game.actor_mut(SERVER, actor));
        game.run(1.0);
        game.assert_matches(actor);
        assert_told(&game, &[]);
    }
}

fn an_actor_that_is_shown_again_at_once_has_no_stale_components(correction: Correction) {
    let mut game = filtered(correction);
    let actor = game.spawn_with(Prop::Crate, Vec3::Y * 0.5, Health(1));
    game.settle(&[actor]);

    game.actor_mut(SERVER, actor).insert(Hidden);
    game.step();
    game.actor_mut(SERVER, actor).remove::<(Hidden, Health)>();
    game.run(2.0);

    assert!(!game.actor(CLIENT, actor).contains::<Health>());
    game.assert_matches(actor);
}

#[test]
fn a_filter_that_hides_all_but_some_components_lets_movement_through() {
    let mut game = filtered(Correction::Predict);
    let early = game.spawn_with(Prop::Crate, Vec3::Y * 0.5, Health(1));
    game.run(1.0);
    game.actor_mut(SERVER, early).insert(Outline);
    let born = game.spawn_with(Prop::Crate, vec3(9.0, 4.0, 0.0), (Health(1), Outline));
    game.shove(SERVER, early, vec3(0.0, 3.0, 3.0));
    game.settle(&[early, born]);

    game.assert_all_match(&[early, born]);
    assert_eq!(game.count::<Health>(CLIENT), 0);
    game.actor_mut(SERVER, early).remove::<Outline>();
    game.run(1.0);
    assert_eq!(game.count::<Health>(CLIENT), 1);
    let client = game.client_entity(0);
    game.actor_mut(SERVER, client).insert(Outline);
    game.run(1.0);
    assert_eq!(game.count::<Health>(CLIENT), 2);
}

#[test]
fn an_actor_that_is_spawned_withheld_and_shown_again_during_an_outage_is_followed() {
    for outage_ticks in 150..160 {
        let mut game = filtered(Correction::Predict);
        game.set_link(0, Link::DEAD);
        let actor = game.spawn(Prop::Crate, Vec3::Y * 2.0);
        game.run(0.1);
        game.actor_mut(SERVER, actor).insert(Fog);
        (0..outage_ticks).for_each(|_| game.step());

        game.set_link(0, Link::BAD);
        game.actor_mut(SERVER, actor).remove::<Fog>();
        game.run(4.0);
        game.assert_matches(actor);
    }
}
