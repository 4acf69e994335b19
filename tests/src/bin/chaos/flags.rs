//! The command line.

use clap::Parser;

use crate::rig::StoreKind;

/// Churns objects and claims while it breaks things, then checks all that happened.
#[derive(Parser)]
pub struct Flags {
    /// Chooses the faults, their victims and the workload [default: random]
    #[arg(long)]
    pub seed: Option<u64>,

    /// The stores to run on, one after the other
    #[arg(long, value_delimiter = ',', default_value = "kubernetes,embedded,postgres")]
    pub store: Vec<StoreKind>,

    /// Go on for at least this many faults on each store; a round, with every kind, is never cut short.
    /// With 0 there is none, and no answer may be "unknown"
    #[arg(long, default_value_t = 200)]
    pub faults: usize,

    /// Go on for at least this many acknowledged claims on each store
    #[arg(long, default_value_t = 50_000)]
    pub claims: usize,

    /// Fail if a store's run has not reached both figures after this long
    #[arg(long, default_value_t = 20)]
    pub minutes: u64,
}
