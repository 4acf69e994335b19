//! The last good copy is never given up.

use std::fs;

use cadastre_tests::scratch_dir;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt, api::ListParams};

use super::*;

const HEAD: &str = "cadastre-ledger";

fn maps(cluster: &Cluster) -> Api<ConfigMap> {
    Api::default_namespaced(cluster.client())
}

/// Makes the ledger large enough to have a part.
async fn fill(leader: &Allocator) {
    fill_with(leader, 400).await;
}

async fn fill_with(leader: &Allocator, count: u32) {
    let rows: String =
        (0..count).map(|n| format!("net-{n},172.{}.{}.0/24\n", 16 + n / 200, n % 200)).collect();
    let reserve =
        leader.cli_program().args(["reserve", "-f", "-"]).stdin(format!("name,prefix\n{rows}"));
    reserve.run().await.success();
    run(leader, "allocate kept --pool own --ipv4 /24").await;
}

/// Deletes a part, and with `damage` puts a wrong one in its place.
async fn spoil_part(cluster: &Cluster, damage: bool) {
    let parts = maps(cluster).list(&ListParams::default().labels("cadastre.dev/ledger=part")).await;
    for mut part in parts.unwrap() {
        if maps(cluster).delete(&part.name_any(), &Default::default()).await.is_ok() && damage {
            part.metadata.resource_version = None;
            part.binary_data.iter_mut().flatten().for_each(|(_, content)| content.0.reverse());
            maps(cluster).create(&Default::default(), &part).await.unwrap();
        }
    }
}

/// Waits until a process with no copy of its own can load the store, and finds all in it.
async fn assert_whole(cluster: &Cluster) {
    let newcomer = Allocator::replica(&cluster.kubeconfig(), "default", QUICK_LEASE);
    eventually("the store to be whole", async || {
        if !newcomer.is_running() {
            newcomer.restart();
        }
        newcomer.get("/readyz").await
    })
    .await;
    wait_until_said(&newcomer, "10.9.0.1", "held kept").await;
    wait_until_said(&newcomer, "172.17.199.1", "reserved").await;
    newcomer.terminate().await;
}

