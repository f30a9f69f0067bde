//! What a player can do, from a client on a typical link.

use bevy::ecs::component::Mutable;
use bevy_replicon_actors::grab::{GrabInput, Grabbable};

use super::*;
use crate::{
    car::{Car, CarInput},
    common::players::{self, HomeTeam, Player},
    runner::Actions,
};

/// The first player starts at x = 0, z = 19, facing -Z.
const FIELD: &str = "[scene]\nfloor = 50\n";
const CAR_AND_BALL: &str = r##"
[[scene.car]]
at = [2.5, 0.7, 19]
colour = "#ffffff"
[[scene.ball]]
at = [2.5, 1.5, 8]
radius = 1.5
colour = "#ffffff"
"##;

/// Changes the input of whatever the client controls, and lets time pass.
fn give<I: Component<Mutability = Mutable>>(net: &mut TestNet, change: fn(&mut I), seconds: f32) {
    harness::give(net, 0, change);
    net.run_for(Duration::from_secs_f32(seconds));
}

/// Where the server draws an actor, having checked that the client agrees.
#[track_caller]
fn agreed(net: &mut TestNet, actor: Entity) -> Vec3 {
    let copy = net.on_client(0, actor).unwrap();
    let (truth, seen) = (drawn(net.server(), actor), drawn(net.client(0), copy));
    assert!(truth.distance(seen) < 0.1, "{truth} is seen at {seen}");
    truth
}

fn place(net: &mut TestNet, actor: Entity) -> Vec3 {
    drawn(net.server(), actor)
}

#[test]
fn a_dash_starts_at_once_and_cannot_be_repeated_until_it_cools_down() {
    let mut net = play(FIELD);
    let runner = all::<Player>(net.server())[0];
    let copy = net.on_client(0, runner).unwrap();
    let dash = |actions: &mut Actions| actions.dash = true;

    give(&mut net, dash, 0.05);
    assert!(drawn(net.client(0), copy).z < 18.9);
    assert!(place(&mut net, runner).z > 18.99);
    net.run_for(Duration::from_millis(600));
    give(&mut net, dash, 1.0);
    let first = 19.0 - agreed(&mut net, runner).z;
    assert!((3.0..4.5).contains(&first), "{first}");

    give(&mut net, dash, 1.0);
    let both = 19.0 - agreed(&mut net, runner).z;
    assert!((both - 2.0 * first).abs() < 0.05, "{both}");
}

#[test]
fn a_crate_is_carried_in_front_and_thrown_forwards() {
    let near_crate = ONE_CRATE.replace("[0, 0, 0]", "[1.5, 0, 19]");
    let mut net = play(&format!("{FIELD}{near_crate}"));
    let load = all::<Grabbable>(net.server())[0];

    give::<GrabInput>(&mut net, |hands| hands.take = true, 0.5);
    give::<CharacterInput>(&mut net, |input| input.movement = Vec3::NEG_Z, 1.0);
    give::<CharacterInput>(&mut net, |input| input.movement = Vec3::ZERO, 1.0);
    let held = agreed(&mut net, load);
    assert!(held.y > 2.0 && held.z < 14.0, "{held}");

    give::<GrabInput>(&mut net, |hands| hands.throw = true, 6.0);
    let landed = agreed(&mut net, load);
    assert!(landed.y < 0.6 && landed.z < held.z - 8.0, "{landed}");
}

#[test]
fn a_player_drives_the_car_into_the_ball_and_gets_out() {
    let mut net = play(&format!("{FIELD}{CAR_AND_BALL}"));
    let (runner, car) = (all::<Player>(net.server())[0], all::<Car>(net.server())[0]);
    let is_ball = |app: &App, prop| drawn(app, prop).distance(vec3(2.5, 1.5, 8.0)) < 0.1;
    let props = all::<Prop>(net.server());
    let ball = props.into_iter().find(|&prop| is_ball(net.server(), prop));
    let parked = net.server().world().get::<ReplicatedMovement>(car);
    assert!(parked.unwrap().asleep);

    give::<Actions>(&mut net, |actions| actions.enter_car = true, 0.5);
    let controlled = all::<LocallyControlled>(net.client(0));
    assert_eq!(controlled, [net.on_client(0, car).unwrap()]);

    give::<CarInput>(&mut net, |input| input.throttle = 1, 1.8);
    give::<CarInput>(&mut net, |input| input.throttle = 0, 4.0);
    assert!(place(&mut net, ball.unwrap()).z < 0.0);
    let stopped = agreed(&mut net, car);
    assert!(stopped.z < 8.0, "{stopped}");

    give::<CarInput>(&mut net, |input| input.leave = true, 2.5);
    let controlled = all::<LocallyControlled>(net.client(0));
    assert_eq!(controlled, [net.on_client(0, runner).unwrap()]);
    let standing = agreed(&mut net, runner);
    assert!(
        standing.y < 1.0 && standing.distance(stopped) < 4.0,
        "{standing}"
    );
}

#[test]
fn a_driver_who_disconnects_leaves_an_empty_car() {
    let mut net = play(&format!("{FIELD}{CAR_AND_BALL}"));
    give::<Actions>(&mut net, |actions| actions.enter_car = true, 0.5);
    assert_eq!(all::<ControlledBy>(net.server()), all::<Car>(net.server()));

    net.disconnect(0);
    net.run_for(Duration::from_secs(1));

    assert_eq!(all::<Player>(net.server()), []);
    assert_eq!(all::<ControlledBy>(net.server()), []);
    assert_eq!(all::<Car>(net.server()).len(), 1);
}

#[test]
fn the_lift_takes_a_player_up() {
    let lift = "[[scene.block]]\nat = [0, -0.1, 19]\nsize = [3, 0.3, 3]\ncolour = \"#ffffff\"\n\
                lift = { rise = 3, every = 8 }";
    let mut net = play(&format!("{FIELD}{lift}"));

    let runner = all::<Player>(net.server())[0];
    assert!(agreed(&mut net, runner).y > 3.8);
}

#[test]
fn bots_wander_on_the_server_and_from_a_client() {
    let config = parse(FIELD).unwrap();
    let mut net = TestNet::new(Link::TYPICAL, 1, move |app, peer| {
        peer::add_game::<Arena>(app, &config);
        match peer {
            Peer::Server => app.insert_resource(HomeTeam {
                host: false,
                bots: 2,
            }),
            _ => app.add_plugins(players::autopilot),
        };
    });
    net.add_client();
    net.run_for(Duration::from_secs(4));

    let bots = all::<Player>(net.server());
    assert_eq!(bots.len(), 3);
    for bot in bots {
        assert!(place(&mut net, bot).z < 17.0);
    }
}
