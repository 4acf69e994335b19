//! The little that the store asks of a database.

use std::fmt;

use cadastre_ledger::{Block, Name, Time};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Why the store did not do something. A write that fails may have happened all the same.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// Trying again will not help.
    #[error("{0}")]
    Unusable(String),
    #[error("the database failed: {0}")]
    Failed(String),
    #[error("a table of the history is missing")]
    NoTable,
    #[error("another replica has written this cluster's history, or the database was restored")]
    Superseded,
    #[error("no cluster named {0:?} is in the history")]
    NoCluster(Name),
    #[error("too many reads are under way; try again")]
    Overloaded,
    #[error("the client stopped reading")]
    Abandoned,
}

impl StoreError {
    pub(super) fn damaged() -> Self {
        Self::Failed("it has a row that cannot be read".into())
    }

    pub(super) fn about(self, database: &impl fmt::Display) -> Self {
        match self {
            Self::Unusable(cause) => Self::Unusable(format!("cannot use {database}: {cause}")),
            Self::Failed(cause) => Self::Failed(format!("{database}: {cause}")),
            other => other,
        }
    }
}

/// A parameter or a column. None is ever null.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Number(i64),
    Text(&'a str),
    Block(Block),
}

impl From<Time> for Value<'_> {
    fn from(time: Time) -> Self {
        Self::Number(time.0)
    }
}

/// Rows of parameters, end to end.
pub struct Rows<'a> {
    pub width: usize,
    pub values: Vec<Value<'a>>,
}

impl<'a, const WIDTH: usize> FromIterator<[Value<'a>; WIDTH]> for Rows<'a> {
    fn from_iter<I: IntoIterator<Item = [Value<'a>; WIDTH]>>(rows: I) -> Self {
        Self { width: WIDTH, values: rows.into_iter().flatten().collect() }
    }
}

/// The most columns that a query has.
pub const MOST_COLUMNS: usize = 18;

/// A connection, whose calls block. Parameters are written `$1`.
pub trait Engine: Send {
    /// Runs statements that make tables, as one transaction and one replica at a time.
    fn define(&mut self, script: &str) -> Result<()>;

    /// Visits the rows of one statement.
    fn each(
        &mut self,
        sql: &str,
        parameters: &[Value],
        visit: &mut dyn FnMut(&[Value]) -> Result<()>,
    ) -> Result<()>;

    /// Runs a query for each row of parameters, all on one snapshot. `visit` is told which row it was.
    fn each_for(
        &mut self,
        sql: &str,
        rows: &Rows,
        visit: &mut dyn FnMut(usize, &[Value]) -> Result<()>,
    ) -> Result<()>;

    /// Runs the UPDATE `fence` and, if that changes a row, each of `writes` with its rows for the word
    /// `ROWS`, all in one transaction. No two writes may touch one row. Says whether it did.
    fn write(&mut self, fence: &str, parameters: &[Value], writes: &[(&str, Rows)])
    -> Result<bool>;
}

/// Runs `work` where it may block.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.unwrap_or_else(|error| Err(StoreError::Failed(error.to_string())))
}
