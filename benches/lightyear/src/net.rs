//! A server and its clients, run in step, in virtual time.

use std::time::{Duration, Instant};

use bevy::prelude::*;
use lightyear::crossbeam::CrossbeamIo;
use mock_instant::global::MockClock;

use crate::{
    link::Link,
    peers::{self, STEP},
    relay::{self, Relay},
};

pub struct Net {
    now: Duration,
    pub server: App,
    pub clients: Vec<Client>,
}

pub struct Client {
    pub app: App,
    /// The server's entity for this client.
    pub on_server: Entity,
    pub down: Relay,
    up: Relay,
}

impl Net {
    pub fn new(server: App) -> Self {
        Self {
            now: Duration::ZERO,
            server,
            clients: Vec::new(),
        }
    }

    pub fn add_client(&mut self, link: Link, build: impl FnOnce(CrossbeamIo) -> App) {
        let number = self.clients.len() as u16 + 1;
        let [(server_io, down), (client_io, up)] = relay::connection(link, number.into());
        self.clients.push(Client {
            on_server: peers::accept(&mut self.server, server_io, number),
            app: build(client_io),
            down,
            up,
        });
    }

    /// Returns the wall time of the server's frame, and of the clients' together.
    pub fn step(&mut self) -> (Duration, Duration) {
        self.now += STEP;
        MockClock::advance(STEP);

        for client in &mut self.clients {
            client.up.deliver(self.now);
        }
        let server = run_frame(&mut self.server);

        let mut clients = Duration::ZERO;
        for client in &mut self.clients {
            client.down.send(self.now);
            client.down.deliver(self.now);
            clients += run_frame(&mut client.app);
            client.up.send(self.now);
        }
        (server, clients)
    }
}

pub fn run_frame(app: &mut App) -> Duration {
    let start = Instant::now();
    app.update();
    start.elapsed()
}
