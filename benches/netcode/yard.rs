//! A bare floor on which several clients play, seen from the seat of one of them.

use bevy::{ecs::component::Mutable, prelude::*};
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, STEP, TestNet},
};

use crate::{
    contender::{add_meshes, add_props, add_rapier},
    owner::{self, OWNER},
    runs::WARM_UP_TICKS,
    scene::{Prop, Scene},
};

/// The client that plays beside [`OWNER`].
pub const FRIEND: usize = 1;

#[derive(Deref, DerefMut)]
pub struct Yard(TestNet);

impl Yard {
    /// On default settings, but for what `extra` does to each peer.
    pub fn new(link: Link, clients: usize, extra: impl Fn(&mut App) + 'static) -> Self {
        let mut net = TestNet::new(link, 1, move |app, _| {
            app.add_plugins(RepliconPlugins).replicate::<Prop>();
            add_rapier(app);
            app.add_plugins(ActorPlugins).add_observer(
                |add: On<Add, Character>, mut commands: Commands| {
                    commands.entity(add.entity).with_child(SmoothedMesh);
                },
            );
            add_props(app);
            add_meshes(app, SmoothedMesh);
            app.world_mut().spawn(Scene::Crowd.floor().body());
            extra(app);
        });
        for _ in 0..clients {
            net.add_client();
        }
        Self(net)
    }

    /// Spawns an actor a metre above `ground`, for a client to control.
    pub fn join(&mut self, client: usize, ground: Vec3, actor: impl Bundle) -> Entity {
        let player = ControlledBy(ClientId::Client(self.client_entity(client)));
        self.spawn(ground + Vec3::Y, (actor, player))
    }

    /// Spawns a default character for [`OWNER`].
    pub fn seat(&mut self, ground: Vec3) -> Entity {
        self.join(OWNER, ground, Character::default())
    }

    /// Spawns a cube of 1 m that stands on `ground`.
    pub fn add_crate(&mut self, ground: Vec3) -> Entity {
        self.spawn(ground + Vec3::Y / 2.0, Prop::cube(1.0))
    }

    pub fn spawn(&mut self, at: Vec3, actor: impl Bundle) -> Entity {
        let actor = (NetActor::default(), Transform::from_translation(at), actor);
        self.server().world_mut().spawn(actor).id()
    }

    pub fn warm_up(&mut self) {
        self.run_for(STEP * WARM_UP_TICKS);
    }

    /// A client's input to one of the server's actors.
    pub fn input<I: Component<Mutability = Mutable>>(
        &mut self,
        client: usize,
        actor: Entity,
    ) -> Mut<'_, I> {
        let copy = self.on_client(client, actor).unwrap();
        self.client(client).world_mut().get_mut(copy).unwrap()
    }

    /// Has a client steer its character.
    pub fn run(&mut self, client: usize, character: Entity, way: Vec3) {
        self.input::<CharacterInput>(client, character).movement = way;
    }

    /// Where a client's own simulation has one of the server's actors.
    pub fn simulated(&self, client: usize, actor: Entity) -> Vec3 {
        let copy = self.on_client(client, actor).unwrap();
        let world = self.world(Peer::Client(client));
        world.get::<Transform>(copy).unwrap().translation
    }

    /// Where the server has an actor.
    pub fn truth(&self, actor: Entity) -> Vec3 {
        owner::truth(self, actor).translation
    }
}
