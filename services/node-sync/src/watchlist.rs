//! The Nodes that are not Ready, and what has been seen of their VMs.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use cadastre_azure::ResourceId;
use cadastre_controller::{Key, Meta};

/// Half of what the ARM client allows itself, which leaves the rest for new Nodes.
const TIME_PER_READ: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Watchlist {
    nodes: HashMap<Key, Entry>,
    /// For each list or single VM that has to be read, how many Nodes depend on it.
    sources: HashMap<ResourceId, usize>,
}

struct Entry {
    uid: String,
    source: ResourceId,
    since: Instant,
    missing_since: Option<Instant>,
}

impl Watchlist {
    /// Notes that a Node is not Ready, and says for how long that has been known.
    pub fn watch(&mut self, node: &Meta, vm: &ResourceId) -> Duration {
        let key = node.key();
        if let Some(entry) = self.nodes.get(&key).filter(|entry| entry.uid == node.uid) {
            return entry.since.elapsed();
        }
        self.forget(&key);
        let source = if vm.is_in_scale_set() { vm.list() } else { vm.clone() };
        *self.sources.entry(source.clone()).or_default() += 1;
        let uid = node.uid.clone();
        self.nodes.insert(key, Entry { uid, source, since: Instant::now(), missing_since: None });
        Duration::ZERO
    }

    pub fn forget(&mut self, key: &Key) {
        let Some(Entry { source, .. }) = self.nodes.remove(key) else { return };
        match self.sources.get_mut(&source) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.sources.remove(&source)),
        }
    }

    /// Notes that a Node's VM is missing, and says for how long it has been.
    pub fn missing(&mut self, key: &Key) -> Duration {
        let entry = self.nodes.get_mut(key);
        entry.map_or(Duration::ZERO, |e| e.missing_since.get_or_insert_with(Instant::now).elapsed())
    }

    /// Notes that a Node's VM exists.
    pub fn present(&mut self, key: &Key) {
        if let Some(entry) = self.nodes.get_mut(key) {
            entry.missing_since = None;
        }
    }

    /// The shortest period in which all of them can be looked at within the budget of reads.
    pub fn round(&self) -> Duration {
        TIME_PER_READ * self.sources.len().try_into().unwrap_or(u32::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn watch(list: &mut Watchlist, name: usize, uid: &str, path: &str) -> Key {
        let meta = Meta { name: name.to_string(), uid: uid.into(), ..Meta::default() };
        list.watch(&meta, &ResourceId::compute("s", "g", &format!("{path}/{name}")).unwrap());
        meta.key()
    }

    #[test]
    fn a_scale_set_costs_one_read_and_other_vms_one_each() {
        let mut list = Watchlist::default();
        let path = |n| {
            if n < 10 { "virtualMachines" } else { "virtualMachineScaleSets/a/virtualMachines" }
        };
        let keys: Vec<_> =
            (0..100).chain(0..100).map(|n| watch(&mut list, n, "1", path(n))).collect();
        assert_eq!(list.round(), TIME_PER_READ * 11);
        keys[..99].iter().for_each(|key| list.forget(key));
        assert_eq!(list.round(), TIME_PER_READ);
    }

    #[test]
    fn a_new_node_of_the_same_name_gets_a_grace_period_of_its_own() {
        let mut list = Watchlist::default();
        let key = watch(&mut list, 0, "old", "virtualMachines");
        list.missing(&key);
        watch(&mut list, 0, "old", "virtualMachines");
        assert!(list.nodes[&key].missing_since.is_some());
        watch(&mut list, 0, "new", "virtualMachines");
        assert!(list.nodes[&key].missing_since.is_none());
    }
}
