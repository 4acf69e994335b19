//! The local copy of one manager's pools and claims. Its session is their only writer, so the
//! results of its own writes keep the copy exact.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use cadastre_ledger::{Adoption, Claim, ClaimKey, Owner, Pool, PoolKey};

#[derive(Default)]
pub(super) struct Mirror {
    pub pools: BTreeMap<PoolKey, Pool>,
    claims: HashMap<ClaimKey, Arc<Claim>>,
    by_owner: HashMap<Owner, Vec<Arc<Claim>>>,
    /// Rises with each change to the claims.
    pub changes: u64,
}

impl Mirror {
    pub fn claim(&self, key: &ClaimKey) -> Option<&Arc<Claim>> {
        self.claims.get(key)
    }

    pub fn claims(&self) -> impl Iterator<Item = &Arc<Claim>> {
        self.claims.values()
    }

    pub fn claims_of(&self, owner: &Owner) -> Vec<Arc<Claim>> {
        self.by_owner.get(owner).cloned().unwrap_or_default()
    }

    /// Whether the adoption would change nothing.
    pub fn has(&self, adoption: &Adoption) -> bool {
        self.claim(&adoption.key).is_some_and(|claim| {
            let held = claim.addresses();
            (&claim.space, &claim.owner) == (&adoption.space, &adoption.owner)
                && adoption.blocks.iter().all(|block| held.contains(*block))
        })
    }

    pub fn insert(&mut self, claim: Arc<Claim>) {
        self.remove(&claim.key);
        let namesakes = self.by_owner.entry(claim.owner.clone());
        namesakes.or_insert_with(|| Vec::with_capacity(1)).push(claim.clone());
        self.claims.insert(claim.key.clone(), claim);
    }

    pub fn remove(&mut self, key: &ClaimKey) {
        self.changes += 1;
        if let Some(old) = self.claims.remove(key)
            && let Some(namesakes) = self.by_owner.get_mut(&old.owner)
        {
            namesakes.retain(|claim| claim.key != *key);
            if namesakes.is_empty() {
                self.by_owner.remove(&old.owner);
            }
        }
    }
}
