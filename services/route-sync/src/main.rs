//! route-sync routes each Node's pod CIDRs to it.
//!
//! [`controller`] reads a [`provider`]'s table, asks [`plan`] what it needs, has the provider write
//! that and has [`report`] tell the Nodes.

mod azure;
mod controller;
mod flags;
mod linux;
mod metrics;
mod node;
mod plan;
mod provider;
mod ranges;
mod report;
mod retry;
mod wake;

use std::{process::ExitCode, sync::Arc};

use crate::{flags::ProviderName, wake::Wake};

fn main() -> ExitCode {
    cadastre_runtime::main("route-sync", 7425, async |mut flags: flags::Flags, service| {
        let settings = flags.settings()?;
        match flags.provider {
            ProviderName::Azure => {
                let account = azure::Account::load(&flags.azure)?;
                cadastre_controller::run(service, flags.controller, async |context| {
                    controller::run(context, settings.clone(), account.provider(), Arc::default())
                        .await
                })
                .await
            }
            ProviderName::Linux => {
                flags.controller.leader_elect = false;
                cadastre_controller::run(service, flags.controller, async |context| {
                    let wake = Arc::<Wake>::default();
                    let kernel = linux::Kernel::open(&context, wake.clone())?;
                    controller::run(context, settings.clone(), kernel, wake).await
                })
                .await
            }
        }
    })
}
