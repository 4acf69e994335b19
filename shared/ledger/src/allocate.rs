//! Allocation: choosing the blocks that an owner lacks. Choosing only reads, so a refusal in one
//! family leaves nothing behind in the other.

use std::{ops::ControlFlow, sync::Arc};

use crate::{
    AddressSet, Block, Claim, ClaimKey, Count, Error, Family, Ledger, Name, Owner, PoolKey, Range,
    Reach, Want, limits,
    space::{ResolvedPool, Space},
};

/// A refusal names at most this many holders or reservations.
const NAMED_IN_ERROR: usize = 5;

/// What an owner should hold, and where it may come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// The claim to create or grow.
    pub key: ClaimKey,
    /// The space of the claim and the pools.
    pub space: Name,
    /// Who will hold it.
    pub owner: Owner,
    /// Names of the manager's own pools, in the order in which to try them.
    pub pools: Vec<Name>,
    /// One for each family that is wanted.
    pub wants: Vec<Want>,
}

impl Allocation {
    fn check(&self) -> Result<(), Error> {
        let invalid = |problem: String| Err(Error::Invalid(problem));
        match self.wants[..] {
            [_] => {}
            [first, second] if first.family() != second.family() => {}
            _ => return invalid("an allocation needs one want, or one for each family".into()),
        }
        for want in &self.wants {
            match *want {
                Want::Prefix(family, len) if len > family.width() => {
                    return invalid(format!("{family} has no /{len}"));
                }
                Want::Count(_, 0) => return invalid("a count must be at least 1".into()),
                _ => {}
            }
        }
        if self.pools.is_empty() {
            return invalid("an allocation needs at least one pool".into());
        }
        limits::check_count(&"pools in an allocation", self.pools.len(), limits::ALLOCATION_POOLS)?;
        self.pools.iter().try_for_each(|name| limits::check_name("the pool's name", name))
    }
}

impl Ledger {
    /// Makes a claim hold what is wanted, all or nothing, and keeps what it already has.
    pub fn allocate(&mut self, allocation: &Allocation) -> Result<Arc<Claim>, Error> {
        allocation.check()?;
        let claim = self.claim_so_far(&allocation.key, &allocation.space, &allocation.owner)?;
        let held = claim.addresses();
        let mut blocks = Vec::new();
        for &want in &allocation.wants {
            let widest = claim
                .blocks()
                .filter(|it| it.family() == want.family())
                .min_by_key(|it| it.prefix_len());
            // Pools are looked at only when something is lacking: a claim outlives its pool.
            let search = || self.search(allocation, &claim, &held);
            match (want, widest) {
                (Want::Prefix(_, len), Some(block)) if block.prefix_len() <= len => {}
                (Want::Prefix(_, len), Some(block)) => {
                    let cannot =
                        |cause: Error| Error::CannotGrow { block, len, cause: cause.into() };
                    blocks.push(search()?.named(block.resized(len)).map_err(cannot)?);
                }
                (Want::Prefix(family, len), None) => blocks.push(search()?.prefix(family, len)?),
                (Want::Count(family, count), _) => {
                    let lacking = Count::from(u128::from(count)) - held.size(family);
                    if lacking > Count::ZERO {
                        blocks.extend(search()?.count(want, lacking.saturating_u128())?);
                    }
                }
                (Want::Named(block), _) if held.contains(block) => {}
                (Want::Named(block), _) => blocks.push(search()?.named(block)?),
            }
        }
        self.extend(claim, blocks)
    }

    fn search<'a>(
        &'a self,
        allocation: &Allocation,
        claim: &'a Claim,
        held: &'a AddressSet,
    ) -> Result<Search<'a>, Error> {
        let key = |name: &Name| PoolKey::new(&*claim.space, &*claim.key.manager, name.clone());
        let missing = |name| Error::PoolNotFound { pool: key(name).into() };
        let space = self.spaces.get(&claim.space).ok_or_else(|| missing(&allocation.pools[0]))?;
        let pools = allocation.pools.iter().map(|name| match space.pools.get(&key(name)) {
            Some(it) if it.pool.reserved => Err(Error::PoolReserved { pool: key(name).into() }),
            found => found.ok_or_else(|| missing(name)),
        });
        let predecessor = held.is_empty().then(|| self.history.predecessor(claim)).flatten();
        Ok(Search { space, pools: pools.collect::<Result<_, _>>()?, held, predecessor })
    }
}

