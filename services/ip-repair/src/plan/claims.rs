//! How the ledger must change to mirror one Service name.

use std::sync::Arc;

use cadastre_controller::{Meta, Object};
use cadastre_ledger::{Block, Claim, ClaimKey};

use crate::objects::{Service, blocks_of};

#[derive(Debug, Default, PartialEq)]
pub struct Entries {
    /// Valid only if the Service was read live.
    pub releases: Vec<(ClaimKey, Vec<Block>)>,
    pub adoption: Option<(Meta, Vec<Block>)>,
}

/// `claims` are those of every Service that has had this name.
pub fn entries(service: Option<&Object<Service>>, claims: &[Arc<Claim>]) -> Entries {
    let carried = service.map(blocks_of).unwrap_or_default();
    let mut unclaimed = carried.clone();
    let mut releases = Vec::new();
    for claim in claims {
        let mut stale: Vec<Block> = claim.blocks().collect();
        if let Some(owner) = service.filter(|service| service.meta.uid == claim.key.uid) {
            unclaimed.retain(|block| !stale.contains(block));
            stale.retain(|block| owner.body.is_ok() && !carried.contains(block));
        }
        if !stale.is_empty() {
            releases.push((claim.key.clone(), stale));
        }
    }
    let adopter = service.filter(|_| !unclaimed.is_empty());
    Entries { releases, adoption: adopter.map(|service| (service.meta.clone(), unclaimed)) }
}
