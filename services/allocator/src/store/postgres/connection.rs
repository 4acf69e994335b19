//! One connection, made again when it is needed.
//!
//! Each statement is unnamed, is a transaction of its own and takes one round trip. So a pooler may
//! send each to another session, and a process that freezes holds no lock.

use std::{pin::pin, time::Duration};

use futures::TryStreamExt;
use tokio::time::{Instant, timeout};
use tokio_postgres::{
    Row,
    error::SqlState,
    types::{FromSql, ToSql, Type},
};

use super::database::{Database, Link, describe};
use crate::store::error::{StoreError, damaged};

/// How long the database may be silent.
const SILENCE: Duration = Duration::from_secs(10);
/// A statement that is given up after this long may be waiting for a lock.
const STUCK: Duration = Duration::from_secs(1);

pub type Parameters<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

pub struct Connection {
    pub database: Database,
    idle: Option<Link>,
}

/// A link while it has a statement outstanding. Dropped so, it is closed.
struct Busy {
    link: Option<Link>,
    since: Instant,
}

impl Drop for Busy {
    fn drop(&mut self) {
        let Some(Link { client, tls, task }) = self.link.take() else { return };
        task.abort();
        // A session that waits does not notice that its client has gone, and they would pile up.
        if self.since.elapsed() > STUCK {
            let token = client.cancel_token();
            tokio::spawn(timeout(SILENCE, async move { token.cancel_query(tls).await }));
        }
    }
}

/// A table that is missing means `Moved`: the next load finds out whether that is a wipe or damage.
async fn answer<T>(
    call: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, StoreError> {
    match timeout(SILENCE, call).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(error)) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => {
            Err(StoreError::Moved)
        }
        Ok(Err(error)) if error.code() == Some(&SqlState::DATA_CORRUPTED) => {
            Err(damaged("the database", describe(&error)))
        }
        Ok(Err(error)) => Err(StoreError::Failed(describe(&error))),
        Err(_) => Err(StoreError::Failed(format!("the database was silent for {SILENCE:?}"))),
    }
}

/// A column, which somebody may have altered.
pub fn column<'a, T: FromSql<'a>>(row: &'a Row, name: &str) -> Result<T, StoreError> {
    row.try_get(name).map_err(|error| damaged(&format!("the column {name}"), describe(&error)))
}

impl Connection {
    pub fn new(database: &Database) -> Self {
        Self { database: database.clone(), idle: None }
    }

    async fn take(&mut self) -> Result<Link, StoreError> {
        match self.idle.take().filter(|link| !link.client.is_closed()) {
            Some(link) => Ok(link),
            None => self.database.connect().await.map_err(StoreError::Failed),
        }
    }

    /// After a failure the next statement connects again, since another host may be the primary now.
    fn finish<T>(
        &mut self,
        mut busy: Busy,
        outcome: Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        if matches!(outcome, Ok(_) | Err(StoreError::Moved)) {
            self.idle = busy.link.take();
        }
        outcome
    }

    /// Visits a statement's rows as they arrive. It has been committed when this returns.
    pub async fn each(
        &mut self,
        sql: &str,
        parameters: Parameters<'_>,
        mut visit: impl FnMut(Row) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let link = self.take().await?;
        let mut busy = Busy { link: None, since: Instant::now() };
        let client = &busy.link.insert(link).client;
        let parameters = parameters.to_vec();
        let outcome = async {
            let mut rows = pin!(answer(client.query_typed_raw(sql, parameters)).await?);
            while let Some(row) = answer(rows.try_next()).await? {
                visit(row)?;
            }
            Ok(())
        };
        let outcome = outcome.await;
        self.finish(busy, outcome)
    }

    /// A statement's last row, if it has any.
    pub async fn row(
        &mut self,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<Option<Row>, StoreError> {
        let mut last = None;
        let keep = |row| {
            last = Some(row);
            Ok(())
        };
        self.each(sql, parameters, keep).await?;
        Ok(last)
    }

    /// Runs several statements as one transaction.
    pub async fn script(&mut self, sql: &str) -> Result<(), StoreError> {
        let link = self.take().await?;
        let mut busy = Busy { link: None, since: Instant::now() };
        let outcome = answer(busy.link.insert(link).client.batch_execute(sql)).await;
        self.finish(busy, outcome)
    }

    /// Makes the next statement look for the primary again.
    pub fn close(&mut self) {
        self.idle = None;
    }

    /// Says that the ledger in this database is damaged.
    pub fn damaged(&self, cause: impl std::fmt::Display) -> StoreError {
        damaged(&format!("the ledger in {}", self.database), cause)
    }
}
