//! Gaps in the record, and what controllers say in order to end them.

use std::sync::Arc;

use cadastre_claims::Confirmation;
use cadastre_ledger::{
    Areas, Cause, Claim, ClaimKey, Controller, Error, Gap, Name, Range, Time, Unknown,
    limits::check_count,
};

use crate::{limits, or_default, records::texts, required, time_from, timestamp, v1};

const CAUSES: [(Cause, v1::Cause); 9] = [
    (Cause::Trimmed, v1::Cause::Trimmed),
    (Cause::Restored, v1::Cause::Restored),
    (Cause::AllocatorDown, v1::Cause::AllocatorDown),
    (Cause::ClockStep, v1::Cause::ClockStep),
    (Cause::ClockBehind, v1::Cause::ClockBehind),
    (Cause::ManagerAway, v1::Cause::ManagerAway),
    (Cause::Unrecorded, v1::Cause::Unrecorded),
    (Cause::StaleReplica, v1::Cause::StaleReplica),
    (Cause::OutOfScope, v1::Cause::OutOfScope),
];

fn write_cause(cause: Cause) -> i32 {
    CAUSES.iter().find(|(it, _)| *it == cause).map_or(0, |(_, it)| *it as i32)
}

fn read_cause(cause: v1::Cause) -> Result<Cause, Error> {
    required(CAUSES.iter().find(|(_, it)| *it == cause).map(|(it, _)| *it), "a known cause")
}

fn write_areas(areas: &Areas) -> Vec<v1::Area> {
    areas
        .iter()
        .map(|(space, ranges)| v1::Area { space: space.to_string(), ranges: texts(ranges) })
        .collect()
}

fn read_areas(areas: &[v1::Area]) -> Result<Areas, Error> {
    let ranges = areas.iter().flat_map(|area| area.ranges.iter().map(|it| (&area.space, it)));
    ranges.map(|(space, range)| Ok((Name::from(space), Range::from_printed(range)?))).collect()
}

impl From<&Gap> for v1::Gap {
    fn from(gap: &Gap) -> Self {
        Self {
            manager: gap.manager.to_string(),
            sequence: gap.sequence,
            cause: write_cause(gap.cause),
            from: timestamp(gap.from),
            until: gap.until.and_then(timestamp),
            areas: write_areas(&gap.areas),
        }
    }
}

impl TryFrom<v1::Gap> for Gap {
    type Error = Error;
    fn try_from(gap: v1::Gap) -> Result<Self, Error> {
        Ok(Self {
            cause: read_cause(gap.cause())?,
            areas: read_areas(&gap.areas)?,
            manager: gap.manager.into(),
            sequence: gap.sequence,
            from: time_from(gap.from),
            until: gap.until.map(|it| time_from(Some(it))),
        })
    }
}

impl From<&Controller> for v1::Controller {
    fn from(Controller { manager, unpooled_space, unique_owners }: &Controller) -> Self {
        let (manager, unpooled_space) = (manager.to_string(), unpooled_space.to_string());
        Self { manager, unpooled_space, unique_owners: *unique_owners }
    }
}

impl From<v1::Controller> for Controller {
    fn from(v1::Controller { manager, unpooled_space, unique_owners }: v1::Controller) -> Self {
        Self { manager: manager.into(), unpooled_space: unpooled_space.into(), unique_owners }
    }
}

impl From<&Unknown> for v1::Unknown {
    fn from(unknown: &Unknown) -> Self {
        Self {
            cause: write_cause(unknown.cause),
            manager: unknown.manager.to_string(),
            from: unknown.from.and_then(timestamp),
            until: unknown.until.and_then(timestamp),
            unconfirmed: unknown.unconfirmed.iter().map(|it| it.as_ref().into()).collect(),
            before: unknown.before.as_deref().map(Into::into),
            after: unknown.after.as_deref().map(Into::into),
        }
    }
}

impl TryFrom<v1::Unknown> for Unknown {
    type Error = Error;
    fn try_from(unknown: v1::Unknown) -> Result<Self, Error> {
        let claim = |claim: v1::Claim| Claim::try_from(claim).map(Arc::new);
        Ok(Self {
            // A later release may know more causes, and its answer is still "unknown".
            cause: read_cause(unknown.cause()).unwrap_or(Cause::Unrecorded),
            manager: unknown.manager.into(),
            from: unknown.from.map(|it| time_from(Some(it))),
            until: unknown.until.map(|it| time_from(Some(it))),
            unconfirmed: unknown.unconfirmed.into_iter().map(claim).collect::<Result<_, _>>()?,
            before: unknown.before.map(claim).transpose()?,
            after: unknown.after.map(claim).transpose()?,
        })
    }
}

impl v1::ConfirmRequest {
    /// The request that `writer` sends for a confirmation.
    pub fn new(writer: v1::Writer, confirmation: &Confirmation) -> Self {
        let proof = |(key, since): &(ClaimKey, Time)| v1::Proof {
            uid: key.uid.to_string(),
            purpose: key.purpose.to_string(),
            since: timestamp(*since),
        };
        Self {
            writer: Some(writer),
            behind: confirmation.behind.try_into().ok(),
            unrecorded: write_areas(&confirmation.unrecorded),
            listed: confirmation.listed,
            proofs: confirmation.proofs.iter().take(limits::PROOFS).map(proof).collect(),
        }
    }

    /// What `manager` says with it.
    pub fn asked_by(self, manager: &str) -> Result<Confirmation, Error> {
        check_count(&"proofs", self.proofs.len(), limits::PROOFS)?;
        for area in self.unrecorded.iter().filter(|area| !area.space.is_empty()) {
            cadastre_ledger::limits::check_name("the space", &area.space)?;
        }
        let negative =
            |_| Error::Invalid("a controller cannot be behind by less than nothing".into());
        let proof = |v1::Proof { uid, purpose, since }| {
            let since = time_from(Some(required(since, "a proof's time")?));
            Ok((ClaimKey::new(manager, uid, or_default(purpose)), since))
        };
        Ok(Confirmation {
            behind: self.behind.unwrap_or_default().try_into().map_err(negative)?,
            unrecorded: read_areas(&self.unrecorded)?,
            listed: self.listed,
            proofs: self.proofs.into_iter().map(proof).collect::<Result<_, Error>>()?,
        })
    }
}
