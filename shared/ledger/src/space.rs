//! One space: its tree, its pools, and who is behind each held block.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{AddressSet, Block, Claim, Mark, Name, Pool, PoolKey, Tree, claim::ByKey};

/// A pool with its address arithmetic done.
#[derive(Debug)]
pub(crate) struct Placed {
    pub pool: Arc<Pool>,
    /// Its ranges, exclusions included.
    pub extent: AddressSet,
    /// Its ranges less its exclusions.
    pub addresses: AddressSet,
}

#[derive(Debug, Default)]
pub(crate) struct Space {
    pub tree: Tree,
    pub pools: BTreeMap<PoolKey, Placed>,
    /// Never holds `None`, which is there to sort before every claim in a range query.
    holders: BTreeSet<(Block, Option<ByKey>)>,
}

impl Space {
    pub fn add_claim(&mut self, claim: &Arc<Claim>) {
        for block in claim.blocks() {
            self.tree.add(block, Mark::Held);
            self.holders.insert((block, Some(ByKey(claim.clone()))));
        }
    }

    pub fn remove_claim(&mut self, claim: &Arc<Claim>) {
        for block in claim.blocks() {
            self.tree.remove(block, Mark::Held);
            self.holders.remove(&(block, Some(ByKey(claim.clone()))));
        }
    }

    pub fn add_pool(&mut self, pool: Arc<Pool>) {
        let placed = Placed { extent: pool.extent(), addresses: pool.addresses(), pool };
        if placed.pool.reserved {
            placed.addresses.blocks().for_each(|block| self.tree.add(block, Mark::Reserved));
        }
        self.pools.insert(placed.pool.key.clone(), placed);
    }

    pub fn remove_pool(&mut self, key: &PoolKey) {
        if let Some(placed) = self.pools.remove(key).filter(|placed| placed.pool.reserved) {
            placed.addresses.blocks().for_each(|block| self.tree.remove(block, Mark::Reserved));
        }
    }

    /// Whether nothing would be lost by dropping it.
    pub fn is_empty(&self) -> bool {
        let marked = |family| self.tree.touches(Block::all(family), &[Mark::Held, Mark::Resting]);
        self.pools.is_empty() && !crate::Family::ALL.into_iter().any(marked)
    }

    /// Each claim once, by its lowest block.
    pub fn claims(&self) -> impl Iterator<Item = &Arc<Claim>> {
        let all = self.holders_from(Block::all(crate::Family::V4));
        all.filter(|(block, claim)| claim.blocks().next() == Some(*block)).map(|(_, claim)| claim)
    }

    /// The pools of the manager of `claim`.
    pub fn pools_of(&self, claim: &Claim) -> impl Iterator<Item = &Placed> {
        let from = PoolKey::new(claim.space.clone(), claim.key.manager.clone(), Name::default());
        let pools = self.pools.range(from..).map(|(_, placed)| placed);
        pools.take_while(|placed| placed.pool.key.manager == claim.key.manager)
    }

    /// The pools that the manager of `claim` draws from.
    pub fn drawing_pools(&self, claim: &Claim) -> impl Iterator<Item = &Placed> {
        self.pools_of(claim).filter(|placed| !placed.pool.reserved)
    }

    /// The reserved pools that overlap `block`.
    pub fn reservations(&self, block: Block) -> impl Iterator<Item = &Arc<Pool>> {
        let overlapping = self.pools.values().filter(move |it| it.addresses.overlaps(block));
        overlapping.map(|placed| &placed.pool).filter(|pool| pool.reserved)
    }

    /// The held blocks that contain `block`, widest first, each with its claim.
    pub fn holders_around(&self, block: Block) -> impl Iterator<Item = (Block, &Arc<Claim>)> {
        self.tree
            .around(block, Mark::Held)
            .flat_map(|held| self.holders_from(held).take_while(move |(at, _)| *at == held))
    }

    /// The held blocks that overlap `block`, each with its claim: those around it, then those inside.
    pub fn holders(&self, block: Block) -> impl Iterator<Item = (Block, &Arc<Claim>)> {
        let inside = self.holders_from(block).take_while(move |(at, _)| block.contains(*at));
        self.holders_around(block).chain(inside.filter(move |(at, _)| *at != block))
    }

    fn holders_from(&self, block: Block) -> impl Iterator<Item = (Block, &Arc<Claim>)> {
        self.holders.range((block, None)..).filter_map(|(at, it)| Some((*at, &it.as_ref()?.0)))
    }
}
