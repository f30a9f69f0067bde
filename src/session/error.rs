//! Why a session could not open, or ended.

use std::{io, net::SocketAddr};

use bevy::prelude::*;

use crate::core::settings::SettingError;

/// Triggered when hosting or joining fails, or when a client's connection ends without `leave`.
///
/// The peer is then offline, and may host or join again. [`Session::error`](crate::Session::error) keeps the error.
#[derive(Event, Debug, Clone, PartialEq, Deref)]
pub struct SessionFailed(pub SessionError);

/// What went wrong with a session, a token or a key. Its text names the cause and the remedy.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum SessionError {
    /// The text is not a host and a port.
    #[error("`{0}` is not an address; give a host and a port, as in 127.0.0.1:5740")]
    BadAddress(String),
    /// A server can listen on this address, but no client can send to it.
    #[error("no client can reach {0}; give the server's own address and port, not zeros")]
    WildcardAddress(SocketAddr),
    /// The name has no address, or looking it up took longer than the timeout.
    #[error("cannot find `{0}`; check the name and the network")]
    NameNotFound(String),
    /// Another socket has the port.
    #[error("{0} is in use; stop what is using it, or choose another port")]
    AddressInUse(SocketAddr),
    /// The system refused a socket for another reason.
    #[error(
        "cannot open a socket on {0}: {1}; use an address of this machine, and a port above 1023"
    )]
    Socket(SocketAddr, io::ErrorKind),
    /// A server that takes tokens listens on every address, and so cannot tell which one they name.
    #[error(
        "a server on {0} cannot tell which tokens are for it; list the address that they name in `SessionSettings::public_addresses`"
    )]
    NoPublicAddress(SocketAddr),
    /// The server never answered. It also ignores a client whose token it does not accept.
    #[error(
        "no answer from {0}; check the address, that a server runs there, and that its UDP port is open. If it takes tokens, get a new one for that address"
    )]
    NoAnswer(SocketAddr),
    /// The server has as many clients as it takes.
    #[error("{0} is full; try again later")]
    ServerFull(SocketAddr),
    /// The server ended the connection before it let this client play.
    #[error(
        "{0} refused this client: it runs another game or wire version, or its game turned the player away; run the same build on both"
    )]
    Refused(SocketAddr),
    /// The token ran out before the server took it.
    #[error("the token for {0} has expired; get a new one")]
    TokenExpired(SocketAddr),
    /// The server stopped, or dropped this client.
    #[error("{0} closed the connection; join again if it still runs")]
    ClosedByServer(SocketAddr),
    /// The server fell silent, or renet gave up on the connection for the reason given.
    #[error("lost the connection to {0}: {1}; check the network, and join again")]
    ConnectionLost(SocketAddr, String),
    /// The bytes are not a token.
    #[error("these bytes are not a connect token; pass all that `JoinToken::to_bytes` gave")]
    BadToken,
    /// The bytes are not a key.
    #[error("a key is 32 bytes, and not all zero; make one with `TokenKey::generate`")]
    BadKey,
    /// A field of [`SessionSettings`](crate::SessionSettings) is out of range.
    #[error("in `SessionSettings`, {0}")]
    Settings(SettingError),
    /// The app is not able to host or join, for the reason given.
    #[error("{0}")]
    Setup(&'static str),
}

impl SessionError {
    pub(super) fn of_socket(address: SocketAddr, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::AddrInUse => Self::AddressInUse(address),
            kind => Self::Socket(address, kind),
        }
    }
}
