//! Everything at once, at random, on a bad link. `CHAOS_SEEDS=0..300` runs more than the usual few.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, TestNet},
};
use fastrand::Rng;

use crate::support::{
    MATCH_DEGREES, Prop, SERVER, Trail, add_game, degrees_between, mesh_of, seconds,
};

const CLIENTS: usize = 2;
/// These end with a character on a crate, a crate wedged under a paddle, a character on a long weld,
/// one that was detached at a tilt, one that stands hard against an obstacle, and one on an edge.
const HARD_SEEDS: [u64; 6] = [4, 46, 114, 188, 196, 226];
const CORRECTIONS: [Correction; 3] = [
    Correction::Steer,
    Correction::Interpolate,
    Correction::Predict,
];

struct Chaos {
    net: TestNet,
    rng: Rng,
    actors: Vec<Entity>,
}

impl Chaos {
    fn new(seed: u64) -> Self {
        let mut net = TestNet::new(Link::BAD, seed, |app, _| {
            app.add_plugins(RepliconPlugins);
            add_game(app);
            app.add_observer(|add: On<Add, Trail>, mut commands: Commands| {
                _ = commands.entity(add.entity).remove::<Trail>()
            });
        });
        (0..CLIENTS).for_each(|_| _ = net.add_client());
        let mut chaos = Self {
            net,
            rng: Rng::with_seed(seed),
            actors: Vec::new(),
        };
        chaos.start_over(seed);
        chaos
    }

    /// Replaces the actors, and plays that seed's script from its start.
    fn start_over(&mut self, seed: u64) {
        for actor in self.actors.drain(..) {
            self.net.server().world_mut().despawn(actor);
        }
        self.rng.seed(seed);
        (0..8).for_each(|_| self.spawn());
    }

    fn vector(&mut self, size: f32) -> Vec3 {
        Vec3::from_array([(); 3].map(|()| (self.rng.f32() * 2.0 - 1.0) * size))
    }

    /// A place above the middle of the floor, in the server's coordinates.
    fn place(&mut self) -> Vec3 {
        let shared = self.vector(5.0).with_y(1.0 + self.rng.f32() * 3.0);
        self.net
            .world(SERVER)
            .resource::<WorldOrigin>()
            .to_local(shared.as_dvec3())
    }

    fn spawn(&mut self) {
        let (at, kind) = (self.place(), self.rng.u8(0..7));
        let mut actor = self
            .net
            .server()
            .world_mut()
            .spawn((NetActor::default(), Transform::from_translation(at)));
        match kind {
            0 => actor.insert((Prop::Marker, Character::default())),
            1 => actor.insert(Prop::Paddle),
            2 => actor.insert(Prop::Marker),
            _ => actor.insert(Prop::Crate),
        };
        self.actors.push(actor.id());
    }

    fn act(&mut self) {
        let [actor, other] =
            [(); 2].map(|()| self.rng.choice(self.actors.iter().copied()).unwrap());
        let (client, place, vector) = (self.rng.usize(..CLIENTS), self.place(), self.vector(3.0));
        let (peer, connected) = (Peer::Client(client), self.net.is_connected(client));
        let correction = self.rng.choice(CORRECTIONS).unwrap();
        let player =
            connected.then(|| ControlledBy(ClientId::Client(self.net.client_entity(client))));
        let copy = self.net.on_client(client, actor);
        let is_character = self.net.world(SERVER).entity(actor).contains::<Character>();
        let (choice, crowded) = (self.rng.u8(0..20), self.actors.len() > 12);
        let mut entity = self.net.server().world_mut().entity_mut(actor);
        match choice {
            0 | 1 if !crowded => self.spawn(),
            0..=2 if self.actors.len() > 5 => {
                entity.despawn();
                self.actors.retain(|&kept| kept != actor);
            }
            3 if !entity.contains::<Attachment>() => {
                _ = entity.teleport(place, Quat::from_rotation_y(vector.y))
            }
            4 => _ = entity.attach(other, AttachPose::KeepWorld),
            5 if !is_character => _ = entity.weld(other),
            6 | 7 => _ = entity.unweld().detach(Velocity::linear(vector)),
            8 | 9 if entity.get() == Some(&RigidBody::Dynamic) => {
                _ = entity.insert(Velocity {
                    linear: vector,
                    angular: vector.zxy(),
                })
            }
            10 if is_character || entity.get() == Some(&RigidBody::Dynamic) => {
                _ = player.map(|player| entity.insert(player))
            }
            11 => _ = entity.remove::<ControlledBy>(),
            12 => ShiftOrigin(vector.round() * 20.0).apply(
                self.net
                    .app(self.rng.choice([SERVER, peer]).unwrap())
                    .world_mut(),
            ),
            13 => _ = self.net.client(client).insert_resource(correction),
            14 => {
                _ = copy.map(|copy| {
                    self.net
                        .client(client)
                        .world_mut()
                        .entity_mut(copy)
                        .insert(ActorOverride(correction))
                        .id()
                })
            }
            15 if connected => self.net.disconnect(client),
            15 | 16 => self.net.connect(client),
            17 => self.net.set_link(client, Link::DEAD),
            18 => self.net.set_link(client, Link::BAD),
            _ => self.steer_characters(peer, vector / 3.0),
        }
    }

