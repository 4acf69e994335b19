//! What makes a record valid. Writes, loads and imports are all held to it.

use std::time::Duration;

use crate::{Claim, ClaimKey, Ended, Error, Gap, Owner, Pool, Record, limits};

const MAX_REUSE_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

impl ClaimKey {
    pub(crate) fn check(&self) -> Result<(), Error> {
        limits::check_name("the manager", &self.manager)?;
        limits::check_name("the owner's UID", &self.uid)?;
        limits::check_name("the purpose", &self.purpose)
    }
}

impl Owner {
    pub(crate) fn check(&self) -> Result<(), Error> {
        limits::check_text("the owner's kind", &self.kind, limits::NAME_BYTES)?;
        limits::check_text("the owner's namespace", &self.namespace, limits::NAME_BYTES)?;
        limits::check_text("the owner's name", &self.name, limits::NAME_BYTES)
    }
}

impl Claim {
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.key.check()?;
        self.owner.check()?;
        limits::check_name("the space", &self.space)?;
        limits::check_count(&"blocks in a claim", self.holdings.len(), limits::CLAIM_BLOCKS)?;
        if let Some(delegate) = self.delegate() {
            limits::check_name("the delegate", delegate)?;
            if *delegate == self.key.manager {
                return Err(Error::Invalid(format!("{delegate} cannot delegate to itself")));
            }
        }
        let tidy =
            self.holdings.is_sorted_by(|a, b| a.block < b.block && !a.block.overlaps(b.block));
        if self.holdings.is_empty() || !tidy {
            return Err(Error::Invalid(format!(
                "the claim of {self} needs sorted, disjoint blocks"
            )));
        }
        Ok(())
    }
}

impl Pool {
    /// Refuses a pool that no ledger would take.
    pub fn check(&self) -> Result<(), Error> {
        let name = &self.key.name;
        limits::check_name("the space", &self.key.space)?;
        limits::check_name("the manager", &self.key.manager)?;
        limits::check_name("the pool's name", name)?;
        limits::check_text("the description", &self.description, limits::DESCRIPTION_BYTES)?;
        limits::check_count(&"ranges in a pool", self.ranges.len(), limits::POOL_RANGES)?;
        limits::check_count(&"exclusions in a pool", self.exclusions.len(), limits::POOL_RANGES)?;
        if self.delegated && self.reserved {
            return Err(Error::Invalid(format!(
                "pool {name} cannot be both reserved and delegated"
            )));
        }
        if self.ranges.is_empty() && !self.delegated {
            return Err(Error::Invalid(format!("pool {name} needs at least one range")));
        }
        if self.reuse_delay > MAX_REUSE_DELAY {
            return Err(Error::Invalid(format!("the reuse delay of pool {name} is over a year")));
        }
        Ok(())
    }
}

impl Gap {
    pub(crate) fn check(&self) -> Result<(), Error> {
        limits::check_text("the manager", &self.manager, limits::NAME_BYTES)?;
        for (space, _) in self.areas.iter() {
            limits::check_text("the space", space, limits::NAME_BYTES)?;
        }
        if self.sequence >= 1 << 63 || self.until.is_some_and(|until| until < self.from) {
            return Err(Error::Invalid(format!("gap {} is malformed", self.sequence)));
        }
        Ok(())
    }
}

impl Record {
    /// Refuses a record that no ledger would have written.
    pub fn check(&self) -> Result<(), Error> {
        match self {
            Self::Origin(origin) => limits::check_name("the ledger's id", &origin.id),
            Self::Cluster(cluster) => {
                limits::check_name("the cluster's name", &cluster.name)?;
                limits::check_name("the cluster's UID", &cluster.uid)
            }
            Self::Member(member) => {
                limits::check_name("the cluster's name", &member.name)?;
                limits::check_text("the space", &member.own_space, limits::NAME_BYTES)?;
                member.spaces.iter().try_for_each(|space| limits::check_name("the space", space))
            }
            Self::Pool(pool) => pool.check(),
            Self::Claim(claim) => claim.check(),
            Self::Past(past) | Self::Rest(past) if past.sequence >= 1 << 63 => {
                Err(Error::Invalid(format!("history has no entry {}", past.sequence)))
            }
            Self::Past(past) | Self::Rest(past) => match &past.what {
                Ended::Claim { claim, .. } => claim.check(),
                Ended::Pool(pool) => pool.check(),
            },
            Self::Gap(gap) => gap.check(),
            Self::Controller(controller) => {
                limits::check_name("the manager", &controller.manager)?;
                limits::check_text("the space", &controller.unpooled_space, limits::NAME_BYTES)
            }
        }
    }
}
