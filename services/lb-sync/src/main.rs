//! lb-sync programs Services into OVN load balancers, and gives LoadBalancer Services their addresses.
//!
//! Those are two jobs, [`vips`] and [`addresses`], each with its own observe, plan and apply. They
//! share what the watches have [`seen`], and meet only in a Service's status and in [`vips::Backlog`].

mod addresses;
mod controller;
mod flags;
mod metrics;
mod objects;
mod seen;
mod vips;

use std::process::ExitCode;

fn main() -> ExitCode {
    cadastre_runtime::main("lb-sync", 7426, async |flags: flags::Flags, service| {
        let (settings, northbound) = (flags.settings(), flags.northbound()?);
        cadastre_controller::run(service, flags.controller, async |term| {
            controller::run(term, settings.clone(), northbound.clone()).await
        })
        .await
    })
}
