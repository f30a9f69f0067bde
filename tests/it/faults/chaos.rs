//! Everything at once, at random, on a bad link. `CHAOS_SEEDS=0..300` runs more than the usual few.

mod edits;
mod oracle;
mod saved;

use std::time::Duration;

use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_rapier3d::prelude::{RigidBody, Sensor};
use bevy_replicon::prelude::*;
use bevy_replicon_actors::testing::STEP;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, TestNet},
};
use fastrand::Rng;

use self::edits::{Born, Jumps};
use self::edits::{Edit, Fog, Hidden, Kind, Queue, When};
use crate::support::frames::FrameOracle;
use crate::support::shared_pose;
use crate::support::{Prop, SERVER, Trail, add_game, each_seed, seconds, seeds_from};

/// The last of them joins late.
const CLIENTS: usize = 3;
const RANGE: f32 = 40.0;
const USUAL_SEEDS: [u64; 16] = [
    4, 24, 46, 58, 70, 75, 109, 114, 117, 135, 188, 196, 230, 292, 330, 378,
];
const CORRECTIONS: [Correction; 4] = [
    Correction::Auto,
    Correction::Steer,
    Correction::Interpolate,
    Correction::Predict,
];

struct Chaos {
    net: TestNet,
    rng: Rng,
    /// For each client so far, whether it has loaded the level actor.
    loaded: Vec<bool>,
    frames: FrameOracle,
}

fn level_actor() -> impl Bundle {
    let place = Transform::from_xyz(7.0, 0.5, 7.0);
    (
        NetActor::default(),
        Signature::from("gate"),
        Prop::Crate,
        place,
    )
}

fn build(app: &mut App, seed: u64) {
    app.add_plugins(RepliconPlugins);
    add_game(app);
    edits::plugin(app);
    if seed & 2 != 0 {
        app.replicate::<ChildOf>();
    }
    if seed & 12 == 4 {
        app.replicate::<Transform>();
    }
    app.insert_resource(RelevancySettings {
        range: RANGE,
        ..default()
    })
    .add_observer(|add: On<Add, Trail>, mut commands: Commands| {
        _ = commands.entity(add.entity).try_remove::<Trail>()
    })
    .add_observer(add_viewer)
    .add_systems(OnExit(ClientState::Connected), despawn_remote);
}

impl Chaos {
    fn new(seed: u64) -> Self {
        Self::after(seed, 0)
    }

    /// The floor is there for this many `steps` before any actor.
    fn after(seed: u64, steps: u32) -> Self {
        let net = TestNet::new(Link::BAD, seed, move |app, _| build(app, seed));
        Self::on(net, seed, steps)
    }

    fn on(net: TestNet, seed: u64, steps: u32) -> Self {
        let mut chaos = Self {
            net,
            rng: Rng::with_seed(seed),
            loaded: Vec::new(),
            frames: default(),
        };
        (1..CLIENTS).for_each(|_| chaos.add_client());
        (0..steps).for_each(|_| chaos.net.step());
        chaos.start_over(seed);
        chaos
            .net
            .server()
            .world_mut()
            .spawn((level_actor(), Kind::Level));
        chaos
    }

    fn add_client(&mut self) {
        self.net.add_client();
        self.loaded.push(false);
    }

    fn load_level(&mut self, client: usize) {
        if !std::mem::replace(&mut self.loaded[client], true) {
            self.net.client(client).world_mut().spawn(level_actor());
        }
    }

    /// The server's props, whatever has been done to them. They are in spawn order, since ids are recycled.
    fn actors(&mut self) -> Vec<Entity> {
        let world = self.net.server().world_mut();
        let mut props = world.query_filtered::<(&Born, Entity), Allow<Disabled>>();
        let mut actors = Vec::from_iter(props.iter(world));
        actors.sort();
        actors.into_iter().map(|(_, actor)| actor).collect()
    }

    /// Replaces the actors, and plays that seed's script from its start.
    fn start_over(&mut self, seed: u64) {
        for actor in self.actors() {
            Edit::Despawn.apply(self.net.server().world_mut(), actor);
        }
        let world = self.net.server().world_mut();
        for holder in Vec::from_iter(
            world
                .query_filtered::<Entity, With<edits::Target>>()
                .iter(world),
        ) {
            world.despawn(holder);
        }
        let mut viewers = world.query::<(Entity, &Viewer)>();
        let has_left = |viewer: &Viewer| {
            viewer
                .0
                .entity()
                .is_some_and(|client| world.get_entity(client).is_err())
        };
        for viewer in Vec::from_iter(
            viewers
                .iter(world)
                .filter(|(_, viewer)| has_left(viewer))
                .map(|(own, _)| own),
        ) {
            world.despawn(viewer);
        }
        self.rng.seed(seed);
        (0..8).for_each(|_| self.spawn());
    }

