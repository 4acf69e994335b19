//! node-ipam gives each Node its pod CIDRs.
//!
//! [`observe`] watches Nodes and keeps the [`catalog`] of ranges current, [`plan`] decides what one
//! Node needs, [`apply`] does it, and [`controller`] joins the three for one term. [`pools`] tends
//! the NodeCIDRPools themselves.

mod apply;
mod catalog;
mod controller;
mod flags;
mod metrics;
mod node;
mod observe;
mod pace;
mod plan;
mod pools;

use std::process::ExitCode;

fn main() -> ExitCode {
    cadastre_runtime::main("node-ipam", 7422, async |flags: flags::Flags, service| {
        let settings = flags.settings()?;
        cadastre_controller::run(service, flags.controller, async |term| {
            controller::run(term, settings.clone()).await
        })
        .await
    })
}
