//! Counts the datagrams between one client and its server, by passing them on.

use std::{
    io,
    net::{SocketAddr, UdpSocket},
};

use super::transport::FREE_PORT;

/// The bytes of IPv4's and UDP's headers.
const HEADERS: u64 = 28;

pub struct Tap {
    socket: UdpSocket,
    server: SocketAddr,
    client: Option<SocketAddr>,
    /// The totals on the wire, down and up.
    pub bytes: [u64; 2],
}

impl Tap {
    /// Also returns the address that the client should join.
    pub fn before(server: SocketAddr) -> io::Result<(Self, SocketAddr)> {
        let socket = UdpSocket::bind(FREE_PORT)?;
        socket.set_nonblocking(true)?;
        let address = socket.local_addr()?;
        let tap = Self {
            socket,
            server,
            client: None,
            bytes: [0; 2],
        };
        Ok((tap, address))
    }

    /// Passes on what either has sent. Call it after each one's frame.
    pub fn pass(&mut self) {
        let mut buffer = [0; 2048];
        while let Ok((length, from)) = self.socket.recv_from(&mut buffer) {
            let is_up = from != self.server;
            let client = *self.client.get_or_insert(from);
            self.bytes[usize::from(is_up)] += HEADERS + length as u64;
            // A datagram that cannot be sent is lost, as on any network.
            let to = if is_up { self.server } else { client };
            let _ = self.socket.send_to(&buffer[..length], to);
        }
    }
}
