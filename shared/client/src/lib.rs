//! Clients of the allocator.
//!
//! [`Client`] is the whole API in the ledger's types; it finds the leader, reconnects, batches and
//! pages. [`Registrar`] adds what a controller needs: a session that adopts before it grants.
#![warn(missing_docs)]

mod admin;
mod config;
mod connection;
mod error;
mod reads;
mod registrar;
mod writes;

pub use admin::Export;
pub use cadastre_api::{
    Refusal, Release,
    v1::{Filter, Header, Reason, WatchRequest, Writer},
};
pub use config::{Config, DEFAULT_ALLOCATOR, Discover, Replicas, Tls, TlsPem};
pub use connection::Client;
pub use error::Error;
pub use reads::{Answer, ClaimStatus, PoolStatus, WatchEvent};
pub use registrar::{Cache, Census, Identity, Owners, Registrar, SessionState, Superseded, Use};
pub use writes::{Held, Results};
