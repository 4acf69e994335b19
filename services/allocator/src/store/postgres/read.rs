//! Reading the snapshot and the log that a head names.

use std::ops::Range;

use tokio_postgres::types::Type;

use super::{
    connection::{Connection, Parameters, column, damaged_ledger},
    head::Head,
    rows,
};
use crate::store::{Commit, StoreError};

/// Is given a row's frames and their revision, and says what is wrong with them.
pub trait Visit: FnMut(&[&[u8]], u64) -> Result<(), &'static str> {}
impl<F: FnMut(&[&[u8]], u64) -> Result<(), &'static str>> Visit for F {}

/// Rows that are numbered without a gap, in a column called `number`.
struct Series<'a> {
    name: &'a str,
    sql: &'a str,
    parameters: Parameters<'a>,
    numbers: Range<i64>,
}

async fn series(
    connection: &mut Connection,
    head: Head,
    Series { name, sql, parameters, mut numbers }: Series<'_>,
    mut visit: impl Visit,
) -> Result<(), StoreError> {
    if numbers.is_empty() {
        return Ok(());
    }
    let mut fault = None;
    let in_turn = |row| {
        if fault.is_none()
            && let Some(expected) = numbers.next()
        {
            let revision = column::<i64>(&row, "revision")? as u64;
            let visited = match column::<i64>(&row, "number")? == expected {
                true => rows::frames(&row).and_then(|frames| visit(&frames, revision)),
                false => Err("is missing"),
            };
            fault = visited.err().map(|problem| (expected, problem));
        }
        Ok(())
    };
    connection.each(sql, parameters, in_turn).await?;
    match fault.or(numbers.next().map(|number| (number, "is missing"))) {
        None => Ok(()),
        Some((number, problem)) => {
            Err(if_still_named(connection, head, format!("{name} {number} {problem}")).await)
        }
    }
}

/// What has gone is damage only if the head still names it.
pub async fn if_still_named(connection: &mut Connection, head: Head, cause: String) -> StoreError {
    let is_same = |now: &Head| {
        (now.term, now.snapshot) == (head.term, head.snapshot) && now.revision >= head.revision
    };
    match Head::read(connection).await {
        Ok(Some(now)) if is_same(&now) => damaged_ledger(connection, cause),
        Ok(_) => StoreError::Moved,
        Err(problem) => problem,
    }
}

/// Visits the commits from the one after `after` up to the head's.
async fn log(
    connection: &mut Connection,
    head: Head,
    after: i64,
    visit: impl Visit,
) -> Result<(), StoreError> {
    // In another term the same revisions may be other commits.
    let sql = "SELECT revision AS number, revision, crc32, frames FROM cadastre_log
        WHERE revision > $1 AND revision <= $2 AND (SELECT term FROM cadastre_head) = $3
        ORDER BY revision";
    let parameters: Parameters =
        &[(&after, Type::INT8), (&head.revision, Type::INT8), (&head.term, Type::INT8)];
    let numbers = after + 1..head.revision + 1;
    series(connection, head, Series { name: "revision", sql, parameters, numbers }, visit).await
}

/// Visits all that makes up the ledger at `head`, in order.
pub async fn all(
    connection: &mut Connection,
    head: Head,
    mut visit: impl Visit,
) -> Result<(), StoreError> {
    let sql = "SELECT part AS number, $2 AS revision, crc32, frames FROM cadastre_snapshot
        WHERE snapshot = $1 ORDER BY part";
    let snapshot = head.snapshot;
    let parameters: Parameters = &[(&snapshot.id, Type::INT8), (&snapshot.revision, Type::INT8)];
    let parts = Series { name: "the snapshot's part", sql, parameters, numbers: 0..snapshot.parts };
    series(connection, head, parts, &mut visit).await?;
    log(connection, head, snapshot.revision, visit).await
}

/// The commits that lead from revision `after` of the head's term to the head. `Moved` if none do.
pub async fn commits(
    connection: &mut Connection,
    head: Head,
    after: i64,
) -> Result<Vec<Commit>, StoreError> {
    if after > head.revision {
        return Err(StoreError::Moved);
    }
    let mut commits = Vec::new();
    let collect =
        |frames: &[&[u8]], revision| rows::decode(frames, revision).map(|it| commits.push(it));
    match log(connection, head, after, collect).await {
        // What the snapshot covers may be trimmed.
        Err(StoreError::Damaged(_)) if after < head.snapshot.revision => Err(StoreError::Moved),
        outcome => outcome.map(|()| commits),
    }
}

/// Fails if there are rows that could not be there with the head as it is, or without one.
pub async fn check_head(connection: &mut Connection) -> Result<(), StoreError> {
    let sql = "SELECT CASE
        WHEN (SELECT max(revision) FROM cadastre_log) > (SELECT revision FROM cadastre_head)
            THEN 'its log goes on past its head'
        WHEN NOT EXISTS (SELECT FROM cadastre_head)
            AND (EXISTS (SELECT FROM cadastre_log) OR EXISTS (SELECT FROM cadastre_snapshot))
            THEN 'its records are there, but the row of cadastre_head is missing'
        END AS fault";
    let row = connection.row(sql, &[]).await?.ok_or(StoreError::Moved)?;
    column::<Option<&str>>(&row, "fault")?
        .map_or(Ok(()), |fault| Err(damaged_ledger(connection, fault)))
}
