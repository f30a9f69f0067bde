//! Plays a game in virtual time, for its tests.

use std::time::Duration;

use bevy::{ecs::component::Mutable, prelude::*};
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, TestNet},
};
use bevy_replicon_actors::{
    recording::{Playback, Recorder},
    testing::offline_app,
};

use super::players;
use super::{Game, config::Config, peer};

/// The peers of a game with two clients.
pub const PEERS: [Peer; 3] = [Peer::Server, Peer::Client(0), Peer::Client(1)];

/// A server and its clients, who have joined in order, after four seconds of these settings.
pub fn play<G: Game>(settings: &str, link: Link, clients: u32) -> TestNet {
    play_with::<G>(settings, link, clients, |_| {})
}

/// Like [`play`], with something added to every peer.
pub fn play_with<G: Game>(settings: &str, link: Link, clients: u32, add: fn(&mut App)) -> TestNet {
    let config = Config::parse("settings", settings).unwrap();
    let mut net = TestNet::new(link, 1, move |app, _| {
        peer::add_game::<G>(app, &config);
        add(app);
    });
    for _ in 0..clients {
        net.add_client();
        net.run_for(Duration::from_secs(4) / clients);
    }
    net
}

pub fn wait(net: &mut TestNet, seconds: f32) {
    net.run_for(Duration::from_secs_f32(seconds));
}

pub fn all<C: Component>(app: &mut App) -> Vec<Entity> {
    let world = app.world_mut();
    let mut found = world.query_filtered::<Entity, With<C>>();
    found.iter(world).collect()
}

/// The server's actor that a client controls.
pub fn actor_of(net: &mut TestNet, client: usize) -> Entity {
    let own = all::<LocallyControlled>(net.client(client)).pop();
    let mut controlled = all::<ControlledBy>(net.server()).into_iter();
    let found = controlled.find(|&actor| net.on_client(client, actor) == own);
    found.unwrap()
}

/// A component of a peer's copy of one of the server's entities.
#[track_caller]
pub fn on<C: Component>(net: &TestNet, peer: Peer, actor: Entity) -> &C {
    let copy = match peer {
        Peer::Client(client) => net.on_client(client, actor).unwrap(),
        _ => actor,
    };
    net.world(peer).get(copy).unwrap()
}

pub fn drawn(app: &App, actor: Entity) -> Vec3 {
    app.world().get::<DrawnPose>(actor).unwrap().translation
}

/// Changes the input of whatever a client controls.
pub fn give<I: Component<Mutability = Mutable>>(
    net: &mut TestNet,
    client: usize,
    change: impl FnOnce(&mut I),
) {
    let own = all::<LocallyControlled>(net.client(client))[0];
    change(&mut net.client(client).world_mut().get_mut(own).unwrap());
}

#[track_caller]
pub fn assert_no_problems(net: &TestNet, peers: &[Peer]) {
    for &peer in peers {
        let problems = net.world(peer).resource::<ActorProblems>();
        assert_eq!(problems.iter().next(), None);
    }
}

/// Has bots play the game for a minute on a bad link. They are often corrected, and no peer may blame the game.
pub fn assert_bots_get_no_message<G: Game>() {
    let mut net = play_with::<G>(G::CONFIG, Link::BAD, 2, players::autopilot);
    wait(&mut net, 60.0);
    assert_no_problems(&net, &PEERS);
}

/// Records five seconds of the game with bots, and checks that playing it ends with the same picture.
pub fn assert_plays_back<G: Game>() {
    let file = std::env::temp_dir().join(format!("{}-{}.recording", G::NAME, std::process::id()));
    let mut net = play_with::<G>(G::CONFIG, Link::TYPICAL, 2, players::autopilot);
    net.server()
        .insert_resource(Recorder::create(&file).unwrap());
    wait(&mut net, 5.0);
    net.server()
        .world_mut()
        .remove_resource::<Recorder>()
        .unwrap()
        .finish()
        .unwrap();
    assert_no_problems(&net, &[Peer::Server]);

    let config = Config::parse("settings", G::CONFIG).unwrap();
    let mut viewer = offline_app(|app| peer::add_game::<G>(app, &config));
    viewer.insert_resource(
        Playback::new(std::io::Cursor::new(std::fs::read(&file).unwrap())).unwrap(),
    );
    std::fs::remove_file(file).unwrap();
    (0..310).for_each(|_| viewer.update());
    let [truths, shown] = [net.server(), &mut viewer].map(|app| {
        let place = |actor| {
            app.world()
                .get::<GlobalTransform>(actor)
                .unwrap()
                .translation()
        };
        let mut actors = app
            .world()
            .try_query_filtered::<Entity, With<NetActor>>()
            .unwrap();
        Vec::from_iter(actors.iter(app.world()).map(place))
    });
    assert_eq!(shown.len(), truths.len());
    for truth in truths {
        assert!(
            shown.iter().any(|at| at.distance(truth) < 0.02),
            "nothing is at {truth}"
        );
    }
    assert_eq!(
        viewer.world().resource::<ActorProblems>().iter().next(),
        None
    );
}

/// Makes two tests of each function that takes a [`Link`].
macro_rules! on_each_link {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use bevy_replicon_actors::testing::Link;

            #[test]
            fn typical() {
                super::$test(Link::TYPICAL);
            }

            #[test]
            fn bad() {
                super::$test(Link::BAD);
            }
        }
    )*};
}
pub(crate) use on_each_link;
