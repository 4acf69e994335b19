//! One cluster, and the way to read it.

use anyhow::Result;
use cadastre_ledger::Ledger;

use super::{Kind, Progress, Snapshot, live};

/// How the caller reaches one cluster. It is asked again for each read.
pub trait Connection {
    /// A client of its API server. A cluster that was read from files needs none.
    fn kubernetes(&self) -> impl Future<Output = Result<kube::Client>>;

    /// A copy of its allocator's ledger, if it has an allocator.
    fn ledger(&self) -> impl Future<Output = Option<Result<Ledger>>>;

    /// Takes note of what the survey is busy with.
    fn report(&self, _progress: Progress) {}
}

/// A cluster to survey.
pub struct Cluster<C> {
    /// What has been read of it.
    pub snapshot: Snapshot,
    /// How it is reached.
    pub connection: C,
    live: bool,
}

impl<C: Connection> Cluster<C> {
    /// A running cluster, of which nothing has been read yet.
    pub fn live(name: &str, connection: C) -> Self {
        Self { snapshot: Snapshot::live(name), connection, live: true }
    }

    /// A cluster that is known only by what [`read_files`](super::read_files) gave.
    pub fn of_files(snapshot: Snapshot, connection: C) -> Self {
        Self { snapshot, connection, live: false }
    }

    /// Whether it can be read again.
    pub fn is_live(&self) -> bool {
        self.live
    }

    /// Reads `kinds` of a live cluster, for the first time or again.
    pub async fn read(&mut self, kinds: impl Iterator<Item = Kind>) -> Result<()> {
        if !self.live {
            return Ok(());
        }
        let client = self.connection.kubernetes().await?;
        let report = |progress| self.connection.report(progress);
        let outcome = live::read(&client, kinds, &mut self.snapshot, &report).await;
        report(Progress::Idle);
        outcome
    }
}
