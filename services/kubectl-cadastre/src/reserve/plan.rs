//! What some reservations would change, and whom they would hit.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use anyhow::ensure;
use cadastre_ledger::{ALL_SPACES, AddressSet, Block, Claim, Family, Name, Pool, Range};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Create,
    Update,
    Keep,
}

pub struct Step {
    pub pool: Pool,
    pub action: Action,
    /// What the reservation of this name has covered, and none of those wanted will.
    pub unreserved: Vec<Range>,
    /// The claims that it newly puts in conflict.
    pub affected: Vec<Arc<Claim>>,
}

pub fn plan(
    wanted: Vec<Pool>,
    existing: &[Pool],
    claims: &[Arc<Claim>],
) -> anyhow::Result<Vec<Step>> {
    let by_key: HashMap<_, _> = existing.iter().map(|pool| (&pool.key, pool)).collect();
    let drawn = Drawn::new(existing, claims);
    let covered = extents(wanted.iter().map(|pool| (pool.key.space.clone(), pool)));
    let step = |pool: Pool| {
        let old = by_key.get(&pool.key);
        ensure!(
            old.is_none_or(|old| old.reserved),
            "{} is a pool that addresses are drawn from; give the reservation another name",
            pool.key
        );
        let before = old.map(|old| old.addresses()).unwrap_or_default();
        Ok(Step {
            action: match old {
                None => Action::Create,
                Some(old) if old.same_as(&pool) => Action::Keep,
                Some(_) => Action::Update,
            },
            unreserved: before.without(&covered[&pool.key.space]).ranges().to_vec(),
            affected: drawn.within(&pool.key.space, &pool.addresses().without(&before)),
            pool,
        })
    };
    wanted.into_iter().map(step).collect()
}

/// The drawing pools that cover some of what is `wanted`, in spaces where nothing would reserve that.
pub fn unbound<'a>(wanted: &[Pool], existing: &'a [Pool]) -> Vec<&'a Pool> {
    let all = extents(wanted.iter().map(|pool| ((), pool))).remove(&()).unwrap_or_default();
    let reserved = wanted.iter().chain(existing.iter().filter(|pool| pool.reserved));
    let reserved = extents(reserved.map(|pool| (pool.key.space.as_str(), pool)));
    let is_unbound = |pool: &&Pool| {
        let bound =
            [pool.key.space.as_str(), ALL_SPACES].into_iter().filter_map(|it| reserved.get(it));
        !bound.fold(pool.addresses().intersection(&all), |left, it| left.without(it)).is_empty()
    };
    existing.iter().filter(|pool| !pool.reserved && !pool.delegated).filter(is_unbound).collect()
}

/// The ranges of all the pools that share each key.
fn extents<'a, K: Ord>(pools: impl Iterator<Item = (K, &'a Pool)>) -> BTreeMap<K, AddressSet> {
    let mut ranges = BTreeMap::<K, Vec<Range>>::new();
    // A delegated pool with no ranges can be anywhere.
    let anywhere = AddressSet::from_iter(Family::ALL.map(Block::all));
    pools.for_each(|(key, pool)| {
        ranges.entry(key).or_default().extend(pool.extent_given(&anywhere).ranges())
    });
    ranges.into_iter().map(|(key, ranges)| (key, ranges.into_iter().collect())).collect()
}

/// What claims hold within their managers' drawing pools, by space. Only that can conflict with a
/// reservation: a ClusterIP in its Service range does not.
struct Drawn<'a>(HashMap<&'a Name, BTreeMap<Block, Vec<&'a Arc<Claim>>>>);

impl<'a> Drawn<'a> {
    fn new(pools: &[Pool], claims: &'a [Arc<Claim>]) -> Self {
        let drawing = pools.iter().filter(|pool| !pool.reserved);
        let drawing = extents(drawing.map(|pool| ((&pool.key.space, &pool.key.manager), pool)));
        let mut spaces = HashMap::<_, BTreeMap<_, Vec<_>>>::new();
        for claim in claims {
            let Some(extent) = drawing.get(&(&claim.space, &claim.key.manager)) else { continue };
            for block in claim.addresses().intersection(extent).blocks() {
                spaces.entry(&claim.space).or_default().entry(block).or_default().push(claim);
            }
        }
        Self(spaces)
    }

    fn within(&self, space: &Name, addresses: &AddressSet) -> Vec<Arc<Claim>> {
        let spaces = self.0.iter().filter(|(name, _)| space == ALL_SPACES || **name == space);
        // A reservation inside a delegated block binds the delegate, and leaves the parent be.
        let is_hit = |claim: &&&Arc<Claim>| {
            claim.withheld().blocks().any(|it| addresses.overlaps(it))
                || claim.delegate().is_none()
                || claim.blocks().any(|it| addresses.contains(it))
        };
        let mut found = BTreeMap::new();
        for ((_, held), block) in
            spaces.flat_map(|space| addresses.blocks().map(move |it| (space, it)))
        {
            let around = (0..block.prefix_len())
                .filter_map(|length| held.get(&Block::containing(block.first(), length)?));
            let inside = held.range(block..).take_while(|(it, _)| block.contains(**it));
            let claims = around.chain(inside.map(|(_, claims)| claims)).flatten().filter(is_hit);
            found.extend(claims.map(|claim| ((claim.blocks().next(), &claim.key), *claim)));
        }
        found.into_values().cloned().collect()
    }
}
