//! What route-sync needs of a place that keeps routes.

use std::time::Duration;

use crate::plan::{Step, Table};

/// How a provider wants its passes timed.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How long a change waits for others to join it.
    pub debounce: Duration,
    /// How long a written route takes to carry packets.
    pub settle: Duration,
}

/// How a write went, if the table as a whole could be written.
#[derive(Debug, Default)]
pub struct Written {
    /// The steps that were carried out.
    pub done: Vec<Step>,
    /// The steps that the provider will not take, each with its error.
    pub refused: Vec<(Step, String)>,
    /// What else it will not take.
    pub warnings: Vec<String>,
    /// How soon to read the table again: at once if it has changed, or there is more to try.
    pub again: Option<Duration>,
}

/// An error that comes of sharing the table or a quota. Nodes hear of it only if it lasts.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct TransientError {
    pub message: String,
    /// How long the provider has asked to be left alone.
    pub wait: Option<Duration>,
}

/// A route table.
pub trait Provider {
    /// The table as it was at one moment.
    type Snapshot;

    fn timing(&self) -> Timing;

    async fn read(&mut self) -> anyhow::Result<Self::Snapshot>;

    /// Reduces a snapshot for the planner. `nodes` are the names that routes may be called after.
    fn table<'a>(&self, read: &Self::Snapshot, nodes: impl Iterator<Item = &'a str>) -> Table;

    /// What it would put right besides routes.
    fn other_changes(&self, _read: &Self::Snapshot) -> Vec<&'static str> {
        Vec::new()
    }

    /// Carries out its other changes and as many of `steps` as it can. With neither, it writes nothing.
    async fn write(&mut self, read: Self::Snapshot, steps: &[Step]) -> anyhow::Result<Written>;
}
