//! Who may join: keys, and the connect tokens that they issue.

use std::{
    fmt,
    net::SocketAddr,
    time::{Duration, SystemTime},
};

use bevy_replicon_renet::netcode::{ConnectToken, NETCODE_KEY_BYTES, generate_random_bytes};

use super::{address::reachable, error::SessionError, settings::LONGEST_TIMEOUT};

/// Replicon's protocol check tells games apart, and says so, where netcode's would be silent.
pub(super) const PROTOCOL_ID: u64 = 0;
/// The key of a netcode server that admits anyone.
const OPEN_KEY: TokenKey = TokenKey([0; NETCODE_KEY_BYTES]);
/// A client with no token makes its own, and its clock may be this far behind the server's.
const OPEN_LIFE: Duration = Duration::from_secs(24 * 3600);
/// Keeps netcode's sums of time from overflowing.
const LONGEST_LIFE: Duration = Duration::from_secs(u32::MAX as u64);

/// Whom a server lets in.
#[derive(Debug, Clone)]
pub enum Admit {
    /// Anyone who can reach the port, under an id of their own choosing. For a network that you trust.
    Anyone,
    /// Only those with a [`JoinToken`] that this key issued.
    Tokens(TokenKey),
}

/// The secret that a server shares with whatever issues its tokens. Players never get it.
#[derive(Clone, Copy)]
pub struct TokenKey([u8; NETCODE_KEY_BYTES]);

impl TokenKey {
    /// A new key, from the system's source of randomness.
    pub fn generate() -> Self {
        Self(generate_random_bytes())
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave. A key of zeros would admit anyone, and is refused.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, SessionError> {
        let key = bytes.try_into().ok().filter(|key| *key != OPEN_KEY.0);
        key.map(Self).ok_or(SessionError::BadKey)
    }

    /// The key, to be stored where players cannot read it.
    pub fn to_bytes(self) -> [u8; 32] {
        self.0
    }

    /// A token with which `player` can join `server` once, within `valid_for`.
    ///
    /// On the server, `player` is the client's `NetworkId`. Only one client at a time may have it.
    pub fn issue(
        &self,
        player: u64,
        server: SocketAddr,
        valid_for: Duration,
    ) -> Result<JoinToken, SessionError> {
        // Each peer applies its own, shorter timeout.
        self.sign(player, server, valid_for, LONGEST_TIMEOUT)
    }

    fn sign(
        &self,
        player: u64,
        server: SocketAddr,
        valid_for: Duration,
        timeout: Duration,
    ) -> Result<JoinToken, SessionError> {
        let token = ConnectToken::generate(
            unix_time(),
            PROTOCOL_ID,
            valid_for.min(LONGEST_LIFE).as_secs(),
            player,
            whole_seconds(timeout),
            vec![reachable(server)?],
            None,
            &self.0,
        );
        JoinToken::checked(token.ok())
    }
}

impl fmt::Debug for TokenKey {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("TokenKey").finish_non_exhaustive()
    }
}

/// Lets one player join one server: a netcode connect token, from [`TokenKey::issue`].
///
/// It holds the keys of that connection, so send it to the player over a secure channel.
#[derive(Clone)]
pub struct JoinToken {
    token: Box<ConnectToken>,
    server: SocketAddr,
}

impl JoinToken {
    /// Reads what [`to_bytes`](Self::to_bytes) gave, or what renet's `ConnectToken::write` wrote.
    pub fn from_bytes(mut bytes: &[u8]) -> Result<Self, SessionError> {
        Self::checked(ConnectToken::read(&mut bytes).ok())
    }

    /// The token, in about 1,200 bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        // Writing to memory cannot fail.
        _ = self.token.write(&mut bytes);
        bytes
    }

    /// The address of the server that it is for.
    pub fn server(&self) -> SocketAddr {
        self.server
    }

    /// Netcode panics on a token that has no server, or that ends before it begins.
    fn checked(token: Option<ConnectToken>) -> Result<Self, SessionError> {
        let token = token
            .filter(|token| token.create_timestamp <= token.expire_timestamp)
            .ok_or(SessionError::BadToken)?;
        Ok(Self {
            server: reachable(token.server_addresses[0].ok_or(SessionError::BadToken)?)?,
            token: Box::new(token),
        })
    }

    /// A token for a server that admits anyone.
    pub(super) fn open(server: SocketAddr, timeout: Duration) -> Result<Self, SessionError> {
        let player = u64::from_le_bytes(generate_random_bytes());
        OPEN_KEY.sign(player, server, OPEN_LIFE, timeout)
    }

    /// Since the Unix epoch.
    pub(super) fn expiry(&self) -> Duration {
        Duration::from_secs(self.token.expire_timestamp)
    }

    /// The token for a client that waits this long. The server reads only the sealed part, which stays as it is.
    pub(super) fn with_timeout(&self, timeout: Duration) -> ConnectToken {
        let mut token = (*self.token).clone();
        token.timeout_seconds = whole_seconds(timeout);
        token
    }
}

impl fmt::Debug for JoinToken {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("JoinToken")
            .field("server", &self.server)
            .finish_non_exhaustive()
    }
}

fn whole_seconds(time: Duration) -> i32 {
    time.as_secs_f32().ceil() as i32
}

pub(super) fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
