//! One space: its tree, its pools, and who is behind each held block.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    AddressSet, Block, Claim, Mark, Name, Pool, PoolKey, Tree, holders::Holders, tree::Slot,
};

/// A pool with its address arithmetic done.
#[derive(Debug)]
pub(crate) struct ResolvedPool {
    pub pool: Arc<Pool>,
    /// Its ranges, exclusions included.
    pub extent: AddressSet,
    /// Its ranges less its exclusions.
    pub addresses: AddressSet,
}

#[derive(Debug, Default)]
pub(crate) struct Space {
    pub tree: Tree,
    pub pools: BTreeMap<PoolKey, ResolvedPool>,
    holders: Holders,
}

impl Space {
    pub fn add_claim(&mut self, claim: &Arc<Claim>) {
        for block in claim.blocks() {
            self.holders.insert(self.tree.change(block, Mark::Held, 1), claim);
        }
    }

    pub fn remove_claim(&mut self, claim: &Arc<Claim>) {
        for block in claim.blocks() {
            self.holders.remove(self.tree.change(block, Mark::Held, -1), claim);
        }
    }

    pub fn add_pool(&mut self, pool: Arc<Pool>) {
        let resolved = ResolvedPool { extent: pool.extent(), addresses: pool.addresses(), pool };
        if resolved.pool.reserved {
            resolved.addresses.blocks().for_each(|block| self.tree.add(block, Mark::Reserved));
        }
        self.pools.insert(resolved.pool.key.clone(), resolved);
    }

    pub fn remove_pool(&mut self, key: &PoolKey) -> Option<Arc<Pool>> {
        let resolved = self.pools.remove(key)?;
        if resolved.pool.reserved {
            resolved.addresses.blocks().for_each(|block| self.tree.remove(block, Mark::Reserved));
        }
        Some(resolved.pool)
    }

    /// Whether nothing would be lost by dropping it.
    pub fn is_empty(&self) -> bool {
        let marked = |family| self.tree.touches(Block::all(family), &[Mark::Held, Mark::Resting]);
        self.pools.is_empty() && !crate::Family::ALL.into_iter().any(marked)
    }

    /// Each claim once, by its lowest block.
    pub fn claims(&self) -> impl Iterator<Item = &Arc<Claim>> {
        let all = crate::Family::ALL.into_iter().flat_map(|it| self.holders(Block::all(it)));
        all.filter(|(block, claim)| claim.blocks().next() == Some(*block)).map(|(_, claim)| claim)
    }

    /// The pools of the manager of `claim`.
    pub fn pools_of(&self, claim: &Claim) -> impl Iterator<Item = &ResolvedPool> {
        let from = PoolKey::new(claim.space.clone(), claim.key.manager.clone(), Name::default());
        let pools = self.pools.range(from..).map(|(_, resolved)| resolved);
        pools.take_while(|resolved| resolved.pool.key.manager == claim.key.manager)
    }

    /// The pools that the manager of `claim` draws from.
    pub fn drawing_pools(&self, claim: &Claim) -> impl Iterator<Item = &ResolvedPool> {
        self.pools_of(claim).filter(|resolved| !resolved.pool.reserved)
    }

    /// The reserved pools that overlap `block`.
    pub fn reservations(&self, block: Block) -> impl Iterator<Item = &Arc<Pool>> {
        let overlapping = self.pools.values().filter(move |it| it.addresses.overlaps(block));
        overlapping.map(|resolved| &resolved.pool).filter(|pool| pool.reserved)
    }

    /// The held blocks that contain `block`, widest first, each with its claim.
    pub fn holders_around(&self, block: Block) -> impl Iterator<Item = (Block, &Arc<Claim>)> {
        self.tree.slots_around(block, Mark::Held).flat_map(|held| self.holders_of(held))
    }

    /// The held blocks that overlap `block`, each with its claim: those around it, then those inside.
    pub fn holders(&self, block: Block) -> impl Iterator<Item = (Block, &Arc<Claim>)> {
        let inside = self.tree.slots_inside(block, Mark::Held).filter(move |(at, _)| *at != block);
        self.holders_around(block).chain(inside.flat_map(|held| self.holders_of(held)))
    }

    fn holders_of(
        &self,
        (block, slot): (Block, Slot),
    ) -> impl Iterator<Item = (Block, &Arc<Claim>)> {
        self.holders.of(slot).map(move |claim| (block, claim))
    }
}