    fn vector(&mut self, size: f32) -> Vec3 {
        Vec3::from_array([(); 3].map(|()| (self.rng.f32() * 2.0 - 1.0) * size))
    }

    /// A place above the middle of the floor, in shared coordinates.
    fn place(&mut self) -> Vec3 {
        self.vector(5.0).with_y(1.0 + self.rng.f32() * 3.0)
    }

    fn spawn(&mut self) {
        let (at, prop) = (self.place(), self.rng.u8(0..7));
        let kind = self
            .rng
            .choice([Kind::Named, Kind::Filtered, Kind::Unreplicated])
            .unwrap();
        let world = self.net.server().world_mut();
        let at = world.resource::<WorldOrigin>().to_local(at.as_dvec3());
        let mut actor = world.spawn((NetActor::default(), Transform::from_translation(at), kind));
        match prop {
            0 => actor.insert((Prop::Marker, Character::default())),
            1 => actor.insert(Prop::Paddle),
            2 => actor.insert(Prop::Marker),
            _ => actor.insert(Prop::Crate),
        };
    }

    fn act(&mut self) {
        let actors = self.actors();
        let [actor, other] = [(); 2].map(|()| self.rng.choice(actors.iter().copied()).unwrap());
        let client = self.rng.usize(..self.loaded.len());
        let (place, vector) = (self.place(), self.vector(3.0));
        let (peer, connected) = (Peer::Client(client), self.net.is_connected(client));
        let correction = self.rng.choice(CORRECTIONS).unwrap();
        let copy = self.net.on_client(client, actor);
        let crowded = actors.len() > 12;
        let edit = match self.rng.u8(0..40) {
            0 | 1 if !crowded => return self.spawn(),
            0..=2 if actors.len() > 6 => Edit::Despawn,
            3 => Edit::Teleport(place, vector.y),
            4 => Edit::Attach(other),
            5 => Edit::Weld(other),
            6 | 7 => Edit::Detach(vector),
            8 | 9 => Edit::Shove(vector),
            10 if connected => Edit::Control(Some(self.net.client_entity(client))),
            11 => Edit::Control(None),
            12 => {
                let world = self
                    .net
                    .app(self.rng.choice([SERVER, peer]).unwrap())
                    .world_mut();
                return ShiftOrigin(vector.round() * 20.0).apply(world);
            }
            13 => {
                return self
                    .net
                    .client(client)
                    .world_mut()
                    .insert_resource(correction);
            }
            choice @ (14 | 19) => {
                let world = self.net.client(client).world_mut();
                match copy.map(|copy| world.entity_mut(copy)) {
                    Some(mut copy) if choice == 14 => _ = copy.insert(ActorOverride(correction)),
                    Some(mut copy) if copy.contains::<Prop>() && !copy.contains::<Attachment>() => {
                        edits::toggle(&mut copy, Disabled)
                    }
                    _ => {}
                }
                return;
            }
            15 if connected => return self.net.disconnect(client),
            15 | 16 => return self.net.connect(client),
            17 => return self.net.set_link(client, Link::DEAD),
            18 => return self.net.set_link(client, Link::BAD),
            20 | 21 => Edit::Pool,
            22 => Edit::Retire,
            23 => Edit::Unreplicate,
            24 => Edit::SwitchBody,
            25 => Edit::SwitchCollider,
            26 => Edit::Keep,
            27 => Edit::Hide,
            28 => Edit::Fog,
            29 => Edit::Health(self.rng.u8(0..3)),
            30 => Edit::Lamp,
            31 => Edit::Name,
            32 if !crowded => Edit::Clone(place),
            33 => Edit::Teleport(place + Vec3::X * 3.0 * RANGE, vector.y),
            34 if self.loaded.len() < CLIENTS => return self.add_client(),
            35 => return self.load_level(client),
            36 => Edit::Mention,
            _ => return self.steer_characters(peer, vector / 3.0),
        };
        // An edit that is made twice in one frame mostly undoes itself.
        let times = if self.rng.u8(0..5) == 0 { 2 } else { 1 };
        for _ in 0..times {
            let world = self.net.server().world_mut();
            match self
                .rng
                .choice([
                    None,
                    Some(When::Update),
                    Some(When::FixedUpdate),
                    Some(When::Observer),
                ])
                .unwrap()
            {
                Some(when) => world.resource_mut::<Queue>().0.push((when, edit, actor)),
                None => edit.apply(world, actor),
            }
        }
    }

