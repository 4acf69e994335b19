//! A naive ledger over a window of 64 addresses a family, in which a set of addresses is a bitmask
//! and every search tries every place. It shares nothing with the tree.

use std::collections::BTreeMap;

/// One mask for each family.
pub type Masks = [u64; 2];
/// A manager and a name, or a manager and a UID.
pub type Key = (usize, usize);

#[derive(Clone, Debug)]
pub struct Pool {
    pub ranges: Masks,
    pub exclusions: Masks,
    pub reserved: bool,
    pub delay: i64,
}

impl Pool {
    pub fn mask(&self, family: usize) -> u64 {
        self.ranges[family] & !self.exclusions[family]
    }
}

#[derive(Clone, Debug, Default)]
pub struct Claim {
    pub name: usize,
    /// A mask for each block, lowest first.
    pub blocks: [Vec<u64>; 2],
}

impl Claim {
    pub fn masks(&self) -> Masks {
        [0, 1].map(|family| union(self.blocks[family].iter().copied()))
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Want {
    /// Of this many addresses.
    Prefix(u32),
    Count(u32),
    Named(u64),
}

#[derive(Debug, Default)]
pub struct Model {
    pub now: i64,
    pub pools: BTreeMap<Key, Pool>,
    pub claims: BTreeMap<Key, Claim>,
    pub rests: Vec<(i64, Masks)>,
    /// By manager and owner's name.
    pub departed: BTreeMap<Key, Claim>,
}

pub fn union(masks: impl Iterator<Item = u64>) -> u64 {
    masks.fold(0, |all, mask| all | mask)
}

pub fn run(start: u32, size: u32) -> u64 {
    (u64::MAX >> (64 - size)) << start
}

fn aligned(size: u32) -> impl Iterator<Item = u64> {
    (0..64 / size).map(move |index| run(index * size, size))
}

fn within(part: u64, whole: u64) -> bool {
    part & !whole == 0
}

impl Model {
    pub fn held(&self, family: usize) -> u64 {
        union(self.claims.values().map(|claim| claim.masks()[family]))
    }

    pub fn reserved(&self, family: usize) -> u64 {
        union(self.pools.values().filter(|pool| pool.reserved).map(|pool| pool.mask(family)))
    }

    pub fn resting(&self, family: usize) -> u64 {
        union(self.rests.iter().filter(|(until, _)| *until > self.now).map(|(_, it)| it[family]))
    }

    fn drawing(&self) -> impl Iterator<Item = (usize, &Pool)> {
        self.pools.iter().filter(|(_, pool)| !pool.reserved).map(|(key, pool)| (key.0, pool))
    }

    pub fn put_pool(&mut self, key: Key, pool: Pool) -> bool {
        let overlaps = |other: &Pool| (0..2).any(|it| other.mask(it) & pool.mask(it) != 0);
        let refused =
            !pool.reserved && self.drawing().any(|(manager, it)| manager != key.0 && overlaps(it));
        if !refused {
            self.pools.insert(key, pool);
        }
        !refused
    }

    /// The addresses that the want adds to a claim, or `None` if it must be refused.
    pub fn choose(
        &self,
        key: Key,
        name: usize,
        pools: &[usize],
        family: usize,
        want: Want,
    ) -> Option<u64> {
        let claim = self.claims.get(&key).cloned().unwrap_or_default();
        let own = claim.masks()[family];
        let widest = claim.blocks[family].iter().copied().rev().max_by_key(|it| it.count_ones());
        match want {
            Want::Prefix(size) if widest.is_some_and(|it| it.count_ones() >= size) => {
                return Some(0);
            }
            Want::Count(count) if own.count_ones() >= count => return Some(0),
            Want::Named(block) if within(block, own) => return Some(0),
            _ => {}
        }
        let pool = |name: &usize| {
            self.pools.get(&(key.0, *name)).filter(|it| !it.reserved).map(|it| it.mask(family))
        };
        let pools: Vec<u64> = pools.iter().map(pool).collect::<Option<_>>()?;
        let free = !self.held(family) & !self.reserved(family);
        let reaches = [free & !self.resting(family), free];
        let grantable = |block: u64| within(block & !own, free & union(pools.iter().copied()));
        let predecessor =
            self.departed.get(&(key.0, name)).filter(|_| !self.claims.contains_key(&key));
        let mut inherited =
            predecessor.iter().flat_map(|it| it.blocks[family].clone()).filter(|it| grantable(*it));
        let areas = || reaches.iter().flat_map(|reach| pools.iter().map(move |pool| reach & pool));
        match (want, widest) {
            (Want::Named(block), _) => Some(block).filter(|it| grantable(*it)),
            (Want::Prefix(size), Some(small)) => {
                aligned(size).find(|it| within(small, *it) && grantable(*it))
            }
            (Want::Prefix(size), None) => inherited
                .find(|block| block.count_ones() == size)
                .or_else(|| areas().find_map(|area| aligned(size).find(|it| within(*it, area)))),
            (Want::Count(count), _) => {
                let mut taken = own;
                for area in inherited.chain(areas()) {
                    for address in aligned(1).filter(|it| within(*it, area)) {
                        taken |= if taken.count_ones() < count { address } else { 0 };
                    }
                }
                Some(taken).filter(|taken| taken.count_ones() == count)
            }
        }
    }

    /// Notes the rest and the departure that freeing `named` causes, and returns what is left.
    pub fn release(&mut self, key: Key, named: Masks) -> Masks {
        let Some(claim) = self.claims.get(&key) else { return [0; 2] };
        let freed = [0, 1].map(|it| claim.masks()[it] & named[it]);
        let left = [0, 1].map(|it| claim.masks()[it] & !named[it]);
        let touched = |pool: &Pool| (0..2).any(|it| pool.mask(it) & freed[it] != 0);
        let delay = self
            .drawing()
            .filter(|(manager, it)| *manager == key.0 && touched(it))
            .map(|(_, it)| it.delay)
            .max();
        self.rests.push((self.now + delay.unwrap_or(0), freed));
        if left == [0; 2] {
            self.departed.insert((key.0, claim.name), claim.clone());
        }
        left
    }

    pub fn is_contested(&self, key: Key) -> bool {
        (0..2).any(|family| {
            let others = self.claims.iter().filter(|(other, _)| **other != key);
            let own_pools = self.drawing().filter(|(manager, _)| *manager == key.0);
            let trespass =
                union(own_pools.map(|(_, it)| it.ranges[family])) & self.reserved(family);
            self.claims[&key].masks()[family]
                & (union(others.map(|(_, it)| it.masks()[family])) | trespass)
                != 0
        })
    }
}
