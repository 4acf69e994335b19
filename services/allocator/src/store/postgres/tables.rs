//! The tables: making them, and finding out whether this user can work with them.

use tokio_postgres::types::Type;

use super::connection::{Connection, column, damaged_ledger};
use crate::store::{StoreError, version::check_format};

const HEAD: &str = "cadastre_head";
const LEASE: &str = "cadastre_lease";
const OF_THE_LEDGER: [&str; 3] = [HEAD, "cadastre_log", "cadastre_snapshot"];

/// `IF NOT EXISTS` alone fails when two replicas get there at once. The key spells "cadastre".
const TAKE_TURNS: &str = "SELECT pg_advisory_xact_lock(7161115252207415909);";

/// Frames are stored as they are: compressing them would cost each large commit more than writing it.
const CREATE_LEDGER: &str = "
    CREATE TABLE IF NOT EXISTS cadastre_head (
        one boolean PRIMARY KEY DEFAULT true CHECK (one),
        format bigint NOT NULL,
        term bigint NOT NULL,
        revision bigint NOT NULL,
        snapshot bigint NOT NULL,
        snapshot_revision bigint NOT NULL,
        snapshot_parts bigint NOT NULL
    );
    CREATE TABLE IF NOT EXISTS cadastre_log (
        revision bigint PRIMARY KEY,
        written timestamptz NOT NULL DEFAULT now(),
        crc32 bigint NOT NULL,
        frames bytea[] NOT NULL
    );
    CREATE TABLE IF NOT EXISTS cadastre_snapshot (
        snapshot bigint,
        part bigint,
        crc32 bigint NOT NULL,
        frames bytea[] NOT NULL,
        PRIMARY KEY (snapshot, part)
    );
    ALTER TABLE cadastre_log ALTER frames SET STORAGE EXTERNAL;
    ALTER TABLE cadastre_snapshot ALTER frames SET STORAGE EXTERNAL;";

const CREATE_LEASE: &str = "
    CREATE TABLE IF NOT EXISTS cadastre_lease (
        one boolean PRIMARY KEY DEFAULT true CHECK (one),
        version text NOT NULL,
        lease text NOT NULL
    );";

/// Whether each table is there, and which privileges are lacking on it. `to_regclass` ignores the
/// statement's snapshot, and so could find only some of the tables that another replica is making.
const SURVEY: &str = "
    SELECT name, current_user::text AS role, current_schema()::text AS schema,
        has_schema_privilege(current_schema(), 'CREATE') AS may_create,
        EXISTS (SELECT FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
            WHERE relname = name AND nspname = ANY (current_schemas(false))) AS present,
        (SELECT string_agg(privilege, ', ')
            FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS privilege
            WHERE NOT has_table_privilege(to_regclass(name), privilege)) AS lacking
    FROM unnest($1) AS name";

pub async fn create_ledger(connection: &mut Connection) -> Result<(), StoreError> {
    connection.script(&[TAKE_TURNS, CREATE_LEDGER].concat()).await
}

pub async fn create_lease(connection: &mut Connection) -> Result<(), StoreError> {
    connection.script(&[TAKE_TURNS, CREATE_LEASE].concat()).await
}

/// Whether the ledger has its tables. It fails if they are too new, if only some are there, or if a
/// privilege is lacking to use or to make them.
pub async fn exist(connection: &mut Connection) -> Result<bool, StoreError> {
    let (names, mut missing) = ([&OF_THE_LEDGER[..], &[LEASE]].concat(), Vec::new());
    let database = connection.database.to_string();
    let survey = |row| {
        let (name, role): (String, String) = (column(&row, "name")?, column(&row, "role")?);
        let lacks = |what: String| {
            Err(StoreError::Unusable(format!("the role {role} lacks {what} in {database}")))
        };
        if let Some(privileges) = column::<Option<&str>>(&row, "lacking")? {
            return lacks(format!("{privileges} on the table {name}"));
        }
        if column(&row, "present")? {
            return Ok(());
        }
        missing.push(name);
        match column::<Option<&str>>(&row, "schema")? {
            None => lacks("USAGE and CREATE on a schema of its search_path".into()),
            Some(_) if column(&row, "may_create")? => Ok(()),
            Some(schema) => lacks(format!("CREATE on the schema {schema}")),
        }
    };
    connection.each(SURVEY, &[(&names, Type::TEXT_ARRAY)], survey).await?;
    missing.retain(|name| name != LEASE);

    // A newer format may have other tables and columns, but has this one.
    if !missing.iter().any(|name| name == HEAD)
        && let Some(head) = connection.row("SELECT format FROM cadastre_head", &[]).await?
    {
        let format = column::<i64>(&head, "format")?.try_into().ok();
        check_format(&format!("the ledger in {database}"), format)?;
    }
    match missing.first() {
        Some(name) if missing.len() < OF_THE_LEDGER.len() => {
            Err(damaged_ledger(connection, format!("the table {name} is missing")))
        }
        first => Ok(first.is_none()),
    }
}
