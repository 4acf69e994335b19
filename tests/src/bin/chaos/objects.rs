//! The history of Kubernetes objects, which etcd has recorded.

use std::collections::BTreeMap;

use cadastre_tests::{Cluster, PATIENCE};
use futures::{AsyncBufReadExt, TryStreamExt};
use serde_json::Value;

use crate::checker::{Entry, Holding};

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

pub fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().map(text).collect()
}

pub fn name(object: &Value) -> String {
    text(&object["metadata"]["name"])
}

pub fn get(path: &str) -> http::Request<Vec<u8>> {
    http::Request::get(path).body(Vec::new()).expect("a request")
}

pub async fn list(cluster: &Cluster, path: &str) -> anyhow::Result<Vec<Value>> {
    let mut list: Value = cluster.client().request(get(path)).await?;
    Ok(serde_json::from_value(list["items"].take())?)
}

fn version(object: &Value) -> (String, String) {
    (text(&object["metadata"]["uid"]), text(&object["metadata"]["resourceVersion"]))
}

/// Every version that the objects at `path` ever had, up to those that they have now. The API server
/// must have no watch cache, and must never have compacted etcd.
pub async fn history(
    cluster: &Cluster,
    path: &str,
    addresses: impl Fn(&Value) -> Vec<String>,
) -> anyhow::Result<Vec<Entry>> {
    let now: BTreeMap<_, _> = list(cluster, path).await?.iter().map(version).collect();
    let query = format!("watch=true&resourceVersion=1&timeoutSeconds={}", PATIENCE.as_secs());
    let events = cluster.client().request_stream(get(&format!("{path}?{query}"))).await?;
    let mut events = std::pin::pin!(events.lines());
    let (mut reached, mut history) = (BTreeMap::new(), Vec::new());
    while reached != now {
        let line = events.try_next().await?.ok_or_else(|| anyhow::anyhow!("{path} ended early"))?;
        let event: Value = serde_json::from_str(&line)?;
        anyhow::ensure!(event["type"] != "ERROR", "{line}");
        let (object, (uid, version)) = (&event["object"], version(&event["object"]));
        let holder = format!("{} ({uid})", name(object));
        let addresses = if event["type"] == "DELETED" {
            reached.remove(&uid);
            Vec::new()
        } else {
            reached.insert(uid, version);
            addresses(object)
        };
        history.push(match addresses.is_empty() {
            true => Entry::LetsGo(holder),
            false => Entry::Holds(Holding { holder, addresses, since: None }),
        });
    }
    Ok(history)
}
