//! What is wrong with which object at present.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use cadastre_claims::{Controller, Report};
use cadastre_runtime::{ScrapeHook, metrics};
use k8s_openapi::api::core::v1::ObjectReference;
use parking_lot::Mutex;
use prometheus::IntGaugeVec;

use crate::{Context, Events, Finding, Key, Lean, Resource};

static FINDINGS: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    metrics::gauge(
        "cadastre_findings",
        "Objects that have a problem now, by its Event's reason.",
        &["controller", "reason"],
    )
});

type Open = HashMap<Key, (ObjectReference, Vec<Finding>)>;

/// The findings on one kind of object. Each gets a Warning Event when it appears, which is renewed, and counts in
/// `cadastre_findings` until it goes.
pub struct Findings {
    controller: &'static str,
    reasons: &'static [&'static str],
    events: Events,
    open: Arc<Mutex<Open>>,
    _gauges: ScrapeHook,
}

impl Findings {
    /// No findings yet. `reasons` are those that get a gauge; no two `Findings` may share one.
    pub fn new(context: &Context, reasons: &'static [&'static str]) -> Self {
        let controller = context.service().name();
        let open = Arc::<Mutex<Open>>::default();
        let counted = open.clone();
        let gauges = context.service().health().before_scrape(move || {
            let open = counted.lock();
            for reason in reasons {
                let objects = open
                    .values()
                    .filter(|(_, findings)| findings.iter().any(|f| f.reason == *reason));
                FINDINGS.with_label_values(&[controller, reason]).set(objects.count() as i64);
            }
        });
        Self { controller, reasons, events: context.events().clone(), open, _gauges: gauges }
    }

    /// States all that is wrong with an object now, which may be nothing.
    pub fn set(&self, object: ObjectReference, findings: Vec<Finding>) {
        let key = Key::new(
            object.namespace.clone().unwrap_or_default(),
            object.name.clone().unwrap_or_default(),
        );
        let mut open = self.open.lock();
        if let Some((before, found)) = open.remove(&key) {
            for ended in
                found.iter().filter(|finding| before != object || !findings.contains(finding))
            {
                self.events.forget(&before, ended.reason, &ended.note);
            }
        }
        for finding in &findings {
            self.events.keep_warning(&object, finding.reason, &finding.note);
        }
        if !findings.is_empty() {
            open.insert(key, (object, findings));
        }
    }

    /// Takes in what a turn of the claims engine has found.
    pub fn report<C: Controller<Owner: Lean>>(&self, owners: &Resource<C::Owner>, turn: Report<C>) {
        match (turn.owner, turn.findings) {
            (None, _) => self.clear(&turn.key),
            (Some(owner), Some(findings)) => self.set(owners.reference(&owner.meta), findings),
            (Some(_), None) => {}
        }
    }

    /// Drops the findings of an object that is gone.
    pub fn clear(&self, key: &Key) {
        if let Some((object, findings)) = self.open.lock().remove(key) {
            findings
                .iter()
                .for_each(|finding| self.events.forget(&object, finding.reason, &finding.note));
        }
    }

    /// The objects that have a finding with this reason, to look at again when its cause may have gone.
    pub fn keys_with(&self, reason: &str) -> Vec<Key> {
        let open = self.open.lock();
        let with = open
            .iter()
            .filter(|(_, (_, findings))| findings.iter().any(|finding| finding.reason == reason));
        with.map(|(key, _)| key.clone()).collect()
    }
}

impl Drop for Findings {
    /// The next leader reports them now.
    fn drop(&mut self) {
        let keys: Vec<Key> = self.open.lock().keys().cloned().collect();
        keys.iter().for_each(|key| self.clear(key));
        for reason in self.reasons {
            FINDINGS.remove_label_values(&[self.controller, reason]).ok();
        }
    }
}
