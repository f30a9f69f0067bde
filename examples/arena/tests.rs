//! The settings file, the rules in virtual time, and short runs over UDP on loopback.

mod playing;

use std::{net::UdpSocket, path::Path, time::Duration};

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, TestNet},
};

use crate::{
    Arena,
    common::{
        Game,
        config::Config,
        harness::{self, all, drawn},
        headless, peer, transport,
    },
    net::Kick,
    prop::{Motion, Prop},
    scene::ArenaScene,
};

const BARE_FLOOR: &str = "[scene]\nfloor = 20\n";
const ONE_CRATE: &str = r##"
[[scene.stack]]
at = [0, 0, 0]
rows = [1]
size = 1
rebuild_every = 600
colour = "#ffffff"
"##;

fn parse(text: &str) -> Result<Config<ArenaScene>, String> {
    Config::parse("my.toml", text)
}

/// Checks the error for `lines`, which start on line 3 of an otherwise good file.
#[track_caller]
fn assert_refused(lines: &str, line: usize, cause: &str) {
    let error = parse(&format!("{BARE_FLOOR}{lines}")).err().unwrap();
    assert!(error.starts_with(&format!("my.toml:{line}: ")), "{error}");
    assert!(error.contains(cause), "{error}");
    assert_eq!(error.lines().count(), 1, "{error}");
}

#[test]
fn an_unknown_key_is_named_with_its_line() {
    assert_refused("flor = 3", 3, "`flor`");
    assert_refused("[link]\n\nlag = 3", 5, "`lag`");
    assert_refused("[actors.steer]\ngain = 3", 4, "`gain`");
}

#[test]
fn a_bad_value_is_named_with_its_line() {
    assert_refused("seed = \"one\"", 3, "\"one\"");
    assert_refused("[link]\ndelay = 0.1\nloss = 2", 5, "from 0 to 1, not 2");
    assert_refused("[link]\ndelay = nan", 4, "not NaN");
    assert_refused("[[scene.ball]]\nradius = -1", 4, "not -1");
    assert_refused("[[scene.ball]]\nat = [1, 2]", 4, "three numbers");
    assert_refused("[[scene.ball]]\ncolour = \"red\"", 4, "\"red\"");
    assert_refused("[[scene.stack]]\nrows = [4000000000]", 4, "from 1 to 30");
    assert_refused("[[scene.field]]\nside = 0", 4, "from 1 to 100");
    assert_refused("[actors]\ncorrection = \"guess\"", 4, "`guess`");
}

#[test]
fn a_plugin_setting_out_of_range_is_named_with_its_line() {
    assert_refused("[actors.send]\ntolerance = 0.1\nrate = -5", 5, "rate");
    assert_refused("[actors.steer]\n\nangle_lerp = 7", 5, "angle_lerp");
    assert_refused("[actors.budget]\nkbit_per_second = 1", 4, "kbit_per_second");
    assert_refused("[actors.relevancy]\nrange = -1", 4, "range");
    assert_refused("[actors.predict]\ntolerance = 2", 4, "tolerance");
    assert_refused("[actors.character]\nmax_offset = -1", 4, "max_offset");
}

#[test]
fn broken_syntax_and_missing_keys_are_named_with_their_line() {
    assert_refused("\n[link", 4, "]");
    assert_refused("\n[[scene.ball]]\nat = [0, 1, 0]", 4, "`radius`");
}

#[test]
fn a_missing_file_is_named() {
    let file = Path::new("absent.toml");
    let error = Config::<ArenaScene>::load(Some(file), "").err().unwrap();
    assert!(error.starts_with("cannot read absent.toml: "), "{error}");
}

/// The fixture is frozen: files that people have already written must keep their meaning.
#[test]
fn a_settings_file_of_version_0_1_still_loads() {
    let config = parse(include_str!("../../tests/data/arena-0.1.toml")).unwrap();

    let scene = &config.scene;
    assert_eq!(scene.floor, 22.0);
    assert_eq!(scene.blocks[0].spin, 0.8);
    assert_eq!(scene.stacks[0].rows, [5, 4, 3, 2, 1]);
    assert_eq!(scene.stacks[0].colour, [0xff, 0x6b, 0x57]);
    assert_eq!(scene.balls[0].at, Vec3::new(2.5, 4.0, 1.5));
    assert_eq!(scene.launchers[0].every, Duration::from_millis(1700));
    assert_eq!(config.link.delay, Duration::from_millis(45));
    assert_eq!(config.bots, 0);
    assert_eq!(config.link.loss, 0.02);
    assert_eq!(config.actors.correction, Correction::Steer);
    assert_eq!(config.actors.send.rate, 20.0);
    assert_eq!(config.actors.steer.linear_gain, 100.0);
    assert!(config.actors.smoothing.enabled);
}

/// A server and a client whose only crate has come to rest, and that crate on each.
fn resting_crate() -> (TestNet, Entity, Entity) {
    let mut net = play(&format!("{BARE_FLOOR}{ONE_CRATE}"));

    let world = net.server().world_mut();
    let (body, _) = world
        .query::<(Entity, &Prop)>()
        .iter(world)
        .find(|(_, prop)| matches!(prop.motion, Motion::Loose { .. }))
        .unwrap();
    assert!(world.get::<ReplicatedMovement>(body).unwrap().asleep);
    let copy = net.on_client(0, body).unwrap();
    (net, body, copy)
}

#[test]
fn a_kick_from_a_client_moves_the_body_on_both_peers() {
    let (mut net, body, copy) = resting_crate();

    net.client(0).world_mut().client_trigger(Kick {
        body: copy,
        direction: Vec3::X,
    });
    net.run_for(Duration::from_millis(900));

    for place in [drawn(net.server(), body), drawn(net.client(0), copy)] {
        assert!(place.x > 1.0 && place.y > 2.0, "{place}");
    }
}

