//! What a frame costs in the scenes that are hard on a client, beside the same scene offline.

mod loads;

use std::time::Instant;

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, TestNet, offline_app},
};

use self::loads::{Load, Spawned};
use crate::{
    contender::{add_meshes, add_props, add_rapier},
    executor,
    owner::{self, OWNER},
    report::{Check, Target},
    runs::Runs,
    scene::Prop,
};

/// Each frame's time is the least of this many runs, which leaves out what else the machine did.
const REPEATS: usize = 3;
const TICKS: u32 = 240;
const SETTLING_TICKS: u32 = 180;

pub fn frames(_: &mut Runs) -> Vec<Check> {
    let loads = [
        Load::Jostling(32),
        Load::Standing(1000),
        Load::Running(250),
        Load::Level,
        Load::Ragdolls,
        Load::Chain,
        Load::Blast,
        Load::Sleepers(20_000),
        Load::Bullets,
    ];
    let checks = |load| {
        let Times {
            client,
            server,
            offline,
        } = measure(load);
        let check = |figure, value, target| Check::new(load, figure, value, target);
        [
            check("offline's mean frame, ms", mean(&offline), Target::None),
            check(
                "server's, of offline's",
                mean(&server) / mean(&offline),
                Target::None,
            ),
            check(
                "client's, of offline's",
                mean(&client) / mean(&offline),
                match load {
                    Load::Sleepers(_) => Target::AtMost(0.75),
                    Load::Standing(_) => Target::AtMost(1.0),
                    _ => Target::None,
                },
            ),
            check(
                "the same at the 95th percentile",
                at(&client, 95) / at(&offline, 95),
                Target::AtMost(2.0),
            ),
            check(
                "the same in the worst frame",
                at(&client, 100) / at(&offline, 100),
                Target::AtMost(3.0),
            ),
        ]
    };
    loads.into_iter().flat_map(checks).collect()
}

/// Each frame, in milliseconds.
#[derive(Default)]
struct Times {
    client: Vec<f64>,
    server: Vec<f64>,
    offline: Vec<f64>,
}

fn mean(times: &[f64]) -> f64 {
    times.iter().sum::<f64>() / times.len() as f64
}

fn at(times: &[f64], percent: usize) -> f64 {
    let mut times = times.to_vec();
    times.sort_by(f64::total_cmp);
    times[(times.len() - 1) * percent / 100]
}

fn measure(load: Load) -> Times {
    eprintln!("measuring {load:?}");
    let least = |a: Vec<f64>, b: Vec<f64>| a.into_iter().zip(b).map(|(a, b)| a.min(b)).collect();
    (1..REPEATS).fold(run(load), |a, _| {
        let b = run(load);
        Times {
            client: least(a.client, b.client),
            server: least(a.server, b.server),
            offline: least(a.offline, b.offline),
        }
    })
}

/// Offline has the crate too, but only its characters are actors.
fn build(app: &mut App, load: Load) {
    app.add_plugins(RepliconPlugins).replicate::<Prop>();
    add_rapier(app);
    app.add_plugins(ActorPlugins);
    add_props(app);
    load.build_level(app.world_mut());
}

fn run(load: Load) -> Times {
    let mut net = TestNet::new(Link::TYPICAL, 1, move |app, peer| {
        build(app, load);
        if peer != Peer::Server {
            add_meshes(app, SmoothedMesh);
        }
        // Joining is not measured.
        app.insert_resource(BudgetSettings {
            kbit_per_second: 100_000.0,
            back_off: false,
        });
    });
    let mut offline = offline_app(|app| {
        build(app, load);
        add_meshes(app, ());
    });
    net.add_client();
    let owner = ControlledBy(ClientId::Client(net.client_entity(OWNER)));
    let mut served = Spawned::new(load, net.server().world_mut(), true);
    let mut alone = Spawned::new(load, offline.world_mut(), false);
    net.server()
        .world_mut()
        .entity_mut(served.player)
        .insert(owner);

    let has_joined = |net: &TestNet| {
        served
            .actors
            .iter()
            .all(|&actor| net.on_client(OWNER, actor).is_some())
    };
    while !has_joined(&net) {
        net.step();
        offline.update();
    }
    net.server().insert_resource(BudgetSettings::default());
    for _ in 0..SETTLING_TICKS {
        net.step();
        offline.update();
    }

    let peers = [Peer::Client(OWNER), Peer::Server];
    for peer in peers {
        executor::use_default(net.app(peer));
    }
    executor::use_default(&mut offline);
    let mut times = Times::default();
    for tick in 0..TICKS {
        let way = served.play(net.server().world_mut(), tick);
        owner::input(&mut net, served.player).unwrap().movement = way;
        let before = peers.map(|peer| net.busy(peer));
        net.step();
        let [client, server] =
            [0, 1].map(|i| (net.busy(peers[i]) - before[i]).as_secs_f64() * 1000.0);
        times.client.push(client);
        times.server.push(server);

        let way = alone.play(offline.world_mut(), tick);
        offline
            .world_mut()
            .get_mut::<CharacterInput>(alone.player)
            .unwrap()
            .movement = way;
        let start = Instant::now();
        offline.update();
        times.offline.push(start.elapsed().as_secs_f64() * 1000.0);
    }
    times
}
