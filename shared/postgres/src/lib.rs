//! Reaching PostgreSQL as libpq would: its URLs, passwords and TLS, and a connection to the primary.

mod connection;
mod database;
mod password;
mod tls;
mod url;
mod verifier;

pub use connection::{Connection, Error, Parameters};
pub use database::{Database, Secret, describe};