    fn steer_characters(&mut self, peer: Peer, movement: Vec3) {
        let world = self.net.app(peer).world_mut();
        for mut input in world
            .query_filtered::<&mut CharacterInput, Allow<Disabled>>()
            .iter_mut(world)
        {
            (input.movement, input.jump) = (movement, movement.y > 0.0);
        }
    }

    /// Runs on, and judges each frame.
    fn run_for(&mut self, duration: Duration) {
        for _ in 0..duration.div_duration_f64(STEP).round() as u32 {
            self.net.step();
            let server = self.net.server().world_mut();
            let mut jumps = std::mem::take(&mut server.resource_mut::<Jumps>().0);
            jumps.extend(server.query_filtered::<Entity, With<Fog>>().iter(server));
            // An actor whose carrier is out of range is despawned on clients, and spawned again when it is let go.
            let mut carried = server.query::<(Entity, &Attachment)>();
            let is_far = |to: &Attachment| {
                shared_pose(server, to.parent())
                    .is_some_and(|(place, _)| place.length() > RANGE.into())
            };
            jumps.extend(
                carried
                    .iter(server)
                    .filter_map(|(actor, to)| is_far(to).then_some(actor)),
            );
            jumps
                .into_iter()
                .for_each(|actor| self.frames.excuse(actor));
            self.frames.look(&mut self.net, self.loaded.len());
        }
    }

    fn stir(&mut self, actions: u32) {
        for _ in 0..actions {
            self.act();
            let pause = seconds(self.rng.f32().powi(3) * 0.4);
            self.run_for(pause);
        }
    }

    fn connect_all(&mut self) {
        (self.loaded.len()..CLIENTS).for_each(|_| self.add_client());
        for client in 0..CLIENTS {
            self.net.set_link(client, Link::BAD);
            self.net.connect(client);
            self.load_level(client);
        }
    }

    /// Reconnects everyone, undoes what leaves a client's copy undefined, and runs until the server's
    /// world has been still for five seconds. A body that is wedged, and would tremble for ever, is
    /// moved to free ground. Returns whether the world came to rest.
    fn calm_down(&mut self) -> bool {
        self.run_for(seconds(0.1));
        self.connect_all();
        for client in 0..CLIENTS {
            self.steer_characters(Peer::Client(client), Vec3::ZERO);
            let world = self.net.client(client).world_mut();
            for copy in Vec::from_iter(world.query_filtered::<Entity, With<Disabled>>().iter(world))
            {
                world.entity_mut(copy).remove::<Disabled>();
            }
        }
        self.steer_characters(SERVER, Vec3::ZERO);
        let actors = self.actors();
        let world = self.net.server().world_mut();
        for &actor in &actors {
            world.entity_mut(actor).remove::<Fog>().insert(Replicated);
            if let Some(parent) = world.get::<ChildOf>(actor).map(ChildOf::parent) {
                world.entity_mut(parent).remove::<Hidden>();
            }
        }

        clear_retired(world);
        let (mut still_for, mut freed) = (0, 0.0);
        for second in 1..100 {
            let pose = |net: &TestNet, actor| *net.world(SERVER).get::<Transform>(actor).unwrap();
            let before: Vec<_> = actors.iter().map(|&actor| pose(&self.net, actor)).collect();
            (0..CLIENTS).for_each(|client| clear_retired(self.net.client(client).world_mut()));
            self.run_for(seconds(1.0));
            still_for += 1;
            for (&actor, before) in actors.iter().zip(before) {
                if pose(&self.net, actor) != before {
                    still_for = 0;
                    if second % 8 == 0 {
                        freed += 1.0;
                        let place =
                            Quat::from_rotation_y(freed) * vec3(18.0 + freed % 4.0 * 3.0, 1.0, 0.0);
                        Edit::Free(place).apply(self.net.server().world_mut(), actor);
                    }
                }
            }
            if still_for == 5 {
                return true;
            }
        }
        false
    }
}

