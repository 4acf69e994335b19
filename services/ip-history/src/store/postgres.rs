//! PostgreSQL. Rows of parameters go as arrays, so that everything is one statement.

use cadastre_postgres::{Connection, Database, Error};
// Not tokio's, inside which a visitor could not wait for its client.
use futures::executor::block_on;
use tokio_postgres::{
    Row,
    types::{ToSql, Type},
};

use super::{
    engine::{Engine, MOST_COLUMNS, Result, Rows, StoreError, Value},
    rows,
};

/// `IF NOT EXISTS` alone fails when two replicas get there at once. The key spells "history".
const TAKE_TURNS: &str = "SELECT pg_advisory_xact_lock(29389342173524601);";

pub struct Postgres(Connection<StoreError>);

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        match error {
            Error::NoTable => Self::NoTable,
            other => Self::Failed(other.to_string()),
        }
    }
}

#[derive(Default)]
struct Parameters<'a>(Vec<(Box<dyn ToSql + Sync + 'a>, Type)>);

impl<'a> Parameters<'a> {
    fn new(values: &[Value<'a>]) -> Self {
        let one = |value: &Value<'a>| -> (Box<dyn ToSql + Sync + 'a>, Type) {
            match *value {
                Value::Number(number) => (Box::new(number), Type::INT8),
                Value::Text(text) => (Box::new(text), Type::TEXT),
                Value::Block(block) => (Box::new(rows::key(block)), Type::BYTEA),
            }
        };
        Self(values.iter().map(one).collect())
    }

    /// Adds an array for each column, and gives the SQL that turns them into rows again.
    fn unnest(&mut self, rows: &Rows<'a>) -> String {
        let mut names = Vec::new();
        for column in 0..rows.width {
            let (mut numbers, mut texts, mut keys) = (Vec::new(), Vec::new(), Vec::new());
            for value in rows.values.iter().skip(column).step_by(rows.width) {
                match *value {
                    Value::Number(number) => numbers.push(number),
                    Value::Text(text) => texts.push(text),
                    Value::Block(block) => keys.push(rows::key(block)),
                }
            }
            self.0.push(match rows.values[column] {
                Value::Number(_) => (Box::new(numbers), Type::INT8_ARRAY),
                Value::Text(_) => (Box::new(texts), Type::TEXT_ARRAY),
                Value::Block(_) => (Box::new(keys), Type::BYTEA_ARRAY),
            });
            names.push(format!("${}", self.0.len()));
        }
        format!("unnest({})", names.join(", "))
    }
}

fn value(row: &Row, column: usize) -> Option<Value<'_>> {
    match *row.columns()[column].type_() {
        Type::INT8 => row.try_get(column).ok().map(Value::Number),
        Type::BYTEA => rows::block_of(row.try_get(column).ok()?).map(Value::Block),
        _ => row.try_get(column).ok().map(Value::Text),
    }
}

impl Postgres {
    pub fn new(database: &Database) -> Self {
        Self(Connection::new(database))
    }

    fn run(
        &mut self,
        sql: &str,
        parameters: &Parameters,
        mut visit: impl FnMut(&[Value]) -> Result<()>,
    ) -> Result<()> {
        let parameters =
            Vec::from_iter(parameters.0.iter().map(|(value, kind)| (&**value as _, kind.clone())));
        block_on(self.0.each(sql, &parameters, |row| {
            let mut values = [Value::Number(0); MOST_COLUMNS];
            for (column, slot) in values[..row.len()].iter_mut().enumerate() {
                *slot = value(&row, column).ok_or_else(StoreError::damaged)?;
            }
            visit(&values[..row.len()])
        }))
    }
}

impl Engine for Postgres {
    fn define(&mut self, script: &str) -> Result<()> {
        let script = script.replace("BYTES", "bytea").replace("CLUSTERED", "");
        block_on(self.0.script(&[TAKE_TURNS, &script].concat()))
    }

    fn each(
        &mut self,
        sql: &str,
        parameters: &[Value],
        visit: &mut dyn FnMut(&[Value]) -> Result<()>,
    ) -> Result<()> {
        self.run(sql, &Parameters::new(parameters), visit)
    }

    fn each_for(
        &mut self,
        sql: &str,
        rows: &Rows,
        visit: &mut dyn FnMut(usize, &[Value]) -> Result<()>,
    ) -> Result<()> {
        if rows.values.is_empty() {
            return Ok(());
        }
        let mut parameters = Parameters::default();
        let (asked, query) = (parameters.unnest(rows), sql.replace('$', "asked.p"));
        let names = Vec::from_iter((1..=rows.width).map(|it| format!("p{it}"))).join(", ");
        // OFFSET keeps the planner from making one join of it, which would read the whole table.
        let sql = format!(
            "SELECT place, found.* FROM {asked} WITH ORDINALITY AS asked({names}, place), LATERAL ({query} OFFSET 0) AS found"
        );
        self.run(&sql, &parameters, |row| match row {
            [Value::Number(place), found @ ..] => visit(*place as usize - 1, found),
            _ => Err(StoreError::damaged()),
        })
    }

    fn write(
        &mut self,
        fence: &str,
        parameters: &[Value],
        writes: &[(&str, Rows)],
    ) -> Result<bool> {
        let (mut parameters, mut sql) =
            (Parameters::new(parameters), format!("WITH fence AS ({fence} RETURNING name)"));
        for (place, (write, rows)) in
            writes.iter().filter(|(_, rows)| !rows.values.is_empty()).enumerate()
        {
            let rows = format!(
                "SELECT * FROM {} WHERE EXISTS (SELECT FROM fence)",
                parameters.unnest(rows)
            );
            sql += &format!(", write{place} AS ({})", write.replace("ROWS", &rows));
        }
        let mut has_passed = false;
        self.run(&format!("{sql} SELECT name FROM fence"), &parameters, |_| {
            has_passed = true;
            Ok(())
        })?;
        Ok(has_passed)
    }
}