/// The search for one claim's missing blocks.
struct Search<'a> {
    space: &'a Space,
    pools: Vec<&'a ResolvedPool>,
    held: &'a AddressSet,
    predecessor: Option<&'a Claim>,
}

impl Search<'_> {
    fn pool_keys(&self) -> Vec<PoolKey> {
        self.pools.iter().map(|resolved| resolved.pool.key.clone()).collect()
    }

    /// Grants `block` if all of it that the claim lacks is in the pools and free. It may be resting.
    fn named(&self, block: Block) -> Result<Block, Error> {
        for part in self.held.gaps(block).into_iter().flat_map(Range::blocks) {
            let holders = self.space.holders(part).take(NAMED_IN_ERROR);
            let mut holders: Vec<_> = holders.map(|(_, claim)| claim.clone()).collect();
            holders.dedup();
            if !holders.is_empty() {
                return Err(Error::Held { block, holders });
            }
            if self.space.tree.touches(part, &[crate::Mark::Reserved]) {
                let pools = self.space.reservations(part).take(NAMED_IN_ERROR);
                return Err(Error::Reserved {
                    block,
                    pools: pools.map(|it| it.key.clone()).collect(),
                });
            }
            let outside =
                |rest: AddressSet, resolved: &&ResolvedPool| rest.without(&resolved.addresses);
            if !self.pools.iter().fold(AddressSet::from_iter([part]), outside).is_empty() {
                return Err(Error::OutsidePools { block, pools: self.pool_keys() });
            }
        }
        Ok(block)
    }

    /// The predecessor's blocks that could be granted again.
    fn inheritance(&self, family: Family) -> impl Iterator<Item = Block> {
        let blocks = self.predecessor.into_iter().flat_map(Claim::blocks);
        blocks.filter(move |block| block.family() == family && self.named(*block).is_ok())
    }

    fn areas(&self, family: Family) -> impl Iterator<Item = impl Iterator<Item = Block>> {
        self.pools.iter().map(move |resolved| {
            let ranges = resolved.addresses.ranges().iter();
            ranges.filter(move |range| range.family() == family).flat_map(|range| range.blocks())
        })
    }

    fn prefix(&self, family: Family, len: u8) -> Result<Block, Error> {
        let lowest = |reach| {
            self.areas(family)
                .flatten()
                .find_map(|area| self.space.tree.lowest_free(area, len, reach))
        };
        self.inheritance(family)
            .find(|block| block.prefix_len() == len)
            .or_else(|| Reach::ALL.into_iter().find_map(lowest))
            .ok_or_else(|| Error::Exhausted {
                want: Want::Prefix(family, len),
                pools: self.pool_keys(),
            })
    }

    fn count(&self, want: Want, lacking: u128) -> Result<Vec<Block>, Error> {
        let family = want.family();
        let mut found = FoundRuns { lacking, runs: Vec::new() };
        let _ = (|| {
            self.inheritance(family).try_for_each(|block| found.add(block.into()))?;
            for reach in Reach::ALL {
                for areas in self.areas(family) {
                    // Pools may overlap, and the second reach sees all that the first did.
                    let taken: AddressSet = found.runs.iter().copied().collect();
                    for area in areas {
                        self.space.tree.each_free(area, family.width(), reach, |free| {
                            taken.gaps(free).into_iter().try_for_each(|run| found.add(run))
                        })?;
                    }
                }
            }
            ControlFlow::Continue(())
        })();
        limits::check_count(&"blocks in a claim", found.runs.len(), limits::CLAIM_BLOCKS)?;
        if found.lacking > 0 {
            return Err(Error::Exhausted { want, pools: self.pool_keys() });
        }
        Ok(found.runs.into_iter().collect::<AddressSet>().blocks().collect())
    }
}

/// Runs of addresses, gathered until there are enough.
struct FoundRuns {
    lacking: u128,
    runs: Vec<Range>,
}

impl FoundRuns {
    fn add(&mut self, run: Range) -> ControlFlow<()> {
        let run = run.take(self.lacking);
        self.lacking -= run.size().saturating_u128();
        self.runs.push(run);
        let done = self.lacking == 0 || self.runs.len() > limits::CLAIM_BLOCKS;
        if done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
