//! The debug overlay, with no window: its panel is read as text.

use bevy::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Conditioner, ConditionerPlugin, Link, Peer},
};

use crate::support::*;

fn debugged(link: Link) -> Game {
    Game::with(link, |app, _| {
        app.init_resource::<ButtonInput<KeyCode>>()
            .add_systems(Last, |mut keys: ResMut<ButtonInput<KeyCode>>| {
                keys.reset_all();
            })
            .add_plugins(ActorDebugPlugin);
    })
}

fn press(game: &mut Game, key: KeyCode) {
    let world = game.app(CLIENT).world_mut();
    world.resource_mut::<ButtonInput<KeyCode>>().press(key);
    game.run(0.1);
}

fn panel(game: &mut Game, peer: Peer) -> String {
    let world = game.app(peer).world_mut();
    let mut texts = world.query::<&Text>();
    let texts: Vec<_> = texts.iter(world).map(|text| text.as_str()).collect();
    texts.join("\n")
}

#[test]
fn keys_worsen_the_link_until_they_are_rebound() {
    let mut game = debugged(Link::PERFECT);
    let link = |game: &Game| game.world(CLIENT).resource::<Conditioner>().link;
    game.spawn(Prop::Crate, Vec3::Y * 500.0);

    press(&mut game, KeyCode::F3);
    press(&mut game, KeyCode::F3);
    game.run(8.0);
    assert_eq!(link(&game), Link::BAD);
    assert!(game.stats().round_trip > seconds(0.2));
    assert!(panel(&mut game, CLIENT).contains("bad\n105 ms\n40 ms\n10%"));

    let world = game.app(CLIENT).world_mut();
    world.resource_mut::<DebugSettings>().keys.delay = Some(KeyCode::KeyL);
    press(&mut game, KeyCode::F4);
    assert_eq!(link(&game), Link::BAD);
    press(&mut game, KeyCode::KeyL);
    assert_eq!(link(&game).delay.as_millis(), 150);
    assert!(panel(&mut game, CLIENT).contains("L delay"));
}

#[test]
fn the_panel_names_clients_and_costly_actors_and_closes() {
    let mut game = debugged(Link::TYPICAL);
    let barrel = game.spawn_with(Prop::Crate, Vec3::Y * 3.0, Name::new("barrel"));
    game.run(2.0);

    let server = panel(&mut game, SERVER);
    assert!(server.contains(&format!("barrel {barrel}")), "{server}");
    assert!(server.contains(&game.client_entity(0).to_string()));
    assert!(panel(&mut game, CLIENT).contains("CLIENT"));

    press(&mut game, KeyCode::F1);
    assert_eq!(panel(&mut game, CLIENT), "");
}

#[test]
fn a_game_may_add_the_conditioner_and_diagnostics_before_or_after() {
    let mut game = Game::with(Link::PERFECT, |app, peer| {
        let own = (ConditionerPlugin, ActorDiagnosticsPlugin);
        match peer {
            Peer::Server => app.add_plugins((own, ActorDebugPlugin)),
            _ => app.add_plugins((ActorDebugPlugin, own)),
        };
    });
    game.run(1.0);
    for peer in [SERVER, CLIENT] {
        assert!(panel(&mut game, peer).contains("budget used"));
    }
}
