//! What a map shows. These types are the JSON output of `map` and the data of its page.

use std::collections::{BTreeMap, BTreeSet};

use cadastre_ledger::{
    AddressSet, Block, Claim, Count, Family, Ledger, Mark, Name, Pool, Range, Tree,
};
use serde::Serialize;

/// Every pool and claim, at one time.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AddressMap {
    /// What it was made from, for people.
    pub source: String,
    /// When, in RFC 3339.
    pub time: String,
    /// One for each address space.
    pub spaces: Vec<Space>,
    /// What could not be read, so that what is shown as free may not be.
    pub not_read: Vec<String>,
}

/// One address space.
#[derive(Serialize)]
pub struct Space {
    /// The ledger's name for it, or else its cluster's.
    pub name: Name,
    /// One for each family of each pool, lowest first.
    pub pools: Vec<MapPool>,
    /// One for each run of addresses of each claim, lowest first.
    pub claims: Vec<MapClaim>,
    /// Addresses that are in use and are no claim, such as a Pod's inside its Node's block.
    pub residents: Vec<Resident>,
}

/// One family of a pool.
#[derive(Serialize)]
pub struct MapPool {
    /// The pool's name.
    pub name: Name,
    /// Whose pool it is.
    pub manager: Name,
    /// `IPv4` or `IPv6`.
    pub family: &'static str,
    /// Whether it hands out nothing, and keeps other pools out.
    pub reserved: bool,
    /// Whether it draws from what is delegated to its manager. Its ranges are then those.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub delegated: bool,
    /// A note for people.
    pub description: String,
    /// Its ranges, exclusions included.
    pub ranges: Vec<Range>,
    /// How many addresses are in each state.
    pub usage: Usage,
    /// Every address of its ranges, once.
    pub runs: Vec<(Range, State)>,
}

/// An address has the first of these that is true of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// The pool leaves it out.
    Excluded,
    /// It is part of a conflict.
    Conflict,
    /// A claim holds it.
    Used,
    /// A reserved pool covers it.
    Reserved,
    /// It was released lately.
    Resting,
    /// None of the above.
    Free,
}

/// `size` is the sum of the others.
#[derive(Serialize)]
pub struct Usage {
    /// The ranges less the exclusions.
    pub size: Count,
    /// See [`State::Conflict`].
    pub conflict: Count,
    /// See [`State::Used`].
    pub used: Count,
    /// See [`State::Reserved`].
    pub reserved: Count,
    /// See [`State::Resting`].
    pub resting: Count,
    /// See [`State::Free`].
    pub free: Count,
}

/// One run of a claim's addresses.
#[derive(Serialize)]
pub struct MapClaim {
    /// The run.
    pub range: Range,
    /// Such as `Node worker-1`.
    pub owner: String,
    /// Whose claim it is.
    pub manager: Name,
    /// Whether the run is part of a conflict.
    pub conflict: bool,
    /// The owners of the claims that it is delegated from, from the top down.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parents: Vec<String>,
    /// The manager that may draw from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delegate: Option<Name>,
    /// How many of its addresses that manager holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used: Option<Count>,
    /// Whether its manager draws from delegations, and it is in none, nor in another pool of that manager's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub orphaned: bool,
}

/// An address that is in use and is no claim.
#[derive(Serialize)]
pub struct Resident {
    /// The address.
    pub range: Range,
    /// Such as `Pod default/web`.
    pub owner: String,
}

impl AddressMap {
    /// The map of `ledger`, which came from `source`.
    pub fn of_ledger(source: String, ledger: &Ledger) -> Self {
        let conflicts = ledger.conflicts();
        let mut claims = BTreeMap::<&Name, Vec<&Claim>>::new();
        ledger.claims().for_each(|claim| claims.entry(&claim.space).or_default().push(claim));
        let space = |(name, tree): (&Name, &Tree)| {
            let contested = conflicts.iter().filter(|conflict| conflict.space == *name);
            space(
                ledger,
                name,
                tree,
                claims.get(name).map_or(&[], Vec::as_slice),
                contested.map(|conflict| conflict.block).collect(),
            )
        };
        let time = format!("{:.19}Z", ledger.now().to_string().trim_end_matches('Z'));
        Self { source, time, spaces: ledger.spaces().map(space).collect(), not_read: Vec::new() }
    }
}

fn owner(claim: &Claim) -> String {
    if claim.owner.name.is_empty() { claim.key.uid.to_string() } else { claim.owner.to_string() }
}

