//! ip-repair keeps Services and IPAddresses one to one, and records Services in the ledger.
//!
//! [`observe`] watches, [`plan`] decides what one address or Service needs, [`pace`] decides when,
//! [`apply`] repairs, [`mirror`] keeps the ledger, and [`controller`] joins them for one term.

mod apply;
mod controller;
mod flags;
mod metrics;
mod mirror;
mod objects;
mod observe;
mod pace;
mod plan;
mod ranges;

use std::process::ExitCode;

fn main() -> ExitCode {
    cadastre_runtime::main("ip-repair", 7423, async |flags: flags::Flags, service| {
        let work = async |term| controller::run(term, flags.limits).await;
        cadastre_controller::run(service, flags.controller, work).await
    })
}
