//! The calls with which a game hosts, joins and leaves.

use std::net::SocketAddr;

use bevy::prelude::*;

use super::address::Lookup;
use super::state::{Request, Session};
use super::tokens::{Admit, JoinToken};
use crate::core::problems;

/// Hosts, joins and leaves over UDP, from `Commands` or a `World`.
///
/// Each call ends the session before it, and tells the other side. It takes effect from the start of the next frame,
/// and of several in one frame the last counts. [`Session`] has the outcome, and a failure also triggers
/// [`SessionFailed`](crate::SessionFailed).
pub trait SessionCommandsExt {
    /// Becomes a server on `address`, which is a `SocketAddr` or text such as `"0.0.0.0:5740"`. Port 0 takes a free one.
    fn host(&mut self, address: impl ToString, admit: Admit);

    /// Becomes a client of a server, given its address, text such as `"example.com:5740"`, or a [`JoinToken`].
    fn join(&mut self, server: impl Into<JoinTarget>);

    /// Stops hosting, or disconnects. It also closes a renet server or client that the game opened itself.
    fn leave(&mut self);
}

/// A server to [`join`](SessionCommandsExt::join).
#[derive(Debug, Clone)]
pub enum JoinTarget {
    /// The host and port of one that admits anyone.
    Address(String),
    /// The one that this token is for.
    Token(JoinToken),
}

impl From<SocketAddr> for JoinTarget {
    fn from(address: SocketAddr) -> Self {
        Self::Address(address.to_string())
    }
}

impl From<&str> for JoinTarget {
    fn from(address: &str) -> Self {
        Self::Address(address.into())
    }
}

impl From<String> for JoinTarget {
    fn from(address: String) -> Self {
        Self::Address(address)
    }
}

impl From<JoinToken> for JoinTarget {
    fn from(token: JoinToken) -> Self {
        Self::Token(token)
    }
}

impl SessionCommandsExt for World {
    fn host(&mut self, address: impl ToString, admit: Admit) {
        let request = Request::Host(Lookup::new(address.to_string()), admit);
        ask(self, Some(request));
    }

    fn join(&mut self, server: impl Into<JoinTarget>) {
        let request = match server.into() {
            JoinTarget::Address(text) => Request::Join(Lookup::new(text)),
            JoinTarget::Token(token) => Request::JoinWith(token),
        };
        ask(self, Some(request));
    }

    fn leave(&mut self) {
        ask(self, None);
    }
}

impl SessionCommandsExt for Commands<'_, '_> {
    fn host(&mut self, address: impl ToString, admit: Admit) {
        let address = address.to_string();
        self.queue(move |world: &mut World| world.host(address, admit));
    }

    fn join(&mut self, server: impl Into<JoinTarget>) {
        let server: JoinTarget = server.into();
        self.queue(move |world: &mut World| world.join(server));
    }

    fn leave(&mut self) {
        self.queue(|world: &mut World| world.leave());
    }
}

fn ask(world: &mut World, request: Option<Request>) {
    if let Some(mut session) = world.get_resource_mut::<Session>() {
        return session.ask(request);
    }
    let message = "`host`, `join` or `leave` was called before `ActorPlugins` was added, and did nothing. Add that first.";
    problems::report(world, "session", message.into());
}
