//! The allocator and ip-history that run in a cluster, reached with nothing but a kubeconfig.
//!
//! The allocator's Lease names the leader, a port-forward carries the connection, and the certificate comes from
//! the strongest Secret that the user may read. So Kubernetes RBAC decides what the user may do.
//! Replicas that elect through PostgreSQL have no Lease here, so their Service's endpoints are tried,
//! as ip-history's are.

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::{Context, anyhow, bail};
use cadastre_api::{LEASE, LEASE_ADDRESS};
use cadastre_client::{Client, Config, History, Replicas, Tls, TlsPem};
use cadastre_runtime::{
    endpoints::{Endpoint, Endpoints},
    kubernetes::{describe, status_code},
};
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{ConfigMap, Pod, Secret, Service},
};
use kube::{Api, ResourceExt, api::ListParams, client::UpgradeConnectionError};
use tokio::net::TcpListener;

pub const DEFAULT_NAMESPACE: &str = "cadastre-system";
/// The chart's ConfigMap, and its keys that name a Secret, the strongest first.
const ACCESS: &str = "cadastre-access";
const SECRETS: [&str; 2] = ["adminSecret", "readerSecret"];
/// The Service that gives a hub its stable address.
const HUB_SERVICE: &str = "cadastre-hub";
/// Its key that names the allocator's Service, if there is no Lease to go by.
const SERVICE: &str = "allocatorService";
/// Its key that names ip-history's Service.
const HISTORY_SERVICE: &str = "historyService";
const ASK: &str = "ask to be bound to the Role cadastre-reader or cadastre-admin there";

#[derive(Clone)]
pub struct Installation {
    cluster: kube::Client,
    pub namespace: String,
}

pub fn failed(error: kube::Error) -> anyhow::Error {
    anyhow!(describe(&error))
}

fn is_forbidden(error: &kube::Error) -> bool {
    match error {
        kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(code)) => {
            *code == 403
        }
        other => status_code(other) == Some(403),
    }
}

fn service_address(service: Service) -> Option<String> {
    let spec = service.spec?;
    let ingress = service.status.and_then(|it| it.load_balancer?.ingress).unwrap_or_default();
    let balanced = ingress.into_iter().find_map(|it| it.hostname.or(it.ip));
    let inner = spec.cluster_ip.filter(|_| spec.type_.as_deref() == Some("ClusterIP"));
    let host = balanced.or(spec.external_ips.and_then(|it| it.into_iter().next())).or(inner)?;
    let port = spec.ports?.first()?.port;
    Some(if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
}

fn setting<'a>(access: &'a ConfigMap, key: &str) -> Option<&'a String> {
    access.data.as_ref()?.get(key)
}

/// The namespaces in which `api` shows the chart's ConfigMap to have `key`.
async fn namespaces_with(key: &str, api: Api<ConfigMap>) -> anyhow::Result<Vec<String>> {
    match api.list(&ListParams::default().fields(&format!("metadata.name={ACCESS}"))).await {
        Ok(maps) => {
            let named = maps.iter().filter(|it| setting(it, key).is_some());
            Ok(named.filter_map(ResourceExt::namespace).collect())
        }
        Err(error) if is_forbidden(&error) => Ok(Vec::new()),
        Err(error) => Err(failed(error)),
    }
}

