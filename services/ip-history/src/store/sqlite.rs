//! SQLite, in WAL mode so that readers and the writer never wait for each other.

use std::{path::Path, time::Duration};

use rusqlite::{
    Connection, ErrorCode, OpenFlags, Statement, ToSql, TransactionBehavior, params_from_iter,
    types::{Assign, ValueRef},
};

use super::{
    engine::{Engine, MOST_COLUMNS, Result, Rows, StoreError, Value},
    rows,
};

const SETTINGS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA wal_autocheckpoint = 8000;
    PRAGMA journal_size_limit = 67108864;
    PRAGMA temp_store = MEMORY;";

pub struct Sqlite(Connection);

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match (error.sqlite_error_code(), error.to_string()) {
            (Some(ErrorCode::NotADatabase), _) => {
                Self::Unusable("it is not a SQLite database".into())
            }
            (_, cause) if cause.starts_with("no such table") => Self::NoTable,
            (_, cause) => Self::Failed(cause),
        }
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        match *self {
            Self::Number(number) => number.to_sql(slot),
            Self::Text(text) => text.to_sql(slot),
            Self::Block(block) => rows::key(block).to_sql(slot),
        }
    }
}

/// `$1` would be a name here, numbered by where it first appears.
fn dialect(sql: &str) -> String {
    sql.replace('$', "?")
}

fn query(
    statement: &mut Statement,
    parameters: &[Value],
    mut visit: impl FnMut(&[Value]) -> Result<()>,
) -> Result<()> {
    let width = statement.column_count();
    let mut found = statement.query(params_from_iter(parameters))?;
    while let Some(row) = found.next()? {
        let mut values = [Value::Number(0); MOST_COLUMNS];
        for (column, value) in values[..width].iter_mut().enumerate() {
            let read = match row.get_ref(column)? {
                ValueRef::Integer(number) => Some(Value::Number(number)),
                ValueRef::Text(text) => str::from_utf8(text).ok().map(Value::Text),
                ValueRef::Blob(key) => rows::block_of(key).map(Value::Block),
                ValueRef::Null | ValueRef::Real(_) => None,
            };
            *value = read.ok_or_else(StoreError::damaged)?;
        }
        visit(&values[..width])?;
    }
    Ok(())
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        let path =
            std::path::absolute(path).map_err(|error| StoreError::Unusable(error.to_string()))?;
        if path.is_dir() {
            return Err(StoreError::Unusable("it is a folder; name a file in it".into()));
        }
        let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
        folder.map_err(|error| StoreError::Failed(format!("cannot make its folder: {error}")))?;
        let connection =
            Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI)?;
        connection.busy_timeout(Duration::from_secs(5))?;
        connection.execute_batch(SETTINGS)?;
        Ok(Self(connection))
    }
}

impl Engine for Sqlite {
    fn define(&mut self, script: &str) -> Result<()> {
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.execute_batch(
            &script.replace("BYTES", "blob").replace("CLUSTERED", "WITHOUT ROWID"),
        )?;
        Ok(transaction.commit()?)
    }

    fn each(
        &mut self,
        sql: &str,
        parameters: &[Value],
        visit: &mut dyn FnMut(&[Value]) -> Result<()>,
    ) -> Result<()> {
        query(&mut *self.0.prepare_cached(&dialect(sql))?, parameters, visit)
    }

    fn each_for(
        &mut self,
        sql: &str,
        rows: &Rows,
        visit: &mut dyn FnMut(usize, &[Value]) -> Result<()>,
    ) -> Result<()> {
        let snapshot = self.0.transaction()?;
        let mut statement = snapshot.prepare_cached(&dialect(sql))?;
        let mut rows = rows.values.chunks(rows.width).enumerate();
        rows.try_for_each(|(place, parameters)| {
            query(&mut statement, parameters, |row| visit(place, row))
        })
    }

    fn write(
        &mut self,
        fence: &str,
        parameters: &[Value],
        writes: &[(&str, Rows)],
    ) -> Result<bool> {
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if transaction.prepare_cached(&dialect(fence))?.execute(params_from_iter(parameters))? == 0
        {
            return Ok(false);
        }
        for (sql, rows) in writes {
            let one_row = format!("VALUES ({})", vec!["?"; rows.width].join(", "));
            let mut statement = transaction.prepare_cached(&sql.replace("ROWS", &one_row))?;
            for row in rows.values.chunks(rows.width) {
                statement.execute(params_from_iter(row))?;
            }
        }
        transaction.commit()?;
        Ok(true)
    }
}
