//! Reads: lists, lookup, usage and conflicts.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    Block, Cause, Claim, ClaimKey, Count, Ended, Family, Ledger, Mark, Name, Origin, Pool, PoolKey,
    Time, Tree, space::Space,
};

/// The path down the tree to an address or prefix, in one space.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lookup {
    /// The space.
    pub space: Name,
    /// The pools whose ranges overlap it, widest first. It may be in one of their exclusions.
    pub pools: Vec<Arc<Pool>>,
    /// The claims that overlap it. For a past time, each has only the blocks that overlapped it then.
    pub claims: Vec<Arc<Claim>>,
    /// Released blocks that overlap it and rest.
    pub resting: Vec<Resting>,
    /// Whether a list was cut short.
    pub truncated: bool,
}

/// A block that is drawn only when nothing else fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resting {
    /// The addresses.
    pub block: Block,
    /// When the rest ends.
    pub until: Time,
}

/// How one family of a pool is used. `size` is the sum of the other four.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// The family.
    pub family: Family,
    /// Its ranges less its exclusions.
    pub size: Count,
    /// Held by any claim.
    pub used: Count,
    /// Not held, but kept from a drawing pool by a reserved one.
    pub reserved: Count,
    /// Released and resting. It can still be drawn.
    pub resting: Count,
    /// The rest.
    pub free: Count,
}

/// Two claims that overlap, or a drawing pool's claim in a reserved range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// The space.
    pub space: Name,
    /// The block that is held twice, or the claim's block that is reserved.
    pub block: Block,
    /// Those who hold it.
    pub claims: Vec<Arc<Claim>>,
    /// The reserved pools in the way; empty for an overlap of claims.
    pub reservations: Vec<PoolKey>,
}

impl Ledger {
    /// Its identity.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The time that it was last told.
    pub fn now(&self) -> Time {
        self.now
    }

    /// The moment since which no manager's history has been trimmed.
    pub fn known_since(&self) -> Time {
        let trimmed = self.gaps().filter(|gap| gap.cause == Cause::Trimmed);
        let trimmed = trimmed.filter_map(|gap| gap.until);
        trimmed.fold(self.origin.known_since.max(self.horizon()), Time::max)
    }

    /// The entries in its history.
    pub fn history_len(&self) -> usize {
        self.history.entries().len()
    }

    /// The spaces that have anything in them, each with its tree.
    pub fn spaces(&self) -> impl Iterator<Item = (&Name, &Tree)> {
        self.spaces.iter().map(|(name, space)| (name, &space.tree))
    }

    /// One pool.
    pub fn pool(&self, key: &PoolKey) -> Option<&Arc<Pool>> {
        Some(&self.spaces.get(&key.space)?.pools.get(key)?.pool)
    }

    /// Every pool, in the order of their keys.
    pub fn pools(&self) -> impl Iterator<Item = &Arc<Pool>> {
        self.spaces.values().flat_map(|space| space.pools.values().map(|resolved| &resolved.pool))
    }

    /// One claim.
    pub fn claim(&self, key: &ClaimKey) -> Option<&Arc<Claim>> {
        self.claims.get(key)
    }

    /// Every claim, in the order of their keys.
    pub fn claims(&self) -> impl Iterator<Item = &Arc<Claim>> {
        self.claims.iter()
    }

    /// How many claims there are.
    pub fn claim_count(&self) -> usize {
        self.claims.len()
    }

