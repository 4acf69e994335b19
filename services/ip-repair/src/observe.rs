//! Watching Services, IPAddresses and ServiceCIDRs, and gathering what is known about one address.

use std::{
    collections::HashSet,
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use cadastre_controller::{ApiError, Change, Index, Key};
use futures::future::try_join_all;
use tokio::time::sleep;

use crate::{
    cache::Cache,
    controller::{Controller, POOLS},
    objects::{
        IpAddress, Service, ServiceCidr, addresses_of, blocks_of, parent_of, ranges_of, record_key,
    },
    plan::Situation,
    ranges::Ranges,
};

/// When an update takes an address from a Service, the API server deletes the IPAddress first and
/// stores the Service next. That write gets this many times as long as our own read took, within
/// bounds that allow for a slow disk and still keep a repair prompt.
const SETTLE_READS: u32 = 4;
const SHORTEST_SETTLE: Duration = Duration::from_millis(20);
const LONGEST_SETTLE: Duration = Duration::from_millis(500);

/// The IPAddresses that name each Service.
type Children = Index<IpAddress, Key>;

impl Controller {
    /// Starts the watches, and waits for their first lists.
    pub async fn watch(self: &Arc<Self>) {
        let children = Children::new(|record| parent_of(record).into_iter().cloned().collect());
        let (it, index) = (self.clone(), children.clone());
        self.services.watch(&self.cache.services, move |change| it.service_changed(change, &index));
        let it = self.clone();
        self.records.watch(&self.cache.records, move |change| it.record_changed(change, &children));
        let it = self.clone();
        self.cidrs.watch(&self.cache.cidrs, move |change| it.cidr_changed(change));
        let Cache { services, records, cidrs, .. } = &self.cache;
        tokio::join!(services.synced(), records.synced(), cidrs.synced());
    }

    fn service_changed(&self, change: Change<Service>, children: &Children) {
        self.cache.by_address.update(&change);
        let versions = || change.old.into_iter().chain(change.new);
        self.repair_queue.add_all(versions().flat_map(addresses_of));
        self.repair_queue.add_all(children.get(change.key).iter().filter_map(address_of));
        self.finding_queue.add(change.key.clone());
        // A duplicate begins and ends for all its holders.
        self.finding_queue
            .add_all(self.cache.by_address.overlapping(versions().flat_map(blocks_of)));
    }

    fn record_changed(&self, change: Change<IpAddress>, children: &Children) {
        children.update(&change);
        let Some(address) = address_of(change.key) else { return };
        self.repair_queue.add(address);
        let holders = self.cache.by_address.overlapping([address.into()]);
        if holders.len() > 1 {
            self.finding_queue.add_all(holders);
        }
    }

    fn cidr_changed(&self, change: Change<ServiceCidr>) {
        let [old, new] = [change.old, change.new]
            .map(|cidr| cidr.into_iter().flat_map(ranges_of).collect::<Vec<_>>());
        let was_idle = {
            let mut ranges = self.cache.ranges.write();
            let was_idle = ranges.is_empty();
            ranges.add(new.iter().copied());
            ranges.remove(old.iter().copied());
            was_idle
        };
        self.cache.ranges_changed.notify_one();
        self.pool_queue.add(POOLS);
        let concerned = if was_idle {
            self.repair_queue.add_all(self.cache.records.keys().iter().filter_map(address_of));
            self.cache.services.keys().into_iter().collect()
        } else {
            self.cache.by_address.overlapping(old.into_iter().chain(new))
        };
        for service in concerned.iter().filter_map(|key| self.cache.services.get(key)) {
            self.repair_queue.add_all(addresses_of(&service));
        }
        self.finding_queue.add_all(concerned);
    }

    /// What the API server says about `address` now. The IPAddress is read first: a deleted Service
    /// goes before its IPAddress does, so in this order it is never seen without one.
    pub async fn read(&self, address: IpAddr) -> Result<Situation, ApiError> {
        let began = Instant::now();
        let record = self.records.get(&record_key(address)).await?.map(Arc::new);
        if record.is_none() {
            sleep((began.elapsed() * SETTLE_READS).clamp(SHORTEST_SETTLE, LONGEST_SETTLE)).await;
        }
        let mut keys = self.cache.concerned(address, record.as_deref());
        keys.extend(self.cache.unprotected.lock().get(&address).cloned());
        let services = try_join_all(keys.iter().map(|key| self.services.get(key))).await?;
        let services = services.into_iter().flatten().map(Arc::new).collect();
        Ok(Situation {
            address,
            in_range: self.cache.ranges.read().admit(address),
            record,
            services,
        })
    }

    /// The ranges as the API server has them now.
    pub async fn read_ranges(&self) -> Result<Ranges, ApiError> {
        let mut ranges = Ranges::default();
        ranges.add(self.cidrs.list().await?.iter().flat_map(ranges_of));
        Ok(ranges)
    }

    /// Queues what new lists show to be unprotected, or to differ from the ledger.
    pub async fn sweep(self: Arc<Self>) -> anyhow::Result<()> {
        self.throttle.lock().tidy(Instant::now());
        let services = self.claims.clone().sweep().await?;
        let records = self.records.list().await?;
        let protected: HashSet<IpAddr> =
            records.iter().filter_map(|record| record.meta.name.parse().ok()).collect();
        for service in services.iter() {
            for address in addresses_of(service).filter(|address| !protected.contains(address)) {
                self.cache.unprotected.lock().insert(address, service.meta.key());
                self.repair_queue.add(address);
            }
        }
        Ok(())
    }
}

/// The address of the IPAddress at `key`. The API server allows only canonical names.
fn address_of(key: &Key) -> Option<IpAddr> {
    key.name.parse().ok()
}
