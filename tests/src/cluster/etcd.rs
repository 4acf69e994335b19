//! etcd: starting it, and taking it back to a snapshot.

use std::path::{Path, PathBuf};

use super::Cluster;
use crate::{Process, Program, http_client};

fn as_member(program: Program, dir: &Path, peer: &str) -> Program {
    program
        .flag("--data-dir", dir.join("etcd"))
        .flag("--initial-advertise-peer-urls", peer)
        .flag("--initial-cluster", format!("default={peer}"))
}

async fn healthy(etcd: &Process, url: &str) {
    let health = format!("{url}/health");
    etcd.wait_until("to be healthy", async || {
        Ok(http_client().get(&health).send().await?.error_for_status()?)
    })
    .await;
}

pub(super) async fn start(dir: &Path, url: &str, peer: &str) -> Process {
    let etcd = as_member(Program::tool("etcd"), dir, peer)
        .flag("--listen-client-urls", url)
        .flag("--advertise-client-urls", url)
        .flag("--listen-peer-urls", peer)
        .spawn();
    healthy(&etcd, url).await;
    etcd
}

impl Cluster {
    fn etcdctl(&self) -> Program {
        Program::tool("etcdctl").flag("--endpoints", &self.etcd_url)
    }

    /// Saves a snapshot of etcd, in the place of the last.
    pub async fn snapshot_etcd(&self) -> PathBuf {
        let path = self.dir().join("etcd.snapshot");
        self.etcdctl().args(["snapshot", "save"]).arg(&path).run().await.success();
        path
    }

    /// Raises etcd's revision by `count`, without touching any object.
    pub async fn advance_etcd(&self, count: usize) {
        let (client, url) = (http_client(), format!("{}/v3/kv/put", self.etcd_url));
        for _ in 0..count {
            let put = client.post(&url).body(r#"{"key": "bGFi"}"#).send().await;
            put.and_then(reqwest::Response::error_for_status).expect("a write to etcd");
        }
    }

    /// Restores a snapshot, with no bump of the revision. Only etcd and the API server are restarted,
    /// the latter with `flags` in place of their namesakes.
    pub async fn restore_etcd(&self, snapshot: &Path, flags: &[&str]) {
        self.apiserver.kill();
        self.etcd.kill();
        std::fs::remove_dir_all(self.dir().join("etcd")).expect("etcd's folder");
        let restore = self.etcdctl().args(["snapshot", "restore"]).arg(snapshot);
        as_member(restore, self.dir(), &self.etcd_peer).run().await.success();
        self.etcd.restart();
        healthy(&self.etcd, &self.etcd_url).await;
        self.apiserver.restart_with(flags);
        self.ready().await;
    }
}
