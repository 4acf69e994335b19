//! Giving owners their turns, and pacing their calls.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use super::state::{Engine, Hold, MAX_CALLS, Tag, WATCH_PATIENCE};
use crate::{
    ApiFailure, Controller, Key, Outcome, Step,
    events::LiveRead,
    queue::backoff,
    turn::{Action, Facts, Turn},
};

impl<C: Controller> Engine<C> {
    pub(super) fn begin(&mut self, key: Key, waited: Duration) {
        self.queue.clear_timer(&key);
        let must_read = (self.holds.remove(&key) == Some(Hold::Watch)) | self.suspects.remove(&key);
        let owner = self.cache.owner(&key).cloned();
        let mut turn = Turn::new(key.clone(), owner, must_read, self.now, waited);
        turn.is_waiting = self.waiting.contains(&key);
        self.turns.insert(key.clone(), Box::new(turn));
        self.advance(key);
    }

    pub(super) fn advance(&mut self, key: Key) {
        let Some(turn) = self.turns.get_mut(&key) else { return };
        let create_may_land = self.creates.as_ref().and_then(|it| it.may_land(&key, self.now));
        let (cache, session, is_open) = (&self.cache, &self.session, self.is_open);
        let facts = Facts { cache, session, is_open, create_may_land };
        // Safety rule 11.
        let action = catch_unwind(AssertUnwindSafe(|| turn.decide(&facts))).unwrap_or_else(|_| {
            turn.end(Outcome::Panicked);
            Action::Finish
        });
        if turn.is_waiting != self.waiting.contains(&key) {
            self.cache.changes += 1;
            if !self.waiting.remove(&key) {
                self.waiting.insert(key.clone());
            }
        }
        if let Action::Read | Action::Fence(_) | Action::Write(_) | Action::Publish(..) = action {
            // It is planned again when there is room, as the watches move on meanwhile.
            if self.calls >= MAX_CALLS {
                return self.backlog.push_back(key);
            }
            self.calls += 1;
        }
        turn.take(&action, || self.session.records().claims_of(&self.cache.settings.owner(&key)));
        let owner = turn.report.owner.clone();
        match action {
            Action::Adopt(adoption) => self.session.adopt(adoption, Tag::Turn(key)),
            Action::Release(release) => self.session.release(release, Tag::Turn(key)),
            Action::Allocate(mut allocations) => {
                self.cache.set_asking(&key, allocations.first().map_or(&[], |it| &it.pools));
                // One that is queued is brought up to date before it is sent.
                if !self.session.has_unsent_pools() {
                    self.declare_pools();
                }
                let wisher = owner.filter(|_| self.cache.names_an_address(&key));
                let rank = wisher.map_or(i64::MAX, |it| it.meta.creation_timestamp.as_second());
                let request = allocations.pop();
                allocations.into_iter().for_each(|it| self.session.allocate(it, rank, Tag::Nobody));
                if let Some(request) = request {
                    self.session.allocate(request, rank, Tag::Turn(key));
                }
            }
            Action::Read => self.steps.push_back(Step::Read(key)),
            Action::Fence(release) => {
                self.steps.extend(owner.map(|owner| Step::Fence(key, owner, release.blocks)));
            }
            Action::Write(write) | Action::Publish(write, _) => {
                self.steps.push_back(Step::Write(key, owner, write));
            }
            Action::Finish => self.finish(key),
        }
    }

    pub(super) fn read(&mut self, key: Key, result: Result<LiveRead<C>, ApiFailure>) {
        let Some(turn) = self.turns.get_mut(&key) else { return };
        self.calls -= 1;
        let result = result.map(|(owner, related)| (owner.map(Arc::new), related));
        let is_newest = self.is_intact && !turn.is_overtaken && !turn.is_over();
        let newest = result.as_ref().ok().filter(|_| is_newest).map(|(owner, _)| owner.clone());
        turn.read(result);
        // The watch may have missed it for good.
        if let Some(owner) = newest {
            let shown = self.cache.owner(&key).cloned();
            if self.set_owner(&key, owner) {
                self.overruled.entry(key.clone()).or_insert(shown);
            }
        }
        self.resumable.push_back(key);
    }

    pub(super) fn written(&mut self, key: Key, result: Result<(), ApiFailure>) {
        let Some(turn) = self.turns.get_mut(&key) else { return };
        self.calls -= 1;
        if let (Some(creates), None, Err(ApiFailure::Unknown(_))) =
            (&mut self.creates, &turn.report.owner, &result)
        {
            creates.unanswered(&key, self.now);
        }
        turn.written(result, &self.cache.settings.kind);
        self.resumable.push_back(key);
    }

    pub(super) fn finish(&mut self, key: Key) {
        let Some(turn) = self.turns.remove(&key) else { return };
        let is_unseen = turn.has_written && !turn.is_overtaken;
        if turn.still_must_read() {
            self.suspects.insert(key.clone());
        }
        if self.is_open && !turn.has_asked {
            self.cache.set_asking(&key, &[]);
        }
        let report = turn.into_report(self.now);
        let mut hold = is_unseen.then_some((Hold::Watch, WATCH_PATIENCE));
        if !report.withdrawn.is_empty() {
            let withdrawals = self.withdrawals.entry(key.clone()).or_default();
            hold = Some((Hold::Backoff, backoff(*withdrawals)));
            *withdrawals = withdrawals.saturating_add(1);
        } else if !self.waiting.contains(&key) {
            self.withdrawals.remove(&key);
        }
        let (failed, recheck) = match report.outcome {
            Outcome::Done => (false, None),
            Outcome::Waiting(delay) => (false, Some(delay)),
            _ => (true, None),
        };
        let delay = self.queue.finish(&key, failed).or(recheck);
        if let Some((hold, delay)) = hold {
            self.queue.remove(&key);
            self.queue.add_at(key.clone(), self.now + delay);
            self.holds.insert(key, hold);
        } else if let Some(delay) = delay {
            self.queue.add_at(key, self.now + delay);
        }
        self.steps.push_back(Step::Report(report));
    }
}
