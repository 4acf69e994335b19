//! Which creates may still land.
//!
//! A create cannot be made conditional on anything, so nothing can fence one that got no answer. Its
//! addresses stay claimed until the API server must have given it up.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use cadastre_controller::Key;
use parking_lot::Mutex;

pub struct Doubts {
    grace: Duration,
    /// Until then, a create by the previous leader may land, for any key not in `until`.
    inherited: Instant,
    until: Mutex<HashMap<Key, Instant>>,
}

impl Doubts {
    pub fn new(grace: Duration) -> Self {
        Self { grace, inherited: Instant::now() + grace, until: Mutex::default() }
    }

    /// The previous leader has no create on its way for `key`, which had no claim. That the object
    /// exists would prove nothing: it may come from a retry, while the first try still hangs.
    pub fn settle(&self, key: &Key) {
        let now = Instant::now();
        if now < self.inherited {
            self.until.lock().entry(key.clone()).or_insert(now);
        }
    }

    /// A create for `key` has just gone unanswered.
    pub fn raise(&self, key: &Key) {
        self.until.lock().insert(key.clone(), Instant::now() + self.grace);
    }

    /// For how much longer a create for `key` may land.
    pub fn remaining(&self, key: &Key) -> Option<Duration> {
        let until = self.until.lock().get(key).copied().unwrap_or(self.inherited);
        until.checked_duration_since(Instant::now()).filter(|left| !left.is_zero())
    }

    /// Forgets what no longer matters.
    pub fn prune(&self) {
        let now = Instant::now();
        if now > self.inherited {
            self.until.lock().retain(|_, until| *until > now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_starts_in_doubt_and_an_unanswered_create_is_not_settled_by_another() {
        let (doubts, key) = (Doubts::new(Duration::from_secs(3600)), Key::new("a", "p"));
        assert!(doubts.remaining(&key).is_some());
        doubts.settle(&key);
        doubts.prune();
        assert_eq!(doubts.remaining(&key), None);
        doubts.raise(&key);
        doubts.settle(&key);
        assert!(doubts.remaining(&key).is_some());
    }
}