#[tokio::test]
async fn a_follower_writes_its_copy_back_when_the_store_and_the_leader_are_lost() {
    let cluster = Cluster::start().await;
    let (mut leader, mut follower) = pair(&cluster, &cluster.kubeconfig()).await;
    fill(&leader).await;
    for loss in ["part", "checksum", "head's checksum", "head"] {
        wait_until_said(&follower, "10.9.0.1", "held kept").await;
        leader.kill();
        match loss {
            "head" => drop(maps(&cluster).delete(HEAD, &Default::default()).await.unwrap()),
            "head's checksum" => {
                cluster
                    .kubectl(&["patch", "configmap", HEAD, "-p", r#"{"data": {"crc32": "0"}}"#])
                    .await
                    .success();
            }
            _ => spoil_part(&cluster, loss == "checksum").await,
        }
        assert!(run(&follower, "claims").await.contains("kept"), "{loss}");
        follower.wait_for_metric("cadastre_allocator_leader", &[], 1.0).await;
        assert_eq!(follower.metric("cadastre_store_repairs_total", &[]).await, 1.0, "{loss}");
        assert_whole(&cluster).await;
        leader.restart();
        (leader, follower) = (follower, leader);
    }
}

#[tokio::test]
async fn a_lone_leader_mends_its_store_while_it_runs_and_before_it_stops() {
    let cluster = Cluster::start().await;
    let (leader, _) = pair(&cluster, &cluster.kubeconfig()).await;
    fill(&leader).await;
    spoil_part(&cluster, true).await;
    assert_whole(&cluster).await;

    maps(&cluster).delete(HEAD, &Default::default()).await.unwrap();
    leader.wait_for_metric("cadastre_store_repairs_total", &[], 2.0).await;
    assert_whole(&cluster).await;

    spoil_part(&cluster, false).await;
    assert!(leader.terminate().await.success());
    assert_whole(&cluster).await;
}

#[tokio::test]
async fn a_copy_that_may_lack_a_commit_is_not_written_back_but_can_be_exported() {
    let cluster = Cluster::start().await;
    let (leader, follower) = pair(&cluster, &cluster.kubeconfig()).await;
    run(&leader, "reserve lan 192.168.0.0/24").await;
    wait_until_said(&follower, "192.168.0.1", "reserved").await;
    follower.pause();
    // Too large for the head, which the follower's watch would still bring it.
    fill_with(&leader, 8000).await;
    leader.kill();
    spoil_part(&cluster, false).await;
    let head = maps(&cluster).get(HEAD).await.unwrap();
    follower.resume();
    eventually("an export of the copy", async || {
        let export = follower.cli(&["export"]).await;
        Ok(ensure!(export.stdout.contains("192.168.0.0/24"), "{}", export.stderr))
    })
    .await;
    follower.wait_for_log("took the Lease").await;
    follower.wait_for_metric("leader_election_master_status", &[], 0.0).await;
    assert_eq!(maps(&cluster).get(HEAD).await.unwrap(), head);
}

#[tokio::test]
async fn a_small_ledger_outlives_its_head_but_not_in_a_deposed_leaders_copy() {
    let cluster = Cluster::start().await;
    let (deposed, successor) = pair(&cluster, &cluster.kubeconfig()).await;
    run(&deposed, "allocate first --pool own --ipv4 /24").await;
    maps(&cluster).delete(HEAD, &Default::default()).await.unwrap();
    deposed.wait_for_metric("cadastre_store_repairs_total", &[], 1.0).await;
    wait_until_said(&deposed, "10.9.0.1", "held first").await;
    wait_until_said(&successor, "10.9.0.1", "held first").await;

    deposed.pause();
    successor.wait_for_metric("cadastre_allocator_leader", &[], 1.0).await;
    run(&successor, "allocate second --pool own --ipv4 /24").await;
    successor.kill();
    maps(&cluster).delete(HEAD, &Default::default()).await.unwrap();
    let leads = || deposed.log().matches("took the Lease").count();
    let before = leads();
    deposed.resume();
    eventually_eq("it to give up the Lease and try again", true, async || leads() > before + 1)
        .await;
    assert_eq!(maps(&cluster).get_opt(HEAD).await.unwrap(), None);
}

#[tokio::test]
async fn an_export_never_takes_the_place_of_a_better_one() {
    let (allocator, dir) = (Allocator::start().await, scratch_dir());
    let [file, older, folder] =
        ["ledger.jsonl", "older.jsonl", "kept"].map(|it| dir.path().join(it));
    let export = async |path: &std::path::Path, flags: &[&str]| {
        allocator.cli_program().arg("export").arg(path).args(flags).run().await
    };
    let kept = || {
        Vec::from_iter(
            fs::read_dir(&folder).unwrap().map(|it| fs::read(it.unwrap().path()).unwrap()),
        )
    };
    let exported = async || allocator.metric("cadastre_last_export_timestamp_seconds", &[]).await;
    assert_eq!(exported().await, 0.0);
    export(&older, &[]).await.success();
    for n in 0..4 {
        run(&allocator, &format!("reserve net-{n} 172.16.{n}.0/24")).await;
        export(&file, &[]).await.success();
        export(&folder, &["--keep=3"]).await.success();
    }
    let (backup, backups) = (fs::read(&file).unwrap(), kept());
    let refused_as = async |cause: &str| {
        for refusal in [export(&file, &[]).await, export(&folder, &["--keep=1"]).await] {
            let refusal = refusal.failure();
            assert!(refusal.contains(cause) && refusal.contains("--force"), "{refusal}");
        }
        assert_eq!((&fs::read(&file).unwrap(), &kept()), (&backup, &backups));
    };

    let last = exported().await;
    allocator.terminate().await;
    allocator.restart();
    allocator.ready().await;
    assert!(last > 0.0 && exported().await == last);
    run(&allocator, &format!("import {} --replace", older.display())).await;
    refused_as("a later revision").await;
    for n in 0..8 {
        run(&allocator, &format!("reserve later-{n} 172.17.{n}.0/24")).await;
    }
    refused_as("changes that the ledger has lost").await;
    assert_eq!(backups.len(), 3);
    assert_eq!(exported().await, last);

    allocator.kill();
    fs::remove_dir_all(allocator.data_dir()).unwrap();
    allocator.restart();
    allocator.ready().await;
    refused_as("another ledger").await;
    assert_eq!(exported().await, 0.0);
    export(&file, &["--force"]).await.success();
    assert_ne!(fs::read(&file).unwrap(), backup);
    // The lost ledger's exports are not the new one's to prune.
    export(&folder, &["--keep=1", "--force"]).await.success();
    export(&folder, &["--keep=1"]).await.success();
    assert_eq!(kept().len(), 4);
}
