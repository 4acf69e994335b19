//! How full each tenant's cluster has made what is delegated to it.

use std::collections::HashMap;

use cadastre_claims::Key;
use cadastre_client::Delegation;
use cadastre_ledger::Count;
use parking_lot::Mutex;

/// Of all the delegated blocks of one allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fill {
    pub size: Count,
    /// What its delegate cannot draw: held, or reserved.
    pub taken: Count,
}

impl Fill {
    pub fn reaches(self, percent: i64) -> bool {
        self.taken.as_f64() * 100.0 >= self.size.as_f64() * percent as f64
    }
}

/// As the allocator last said.
#[derive(Default)]
pub struct Fills(Mutex<HashMap<Key, Fill>>);

impl Fills {
    pub fn get(&self, key: &Key) -> Option<Fill> {
        self.0.lock().get(key).copied()
    }

    /// Takes in a list of them all, and says whose have changed.
    pub fn set(&self, delegations: &[Delegation]) -> Vec<Key> {
        let fill = |Delegation { claim, usage }: &Delegation| {
            let size = usage.iter().map(|(_, it)| it.size).sum();
            let taken = usage.iter().map(|(_, it)| it.used + it.reserved).sum();
            (Key::from(&claim.owner), Fill { size, taken })
        };
        let fills = &mut *self.0.lock();
        let old = std::mem::replace(fills, delegations.iter().map(fill).collect());
        let changed = fills.iter().filter(|(key, fill)| old.get(key) != Some(fill));
        let mut keys = Vec::from_iter(changed.map(|(key, _)| key.clone()));
        keys.sort();
        keys
    }
}
