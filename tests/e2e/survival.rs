//! 1,000 dual-stack Nodes join while processes die and the ledger is lost or rolled back.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    env, fs,
    path::Path,
    time::Duration,
};

use anyhow::ensure;
use cadastre_client::Filter;
use cadastre_tests::{Allocator, Cluster, Service, eventually, node, scratch_dir};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use rand::{RngExt, SeedableRng, rngs::StdRng};

const NODES: usize = 1000;
const WAVES: usize = 20;
/// How many Nodes leave with each wave.
const LEAVERS: usize = 3;

struct Run {
    ipam: Service,
    allocator: Allocator,
    cluster: Cluster,
    random: RefCell<StdRng>,
}

/// Each Node's UID, name and pod CIDRs.
type Holdings = BTreeMap<String, (String, Vec<String>)>;

impl Run {
    async fn start() -> Self {
        let seed =
            env::var("CADASTRE_SEED").map_or_else(|_| rand::random(), |it| it.parse().unwrap());
        println!("CADASTRE_SEED={seed}");
        let (cluster, allocator) = tokio::join!(Cluster::start(), Allocator::start());
        // Without an election, a new process starts at once, while its predecessor's writes still fly.
        let flags = ["--cluster-cidr=10.128.0.0/13,fd00:244::/48", "--leader-elect=false"];
        let ipam = cluster.controller("node-ipam", &allocator.url(), &flags);
        ipam.ready().await;
        Self { ipam, allocator, cluster, random: StdRng::seed_from_u64(seed).into() }
    }

    fn below(&self, limit: usize) -> usize {
        self.random.borrow_mut().random_range(0..limit)
    }

    /// Nodes join and leave in waves. In each, `fault` strikes just after a random one has joined.
    async fn endure(&self, mut fault: impl FnMut(usize)) {
        let size = NODES / WAVES + LEAVERS;
        let mut interrupted = 0;
        for wave in 0..WAVES {
            let name = |n: usize| format!("node-{wave}-{n}");
            let (cut, delay) = (1 + self.below(size - 1), self.below(20_000) as u64);
            self.cluster.create_all((0..cut).map(|n| node(&name(n)))).await;
            let strike = async {
                tokio::time::sleep(Duration::from_micros(delay)).await;
                fault(wave);
            };
            tokio::join!(self.cluster.create_all((cut..size).map(|n| node(&name(n)))), strike);
            interrupted += usize::from(self.cluster.pod_cidrs(&name(size - 1)).await.is_empty());
            for n in 0..LEAVERS {
                self.cluster.delete_node(&name(n)).await;
            }
            // So that the next fault meets processes that are at work.
            self.cluster.wait_for_pod_cidrs(&name(size - 1)).await;
            self.distinct_holdings().await;
        }
        assert!(interrupted > 0, "no fault left a Node waiting");
        self.assert_agreement().await;
    }

    async fn distinct_holdings(&self) -> Holdings {
        let (mut holdings, mut holders) = (Holdings::new(), BTreeMap::new());
        for node in self.cluster.list::<Node>().await {
            let (name, uid) = (node.name_any(), node.uid().unwrap());
            let cidrs = node.spec.and_then(|spec| spec.pod_cidrs).unwrap_or_default();
            // Blocks of one size overlap only if they are equal.
            let lengths: Vec<_> = cidrs.iter().map(|it| it.split_once('/').unwrap().1).collect();
            assert!(lengths.is_empty() || lengths == ["24", "64"], "{name} has {cidrs:?}");
            for cidr in &cidrs {
                assert_eq!(
                    holders.insert(cidr.clone(), name.clone()),
                    None,
                    "{name} has {cidr} too"
                );
            }
            holdings.insert(uid, (name, cidrs));
        }
        holdings
    }

    async fn assert_agreement(&self) {
        assert_eq!(self.cluster.wait_for_all_pod_cidrs().await.len(), NODES);
        let cluster: BTreeSet<_> = self.distinct_holdings().await.into_iter().collect();
        let client = self.allocator.client().consistent();
        eventually("the ledger to say just what the cluster does", async || {
            let claims = client.claims(&Filter::default()).await?;
            let holdings = claims.iter().map(|it| &it.claim).map(|claim| {
                let blocks = claim.blocks().map(|block| block.to_string()).collect();
                (claim.key.uid.to_string(), (claim.owner.name.to_string(), blocks))
            });
            let ledger: BTreeSet<_> = holdings.collect();
            let odd: Vec<_> = ledger.symmetric_difference(&cluster).take(10).collect();
            ensure!(odd.is_empty() && claims.len() == NODES, "only one of them has {odd:?}");
            Ok(())
        })
        .await;
        assert_eq!(client.conflicts(&Filter::default()).await.unwrap(), []);
        let pools = client.pools(&Filter::default(), true).await.unwrap();
        let pool = pools.iter().find(|it| !it.pool.reserved).unwrap();
        let used: Vec<_> = pool.usage.iter().map(|it| it.used.saturating_u128()).collect();
        assert_eq!(used, [(NODES as u128) << 8, (NODES as u128) << 64]);
    }

    /// Asserts that node-ipam, which was never restarted, noticed what happened to the ledger.
    async fn assert_losses_noticed(&self, at_least: usize) {
        assert!(self.ipam.is_running());
        let noticed = self.ipam.metric("cadastre_ledger_losses_total", &[]).await;
        assert!(noticed >= at_least as f64, "it noticed {noticed} losses");
    }
}

fn replace_dir(dir: &Path, with: &Path) {
    fs::remove_dir_all(dir).unwrap();
    fs::create_dir(dir).unwrap();
    for entry in fs::read_dir(with).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), dir.join(entry.file_name())).unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_get_distinct_cidrs_while_both_processes_are_killed() {
    let run = Run::start().await;
    run.endure(|_| match run.below(3) {
        0 => run.allocator.restart(),
        1 => run.ipam.restart(),
        _ => {
            run.allocator.kill();
            run.ipam.restart();
            run.allocator.restart();
        }
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_get_distinct_cidrs_while_the_data_directory_is_wiped() {
    let run = Run::start().await;
    let data = run.allocator.data_dir();
    run.endure(|wave| match wave % 4 {
        // From under an allocator that goes on running.
        1 => fs::remove_dir_all(&data).unwrap(),
        3 => {
            run.allocator.kill();
            fs::remove_dir_all(&data).unwrap();
            run.allocator.restart();
        }
        _ => {}
    })
    .await;
    run.assert_losses_noticed(WAVES / 4).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_get_distinct_cidrs_while_the_data_directory_is_replaced_by_older_copies() {
    let run = Run::start().await;
    let (data, mut copies) = (run.allocator.data_dir(), Vec::new());
    run.endure(|wave| {
        run.allocator.kill();
        if wave % 4 == 0 {
            copies.push(scratch_dir());
            replace_dir(copies[copies.len() - 1].path(), &data);
        } else if wave % 4 >= 2 {
            replace_dir(&data, copies[run.below(copies.len())].path());
        }
        run.allocator.restart();
    })
    .await;
    run.assert_losses_noticed(1).await;
}
