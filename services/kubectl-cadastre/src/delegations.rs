//! What is delegated, for the lists that show it beside pools and claims.

use std::{collections::HashMap, sync::Arc};

use cadastre_client::{Client, Delegation, Filter};
use cadastre_ledger::{AddressSet, Block, Change, Claim, ClaimKey, Ledger, PoolKey, Record, Usage};

#[derive(Default)]
pub struct Delegations {
    /// Of the parents alone.
    ledger: Ledger,
    usage: HashMap<ClaimKey, Vec<(Block, Usage)>>,
}

impl Delegations {
    /// All in the space of `filter`, whoever's they are.
    pub async fn fetch(client: &Client, filter: &Filter, with_usage: bool) -> anyhow::Result<Self> {
        let (filter, mut all) =
            (Filter { manager: String::new(), ..filter.clone() }, Self::default());
        for Delegation { claim, usage } in client.delegations(&filter, "", with_usage).await? {
            all.usage.insert(claim.key.clone(), usage);
            all.ledger.apply(&Change::Put(Record::Claim(claim)));
        }
        Ok(all)
    }

    pub fn is_empty(&self) -> bool {
        self.usage.is_empty()
    }

    /// From the top down.
    pub fn path_to(&self, claim: &Claim) -> Vec<Arc<Claim>> {
        self.ledger.path_to(claim)
    }

    /// Of each delegated block of a claim.
    pub fn usage(&self, claim: &Claim) -> &[(Block, Usage)] {
        self.usage.get(&claim.key).map_or(&[], Vec::as_slice)
    }

    /// What the manager of a pool has in its space.
    pub fn given_to(&self, pool: &PoolKey) -> AddressSet {
        let parents = self.ledger.parents_of(&pool.manager).filter(|it| it.space == pool.space);
        parents.flat_map(|it| it.delegated().ranges()).copied().collect()
    }
}
