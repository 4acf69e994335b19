//! What ip-repair keeps of the cluster.

use std::{
    collections::{BTreeSet, HashMap},
    net::IpAddr,
};

use cadastre_controller::{BlockIndex, Key, Object, Store};
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use crate::{
    objects::{IpAddress, Service, ServiceCidr, blocks_of, parent_of, record_key},
    plan::Situation,
    ranges::Ranges,
};

/// What the watches have shown.
pub struct Cache {
    pub services: Store<Service>,
    pub records: Store<IpAddress>,
    pub cidrs: Store<ServiceCidr>,
    pub ranges: RwLock<Ranges>,
    pub ranges_changed: Notify,
    pub by_address: BlockIndex<Service>,
    /// Addresses that a sweep found unprotected, with their Services, whatever the stores say.
    pub unprotected: Mutex<HashMap<IpAddr, Key>>,
}

impl Cache {
    pub fn new() -> Self {
        let (services, records, cidrs, ranges, ranges_changed, unprotected) = Default::default();
        let by_address = BlockIndex::new(blocks_of);
        Self { services, records, cidrs, ranges, ranges_changed, by_address, unprotected }
    }

    /// Resolves once there is a ServiceCIDR.
    pub async fn any_range(&self) {
        while self.ranges.read().is_empty() {
            self.ranges_changed.notified().await;
        }
    }

    /// What the stores say about `address`. It is enough to find nothing wrong, never to write.
    pub fn recall(&self, address: IpAddr) -> Situation {
        let record = self.records.get(&record_key(address));
        let keys = self.concerned(address, record.as_deref());
        let services = keys.iter().filter_map(|key| self.services.get(key)).collect();
        Situation { address, in_range: self.ranges.read().admit(address), record, services }
    }

    /// The Services that were seen with `address`, and the parent of its IPAddress.
    pub fn concerned(&self, address: IpAddr, record: Option<&Object<IpAddress>>) -> BTreeSet<Key> {
        let mut keys = self.by_address.overlapping([address.into()]);
        keys.extend(record.and_then(parent_of).cloned());
        keys
    }
}
