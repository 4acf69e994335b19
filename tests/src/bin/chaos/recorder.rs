//! Noting when each object carried which addresses, as the API server showed it at the time.

use std::{cell::RefCell, collections::HashMap, convert::Infallible, time::Duration};

use cadastre_tests::Cluster;
use futures::{AsyncBufReadExt, TryStreamExt};
use serde_json::Value;

use crate::{
    answers::{NEVER, Tenure, Truth, now},
    objects::{get, text},
    subjects::Subject,
};

/// How long an event may take to reach the recorder, which shares two cores with all the rest.
const DELAY: i64 = 2000;

/// Follows the objects at one path, for one controller.
pub struct Recorder<'a> {
    pub subject: &'a dyn Subject,
    pub path: &'static str,
    pub truth: &'a RefCell<Truth>,
    /// The tenure that each object is in, by its UID.
    pub open: HashMap<String, usize>,
}

impl Recorder<'_> {
    pub async fn run(mut self, cluster: &Cluster) -> Infallible {
        let mut blind_since = now();
        loop {
            self.follow(cluster, &mut blind_since).await.ok();
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Lists, and watches until that breaks. It never resumes, since etcd may have been restored.
    async fn follow(&mut self, cluster: &Cluster, blind_since: &mut i64) -> anyhow::Result<()> {
        let list: Value = cluster.client().request(get(self.path)).await?;
        let items = list["items"].as_array().into_iter().flatten();
        let listed: HashMap<_, _> = items.map(|it| (text(&it["metadata"]["uid"]), it)).collect();
        for uid in self.open.keys().chain(listed.keys()).cloned().collect::<Vec<_>>() {
            self.note(&uid, listed.get(&uid).copied(), *blind_since - DELAY);
        }
        self.truth.borrow_mut().blind.push((*blind_since - DELAY, now()));
        *blind_since = now();
        let query =
            format!("watch=true&resourceVersion={}", text(&list["metadata"]["resourceVersion"]));
        let events =
            cluster.client().request_stream(get(&format!("{}?{query}", self.path))).await?;
        let mut events = std::pin::pin!(events.lines());
        while let Ok(Some(line)) = events.try_next().await {
            let event: Value = serde_json::from_str(&line)?;
            anyhow::ensure!(event["type"] != "ERROR", "{line}");
            let (object, exists) = (&event["object"], event["type"] != "DELETED");
            self.note(&text(&object["metadata"]["uid"]), exists.then_some(object), now() - DELAY);
        }
        *blind_since = now();
        Ok(())
    }

    /// The object has come to be like this at some time since `earliest`.
    fn note(&mut self, uid: &str, object: Option<&Value>, earliest: i64) {
        let tenures = &mut self.truth.borrow_mut().tenures;
        let addresses = object.map(|object| self.subject.addresses(object));
        if let Some(tenure) = self.open.get(uid).map(|at| &mut tenures[*at]) {
            if Some(&tenure.addresses) == addresses.as_ref() {
                return;
            }
            (tenure.certainly.1, tenure.possibly.1) = (earliest, now());
            self.open.remove(uid);
        }
        if let Some((object, addresses)) = object.zip(addresses) {
            let holder =
                (format!("kubernetes/{}", self.subject.name()), self.subject.owner(object));
            self.open.insert(uid.into(), tenures.len());
            tenures.push(Tenure {
                holder,
                addresses,
                possibly: (earliest, NEVER),
                certainly: (now(), NEVER),
            });
        }
    }
}
