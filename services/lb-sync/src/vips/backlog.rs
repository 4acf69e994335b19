//! Which Services need a look, and how each stood after its last. Unlike the kit's queue, it hands
//! out many keys at once, so that they can share a transaction.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    net::IpAddr,
};

use cadastre_controller::Key;
use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Backlog {
    state: Mutex<State>,
    wake: Notify,
}

#[derive(Default)]
struct State {
    connected: bool,
    everything: bool,
    order: VecDeque<Key>,
    due: HashSet<Key>,
    /// Taken, and not yet found to need no change.
    unsettled: HashSet<Key>,
    statuses: HashMap<Key, VipStatus>,
}

/// A count of VIPs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub wanted: usize,
    pub out_of_sync: usize,
}

/// What the last plan for a Service came to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VipStatus {
    pub tally: Tally,
    /// Its load balancer addresses that have VIPs.
    pub exposed: BTreeSet<IpAddr>,
    /// The VPC that its VIPs are in, and what its annotation said.
    pub vpc: Option<(String, String)>,
}

impl State {
    fn add(&mut self, key: Key) {
        if self.due.insert(key.clone()) {
            self.order.push_back(key);
        }
    }
}

impl Backlog {
    pub fn add(&self, keys: impl IntoIterator<Item = Key>) {
        for key in keys {
            self.state.lock().add(key);
            self.wake.notify_one();
        }
    }

    pub fn add_everything(&self) {
        self.state.lock().everything = true;
        self.wake.notify_one();
    }

    /// Resolves once something may have been added.
    pub async fn woken(&self) {
        self.wake.notified().await;
    }

    /// Up to `most` keys, the longest waiting first. `everything` says what that word stands for.
    pub fn take(&self, most: usize, everything: impl FnOnce() -> Vec<Key>) -> Vec<Key> {
        let state = &mut *self.state.lock();
        if std::mem::take(&mut state.everything) {
            everything().into_iter().for_each(|key| state.add(key));
        }
        let keys: Vec<Key> = state.order.drain(..most.min(state.order.len())).collect();
        for key in &keys {
            state.due.remove(key);
            state.unsettled.insert(key.clone());
        }
        keys
    }

    /// `settled` says that OVN is known to hold just what was planned.
    pub fn record(&self, key: &Key, status: VipStatus, settled: bool) {
        let mut state = self.state.lock();
        if settled {
            state.unsettled.remove(key);
        }
        if status == VipStatus::default() {
            state.statuses.remove(key);
        } else {
            state.statuses.insert(key.clone(), status);
        }
    }

    /// How a Service stands in OVN, unless that is unknown or about to change.
    pub fn settled(&self, key: &Key) -> Option<VipStatus> {
        let state = self.state.lock();
        let moving = state.due.contains(key) || state.unsettled.contains(key);
        (state.connected && !moving).then(|| state.statuses.get(key).cloned().unwrap_or_default())
    }

    /// Every key that has a status or has not settled.
    pub fn known(&self) -> Vec<Key> {
        let state = self.state.lock();
        state.statuses.keys().chain(&state.unsettled).cloned().collect()
    }

    pub fn set_connected(&self, connected: bool) {
        self.state.lock().connected = connected;
    }

    pub fn is_connected(&self) -> bool {
        self.state.lock().connected
    }

    pub fn tally(&self) -> Tally {
        self.state.lock().statuses.values().fold(Tally::default(), |sum, it| Tally {
            wanted: sum.wanted + it.tally.wanted,
            out_of_sync: sum.out_of_sync + it.tally.out_of_sync,
        })
    }
}
