//! `make chaos`: Cadastre under faults, judged by a checker that shares no code with the ledger.

mod answers;
mod campaign;
mod checker;
mod clients;
mod disk;
mod faults;
mod objects;
mod questions;
mod recorder;
mod rig;
mod subjects;
mod wire;

use std::process::ExitCode;

use clap::Parser;

use self::rig::StoreKind;

/// Churns objects and claims while it breaks things, then checks all that happened.
#[derive(Parser)]
struct Flags {
    /// Chooses the faults, their victims and the workload [default: random]
    #[arg(long)]
    seed: Option<u64>,

    /// The stores to run on, one after the other
    #[arg(long, value_delimiter = ',', default_value = "kubernetes,embedded")]
    store: Vec<StoreKind>,

    /// Go on for at least this many faults on each store; a round, with every kind, is never cut short.
    /// With 0 there is none, and no answer may be "unknown"
    #[arg(long, default_value_t = 200)]
    faults: usize,

    /// Go on for at least this many acknowledged claims on each store
    #[arg(long, default_value_t = 50_000)]
    claims: usize,

    /// Fail if a store's run has not reached both figures after this long
    #[arg(long, default_value_t = 20)]
    minutes: u64,
}

#[tokio::main]
async fn main() -> ExitCode {
    let flags = Flags::parse();
    let seed = flags.seed.unwrap_or_else(|| rand::random::<u32>().into());
    for &store in &flags.store {
        println!("== {store:?} store, --seed={seed}");
        let violations = campaign::run(&flags, store, seed).await;
        if !violations.is_empty() {
            violations.iter().take(20).for_each(|violation| println!("VIOLATION: {violation}"));
            println!("{} violations", violations.len());
            return ExitCode::FAILURE;
        }
        println!("clean");
    }
    ExitCode::SUCCESS
}
