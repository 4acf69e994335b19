//! How a kind of pool reads.

use cadastre_claims::Holders;
use cadastre_controller::{Lean, Object};
use cadastre_crds::Verdict;
use cadastre_ledger::{PoolKey, Range, Usage};

use crate::PoolObject;

/// All that a controller says of its pool objects.
pub trait PoolKind: Send + Sync + 'static {
    /// What users write.
    type Spec: Lean;
    /// Why a pool with a mistake is not Ready.
    const INVALID: &'static str = "InvalidSpec";
    /// Why one that is being deleted is not.
    const TERMINATING: &'static str = "Terminating";

    /// What a pool comes to, or why it is no pool at all.
    fn describe(&self, pool: &Object<PoolObject<Self::Spec>>) -> Result<Description, String>;

    /// What the deletion of a pool with this many holders waits for.
    fn deletion_waits_for(&self, holders: usize) -> String;

    /// The conditions that a pool has earned besides `Ready`, given its usage in each datacenter.
    fn warnings(&self, pool: &str, usage: &[(Option<String>, Usage)]) -> Vec<Verdict>;
}

/// One pool object.
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    /// Whether it grants.
    pub phase: Phase,
    /// In the order of its spec.
    pub ranges: Vec<Range>,
    /// Its pools in the ledger, each with its datacenter if the kind has those.
    pub ledger_pools: Vec<(Option<String>, PoolKey)>,
    /// Whom its deletion waits for.
    pub holders: Holders,
}

/// Whether a pool grants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It does.
    Serving,
    /// It is about to get its finalizer. Those that prefer it wait for that, since a grant from another
    /// pool could not be undone.
    Unprotected,
    /// It has been told to serve nobody new.
    Draining,
    /// It is being deleted.
    Terminating,
    /// It has this mistake.
    Invalid(String),
}

impl Phase {
    /// The phase of a pool that is not draining. `protects` says whether pools get a finalizer.
    pub fn of<Spec>(
        pool: &Object<PoolObject<Spec>>,
        protects: bool,
        mistake: Option<String>,
    ) -> Self {
        match (&pool.body, mistake) {
            _ if pool.meta.is_terminating() => Self::Terminating,
            (Err(error), _) => Self::Invalid(error.clone()),
            (_, Some(mistake)) => Self::Invalid(mistake),
            (Ok(body), None) if protects && !body.is_protected() => Self::Unprotected,
            (Ok(_), None) => Self::Serving,
        }
    }

    /// Whether it grants, or is about to.
    pub fn is_on_offer(&self) -> bool {
        matches!(self, Self::Serving | Self::Unprotected)
    }
}
