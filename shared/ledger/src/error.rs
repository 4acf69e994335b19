//! Why the ledger refuses a write.

use std::{fmt::Display, sync::Arc};

use crate::{AddressError, Block, Claim, Cluster, Family, Name, PoolKey, Want};

/// A refusal. The ledger is as it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)] // Each message says what its fields are.
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("there is no pool {pool} in space {}", pool.space)]
    PoolNotFound { pool: Box<PoolKey> },
    #[error("pool {pool} is reserved and hands out nothing")]
    PoolReserved { pool: Box<PoolKey> },
    #[error("pool {name} overlaps pool {other} at {at}, and two managers cannot draw one address")]
    PoolOverlap { name: Name, other: Box<PoolKey>, at: Block },
    #[error("no room for {want} in pool {}", list(pools.iter().map(|pool| &pool.name)))]
    Exhausted { want: Want, pools: Vec<PoolKey> },
    #[error("{}", nothing_delegated(pool, *family, elsewhere))]
    NothingDelegated { pool: Box<PoolKey>, family: Family, elsewhere: Vec<Name> },
    #[error("{block} is held by {}", list(holders))]
    Held { block: Block, holders: Vec<Arc<Claim>> },
    #[error("{block} is reserved by pool {}", list(pools))]
    Reserved { block: Block, pools: Vec<PoolKey> },
    #[error("{block} is outside or excluded from pool {}", list(pools.iter().map(|p| &p.name)))]
    OutsidePools { block: Block, pools: Vec<PoolKey> },
    #[error("{block} is kept: it cannot grow to a /{len}, because {cause}")]
    CannotGrow { block: Block, len: u8, cause: Box<Error> },
    #[error("the claim of {claim} is in space {}; release it before using another", claim.space)]
    WrongSpace { claim: Arc<Claim> },
    #[error(
        "cluster {} is pinned to kube-system UID {}, but this is cluster {} with UID {}; check the \
         kubeconfig and --cluster-name, and if the cluster was really rebuilt or renamed, run \
         `kubectl cadastre rebind`",
        pinned.name, pinned.uid, offered.name, offered.uid
    )]
    WrongCluster { pinned: Box<Cluster>, offered: Box<Cluster> },
}

impl From<AddressError> for Error {
    fn from(error: AddressError) -> Self {
        Self::Invalid(error.to_string())
    }
}

fn nothing_delegated(pool: &PoolKey, family: Family, elsewhere: &[Name]) -> String {
    let PoolKey { space, manager, name } = pool;
    let hint = match elsewhere {
        [] => String::new(),
        spaces => format!("; it is delegated in the space {}", list(spaces)),
    };
    format!(
        "pool {name} is empty, as no {family} addresses for it are delegated to {manager} in the space {space}{hint}"
    )
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
