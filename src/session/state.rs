//! The `Session` resource: what the game asked for, and how far that has got.

use std::{net::SocketAddr, time::Duration};

use bevy::prelude::*;

use super::address::Lookup;
use super::error::SessionError;
use super::tokens::{Admit, JoinToken};

/// What became of the last call to [`host`, `join` or `leave`](crate::SessionCommandsExt).
///
/// For game logic, use replicon's `ServerState` and `ClientState`, which follow it.
#[derive(Resource, Default)]
pub struct Session {
    /// Whatever is open must close, at the start of the next frame.
    pub(super) must_close: bool,
    pub(super) phase: Phase,
    pub(super) error: Option<SessionError>,
}

/// What a [`Session`] is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SessionStatus {
    /// Nothing was asked for, or the peer has left, or the session failed.
    Offline,
    /// Hosting or joining was asked for, and has neither succeeded nor failed yet.
    Opening,
    /// The server listens.
    Hosting,
    /// The client is connected.
    Joined,
}

impl Session {
    /// What the session is doing.
    pub fn status(&self) -> SessionStatus {
        match &self.phase {
            Phase::Offline => SessionStatus::Offline,
            Phase::Server(_) => SessionStatus::Hosting,
            Phase::Client(client) if client.was_connected => SessionStatus::Joined,
            Phase::Waiting(_) | Phase::Client(_) => SessionStatus::Opening,
        }
    }

    /// The server's address, while this peer has a socket. On a host it has the port that was bound, so port 0 can be used.
    pub fn address(&self) -> Option<SocketAddr> {
        match &self.phase {
            Phase::Server(server) => Some(server.address),
            Phase::Client(client) => Some(client.server),
            Phase::Offline | Phase::Waiting(_) => None,
        }
    }

    /// Why the session failed. The next call clears it.
    pub fn error(&self) -> Option<&SessionError> {
        self.error.as_ref()
    }

    /// Drops what is open or was asked for before, in favour of `request`.
    pub(super) fn ask(&mut self, request: Option<Request>) {
        let waiting = request.map(|request| Waiting { request, frames: 0 });
        *self = Self {
            must_close: true,
            phase: waiting.map_or(Phase::Offline, Phase::Waiting),
            error: None,
        };
    }
}

#[derive(Default)]
pub(super) enum Phase {
    #[default]
    Offline,
    Waiting(Waiting),
    Server(OpenServer),
    Client(OpenClient),
}

pub(super) enum Request {
    Host(Lookup, Admit),
    Join(Lookup),
    JoinWith(JoinToken),
}

pub(super) struct Waiting {
    pub request: Request,
    /// How many frames it has been put off for.
    pub frames: u8,
}

#[derive(Clone, Copy)]
pub(super) struct OpenServer {
    pub address: SocketAddr,
    pub timeout: Duration,
}

#[derive(Clone, Copy)]
pub(super) struct OpenClient {
    pub server: SocketAddr,
    /// When its token runs out, since the Unix epoch.
    pub expiry: Duration,
    pub was_connected: bool,
    /// Replicon has said that the server's protocol differs.
    pub is_mismatched: bool,
}
