//! Where a Lease is kept.

use anyhow::{Error, anyhow};
use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, ready},
    stream::BoxStream,
};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api,
    api::PostParams,
    runtime::watcher::{self, Event, watcher},
};

use crate::kubernetes::{describe, status_code};

/// Keeps one Lease. Any call may be dropped half-way.
pub trait LeaseStore: Send + Sync + 'static {
    /// The Lease as it is now, if there is one.
    fn get(&self) -> BoxFuture<'_, anyhow::Result<Option<Lease>>>;

    /// Replaces the Lease that has the resourceVersion of `lease`, or creates it if that has none.
    /// Gives what was written, or `None` if somebody else wrote first.
    fn put<'a>(&'a self, lease: &'a Lease) -> BoxFuture<'a, anyhow::Result<Option<Lease>>>;

    /// The Lease, again soon after each change. It is given up at its first error.
    fn watch(&self) -> BoxStream<'static, anyhow::Result<Option<Lease>>>;
}

pub(super) struct InCluster {
    pub api: Api<Lease>,
    pub name: String,
}

fn failed(error: kube::Error) -> Error {
    anyhow!(describe(&error))
}

impl LeaseStore for InCluster {
    fn get(&self) -> BoxFuture<'_, anyhow::Result<Option<Lease>>> {
        async { self.api.get_opt(&self.name).await.map_err(failed) }.boxed()
    }

    fn put<'a>(&'a self, lease: &'a Lease) -> BoxFuture<'a, anyhow::Result<Option<Lease>>> {
        Box::pin(async {
            let params = PostParams::default();
            let written = match lease.metadata.resource_version {
                Some(_) => self.api.replace(&self.name, &params, lease).await,
                None => self.api.create(&params, lease).await,
            };
            match written {
                Err(error) if status_code(&error) == Some(409) => Ok(None),
                written => written.map(Some).map_err(failed),
            }
        })
    }

    fn watch(&self) -> BoxStream<'static, anyhow::Result<Option<Lease>>> {
        let only_ours = watcher::Config::default().fields(&format!("metadata.name={}", self.name));
        let read = |event| {
            ready(match event {
                Ok(Event::Apply(lease) | Event::InitApply(lease)) => Some(Ok(Some(lease))),
                Ok(Event::Delete(_)) => Some(Ok(None)),
                Ok(Event::Init | Event::InitDone) => None,
                Err(error) => Some(Err(Error::new(error))),
            })
        };
        watcher(self.api.clone(), only_ours).filter_map(read).boxed()
    }
}
