//! An allocator with a data directory of its own.

use std::net::SocketAddr;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use cadastre_client::{Client, Config, Replicas};
use cadastre_ledger::Record;
use tempfile::TempDir;

use crate::programs::disk_dir;
use crate::{FakeClock, Output, PATIENCE, Program, Service, free_address, scratch_dir};

/// The allocator, as a [`Service`]. Its address and data last across restarts.
pub struct Allocator {
    service: Service,
    address: SocketAddr,
    dir: TempDir,
}

impl Allocator {
    /// Starts one on an empty embedded store, and waits until it is ready.
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// [`Allocator::start`], with more flags.
    pub async fn start_with(flags: &[&str]) -> Self {
        let allocator = Self::spawn(flags);
        allocator.ready().await;
        allocator
    }

    /// [`Allocator::start_with`] on a real disk, so that commits cost what they do in production.
    pub async fn start_on_disk(flags: &[&str]) -> Self {
        let allocator = Self::spawn_in(disk_dir(), flags);
        allocator.ready().await;
        allocator
    }

    /// Starts one without waiting for it.
    pub fn spawn(flags: &[&str]) -> Self {
        Self::spawn_in(scratch_dir(), flags)
    }

    /// Starts a replica on the Kubernetes store in `namespace`, which must exist, without waiting.
    pub fn replica(kubeconfig: &Path, namespace: &str, flags: &[&str]) -> Self {
        let store =
            [format!("--kubeconfig={}", kubeconfig.display()), format!("--namespace={namespace}")];
        Self::spawn(&[&["--store=kubernetes", &store[0], &store[1]], flags].concat())
    }

    /// Starts a replica on the PostgreSQL store at `url`, without waiting.
    pub fn on_postgres(url: &str, flags: &[&str]) -> Self {
        Self::spawn(&[&["--store=postgres", &format!("--database={url}")], flags].concat())
    }

    /// Starts `program`, which is the allocator with variables or flags of the caller's, without waiting.
    pub fn spawn_program(program: Program) -> Self {
        Self::spawn_as(program, scratch_dir(), &[])
    }

    /// [`Allocator::start_with`], on a clock of its own.
    pub async fn start_on(clock: &FakeClock, flags: &[&str]) -> Self {
        let allocator =
            Self::spawn_as(clock.drive(Program::binary("allocator")), scratch_dir(), flags);
        allocator.ready().await;
        allocator
    }

    fn spawn_in(dir: TempDir, flags: &[&str]) -> Self {
        Self::spawn_as(Program::binary("allocator"), dir, flags)
    }

    fn spawn_as(program: Program, dir: TempDir, flags: &[&str]) -> Self {
        let address = free_address();
        let program = program
            .flag("--listen", address.to_string())
            .flag("--data-dir", dir.path().join("data"))
            .args(flags);
        Self { service: Service::spawn(program), address, dir }
    }

    /// Where it serves gRPC.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The value for its clients' `--allocator`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// A client of this allocator, without TLS, that waits for it to come back or to name a leader.
    pub fn client(&self) -> Client {
        let replicas = Replicas::Listed(vec![self.url()]);
        Client::new(Config { patience: PATIENCE, ..Config::new(replicas) })
    }

    /// The ledger's records but for its gaps, which every restart, restore and export adds to.
    pub async fn contents(&self) -> Vec<Record> {
        let mut records = self.client().export().await.expect("an export").records;
        records.retain(|record| !matches!(record, Record::Gap(_)));
        records
    }

    /// Its `--data-dir`.
    pub fn data_dir(&self) -> PathBuf {
        self.dir.path().join("data")
    }

    /// `kubectl-cadastre`, pointed at this allocator.
    pub fn cli_program(&self) -> Program {
        Program::binary("kubectl-cadastre").env("CADASTRE_ALLOCATOR", self.url())
    }

    /// Runs `kubectl-cadastre` against it.
    pub async fn cli(&self, args: &[&str]) -> Output {
        self.cli_program().args(args).run().await
    }
}

impl Deref for Allocator {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}