#[test]
fn a_kick_with_no_finite_direction_goes_straight_up() {
    let (mut net, body, copy) = resting_crate();

    net.client(0).world_mut().client_trigger(Kick {
        body: copy,
        direction: Vec3::new(f32::NAN, 0.0, f32::INFINITY),
    });
    net.run_for(Duration::from_millis(900));

    let place = drawn(net.server(), body);
    assert!(place.xz().length() < 0.05 && place.y > 2.0, "{place}");
}

/// A server and a client that have run this scene for four seconds.
fn play(scene: &str) -> TestNet {
    harness::play::<Arena>(scene, Link::TYPICAL, 1)
}

fn welded_pieces(app: &mut App) -> Vec<Entity> {
    let world = app.world_mut();
    let mut pieces = world.query::<(Entity, &Attachment)>();
    let welded = pieces.iter(world).filter(|(_, held)| held.is_welded());
    welded.map(|(piece, _)| piece).collect()
}

#[test]
fn kicking_any_brick_breaks_the_arch_until_it_is_rebuilt() {
    let arch = "[[scene.arch]]\nat = [0, 0, 0]\nrebuild_every = 6\ncolour = \"#ffffff\"";
    let mut net = play(&format!("{BARE_FLOOR}{arch}"));
    let bricks = welded_pieces(net.client(0));
    assert_eq!(bricks.len(), 10);

    net.client(0).world_mut().client_trigger(Kick {
        body: bricks[3],
        direction: Vec3::Z,
    });
    net.run_for(Duration::from_secs(1));
    assert_eq!(welded_pieces(net.client(0)), []);

    net.run_for(Duration::from_secs(2));
    assert_eq!(welded_pieces(net.client(0)).len(), 10);
}

#[test]
fn the_built_in_scene_outlasts_its_rebuilds_and_a_shift_with_no_problems() {
    let mut net = play(Arena::CONFIG);

    ShiftOrigin(Vec3::X * 1000.0).apply(net.client(0).world_mut());
    net.run_for(Duration::from_secs(30));

    harness::assert_no_problems(&net, &[Peer::Server, Peer::Client(0)]);
}

/// The height of each loose cube.
fn cube_heights(app: &mut App) -> Vec<f32> {
    let world = app.world_mut();
    let mut props = world.query::<(&Prop, &Transform)>();
    let loose = props
        .iter(world)
        .filter(|(prop, _)| matches!(prop.motion, Motion::Loose { .. }));
    loose.map(|(_, pose)| pose.translation.y).collect()
}

#[test]
fn the_cubes_file_brings_a_client_901_cubes_with_some_in_the_air() {
    let mut net = play(include_str!("../../assets/cubes.toml"));

    let heights = cube_heights(net.client(0));
    assert_eq!(heights.len(), 901);
    let airborne = heights.iter().filter(|&&height| height > 1.0).count();
    assert!((10..300).contains(&airborne), "{airborne}");
}

#[test]
fn the_files_budget_and_range_reach_the_server() {
    let tables = "[actors.budget]\nkbit_per_second = 64\n[actors.relevancy]\nrange = 12";
    let net = play(&format!("{BARE_FLOOR}{tables}"));

    let server = net.world(Peer::Server);
    assert_eq!(server.resource::<BudgetSettings>().kbit_per_second, 64.0);
    assert_eq!(server.resource::<RelevancySettings>().range, 12.0);
}

#[test]
fn the_built_in_scene_replicates_over_udp() {
    let config = parse(Arena::CONFIG).unwrap();

    let report = headless::both::<Arena>(&config, Duration::from_secs(4), None).unwrap();

    assert!(report.client_actors > 50, "{report}");
    assert_eq!(report.clients, 1 + usize::from(config.bots), "{report}");
    assert!(report.characters.quantile(0.5).is_some(), "{report}");
    assert!(report.states > 0, "{report}");
    let median = report.moving.quantile(0.5).unwrap();
    assert!(median < 1.0, "{report}");
}

#[test]
fn a_run_in_which_nothing_replicates_fails() {
    let config = parse(&format!("{BARE_FLOOR}[link]\nloss = 1")).unwrap();

    let result = headless::both::<Arena>(&config, Duration::from_millis(500), None);

    assert!(result.err().unwrap().starts_with("nothing replicated"));
}

#[test]
fn a_port_in_use_is_reported() {
    let config = parse(BARE_FLOOR).unwrap();
    let holder = UdpSocket::bind(transport::FREE_PORT).unwrap();
    let address = holder.local_addr().unwrap();

    let error =
        headless::server::<Arena>(&config, address, Some(Duration::ZERO), None).unwrap_err();

    assert!(
        error.starts_with(&format!("{address} is in use")),
        "{error}"
    );
}

#[test]
fn a_server_that_never_answers_is_reported() {
    let config = parse(BARE_FLOOR).unwrap();
    let silent = UdpSocket::bind(transport::FREE_PORT).unwrap();
    let address = silent.local_addr().unwrap().to_string();

    let result =
        headless::client::<Arena>(&config, &address, Some(Duration::from_millis(300)), None);

    let error = result.err().unwrap();
    assert!(
        error.starts_with(&format!("no answer from {address}")),
        "{error}"
    );
}

#[test]
fn a_recording_of_it_plays_back() {
    crate::common::harness::assert_plays_back::<crate::Arena>();
}

#[test]
fn bots_on_a_bad_link_get_no_message() {
    crate::common::harness::assert_bots_get_no_message::<crate::Arena>();
}