/// A client's copy of what is no longer an actor stays where it last was. There it would push
/// characters that nothing pushes on the server. So on every peer, such a prop stops, and is not solid.
fn clear_retired(world: &mut World) {
    let mut retired = world.query_filtered::<Entity, (With<Prop>, Without<NetActor>)>();
    for copy in Vec::from_iter(retired.iter(world)) {
        world.entity_mut(copy).insert((Sensor, RigidBody::Fixed));
    }
}

/// Replicon leaves a session's entities for the game to despawn.
fn despawn_remote(
    mut commands: Commands,
    remote: Query<Entity, (With<Remote>, Without<Signature>, Allow<Disabled>)>,
) {
    remote
        .iter()
        .for_each(|entity| commands.entity(entity).try_despawn());
}

/// Every client sees from the middle of the floor, beside what it controls.
fn add_viewer(add: On<Add, AuthorizedClient>, origin: Res<WorldOrigin>, mut commands: Commands) {
    let place = Transform::from_translation(origin.to_local(default()));
    let viewer = commands
        .spawn((Viewer(ClientId::Client(add.entity)), place))
        .id();
    commands
        .entity(add.entity)
        .observe(move |_: On<Despawn>, mut commands: Commands| {
            commands.entity(viewer).despawn();
        });
}

#[test]
fn after_chaos_and_a_quiet_spell_every_client_matches_the_server() {
    assert_recovers(seeds_from("CHAOS_SEEDS", USUAL_SEEDS), Chaos::new);
}

fn on_a_large_server(seed: u64) -> Chaos {
    let mut chaos = Chaos::new(seed);
    (chaos.net.server()).insert_resource(LargeServerSettings::ENABLED);
    chaos
}

#[test]
fn after_chaos_on_a_large_server_every_client_matches_the_server() {
    assert_recovers(seeds_from("CHAOS_SEEDS", USUAL_SEEDS), on_a_large_server);
}

#[test]
fn after_chaos_on_real_sockets_every_client_matches_the_server() {
    assert_recovers(seeds_from("CHAOS_SEEDS", 0..4), |seed| {
        let net = TestNet::on_sockets(Link::BAD, seed, move |app, _| build(app, seed));
        Chaos::on(net, seed, 0)
    });
}

fn assert_recovers(seeds: Vec<u64>, start: fn(u64) -> Chaos) {
    let faults = each_seed(seeds, |seed| {
        let mut chaos = start(seed);
        chaos.stir(150);
        let (rests, actors) = (chaos.calm_down(), chaos.actors());
        let mut found = match rests {
            true => oracle::differences(&mut chaos.net, &actors, seed & 2 != 0),
            false => vec!["the server never came to rest".into()],
        };
        found.extend(chaos.frames.faults.into_iter().take(3));
        Vec::from_iter(found.iter().map(|fault| format!("seed {seed}: {fault}")))
    });
    let faults = faults.concat();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
#[ignore = "takes minutes, and reads the memory of the whole process on Linux, so run it alone"]
fn memory_stays_flat_through_an_hour_of_chaos() {
    let resident_kilobytes = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:"))
            .unwrap();
        line.trim_end_matches("kB").trim().parse::<u32>().unwrap()
    };
    let mut chaos = Chaos::new(1);
    let (mut scripts, mut readings) = ((0..4).cycle(), Vec::new());
    for ten_minutes in 1..=6 {
        while chaos.net.now() < seconds(600.0) * ten_minutes {
            // Bevy keeps some 25 kB for each mix of components that it has ever seen. Scripts that
            // come round again stop finding new ones, so that any growth is a leak.
            chaos.connect_all();
            chaos.run_for(seconds(2.0));
            chaos.start_over(scripts.next().unwrap());
            chaos.stir(300);
            chaos.frames = default();
        }
        readings.push(resident_kilobytes());
        let count = |peer| {
            (
                chaos.net.world(peer).archetypes().len(),
                chaos.net.world(peer).entity_count(),
            )
        };
        println!(
            "archetypes and entities: {:?}",
            [SERVER, Peer::Client(0), Peer::Client(1), Peer::Client(2)].map(count)
        );
    }
    println!("kilobytes after each ten minutes: {readings:?}");
    assert!(readings[5] < readings[2] + 1024, "{readings:?}");
}
