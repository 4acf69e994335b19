//! Giving LoadBalancer Services their addresses: what is observed for it, and one Service's turn.

mod apply;
mod plan;
mod pools;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, net::IpAddr, sync::Arc};

use cadastre_client::{Census, Owners, Use};
use cadastre_controller::{Carried, Change, Key, Next, Object};
use cadastre_ledger::{Adoption, Block, Claim};

use self::{
    apply::Turn,
    plan::{FINALIZER, Situation, Step, plan, requested},
};
pub use self::{plan::reason, pools::PoolBody};
use crate::{controller::Controller, objects::Service};

/// The purpose of a Service's claim.
const PURPOSE: &str = "load-balancer";

/// We claim single addresses, of which the ledger may join a few that are neighbours.
fn addresses_of(claim: &Claim) -> impl Iterator<Item = IpAddr> {
    fn split(block: Block) -> Vec<IpAddr> {
        block.halves().map_or(vec![block.first()], |halves| halves.map(split).concat())
    }
    let small = |block: &Block| block.family().width() - block.prefix_len() <= 8;
    claim.blocks().filter(small).flat_map(split)
}

impl Controller {
    pub fn addresses_may_have_changed(&self, change: &Change<Service>) {
        let new = change.new.and_then(|service| service.body.as_ref().ok());
        let unmanaged = new.map(|service| self.unmanaged(service)).filter(|it| !it.is_empty());
        let before = match unmanaged.clone() {
            Some(addresses) => self.seen.unmanaged.lock().insert(change.key.clone(), addresses),
            None => self.seen.unmanaged.lock().remove(change.key),
        };
        if before != unmanaged {
            self.refresh_pools();
            self.wake_waiting();
        }
        if change.bodies().any(|service| self.concerns_addresses(service))
            || self.has_claims(change.key)
        {
            self.address_queue.add(change.key.clone());
            self.refresh_pools();
        }
    }

    /// The addresses that a Service uses, and neither has from us nor asks us for.
    fn unmanaged(&self, service: &Service) -> BTreeSet<IpAddr> {
        let mut addresses = service.external_ips();
        if self.settings.owns(service) {
            let ours = [service.ingress(), requested(service).unwrap_or_default()].concat();
            addresses.retain(|address| !ours.contains(address));
        } else {
            addresses.extend(service.ingress());
        }
        addresses
    }

    fn concerns_addresses(&self, service: &Service) -> bool {
        self.settings.owns(service)
            || service.condition().is_some()
            || service.metadata.finalizers.iter().any(|finalizer| finalizer == FINALIZER)
    }

    fn has_claims(&self, key: &Key) -> bool {
        !self.term.ledger().claims_of(&self.services.owner(key)).is_empty()
    }

    /// Gives a turn to a Service whose VIPs have settled, as a release or its finalizer may wait for that.
    pub fn vips_settled(&self, key: &Key) {
        let service = self.seen.services.get(key);
        let body = service.as_ref().and_then(|service| service.body.as_ref().ok());
        if body.is_some_and(|body| self.concerns_addresses(body)) || self.has_claims(key) {
            self.address_queue.add(key.clone());
        }
    }

    /// Gives a turn to the Services that lack an address.
    pub fn wake_waiting(&self) {
        let waiting = self.waiting.lock().clone();
        self.address_queue.add_all(waiting);
    }

    pub fn queue_addresses_and_pools(&self) {
        let (claims, services) = (self.term.ledger().claims(), self.seen.services.all());
        let ours = services
            .iter()
            .filter(|it| it.body.as_ref().is_ok_and(|it| self.concerns_addresses(it)));
        self.address_queue.add_all(claims.iter().map(|claim| Key::from(&claim.owner)));
        self.address_queue.add_all(ours.map(|service| service.meta.key()));
        self.pool_queue.add_all(self.seen.pools.keys());
    }

    fn adoption(&self, service: &Object<Service>) -> Option<Adoption> {
        let body = service.body.as_ref().ok().filter(|body| self.settings.owns(body))?;
        let blocks: Vec<Block> = body.ingress().into_iter().map(Block::from).collect();
        (!blocks.is_empty()).then(|| self.services.adoption(&service.meta, PURPOSE, blocks))
    }

