//! The PostgreSQL store's server, with a wire to it for each allocator.

use cadastre_tests::Postgres;

use crate::wire::Wire;

pub struct Database {
    pub server: Postgres,
    wires: Vec<Wire>,
}

impl Database {
    pub async fn start(replicas: usize) -> Self {
        let (server, mut wires) = (Postgres::start().await, Vec::new());
        // So that a restart loses any commit which the allocator has not itself made durable.
        server.sql("ALTER DATABASE cadastre SET synchronous_commit = off").await;
        for _ in 0..replicas {
            wires.push(Wire::start(server.address()).await);
        }
        Self { server, wires }
    }

    pub fn wire(&self, replica: usize) -> &Wire {
        &self.wires[replica]
    }

    /// Each replica looks first in a schema of its own, which seldom exists.
    pub fn url(&self, replica: usize) -> String {
        let url = Postgres::url_through(&[self.wires[replica].address]);
        format!("{url}?options=-csearch_path%3Dreplica_{replica},public")
    }

    /// Hides the real Lease from a replica, behind one that nobody holds.
    pub async fn give_own_lease(&self, replica: usize) {
        let sql = format!(
            "SET ROLE cadastre; CREATE SCHEMA replica_{replica};
            CREATE TABLE replica_{replica}.cadastre_lease (LIKE public.cadastre_lease INCLUDING ALL)"
        );
        self.server.sql(&sql).await;
    }

    pub async fn take_own_lease(&self, replica: usize) {
        self.server.sql(&format!("DROP SCHEMA replica_{replica} CASCADE")).await;
    }

    pub async fn revision(&self) -> anyhow::Result<f64> {
        Ok(self.server.sql_in("cadastre", "SELECT revision FROM cadastre_head").await?.parse()?)
    }

    /// Deletes or corrupts the last commit, and the first part of the snapshot.
    pub async fn spoil_rows(&self, leave_damaged: bool) {
        for (table, row) in [
            ("cadastre_log", "revision = (SELECT revision FROM cadastre_head)"),
            ("cadastre_snapshot", "part = 0"),
        ] {
            let sql = match leave_damaged {
                true => format!("UPDATE {table} SET frames[1] = substr(frames[1], 2) WHERE {row}"),
                false => format!("DELETE FROM {table} WHERE {row}"),
            };
            self.server.sql(&sql).await;
        }
    }

    /// It fails if it is the loser of a deadlock with a commit.
    pub async fn wipe(&self) -> anyhow::Result<()> {
        let sql = "DROP TABLE IF EXISTS cadastre_head, cadastre_log, cadastre_snapshot";
        self.server.sql_in("cadastre", sql).await.map(drop)
    }
}
