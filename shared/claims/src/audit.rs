//! Comparing a controller's claims with what it can see, so as to tell the allocator how far its
//! record can be trusted.

use std::{borrow::Borrow, collections::HashMap, sync::Arc, time::Duration};

use cadastre_ledger::{AddressSet, Adoption, Areas, Claim, ClaimKey, Name, Range, Time};

use crate::{Controller, Key, Object, cache::Cache, session::Records};

/// How long a change may take to reach the ledger before its addresses are reported.
const SETTLE: Duration = Duration::from_secs(2);

/// One owner, as a controller sees it.
#[derive(Clone, Debug)]
pub struct Use {
    /// What it carries, which may be nothing.
    pub carried: Adoption,
    /// Whether its claim may rightly hold more than that, as while a grant is on its way to it.
    pub awaits: bool,
    /// A time since when it has certainly carried all that.
    pub since: Option<Time>,
}

impl Use {
    pub fn of<C: Controller>(
        cache: &Cache<C>,
        records: &Records,
        key: &Key,
        owner: &Object<C::Owner>,
        is_waiting: bool,
    ) -> Self {
        let (controller, carried) = (&cache.controller, cache.fact(key, owner).adoption);
        let claimed = records.claim(&carried.key).into_iter().flat_map(|claim| claim.blocks());
        let mut pending = claimed.filter(|block| !carried.blocks.contains(block));
        let awaits = owner.body.is_err()
            || is_waiting && pending.all(|it| controller.may_receive(owner, it));
        Self { since: controller.carried_since(owner), awaits, carried }
    }
}

/// Addresses, with their spaces.
type Ranges = Vec<(Name, Range)>;
/// Where claims and uses differ.
type Differences = HashMap<ClaimKey, Ranges>;

fn differences(claims: &[Arc<Claim>], uses: impl IntoIterator<Item: Borrow<Use>>) -> Differences {
    let mut unmatched: HashMap<_, _> = claims.iter().map(|claim| (&claim.key, claim)).collect();
    let mut found = Differences::new();
    let mut note = |key: &ClaimKey, space: &Name, addresses: AddressSet| {
        for range in addresses.ranges() {
            found.entry(key.clone()).or_default().push((space.clone(), *range));
        }
    };
    for it in uses {
        let Use { carried: Adoption { key, space, blocks, .. }, awaits, .. } = it.borrow();
        let claim = unmatched.get(key).filter(|claim| claim.space == *space || blocks.is_empty());
        let claim = claim.is_some().then(|| unmatched.remove(key)).flatten();
        if claim.is_some_and(|claim| claim.blocks().eq(blocks.iter().copied())) {
            continue;
        }
        let carried: AddressSet = blocks.iter().copied().collect();
        let claimed = claim.map(|claim| claim.addresses()).unwrap_or_default();
        note(key, space, carried.without(&claimed));
        if let Some(claim) = claim.filter(|_| !awaits) {
            note(key, &claim.space, claimed.without(&carried));
        }
    }
    unmatched.into_values().for_each(|claim| note(&claim.key, &claim.space, claim.addresses()));
    found
}

/// The differences that a session has found, each with when it first did.
#[derive(Default)]
pub struct Audit {
    found: HashMap<ClaimKey, (Option<Duration>, Ranges)>,
}

impl Audit {
    /// Compares anew.
    pub fn compare(
        &mut self,
        claims: &[Arc<Claim>],
        uses: impl IntoIterator<Item: Borrow<Use>>,
        now: Duration,
    ) {
        let since = |key: &ClaimKey| self.found.get(key).map_or(Some(now), |(since, _)| *since);
        let found = differences(claims, uses).into_iter();
        self.found = found.map(|(key, ranges)| (key.clone(), (since(&key), ranges))).collect();
    }

    /// Compares after an absence, when any difference may be old. The cache may still lag, so the
    /// claims that were there `before` a list must also be in that `list`.
    pub fn compare_all(
        &mut self,
        claims: &[Arc<Claim>],
        uses: &[Use],
        before: &[Arc<Claim>],
        list: Vec<Adoption>,
    ) {
        let list: Vec<_> =
            list.into_iter().map(|carried| Use { carried, awaits: false, since: None }).collect();
        let (mut then, mut found) = (differences(before, &list), differences(claims, uses));
        for (key, ranges) in differences(claims, &list) {
            if then.remove(&key).is_some() {
                found.entry(key).or_default().extend(ranges);
            }
        }
        self.found = found.into_iter().map(|(key, ranges)| (key, (None, ranges))).collect();
    }

