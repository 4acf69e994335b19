//! Hosts made of network namespaces, for tests that send real packets.
//!
//! ```text
//! let switch = Namespace::new().await;
//! let host = switch.sibling().await;
//! switch.cable("port1", &host, "eth0").await;
//! host.ip("address add 192.0.2.1/24 dev eth0").await;
//! ```
//!
//! They live in a user namespace of their own. So they need no root, can change nothing in the
//! machine's network, and go when their last process does.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::ensure;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::{Process, Program, eventually, scratch_dir};

/// Forwarding on; and no detection of duplicates, so that an IPv6 address works at once.
const SETTINGS: &str = "cd /proc/sys/net && echo 1 >ipv4/ip_forward && cd ipv6/conf && \
                        echo 1 >all/forwarding && echo 0 >all/accept_dad && echo 0 >default/accept_dad";

/// A network namespace, with `lo` up and forwarding on.
pub struct Namespace {
    relays: Mutex<Vec<Process>>,
    holder: Process,
    sockets: TempDir,
}

impl Namespace {
    /// The first namespace of a new network.
    pub async fn new() -> Self {
        Self::held_by(Program::new("unshare").args(["--user", "--map-root-user"])).await
    }

    /// Another namespace of the same network, which [`Namespace::cable`] can join to the others.
    pub async fn sibling(&self) -> Self {
        Self::held_by(self.enter(Program::new("unshare"))).await
    }

    async fn held_by(unshare: Program) -> Self {
        let script =
            format!("{SETTINGS} && ip link set lo up && echo ready && exec sleep infinity");
        let holder = unshare.args(["--net", "sh", "-c", &script]).spawn();
        // Until it says so, its id still stands for the namespace that it was started in.
        let made = async || {
            ensure!(holder.log().lines().any(|line| line == "ready"), "it has not");
            Ok(())
        };
        holder.wait_until("to make a namespace (are user namespaces allowed?)", made).await;
        Self { relays: Mutex::default(), holder, sockets: scratch_dir() }
    }

    /// The file that stands for it, as a CNI plugin wants.
    pub fn path(&self) -> String {
        format!("/proc/{}/ns/net", self.holder.pid())
    }

    /// Makes `program` run inside, as the network's root. It sees the machine's files.
    pub fn enter(&self, program: Program) -> Program {
        let target = format!("--target={}", self.holder.pid());
        program.under(&["nsenter", &target, "--user", "--net", "--preserve-credentials", "--"])
    }

    /// Runs `ip` inside, with the words of `arguments`, and gives what it printed. It must succeed.
    pub async fn ip(&self, arguments: &str) -> String {
        self.enter(Program::new("ip").args(arguments.split_whitespace())).run().await.success()
    }

    /// Joins it to `other` with a veth pair whose ends are called `here` and `there`, both up.
    pub async fn cable(&self, here: &str, other: &Self, there: &str) {
        let peer = other.holder.pid();
        self.ip(&format!("link add name {here} up type veth peer name {there} netns {peer}")).await;
        other.ip(&format!("link set dev {there} up")).await;
    }

    /// Waits until `address` answers a ping from inside.
    pub async fn wait_for_ping(&self, address: &str) {
        eventually(&format!("{address} to answer a ping"), async || {
            ensure!(self.pings(address).await, "it does not");
            Ok(())
        })
        .await;
    }

    /// Whether `address` answers one ping from inside within a second.
    pub async fn pings(&self, address: &str) -> bool {
        let ping = Program::new("ping").args(["-n", "-c1", "-W1", address]);
        self.enter(ping).run().await.code == Some(0)
    }

    /// Makes a port of the machine's loopback, such as the API server's, the same port inside.
    pub async fn import_port(&self, port: u16) {
        let [listener, dialler] = self.relay(port);
        self.relays.lock().extend([dialler.spawn(), self.enter(listener).spawn()]);
        let listening = ["--no-header", "--listening", "--tcp", &format!("sport = :{port}")];
        eventually("the relay to listen", async || {
            let found = self.enter(Program::new("ss").args(listening)).run().await.success();
            ensure!(!found.is_empty(), "it does not");
            Ok(())
        })
        .await;
    }

    /// Makes a port of the loopback inside, which should be a [`crate::free_port`], the same port on
    /// the machine's. Does not wait until it listens.
    pub fn export_port(&self, port: u16) {
        let [listener, dialler] = self.relay(port);
        self.relays.lock().extend([self.enter(dialler).spawn(), listener.spawn()]);
    }

    /// The two halves of a relay. They meet at a Unix socket, which belongs to no network namespace.
    fn relay(&self, port: u16) -> [Program; 2] {
        let socket = self.sockets.path().join(port.to_string());
        let (socket, address) = (socket.display(), SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        [
            [
                format!("TCP4-LISTEN:{port},bind=127.0.0.1,reuseaddr,nodelay,fork"),
                format!("UNIX-CONNECT:{socket},retry=100,interval=0.1"),
            ],
            [format!("UNIX-LISTEN:{socket},fork"), format!("TCP4:{address},nodelay")],
        ]
        .map(|ends| Program::tool("socat").args(ends))
    }
}
