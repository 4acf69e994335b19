//! A model of the allocator around the real ledger: its store, its commits and its sessions.

use std::{collections::BTreeMap, time::Duration};

use cadastre_claims::{CONFIRM_WITHIN, Call, Confirmation, Delegations, Ending, Opened, Reply};
use cadastre_ledger::{
    Cause, Change, Clock, Cluster, Controller, Gap, Ledger, Record, Retention, Time,
};

use crate::{
    controllers::{SHAPES, Shape},
    scenario::{Bug, Millis},
    serve::serve,
};

/// Small, so that history is trimmed within a run.
const RETENTION: Retention = Retention { age: Duration::from_secs(7 * 86_400), entries: 1000 };
const PATIENCE: Millis = CONFIRM_WITHIN.as_millis() as Millis;

/// A process, and the number of its session.
pub type Token = (u32, u64);

#[derive(Clone, Default)]
pub struct Store {
    pub records: BTreeMap<Vec<u8>, Record>,
    pub revision: u64,
    /// Names the last write. It never repeats.
    pub head: u64,
}

/// The leader's last word that it was keeping the ledger: its run, its revision and the time.
pub type Heartbeat = (String, u64, Time);

pub struct Replica {
    pub leader: Option<Leader>,
    /// How far its wall clock is from the truth.
    pub offset: Millis,
    pub clock: Clock,
}

pub struct Leader {
    pub ledger: Ledger,
    pub head: u64,
    pub revision: u64,
    epoch: u64,
    loaded_revision: u64,
    /// By shape.
    pub sessions: [Option<Session>; SHAPES],
    bug: Option<Bug>,
}

#[derive(Clone, Copy)]
pub struct Session {
    pub token: Token,
    pub is_live: bool,
    confirmed: Millis,
}

impl Leader {
    /// Its changes have yet to be committed. `epoch` has never been used.
    pub fn load(
        store: &Store,
        heard: Option<&Heartbeat>,
        now: Time,
        epoch: u64,
        bug: Option<Bug>,
    ) -> Self {
        let mut ledger = Ledger::new(RETENTION, now);
        store.records.values().for_each(|record| ledger.apply(&Change::Put(record.clone())));
        if !ledger.origin().id.is_empty() {
            let kept = heard.filter(|it| it.0 == ledger.run() && it.1 <= store.revision);
            ledger.resume(kept.map(|it| it.2), Cause::AllocatorDown);
        }
        ledger.found(format!("ledger-{epoch}"));
        let (head, revision, sessions) = (store.head, store.revision, [None; SHAPES]);
        Self { ledger, head, revision, epoch, loaded_revision: revision, sessions, bug }
    }

    /// The absences of controllers that the ledger does not have yet.
    pub fn absences(&self, now: Millis) -> Vec<Gap> {
        let absence = |shape: Shape| {
            let session = self.sessions[shape as usize]?;
            let silence = now - session.confirmed;
            let is_new = (!session.is_live || silence > PATIENCE)
                && self.ledger.away_since(shape.manager()).is_none()
                && self.bug != Some(Bug::NoGapForAbsence);
            is_new.then(|| Gap::open(shape.manager(), Cause::ManagerAway, self.ago(silence)))
        };
        Shape::ALL.into_iter().filter_map(absence).collect()
    }

    pub fn note_absences(&mut self, now: Millis) {
        for gap in self.absences(now) {
            self.ledger.mark_away(&gap.manager, gap.from);
        }
    }

    fn ago(&self, span: Millis) -> Time {
        Time(self.ledger.now().0 - span)
    }

    /// Runs a call. Its changes have yet to be committed.
    pub fn call(
        &mut self,
        shape: Shape,
        token: Token,
        call: &Call,
        now: Millis,
    ) -> Result<Reply, Ending> {
        match (call, self.sessions[shape as usize].filter(|it| it.is_live)) {
            (Call::Open, _) => return Ok(self.open(shape, token, now)),
            (Call::Load, _) => {}
            _ if self.bug == Some(Bug::NoSessionFence) => {}
            (_, Some(live)) if live.token == token => {}
            (_, Some(live)) if live.token.0 != token.0 => return Err(Ending::Superseded),
            _ => return Err(Ending::Failed),
        }
        match call {
            Call::Confirm(confirmation) => Ok(self.confirm(shape, confirmation, now)),
            _ => {
                serve(&mut self.ledger, shape.manager(), self.revision, call).ok_or(Ending::Failed)
            }
        }
    }

    fn open(&mut self, shape: Shape, token: Token, now: Millis) -> Reply {
        let session = Session { token, is_live: true, confirmed: now };
        let before = self.sessions[shape as usize].replace(session);
        let unique_owners = shape != Shape::Slices;
        let controller =
            Controller { manager: shape.manager().into(), unique_owners, ..Default::default() };
        self.ledger.pin(Cluster { name: "c".into(), uid: "1".into() }).expect("one cluster");
        self.ledger.enrol(controller).expect("a sound name");
        let silence = before.map_or(0, |it| now - it.confirmed);
        let silence = if self.bug == Some(Bug::NoGapForAbsence) { 0 } else { silence };
        self.ledger.mark_away(shape.manager(), self.ago(silence));
        Reply::Opened(Opened {
            ledger_id: self.ledger.origin().id.to_string(),
            epoch: self.epoch.to_string(),
            revision: self.revision,
            loaded_revision: self.loaded_revision,
        })
    }

    fn confirm(&mut self, shape: Shape, said: &Confirmation, now: Millis) -> Reply {
        let (manager, behind) = (shape.manager(), said.behind.as_millis() as Millis);
        self.note_absences(now);
        self.sessions[shape as usize].iter_mut().for_each(|it| it.confirmed = now - behind);
        if behind > PATIENCE {
            self.ledger.mark_away(manager, self.ago(behind));
        } else if said.listed || self.ledger.away_since(manager).is_none() {
            self.ledger.caught_up(manager, said.unrecorded.clone(), &said.proofs);
        }
        Reply::Confirmed {
            needs_list: self.ledger.away_since(manager).is_some(),
            delegations: Delegations::of(self.ledger.parents_of(manager)),
        }
    }
}
