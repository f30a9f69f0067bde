//! Limits in a game on a simulated network, with the crate's own counts read or set.

use std::{cell::RefCell, rc::Rc, time::Duration};

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::actor::net_actor::NetActor;
use crate::actor::replication::{extra_values::Registered, protocol::Channels};
use crate::app_ext::ActorAppExt;
use crate::authority::rewind::view::PlayerView;
use crate::core::problems::ActorProblems;
use crate::gameplay::{GrabPlugin, grab::Grab, grab::Grip};
use crate::physics::setup::physics_plugin;
use crate::plugins::ActorPlugins;
use crate::server::{send::registry::ActorRegistry, settings::SendSettings};
use crate::simulation::character::{capsule::Character, input::CharacterInput};
use crate::simulation::{control::ControlledBy, input::components::ActorInput};
use crate::testing::{Direction, Link, Peer, TestNet};
use crate::wire::{id::ActorId, relay};

fn game(clients: usize, extra: fn(&mut App)) -> TestNet {
    let mut net = TestNet::new(Link::TYPICAL, 1, move |app, _| {
        app.add_plugins((RepliconPlugins, physics_plugin(), ActorPlugins));
        let floor = Collider::cuboid(100.0, 0.5, 100.0);
        (app.world_mut()).spawn((floor, Transform::from_xyz(0.0, -0.5, 0.0)));
        extra(app);
    });
    for _ in 0..clients {
        net.add_client();
    }
    run(&mut net, 2);
    net
}

fn run(net: &mut TestNet, seconds: u64) {
    net.run_for(Duration::from_secs(seconds));
}

fn spawn(net: &mut TestNet, at: Vec3, extra: impl Bundle) -> Entity {
    let actor = (NetActor::default(), Transform::from_translation(at), extra);
    net.server().world_mut().spawn(actor).id()
}

fn owner(net: &TestNet, client: usize) -> ControlledBy {
    ControlledBy(ClientId::Client(net.client_entity(client)))
}

fn spawn_player(net: &mut TestNet, client: usize, x: f32) -> Entity {
    let owner = owner(net, client);
    spawn(net, vec3(x, 0.92, 0.0), (Character::default(), owner))
}

fn proxy(net: &mut TestNet, client: usize, actor: Entity) -> EntityWorldMut<'_> {
    let proxy = net.on_client(client, actor).unwrap();
    net.client(client).world_mut().entity_mut(proxy)
}

fn jump(net: &mut TestNet, client: usize, player: Entity) {
    let mut player = proxy(net, client, player);
    player.get_mut::<CharacterInput>().unwrap().jump = true;
}

#[track_caller]
fn assert_one_message(net: &TestNet, phrase: &str) {
    let problems = net.world(Peer::Server).resource::<ActorProblems>();
    let all = Vec::from_iter(problems.iter());
    assert!(matches!(all[..], [one] if one.contains(phrase)), "{all:?}");
}

#[test]
fn the_1048576th_actor_replicates_and_the_next_waits_for_a_free_id() {
    let mut net = game(1, |_| {});
    let mut registry = net.server().world_mut().resource_mut::<ActorRegistry>();
    registry.skip_ids(1_048_575);
    let last = spawn(&mut net, Vec3::Y, ());
    run(&mut net, 1);
    let late = spawn(&mut net, Vec3::Y, ());
    let mut moved = net.server().world_mut().entity_mut(last);
    moved.insert(Transform::from_xyz(2.0, 1.0, 0.0));
    run(&mut net, 1);

    let registry = net.world(Peer::Server).resource::<ActorRegistry>();
    assert_eq!(registry.id_of(last), Some(ActorId(1_048_575)));
    let at = *proxy(&mut net, 0, last).get::<Transform>().unwrap();
    assert!(at.translation.abs_diff_eq(vec3(2.0, 1.0, 0.0), 0.005));

    net.server().world_mut().despawn(last);
    run(&mut net, 29);
    assert_eq!(net.on_client(0, late), None);
    run(&mut net, 2);
    assert!(net.on_client(0, late).is_some());
    assert_one_message(&net, "more than 1048576 actors");
}

#[test]
fn a_game_has_250_types_beside_those_of_the_crate() {
    #[derive(Component, Serialize, Deserialize, Clone, Default, Debug, PartialEq)]
    struct Value<const N: u8>(u8);
    impl ActorInput for Value<249> {}

    // Really registering so many types would take minutes to compile.
    let mut net = game(2, |app| {
        app.world_mut().resource_mut::<Registered>().skip_keys(248);
        app.add_actor_input::<Value<249>>()
            .replicate_with_movement::<Value<250>>()
            .send_to_owner_only::<Value<250>>()
            .replicate_with_movement::<Value<251>>()
            .add_plugins(GrabPlugin);
    });
    let player = spawn_player(&mut net, 0, 0.0);
    let values = (Value::<249>(0), Value::<250>(2), Value::<251>(3));
    let mut own = net.server().world_mut().entity_mut(player);
    own.insert((values, Grab::default()));
    run(&mut net, 2);
    proxy(&mut net, 0, player).insert(Value::<249>(1));
    run(&mut net, 1);

    assert_eq!(net.world(Peer::Server).get(player), Some(&Value::<249>(1)));
    let own = proxy(&mut net, 0, player);
    assert_eq!(own.get(), Some(&Value::<250>(2)));
    assert!(own.contains::<Grip>() && !own.contains::<Value<251>>());
    assert!(!proxy(&mut net, 1, player).contains::<Value<250>>());
    assert_one_message(&net, "`Value<251>` was not registered: a game may have 250");
}

