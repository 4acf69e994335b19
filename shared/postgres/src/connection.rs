//! One connection, made again when it is needed.
//!
//! Each statement is unnamed, is a transaction of its own and takes one round trip. So a pooler may
//! send each to another session, and a process that freezes holds no lock.

use std::{marker::PhantomData, pin::pin, time::Duration};

use futures::TryStreamExt;
use tokio::time::{Instant, timeout};
use tokio_postgres::{
    Row,
    error::SqlState,
    types::{ToSql, Type},
};

use crate::database::{Database, Link, describe};

/// How long the database may be silent.
const SILENCE: Duration = Duration::from_secs(10);
/// A statement that is given up after this long may be waiting for a lock.
const STUCK: Duration = Duration::from_secs(1);

pub type Parameters<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

/// Why a statement failed. One that writes may have been committed all the same.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a table is missing")]
    NoTable,
    #[error("the database is damaged: {0}")]
    Corrupt(String),
    #[error("{0}")]
    Failed(String),
}

/// A connection whose calls fail with its user's own error, `E`.
pub struct Connection<E> {
    pub database: Database,
    idle: Option<Link>,
    error: PhantomData<fn() -> E>,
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

async fn answer<T>(
    call: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, Error> {
    match timeout(SILENCE, call).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(error)) => Err(match error.code() {
            Some(&SqlState::UNDEFINED_TABLE) => Error::NoTable,
            Some(&SqlState::DATA_CORRUPTED) => Error::Corrupt(describe(&error)),
            _ => Error::Failed(describe(&error)),
        }),
        Err(_) => Err(Error::Failed(format!("the database was silent for {SILENCE:?}"))),
    }
}

impl<E: From<Error>> Connection<E> {
    pub fn new(database: &Database) -> Self {
        Self { database: database.clone(), idle: None, error: PhantomData }
    }

    async fn take(&mut self) -> Result<Link, Error> {
        match self.idle.take().filter(|link| !link.client.is_closed()) {
            Some(link) => Ok(link),
            None => self.database.connect().await.map_err(Error::Failed),
        }
    }

    /// After a failure the next statement connects again, since another host may be the primary now.
    fn finish(&mut self, mut busy: Busy, outcome: Result<(), Error>) -> Result<(), E> {
        if matches!(outcome, Ok(()) | Err(Error::NoTable)) {
            self.idle = busy.link.take();
        }
        Ok(outcome?)
    }

    /// Visits a statement's rows as they arrive. It has been committed when this returns.
    pub async fn each(
        &mut self,
        sql: &str,
        parameters: Parameters<'_>,
        mut visit: impl FnMut(Row) -> Result<(), E>,
    ) -> Result<(), E> {
        let link = self.take().await?;
        let mut busy = Busy { link: None, since: Instant::now() };
        let client = &busy.link.insert(link).client;
        let outcome = match answer(client.query_typed_raw(sql, parameters.to_vec())).await {
            Err(error) => Err(error),
            Ok(rows) => {
                let mut rows = pin!(rows);
                loop {
                    match answer(rows.try_next()).await {
                        Ok(Some(row)) => visit(row)?,
                        end => break end.map(drop),
                    }
                }
            }
        };
        self.finish(busy, outcome)
    }

    /// A statement's last row, if it has any.
    pub async fn row(&mut self, sql: &str, parameters: Parameters<'_>) -> Result<Option<Row>, E> {
        let mut last = None;
        let keep = |row| {
            last = Some(row);
            Ok(())
        };
        self.each(sql, parameters, keep).await?;
        Ok(last)
    }

    /// Runs several statements as one transaction.
    pub async fn script(&mut self, sql: &str) -> Result<(), E> {
        let link = self.take().await?;
        let mut busy = Busy { link: None, since: Instant::now() };
        let outcome = answer(busy.link.insert(link).client.batch_execute(sql)).await;
        self.finish(busy, outcome)
    }

    /// Makes the next statement look for the primary again.
    pub fn close(&mut self) {
        self.idle = None;
    }
}
