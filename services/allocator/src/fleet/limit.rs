//! How much a cluster has outside its delegation, in the spaces that it shares.

use std::collections::{BTreeMap, HashMap};

use cadastre_ledger::{
    AddressSet, Areas, Block, Count, Family, Ledger, Mark, Member, Name, PoolKey, Range, Tree,
};

use super::scope::Scope;

/// A number of addresses of each family.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sizes(pub [Count; 2]);

impl Sizes {
    pub fn of(self, family: Family) -> Count {
        self.0[family as usize]
    }

    fn of_mut(&mut self, family: Family) -> &mut Count {
        &mut self.0[family as usize]
    }
}

/// By manager and space, what a member's claims and undelegated pools have outside its delegation.
pub fn outside(ledger: &Ledger, member: &Member) -> BTreeMap<(Name, Name), AddressSet> {
    let (cluster, mut found) = (&member.name, BTreeMap::<_, Vec<Range>>::new());
    for space in &member.spaces {
        let inside = ledger.cluster_delegation(cluster, space);
        let claims = ledger.cluster_claims(cluster, None).filter(|it| it.space == *space);
        let held = claims.flat_map(|it| it.blocks().map(|block| (&it.key.manager, block.into())));
        let pools = ledger.cluster_pools(cluster, space).filter(|pool| !pool.delegated);
        let pooled = pools.flat_map(|it| it.ranges.iter().map(|range| (&it.key.manager, *range)));
        for (manager, range) in held.chain(pooled).filter(|(_, range)| !inside.contains(*range)) {
            found.entry((manager.clone(), space.clone())).or_default().extend(inside.gaps(range));
        }
    }
    found.into_iter().map(|(key, ranges)| (key, AddressSet::from_iter(ranges))).collect()
}

/// The total for one cluster, kept up to date through one batch. An address counts once in a space.
#[derive(Default)]
pub struct Tally {
    /// What is delegated or has been counted.
    trees: HashMap<Name, Tree>,
    /// What each undelegated pool has been counted as.
    pools: HashMap<PoolKey, AddressSet>,
    pub total: Sizes,
}

impl Tally {
    pub fn new(scope: &Scope, ledger: &Ledger) -> Self {
        let (cluster, mut tally) = (scope.cluster(), Self::default());
        for space in &scope.membership.spaces {
            let inside = ledger.cluster_delegation(cluster, space);
            let tree = tally.trees.entry(space.clone()).or_default();
            inside.blocks().for_each(|block| tree.add(block, Mark::Held));
            let claims = ledger.cluster_claims(cluster, None).filter(|it| it.space == *space);
            let held = claims.flat_map(|claim| claim.blocks()).filter(|it| !inside.contains(*it));
            tally.add(space, &held.collect());
            for pool in ledger.cluster_pools(cluster, space).filter(|pool| !pool.delegated) {
                tally.set_pool(&pool.key, pool.extent());
            }
        }
        tally
    }

    pub fn add(&mut self, space: &Name, addresses: &AddressSet) {
        let tree = self.trees.entry(space.clone()).or_default();
        for block in addresses.blocks() {
            let total = self.total.of_mut(block.family());
            *total = *total + uncounted(tree, block);
            tree.add(block, Mark::Held);
        }
    }

    /// Takes back one [`Tally::add`].
    pub fn remove(&mut self, space: &Name, addresses: &AddressSet) {
        let tree = self.trees.entry(space.clone()).or_default();
        for block in addresses.blocks() {
            tree.remove(block, Mark::Held);
            let total = self.total.of_mut(block.family());
            *total = *total - uncounted(tree, block);
        }
    }

    /// Counts a pool as `extent`, and returns what it was counted as.
    pub fn set_pool(&mut self, key: &PoolKey, extent: AddressSet) -> AddressSet {
        let old = self.pools.remove(key).unwrap_or_default();
        self.remove(&key.space, &old);
        self.add(&key.space, &extent);
        self.pools.insert(key.clone(), extent);
        old
    }
}

fn uncounted(tree: &Tree, block: Block) -> Count {
    match tree.covers(block, &[Mark::Held]) {
        true => Count::ZERO,
        false => block.size() - tree.measure(block, &[Mark::Held]),
    }
}

/// What a cluster may call unrecorded of `areas`: all in its own space and its delegation, and up to
/// `limit` beyond. An adoption that was refused would otherwise make all of it "unknown" to everyone.
pub fn confine(scope: &Scope, limit: Sizes, ledger: &Ledger, areas: &Areas) -> Areas {
    let (membership, mut kept, mut beyond) = (&scope.membership, Vec::new(), Vec::new());
    for (named, ranges) in areas.iter() {
        let concerns = |space: &&Name| named.is_empty() || named == *space;
        for space in membership.spaces.iter().filter(concerns) {
            let inside = ledger.cluster_delegation(scope.cluster(), space);
            let within = AddressSet::from_iter(ranges.iter().copied()).intersection(&inside);
            kept.extend(within.ranges().iter().map(|range| (space.clone(), *range)));
            for range in ranges {
                let size: Count = inside.gaps(*range).into_iter().map(Range::size).sum();
                beyond.push((size, space, *range));
            }
        }
        let own = Some(&membership.own_space).filter(concerns);
        kept.extend(own.into_iter().flat_map(|own| ranges.iter().map(|it| (own.clone(), *it))));
    }
    beyond.sort_unstable();
    let mut total = Sizes::default();
    for (size, space, range) in beyond {
        let total = total.of_mut(range.family());
        *total = *total + size;
        if *total <= limit.of(range.family()) {
            kept.push((space.clone(), range));
        }
    }
    kept.into_iter().collect()
}