impl Installation {
    /// Looks in `namespace`; or else in the usual one, and then in all if the user may.
    pub async fn find(
        cluster: kube::Client,
        namespace: Option<&str>,
    ) -> anyhow::Result<Option<Self>> {
        let first = namespace.unwrap_or(DEFAULT_NAMESPACE);
        match Api::<Lease>::namespaced(cluster.clone(), first).get_opt(LEASE).await {
            Ok(Some(_)) => return Ok(Some(Self { cluster, namespace: first.into() })),
            Ok(None) => {
                match namespaces_with(SERVICE, Api::namespaced(cluster.clone(), first)).await?.pop()
                {
                    Some(namespace) => return Ok(Some(Self { cluster, namespace })),
                    None if namespace.is_some() => return Ok(None),
                    None => {}
                }
            }
            Err(error) if is_forbidden(&error) => {
                // Anyone may ask which APIs there are.
                let ours = cluster.list_api_group_resources("cadastre.dev/v1").await;
                if namespace.is_none() && ours.is_err_and(|it| status_code(&it) == Some(404)) {
                    return Ok(None);
                }
                bail!(
                    "you may not use Cadastre in the namespace {first}: {ASK}, or set \
                 --namespace if it is in another"
                )
            }
            Err(error) => return Err(failed(error)),
        }
        let named = ListParams::default().fields(&format!("metadata.name={LEASE}"));
        let mut namespaces: Vec<_> = match Api::<Lease>::all(cluster.clone()).list(&named).await {
            Ok(leases) => leases.iter().filter_map(ResourceExt::namespace).collect(),
            Err(error) if is_forbidden(&error) => Vec::new(),
            Err(error) => return Err(failed(error)),
        };
        namespaces.extend(namespaces_with(SERVICE, Api::all(cluster.clone())).await?);
        Self::only(cluster, namespaces)
    }

    /// As [`Installation::find`], for ip-history.
    pub async fn with_history(
        cluster: kube::Client,
        namespace: Option<&str>,
    ) -> anyhow::Result<Option<Self>> {
        let first = namespace.unwrap_or(DEFAULT_NAMESPACE);
        let mut namespaces =
            namespaces_with(HISTORY_SERVICE, Api::namespaced(cluster.clone(), first)).await?;
        if namespaces.is_empty() && namespace.is_none() {
            namespaces = namespaces_with(HISTORY_SERVICE, Api::all(cluster.clone())).await?;
        }
        Self::only(cluster, namespaces)
    }

    fn only(cluster: kube::Client, mut namespaces: Vec<String>) -> anyhow::Result<Option<Self>> {
        namespaces.sort();
        namespaces.dedup();
        match &namespaces[..] {
            [] => Ok(None),
            [only] => Ok(Some(Self { cluster, namespace: only.clone() })),
            several => bail!("choose one of {} with --namespace", several.join(", ")),
        }
    }

