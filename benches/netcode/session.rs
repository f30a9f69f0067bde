//! A scene running on a server and a client.

use std::time::Duration;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::ClientId;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, TestNet},
};

use crate::{
    contender::Contender,
    owner::{self, OWNER},
    recording::Sample,
    scene::{Bodies, Scene, Script},
};

const LINK_SEED: u64 = 1;

/// The client that is measured.
pub const WATCHER: usize = OWNER;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Network {
    Perfect,
    Typical,
    Bad,
}

impl Network {
    pub fn link(self) -> Link {
        match self {
            Self::Perfect => Link::PERFECT,
            Self::Typical => Link::TYPICAL,
            Self::Bad => Link::BAD,
        }
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// All that tells one run from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Setup {
    pub scene: Scene,
    pub network: Network,
    pub contender: Contender,
}

impl Setup {
    /// On the typical link.
    pub fn new(scene: Scene, contender: Contender) -> Self {
        Self {
            scene,
            network: Network::Typical,
            contender,
        }
    }

    pub fn on(self, network: Network) -> Self {
        Self { network, ..self }
    }
}

#[derive(Deref, DerefMut)]
pub struct Session(TestNet);

impl Session {
    pub fn new(setup: Setup) -> Self {
        Self::shuffled(setup, 0)
    }

    /// Rapier numbers new bodies in the order of a Bevy query, which goes by a hash of archetypes'
    /// ids. So each count of `spare` archetypes may give another order, and another course of events.
    pub fn shuffled(setup: Setup, spare: usize) -> Self {
        #[derive(Component)]
        struct Bit<const N: usize>;

        let mut net = TestNet::new(setup.network.link(), LINK_SEED, move |app, peer| {
            for bits in (1..=spare).filter(|_| peer == Peer::Server) {
                (app.world_mut().commands().spawn_empty())
                    .insert_if(Bit::<0>, || bits & 1 != 0)
                    .insert_if(Bit::<1>, || bits & 2 != 0)
                    .insert_if(Bit::<2>, || bits & 4 != 0)
                    .insert_if(Bit::<3>, || bits & 8 != 0)
                    .insert_if(Bit::<4>, || bits & 16 != 0)
                    .insert_if(Bit::<5>, || bits & 32 != 0)
                    .insert_if(Bit::<6>, || bits & 64 != 0);
                app.world_mut().flush();
            }
            setup.contender.build(app, peer, setup.scene);
        });
        let client = net.add_client();
        if setup.contender == Contender::Ahead {
            let owner = ControlledBy(ClientId::Client(net.client_entity(client)));
            net.server().world_mut().spawn((NetActor::default(), owner));
        }
        Self(net)
    }

    /// Each body on the server, and where the watcher draws it, at this moment.
    pub fn sample(&self) -> Vec<Sample> {
        owner::samples(self, self.world(Peer::Server).resource::<Bodies>())
    }

    /// How many ticks the watcher's latest step is ahead of the server's.
    pub fn lead(&self) -> i32 {
        let tick = |peer| self.world(peer).resource::<ActorClock>().tick();
        tick(Peer::Client(WATCHER)).since(tick(Peer::Server))
    }

    /// Stops the script, and runs until every body sleeps on the server.
    pub fn come_to_rest(&mut self) {
        self.server().world_mut().remove_resource::<Script>();
        let deadline = self.now() + Duration::from_secs(300);
        while !self.is_asleep() {
            assert!(self.now() < deadline, "the scene never fell asleep");
            self.step();
        }
    }

    fn is_asleep(&self) -> bool {
        let server = self.world(Peer::Server);
        let mut bodies = server.resource::<Bodies>().iter();
        bodies.all(|&body| server.get::<Sleeping>(body).unwrap().sleeping)
    }
}
