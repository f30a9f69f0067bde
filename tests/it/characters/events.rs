//! Each peer hears once of what happens to a character.

use bevy::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer},
};

use crate::support::*;

const PEERS: [Peer; 3] = [SERVER, CLIENT, Peer::Client(1)];

#[derive(Resource, Default)]
struct Heard(Vec<String>);

fn listen<E: Event>(app: &mut App, tell: fn(&E) -> String) {
    app.add_observer(move |event: On<E>, mut heard: ResMut<Heard>| {
        heard.0.push(tell(event.event()))
    });
}

fn listening(link: Link) -> (Game, Entity) {
    let mut game = Game::with(link, |app, _| {
        app.init_resource::<Heard>();
        listen::<CharacterJumped>(app, |_| "jumped".into());
        listen::<CharacterLanded>(app, |landed| format!("landed at {:.0}", landed.speed));
        listen::<CharacterHit>(app, |hit| {
            format!("hit {:.0} at {:.0}", hit.normal.x, hit.speed)
        });
        listen::<CharacterCrushed>(app, |_| "crushed".into());
        listen::<MovementModeChanged>(app, |changed| format!("{:?}", changed.to));
        add_box(app, vec3(4.0, 0.0, -9.0), vec3(5.0, 5.0, 9.0), ());
    });
    game.join();
    let player = game.spawn_walker(Vec3::ZERO, ());
    game.actor_mut(SERVER, player).insert(CharacterEvents);
    game.possess(CLIENT, player);
    (game, player)
}

#[track_caller]
fn assert_heard(game: &mut Game, expected: &[&str]) {
    for peer in PEERS {
        let mut heard = game.app(peer).world_mut().resource_mut::<Heard>();
        assert_eq!(std::mem::take(&mut heard.0), expected, "on {peer:?}");
    }
}

#[test]
fn jumps_landings_hits_and_modes_are_told_once_on_each_peer() {
    for link in [Link::TYPICAL, Link::BAD] {
        let (mut game, player) = listening(link);
        for _ in 0..5 {
            game.jump(CLIENT, player);
            game.run(3.0);
            assert_heard(&mut game, &["jumped", "Falling", "landed at 5", "Walking"]);
        }
        game.walk(CLIENT, player, Vec3::X);
        game.run(3.0);
        assert_heard(&mut game, &["hit -1 at 6"]);
    }
}

#[test]
fn the_owner_hears_at_once() {
    let (mut game, player) = listening(Link::BAD);
    game.jump(CLIENT, player);
    game.run(0.03);
    assert_eq!(
        game.world(CLIENT).resource::<Heard>().0,
        ["jumped", "Falling"]
    );
}

#[test]
fn what_the_owner_could_not_foresee_is_told_once_too() {
    let (mut game, player) = listening(Link::TYPICAL);
    game.edit::<CharacterMotion>(SERVER, player, |motion| motion.launch(Vec3::Y * 7.0));
    game.run(3.0);
    assert_heard(&mut game, &["Falling", "landed at 7", "Walking"]);

    let pose = Transform::from_xyz(0.0, 3.0, 0.0).with_scale(vec3(7.0, 1.0, 7.0));
    game.spawn_with(Prop::Paddle, Vec3::ZERO, (pose, Glide(Vec3::NEG_Y * 0.5)));
    game.run(4.0);
    assert_heard(&mut game, &["crushed"]);
}
