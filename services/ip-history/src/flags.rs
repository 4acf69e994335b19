//! ip-history's flags.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::ensure;
use cadastre_client::Replicas;
use cadastre_controller::{ControllerFlags, Mode};
use cadastre_postgres::{Database, Secret};
use cadastre_runtime::flags;

use crate::{record::Settings, store::Location};

/// Records which Pod, Node or Service had which address, and answers over gRPC.
#[derive(clap::Parser)]
#[command(
    mut_arg("allocator", |arg| arg.value_parser(allocator).value_name("URL[,URL…]|none").help(
        "The allocator whose ledger to record too, or none [default: http://127.0.0.1:7420, unless --namespace is given]"
    )),
    mut_arg("tls_dir", |arg| arg.help(
        "A folder with ca.crt, tls.crt and tls.key, for mutual TLS with clients and with the allocator"
    )),
    mut_arg("cluster_name", |arg| arg.help(
        "This cluster's name in the history; clusters that share a database need different names"
    )),
    mut_arg("mode", |arg| arg.help("Taken as by every controller; ip-history only ever observes")),
)]
pub struct Flags {
    /// Where to serve gRPC
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7430")]
    pub(crate) listen: SocketAddr,

    /// Listen beyond loopback without TLS; whoever can connect then reads everything
    #[arg(long)]
    insecure: bool,

    /// A SQLite file, or PostgreSQL as in postgres://USER@HOST/NAME?sslmode=verify-full
    #[arg(long, value_name = "PATH|URL", default_value = "cadastre-data/history.db")]
    database: Secret,

    /// A file with the database's password, read for each connection [default: the URL's, $PGPASSWORD or ~/.pgpass]
    #[arg(long, value_name = "FILE")]
    database_password_file: Option<PathBuf>,

    /// How long this cluster's tenures are kept after they end, as in 90d or 36h
    #[arg(long, value_name = "DURATION", default_value = "90d", value_parser = retention)]
    retention: Duration,

    /// Go on with the history of the cluster that had this name and this kube-system UID, after rebuilding it
    #[arg(long, value_name = "UID")]
    rebind_from: Option<String>,

    #[command(flatten)]
    pub(crate) controller: ControllerFlags,
}

fn allocator(text: &str) -> Result<Replicas, cadastre_client::Error> {
    if text == "none" { Ok(Replicas::Listed(Vec::new())) } else { Replicas::parse(text) }
}

/// A Go duration, which may start with days.
fn retention(text: &str) -> Result<Duration, String> {
    let Some((days, rest)) = text.split_once('d') else { return flags::period(text) };
    let days =
        flags::duration(&format!("{days}h")).map_err(|_| "write it as in 90d or 1d12h")? * 24;
    let rest = if rest.is_empty() { Duration::ZERO } else { flags::duration(rest)? };
    flags::period(&format!("{}ms", (days + rest).as_millis()))
}

impl Flags {
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.listen.ip().is_loopback() || self.controller.tls_dir.is_some() || self.insecure,
            "--listen {} is beyond loopback, where anyone could read the history; set --tls-dir, \
             or accept that with --insecure",
            self.listen
        );
        Ok(())
    }

    pub(crate) fn location(&self) -> anyhow::Result<Location> {
        let (Secret(given), password_file) = (&self.database, self.database_password_file.clone());
        if given.contains("://") {
            return Ok(Location::Postgres(Database::for_service(
                "ip-history",
                given,
                password_file,
            )?));
        }
        ensure!(!given.is_empty(), "--database is empty; give a file's path or a postgres:// URL");
        ensure!(
            password_file.is_none(),
            "--database-password-file needs a postgres:// URL in --database"
        );
        Ok(Location::Sqlite(given.into()))
    }

    pub(crate) fn settings(&self) -> Settings {
        let is_alone =
            matches!(&self.controller.allocator, Some(Replicas::Listed(urls)) if urls.is_empty());
        Settings {
            retention: self.retention,
            rebind_from: self.rebind_from.clone(),
            with_ledger: !is_alone,
        }
    }

    /// The common flags. A Lease for each mode would let two replicas record at once.
    pub(crate) fn into_controller(self) -> ControllerFlags {
        ControllerFlags { mode: Some(Mode::Enforce), ..self.controller }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retention_takes_days() {
        for (text, hours) in [("90d", 2160), ("1d12h", 36), ("36h", 36), ("0.5d", 12), ("0d1h", 1)]
        {
            assert_eq!(retention(text), Ok(Duration::from_hours(hours)), "{text}");
        }
        for text in ["", "0", "0d", "90", "d", "-1d", "1d1d", "1h1d", "99999d", "soon"] {
            assert!(retention(text).is_err(), "{text}");
        }
    }
}
