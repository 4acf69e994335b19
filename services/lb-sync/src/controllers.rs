//! Starting lb-sync's two controllers: the watches that they share, and where they meet.

use std::{collections::BTreeSet, net::IpAddr, sync::Arc};

use cadastre_controller::{Change, Claims, Context, Key, Resource, Store};
use cadastre_crds::Labels;
use k8s_openapi::api::{
    core::v1 as core, discovery::v1 as discovery, networking::v1 as networking,
};
use kube::api::{ApiResource, GroupVersionKind};

use crate::{
    addresses::{Addresses, Lookups, Planner},
    metrics::METRICS,
    objects::{Namespace, Node, Service, Subnet},
    settings::Settings,
    vips::{self, Addressing, Backlog},
};

/// Works for as long as this replica leads.
pub async fn run(
    context: Context,
    settings: Settings,
    northbound: cadastre_ovsdb::Config,
) -> anyhow::Result<()> {
    let (services, store) = (Resource::of::<core::Service>(&context), Store::default());
    let (namespaces, backlog) = (Store::default(), Arc::new(Backlog::default()));
    let shared = Shared {
        services: store.clone(),
        namespaces: namespaces.clone(),
        backlog: backlog.clone(),
    };
    let addresses = Addresses::new(&context, settings.clone(), &services, &store, shared);
    let claims = &addresses.claims;
    let vips =
        vips::Controller::new(&context, settings, (&services, &store), backlog, claims.clone());
    let vips = Arc::new(vips);
    let followed = Arc::downgrade(&vips);
    METRICS.follow(context.service(), move || Some(gauges(&*followed.upgrade()?)));

    let slices = Resource::of::<discovery::EndpointSlice>(&context)
        .labels("kubernetes.io/service-name,!service.kubernetes.io/headless");
    let pods = Resource::of::<core::Pod>(&context).metadata_only();
    let (vpcs, subnets) = (kube_ovn(&context, "Vpc"), kube_ovn(&context, "Subnet"));
    let cidrs = Resource::of::<networking::ServiceCIDR>(&context).optional();
    let nodes = Resource::of::<core::Node>(&context);
    let namespace_resource = Resource::of::<core::Namespace>(&context);
    let (node_store, cidr_store, cache) = (Store::default(), Store::default(), &vips.cache);
    let both = (&vips, claims);
    tokio::join!(
        addresses.sync(),
        services.sync(&store, tell(both, |vips, _, change| vips.service_changed(change))),
        slices.sync(&cache.slices, tell(both, |vips, _, change| vips.slice_changed(change))),
        pods.sync(&cache.pods, tell(both, |vips, _, change| vips.pod_changed(change))),
        cidrs.sync(&cidr_store, tell(both, |vips, _, change| vips.service_cidr_changed(change))),
        vpcs.sync(&cache.vpcs, tell(both, |vips, _, _| vips.networks_changed())),
        namespace_resource.sync(&namespaces, tell(both, |_, claims, _| claims.requeue_waiting())),
        subnets.sync(
            &cache.subnets,
            tell(both, |vips, claims, change| {
                let [old, new] = change.both(Subnet::blocks);
                claims.set_in_use(old, new);
                vips.subnet_changed(change);
            })
        ),
        nodes.sync(
            &node_store,
            tell(both, |vips, claims, change| {
                let [old, new] = change.both(Node::blocks);
                claims.set_in_use(old, new);
                vips.node_changed(change);
            })
        ),
    );
    match tokio::select! {
        never = addresses.run() => never,
        never = vips::run(vips, northbound) => never,
    } {}
}

fn kube_ovn<T: cadastre_controller::Lean>(context: &Context, kind: &str) -> Resource<T> {
    let kind = GroupVersionKind::gvk("kubeovn.io", "v1", kind);
    Resource::new(context, ApiResource::from_gvk(&kind)).optional()
}

/// A watch's callback that has both controllers at hand.
fn tell<T>(
    (vips, claims): (&Arc<vips::Controller>, &Claims<Planner>),
    changed: fn(&vips::Controller, &Claims<Planner>, Change<T>),
) -> impl Fn(Change<T>) + use<T> {
    let (vips, claims) = (vips.clone(), claims.clone());
    move |change| changed(&vips, &claims, change)
}

/// In the order that [`METRICS`] takes them.
fn gauges(vips: &vips::Controller) -> [usize; 4] {
    let (tally, services) = (vips.backlog.tally(), vips.cache.services.all());
    let waiting = services.iter().filter(|service| {
        vips.settings.serves(service)
            && service.body.as_ref().is_ok_and(|body| body.ingress().is_empty())
    });
    [tally.wanted, tally.out_of_sync, vips.backlog.is_connected().into(), waiting.count()]
}

struct Shared {
    services: Store<Service>,
    namespaces: Store<Namespace>,
    backlog: Arc<Backlog>,
}

impl Lookups for Shared {
    fn namespace_labels(&self, namespace: &str) -> Option<Labels> {
        let namespace = self.namespaces.get(&Key::cluster(namespace))?;
        Some(namespace.body.as_ref().ok()?.metadata.labels.clone())
    }

    fn shown(&self, service: &Key) -> Vec<IpAddr> {
        self.services
            .get(service)
            .iter()
            .flat_map(|it| &it.body)
            .flat_map(Service::ingress)
            .collect()
    }

    fn exposed(&self, service: &Key) -> Option<BTreeSet<IpAddr>> {
        self.backlog.settled(service).map(|vips| vips.exposed)
    }
}

impl Addressing for Claims<Planner> {
    fn vips_settled(&self, service: &Key) {
        self.requeue([service.clone()]);
    }

    fn has_session(&self) -> bool {
        Claims::has_session(self)
    }
}
