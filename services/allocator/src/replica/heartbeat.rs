//! The leader's word that it is keeping the ledger. It is not in the ledger, which is not written at
//! rest, but beside it. It tells followers that their copy is current, and the next leader from when
//! on nothing is known.

use std::{fs, path::PathBuf};

use cadastre_ledger::{Ledger, Time};
use cadastre_runtime::lease::Election;

const ANNOTATION: &str = "cadastre.dev/heartbeat";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heartbeat {
    /// See [`Ledger::run`].
    pub run: String,
    /// The head of the store `at` that time.
    pub revision: u64,
    pub at: Time,
    /// When an export was last saved.
    pub exported: Time,
}

impl Heartbeat {
    /// Whether it is about any run of `ledger`.
    pub fn is_of(&self, ledger: &Ledger) -> bool {
        self.run.rsplitn(3, '.').nth(2) == Some(&ledger.origin().id)
    }

    fn parse(text: &str) -> Option<Self> {
        let mut fields = text.splitn(4, ' ');
        let mut time = || fields.next()?.parse().ok().map(Time);
        let (at, exported) = (time()?, time()?);
        Some(Self {
            at,
            exported,
            revision: fields.next()?.parse().ok()?,
            run: fields.next()?.into(),
        })
    }
}

/// Where heartbeats go.
pub enum HeartbeatLocation {
    /// A file beside the embedded store.
    File(PathBuf),
    /// An annotation on the allocator's Lease.
    Lease(Election),
}

impl HeartbeatLocation {
    pub fn read(&self) -> Option<Heartbeat> {
        Heartbeat::parse(&match self {
            Self::File(path) => fs::read_to_string(path).ok()?,
            Self::Lease(election) => election.note(ANNOTATION)?,
        })
    }

    /// One that is lost only makes a later gap longer.
    pub fn publish(&self, Heartbeat { run, revision, at, exported }: Heartbeat) {
        let text = format!("{} {} {revision} {run}", at.0, exported.0);
        match self {
            Self::File(path) => {
                let temporary = path.with_extension("new");
                fs::write(&temporary, text).and_then(|()| fs::rename(&temporary, path)).ok();
            }
            Self::Lease(election) => election.set_note(ANNOTATION, text),
        }
    }
}
