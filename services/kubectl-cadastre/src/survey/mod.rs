//! Reading clusters, live or from files, for `check` and `map`.

mod decode;
mod document;
pub mod files;
mod flags;
mod kind;
mod live;
mod object;
mod prune;
mod ranges;
#[cfg(test)]
pub mod samples;
mod settings;
mod snapshot;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, ensure};
use cadastre_ledger::{Change, Ledger, Retention, Time};
use kube::config::Kubeconfig;

pub use self::flags::{NamedNetwork, RangeFlags, SurveyFlags};
pub use self::kind::Kind;
pub use self::live::Progress;
pub use self::object::{Id, PoolPart, Service, Spelling, plain};
pub use self::ranges::{Network, Ranges};
pub use self::snapshot::{Coverage, Snapshot};
use crate::connect::Connect;

/// One cluster, and the way to read it.
pub struct Site<'a> {
    pub snapshot: Snapshot,
    connect: &'a Connect,
    place: Place,
}

enum Place {
    Files,
    /// The context, unless it is the current one.
    Live(Option<String>),
}

impl<'a> Site<'a> {
    /// The clusters that the flags choose. Files are read at once, and live clusters not yet.
    pub fn chosen(flags: &SurveyFlags, connect: &'a Connect) -> Result<Vec<Self>> {
        if !flags.files.is_empty() {
            ensure!(connect.contexts.len() <= 1, "give files or several contexts, not both");
            let snapshot = files::read(&flags.files)?;
            return Ok(vec![Self { snapshot, connect, place: Place::Files }]);
        }
        let kubeconfig =
            connect.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let live = |name: &str, context| Self {
            snapshot: Snapshot::live(name),
            connect,
            place: Place::Live(context),
        };
        let mut contexts = connect.contexts.clone();
        if flags.all_contexts {
            let all = kubeconfig.context("cannot read the kubeconfig")?.contexts;
            contexts = all.into_iter().map(|context| context.name).collect();
            ensure!(!contexts.is_empty(), "the kubeconfig has no context");
        } else if contexts.is_empty() {
            let current = kubeconfig.ok().and_then(|kubeconfig| kubeconfig.current_context);
            return Ok(vec![live(current.as_deref().unwrap_or("cluster"), None)]);
        }
        ensure!(
            contexts.len() == 1 || !flags.ranges.name_a_range(),
            "--cluster-cidr and --service-cluster-ip-range describe one cluster; give one --context"
        );
        Ok(contexts.into_iter().map(|name| live(&name.clone(), Some(name))).collect())
    }

    pub fn is_live(&self) -> bool {
        matches!(self.place, Place::Live(_))
    }

    /// Reads `kinds` of a live cluster, for the first time or again.
    pub async fn read(&mut self, kinds: impl Iterator<Item = Kind>) -> Result<()> {
        let Place::Live(context) = &self.place else { return Ok(()) };
        let client = self.connect.kubernetes_in(context.as_deref()).await?;
        live::read(&client, kinds, &mut self.snapshot).await
    }

    /// The ledger of its allocator, if it has one. No address is tried on the off chance.
    pub async fn ledger(&self) -> Option<Result<Ledger>> {
        let context = match &self.place {
            Place::Files if self.connect.allocator.is_none() => return None,
            Place::Files => None,
            Place::Live(context) => context.as_deref(),
        };
        let allocator = self.connect.allocator_of(context).await.transpose()?;
        Some(async { fetch_ledger(&allocator?).await }.await)
    }
}

/// A copy of the allocator's ledger, at one revision.
pub async fn fetch_ledger(allocator: &cadastre_client::Client) -> Result<Ledger> {
    let mut ledger = Ledger::new(Retention::default(), Time::now());
    for record in allocator.export().await?.records {
        ledger.apply(&Change::Put(record));
    }
    Ok(ledger)
}
