//! Addresses that programs read in different ways, or not at all.

use cadastre_ledger::Range;

use crate::check::audit::Audit;
use crate::check::catalog::Reason;
use crate::cluster::{Kind, Spelling};

pub fn check(audit: &mut Audit<'_>) {
    let snapshot = audit.snapshot;
    for object in Kind::all().flat_map(|kind| snapshot.objects(kind)) {
        for Spelling { field, text, meaning } in &object.spellings {
            let (reason, problem) = match meaning {
                Some(meaning) => (Reason::AddressNotCanonical, format!("write {meaning}")),
                None => (Reason::AddressInvalid, "that is no address or range".into()),
            };
            let text: String = text.chars().take(80).collect();
            let message = format!("{} has {text:?} in {field}; {problem}", object.id);
            let range = meaning.as_deref().and_then(|meaning| Range::from_kubernetes(meaning).ok());
            audit.find(reason, range, [&object.id], message);
        }
    }
}
