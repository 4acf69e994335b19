//! Loopback ports that no other test, in this process or another, will be given.

use std::net::{Ipv4Addr, SocketAddr, TcpStream, UdpSocket};
use std::ops::Range;

use parking_lot::Mutex;

/// Above every default port, and below the range from which Linux picks the ports of outgoing
/// connections. So a port stays free while its server restarts.
const PORTS: Range<u16> = 12_000..32_000;
const BLOCK: u16 = 50;

/// The blocks of ports that this process owns. Owning one is holding the UDP port at its start, a
/// lock that the kernel drops when the process ends.
struct Blocks {
    locks: Vec<UdpSocket>,
    unused: Range<u16>,
}

static BLOCKS: Mutex<Blocks> = Mutex::new(Blocks { locks: Vec::new(), unused: 0..0 });

/// A TCP port on loopback that is the caller's until this process ends.
pub fn free_port() -> u16 {
    let mut blocks = BLOCKS.lock();
    loop {
        if let Some(port) = blocks.unused.find(|port| !is_served(*port)) {
            return port;
        }
        let (start, lock) = PORTS
            .step_by(BLOCK.into())
            .find_map(|start| Some((start, UdpSocket::bind((Ipv4Addr::LOCALHOST, start)).ok()?)))
            .expect("a free block of loopback ports");
        blocks.locks.push(lock);
        blocks.unused = start + 1..start + BLOCK;
    }
}

/// `127.0.0.1` with a [`free_port`].
pub fn free_address() -> SocketAddr {
    (Ipv4Addr::LOCALHOST, free_port()).into()
}

/// Probes by connecting: a trial listener could linger in a child that another thread is just starting.
fn is_served(port: u16) -> bool {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
}
