//! Which creates may still land.
//!
//! A create cannot be made conditional on anything, so nothing can fence one that got no answer. Its
//! addresses stay claimed until the API server must have given it up.

use std::{collections::HashMap, time::Duration};

use crate::Key;

pub struct Creates {
    grace: Duration,
    /// Until then, a create by the previous leader may land, for any key not in `until`.
    inherited: Option<Duration>,
    until: HashMap<Key, Duration>,
}

impl Creates {
    pub fn new(grace: Duration) -> Self {
        Self { grace, inherited: None, until: HashMap::new() }
    }

    /// A session has opened. Another process may have had one since our last, and can start no more
    /// creates now.
    pub fn took_over(&mut self, now: Duration) {
        self.inherited = Some(now + self.grace);
        self.until.clear();
    }

    /// The previous leader has no create on its way for `key`, which had no claim. That the object
    /// exists would prove nothing: it may come from a retry, while the first try still hangs.
    pub fn first_claimed(&mut self, key: &Key, now: Duration) {
        if self.inherited.is_some_and(|inherited| now < inherited) {
            self.until.entry(key.clone()).or_insert(now);
        }
    }

    /// A create for `key` has just gone unanswered.
    pub fn unanswered(&mut self, key: &Key, now: Duration) {
        self.until.insert(key.clone(), now + self.grace);
    }

    /// For how much longer a create for `key` may land.
    pub fn may_land(&self, key: &Key, now: Duration) -> Option<Duration> {
        let until = self.until.get(key).copied().or(self.inherited)?;
        until.checked_sub(now).filter(|left| !left.is_zero())
    }

    /// Forgets what no longer matters.
    pub fn prune(&mut self, now: Duration) {
        if self.inherited.is_some_and(|inherited| now > inherited) {
            self.until.retain(|_, until| *until > now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_starts_in_doubt_and_an_unanswered_create_is_not_settled_by_another() {
        let (grace, now) = (Duration::from_secs(90), Duration::from_secs(5));
        let (mut creates, key) = (Creates::new(grace), Key::new("a", "p"));
        creates.took_over(now);
        assert_eq!(creates.may_land(&key, now), Some(grace));
        creates.first_claimed(&key, now);
        creates.prune(now);
        assert_eq!(creates.may_land(&key, now), None);
        creates.unanswered(&key, now);
        creates.first_claimed(&key, now);
        assert_eq!(creates.may_land(&key, now), Some(grace));
        assert_eq!(creates.may_land(&key, now + grace), None);
    }
}