    /// The addresses that have differed for too long.
    pub fn unrecorded(&self, now: Duration) -> Areas {
        let is_late = |since: &Option<Duration>| since.is_none_or(|since| now - since >= SETTLE);
        let late = self.found.values().filter(|(since, _)| is_late(since));
        late.flat_map(|(_, ranges)| ranges.iter().cloned()).collect()
    }
}

/// The owners that have provably had their addresses for longer than their claims say, newest first.
pub fn proofs(claims: &[Arc<Claim>], uses: &[Use]) -> Vec<(ClaimKey, Time)> {
    let claims: HashMap<_, _> = claims.iter().map(|claim| (&claim.key, claim)).collect();
    let proof = |Use { carried, since, .. }: &Use| {
        let (claim, since) = (claims.get(&carried.key)?, (*since)?);
        let is_all = claim.addresses() == carried.blocks.iter().copied().collect();
        let is_earlier = claim.holdings.iter().any(|holding| since < holding.since);
        (is_all && is_earlier).then(|| (carried.key.clone(), since))
    };
    let mut proofs: Vec<_> = uses.iter().filter_map(proof).collect();
    proofs.sort_by_key(|(_, since)| std::cmp::Reverse(*since));
    proofs
}

#[cfg(test)]
mod tests {
    use cadastre_ledger::{Holding, Owner, parse_list};

    use super::*;

    fn carrying(uid: &str, blocks: &str, awaits: bool) -> Use {
        let (key, blocks) = (ClaimKey::new("m", uid, "p"), parse_list(blocks).unwrap());
        let carried = Adoption { key, space: "s".into(), owner: Owner::default(), blocks };
        Use { carried, awaits, since: None }
    }

    fn claim(uid: &str, blocks: &str) -> Arc<Claim> {
        let Adoption { key, space, owner, blocks } = carrying(uid, blocks, false).carried;
        let holdings = blocks.into_iter().map(|block| Holding { block, since: Time(9) }).collect();
        Claim { key, space, owner, holdings }.into()
    }

    fn text(areas: Areas) -> String {
        areas.iter().map(|(_, ranges)| format!("{ranges:?}")).collect()
    }

    #[test]
    fn a_difference_is_reported_once_it_has_lasted() {
        let claims = [claim("a", "10.0.0.1,10.0.0.3")];
        for (uses, expected) in [
            (vec![carrying("a", "10.0.0.3,10.0.0.1", false)], ""),
            (vec![], "[10.0.0.1/32, 10.0.0.3/32]"),
            (vec![carrying("a", "10.0.0.1", false)], "[10.0.0.3/32]"),
            (vec![carrying("a", "", true)], ""),
            (vec![carrying("a", "10.0.0.5", true)], "[10.0.0.5/32]"),
            (vec![carrying("a", "", true), carrying("b", "10.0.0.7", false)], "[10.0.0.7/32]"),
        ] {
            let (mut audit, start) = (Audit::default(), Duration::ZERO);
            audit.compare(&claims, &uses, start);
            assert_eq!(text(audit.unrecorded(start)), "");
            audit.compare(&claims, &uses, start + SETTLE);
            assert_eq!(text(audit.unrecorded(start + SETTLE)), expected, "{uses:?}");
        }
    }

    #[test]
    fn after_an_absence_a_list_outweighs_a_cache_that_lags() {
        let (left, granted) = (claim("left", "10.0.0.1"), claim("granted", "10.0.0.3"));
        let cache = [carrying("left", "10.0.0.1", false), carrying("granted", "10.0.0.3", false)];
        let mut audit = Audit::default();
        audit.compare_all(&[left.clone(), granted], &cache, &[left], Vec::new());
        assert_eq!(text(audit.unrecorded(Duration::ZERO)), "[10.0.0.1/32]");
    }
}
