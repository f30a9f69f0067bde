//! The game in which the jobs are done: a server, one client, and the actors of one job.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    grab::GrabPlugin,
    prelude::*,
    recording::RecordingAppExt,
    testing::{Link, Peer, STEP, TestNet},
};
use serde::{Deserialize, Serialize};

/// How many actors stand in a row, and how many rows make a layer.
const SIDE: usize = 50;
const SPACING: f32 = 1.5;

/// What each peer builds for an actor.
#[derive(Component, Serialize, Deserialize, Clone, Copy)]
pub enum Build {
    /// A dynamic cube that floats.
    Cube,
    /// A fixed body with this many child colliders.
    Parts(usize),
    /// This many sockets, each named by its number.
    Sockets(usize),
}

#[derive(Serialize, Deserialize, Clone)]
pub struct Spark;

/// Hides an actor from every client.
#[derive(Component, Serialize, Deserialize)]
#[component(immutable)]
pub struct Secret;

impl VisibilityFilter for Secret {
    type ClientComponent = Self;
    type Scope = Entity;

    fn is_visible(&self, _: Entity, own: Option<&Self>) -> bool {
        own.is_some()
    }
}

pub struct Bench {
    pub net: TestNet,
    pub size: usize,
    /// The client's character.
    pub player: Entity,
    /// The actor that others are attached or welded to. At first it is a cube.
    pub root: Entity,
    /// The server's entities that the job is done to.
    pub all: Vec<Entity>,
}

impl Bench {
    pub fn new(size: usize) -> Self {
        let mut net = TestNet::new(Link::PERFECT, 1, |app, _| add_game(app));
        net.add_client();
        let owner = ControlledBy(ClientId::Client(net.client_entity(0)));
        let world = net.server().world_mut();
        let player = (Character::default(), owner, actor(vec3(-20.0, 0.92, 0.0)));
        let player = world.spawn(player).id();
        let root = world.spawn((Build::Cube, actor(vec3(-5.0, 5.0, 0.0)))).id();
        net.run_for(STEP * 60);
        Self {
            net,
            size,
            player,
            root,
            all: Vec::new(),
        }
    }

    pub fn server(&mut self) -> &mut World {
        self.net.server().world_mut()
    }

    pub fn client(&mut self) -> &mut World {
        self.net.client(0).world_mut()
    }

    /// Spawns the job's actors, each at its [`place`].
    pub fn spawn(&mut self, bundle: impl Bundle + Clone) {
        for index in 0..self.size {
            let mut entity = self.net.server().world_mut().spawn(actor(place(index)));
            self.all.push(entity.insert(bundle.clone()).id());
        }
    }

    /// Edits each of the job's entities on the server, given its index.
    pub fn each(&mut self, mut edit: impl FnMut(&mut EntityWorldMut, usize)) {
        let world = self.net.server().world_mut();
        for (index, &entity) in self.all.iter().enumerate() {
            edit(&mut world.entity_mut(entity), index);
        }
    }

    pub fn insert(&mut self, bundle: impl Bundle + Clone) {
        self.each(|entity, _| _ = entity.insert(bundle.clone()));
    }

    pub fn remove<B: Bundle>(&mut self) {
        self.each(|entity, _| _ = entity.remove::<B>());
    }

    /// Steps until the client has stopped gaining and losing entities.
    pub fn settle(&mut self) {
        let count = |net: &TestNet| net.world(Peer::Client(0)).entities().count_spawned();
        for _ in 0..100 {
            let before = count(&self.net);
            self.net.run_for(STEP * 12);
            if count(&self.net) == before {
                break;
            }
        }
    }
}

pub fn actor(at: Vec3) -> impl Bundle {
    (NetActor::default(), Transform::from_translation(at))
}

pub fn place(index: usize) -> Vec3 {
    let cell = [index % SIDE, index / (SIDE * SIDE), index / SIDE % SIDE];
    Vec3::from(cell.map(|count| count as f32 * SPACING)) + Vec3::Y * 5.0
}

fn add_game(app: &mut App) {
    let rapier = RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule();
    app.add_plugins((RepliconPlugins, rapier, ActorPlugins, GrabPlugin))
        .replicate_and_record::<Build>("build")
        .add_visibility_filter::<Secret>()
        .record::<Secret>("secret")
        .add_actor_event::<Spark>()
        .record_event::<Spark>("spark")
        .add_observer(build)
        // A budget would spread a large job over more steps than are measured.
        .insert_resource(BudgetSettings {
            kbit_per_second: 100_000.0,
            ..default()
        });
    app.world_mut().spawn((
        Collider::cuboid(500.0, 0.5, 500.0),
        Transform::from_xyz(0.0, -0.5, 0.0),
    ));
}

fn build(add: On<Add, Build>, builds: Query<&Build>, mut commands: Commands) {
    let cube = || Collider::cuboid(0.5, 0.5, 0.5);
    let child = |index| {
        (
            ChildOf(add.entity),
            Transform::from_translation(place(index)),
        )
    };
    match *builds.get(add.entity).unwrap() {
        Build::Cube => {
            let body = (
                RigidBody::Dynamic,
                cube(),
                Velocity::zero(),
                GravityScale(0.0),
            );
            commands.entity(add.entity).insert_if_new(body);
            commands.spawn((ChildOf(add.entity), SmoothedMesh, Transform::IDENTITY));
        }
        Build::Parts(count) => {
            commands.entity(add.entity).insert(RigidBody::Fixed);
            (0..count).for_each(|index| _ = commands.spawn((child(index), cube())));
        }
        Build::Sockets(count) => {
            let socket = |index: usize| (child(index), Name::new(index.to_string()));
            (0..count).for_each(|index| _ = commands.spawn(socket(index)));
        }
    }
}
