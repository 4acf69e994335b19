//! node-sync keeps Nodes true to their Azure VMs.
//!
//! [`observe`] watches Nodes and reads ARM through the [`inventory`], [`plan`] decides what one Node
//! needs, [`apply`] does it, and [`controller`] joins the three. [`mirror`] has the claims engine keep the
//! ledger.

mod apply;
mod controller;
mod flags;
mod inventory;
mod metrics;
mod mirror;
mod node;
mod observe;
mod plan;
mod watchlist;

use std::{process::ExitCode, sync::Arc};

use cadastre_azure::{ComputeClient, Config};

fn main() -> ExitCode {
    cadastre_runtime::main("node-sync", 7427, async |flags: flags::Flags, service| {
        let config = Config::load(&flags.cloud_config)?;
        let arm = Arc::new(ComputeClient::new(&config)?);
        let settings = flags.settings(&config);
        cadastre_controller::run(service, flags.controller, async |context| {
            controller::run(context, settings.clone(), arm.clone()).await
        })
        .await
    })
}
