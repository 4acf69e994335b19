//! Gathering what is known about one Service, from the stores and from the ledger.

use std::{net::IpAddr, sync::Arc, time::Duration};

use cadastre_controller::{Key, Next};
use cadastre_ledger::Block;
use tokio::time::timeout;

use super::plan::{Networks, Situation, Title, networks};
use crate::{controller::Controller, objects::Role};

/// The ledger is not watched, since it may be vast and external IPs are few.
const VETTING_PERIOD: Duration = Duration::from_secs(30);
/// How long a new external IP waits for an allocator that seems to be up, and for one that does not.
const VETTING_PATIENCE: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(2)];

impl Controller {
    pub(super) fn networks(&self) -> Arc<Networks> {
        let seen = &self.seen;
        let make = || Arc::new(networks(&self.settings, &seen.vpcs.all(), &seen.subnets.all()));
        seen.networks.lock().get_or_insert_with(make).clone()
    }

    pub(super) fn situation(&self, key: &Key) -> Situation {
        let seen = &self.seen;
        let slices = seen.slices_by_service.get(key);
        let mut situation = Situation {
            service: seen.services.get(key),
            slices: slices.iter().filter_map(|key| seen.slices.get(key)).collect(),
            networks: self.networks(),
            ..Situation::default()
        };
        let endpoints =
            situation.slices.iter().flat_map(|it| &it.body).flat_map(|it| &it.endpoints);
        for pod in endpoints.filter_map(|endpoint| endpoint.pod.as_ref()) {
            let vpc = || Some(seen.pods.get(pod)?.body.as_ref().ok()?.vpc()?.to_owned());
            situation.pod_vpcs.extend(vpc().map(|vpc| (pod.clone(), vpc)));
        }
        let service = situation.service.iter().flat_map(|service| &service.body);
        for (address, role) in service.flat_map(|service| service.addresses()) {
            let others = seen.services_by_address.get(&address).into_iter().filter(|it| it != key);
            situation.rivals.extend(others.filter_map(|other| seen.services.get(&other)));
            if role == Role::ExternalIp {
                situation.titles.insert(address, self.title(address));
            }
        }
        situation
    }

    fn title(&self, address: IpAddr) -> Title {
        let (seen, at) = (&self.seen, [Block::from(address)]);
        let owners = [
            ("ServiceCIDR", seen.service_cidrs_by_block.overlapping(at)),
            ("Node", seen.nodes_by_block.overlapping(at)),
            ("Subnet", seen.subnets_by_block.overlapping(at)),
        ];
        let owner =
            owners.iter().find_map(|(kind, keys)| Some(format!("{kind} {}", keys.first()?)));
        match (owner, self.vetted.lock().get(&address)) {
            (Some(owner), _) => Title::InCluster(owner),
            (None, Some(Some(holder))) => Title::InLedger(holder.clone()),
            (None, Some(None)) => Title::Clear,
            (None, None) => Title::Unknown,
        }
    }

    /// Asks the ledger who else has an external IP. Without an answer, the last one stands.
    pub async fn vet(self: Arc<Self>, address: IpAddr) -> anyhow::Result<Next> {
        let users = self.seen.services_by_address.get(&address);
        if users.is_empty() {
            self.vetted.lock().remove(&address);
            return Ok(Next::Done);
        }
        let ledger = self.term.ledger();
        let patience = VETTING_PATIENCE[usize::from(!ledger.state().borrow().open)];
        let lookup = ledger.client().lookup(&self.term.flags().space, address.into(), None);
        let holder = timeout(patience, lookup).await.ok().and_then(Result::ok).map(|answer| {
            let path = answer.paths.into_iter().next()?;
            let claim = path.claims.iter().find(|it| it.key.manager != *ledger.manager());
            let pool = path.pools.iter().find(|it| {
                it.key.manager != *ledger.manager()
                    && !it.reserved
                    && it.addresses().contains(Block::from(address))
            });
            claim.map(ToString::to_string).or(pool.map(|pool| format!("pool {}", pool.key)))
        });
        let before = self.vetted.lock().get(&address).cloned();
        let now = holder.or(before.clone()).flatten();
        if before.as_ref() != Some(&now) {
            self.vetted.lock().insert(address, now);
            self.backlog.add(self.seen.services_by_address.get(&address));
        }
        Ok(Next::After(VETTING_PERIOD))
    }
}
