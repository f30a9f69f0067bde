//! The game on a simulated network.

use std::{cell::RefCell, mem, rc::Rc};

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::{bytes::Bytes, prelude::*, shared::backend::channels::ServerChannel};
use bevy_replicon_actors::{
    prelude::*,
    testing::{Direction, Link, Peer, TestNet},
};

use super::{CLIENT, Prop, SERVER, Trail, add_game, assert_same_pose, mesh_of, seconds};

const SEED: u64 = 1;

/// A [`TestNet`] that runs the game.
#[derive(Deref, DerefMut)]
pub struct Game(TestNet);

impl From<TestNet> for Game {
    fn from(net: TestNet) -> Self {
        Self(net)
    }
}

/// Setting up.
impl Game {
    /// A server and one client that has joined, with default settings.
    pub fn new(link: Link) -> Self {
        Self::with(link, |_, _| {})
    }

    /// As [`Self::new`], under the given correction.
    pub fn correcting(link: Link, correction: Correction) -> Self {
        let mut game = Self::unjoined(link, correction);
        game.join();
        game
    }

    /// As [`Self::new`], with `extra` applied to each peer after the game.
    pub fn with(link: Link, extra: impl Fn(&mut App, Peer) + 'static) -> Self {
        let mut game = Self::from_scratch(link, move |app, peer| {
            app.add_plugins(RepliconPlugins);
            add_game(app);
            extra(app, peer);
        });
        game.join();
        game
    }

    /// A server that nobody has joined yet.
    pub fn unjoined(link: Link, correction: Correction) -> Self {
        Self::from_scratch(link, move |app, _| {
            app.add_plugins(RepliconPlugins);
            add_game(app);
            app.insert_resource(correction);
        })
    }

    /// A server that nobody has joined yet, where `build` adds replicon and calls [`add_game`].
    pub fn from_scratch(link: Link, build: impl Fn(&mut App, Peer) + 'static) -> Self {
        Self(TestNet::new(link, SEED, build))
    }

    /// Adds a client, and gives it two seconds to be let in and to find the server's time.
    pub fn join(&mut self) -> Peer {
        let client = self.add_client();
        self.run(2.0);
        Peer::Client(client)
    }
}

/// Acting.
impl Game {
    pub fn run(&mut self, duration: f32) {
        self.run_for(seconds(duration));
    }

    /// Steps until `done`, which must come true within `limit` seconds.
    #[track_caller]
    pub fn run_until(&mut self, limit: f32, what: &str, done: impl Fn(&Self) -> bool) {
        let deadline = self.now() + seconds(limit);
        while !done(self) {
            assert!(self.now() < deadline, "not within {limit} s: {what}");
            self.step();
        }
    }

    /// Steps until the actors sleep on the server.
    #[track_caller]
    pub fn run_until_asleep(&mut self, actors: &[Entity]) {
        self.run_until(60.0, "the server's bodies sleep", |game| {
            actors.iter().all(|&actor| game.is_asleep(SERVER, actor))
        });
    }

    /// Steps until the actors sleep on the server, and for a second more, so that clients know.
    #[track_caller]
    pub fn settle(&mut self, actors: &[Entity]) {
        self.step();
        self.run_until_asleep(actors);
        self.run(1.0);
    }

    /// Spawns an actor on the server.
    pub fn spawn(&mut self, prop: Prop, at: Vec3) -> Entity {
        self.spawn_with(prop, at, ())
    }

    /// Spawns an actor on the server. `extra` may replace its `NetActor` or `Transform`.
    pub fn spawn_with(&mut self, prop: Prop, at: Vec3, extra: impl Bundle) -> Entity {
        let mut actor = self
            .server()
            .world_mut()
            .spawn(Transform::from_translation(at));
        actor.insert(extra).insert_if_new(NetActor::default());
        actor.insert(prop).id()
    }

    /// Spawns a prop that is no actor, and that only `peer` has.
    pub fn spawn_local(&mut self, peer: Peer, prop: Prop, at: Vec3) -> Entity {
        let world = self.app(peer).world_mut();
        world.spawn((prop, Transform::from_translation(at))).id()
    }

