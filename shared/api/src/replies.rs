//! The answers to reads.

use std::sync::Arc;

use cadastre_ledger::{Block, Conflict, Count, Error, Lookup, Resting, Usage};

use crate::{time_from, timestamp, v1};

fn written<'a, T: 'a, M: From<&'a T>>(items: &'a [Arc<T>]) -> Vec<M> {
    items.iter().map(|item| item.as_ref().into()).collect()
}

fn read<M, T: TryFrom<M, Error = Error>>(items: Vec<M>) -> Result<Vec<Arc<T>>, Error> {
    items.into_iter().map(|item| item.try_into().map(Arc::new)).collect()
}

impl From<&Usage> for v1::Usage {
    fn from(usage: &Usage) -> Self {
        Self {
            family: v1::Family::from(usage.family).into(),
            size: usage.size.to_string(),
            used: usage.used.to_string(),
            reserved: usage.reserved.to_string(),
            resting: usage.resting.to_string(),
            free: usage.free.to_string(),
        }
    }
}

impl TryFrom<v1::Usage> for Usage {
    type Error = Error;
    fn try_from(usage: v1::Usage) -> Result<Self, Error> {
        let count = |text: &str| {
            text.parse::<Count>().map_err(|_| Error::Invalid(format!("{text:?} is not a count")))
        };
        Ok(Self {
            family: usage.family().try_into()?,
            size: count(&usage.size)?,
            used: count(&usage.used)?,
            reserved: count(&usage.reserved)?,
            resting: count(&usage.resting)?,
            free: count(&usage.free)?,
        })
    }
}

impl From<&Conflict> for v1::Conflict {
    fn from(conflict: &Conflict) -> Self {
        Self {
            space: conflict.space.to_string(),
            block: conflict.block.to_string(),
            claims: written(&conflict.claims),
            reservations: conflict.reservations.iter().map(Into::into).collect(),
        }
    }
}

impl TryFrom<v1::Conflict> for Conflict {
    type Error = Error;
    fn try_from(conflict: v1::Conflict) -> Result<Self, Error> {
        Ok(Self {
            space: conflict.space.into(),
            block: Block::from_printed(&conflict.block)?,
            claims: read(conflict.claims)?,
            reservations: conflict.reservations.into_iter().map(Into::into).collect(),
        })
    }
}

impl From<&Lookup> for v1::Path {
    fn from(lookup: &Lookup) -> Self {
        let resting =
            |it: &Resting| v1::Resting { block: it.block.to_string(), until: timestamp(it.until) };
        Self {
            space: lookup.space.to_string(),
            pools: written(&lookup.pools),
            claims: written(&lookup.claims),
            resting: lookup.resting.iter().map(resting).collect(),
            truncated: lookup.truncated,
        }
    }
}

impl TryFrom<v1::Path> for Lookup {
    type Error = Error;
    fn try_from(path: v1::Path) -> Result<Self, Error> {
        let resting = |it: v1::Resting| {
            Block::from_printed(&it.block)
                .map(|block| Resting { block, until: time_from(it.until) })
        };
        Ok(Self {
            space: path.space.into(),
            pools: read(path.pools)?,
            claims: read(path.claims)?,
            resting: path.resting.into_iter().map(resting).collect::<Result<_, _>>()?,
            truncated: path.truncated,
        })
    }
}
