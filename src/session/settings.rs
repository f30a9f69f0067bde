//! The settings of a session.

use std::{net::SocketAddr, time::Duration};

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use crate::core::settings::{Setting, SettingError, check, seconds};

/// Netcode panics past this.
const MOST_CLIENTS: usize = 1024;
pub(super) const LONGEST_TIMEOUT: Duration = Duration::from_secs(120);

/// How a session is set up. It is read as one opens, so a change applies to the next.
///
/// With a value out of range, hosting and joining fail.
#[derive(Resource, Serialize, Deserialize, Debug, Clone, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct SessionSettings {
    /// How many clients a server takes, from 1 to 1,024.
    pub max_clients: usize,
    /// The addresses that tokens may name for this server, beside the one that it listens on.
    /// A server on `0.0.0.0` or behind a router needs them, unless it admits anyone.
    pub public_addresses: Vec<SocketAddr>,
    /// How long this peer waits for a silent one, or for a name to be looked up. From 1 to 120 s.
    #[serde(with = "seconds")]
    pub timeout: Duration,
}

impl Default for SessionSettings {
    fn default() -> Self {
        Self {
            max_clients: 64,
            public_addresses: Vec::new(),
            timeout: Duration::from_secs(15),
        }
    }
}

impl Setting for SessionSettings {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, max_clients in 1..=MOST_CLIENTS, timeout in Duration::from_secs(1)..=LONGEST_TIMEOUT)
    }
}
