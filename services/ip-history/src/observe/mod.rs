//! The watches, and what each kind of object shows.

mod ledger;
mod node;
mod object;
mod pod;
mod recording;
mod service;

use std::{convert::Infallible, sync::Arc};

use anyhow::bail;
use cadastre_controller::{Context, Resource};
use k8s_openapi::api::core::v1 as core;

pub use self::recording::Recording;

/// Keeps `recording` current, until the clock steps.
pub async fn all(
    context: &Context,
    recording: &Arc<Recording>,
    with_ledger: bool,
) -> anyhow::Result<Infallible> {
    let pods = Resource::<pod::Pod>::of::<core::Pod>(context);
    let nodes = Resource::<node::Node>::of::<core::Node>(context);
    let services = Resource::<service::Service>::of::<core::Service>(context);
    tokio::select! {
        outcome = pods.follow(recording.clone()) => outcome?,
        outcome = nodes.follow(recording.clone()) => outcome?,
        outcome = services.follow(recording.clone()) => outcome?,
        never = ledger::follow(context.allocator(), recording), if with_ledger => match never {},
        step = recording.keep_time(|| context.lease_overdue().is_some()) => {
            bail!("the clock stepped from {} to {}", step.from, step.to)
        }
    }
    bail!("a watch ended")
}
