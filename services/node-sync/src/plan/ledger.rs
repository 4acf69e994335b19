//! Mirroring Nodes' addresses into the ledger.

use std::sync::Arc;

use cadastre_controller::{Meta, Object};
use cadastre_ledger::{Block, Claim, ClaimKey};

use crate::node::Node;

/// A write to the ledger.
#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Adopt(Meta, Vec<Block>),
    Release(ClaimKey, Vec<Block>),
}

/// What makes `claims`, those of all Nodes that had one name, match the Node that has it now.
pub fn mirror(node: Option<&Object<Node>>, claims: &[Arc<Claim>]) -> Vec<Entry> {
    let carried = node.and_then(|node| node.body.as_ref().ok()).map(Node::blocks);
    let mut unrecorded = carried.clone().unwrap_or_default();
    let mut entries = Vec::new();
    for claim in claims {
        let mut stale: Vec<Block> = claim.blocks().collect();
        if node.is_some_and(|node| node.meta.uid == claim.key.uid) {
            unrecorded.retain(|block| !stale.contains(block));
            // A Node that cannot be decoded keeps all it has.
            stale.retain(|block| carried.as_ref().is_some_and(|all| !all.contains(block)));
        }
        if !stale.is_empty() {
            entries.push(Entry::Release(claim.key.clone(), stale));
        }
    }
    // First, so that an address which passes to a Node of the same name is never free.
    if let Some(node) = node.filter(|_| !unrecorded.is_empty()) {
        entries.insert(0, Entry::Adopt(node.meta.clone(), unrecorded));
    }
    entries
}
