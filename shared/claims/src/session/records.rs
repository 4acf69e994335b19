//! The local copy of one manager's pools and claims.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use cadastre_ledger::{AddressSet, Claim, ClaimKey, Name, Owner, Pool, PoolKey};

use crate::Fact;

/// One manager's part of the ledger. Its session is the only writer, so the results of its own writes
/// keep the copy exact. Without a session it is as the last one left it.
#[derive(Default)]
pub struct Records {
    pub(super) pools: BTreeMap<PoolKey, Pool>,
    claims: BTreeMap<ClaimKey, Arc<Claim>>,
    by_owner: HashMap<Owner, Vec<Arc<Claim>>>,
    /// Rises with each change to the claims.
    pub(crate) changes: u64,
}

impl Records {
    /// Every pool.
    pub fn pools(&self) -> impl Iterator<Item = &Pool> {
        self.pools.values()
    }

    /// One claim.
    pub fn claim(&self, key: &ClaimKey) -> Option<&Arc<Claim>> {
        self.claims.get(key)
    }

    /// Every claim, in order of key.
    pub fn claims(&self) -> impl Iterator<Item = &Arc<Claim>> {
        self.claims.values()
    }

    /// The claims whose owners have this kind, namespace and name, whatever their UID.
    pub fn claims_of(&self, owner: &Owner) -> &[Arc<Claim>] {
        self.by_owner.get(owner).map_or(&[], Vec::as_slice)
    }

    /// Whether the adoption would change nothing.
    pub(crate) fn has(&self, fact: &Fact) -> bool {
        self.claim(&fact.key).is_some_and(|claim| {
            let has_all = |all: &AddressSet| fact.blocks.iter().all(|block| all.contains(*block));
            (&claim.space, &claim.owner) == (&fact.space, &fact.owner)
                && has_all(&claim.addresses())
                && match (fact.delegate.as_deref(), claim.delegate()) {
                    (None, _) | (Some(""), None) => true,
                    (wanted, delegate) => {
                        wanted == delegate.map(Name::as_str) && has_all(claim.delegated())
                    }
                }
        })
    }

    /// Returns what it was.
    pub(super) fn replace(&mut self, claims: Vec<Arc<Claim>>, pools: Vec<Pool>) -> Self {
        let pools = pools.into_iter().map(|pool| (pool.key.clone(), pool)).collect();
        let mut new = Self { pools, changes: self.changes + 1, ..Self::default() };
        claims.into_iter().for_each(|claim| new.insert(claim));
        std::mem::replace(self, new)
    }

    fn insert(&mut self, claim: Arc<Claim>) {
        let namesakes = self.by_owner.entry(claim.owner.clone());
        namesakes.or_insert_with(|| Vec::with_capacity(1)).push(claim.clone());
        self.claims.insert(claim.key.clone(), claim);
    }

    /// Makes `claim` the one with this key, and returns what was.
    pub(super) fn set(&mut self, key: &ClaimKey, claim: Option<Arc<Claim>>) -> Option<Arc<Claim>> {
        if self.claim(key) == claim.as_ref() {
            return claim;
        }
        self.changes += 1;
        let old = self.claims.remove(key);
        if let Some(old) = &old
            && let Some(namesakes) = self.by_owner.get_mut(&old.owner)
        {
            namesakes.retain(|claim| claim.key != *key);
            if namesakes.is_empty() {
                self.by_owner.remove(&old.owner);
            }
        }
        claim.into_iter().for_each(|claim| self.insert(claim));
        old
    }
}
