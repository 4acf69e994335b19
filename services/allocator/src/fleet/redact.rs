//! Refusals that name nothing of another cluster.

use std::sync::Arc;

use cadastre_api::Refusal;
use cadastre_ledger::Error;

use super::scope::Scope;

/// The ledger's `error`, as a caller with that `scope` may see it.
pub fn refusal_for(scope: Option<&Arc<Scope>>, error: Error) -> Refusal {
    let mut refusal = Refusal::from(error.clone());
    let Some(scope) = scope else { return refusal };
    if let Some(message) = discreet_message(scope, &error) {
        refusal.message = message;
        refusal.holders.retain(|claim| scope.sees_claim(claim));
        refusal.pools.retain(|pool| scope.owns(&pool.manager));
    }
    refusal
}

/// `None` if its own message gives nothing away.
fn discreet_message(scope: &Scope, error: &Error) -> Option<String> {
    let cluster = scope.cluster();
    Some(match error {
        Error::Held { block, holders } if !holders.iter().all(|it| scope.sees_claim(it)) => {
            format!("{block} is held outside cluster {cluster}; the hub's admins can see by whom")
        }
        Error::PoolOverlap { name, other, at } if !scope.owns(&other.manager) => format!(
            "pool {name} overlaps a pool outside cluster {cluster} at {at}, and two managers cannot \
             draw one address; to draw from the cluster's slice, make it a delegated pool"
        ),
        Error::CannotGrow { block, len, cause } => {
            let cause = Error::Invalid(discreet_message(scope, cause)?).into();
            Error::CannotGrow { block: *block, len: *len, cause }.to_string()
        }
        Error::WrongCluster { pinned, offered } if pinned.name != cluster => format!(
            "the kube-system UID {} is pinned to another name than {cluster}; check the kubeconfig, \
             and if the cluster was really renamed, run `kubectl cadastre rebind` on the hub",
            offered.uid
        ),
        _ => return None,
    })
}
