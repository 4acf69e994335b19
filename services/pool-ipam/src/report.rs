//! Telling tenants and pools how they stand, each on a queue of its own.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use cadastre_client::Error as LedgerError;
use cadastre_controller::{Finding, Findings, Key, Meta, Mode, Next, Term};
use cadastre_ledger::PoolKey;
use cadastre_pools::{Report, let_go, next_after, protect, publish, usage};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::Patch;
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    catalog::Standing,
    controller::Controller,
    flags::{PoolApi, Tenants},
    plan::{
        Situation, reason,
        status::{Tally, verdicts},
    },
    tenant::{CONDITION, Tenancy, Tenant},
};

/// How often a pool that the allocator refused is offered again.
const REFUSED_POLL: Duration = Duration::from_secs(15);

/// What the allocations' turns have found.
pub struct Reports {
    /// By namespace and pool. An empty list says that all is well.
    found: Mutex<HashMap<String, BTreeMap<String, Vec<Finding>>>>,
    /// The object that each troubled namespace's findings are on.
    told: Mutex<HashMap<String, Key>>,
    findings: Findings,
}

impl Reports {
    pub fn new(term: &Term) -> Self {
        let findings = Findings::new(term, reason::LASTING);
        Self { found: Mutex::default(), told: Mutex::default(), findings }
    }
}

impl Controller {
    /// Notes how an allocation's turn went, for its tenant's turn.
    pub fn record(&self, situation: &Situation, findings: Vec<Finding>) {
        let Key { namespace, name } = &situation.key;
        let is_served = situation.pool.is_some() && situation.tenancy.served().is_some();
        let new = (is_served || !findings.is_empty()).then_some(findings);
        let mut found = self.reports.found.lock();
        let by_pool = found.entry(namespace.clone()).or_default();
        let old = match new.clone() {
            Some(findings) => by_pool.insert(name.clone(), findings),
            None => by_pool.remove(name),
        };
        if by_pool.is_empty() {
            found.remove(namespace);
        }
        if old != new {
            self.tenant_queue.add(namespace.clone());
        }
    }

    /// Gives a namespace's tenant its Events and, for Kubermatic, its condition.
    pub async fn report_tenant(self: Arc<Self>, namespace: String) -> anyhow::Result<Next> {
        let by_pool = self.reports.found.lock().get(&namespace).cloned().unwrap_or_default();
        let is_kubermatic = self.settings.pool_api == PoolApi::Kubermatic;
        let mut findings = Vec::new();
        for (pool, found) in &by_pool {
            for Finding { reason, note } in found {
                let note = format!("IPAMPool {pool}: {note}");
                findings.extend(is_kubermatic.then(|| Finding::new(reason::KUBERMATIC, &note)));
                findings.push(Finding::new(reason, note));
            }
        }
        let is_well = findings.is_empty();
        let object = self.seen.tenant_in(&namespace);
        self.tell(&namespace, object.as_ref().map(|tenant| &tenant.meta), findings);

        let has_condition = is_kubermatic
            && self.settings.tenants == Tenants::Kubermatic
            && self.term.mode() == Mode::Enforce;
        let tenancy = Tenancy::of(&self.settings, &namespace, object.as_deref());
        let Some((object, tenant)) = object.zip(tenancy.served()).filter(|_| has_condition) else {
            return Ok(Next::Done);
        };
        let catalog = self.seen.catalog();
        let mut pools = catalog.offerings.values().filter(|pool| pool.concerns(&tenant.datacenter));
        if is_well && !pools.all(|pool| by_pool.contains_key(&pool.name)) {
            return Ok(Next::Done);
        }
        self.set_condition(&object.meta, tenant, is_well).await
    }

    fn tell(&self, namespace: &str, tenant: Option<&Meta>, findings: Vec<Finding>) {
        let reference = match tenant {
            Some(cluster) if self.settings.tenants == Tenants::Kubermatic => {
                self.tenants.reference(cluster)
            }
            // A Namespace's Events go into it, where its own people can read them.
            _ => ObjectReference {
                api_version: Some("v1".into()),
                kind: Some("Namespace".into()),
                namespace: Some(namespace.into()),
                name: Some(namespace.into()),
                uid: tenant.map(|meta| meta.uid.clone()),
                ..ObjectReference::default()
            },
        };
        let [within, name] =
            [&reference.namespace, &reference.name].map(|it| it.clone().unwrap_or_default());
        let (key, mut told) = (Key::new(within, name), self.reports.told.lock());
        if let Some(before) = told.remove(namespace).filter(|before| *before != key) {
            self.reports.findings.clear(&before);
        }
        if !findings.is_empty() {
            told.insert(namespace.into(), key);
        }
        self.reports.findings.set(reference, findings);
    }

