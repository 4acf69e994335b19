//! The watches, and whom each change concerns.

use std::{
    collections::{BTreeSet, HashMap},
    net::IpAddr,
    sync::Arc,
};

use cadastre_controller::{BlockIndex, Change, Index, Key, Lean, Object, Resource, Store};
use cadastre_ledger::Block;
use k8s_openapi::api::{
    core::v1 as core, discovery::v1 as discovery, networking::v1 as networking,
};
use kube::api::{ApiResource, GroupVersionKind};
use parking_lot::Mutex;

use crate::{
    addresses::PoolBody,
    controller::Controller,
    objects::{Namespace, Node, Pod, Service, ServiceCidr, Slice, Subnet, Vpc},
    vips::Networks,
};

/// What the watches have shown.
pub struct Seen {
    pub services: Store<Service>,
    pub slices: Store<Slice>,
    pub pods: Store<Pod>,
    pub vpcs: Store<Vpc>,
    pub subnets: Store<Subnet>,
    pub pools: Store<PoolBody>,
    pub namespaces: Store<Namespace>,
    pub services_by_address: Index<Service, IpAddr>,
    services_by_outer_address: BlockIndex<Service>,
    pub slices_by_service: Index<Slice, Key>,
    slices_by_pod: Index<Slice, Key>,
    pub nodes_by_block: BlockIndex<Node>,
    pub subnets_by_block: BlockIndex<Subnet>,
    pub service_cidrs_by_block: BlockIndex<ServiceCidr>,
    /// Made from `vpcs` and `subnets` when it is next needed.
    pub networks: Mutex<Option<Arc<Networks>>>,
    /// The addresses that Services use without having them from us, and that no pool may hand out.
    pub unmanaged: Mutex<HashMap<Key, BTreeSet<IpAddr>>>,
    /// Addresses that the ledger gave a Service while another uses them, each with who was given it.
    /// The ledger would give the same again, so they are left out of the pools while that one waits.
    pub shunned: Mutex<HashMap<IpAddr, Key>>,
}

fn read<T, V>(object: &Object<T>, values: impl Fn(&T) -> Vec<V>) -> Vec<V> {
    object.body.as_ref().map(values).unwrap_or_default()
}

impl Default for Seen {
    fn default() -> Self {
        let outer = |it: &Object<Service>| {
            read(it, |it| {
                it.ingress().into_iter().chain(it.external_ips()).map(Block::from).collect()
            })
        };
        let pods = |it: &Object<Slice>| {
            read(it, |slice| slice.endpoints.iter().filter_map(|it| it.pod.clone()).collect())
        };
        Self {
            services: Store::default(),
            slices: Store::default(),
            pods: Store::default(),
            vpcs: Store::default(),
            subnets: Store::default(),
            pools: Store::default(),
            namespaces: Store::default(),
            services_by_address: Index::new(|it| {
                read(it, |service: &Service| service.addresses().into_keys().collect())
            }),
            services_by_outer_address: BlockIndex::new(outer),
            slices_by_service: Index::new(|it| {
                read(it, |slice: &Slice| vec![slice.service.clone()])
            }),
            slices_by_pod: Index::new(pods),
            nodes_by_block: BlockIndex::new(|it| read(it, Node::blocks)),
            subnets_by_block: BlockIndex::new(|it| read(it, Subnet::blocks)),
            service_cidrs_by_block: BlockIndex::new(|it| read(it, ServiceCidr::blocks)),
            networks: Mutex::default(),
            unmanaged: Mutex::default(),
            shunned: Mutex::default(),
        }
    }
}

impl Seen {
    /// The Services that have an external IP or a load balancer address in `blocks`.
    pub fn services_within(&self, blocks: impl IntoIterator<Item = Block>) -> BTreeSet<Key> {
        self.services_by_outer_address.overlapping(blocks)
    }
}

fn kube_ovn(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("kubeovn.io", "v1", kind))
}

impl Controller {
    /// Starts every watch, and waits until each has listed.
    pub async fn watch(self: &Arc<Self>) {
        let (term, seen) = (&self.term, &self.seen);
        let slices = Resource::of::<discovery::EndpointSlice>(term)
            .labels("kubernetes.io/service-name,!service.kubernetes.io/headless");
        let pods = Resource::of::<core::Pod>(term).metadata_only();
        let [vpcs, subnets] = ["Vpc", "Subnet"].map(kube_ovn);
        let service_cidrs = Resource::of::<networking::ServiceCIDR>(term).optional();
        let (node_store, cidr_store) = (Store::default(), Store::default());
        tokio::join!(
            self.follow(self.services.clone(), &seen.services, Self::service_changed),
            self.follow(slices, &seen.slices, Self::slice_changed),
            self.follow(pods, &seen.pods, Self::pod_changed),
            self.follow(self.pools.clone(), &seen.pools, Self::pool_changed),
            self.follow(Resource::of::<core::Namespace>(term), &seen.namespaces, |this, _| {
                this.wake_waiting();
            }),
            self.follow(Resource::new(term, vpcs).optional(), &seen.vpcs, |this, _| {
                this.networks_changed();
            }),
            self.follow(Resource::new(term, subnets).optional(), &seen.subnets, |this, change| {
                this.seen.subnets_by_block.update(&change);
                this.networks_changed();
            }),
            self.follow(Resource::of::<core::Node>(term), &node_store, |this, change| {
                this.seen.nodes_by_block.update(&change);
                this.backlog.add(this.seen.services_within(change.bodies().flat_map(Node::blocks)));
            }),
            self.follow(service_cidrs, &cidr_store, |this, change| {
                this.seen.service_cidrs_by_block.update(&change);
                this.backlog.add_everything();
            }),
        );
    }

    async fn follow<T: Lean>(
        self: &Arc<Self>,
        resource: Resource<T>,
        store: &Store<T>,
        on_change: fn(&Self, Change<T>),
    ) {
        let this = self.clone();
        resource.watch(store, move |change| on_change(&this, change));
        store.synced().await;
    }

    fn service_changed(&self, change: Change<Service>) {
        let seen = &self.seen;
        seen.services_by_address.update(&change);
        seen.services_by_outer_address.update(&change);
        self.backlog.add([change.key.clone()]);
        // A contest begins and ends for all who are in it.
        for address in change.bodies().flat_map(|service| service.addresses().into_keys()) {
            self.backlog.add(seen.services_by_address.get(&address));
        }
        self.vetting_queue.add_all(change.bodies().flat_map(Service::external_ips));
        self.addresses_may_have_changed(&change);
    }

    fn slice_changed(&self, change: Change<Slice>) {
        self.seen.slices_by_service.update(&change);
        self.seen.slices_by_pod.update(&change);
        self.backlog.add(change.bodies().map(|slice| slice.service.clone()));
    }

    fn pod_changed(&self, change: Change<Pod>) {
        let slices = self.seen.slices_by_pod.get(change.key);
        for slice in slices.iter().filter_map(|key| self.seen.slices.get(key)) {
            self.backlog.add(slice.body.iter().map(|slice| slice.service.clone()));
        }
    }

    fn networks_changed(&self) {
        *self.seen.networks.lock() = None;
        self.backlog.add_everything();
    }
}
