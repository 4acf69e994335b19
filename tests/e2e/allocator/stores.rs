//! The conformance suite that every store passes, and what only the Kubernetes store promises.

use std::collections::BTreeSet;

use cadastre_allocator::store::{
    Commit, Embedded, Kubernetes, Role, SharedStore, Store, StoreError,
};
use cadastre_ledger::{Ledger, Retention, Time};
use cadastre_tests::{Cluster, eventually_eq, scratch_dir};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch},
};
use prost::Message;
use serde_json::json;

use super::*;

/// A writer: a store, and the ledger that it has been told of.
pub struct Loaded<S> {
    pub store: S,
    pub ledger: Ledger,
    pub revision: u64,
}

/// Random, so that it does not compress away.
fn random_uid() -> String {
    format!("{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>())
}

impl<S: Store> Loaded<S> {
    pub async fn load(mut store: S, role: Role) -> Result<Self, StoreError> {
        let mut ledger = Ledger::new(Retention { entries: 50, ..Retention::default() }, Time(0));
        let revision = store.load(role, &mut ledger).await?;
        Ok(Self { store, ledger, revision })
    }

    /// Commits `grants` new claims and `releases` releases.
    pub async fn churn(&mut self, grants: usize, releases: usize) -> Result<(), StoreError> {
        self.ledger.found("test");
        // Its time stands still, so what rested would be kept for ever.
        let (key, reuse_delay) = (PoolKey::new("default", "m", "p"), Default::default());
        self.ledger.put_pool(Pool { key, reuse_delay, ..pool("10.0.0.0/8") }).unwrap();
        for uid in std::iter::repeat_with(random_uid).take(grants) {
            self.ledger
                .allocate(&Allocation {
                    key: ClaimKey::new("m", &uid, "test"),
                    ..one_address(&uid)
                })
                .unwrap();
        }
        for claim in self.ledger.claims().take(releases).cloned().collect::<Vec<_>>() {
            self.ledger.release(&claim.key, &[]).unwrap();
        }
        self.revision += 1;
        let commit = Commit { revision: self.revision, changes: self.ledger.take_changes() };
        self.store.commit(&commit, &self.ledger).await
    }

    /// Loads a new store after this one has gone, and asserts that it has exactly the same.
    pub async fn reopen(self, store: S) -> Self {
        let Self { store: old, ledger, revision } = self;
        drop(old);
        let again = Self::load(store, Role::Writer).await.unwrap();
        assert_eq!(again.revision, revision);
        assert!(again.ledger.records().eq(ledger.records()));
        again
    }
}

/// `wipe` removes the store behind its writer's back.
pub async fn conform<S: Store>(store: impl Fn() -> S, wipe: impl AsyncFn()) {
    let mut loaded = Loaded::load(store(), Role::Writer).await.unwrap();
    assert_eq!((loaded.revision, loaded.ledger.claim_count()), (0, 0));
    for (commits, grants, releases) in
        [(1, 1, 0), (40, 2, 1), (3, 1500, 0), (30, 20, 5), (2, 0, 2000)]
    {
        for _ in 0..commits {
            loaded.churn(grants, releases).await.unwrap();
        }
        loaded.store.verify().await.unwrap();
        loaded = loaded.reopen(store()).await;
    }
    for _ in 0..40 {
        loaded.churn(1, 0).await.unwrap();
        loaded.store.make_room(&loaded.ledger).await.unwrap();
    }
    loaded = loaded.reopen(store()).await;

    (loaded.ledger, loaded.revision) = (Ledger::default(), 7);
    loaded.ledger.found("imported");
    loaded.store.replace(loaded.revision, &loaded.ledger).await.unwrap();
    loaded = loaded.reopen(store()).await;
    loaded.churn(3, 0).await.unwrap();
    loaded = loaded.reopen(store()).await;

    // There is never a second writer: either it is kept out, or the first is.
    match Loaded::load(store(), Role::Writer).await {
        Ok(second) => {
            assert!(matches!(loaded.churn(1, 0).await, Err(StoreError::Moved)));
            loaded = second;
        }
        Err(error) => assert!(error.to_string().contains("locked"), "{error}"),
    }

    wipe().await;
    assert!(matches!(loaded.store.verify().await, Err(StoreError::Moved)));
    assert!(matches!(loaded.churn(1, 0).await, Err(StoreError::Moved)));
    assert_eq!(Loaded::load(loaded.store, Role::Writer).await.unwrap().revision, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_embedded_store_conforms() {
    let dir = scratch_dir();
    let data = dir.path().join("data");
    conform(|| Embedded::new(&data), async || std::fs::remove_dir_all(&data).unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_embedded_store_stays_small_under_churn() {
    let dir = scratch_dir();
    let mut loaded = Loaded::load(Embedded::new(dir.path()), Role::Writer).await.unwrap();
    for _ in 0..150 {
        loaded.churn(200, 200).await.unwrap();
    }
    // All that was written comes to some 20 MB.
    let bytes = std::fs::metadata(dir.path().join("ledger.redb")).unwrap().len();
    assert!(bytes < 6 << 20, "{bytes}");
    loaded.reopen(Embedded::new(dir.path())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_kubernetes_store_conforms_stays_small_and_is_loud_about_damage() {
    let cluster = Cluster::start().await;
    let store = || Kubernetes::new(cluster.client(), "default");
    let maps: Api<ConfigMap> = Api::namespaced(cluster.client(), "default");
    let ours = ListParams::default().labels("cadastre.dev/ledger");
    let wipe = async || drop(maps.delete_collection(&Default::default(), &ours).await.unwrap());
    conform(store, wipe).await;

    let sizes = async || -> Vec<(String, usize)> {
        let size = |map: ConfigMap| (map.name_any(), map.binary_data.unwrap()["content"].0.len());
        maps.list(&ours).await.unwrap().into_iter().map(size).collect()
    };
    let mut paused = Loaded::load(store(), Role::Writer).await.unwrap();
    paused.churn(25_000, 0).await.unwrap();
    assert!(sizes().await.len() > 2 && sizes().await.iter().all(|(_, size)| *size <= 512 << 10));

    // A follower keeps up through segments and their merges, and a small commit stays small.
    let mut loaded = Loaded::load(store(), Role::Writer).await.unwrap();
    let mut follower = Loaded::load(store(), Role::Follower).await.unwrap();
    for _ in 0..250 {
        loaded.churn(2, 0).await.unwrap();
    }
    // Where there is time to make room between lone commits, each is one write.
    let parts = async || {
        let names = sizes().await.into_iter().map(|(name, _)| name);
        names.collect::<BTreeSet<_>>()
    };
    loaded.churn(1, 0).await.unwrap();
    for _ in 0..40 {
        loaded.store.make_room(&loaded.ledger).await.unwrap();
        let before = parts().await;
        loaded.churn(1, 0).await.unwrap();
        assert!(parts().await.is_subset(&before));
    }
    assert!(
        maps.get("cadastre-ledger").await.unwrap().binary_data.unwrap()["content"].0.len() < 5000
    );
    while follower.revision < loaded.revision {
        match follower.store.follow().await {
            Ok(commits) => commits.into_iter().for_each(|commit| {
                commit.changes.iter().for_each(|change| follower.ledger.apply(change));
                follower.revision = commit.revision;
            }),
            Err(StoreError::Moved) => {
                follower = Loaded::load(store(), Role::Follower).await.unwrap()
            }
            Err(error) => panic!("{error}"),
        }
    }
    assert!(follower.ledger.records().eq(loaded.ledger.records()));

    // After compaction the paused leader is still fenced, and the parts that it left are swept.
    for _ in 0..24 {
        loaded.churn(0, 1000).await.unwrap();
    }
    assert!(matches!(paused.churn(3000, 0).await, Err(StoreError::Moved)));
    assert!(matches!(paused.store.maintain(&paused.ledger).await, Err(StoreError::Moved)));
    loaded.store.maintain(&loaded.ledger).await.unwrap();
    let live: usize =
        loaded.ledger.records().map(|it| cadastre_api::v1::Record::from(&it).encoded_len()).sum();
    let small = async || sizes().await.iter().map(|(_, size)| size).sum::<usize>() <= 3 * live;
    eventually_eq("the store to shrink to three times its live data", true, small).await;

    // A writer makes good a lost part from memory; without one, nothing loads.
    let lose_parts = async || {
        let parts = ListParams::default().labels("cadastre.dev/ledger=part");
        maps.delete_collection(&Default::default(), &parts).await.unwrap();
    };
    loaded = loaded.reopen(store()).await;
    lose_parts().await;
    let refusal = async || Loaded::load(store(), Role::Writer).await.err().unwrap().to_string();
    assert!(
        refusal().await.contains("is missing. It has been left as it is; see \"A damaged store\"")
    );
    loaded.store.maintain(&loaded.ledger).await.unwrap();
    loaded.reopen(store()).await;

    for (patch, cause) in [
        (json!({"data": {"crc32": "0"}}), "fails its checksum"),
        (json!({"data": {"format": "99"}}), "has format 99"),
    ] {
        maps.patch("cadastre-ledger", &Default::default(), &Patch::Merge(patch)).await.unwrap();
        assert!(refusal().await.contains(cause));
    }
    maps.delete("cadastre-ledger", &Default::default()).await.unwrap();
    assert!(refusal().await.contains("cadastre-ledger is missing"));
}