    /// Spawns a crate on the floor at the origin, and lets it fall asleep.
    pub fn spawn_resting_crate(&mut self) -> Entity {
        let actor = self.spawn(Prop::Crate, Vec3::Y * 0.5);
        self.settle(&[actor]);
        actor
    }

    /// Spawns a wall of crates along X, in columns that do not touch.
    pub fn spawn_stacks(&mut self, columns: usize, height: usize) -> Vec<Entity> {
        (0..columns * height)
            .map(|i| vec3((i % columns) as f32 * 1.1, (i / columns) as f32 + 0.5, 0.0))
            .map(|at| self.spawn(Prop::Crate, at))
            .collect()
    }

    /// Pushes stacked crates over, on the server.
    pub fn topple(&mut self, crates: &[Entity]) {
        for &actor in crates {
            let at = self.position(actor);
            self.shove(SERVER, actor, vec3(at.x.sin(), 0.0, 1.5) * at.y);
        }
    }

    /// Sets a body's velocity on one peer.
    pub fn shove(&mut self, peer: Peer, actor: Entity, velocity: Vec3) {
        self.actor_mut(peer, actor)
            .insert(Velocity::linear(velocity));
    }

    pub fn switch_physics(&mut self, peer: Peer, on: bool) {
        let world = self.app(peer).world_mut();
        let mut configuration = world.query::<&mut RapierConfiguration>();
        configuration
            .single_mut(world)
            .unwrap()
            .physics_pipeline_active = on;
    }

    /// Runs `edit` once on the server, in the next `FixedUpdate`, ahead of Rapier.
    pub fn in_fixed_update(&mut self, edit: impl FnOnce(&mut World) + Send + Sync + 'static) {
        let mut edit = Some(edit);
        let system = move |world: &mut World| {
            if let Some(edit) = edit.take() {
                edit(world);
            }
        };
        self.server()
            .add_systems(FixedUpdate, system.before(PhysicsSet::SyncBackend));
    }

    /// Passes the snapshots for the first client through `tamper`, and leaves other messages be.
    pub fn tamper_with_snapshots(&mut self, mut tamper: impl FnMut(Bytes) -> Vec<Bytes> + 'static) {
        let channels = self.world(SERVER).resource::<RepliconChannels>().clone();
        self.tamper(0, Direction::Down, move |channel, message| {
            let unreliable = channels.server_channels()[channel] == Channel::Unreliable;
            if unreliable && channel != ServerChannel::Mutations as usize {
                tamper(message)
            } else {
                vec![message]
            }
        });
    }

    /// Collects the channel and bytes of every message sent to the first client from now on.
    pub fn overhear(&mut self) -> Rc<RefCell<Vec<(usize, Bytes)>>> {
        let heard = Rc::<RefCell<Vec<_>>>::default();
        let log = heard.clone();
        self.tamper(0, Direction::Down, move |channel, message| {
            log.borrow_mut().push((channel, message.clone()));
            vec![message]
        });
        heard
    }

    /// Collects the snapshots sent to the first client from now on.
    pub fn overhear_snapshots(&mut self) -> Rc<RefCell<Vec<Bytes>>> {
        let heard = Rc::<RefCell<Vec<Bytes>>>::default();
        let log = heard.clone();
        self.tamper_with_snapshots(move |snapshot| {
            log.borrow_mut().push(snapshot.clone());
            vec![snapshot]
        });
        heard
    }
}

/// Looking.
impl Game {
    /// The actor's entity on `peer`, if it is there.
    pub fn find(&self, peer: Peer, actor: Entity) -> Option<Entity> {
        match peer {
            Peer::Client(client) => self.on_client(client, actor),
            _ => Some(actor),
        }
    }