    fn api<K>(&self) -> Api<K>
    where
        K: kube::Resource<Scope = kube::core::NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.cluster.clone(), &self.namespace)
    }

    /// A client that uses `tls`, or else the user's certificate from the cluster.
    pub async fn client(self, tls: Option<Tls>) -> anyhow::Result<Client> {
        let access = self.api::<ConfigMap>().get_opt(ACCESS).await.map_err(failed)?;
        let tls = match (tls, &access) {
            (None, Some(access)) => self.certificate(access).await?.map(Tls::Pem),
            (given, _) => given,
        };
        // Without the chart, the allocator need not be in a Pod.
        let in_pod = access.is_some();
        let endpoints = (access.as_ref().and_then(|it| setting(it, SERVICE)))
            .map(|service| Endpoints::new(self.cluster.clone(), &self.namespace, service));
        let replicas = Replicas::Discovered(Arc::new(move || match endpoints.clone() {
            Some(endpoints) => Box::pin(self.clone().next_replica(endpoints)),
            None => Box::pin(self.clone().leader(in_pod)),
        }));
        Ok(Client::new(Config { tls, ..Config::new(replicas) }))
    }

    /// A client of ip-history, with credentials as for [`Installation::client`].
    pub async fn history(self, tls: Option<Tls>) -> anyhow::Result<Option<History>> {
        let access = self.api::<ConfigMap>().get(ACCESS).await.map_err(failed)?;
        let Some(service) = setting(&access, HISTORY_SERVICE) else { return Ok(None) };
        let tls = if tls.is_some() { tls } else { self.certificate(&access).await?.map(Tls::Pem) };
        let endpoints = Endpoints::new(self.cluster.clone(), &self.namespace, service);
        let replicas = Replicas::Discovered(Arc::new(move || {
            Box::pin(self.clone().next_replica(endpoints.clone()))
        }));
        Ok(Some(History::new(Config { tls, ..Config::new(replicas) })))
    }

    /// The `host:port` that the chart has given it for other clusters.
    pub async fn hub_address(&self) -> anyhow::Result<String> {
        let access = self.api::<ConfigMap>().get_opt(ACCESS).await.map_err(failed)?;
        let mut settings = access.and_then(|it| it.data).unwrap_or_default();
        if let Some(address) = settings.remove("hubAddress") {
            return Ok(address);
        }
        anyhow::ensure!(
            settings.contains_key("hubService"),
            "the allocator has no address for other clusters: upgrade its chart with hub.enabled=true \
             and hub.service.type or hub.address, or give --hub-address"
        );
        let service = self.api::<Service>().get(HUB_SERVICE).await.map_err(failed)?;
        service_address(service).with_context(|| {
            format!(
                "the Service {HUB_SERVICE} has no address yet: wait for it, or give --hub-address"
            )
        })
    }

    /// `None` if TLS is off.
    async fn certificate(&self, access: &ConfigMap) -> anyhow::Result<Option<TlsPem>> {
        let mut problem = None;
        for name in SECRETS.iter().filter_map(|key| setting(access, key)) {
            let mut files = match self.api::<Secret>().get(name).await {
                Ok(secret) => secret.data.unwrap_or_default(),
                Err(error) if matches!(status_code(&error), Some(403 | 404)) => {
                    problem = Some(describe(&error));
                    continue;
                }
                Err(error) => return Err(failed(error)),
            };
            let mut file = |key: &str| {
                let content = files.remove(key).map(|it| it.0);
                content.with_context(|| format!("the Secret {name} has no {key}"))
            };
            let (ca, certificate, key) = (file("ca.crt")?, file("tls.crt")?, file("tls.key")?);
            return Ok(Some(TlsPem { ca, certificate, key }));
        }
        problem.map_or(Ok(None), |problem| {
            Err(anyhow!("cannot get a certificate in the namespace {}: {problem}", self.namespace))
        })
    }

    /// An address that leads to the leader, for one connection.
    async fn leader(self, in_pod: bool) -> anyhow::Result<String> {
        let lease = self.api::<Lease>().get(LEASE).await.map_err(failed)?;
        let holder = lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref());
        let ((pod, _), address) = (holder.and_then(|holder| holder.rsplit_once('_')))
            .zip(lease.annotations().get(LEASE_ADDRESS))
            .with_context(|| format!("no allocator leads in the namespace {}", self.namespace))?;
        self.way_to(address, in_pod.then_some(pod)).await
    }

    async fn next_replica(self, endpoints: Endpoints) -> anyhow::Result<String> {
        let Endpoint { address, pod } = endpoints.next().await?;
        self.way_to(&address, pod.as_deref()).await
    }

    /// A port that is forwarded to `pod`, or else its `address`.
    async fn way_to(&self, address: &str, pod: Option<&str>) -> anyhow::Result<String> {
        let port = address.rsplit_once(':').and_then(|(_, port)| port.parse().ok());
        let Some((pod, port)) = pod.zip(port) else { return Ok(address.into()) };
        let mut forward = match self.api::<Pod>().portforward(pod, &[port]).await {
            Ok(forward) => forward,
            // The user may not forward ports, or the leader is not a Pod.
            Err(error) if is_forbidden(&error) || status_code(&error) == Some(404) => {
                return Ok(address.into());
            }
            Err(error) => bail!("cannot forward a port to the Pod {pod}: {}", describe(&error)),
        };
        let mut remote = forward.take_stream(port).context("the port was not forwarded")?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let entrance = listener.local_addr()?.to_string();
        tokio::spawn(async move {
            let (mut local, _) = listener.accept().await?;
            drop(listener);
            local.set_nodelay(true)?;
            let copied = tokio::io::copy_bidirectional(&mut local, &mut remote).await;
            forward.abort();
            copied
        });
        Ok(entrance)
    }
}