fn space(
    ledger: &Ledger,
    name: &Name,
    tree: &Tree,
    own: &[&Claim],
    contested: AddressSet,
) -> Space {
    let own_pools = || ledger.pools().filter(|pool| pool.key.space == *name);
    let delegates =
        BTreeSet::from_iter(own_pools().filter(|it| it.delegated).map(|it| &it.key.manager));
    let (mut claims, mut held) = (Vec::new(), BTreeMap::<&Name, Vec<Range>>::new());
    for claim in own {
        let (parents, usage) = (ledger.path_to(claim), ledger.delegated_usage(claim));
        let orphaned = delegates.contains(&claim.key.manager) && ledger.pools_of(claim).is_empty();
        for &range in claim.addresses().ranges() {
            let delegate = claim.delegate().filter(|_| claim.delegated().overlaps(range));
            let run = AddressSet::from_iter([range]);
            let used =
                usage.iter().filter(|(block, _)| run.overlaps(*block)).map(|(_, it)| it.used);
            claims.push(MapClaim {
                range,
                owner: owner(claim),
                manager: claim.key.manager.clone(),
                conflict: contested.overlaps(range) && ledger.is_contested(claim),
                parents: parents
                    .iter()
                    .filter(|it| it.delegated().overlaps(range))
                    .map(|it| owner(it))
                    .collect(),
                delegate: delegate.cloned(),
                used: delegate.map(|_| used.sum()),
                orphaned,
            });
            held.entry(&claim.key.manager).or_default().push(range);
        }
    }
    claims.sort_by(|a, b| {
        (a.range, a.parents.len(), &a.owner).cmp(&(b.range, b.parents.len(), &b.owner))
    });

    let marked = |mark| {
        let mut blocks = Vec::new();
        for family in Family::ALL {
            tree.each_marked(Block::all(family), &[mark], |block| blocks.push(block));
        }
        AddressSet::from_iter(blocks)
    };
    let layers = [
        (State::Conflict, contested),
        (State::Used, marked(Mark::Held)),
        (
            State::Reserved,
            marked(Mark::Reserved)
                .ranges()
                .iter()
                .chain(ledger.reserved_everywhere().ranges())
                .copied()
                .collect(),
        ),
        (State::Resting, marked(Mark::Resting)),
    ];
    let managers = BTreeSet::from_iter(held.keys().copied());
    let mut pools = Vec::new();
    for pool in own_pools() {
        let manager = &pool.key.manager;
        let parents = ledger.parents_of(manager).filter(|it| pool.delegated && it.space == *name);
        let delegated = parents.flat_map(|it| it.delegated().ranges()).copied().collect();
        // All of a delegated pool is held by its parents.
        let children = pool
            .delegated
            .then(|| (State::Used, held.get(manager).into_iter().flatten().copied().collect()));
        // A Service range is reserved against others, and has room for its own manager's claims.
        let own_use = pool.reserved && is_mirror(&pool.key.manager, &managers);
        let layers = layers.iter().filter(|(state, _)| !(own_use && *state == State::Reserved));
        let layers =
            layers.map(|layer| children.as_ref().filter(|it| it.0 == layer.0).unwrap_or(layer));
        pools.extend(
            Family::ALL
                .into_iter()
                .filter_map(|family| map_pool(pool, &delegated, family, layers.clone())),
        );
    }
    pools.sort_by_key(|map_pool| {
        (map_pool.ranges[0].first(), std::cmp::Reverse(map_pool.usage.size))
    });
    Space { name: name.clone(), pools, claims, residents: Vec::new() }
}

/// Whether a manager is a cluster's controller that holds claims.
fn is_mirror(manager: &Name, with_claims: &BTreeSet<&Name>) -> bool {
    cadastre_ledger::cluster_of(manager).is_some() && with_claims.contains(manager)
}

/// An address has the state of the first of `layers` that has it.
fn map_pool<'a>(
    pool: &Pool,
    delegated: &AddressSet,
    family: Family,
    layers: impl Iterator<Item = &'a (State, AddressSet)>,
) -> Option<MapPool> {
    let extent =
        pool.extent_given(delegated).intersection(&AddressSet::from_iter([Block::all(family)]));
    extent.ranges().first()?;
    let mut left = extent.intersection(&pool.addresses_given(delegated));
    let size = left.size(family);
    let mut parts = vec![(State::Excluded, extent.without(&left))];
    for (state, layer) in layers {
        parts.push((*state, left.intersection(layer)));
        left = left.without(layer);
    }
    parts.push((State::Free, left));
    let count = |wanted| parts.iter().filter(|it| it.0 == wanted).map(|it| it.1.size(family)).sum();
    let usage = Usage {
        size,
        conflict: count(State::Conflict),
        used: count(State::Used),
        reserved: count(State::Reserved),
        resting: count(State::Resting),
        free: count(State::Free),
    };
    let runs = parts.iter().flat_map(|(state, set)| set.ranges().iter().map(|run| (*run, *state)));
    let mut runs: Vec<_> = runs.collect();
    runs.sort_unstable();
    Some(MapPool {
        name: pool.key.name.clone(),
        manager: pool.key.manager.clone(),
        family: family.as_str(),
        reserved: pool.reserved,
        delegated: pool.delegated,
        description: pool.description.clone(),
        ranges: extent.ranges().to_vec(),
        usage,
        runs,
    })
}
