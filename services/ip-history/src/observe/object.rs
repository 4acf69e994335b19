//! What Pods, Nodes and Services have in common.

use cadastre_controller::{Lean, Meta, Object};
use cadastre_history::{Feed, Hold, Holder, Sighting, Use};
use cadastre_ledger::{Block, Name};

/// The most addresses that are recorded of one object. Whoever makes a Pod can write its annotations.
const MOST_ADDRESSES: usize = 256;

/// The part of an object that says which addresses it has.
pub trait Kind: Lean {
    const FEED: Feed;
    const NAME: &str;

    /// Adds what it says to what its metadata does.
    fn show(&self, meta: &Meta, sighting: &mut Sighting);
}

pub fn sighting<T: Kind>(Object { meta, body }: &Object<T>) -> Sighting {
    let [namespace, name, uid] = [&meta.namespace, &meta.name, &meta.uid].map(Name::from);
    let holder =
        Holder { kind: Name::new_static(T::NAME), namespace, name, uid, ..Holder::default() };
    let mut sighting =
        Sighting { holder, not_before: meta.creation_timestamp.into(), ..Sighting::default() };
    match body {
        Ok(body) => body.show(meta, &mut sighting),
        Err(error) => tracing::warn!(error, "cannot read the addresses of {}", sighting.holder),
    }
    sighting.holds.truncate(MOST_ADDRESSES);
    sighting.former.truncate(MOST_ADDRESSES);
    sighting
}

/// Reads addresses as Kubernetes does, and passes over what is none, such as a headless Service's `None`.
pub fn addresses<'a>(
    texts: impl IntoIterator<Item = &'a String>,
    used_as: Use,
) -> impl Iterator<Item = Hold> {
    // Some network plugins report an interface's address with its prefix length.
    let read = |text: &String| Block::from_kubernetes(text.split('/').next()?).ok();
    texts.into_iter().filter_map(read).map(move |address| Hold::new(address, used_as))
}

/// The sighting of an object with these parts.
#[cfg(test)]
pub fn example<T: Kind>(mut object: serde_json::Value) -> Sighting {
    for (field, value) in
        [("name", "a"), ("uid", "1"), ("creationTimestamp", "2026-03-01T00:00:00Z")]
    {
        object["metadata"][field] = value.into();
    }
    let object = Object::<T>::decode(&object.to_string()).unwrap();
    assert_eq!(object.body.as_ref().err(), None);
    sighting(&object)
}

/// Its holds, as `<address> <use> <network>`.
#[cfg(test)]
pub fn holds(sighting: &Sighting) -> Vec<String> {
    let line = |it: &Hold| {
        format!("{} {} {}", it.block, it.used_as.as_str(), it.network)
            .replace("/32 ", " ")
            .replace("/128 ", " ")
            .trim()
            .into()
    };
    sighting.holds.iter().map(line).collect()
}
