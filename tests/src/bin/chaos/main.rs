//! `make chaos`: Cadastre under faults, judged by a checker that shares no code with the ledger.

mod answers;
mod campaign;
mod checker;
mod clients;
mod database;
mod faults;
mod flags;
mod objects;
mod questions;
mod recorder;
mod rig;
mod subjects;
mod wire;

use std::process::ExitCode;

use clap::Parser;

use self::flags::Flags;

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
