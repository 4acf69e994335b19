//! The connection to the database, whose failures are a store's.

pub use cadastre_postgres::Parameters;
use cadastre_postgres::describe;
use tokio_postgres::{Row, types::FromSql};

use crate::store::error::{StoreError, damaged};

pub type Connection = cadastre_postgres::Connection<StoreError>;

/// A column, which somebody may have altered.
pub fn column<'a, T: FromSql<'a>>(row: &'a Row, name: &str) -> Result<T, StoreError> {
    row.try_get(name).map_err(|error| damaged(&format!("the column {name}"), describe(&error)))
}

/// Says that the ledger in this database is damaged.
pub fn damaged_ledger(connection: &Connection, cause: impl std::fmt::Display) -> StoreError {
    damaged(&format!("the ledger in {}", connection.database), cause)
}