    fn steer_characters(&mut self, peer: Peer, movement: Vec3) {
        let world = self.net.app(peer).world_mut();
        for mut input in world
            .query_filtered::<&mut CharacterInput, With<LocallyControlled>>()
            .iter_mut(world)
        {
            (input.movement, input.jump) = (movement, movement.y > 0.0);
        }
    }

    fn stir(&mut self, actions: u32) {
        for _ in 0..actions {
            self.act();
            let pause = seconds(self.rng.f32().powi(3) * 0.4);
            self.net.run_for(pause);
        }
    }

    /// Reconnects everyone, and runs until the server's world has been still for five seconds.
    /// Returns false if it never is: a body wedged in another can tremble for ever.
    fn calm_down(&mut self) -> bool {
        for client in 0..CLIENTS {
            self.net.set_link(client, Link::BAD);
            self.net.connect(client);
            self.steer_characters(Peer::Client(client), Vec3::ZERO);
        }
        let mut still_for = 0;
        for _ in 0..40 {
            let before = self.poses();
            self.net.run_for(seconds(1.0));
            still_for = if self.poses() == before {
                still_for + 1
            } else {
                0
            };
            if still_for == 5 {
                return true;
            }
        }
        false
    }

    fn poses(&self) -> Vec<Transform> {
        self.actors
            .iter()
            .map(|&actor| *self.net.world(SERVER).get(actor).unwrap())
            .collect()
    }

    /// Each way in which a client differs from the server.
    fn differences(&mut self) -> Vec<String> {
        let mut found = Vec::new();
        for client in 0..CLIENTS {
            let world = self.net.client(client).world_mut();
            let count = world.query::<&NetActor>().iter(world).count();
            found.extend((count != self.actors.len()).then(|| {
                format!(
                    "client {client} has {count} actors, not {}",
                    self.actors.len()
                )
            }));
            let (server, world) = (self.net.world(SERVER), self.net.world(Peer::Client(client)));
            for (actor, copy) in self
                .actors
                .iter()
                .filter_map(|&actor| Some((actor, self.net.on_client(client, actor)?)))
            {
                let [(truth, facing), (drawn, turned)] =
                    [(server, actor), (world, copy)].map(|(world, actor)| {
                        let mesh = world.get::<GlobalTransform>(mesh_of(world, actor)).unwrap();
                        (
                            world
                                .resource::<WorldOrigin>()
                                .to_shared(mesh.translation()),
                            mesh.rotation(),
                        )
                    });
                // Each link of an attachment adds its own rounding, and turns what hangs from it.
                let chain: Vec<_> = std::iter::successors(Some(actor), |&actor| {
                    Some(server.get::<Attachment>(actor)?.parent())
                })
                .collect();
                let arms: f32 = chain[..chain.len() - 1]
                    .iter()
                    .map(|&link| server.get::<Transform>(link).unwrap().translation.length())
                    .sum();
                let links = chain.len() as f32;
                let (metres, degrees) = (
                    truth.distance(drawn) as f32,
                    degrees_between(facing, turned),
                );
                let parent = |world: &World, actor| {
                    world
                        .get::<Attachment>(actor)
                        .map(|attachment| (attachment.parent(), attachment.is_welded()))
                };
                let expected = parent(server, actor).and_then(|(parent, welded)| {
                    Some((self.net.on_client(client, parent)?, welded))
                });
                if metres > links * (0.005 + arms * MATCH_DEGREES.to_radians())
                    || degrees > links * MATCH_DEGREES
                    || parent(world, copy) != expected
                {
                    let kinds = [(server, actor), (world, copy)].map(|(world, actor)| {
                        (
                            world.get::<RigidBody>(actor),
                            world.get::<NetRole>(actor),
                            parent(world, actor),
                        )
                    });
                    let (correction, is_character) = (
                        world
                            .get::<ActorOverride<Correction>>(copy)
                            .map_or(world.resource(), |own| &own.0),
                        server.entity(actor).contains::<Character>(),
                    );
                    found.push(format!("client {client}, {correction:?}: {actor} is {metres} m and {degrees}° off; character: {is_character}; {kinds:?}"));
                }
            }
        }
        found
    }
}

#[test]
fn after_chaos_and_a_quiet_spell_every_client_matches_the_server() {
    let seeds: Vec<u64> = std::env::var("CHAOS_SEEDS").map_or(HARD_SEEDS.into(), |range| {
        let (first, end) = range
            .split_once("..")
            .expect("CHAOS_SEEDS should look like 0..300");
        (first.parse().unwrap()..end.parse().unwrap()).collect()
    });
    let (mut judged, mut faults) = (0, Vec::new());
    for seed in seeds {
        let mut chaos = Chaos::new(seed);
        chaos.stir(100);
        if chaos.calm_down() {
            judged += 1;
            faults.extend(
                chaos
                    .differences()
                    .into_iter()
                    .map(|fault| format!("seed {seed}: {fault}")),
            );
        }
    }
    println!("{judged} seeds came to rest");
    assert!(judged > 0 && faults.is_empty(), "{}", faults.join("\n"));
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
            chaos.start_over(scripts.next().unwrap());
            chaos.stir(300);
        }
        readings.push(resident_kilobytes());
    }
    println!("kilobytes after each ten minutes: {readings:?}");
    assert!(readings[5] < readings[2] + 1024, "{readings:?}");
}
