//! Plans, followed to their end against a real ledger and make-believe objects.

mod cases;
mod walks;

use std::collections::BTreeMap;

use cadastre_ledger::{Adoption, Allocation, ClaimKey, Ledger, Owner, Retention, Time};
use serde_json::{Value, json};

use super::*;
use crate::{catalog::Catalog, flags};

struct World {
    settings: Settings,
    mode: Mode,
    doubt: Option<Duration>,
    ledger: Ledger,
    catalog: Catalog,
    /// By namespace.
    tenants: BTreeMap<String, Tenancy>,
    allocations: BTreeMap<Key, Value>,
    /// The reasons that each last had, and any refusal by the ledger.
    troubles: BTreeMap<Key, Vec<String>>,
}

fn decode<T: cadastre_controller::Lean>(json: &Value) -> Object<T> {
    Object::decode(&json.to_string()).unwrap()
}

fn range(cidr: &str, size: u64, excluded: &[&str]) -> Value {
    json!({"type": "range", "poolCidr": cidr, "allocationRange": size, "excludeRanges": excluded})
}

fn prefix(cidr: &str, size: u8, excluded: &[&str]) -> Value {
    json!({"type": "prefix", "poolCidr": cidr, "allocationPrefix": size, "excludePrefixes": excluded})
}

fn claim_key(key: &Key) -> ClaimKey {
    ClaimKey::new("m", key.namespace.as_str(), key.name.as_str())
}

impl World {
    fn new() -> Self {
        Self {
            settings: flags::tests::resolve("").unwrap().0,
            mode: Mode::Enforce,
            doubt: None,
            ledger: Ledger::new(Retention::default(), Time(0)),
            catalog: Catalog::default(),
            tenants: BTreeMap::new(),
            allocations: BTreeMap::new(),
            troubles: BTreeMap::new(),
        }
    }

    /// The pool `p`, with settings for the datacenter `x`.
    fn pool(&mut self, settings: Value) -> &mut Self {
        self.named_pool("p", json!({"datacenters": {"x": settings}}))
    }

    fn named_pool(&mut self, name: &str, spec: Value) -> &mut Self {
        self.pool_object(json!({"metadata": {"name": name, "uid": name}, "spec": spec}))
    }

    fn pool_object(&mut self, object: Value) -> &mut Self {
        let offering = Offering::read(&decode(&object), false);
        let mut offerings = self.catalog.offerings.clone();
        offerings.insert(offering.name.clone(), offering.into());
        self.catalog = Catalog::new(&"m".into(), offerings);
        self.ledger.replace_pools("m", &self.catalog.pools).unwrap();
        self
    }

    fn tenant(&mut self, name: &str, datacenter: &str) -> &mut Self {
        let labels = json!({cadastre_crds::DATACENTER_LABEL: datacenter});
        let object = decode(&json!({"metadata": {"name": name, "labels": labels}}));
        self.tenancy(name, Tenancy::of(&self.settings, name, Some(&object)))
    }

    fn tenancy(&mut self, name: &str, tenancy: Tenancy) -> &mut Self {
        self.tenants.insert(name.into(), tenancy);
        self
    }

    /// Someone else writes an allocation of `p` in `x`: a CIDR, or runs separated by spaces.
    fn written(&mut self, namespace: &str, text: &str) -> &mut Self {
        let spec = match text.contains('/') {
            true => json!({"type": "prefix", "dc": "x", "cidr": text}),
            false => {
                json!({"type": "range", "dc": "x", "addresses": Vec::from_iter(text.split(' '))})
            }
        };
        let metadata = json!({"namespace": namespace, "name": "p", "uid": namespace});
        self.allocations
            .insert(Key::new(namespace, "p"), json!({"metadata": metadata, "spec": spec}));
        self
    }

    fn delete(&mut self, namespace: &str) -> &mut Self {
        self.allocations.remove(&Key::new(namespace, "p"));
        self
    }

    /// What a namespace has from `p`, and then its troubles.
    fn of(&self, namespace: &str) -> String {
        let key = Key::new(namespace, "p");
        let spec = self.allocations.get(&key).map(|it| decode::<Slice>(it).body.unwrap().spec);
        let texts = spec.into_iter().flat_map(|spec| {
            spec.cidr.map(|it| it.0).into_iter().chain(spec.addresses.into_iter().map(|it| it.0))
        });
        let troubles = self.troubles.get(&key).into_iter().flatten().cloned();
        texts.chain(troubles).collect::<Vec<_>>().join(" ")
    }

