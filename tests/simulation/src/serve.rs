//! A session's reads and writes, made on a real ledger.

use std::sync::Arc;

use cadastre_claims::{Call, Delegations, Fact, Held, Refusal, Reply};
use cadastre_ledger::{Claim, Error, Ledger};

/// `None` for the calls that are about the session itself.
pub fn serve(ledger: &mut Ledger, manager: &str, revision: u64, call: &Call) -> Option<Reply> {
    fn each<I, T: Into<Option<Arc<Claim>>>>(
        ledger: &mut Ledger,
        items: &[I],
        write: impl Fn(&mut Ledger, &I) -> Result<T, Error>,
    ) -> Vec<Result<Option<Held>, Refusal>> {
        let result = |item| {
            let left = write(ledger, item)?.into();
            Ok(left.map(|claim| Held { contested: ledger.is_contested(&claim), claim }))
        };
        items.iter().map(result).collect()
    }
    Some(match call {
        Call::Open | Call::Confirm(_) => return None,
        Call::Load => Reply::Loaded(
            ledger.claims().filter(|it| it.key.manager == manager).cloned().collect(),
            ledger
                .pools()
                .filter(|it| it.key.manager == manager)
                .map(|it| (**it).clone())
                .collect(),
            Delegations::of(ledger.parents_of(manager)),
        ),
        Call::Declare { delete, put } => {
            delete.iter().for_each(|key| drop(ledger.delete_pool(key)));
            let put = put.iter().map(|pool| Ok((*ledger.put_pool(pool.clone())?).clone()));
            Reply::Declared(revision, put.collect())
        }
        Call::Adopt(items) => Reply::Written(
            revision,
            each(ledger, items, |all, it: &Fact| all.adopt_for(it, it.delegate.as_deref())),
        ),
        Call::Allocate(items) => Reply::Written(revision, each(ledger, items, Ledger::allocate)),
        Call::Release(items) => Reply::Written(
            revision,
            each(ledger, items, |all, it| all.release(&it.key, &it.blocks)),
        ),
    })
}
