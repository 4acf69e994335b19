//! What controllers do alike for their kinds of pool: protect one that is in use from deletion, and
//! keep its status true without writing at rest.
//!
//! A controller says how its pool objects read, with [`PoolKind`], and runs a [`PoolReconciler`].
#![warn(missing_docs)]

mod declarations;
mod kind;
mod object;
mod plan;
mod reconciler;

pub use declarations::{Declarations, usage};
pub use kind::{Description, Phase, PoolKind};
pub use object::{
    FINALIZER, PoolObject, Report, STATUS_DELAY, let_go, next_after, protect, publish,
};
pub use reconciler::PoolReconciler;
