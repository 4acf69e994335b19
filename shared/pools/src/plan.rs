//! What one pool object needs. There is no I/O here.

use cadastre_claims::Finding;
use cadastre_controller::Object;
use cadastre_crds::{READY, Verdict};
use cadastre_ledger::{AddressSet, Usage};

use crate::{Description, Phase, PoolKind, PoolObject, Report};

/// What the claims engine and the ledger say of a pool.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Those that have, or are about to get, addresses from it.
    pub holders: usize,
    /// Why the ledger lets it hand out nothing.
    pub refusal: Option<Finding>,
    /// Its addresses that something in the cluster uses.
    pub passed_over: AddressSet,
    /// Unset without a session. Then `holders` may lack grants that are on their way.
    pub usage: Option<Vec<(Option<String>, Usage)>>,
    /// Whether the ledger itself has just listed no claim in it.
    pub is_confirmed_empty: bool,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    LetGo,
    Publish(Report),
}

pub fn plan<K: PoolKind>(
    kind: &K,
    pool: &Object<PoolObject<K::Spec>>,
    description: &Description,
    tally: Tally,
) -> Option<Step> {
    let (status, mut holders) = (&pool.body.as_ref().ok()?.status, tally.holders);
    if description.phase == Phase::Terminating && holders == 0 && tally.is_confirmed_empty {
        return Some(Step::LetGo);
    }
    if tally.usage.is_none() {
        // Only the ledger could overturn what was said of this very spec.
        let said_of = status.condition(READY).and_then(|ready| ready.observed_generation);
        if description.phase.is_on_offer() && said_of == Some(pool.meta.generation) {
            return None;
        }
        holders = holders.max(status.holders.try_into().unwrap_or_default());
    }
    let ready = match (&description.phase, tally.refusal) {
        (Phase::Terminating, _) => {
            Verdict::not_ready(K::TERMINATING, kind.deletion_waits_for(holders))
        }
        (Phase::Invalid(mistake), _) => Verdict::not_ready(K::INVALID, mistake),
        (_, Some(refusal)) => Verdict::not_ready(refusal.reason, refusal.note),
        (Phase::Draining, _) => Verdict::not_ready("Draining", "it grants nothing more"),
        (Phase::Serving | Phase::Unprotected, None) => Verdict::ready(),
    };
    let mut verdicts = vec![ready];
    verdicts.extend(kind.warnings(&pool.meta.name, tally.usage.as_deref().unwrap_or_default()));
    if let [first, rest @ ..] = tally.passed_over.ranges() {
        let more =
            if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        let message = format!("what the cluster already uses is not handed out: {first}{more}");
        verdicts.push(Verdict::warning("AddressesInUse", "PassedOver", message));
    }
    let ranges = description.ranges.clone();
    Some(Step::Publish(Report { verdicts, ranges, holders, usage: tally.usage }))
}

#[cfg(test)]
mod tests {
    use cadastre_claims::Holders;
    use serde_json::json;

    use super::*;

    struct Plain;

    impl PoolKind for Plain {
        type Spec = ();

        fn describe(&self, _: &Object<PoolObject<()>>) -> Result<Description, String> {
            Err("it is described by the test".into())
        }

        fn deletion_waits_for(&self, holders: usize) -> String {
            format!("{holders} left")
        }

        fn warnings(&self, _: &str, _: &[(Option<String>, Usage)]) -> Vec<Verdict> {
            Vec::new()
        }
    }

    #[test]
    fn a_pool_goes_only_on_the_ledgers_word_and_says_how_it_stands() {
        let ready = json!({
            "type": "Ready", "status": "False", "reason": "Refused", "message": "",
            "observedGeneration": 1, "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        let pool = json!({
            "metadata": {"generation": 1}, "spec": null, "status": {"holders": 2, "conditions": [ready]},
        });
        let pool = Object::decode(&pool.to_string()).unwrap();
        let known = Tally { usage: Some(vec![]), ..Tally::default() };
        let refused = Tally { refusal: Some(Finding::new("Refused", "no")), ..known.clone() };
        let empty = Tally { is_confirmed_empty: true, ..known.clone() };
        let passed_over =
            ["10.0.0.1".parse::<cadastre_ledger::Block>().unwrap()].into_iter().collect();
        for (phase, tally, expected) in [
            (Phase::Terminating, empty.clone(), "goes"),
            (Phase::Terminating, Tally { holders: 1, ..empty }, "1 Terminating"),
            (Phase::Terminating, known.clone(), "0 Terminating"),
            (Phase::Terminating, Tally::default(), "2 Terminating"),
            (Phase::Serving, Tally::default(), "stays as it is"),
            (Phase::Serving, known.clone(), "0 Serving"),
            (Phase::Serving, Tally { passed_over, ..known.clone() }, "0 Serving PassedOver"),
            (Phase::Draining, known, "0 Draining"),
            (Phase::Draining, refused.clone(), "0 Refused"),
            (Phase::Invalid("bad".into()), refused, "0 InvalidSpec"),
        ] {
            let holders = Holders::Named("p".into());
            let description = Description { phase, ranges: vec![], ledger_pools: vec![], holders };
            let outcome = match plan(&Plain, &pool, &description, tally) {
                None => "stays as it is".into(),
                Some(Step::LetGo) => "goes".into(),
                Some(Step::Publish(Report { verdicts, holders, .. })) => {
                    verdicts.iter().fold(holders.to_string(), |all, it| all + " " + it.reason)
                }
            };
            assert_eq!(outcome, expected, "{description:?}");
        }
    }
}
