//! Finding objects by something other than their name.

use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
    sync::Arc,
};

use cadastre_claims::BlockMap;
use cadastre_ledger::Block;
use parking_lot::RwLock;

use crate::{Change, Key, Object};

/// The keys of objects by the values `V` that they carry, such as Services by ClusterIP. Call
/// [`Index::update`] first thing in the watch's callback.
pub struct Index<T, V> {
    values_of: fn(&Object<T>) -> Vec<V>,
    keys: Arc<RwLock<HashMap<V, BTreeSet<Key>>>>,
}

impl<T, V> Clone for Index<T, V> {
    fn clone(&self) -> Self {
        Self { values_of: self.values_of, keys: self.keys.clone() }
    }
}

impl<T, V: Eq + Hash> Index<T, V> {
    /// An empty index.
    pub fn new(values_of: fn(&Object<T>) -> Vec<V>) -> Self {
        Self { values_of, keys: Arc::default() }
    }

    /// Takes in one change.
    pub fn update(&self, change: &Change<T>) {
        let mut index = self.keys.write();
        for value in change.old.into_iter().flat_map(self.values_of) {
            if index.get_mut(&value).is_some_and(|keys| keys.remove(change.key) && keys.is_empty())
            {
                index.remove(&value);
            }
        }
        for value in change.new.into_iter().flat_map(self.values_of) {
            index.entry(value).or_default().insert(change.key.clone());
        }
    }

    /// The objects that carry `value`, in order of key.
    pub fn get(&self, value: &V) -> Vec<Key> {
        self.keys.read().get(value).into_iter().flatten().cloned().collect()
    }
}

/// An [`Index`] of the blocks that objects carry, which also finds those that only overlap.
pub struct BlockIndex<T> {
    blocks_of: fn(&Object<T>) -> Vec<Block>,
    keys: Arc<RwLock<BlockMap<Key>>>,
}

impl<T> Clone for BlockIndex<T> {
    fn clone(&self) -> Self {
        Self { blocks_of: self.blocks_of, keys: self.keys.clone() }
    }
}

impl<T> BlockIndex<T> {
    /// An empty index.
    pub fn new(blocks_of: fn(&Object<T>) -> Vec<Block>) -> Self {
        Self { blocks_of, keys: Arc::default() }
    }

    /// Takes in one change.
    pub fn update(&self, change: &Change<T>) {
        let mut index = self.keys.write();
        for block in change.old.into_iter().flat_map(self.blocks_of) {
            index.remove(block, change.key);
        }
        for block in change.new.into_iter().flat_map(self.blocks_of) {
            index.insert(block, change.key.clone());
        }
    }

    /// The objects that carry any address of `blocks`, in order of key.
    pub fn overlapping(&self, blocks: impl IntoIterator<Item = Block>) -> BTreeSet<Key> {
        let index = self.keys.read();
        let found = blocks.into_iter().flat_map(|block| index.overlapping(block));
        found.flat_map(|(_, keys)| keys).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Meta;

    #[test]
    fn an_index_follows_edits_and_deletions() {
        let index = Index::new(|object: &Object<Vec<u8>>| object.body.clone().unwrap());
        let [first, second] =
            [vec![1, 2], vec![2, 3]].map(|body| Object { meta: Meta::default(), body: Ok(body) });
        let (a, b) = (Key::cluster("a"), Key::cluster("b"));
        index.update(&Change { key: &a, old: None, new: Some(&first) });
        index.update(&Change { key: &b, old: None, new: Some(&first) });
        index.update(&Change { key: &a, old: Some(&first), new: Some(&second) });
        assert_eq!(index.get(&2), [a.clone(), b.clone()]);
        index.update(&Change { key: &b, old: Some(&first), new: None });
        assert_eq!([1, 2, 3].map(|value| index.get(&value)), [vec![], vec![a.clone()], vec![a]]);
        assert_eq!(index.keys.read().len(), 2);
    }

    #[test]
    fn a_block_index_finds_wider_equal_and_narrower_blocks() {
        let index = BlockIndex::new(|object: &Object<Block>| vec![object.body.clone().unwrap()]);
        let object = |cidr: &str| Object { meta: Meta::default(), body: Ok(cidr.parse().unwrap()) };
        for cidr in
            ["10.0.0.0/8", "10.1.0.0/24", "10.1.1.0/24", "10.1.1.128/25", "10.1.2.0/24", "::/0"]
        {
            index.update(&Change { key: &Key::cluster(cidr), old: None, new: Some(&object(cidr)) });
        }
        let found = || {
            Vec::from_iter(
                index.overlapping(object("10.1.1.0/24").body).into_iter().map(|key| key.name),
            )
        };
        assert_eq!(found(), ["10.0.0.0/8", "10.1.1.0/24", "10.1.1.128/25"]);
        index.update(&Change {
            key: &Key::cluster("10.0.0.0/8"),
            old: Some(&object("10.0.0.0/8")),
            new: None,
        });
        assert_eq!(found(), ["10.1.1.0/24", "10.1.1.128/25"]);
    }
}
