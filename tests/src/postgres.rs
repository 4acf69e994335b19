//! A real PostgreSQL server, its standbys, and PgBouncer in front of it.

use std::{
    fs,
    net::SocketAddr,
    ops::Deref,
    os::unix::fs::PermissionsExt,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::ensure;
use rustix::process::{Signal, geteuid};
use tempfile::TempDir;

use crate::{Process, Program, free_address, programs::disk_dir, scratch_dir};

/// Who may connect. The user `certified` shows a certificate in its name, and `plain` may not use TLS.
const ACCESS: &str = "host all,replication postgres 127.0.0.1/32 trust
hostssl all certified 127.0.0.1/32 cert
hostssl all plain 127.0.0.1/32 reject
host all all 127.0.0.1/32 scram-sha-256
";

/// A server on loopback. The ordinary user `cadastre` owns the database of that name.
pub struct Postgres {
    process: Process,
    address: SocketAddr,
    _dir: TempDir,
}

/// PgBouncer in transaction mode, which resets a session after each transaction.
pub struct Pooler {
    process: Process,
    address: SocketAddr,
    _dir: TempDir,
}

/// These programs refuse to run as root. In a user namespace they are someone else, and can still read
/// a checkout that only root may.
fn unprivileged(name: &str) -> Program {
    let as_nobody =
        ["unshare", "--map-user=65534", "--map-group=65534", "setpriv", "--pdeathsig=KILL", "--"];
    if geteuid().is_root() { Program::tool(name).under(&as_nobody) } else { Program::tool(name) }
}

fn write_private(path: &Path, content: impl AsRef<[u8]>) {
    fs::write(path, content).expect("a file");
    fs::set_permissions(path, fs::Permissions::from_mode(0o600)).expect("a file of ours");
}

impl Postgres {
    /// The password of the user `cadastre`.
    pub const PASSWORD: &str = "lab-password";

    /// Starts one without TLS, and waits until it serves.
    pub async fn start() -> Self {
        Self::create(scratch_dir(), None).await
    }

    /// [`Postgres::start`] on a real disk, so that commits cost what they do in production.
    pub async fn start_on_disk() -> Self {
        Self::create(disk_dir(), None).await
    }

    /// [`Postgres::start`], offering TLS with the files of [`Authority::server_named`](crate::Authority::server_named).
    pub async fn start_with_tls(credentials: &Path) -> Self {
        Self::create(scratch_dir(), Some(credentials)).await
    }

    async fn create(dir: TempDir, credentials: Option<&Path>) -> Self {
        let data = dir.path().join("data");
        let initdb = unprivileged("initdb").flag("--pgdata", &data).arg("--username=postgres");
        initdb.args(["--no-sync", "--no-locale", "--encoding=UTF8"]).run().await.success();
        write_private(&data.join("pg_hba.conf"), ACCESS);
        if let Some(from) = credentials {
            for name in ["ca.crt", "tls.crt", "tls.key"] {
                write_private(&data.join(name), fs::read(from.join(name)).expect("a PEM file"));
            }
            let tls =
                "ssl=on\nssl_ca_file='ca.crt'\nssl_cert_file='tls.crt'\nssl_key_file='tls.key'\n";
            write_private(&data.join("postgresql.auto.conf"), tls);
        }
        let this = Self::serve(dir).await;
        let role = format!("CREATE ROLE cadastre LOGIN PASSWORD '{}'", Self::PASSWORD);
        this.sql_in("postgres", &role).await.expect("a role");
        this.create_database("cadastre").await;
        this
    }

    async fn serve(dir: TempDir) -> Self {
        let address = free_address();
        let process = unprivileged("postgres")
            .arg("-D")
            .arg(dir.path().join("data"))
            .flag("--port", address.port().to_string())
            .args(["--listen-addresses=127.0.0.1", "--unix-socket-directories="])
            // So that a server which is killed leaves nothing in /dev/shm.
            .arg("--dynamic-shared-memory-type=mmap")
            .spawn();
        let this = Self { process, address, _dir: dir };
        this.ready().await;
        this
    }

    async fn ready(&self) {
        self.process.wait_until("to serve", async || self.sql_in("postgres", "").await).await;
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL with which the user `cadastre` reaches its database through `servers`.
    pub fn url_through(servers: &[SocketAddr]) -> String {
        let servers: Vec<_> = servers.iter().map(SocketAddr::to_string).collect();
        format!("postgres://cadastre:{}@{}/cadastre", Self::PASSWORD, servers.join(","))
    }

    /// The value for the allocator's `--database`.
    pub fn url(&self) -> String {
        Self::url_through(&[self.address])
    }

    /// Makes another database that the user `cadastre` owns, and gives its URL.
    pub async fn create_database(&self, name: &str) -> String {
        let create = format!("CREATE DATABASE {name} OWNER cadastre");
        self.sql_in("postgres", &create).await.expect("a database");
        format!("postgres://cadastre:{}@{}/{name}", Self::PASSWORD, self.address)
    }

    fn as_superuser(&self, program: Program) -> Program {
        let port = self.address.port().to_string();
        program.args(["--host=127.0.0.1", "--username=postgres"]).flag("--port", port)
    }

    /// Runs statements as the superuser, in one transaction, and gives their rows.
    pub async fn sql_in(&self, database: &str, sql: &str) -> anyhow::Result<String> {
        let psql = self.as_superuser(Program::tool("psql")).flag("--dbname", database);
        let psql = psql.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only"]);
        let output = psql.flag("--command", sql).env("PGSSLMODE", "disable").run().await;
        ensure!(output.code == Some(0), "{sql}: {}", output.stderr);
        Ok(output.stdout.trim().into())
    }

    /// [`Postgres::sql_in`] the database `cadastre`, which must succeed.
    pub async fn sql(&self, sql: &str) -> String {
        self.sql_in("cadastre", sql).await.unwrap_or_else(|error| panic!("{error}"))
    }

    /// Ends it as a crash would: what its log does not have is lost.
    pub async fn crash(&self) {
        self.process.signal(Signal::QUIT);
        self.process.exited().await;
    }

    /// Crashes it if it runs, starts it again, and waits until it serves.
    pub async fn restart(&self) {
        self.crash().await;
        self.process.restart();
        self.ready().await;
    }

    /// Starts a copy that replays what this server writes, asynchronously.
    pub async fn standby(&self) -> Self {
        let dir = scratch_dir();
        let backup = self.as_superuser(Program::tool("pg_basebackup"));
        let backup = backup.flag("--pgdata", dir.path().join("data"));
        backup
            .args(["--write-recovery-conf", "--checkpoint=fast", "--no-sync"])
            .run()
            .await
            .success();
        Self::serve(dir).await
    }

    /// Makes a standby stop receiving, once it has all that `primary` has written.
    pub async fn fall_behind(&self, primary: &Self) {
        let written = primary.sql("SELECT pg_current_wal_flush_lsn()").await;
        let until = async |what, sql: &str| {
            let holds = async || {
                ensure!(self.sql(sql).await == "t", "not yet");
                Ok(())
            };
            self.process.wait_until(what, holds).await
        };
        until("to catch up", &format!("SELECT pg_last_wal_replay_lsn() >= '{written}'")).await;
        self.sql("ALTER SYSTEM SET primary_conninfo = ''").await;
        self.sql("SELECT pg_reload_conf()").await;
        until("to stop receiving", "SELECT NOT EXISTS (SELECT FROM pg_stat_wal_receiver)").await;
    }

    /// Makes a standby a primary.
    pub async fn promote(&self) {
        assert_eq!(self.sql("SELECT pg_promote()").await, "t");
    }

    /// Starts PgBouncer in front of it, with fewer sessions than one allocator has connections.
    pub async fn pooler(&self) -> Pooler {
        let (dir, address) = (scratch_dir(), free_address());
        let (users, config) = (dir.path().join("users"), dir.path().join("pgbouncer.ini"));
        write_private(&users, format!("\"cadastre\" \"{}\"\n", Self::PASSWORD));
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {}\n\
             pool_mode = transaction\ndefault_pool_size = 2\nserver_reset_query_always = 1\n",
            self.address.port(),
            address.port(),
            users.display()
        );
        write_private(&config, settings);
        let process = unprivileged("pgbouncer").arg(config).spawn();
        process.wait_for_log("process up").await;
        Pooler { process, address, _dir: dir }
    }
}

impl Drop for Postgres {
    /// Killed outright, it would leave its children running and a segment of shared memory behind.
    fn drop(&mut self) {
        self.process.signal(Signal::QUIT);
        let give_up = Instant::now() + Duration::from_secs(5);
        while self.process.is_running() && Instant::now() < give_up {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Pooler {
    /// The value for the allocator's `--database`.
    pub fn url(&self) -> String {
        Postgres::url_through(&[self.address])
    }
}

impl Deref for Pooler {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
