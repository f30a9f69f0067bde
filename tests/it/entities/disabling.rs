//! A game's own disabling components.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};

use crate::support::*;

#[derive(Component)]
struct Stored;

filter!(Hidden, Entity, WhileVisible);

/// The component is registered before the plugins, and after.
fn games() -> [Game; 2] {
    [true, false].map(|is_early| {
        let mut game = Game::from_scratch(Link::TYPICAL, move |app, _| {
            let register = |app: &mut App| app.world_mut().register_disabling_component::<Stored>();
            is_early.then(|| register(app));
            add_game(
                app.add_plugins(RepliconPlugins)
                    .add_visibility_filter::<Hidden>(),
            );
            register(app);
        });
        game.join();
        game
    })
}

#[test]
fn it_pools_an_actor_which_the_game_still_finds_by_it() {
    for mut game in games() {
        let actor = game.spawn_with(Prop::Crate, Vec3::Y * 9.0, Velocity::linear(Vec3::X * 5.0));
        game.run(0.5);

        game.actor_mut(SERVER, actor).insert(Stored);
        game.run(2.0);
        assert_eq!(
            (game.find(CLIENT, actor), game.count::<Stored>(SERVER)),
            (None, 1)
        );

        let mut own = game.actor_mut(SERVER, actor);
        own.remove::<Stored>()
            .teleport(vec3(0.0, 3.0, 20.0), Quat::IDENTITY);
        own.insert(Velocity::zero());
        game.settle(&[actor]);
        assert_near(game.position(actor), vec3(0.0, 0.5, 20.0), 0.1);
        game.assert_matches(actor);
        game.assert_messages(SERVER, &[]);
    }
}

#[test]
fn an_actor_that_is_spawned_with_it_waits_and_keeps_its_filters() {
    for mut game in games() {
        let actors = [0.0, 3.0].map(|x| game.spawn(Prop::Crate, vec3(x, 0.5, 0.0)));
        game.actor_mut(SERVER, actors[1]).insert(Hidden);
        for actor in actors {
            game.actor_mut(SERVER, actor).insert(Stored);
        }
        let late = game.join();
        let seen = |game: &Game| {
            [CLIENT, late].map(|peer| actors.map(|own| game.find(peer, own).is_some()))
        };
        assert_eq!(seen(&game), [[false, false]; 2]);

        for actor in actors {
            game.actor_mut(SERVER, actor).remove::<Stored>();
        }
        game.run(1.0);

        assert_eq!(seen(&game), [[true, false]; 2]);
    }
}

#[test]
fn a_client_may_put_its_own_copy_away_and_that_catches_up() {
    for mut game in games() {
        let actor = game.spawn_resting_crate();
        game.actor_mut(CLIENT, actor).insert(Stored);
        game.shove(SERVER, actor, vec3(5.0, 5.0, 0.0));
        game.settle(&[actor]);

        game.actor_mut(CLIENT, actor).remove::<Stored>();
        game.run(1.0);

        game.assert_matches(actor);
    }
}
