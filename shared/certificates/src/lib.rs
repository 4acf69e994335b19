//! The certificates of Cadastre's mutual TLS. It does no I/O, and is handed the time.
#![warn(missing_docs)]

mod authority;
mod membership;
mod request;

pub use authority::{Authority, Credentials, Subject};
pub use membership::{CLUSTERS, Membership};
pub use request::SigningRequest;