    #[track_caller]
    pub fn actor(&self, peer: Peer, actor: Entity) -> EntityRef<'_> {
        let entity = self.find(peer, actor).expect("the actor has arrived");
        self.world(peer).entity(entity)
    }

    #[track_caller]
    pub fn actor_mut(&mut self, peer: Peer, actor: Entity) -> EntityWorldMut<'_> {
        let entity = self.actor(peer, actor).id();
        self.app(peer).world_mut().entity_mut(entity)
    }

    #[track_caller]
    pub fn get<C: Component>(&self, peer: Peer, actor: Entity) -> &C {
        let component = self.actor(peer, actor).get();
        component.expect("the actor has the component")
    }

    /// Where the actor is on the server.
    #[track_caller]
    pub fn position(&self, actor: Entity) -> Vec3 {
        self.get::<Transform>(SERVER, actor).translation
    }

    /// The pose at which `peer` draws the actor.
    #[track_caller]
    pub fn mesh(&self, peer: Peer, actor: Entity) -> Transform {
        let world = self.world(peer);
        let mesh = mesh_of(world, self.actor(peer, actor).id());
        let pose = world.get::<GlobalTransform>(mesh).unwrap();
        pose.compute_transform()
    }

    /// Takes the poses that the actor has had on `peer` since it appeared, or since the last call.
    #[track_caller]
    pub fn take_trail(&mut self, peer: Peer, actor: Entity) -> Trail {
        mem::take(&mut *self.actor_mut(peer, actor).get_mut::<Trail>().unwrap())
    }

    /// Asks Rapier itself, since a body need not have `Sleeping`.
    #[track_caller]
    pub fn is_asleep(&self, peer: Peer, actor: Entity) -> bool {
        let context = self.get::<RapierContextEntityLink>(peer, actor).0;
        let set = self.world(peer).get::<RapierRigidBodySet>(context).unwrap();
        set.bodies[self.get::<RapierRigidBodyHandle>(peer, actor).0].is_sleeping()
    }

    /// How many entities on `peer` have a `C`.
    pub fn count<C: Component>(&mut self, peer: Peer) -> usize {
        let world = self.app(peer).world_mut();
        world.query::<&C>().iter(world).count()
    }

    /// What the first client has received.
    pub fn stats(&self) -> &SnapshotStats {
        self.world(CLIENT).resource()
    }

    /// Asserts that `peer` has logged just one message for each of these phrases.
    #[track_caller]
    pub fn assert_messages(&self, peer: Peer, phrases: &[&str]) {
        let problems = self.world(peer).resource::<ActorProblems>();
        let messages: Vec<_> = problems.iter().collect();
        assert!(
            messages.len() == phrases.len()
                && messages.iter().zip(phrases).all(|(m, p)| m.contains(p)),
            "{peer:?} should have said {phrases:?}, but said {messages:#?}"
        );
    }

    /// Asserts that the first client draws the actor within 5 mm and 0.5° of the server's body.
    #[track_caller]
    pub fn assert_matches(&self, actor: Entity) {
        self.assert_matches_on(CLIENT, actor);
    }

    #[track_caller]
    pub fn assert_matches_on(&self, peer: Peer, actor: Entity) {
        assert_same_pose(self.mesh(peer, actor), *self.get(SERVER, actor));
    }

    #[track_caller]
    pub fn assert_all_match(&self, actors: &[Entity]) {
        for &actor in actors {
            self.assert_matches(actor);
        }
    }

    /// Runs on, and asserts that the first client receives no state and moves no mesh at all.
    #[track_caller]
    pub fn assert_quiet_for(&mut self, duration: f32, actors: &[Entity]) {
        let records = self.stats().records;
        let poses: Vec<_> = actors.iter().map(|&a| self.mesh(CLIENT, a)).collect();
        for &actor in actors {
            self.take_trail(CLIENT, actor);
        }

        self.run(duration);

        assert_eq!(self.stats().records, records, "movement was sent");
        for (&actor, pose) in actors.iter().zip(poses) {
            for drawn in self.take_trail(CLIENT, actor).drawn {
                assert_eq!(drawn, pose, "the mesh of {actor} moved");
            }
        }
    }
}
