//! Quiet actors are recorded and saved like any others.

use super::*;

/// A large server whose level of three crates is quiet.
fn quiet_level() -> Game {
    let mut game = Game::with(Link::TYPICAL, |app, _| {
        three_crates(app.insert_resource(LargeServerSettings::ENABLED));
    });
    game.run(1.0);
    assert_eq!(game.count::<QuietActor>(SERVER), 3);
    game
}

#[test]
fn a_recording_holds_quiet_actors() {
    let mut game = quiet_level();
    let tape = Tape::start(game.server());
    game.spawn_with(Prop::Crate, vec3(0.0, 0.5, 9.0), Label(3));
    game.run(1.0);
    let mut viewer = Viewer::new(&tape.finish(game.server()));
    viewer.seek(50);
    assert!((0..4).all(|label| drawn(viewer.world(), label).is_some()));
    game.assert_messages(SERVER, &[]);
}

#[test]
fn a_saved_world_holds_quiet_actors_and_replaces_them() {
    let mut game = quiet_level();
    let [kept, withdrawn] = [0, 1].map(|label| labelled(game.world(SERVER), label).unwrap());
    (game.actor_mut(SERVER, withdrawn)).remove::<(Replicated, QuietActor)>();
    let saved = through_bytes(SavedWorld::capture_all(game.server().world_mut()).unwrap());
    game.actor_mut(SERVER, withdrawn).insert(Replicated);
    game.actor_mut(SERVER, kept).insert(Label(7));
    game.run(2.0);
    assert_eq!(game.count::<QuietActor>(SERVER), 3);

    saved.restore(game.server().world_mut()).unwrap();
    game.run(2.0);
    assert_eq!(game.get::<Label>(CLIENT, kept), &Label(0));
    assert_eq!(game.count::<QuietActor>(SERVER), 2);
    assert!(!game.actor(SERVER, withdrawn).contains::<Replicated>());
}