    /// The claims whose keys come after `key`, in order.
    pub fn claims_after(&self, key: &ClaimKey) -> impl Iterator<Item = &Arc<Claim>> + use<'_> {
        self.claims.after(key)
    }

    /// The pools of its own manager that a claim lies in; none if it is outside any pool.
    pub fn pools_of(&self, claim: &Claim) -> Vec<Name> {
        let pools = self.spaces.get(&claim.space).into_iter().flat_map(|it| it.pools_of(claim));
        pools
            .filter(|resolved| claim.blocks().any(|block| resolved.addresses.overlaps(block)))
            .map(|resolved| resolved.pool.key.name.clone())
            .collect()
    }

    /// How a pool is used, for each family that it has.
    pub fn usage(&self, key: &PoolKey) -> Vec<Usage> {
        let Some(space) = self.spaces.get(&key.space) else { return Vec::new() };
        let Some(resolved) = space.pools.get(key) else { return Vec::new() };
        let usage = |family| {
            let measure = |marks: &[Mark]| -> Count {
                let areas = resolved.addresses.blocks().filter(|area| area.family() == family);
                areas.map(|area| space.tree.measure(area, marks)).sum()
            };
            let (size, used) = (resolved.addresses.size(family), measure(&[Mark::Held]));
            let [blocked, marked] = match resolved.pool.reserved {
                true => [used, used],
                false => [
                    measure(&[Mark::Held, Mark::Reserved]),
                    measure(&[Mark::Held, Mark::Reserved, Mark::Resting]),
                ],
            };
            let (reserved, resting, free) = (blocked - used, marked - blocked, size - marked);
            Usage { family, size, used, reserved, resting, free }
        };
        Family::ALL
            .into_iter()
            .filter(|it| resolved.extent.overlaps(Block::all(*it)))
            .map(usage)
            .collect()
    }

    /// What the records show at `block`, now or `at` a past time: one path for each space that has
    /// anything there, with at most `limit` entries a list. [`Ledger::answer`] adds how far that is known.
    pub fn lookup(&self, block: Block, at: Option<Time>, limit: usize) -> Vec<Lookup> {
        let mut found =
            PartialLookup { block, at, limit, spaces: BTreeMap::new(), seen: BTreeSet::new() };
        for space in self.spaces.values() {
            let pools = space.pools.values().filter(|resolved| resolved.extent.overlaps(block));
            pools.for_each(|resolved| found.pool(&resolved.pool));
            let _ = space.holders(block).all(|(_, claim)| found.live_claim(claim));
        }
        for past in self.history.overlapping(block) {
            match (&past.what, at.filter(|at| *at < past.until)) {
                (Ended::Pool(pool), Some(_)) => found.pool(pool),
                (Ended::Claim { claim, .. }, Some(at)) => drop(found.past_claim(claim, at)),
                (Ended::Claim { claim, .. }, None) if past.rests_at(at.unwrap_or(self.now)) => {
                    found.rest(claim, past.rests_until())
                }
                _ => {}
            }
        }
        let mut spaces: Vec<Lookup> = found.spaces.into_values().collect();
        for space in &mut spaces {
            space
                .pools
                .sort_by_cached_key(|it| std::cmp::Reverse(it.extent().size(block.family())));
        }
        spaces
    }

    /// Every conflict, by space and block.
    pub fn conflicts(&self) -> Vec<Conflict> {
        let mut conflicts = Vec::new();
        for (name, space) in &self.spaces {
            let conflict = |block, claims, reservations| Conflict {
                space: name.clone(),
                block,
                claims,
                reservations,
            };
            for block in space.tree.contested() {
                let claims = space.holders_around(block).map(|(_, it)| it.clone()).collect();
                conflicts.push(conflict(block, claims, Vec::new()));
            }
            for ((block, _), claim) in trespassers(space) {
                let reservations = space.reservations(block).map(|it| it.key.clone()).collect();
                conflicts.push(conflict(block, vec![claim.clone()], reservations));
            }
        }
        conflicts.sort_by(|a, b| (&a.space, a.block).cmp(&(&b.space, b.block)));
        conflicts
    }

    /// Whether a claim is part of any conflict.
    pub fn is_contested(&self, claim: &Claim) -> bool {
        let Some(space) = self.spaces.get(&claim.space) else { return false };
        claim.blocks().any(|block| {
            let mut trespasses = false;
            space.tree.each_marked(block, &[Mark::Reserved], |reserved| {
                trespasses |= space.drawing_pools(claim).any(|it| it.extent.overlaps(reserved));
            });
            trespasses || space.holders(block).any(|(_, holder)| holder.key != claim.key)
        })
    }
}

/// The held blocks that lie where their manager's drawing pools meet a reserved one. Exclusions do
/// not count here: excluding a reserved range is how a pool stays out of it.
fn trespassers(space: &Space) -> BTreeMap<(Block, &ClaimKey), &Arc<Claim>> {
    let mut found = BTreeMap::new();
    for resolved in space.pools.values().filter(|resolved| !resolved.pool.reserved) {
        for area in resolved.extent.blocks() {
            space.tree.each_marked(area, &[Mark::Reserved], |reserved| {
                let own = space
                    .holders(reserved)
                    .filter(|(_, it)| it.key.manager == resolved.pool.key.manager);
                found.extend(own.map(|(block, claim)| ((block, &claim.key), claim)));
            });
        }
    }
    found
}

/// A lookup in the making.
struct PartialLookup<'a> {
    block: Block,
    at: Option<Time>,
    limit: usize,
    spaces: BTreeMap<Name, Lookup>,
    seen: BTreeSet<&'a ClaimKey>,
}

impl<'a> PartialLookup<'a> {
    /// Adds to one of a space's lists, and says whether there was room.
    fn add<T>(&mut self, space: &Name, list: fn(&mut Lookup) -> &mut Vec<T>, item: T) -> bool {
        let empty = || Lookup { space: space.clone(), ..Lookup::default() };
        let lookup = self.spaces.entry(space.clone()).or_insert_with(empty);
        let fits = list(lookup).len() < self.limit;
        list(lookup).extend(fits.then_some(item));
        lookup.truncated |= !fits;
        fits
    }

    fn pool(&mut self, pool: &Arc<Pool>) {
        if self.at.is_none_or(|at| pool.since <= at) {
            self.add(&pool.key.space, |lookup| &mut lookup.pools, pool.clone());
        }
    }

    fn live_claim(&mut self, claim: &'a Arc<Claim>) -> bool {
        match self.at {
            _ if !self.seen.insert(&claim.key) => true,
            Some(at) => self.past_claim(claim, at),
            None => self.add(&claim.space, |lookup| &mut lookup.claims, claim.clone()),
        }
    }

    fn past_claim(&mut self, claim: &Claim, at: Time) -> bool {
        let then = claim.narrowed(|it| it.since <= at && it.block.overlaps(self.block));
        then.is_none_or(|then| self.add(&claim.space, |lookup| &mut lookup.claims, then.into()))
    }

    fn rest(&mut self, claim: &Claim, until: Time) {
        let asked = self.block;
        for block in claim.blocks().filter(|block| block.overlaps(asked)) {
            self.add(&claim.space, |lookup| &mut lookup.resting, Resting { block, until });
        }
    }
}