    /// As Kubermatic does: only on a change, and with no reason or message.
    async fn set_condition(
        &self,
        cluster: &Meta,
        tenant: &Tenant,
        is_well: bool,
    ) -> anyhow::Result<Next> {
        let (status, before) = (if is_well { "True" } else { "False" }, tenant.condition.as_ref());
        if before.is_some_and(|before| before.status == status) {
            return Ok(Next::Done);
        }
        let now = format!("{:.0}", jiff::Timestamp::now());
        let condition = json!({
            "status": status,
            "kubermaticVersion": before.map_or("", |before| &before.kubermatic_version),
            "lastHeartbeatTime": now,
            "lastTransitionTime": now,
        });
        let patch = json!({"metadata": {"uid": cluster.uid}, "status": {"conditions": {CONDITION: condition}}});
        next_after(self.tenants.patch(&cluster.key(), Some("status"), &Patch::Merge(patch)).await)
    }

    /// Declares the pools, and keeps one pool's finalizer and status.
    pub async fn report_pool(self: Arc<Self>, name: String) -> anyhow::Result<Next> {
        self.declarations.retry_refused();
        match self.catch_up().await {
            // The next session queues everything, and conditions do not wait for it.
            Ok(()) | Err(LedgerError::NoSession) => {}
            Err(error) => return Err(error.into()),
        }
        let catalog = self.seen.catalog();
        let Some(offering) = catalog.offerings.get(&name) else { return Ok(Next::Done) };
        let manager = self.term.ledger().manager();
        let key = |datacenter: &str| PoolKey::new(datacenter, manager.clone(), name.as_str());
        let refusal = offering.terms().find_map(|(datacenter, _)| {
            let refusal = self.declarations.refusal(&key(datacenter))?;
            Some(format!("datacenter {datacenter:?}: {refusal}"))
        });
        if refusal.is_some() {
            self.pool_queue.add_after(name.clone(), REFUSED_POLL);
        }
        let pool = self.seen.pools.get(&Key::cluster(&name)).filter(|_| self.tends_pools());
        let Some(pool) = pool else { return Ok(Next::Done) };
        match protect(&self.term, &self.pools, &pool).await {
            Ok(false) => {}
            written => return next_after(written),
        }

        // There is usage only in a session, and only then are the claims exact.
        let usage = usage(&self.term).await?;
        let holders = self.holders(&name);
        // Grants go by the catalog, so it is the catalog that must say so.
        let is_going = offering.standing == Standing::Terminating && offering.uid == pool.meta.uid;
        if usage.is_some() && holders == 0 && is_going {
            return next_after(let_go(&self.pools, &pool).await);
        }
        let usage: Option<Vec<_>> = usage.map(|mut all| {
            let of = |(datacenter, _): (&str, _)| {
                let usage = *all.remove(&key(datacenter))?.first()?;
                Some((Some(datacenter.to_owned()), usage))
            };
            offering.terms().filter_map(of).collect()
        });
        let tally = Tally { holders, usage: usage.clone().unwrap_or_default(), refusal };
        let cidrs = offering.terms().flat_map(|(_, terms)| &terms.cidrs);
        let report = Report {
            verdicts: verdicts(&catalog, offering, &tally),
            ranges: cidrs.map(|&cidr| cidr.into()).collect(),
            holders,
            usage,
        };
        next_after(publish(&self.pools, &pool, report).await)
    }

    fn holders(&self, pool: &str) -> usize {
        let (claims, allocations) = (self.term.ledger().claims(), self.seen.allocations.all());
        let claimed = claims.iter().map(|claim| (&*claim.owner.namespace, &*claim.owner.name));
        let carried = allocations.iter().map(|it| (&*it.meta.namespace, &*it.meta.name));
        claimed.chain(carried).filter(|(_, name)| *name == pool).collect::<BTreeSet<_>>().len()
    }
}
