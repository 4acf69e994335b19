//! What every Cadastre controller is built from. `services/node-ipam` is a worked example.
//!
//! [`run`] stands for election and calls the controller once for each [`Term`]. All that the
//! controller starts belongs to that term and ends with it, so no state outlives the Lease.
//!
//! ```text
//! Resource::watch ─► Store ─► callback ─► Queue ─► reconcile: observe, plan, apply
//!                             Term::sweep ──┘        ├─► Resource::patch, the ledger
//!                                                    └─► Findings, Events
//! ```

mod encoding;
mod events;
mod findings;
mod flags;
mod follow;
mod index;
mod object;
mod queue;
mod recheck;
mod resource;
mod session;
mod term;
mod view;
mod watch;

pub use encoding::FromProtobuf;
pub use events::Events;
pub use findings::{Finding, Findings};
pub use flags::{ControllerFlags, DualStack, Mode};
pub use index::{BlockIndex, Index};
pub use object::{Key, Lean, Meta, Object};
pub use queue::{Next, Queue};
pub use resource::{ApiError, Resource, WITHDRAWN};
pub use session::Carried;
pub use term::{Term, run};
pub use watch::{Change, Store};