    pub fn carried(self: &Arc<Self>) -> Carried<Service> {
        let this = self.clone();
        let read = move |service: &Object<Service>| {
            let nothing = || this.services.adoption(&service.meta, PURPOSE, Vec::new());
            let awaits = service.body.as_ref().map_or(true, |body| this.settings.owns(body));
            Use { carried: this.adoption(service).unwrap_or_else(nothing), awaits, since: None }
        };
        let owners = Owners { unique: true, ..Owners::default() };
        Carried { store: self.seen.services.clone(), owners, read: Box::new(read) }
    }

    /// The pools and all that our Services carry, from consistent lists: what a session starts from.
    pub async fn census(self: Arc<Self>) -> anyhow::Result<Census> {
        let (services, pools) = tokio::try_join!(self.services.list(), self.pools.list())?;
        Ok(Census {
            pools: self.ledger_pools(&pools),
            in_use: services.iter().filter_map(|service| self.adoption(service)).collect(),
        })
    }

    /// Queues the Services on which the ledger, the store and a new list disagree.
    pub async fn sweep(self: Arc<Self>) -> anyhow::Result<()> {
        let claims = self.term.ledger().claims();
        let services = self.services.list().await?;
        let alive: BTreeSet<&str> = services.iter().map(|it| it.meta.uid.as_str()).collect();
        let orphaned = claims.iter().filter(|claim| !alive.contains(claim.key.uid.as_str()));
        let ours = services.iter().filter(|service| self.settings.serves(service));
        self.address_queue.add_all(orphaned.map(|claim| Key::from(&claim.owner)));
        self.address_queue.add_all(ours.map(|service| service.meta.key()));
        self.refresh_pools();
        Ok(())
    }

    fn address_situation(&self, key: &Key) -> Situation {
        // Before looking, so that no change can slip in between unnoticed.
        self.waiting.lock().insert(key.clone());
        let namespace = self.seen.namespaces.get(&Key::cluster(&key.namespace));
        let labels = namespace.as_ref().and_then(|namespace| namespace.body.as_ref().ok());
        Situation {
            service: self.seen.services.get(key),
            claims: self.term.ledger().claims_of(&self.services.owner(key)),
            offers: self.offers(),
            namespace_labels: labels.map(|it| it.metadata.labels.clone()),
            exposed: self.backlog.settled(key).map(|standing| standing.exposed),
            mode: self.term.mode(),
        }
    }

    pub async fn reconcile_addresses(self: Arc<Self>, key: Key) -> anyhow::Result<Next> {
        let mut situation = self.address_situation(&key);
        let mut steps = plan(&self.settings, &situation);
        if steps.iter().any(|step| matches!(step, Step::Release(..))) {
            // VIPs follow the store, so what that shows counts as exposed whatever the live read says.
            let stored =
                situation.service.iter().flat_map(|it| &it.body).flat_map(Service::ingress);
            let stored: Vec<IpAddr> = stored.collect();
            situation.exposed.iter_mut().for_each(|exposed| exposed.extend(&stored));
            situation.service = self.services.get(&key).await?.map(Arc::new);
            steps = plan(&self.settings, &situation);
        }
        if !steps.iter().any(Step::shows_lack) {
            self.waiting.lock().remove(&key);
        }

        let (object, blank) = (situation.service.as_deref(), Service::default());
        let mut turn = Turn {
            this: &self,
            key: &key,
            meta: object.map(|object| object.meta.clone()).unwrap_or_default(),
            service: object.and_then(|object| object.body.as_ref().ok()).unwrap_or(&blank),
            problem: None,
        };
        let next = turn.apply(steps).await;
        match object {
            Some(object) => {
                let findings = turn.problem.into_iter().collect();
                self.address_findings.set(self.services.reference(&object.meta), findings);
            }
            None => self.address_findings.clear(&key),
        }
        // A deletion that waits for us must not depend on being woken.
        let is_held = object.is_some_and(|it| it.meta.is_terminating())
            && turn.service.metadata.finalizers.iter().any(|it| it == FINALIZER);
        match next {
            Ok(Next::Done) if is_held => Ok(Next::After(apply::LEDGER_POLL)),
            next => next,
        }
    }
}
