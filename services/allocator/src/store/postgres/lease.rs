//! The allocator's Lease as a row, so that replicas elect as they do in Kubernetes.

use std::time::Duration;

use cadastre_postgres::Database;
use cadastre_runtime::lease::LeaseStore;
use futures::{
    StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use k8s_openapi::api::coordination::v1::Lease;
use tokio::{sync::Mutex, time::sleep};
use tokio_postgres::types::Type;

use super::{
    connection::{Connection, Parameters, column},
    head::random_id,
    tables,
};
use crate::store::StoreError;

/// How soon a candidate sees that the Lease was handed back. LISTEN would not pass a pooler.
const POLL_PERIOD: Duration = Duration::from_millis(100);

/// The table `cadastre_lease`.
pub struct PostgresLease {
    database: Database,
    connection: Mutex<Connection>,
}

impl PostgresLease {
    /// The one in `database`, which is not touched yet.
    pub fn new(database: &Database) -> Self {
        Self { database: database.clone(), connection: Connection::new(database).into() }
    }
}

async fn read(connection: &mut Connection) -> anyhow::Result<Option<Lease>> {
    let row = match connection.row("SELECT version, lease FROM cadastre_lease", &[]).await {
        Ok(Some(row)) => row,
        Ok(None) | Err(StoreError::Moved) => return Ok(None),
        Err(problem) => return Err(problem.into()),
    };
    // One that makes no sense is free. At worst that makes two leaders, of whom the head fences one.
    let mut lease: Lease = serde_json::from_str(column(&row, "lease")?).unwrap_or_default();
    lease.metadata.resource_version = Some(column(&row, "version")?);
    Ok(Some(lease))
}

async fn write(connection: &mut Connection, mut lease: Lease) -> anyhow::Result<Option<Lease>> {
    let (before, version) = (lease.metadata.resource_version.take(), random_id().to_string());
    let json = serde_json::to_string(&lease)?;
    let values: Parameters = &[(&version, Type::TEXT), (&json, Type::TEXT), (&before, Type::TEXT)];
    let sql = match before {
        Some(_) => {
            "UPDATE cadastre_lease SET version = $1, lease = $2 WHERE version = $3 RETURNING one"
        }
        None => {
            "INSERT INTO cadastre_lease VALUES (true, $1, $2) ON CONFLICT DO NOTHING RETURNING one"
        }
    };
    let mut written = connection.row(sql, values).await;
    if matches!(written, Err(StoreError::Moved)) {
        tables::create_lease(connection).await?;
        written = connection.row(sql, values).await;
    }
    let is_written = written?.is_some();
    lease.metadata.resource_version = Some(version);
    Ok(is_written.then_some(lease))
}

impl LeaseStore for PostgresLease {
    fn get(&self) -> BoxFuture<'_, anyhow::Result<Option<Lease>>> {
        Box::pin(async { read(&mut *self.connection.lock().await).await })
    }

    fn put<'a>(&'a self, lease: &'a Lease) -> BoxFuture<'a, anyhow::Result<Option<Lease>>> {
        Box::pin(async { write(&mut *self.connection.lock().await, lease.clone()).await })
    }

    fn watch(&self) -> BoxStream<'static, anyhow::Result<Option<Lease>>> {
        // On a connection of its own, so that no renewal waits behind a poll that hangs.
        let poll = |mut connection| async {
            sleep(POLL_PERIOD).await;
            Some((read(&mut connection).await, connection))
        };
        stream::unfold(Connection::new(&self.database), poll).boxed()
    }
}
