//! Keeping ServiceCIDRs and ClusterIPs in the ledger. No repair waits for anything here.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use cadastre_client::{Census, Error as LedgerError, Owners, Use};
use cadastre_controller::{Carried, Key, Next, Object};
use cadastre_ledger::{Claim, Pool};

use crate::{
    controller::{Controller, POOLS},
    objects::{Service, ServiceCidr, blocks_of, held_since, ranges_of},
    plan::claims::{Entries, entries},
};

/// The purpose of a Service's claim.
const PURPOSE: &str = "cluster-ip";

impl Controller {
    /// Keeps a session open, and looks at everything again whenever there is a new one.
    pub fn open_session(self: &Arc<Self>) {
        let (it, opened) = (self.clone(), self.clone());
        let services = self.services.clone();
        let read = move |service: &Object<Service>| Use {
            carried: services.adoption(&service.meta, PURPOSE, blocks_of(service)),
            awaits: service.body.is_err(),
            since: held_since(service),
        };
        let owners = Owners { unique: true, ..Owners::default() };
        self.term.keep_record(
            Carried { store: self.seen.services.clone(), owners, read: Box::new(read) },
            move || it.clone().census(),
            move || {
                let claims = opened.term.ledger().claims();
                opened.pool_queue.add(POOLS);
                opened.claim_queue.add_all(claims.iter().map(|claim| Key::from(&claim.owner)));
                opened.claim_queue.add_all(opened.seen.services.keys());
            },
        );
    }

    async fn census(self: Arc<Self>) -> anyhow::Result<Census> {
        let (services, cidrs) = tokio::try_join!(self.services.list(), self.cidrs.list())?;
        let mut in_use: Vec<_> = services
            .iter()
            .map(|service| self.services.adoption(&service.meta, PURPOSE, blocks_of(service)))
            .collect();
        in_use.retain(|adoption| !adoption.blocks.is_empty());
        Ok(Census { pools: cidrs.iter().filter_map(|cidr| self.pool(cidr)).collect(), in_use })
    }

    fn pool(&self, cidr: &Object<ServiceCidr>) -> Option<Pool> {
        let pool = Pool::reserved(self.term.pool_key(&cidr.meta.name), ranges_of(cidr));
        let description = format!("ServiceCIDR {}", cidr.meta.name);
        (!pool.ranges.is_empty()).then_some(Pool { description, ..pool })
    }

    pub async fn mirror_pools(self: Arc<Self>) -> anyhow::Result<Next> {
        let pools = self.seen.cidrs.all().iter().filter_map(|cidr| self.pool(cidr)).collect();
        let refused = self.term.ledger().declare_pools(pools).await.map(|mut all| all.pop());
        finish(refused.and_then(|last| last.map_or(Ok(()), |(_, refusal)| Err(refusal.into()))))
    }

    /// Mirrors one Service name. Only a live read can show that a claim has outlived its use.
    pub async fn mirror_claims(self: Arc<Self>, key: Key) -> anyhow::Result<Next> {
        if !self.term.ledger().state().borrow().open {
            return Ok(Next::Done);
        }
        let claims = self.term.ledger().claims_of(&self.services.owner(&key));
        let mut changes = entries(self.seen.services.get(&key).as_deref(), &claims);
        if self.doubted_claims.lock().contains(&key) || !changes.releases.is_empty() {
            changes = entries(self.services.get(&key).await?.as_ref(), &claims);
            self.doubted_claims.lock().remove(&key);
        }
        finish(self.enter(changes).await)
    }

    async fn enter(&self, changes: Entries) -> Result<(), LedgerError> {
        for (claim, blocks) in changes.releases {
            self.term.ledger().release(claim, blocks).await?;
        }
        if let Some((service, blocks)) = changes.adoption {
            self.term.ledger().adopt(self.services.adoption(&service, PURPOSE, blocks)).await?;
        }
        Ok(())
    }

    /// Queues, for a live read, the names on which `claims` and a later list of `services` disagree.
    pub fn doubt_claims(&self, claims: &[Arc<Claim>], services: &[Object<Service>]) {
        if !self.term.ledger().state().borrow().open {
            return;
        }
        let mut by_name = HashMap::<Key, Vec<Arc<Claim>>>::new();
        for claim in claims {
            by_name.entry(Key::from(&claim.owner)).or_default().push(claim.clone());
        }
        let mut doubted = HashSet::new();
        for service in services {
            let key = service.meta.key();
            let claims = by_name.remove(&key).unwrap_or_default();
            if entries(Some(service), &claims) != Entries::default() {
                doubted.insert(key);
            }
        }
        doubted.extend(by_name.into_keys());
        self.doubted_claims.lock().extend(doubted.iter().cloned());
        self.claim_queue.add_all(doubted);
    }
}

fn finish(outcome: Result<(), LedgerError>) -> anyhow::Result<Next> {
    match outcome {
        // The next session queues everything.
        Ok(()) | Err(LedgerError::NoSession) => Ok(Next::Done),
        Err(error) => Err(error.into()),
    }
}
