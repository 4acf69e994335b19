//! One load of the ledger, and what ends with it: sessions and watches.

use cadastre_api::v1::Header;
use cadastre_ledger::{Ledger, Pool, Retention, Time};

use super::{Feed, Sessions};

/// What the flags say about every load.
pub struct Settings {
    pub retention: Retention,
    pub reserved: Vec<Pool>,
}

impl Settings {
    pub fn empty_ledger(&self) -> Ledger {
        Ledger::new(self.retention, Time::now())
    }

    /// Readies a loaded or imported ledger to be served.
    pub fn prepare(&self, ledger: &mut Ledger) -> Result<(), cadastre_ledger::Error> {
        ledger.advance(Time::now());
        ledger.found(random_id());
        ledger.replace_pools(crate::reserved::MANAGER, &self.reserved)
    }
}

pub fn random_id() -> String {
    format!("{:016x}", rand::random::<u64>())
}

pub struct Books {
    pub ledger: Ledger,
    pub epoch: String,
    pub revision: u64,
    /// The revision at which the epoch began.
    pub loaded_revision: u64,
    pub leading: bool,
    /// Whether the ledger came from an import, and is not in the store yet.
    pub imported: bool,
    pub sessions: Sessions,
    pub feed: Feed,
}

impl Books {
    pub fn new(ledger: Ledger, revision: u64, leading: bool) -> Self {
        Self {
            ledger,
            epoch: random_id(),
            revision,
            loaded_revision: revision,
            leading,
            imported: false,
            sessions: Sessions::default(),
            feed: Feed::new(revision),
        }
    }

    pub fn header(&self) -> Header {
        Header { epoch: self.epoch.clone(), revision: self.revision }
    }
}
