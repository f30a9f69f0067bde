//! Turns a host and a port into an address, without holding up a frame.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    sync::{Arc, OnceLock},
    thread,
    time::Duration,
};

use bevy::prelude::*;

use super::error::SessionError;

/// The system's lookup cannot be cancelled, so a game that asks on every frame must not get a thread each time.
const MOST_THREADS: usize = 4;

/// Counts the threads that are looking names up: each holds a clone.
#[derive(Resource, Default)]
pub(super) struct Resolver(Arc<()>);

/// An address as the game gave it, and the search for it if it is a name.
pub(super) struct Lookup {
    text: String,
    answer: Option<Arc<OnceLock<Option<SocketAddr>>>>,
    waited: Duration,
}

impl Lookup {
    pub(super) fn new(text: String) -> Self {
        Self {
            text,
            answer: None,
            waited: Duration::ZERO,
        }
    }

    /// The address, once it is known. Call it on each frame, with that frame's length.
    pub(super) fn poll(
        &mut self,
        resolver: &Resolver,
        frame: Duration,
        timeout: Duration,
    ) -> Result<Option<SocketAddr>, SessionError> {
        if let Ok(address) = self.text.parse() {
            return Ok(Some(address));
        }
        if !has_host_and_port(&self.text) {
            return Err(SessionError::BadAddress(self.text.clone()));
        }
        match self.answer.as_ref().and_then(|answer| answer.get()) {
            Some(&Some(address)) => return Ok(Some(address)),
            None if self.waited <= timeout => {}
            _ => return Err(SessionError::NameNotFound(self.text.clone())),
        }
        // One long frame must not use up the wait.
        self.waited += frame.min(timeout / 4);
        if self.answer.is_none() && Arc::strong_count(&resolver.0) <= MOST_THREADS {
            self.start(resolver);
        }
        Ok(None)
    }

    fn start(&mut self, resolver: &Resolver) {
        let answer = Arc::new(OnceLock::new());
        let (text, slot, counted) = (self.text.clone(), answer.clone(), resolver.0.clone());
        let started = thread::Builder::new().spawn(move || {
            // IPv4 comes first, as that is what most servers listen on.
            let found = text.to_socket_addrs().ok();
            slot.get_or_init(|| found.and_then(|all| all.min_by_key(SocketAddr::is_ipv6)));
            drop(counted);
        });
        self.answer = started.is_ok().then_some(answer);
    }
}

fn has_host_and_port(text: &str) -> bool {
    text.split_once(':')
        .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
}

/// Refuses what only a listener may use: `0.0.0.0`, or port 0.
pub(super) fn reachable(server: SocketAddr) -> Result<SocketAddr, SessionError> {
    if server.ip().is_unspecified() || server.port() == 0 {
        return Err(SessionError::WildcardAddress(server));
    }
    Ok(server)
}
