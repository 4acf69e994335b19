//! Connecting a controller to its cluster and its allocator.

use std::collections::BTreeMap;

use anyhow::bail;
use cadastre_runtime::{Condition, Service, kubernetes, lease::Election, retry};
use futures::FutureExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};

use crate::{ApiError, ControllerFlags, Events, Mode, allocator};

/// Leases live here under fixed names, so that two installs in one cluster cannot both lead.
const SYSTEM_NAMESPACE: &str = "kube-system";

/// What a replica has whether or not it leads.
pub struct Process {
    pub service: Service,
    pub flags: ControllerFlags,
    pub kube: Client,
    pub allocator: cadastre_client::Client,
    pub cluster_uid: String,
    pub events: Events,
    pub ready: Condition,
}

impl Process {
    pub async fn start(service: Service, flags: ControllerFlags) -> anyhow::Result<Self> {
        let ready = service.health().condition("the first full pass");
        let _connecting = service.health().condition("the Kubernetes API");
        let kube = kubernetes::client(service.name(), flags.kubeconfig.as_deref()).await?;
        let allocator = allocator::client(&flags, &kube)?;
        let namespaces = Api::<Namespace>::all(kube.clone());
        let read = || namespaces.get(SYSTEM_NAMESPACE).map(|answer| answer.map_err(ApiError::from));
        let Some(cluster_uid) = retry("read the namespace kube-system", read).await.metadata.uid
        else {
            bail!("the namespace kube-system has no UID");
        };
        let events = Events::start(&service, kube.clone(), &flags);
        Ok(Self { service, flags, kube, allocator, cluster_uid, events, ready })
    }

    pub fn election(&self) -> anyhow::Result<Election> {
        let name = match self.flags.mode.unwrap_or_default() {
            Mode::Enforce => format!("cadastre-{}", self.service.name()),
            Mode::Observe => format!("cadastre-{}-observe", self.service.name()),
        };
        Election::new(
            &self.service,
            self.kube.clone(),
            SYSTEM_NAMESPACE,
            &name,
            &self.flags.lease,
            BTreeMap::new(),
        )
    }
}
