//! The tables, and their format.

use super::engine::{Engine, Result, StoreError, Value};

/// The format that this release writes, and the newest that it reads.
pub const FORMAT: i64 = 1;

/// Times are Unix milliseconds. `BYTES` and `CLUSTERED` are each engine's to fill in. Tenures that last
/// are in no index but the primary, since they are few and are written again when they end.
const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS cadastre_history_format (version bigint PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS cadastre_history_clusters (
        name text PRIMARY KEY,
        uid text NOT NULL UNIQUE,
        term bigint NOT NULL,
        horizon bigint NOT NULL,
        reach text NOT NULL
    );
    CREATE TABLE IF NOT EXISTS cadastre_history_feeds (
        cluster text, feed bigint, since bigint NOT NULL, until bigint NOT NULL,
        PRIMARY KEY (cluster, feed)
    ) CLUSTERED;
    CREATE TABLE IF NOT EXISTS cadastre_history_gaps (
        cluster text, feed bigint, since bigint, until bigint,
        PRIMARY KEY (until, cluster, feed, since)
    ) CLUSTERED;
    CREATE TABLE IF NOT EXISTS cadastre_history_tenures (
        shelf bigint, block BYTES, earliest bigint, id bigint,
        since bigint NOT NULL, leaving bigint NOT NULL, until bigint NOT NULL, latest bigint NOT NULL,
        used_as bigint NOT NULL, network text NOT NULL, cluster text NOT NULL,
        kind text NOT NULL, namespace text NOT NULL, name text NOT NULL, uid text NOT NULL,
        node text NOT NULL, workload text NOT NULL, manager text NOT NULL, purpose text NOT NULL,
        PRIMARY KEY (shelf, block, earliest, id)
    ) CLUSTERED;
    CREATE INDEX IF NOT EXISTS cadastre_history_by_end
        ON cadastre_history_tenures (cluster, latest) WHERE shelf <> 0;
    CREATE INDEX IF NOT EXISTS cadastre_history_by_name
        ON cadastre_history_tenures (name) WHERE shelf <> 0;
    CREATE INDEX IF NOT EXISTS cadastre_history_by_workload
        ON cadastre_history_tenures (lower(workload)) WHERE shelf <> 0;
    INSERT INTO cadastre_history_format SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM cadastre_history_format);";

fn format(engine: &mut dyn Engine) -> Result<Option<i64>> {
    let mut found = None;
    engine.each(
        "SELECT version FROM cadastre_history_format ORDER BY version",
        &[],
        &mut |row| {
            found = if let [Value::Number(version)] = row { Some(*version) } else { None };
            Ok(())
        },
    )?;
    Ok(found)
}

/// Makes the tables if there are none, and refuses those of a later release.
pub fn prepare(engine: &mut dyn Engine) -> Result<()> {
    let found = match format(engine) {
        Err(StoreError::NoTable) => engine.define(TABLES).and_then(|()| format(engine))?,
        found => found?,
    };
    match found {
        Some(FORMAT) => Ok(()),
        Some(other) => Err(StoreError::Unusable(format!(
            "its history has format {other}, and this release reads up to {FORMAT}; run a newer ip-history"
        ))),
        None => {
            Err(StoreError::Unusable("the table cadastre_history_format has lost its row".into()))
        }
    }
}
