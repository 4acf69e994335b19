//! The ledger's records, as replies, exports and stores carry them.

use std::sync::Arc;

use cadastre_ledger::{
    Block, Change, Claim, ClaimKey, Cluster, DEFAULT_REUSE_DELAY, Ended, Error, Holding, Name,
    Origin, Owner, Past, Pool, PoolKey, Range, Record, Time,
};
use prost_types::Timestamp;

use crate::v1::{self, past::What, record::Kind};

/// A space or purpose, which is `default` when it is left out.
pub fn or_default(name: String) -> Name {
    if name.is_empty() { Name::new_static("default") } else { name.into() }
}

/// A time as the API writes it.
pub fn timestamp(time: Time) -> Option<Timestamp> {
    let nanos = time.0.rem_euclid(1000) as i32 * 1_000_000;
    Some(Timestamp { seconds: time.0.div_euclid(1000), nanos })
}

/// A time from the API, to the millisecond. Unset is the Unix epoch.
pub fn time_from(timestamp: Option<Timestamp>) -> Time {
    let Timestamp { seconds, nanos } = timestamp.unwrap_or_default();
    Time(seconds.saturating_mul(1000).saturating_add(i64::from(nanos) / 1_000_000))
}

/// A field that must be set.
pub fn required<T>(field: Option<T>, name: &str) -> Result<T, Error> {
    field.ok_or_else(|| Error::Invalid(format!("{name} is required")))
}

