//! What the ledger should have of ServiceCIDRs and ClusterIPs. No repair waits for it.

use std::{convert::Infallible, sync::Arc};

use cadastre_claims::{Controller, Object};
use cadastre_controller::Context;
use cadastre_ledger::{Block, Pool, Time};
use parking_lot::Mutex;

use crate::objects::{Service, ServiceCidr, held_since, ranges_of};

#[derive(Default)]
pub struct Mirror {
    pools: Mutex<Arc<[Pool]>>,
}

impl Mirror {
    pub fn set_pools(&self, context: &Context, cidrs: &[Arc<Object<ServiceCidr>>]) {
        let pools = cidrs.iter().map(|cidr| Pool {
            description: format!("ServiceCIDR {}", cidr.meta.name),
            ..Pool::reserved(context.pool_key(&cidr.meta.name), ranges_of(cidr))
        });
        *self.pools.lock() = pools.filter(|pool| !pool.ranges.is_empty()).collect();
    }
}

impl Controller for Mirror {
    type Owner = Service;
    type Related = ();
    type Write = Infallible;

    fn pools(&self) -> Arc<[Pool]> {
        self.pools.lock().clone()
    }

    fn carried(&self, service: &Service) -> Vec<Block> {
        service.cluster_ips.iter().filter_map(|ip| ip.address).map(Block::from).collect()
    }

    fn carried_since(&self, service: &Object<Service>) -> Option<Time> {
        held_since(service)
    }
}