/// For each message of relayed inputs that the first client is sent from now on, how many it holds.
fn overhear_relays(net: &mut TestNet) -> Rc<RefCell<Vec<usize>>> {
    let snapshots = net.world(Peer::Server).resource::<Channels>().snapshots;
    let heard = Rc::<RefCell<Vec<usize>>>::default();
    let log = heard.clone();
    net.tamper(0, Direction::Down, move |channel, message| {
        if channel == snapshots && relay::is_relay(&message) {
            log.borrow_mut().push(relay::read(&message).unwrap().len());
        }
        vec![message]
    });
    heard
}

#[test]
fn a_datagram_relays_eight_inputs_and_the_ninth_waits() {
    let mut net = game(3, |_| {});
    (0..3).for_each(|client| net.set_link(client, Link::PERFECT));
    let players = Vec::from_iter((0..9u8).map(|index| {
        let client = 1 + usize::from(index % 2);
        (
            client,
            spawn_player(&mut net, client, f32::from(index) * 2.0),
        )
    }));
    run(&mut net, 4);
    let heard = overhear_relays(&mut net);

    for count in [7, 8, 9] {
        // Several rounds, so that some fall between send ticks.
        for _ in 0..3 {
            for &(client, player) in &players[..count] {
                jump(&mut net, client, player);
            }
            net.step();
            run(&mut net, 1);
        }
        assert_eq!(heard.take().into_iter().max(), Some(count.min(8)));
    }
}

#[test]
fn thirty_datagrams_a_second_go_between_send_ticks_and_no_more() {
    // Few send ticks, so that most relays need a datagram of its own.
    let mut net = game(2, |app| {
        app.world_mut().resource_mut::<SendSettings>().rate = 4.0;
    });
    (0..2).for_each(|client| net.set_link(client, Link::PERFECT));
    // They take turns, since the same press on two ticks in a row is no change of input.
    let players = [0.0, 2.0].map(|x| spawn_player(&mut net, 1, x));
    run(&mut net, 8);
    let heard = overhear_relays(&mut net);

    // In ten seconds: 300 presses, and then 420. A burst of 8 and the 40 send ticks come on top of the limit.
    for (presses, relayed) in [(300, 299..=340), (420, 299..=348)] {
        for tick in 0..600 {
            if tick % 2 == 0 || tick / 2 % 5 < (presses - 300) / 60 {
                jump(&mut net, 1, players[tick % 2]);
            }
            net.step();
        }
        let count = heard.take().len();
        assert!(relayed.contains(&count), "{count} of {presses}");
    }
}

#[test]
fn a_view_lists_32_moving_actors_with_a_press_and_6_without() {
    #[derive(Component, Serialize, Deserialize)]
    struct Top;

    /// The longest list that has arrived without a press, and with one.
    #[derive(Resource, Default)]
    struct Listed([usize; 2]);

    fn note(players: Query<&PlayerView>, mut listed: ResMut<Listed>) {
        for view in players.iter().filter_map(|own| own.view.as_ref()) {
            let most = &mut listed.0[usize::from(view.has_press)];
            *most = view.own_lags.len().max(*most);
        }
    }

    let mut net = game(1, |app| {
        let body = (RigidBody::Dynamic, Collider::ball(0.03), GravityScale(0.0));
        app.replicate::<Top>()
            .init_resource::<Listed>()
            .add_systems(FixedLast, note)
            .add_observer(move |add: On<Add, Top>, mut commands: Commands| {
                commands.entity(add.entity).insert(body.clone());
            });
    });
    let player = spawn_player(&mut net, 0, 0.0);
    let mut spawned = 0u8;

    for count in [5, 6, 7, 31, 32, 33] {
        // They spin in a ring around the player, just out of touch.
        for index in std::mem::replace(&mut spawned, count)..count {
            let at = Quat::from_rotation_y(f32::from(index) * 0.19) * vec3(0.7, 1.0, 0.0);
            spawn(&mut net, at, (Top, Velocity::angular(Vec3::Y * 20.0)));
        }
        run(&mut net, 3);
        jump(&mut net, 0, player);
        run(&mut net, 1);

        let expected = [count.min(6), count.min(32)].map(usize::from);
        assert_eq!(net.world(Peer::Server).resource::<Listed>().0, expected);
    }
}