pub(crate) fn texts(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

impl From<&PoolKey> for v1::PoolRef {
    fn from(PoolKey { space, manager, name }: &PoolKey) -> Self {
        Self { space: space.to_string(), manager: manager.to_string(), name: name.to_string() }
    }
}

impl From<v1::PoolRef> for PoolKey {
    fn from(pool: v1::PoolRef) -> Self {
        Self::new(or_default(pool.space), pool.manager, pool.name)
    }
}

impl From<&Pool> for v1::Pool {
    fn from(pool: &Pool) -> Self {
        let v1::PoolRef { space, manager, name } = (&pool.key).into();
        Self {
            space,
            manager,
            name,
            ranges: texts(&pool.ranges),
            exclusions: texts(&pool.exclusions),
            reserved: pool.reserved,
            delegated: pool.delegated,
            reuse_delay: pool.reuse_delay.try_into().ok(),
            description: pool.description.clone(),
            since: timestamp(pool.since),
        }
    }
}

impl v1::Pool {
    pub(crate) fn read(
        self,
        range: fn(&str) -> Result<Range, cadastre_ledger::AddressError>,
    ) -> Result<Pool, Error> {
        let ranges = |texts: &[String]| texts.iter().map(|it| range(it)).collect::<Result<_, _>>();
        let negative = |_| Error::Invalid("the reuse delay cannot be negative".into());
        Ok(Pool {
            ranges: ranges(&self.ranges)?,
            exclusions: ranges(&self.exclusions)?,
            key: PoolKey::new(or_default(self.space), self.manager, self.name),
            reserved: self.reserved,
            delegated: self.delegated,
            reuse_delay: self
                .reuse_delay
                .map_or(Ok(DEFAULT_REUSE_DELAY), TryInto::try_into)
                .map_err(negative)?,
            description: self.description,
            since: time_from(self.since),
        })
    }
}

impl TryFrom<v1::Pool> for Pool {
    type Error = Error;
    fn try_from(pool: v1::Pool) -> Result<Self, Error> {
        pool.read(Range::from_printed)
    }
}

impl v1::Owner {
    pub(crate) fn new(key: &ClaimKey, owner: &Owner) -> Option<Self> {
        Some(Self {
            uid: key.uid.to_string(),
            kind: owner.kind.to_string(),
            namespace: owner.namespace.to_string(),
            name: owner.name.to_string(),
        })
    }

    pub(crate) fn read(
        owner: Option<Self>,
        manager: &str,
        purpose: String,
    ) -> Result<(ClaimKey, Owner), Error> {
        let Self { uid, kind, namespace, name } = required(owner, "the owner")?;
        Ok((ClaimKey::new(manager, uid, or_default(purpose)), Owner::new(kind, namespace, name)))
    }
}

impl From<&Claim> for v1::Claim {
    fn from(claim: &Claim) -> Self {
        let holding =
            |it: &Holding| v1::Holding { block: it.block.to_string(), since: timestamp(it.since) };
        Self {
            space: claim.space.to_string(),
            manager: claim.key.manager.to_string(),
            owner: v1::Owner::new(&claim.key, &claim.owner),
            purpose: claim.key.purpose.to_string(),
            holdings: claim.holdings.iter().map(holding).collect(),
            delegate: claim.delegate().map(ToString::to_string).unwrap_or_default(),
            withheld: texts(claim.withheld().ranges()),
        }
    }
}

impl TryFrom<v1::Claim> for Claim {
    type Error = Error;
    fn try_from(claim: v1::Claim) -> Result<Self, Error> {
        let (key, owner) = v1::Owner::read(claim.owner, &claim.manager, claim.purpose)?;
        let mut holdings = Vec::with_capacity(claim.holdings.len());
        for v1::Holding { block, since } in claim.holdings {
            holdings.push(Holding { block: Block::from_printed(&block)?, since: time_from(since) });
        }
        let withheld =
            claim.withheld.iter().map(|it| Range::from_printed(it)).collect::<Result<_, _>>()?;
        let read = Self { key, space: or_default(claim.space), owner, holdings: holdings.into() };
        Ok(read.delegating_all_but(&claim.delegate, &withheld))
    }
}

impl From<&Cluster> for v1::Cluster {
    fn from(cluster: &Cluster) -> Self {
        Self { name: cluster.name.to_string(), uid: cluster.uid.to_string() }
    }
}

impl From<v1::Cluster> for Cluster {
    fn from(cluster: v1::Cluster) -> Self {
        Self { name: cluster.name.into(), uid: cluster.uid.into() }
    }
}

impl From<&Origin> for v1::Origin {
    fn from(origin: &Origin) -> Self {
        Self { id: origin.id.to_string(), known_since: timestamp(origin.known_since) }
    }
}

impl From<&Past> for v1::Past {
    fn from(past: &Past) -> Self {
        let (what, departed, rests_until) = match &past.what {
            Ended::Claim { claim, departed, rests_until } => {
                (What::Claim(claim.into()), *departed, timestamp(*rests_until))
            }
            Ended::Pool(pool) => (What::Pool(pool.as_ref().into()), false, None),
        };
        let (sequence, until) = (past.sequence, timestamp(past.until));
        Self { sequence, until, what: Some(what), departed, rests_until }
    }
}

impl TryFrom<v1::Past> for Past {
    type Error = Error;
    fn try_from(past: v1::Past) -> Result<Self, Error> {
        let (departed, rests_until) = (past.departed, time_from(past.rests_until));
        let what = match required(past.what, "the claim or pool of a history entry")? {
            What::Claim(claim) => Ended::Claim { claim: claim.try_into()?, departed, rests_until },
            What::Pool(pool) => Ended::Pool(Arc::new(pool.try_into()?)),
        };
        Ok(Self { sequence: past.sequence, until: time_from(past.until), what })
    }
}

impl From<&Record> for v1::Record {
    fn from(record: &Record) -> Self {
        let kind = match record {
            Record::Origin(origin) => Kind::Origin(origin.into()),
            Record::Cluster(cluster) => Kind::Cluster(cluster.into()),
            Record::Pool(pool) => Kind::Pool(pool.as_ref().into()),
            Record::Claim(claim) => Kind::Claim(claim.as_ref().into()),
            Record::Past(past) => Kind::Past(past.as_ref().into()),
            Record::Rest(past) => Kind::Rest(past.as_ref().into()),
            Record::Gap(gap) => Kind::Gap(gap.as_ref().into()),
            Record::Controller(controller) => Kind::Controller(controller.into()),
            Record::Member(member) => Kind::Member(member.as_ref().into()),
        };
        Self { kind: Some(kind) }
    }
}

/// Also checks it, as records come from stores and imports.
impl TryFrom<v1::Record> for Record {
    type Error = Error;
    fn try_from(record: v1::Record) -> Result<Self, Error> {
        let record = match required(record.kind, "the content of a record")? {
            Kind::Origin(v1::Origin { id, known_since }) => {
                Self::Origin(Origin { id: id.into(), known_since: time_from(known_since) })
            }
            Kind::Cluster(cluster) => Self::Cluster(cluster.into()),
            Kind::Pool(pool) => Self::Pool(Arc::new(pool.try_into()?)),
            Kind::Claim(claim) => Self::Claim(Arc::new(claim.try_into()?)),
            Kind::Past(past) => Self::Past(Arc::new(past.try_into()?)),
            Kind::Rest(past) => Self::Rest(Arc::new(past.try_into()?)),
            Kind::Gap(gap) => Self::Gap(Arc::new(gap.try_into()?)),
            Kind::Controller(controller) => Self::Controller(controller.into()),
            Kind::Member(member) => Self::Member(Arc::new(member.into())),
        };
        record.check().map(|()| record)
    }
}

impl From<&Change> for v1::Change {
    fn from(change: &Change) -> Self {
        Self { record: Some(change.record().into()), removed: matches!(change, Change::Remove(_)) }
    }
}

impl TryFrom<v1::Change> for Change {
    type Error = Error;
    fn try_from(change: v1::Change) -> Result<Self, Error> {
        let record = required(change.record, "the record of a change")?.try_into()?;
        Ok(if change.removed { Self::Remove(record) } else { Self::Put(record) })
    }
}
