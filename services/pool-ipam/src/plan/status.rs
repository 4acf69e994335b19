//! What an IPAMPool's conditions should say.

use cadastre_crds::Verdict;
use cadastre_ledger::Usage;

use crate::catalog::{Catalog, Offering, Standing, Terms, size_of};

/// What the ledger says about one pool.
#[derive(Default)]
pub struct Tally {
    /// The namespaces that have, or are about to get, an allocation.
    pub holders: usize,
    /// With the datacenter.
    pub usage: Vec<(Option<String>, Usage)>,
    pub refusal: Option<String>,
}

/// `Ready`, and then any warnings.
pub fn verdicts(catalog: &Catalog, pool: &Offering, tally: &Tally) -> Vec<Verdict> {
    let mistake = pool.datacenters.values().find_map(|terms| terms.as_ref().err());
    let ready = match (&pool.standing, mistake, &tally.refusal) {
        (Standing::Terminating, ..) => Verdict::not_ready(
            "Terminating",
            format!(
                "deletion waits for its IPAMAllocations: {} left; delete them, or remove their datacenters",
                tally.holders
            ),
        ),
        (_, Some(mistake), _) => Verdict::not_ready("InvalidSpec", mistake),
        (_, _, Some(refusal)) => Verdict::not_ready("Refused", refusal),
        _ => Verdict::ready(),
    };
    [Some(ready), overlapping(catalog, pool), exhausted(pool, tally)]
        .into_iter()
        .flatten()
        .collect()
}

fn overlapping(catalog: &Catalog, pool: &Offering) -> Option<Verdict> {
    let addresses = |terms: &Terms| terms.extent.without(&terms.excluded);
    let others = || catalog.offerings.values().filter(|other| other.name != pool.name);
    let message = pool.terms().find_map(|(datacenter, terms)| {
        let own = addresses(terms);
        others().find_map(|other| {
            let theirs = addresses(other.datacenters.get(datacenter)?.as_ref().ok()?);
            let (name, shared) = (&other.name, *own.intersection(&theirs).ranges().first()?);
            Some(format!(
                "pool {name} has {shared} in {datacenter} too; no address is handed out twice"
            ))
        })
    })?;
    Some(Verdict::warning("Overlapping", "SharedAddresses", message))
}

fn exhausted(pool: &Offering, tally: &Tally) -> Option<Verdict> {
    let full = pool.terms().filter(|(datacenter, terms)| {
        let usage = tally.usage.iter().find(|(of, _)| of.as_deref() == Some(datacenter));
        usage.is_some_and(|(_, usage)| usage.free + usage.resting < size_of(terms.usual))
    });
    let full: Vec<&str> = full.map(|(datacenter, _)| datacenter).collect();
    let message = format!("there is no room for another tenant in {}", full.join(", "));
    (!full.is_empty()).then(|| Verdict::warning("Exhausted", "NoRoom", message))
}
