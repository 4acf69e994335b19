//! Telling the allocator, every second, how far the record can be trusted (safety rule 14).

use std::{sync::Arc, time::Duration};

use cadastre_ledger::{Adoption, Areas, Claim};

use crate::{
    CONFIRM_WITHIN, Confirmation,
    audit::{Audit, Use, proofs},
    session::Records,
};

const PERIOD: Duration = Duration::from_secs(1);
/// While addresses are reported as unrecorded, their release is passed on this soon.
const EAGER_PERIOD: Duration = Duration::from_millis(100);
/// What is unrecorded for longer is likely to last, and comparing is not cheap.
const EAGER_TIME: Duration = Duration::from_secs(3);
/// How long after a list has failed the next is tried.
const LIST_RETRY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Confirmer {
    state: State,
    audit: Audit,
    /// The counts of changes to the cache and the claims that `audit` has seen.
    compared: Option<(u64, u64)>,
    /// When the last confirmation was sent, and what it called unrecorded.
    sent: (Duration, Areas),
    eager_until: Duration,
    behind: Duration,
    /// Since when changes may have been missed, until an allocator has heard of it.
    missed_since: Option<Duration>,
}

#[derive(Default)]
enum State {
    #[default]
    NoSession,
    Resting {
        until: Duration,
    },
    Confirming {
        listed: bool,
        missed_since: Option<Duration>,
    },
    NeedsList,
    /// With the claims from before the list began.
    Listing(Vec<Arc<Claim>>),
    Listed(Vec<Arc<Claim>>, Vec<Adoption>),
}

pub enum Action {
    Confirm(Confirmation),
    List,
}

fn claims(records: &Records) -> Vec<Arc<Claim>> {
    records.claims().cloned().collect()
}

impl Confirmer {
    /// A session has adopted `list`.
    pub fn opened(&mut self, records: &Records, list: Vec<Adoption>) {
        self.state = State::Listed(claims(records), list);
    }

    pub fn closed(&mut self) {
        if let State::Confirming { missed_since: Some(since), .. } = std::mem::take(&mut self.state)
        {
            self.missed(since);
        }
    }

    pub fn set_behind(&mut self, now: Duration, behind: Duration) {
        self.behind = behind;
        if behind > CONFIRM_WITHIN {
            self.missed(now.saturating_sub(behind));
        }
    }

    fn missed(&mut self, since: Duration) {
        self.missed_since = Some(self.missed_since.map_or(since, |known| known.min(since)));
    }

    pub fn next_at(&self) -> Option<Duration> {
        if let State::Resting { until } = self.state { Some(until) } else { None }
    }

    /// Takes in the list that it asked for, unless that failed.
    pub fn listed(&mut self, now: Duration, list: Option<Vec<Adoption>>) {
        if let State::Listing(before) = &mut self.state {
            self.state = match list {
                Some(list) => State::Listed(std::mem::take(before), list),
                None => State::Resting { until: now + LIST_RETRY },
            };
        }
    }

    pub fn answered(&mut self, now: Duration, needs_list: bool) {
        let State::Confirming { listed, missed_since } = self.state else { return };
        let began = self.sent.0;
        if listed && !needs_list && now - began > CONFIRM_WITHIN {
            // It may have been that long on its way, and have ended the absence too late.
            self.missed(began);
            self.state = State::Resting { until: now };
        } else if needs_list && !listed && missed_since.is_none() {
            self.state = State::NeedsList;
        } else {
            self.rest(now);
        }
    }

    fn rest(&mut self, now: Duration) {
        let is_eager = !self.sent.1.is_empty() && now < self.eager_until;
        self.state = State::Resting { until: now + if is_eager { EAGER_PERIOD } else { PERIOD } };
    }

    /// `changes` rises whenever `uses` would differ.
    pub fn poll(
        &mut self,
        now: Duration,
        records: &Records,
        changes: u64,
        uses: impl Iterator<Item = Use>,
    ) -> Option<Action> {
        let mut confirmation = Confirmation::default();
        match &mut self.state {
            State::NeedsList => {
                self.state = State::Listing(claims(records));
                return Some(Action::List);
            }
            State::Listed(before, list) => {
                let (claims, uses) = (claims(records), Vec::from_iter(uses));
                self.audit.compare_all(&claims, &uses, before, std::mem::take(list));
                self.compared = None;
                (confirmation.listed, confirmation.proofs) = (true, proofs(&claims, &uses));
            }
            State::Resting { until } if *until <= now => {
                let changes = Some((changes, records.changes));
                if std::mem::replace(&mut self.compared, changes) != changes {
                    self.audit.compare(&claims(records), uses, now);
                }
                if now < self.sent.0 + PERIOD && !self.audit.unrecorded(now).is_empty() {
                    self.rest(now);
                    return None;
                }
            }
            _ => return None,
        }
        let missed_since = self.missed_since.take();
        confirmation.behind = missed_since.map_or(self.behind, |since| now - since);
        confirmation.unrecorded = self.audit.unrecorded(now);
        if self.sent.1 != confirmation.unrecorded {
            self.eager_until = now + EAGER_TIME;
        }
        self.sent = (now, confirmation.unrecorded.clone());
        self.state = State::Confirming { listed: confirmation.listed, missed_since };
        Some(Action::Confirm(confirmation))
    }
}
