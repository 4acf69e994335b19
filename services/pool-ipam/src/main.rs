//! pool-ipam gives each tenant a slice of its datacenter's addresses.
//!
//! The unit of work is one pool in one namespace, which is also the key of its IPAMAllocation.
//! [`observe`] gathers what is known about it, [`plan`] decides what it needs, [`apply`] does that,
//! and [`controller`] joins the three for one term. [`report`] tells tenants and pools how they stand.

mod allocation;
mod apply;
mod catalog;
mod controller;
mod doubts;
mod flags;
mod line;
mod metrics;
mod observe;
mod plan;
mod report;
mod tenant;

use std::process::ExitCode;

fn main() -> ExitCode {
    cadastre_runtime::main("pool-ipam", 7424, async |flags: flags::Flags, service| {
        let (settings, controller) = flags.resolve()?;
        cadastre_controller::run(service, controller, async |term| {
            controller::run(term, settings.clone()).await
        })
        .await
    })
}