    fn situation(&self, key: &Key) -> Situation {
        let mut situation = Situation {
            key: key.clone(),
            pool: self.catalog.offerings.get(&key.name).cloned(),
            tenancy: self.tenants.get(&key.namespace).cloned().unwrap_or(Tenancy::Gone),
            allocation: self.allocations.get(key).map(|it| Arc::new(decode(it))),
            claim: self.ledger.claim(&claim_key(key)).cloned(),
            rivals: Vec::new(),
            doubt: self.doubt,
            mode: self.mode,
        };
        let own = situation.slice().map(|slice| (slice.spec.dc.clone(), slice.addresses.clone()));
        let claimed = situation.claim.as_ref().map(|it| (it.space.to_string(), it.addresses()));
        if let Some((datacenter, addresses)) = own.or(claimed) {
            let others = self.ledger.claims().filter(|claim| {
                claim.space == datacenter && claim.blocks().any(|block| addresses.overlaps(block))
            });
            let others = others.map(|claim| Key::from(&claim.owner)).filter(|other| other != key);
            let others = others.filter_map(|other| self.allocations.get(&other));
            situation.rivals = others.map(|it| Arc::new(decode(it))).collect();
        }
        situation
    }

    /// Adopts, as a session does, and then gives all a turn until none changes anything.
    fn settle(&mut self) -> &mut Self {
        let keys: Vec<Key> = self.allocations.keys().cloned().collect();
        keys.iter().for_each(|key| self.adopt(key));
        for _ in 0..10 {
            let pools = || self.catalog.offerings.keys();
            let all =
                self.tenants.keys().flat_map(|it| pools().map(move |pool| Key::new(it, pool)));
            let keys: std::collections::BTreeSet<Key> = all
                .chain(self.allocations.keys().cloned())
                .chain(self.ledger.claims().map(|claim| Key::from(&claim.owner)))
                .collect();
            if keys.iter().filter(|key| self.turn(key)).count() == 0 {
                return self;
            }
        }
        panic!("it never comes to rest");
    }

    fn adopt(&mut self, key: &Key) {
        let slice: Slice = decode(&self.allocations[key]).body.unwrap();
        let (space, blocks) = (slice.spec.dc.into(), slice.addresses.blocks().collect());
        let owner = Owner::new("", key.namespace.as_str(), key.name.as_str());
        self.ledger.adopt(&Adoption { key: claim_key(key), space, owner, blocks }).ok();
    }

    /// Says whether it did anything.
    fn turn(&mut self, key: &Key) -> bool {
        let Plan { steps, findings } = plan(&self.settings, &self.situation(key));
        self.troubles.insert(key.clone(), findings.iter().map(|it| it.reason.into()).collect());
        steps.into_iter().filter(|step| self.take(key, step.clone())).count() > 0
    }

    fn take(&mut self, key: &Key, step: Step) -> bool {
        let mark = |object: &mut Value, Marks { owners, tenant }| {
            object["metadata"]["ownerReferences"] = json!(owners);
            object["metadata"]["annotations"] =
                json!({crate::allocation::TENANT_ANNOTATION: tenant});
        };
        match step {
            Step::Adopt => self.adopt(key),
            Step::Release(blocks) | Step::Withdraw(_, blocks) => {
                self.ledger.release(&claim_key(key), &blocks).unwrap();
            }
            Step::Grant { datacenter, want } => {
                if !self.claim(key, &datacenter, want) {
                    return false;
                }
                let now = self.situation(key);
                let metadata = json!({"namespace": key.namespace, "name": key.name});
                let object =
                    self.allocations.entry(key.clone()).or_insert(json!({"metadata": metadata}));
                object["spec"] = json!(publishable(&now).expect("a grant can be published"));
                mark(object, marks(&self.settings, &now).unwrap());
            }
            Step::Mark(_, marks) => mark(self.allocations.get_mut(key).unwrap(), marks),
            Step::Delete(_) => drop(self.allocations.remove(key)),
            Step::Would(_) | Step::Wait(_) => return false,
        }
        true
    }

    fn claim(&mut self, key: &Key, datacenter: &str, want: Want) -> bool {
        let claimed = self.ledger.allocate(&Allocation {
            key: claim_key(key),
            space: datacenter.into(),
            owner: Owner::new("", key.namespace.as_str(), key.name.as_str()),
            pools: vec![key.name.as_str().into()],
            wants: vec![want],
        });
        let refusal = claimed.as_ref().err().map(|error| format!("{error:?}"));
        let variant = refusal.and_then(|it| Some(it.split(' ').next()?.to_owned()));
        self.troubles.entry(key.clone()).or_default().extend(variant);
        claimed.is_ok()
    }
}
