//! "Free", and a holder's name, are said only when they are known.

use std::{fs, time::Duration};

use cadastre_client::{Release, Writer};
use cadastre_ledger::{Adoption, ClaimKey, Owner};
use cadastre_tests::{cluster_ip_service, scratch_dir};
use k8s_openapi::api::core::v1::Service;
use kube::{Api, api::Patch};
use serde_json::json;

use super::*;

#[tokio::test]
async fn the_time_between_a_backup_and_its_restore_is_unknown() {
    for by_import in [true, false] {
        let (allocator, dir) = (Allocator::start().await, scratch_dir());
        let (backup, store) = (dir.path().join("backup"), allocator.data_dir().join("ledger.redb"));
        run(&allocator, "pools create own 10.9.0.0/16 --reuse-delay 0s").await;
        run(&allocator, "allocate leaves --pool own --ipv4 /24").await;
        let before = moment().await;
        run(&allocator, "reserve lan 192.168.0.0/24").await;
        if by_import {
            run(&allocator, &format!("export {}", backup.display())).await;
        } else {
            fs::copy(&store, &backup).unwrap();
        }
        run(&allocator, "allocate comes --pool own --ipv4 /24").await;
        run(&allocator, "release leaves").await;
        let between = moment().await;
        if by_import {
            run(&allocator, &format!("import {} --replace", backup.display())).await;
        } else {
            allocator.terminate().await;
            fs::copy(&backup, &store).unwrap();
            allocator.restart();
            allocator.ready().await;
        }
        let after = moment().await;

        for (address, known) in [("10.9.0.1", "held leaves"), ("10.9.1.1", "free")] {
            assert_eq!(said(&allocator, address, before).await, known);
            assert_eq!(said(&allocator, address, between).await, "unknown restored");
            assert_eq!(said(&allocator, address, after).await, known);
        }
        let answer = whois(&allocator, "10.9.0.1", Some(between)).await;
        assert_eq!(answer["paths"][0]["claims"], json!([]));
        assert_eq!(answer["gaps"][0]["before"]["owner"]["name"], "leaves");
    }
}

#[tokio::test]
async fn what_a_controller_could_have_missed_while_it_was_down_is_unknown() {
    let (cluster, allocator) = tokio::join!(Cluster::start(), Allocator::start());
    let services = Api::<Service>::default_namespaced(cluster.client());
    let create =
        async |name, address| drop(cluster.create(&cluster_ip_service(name, &[address])).await);
    let delete = async |name| drop(services.delete(name, &Default::default()).await.unwrap());
    let before_install = moment().await;
    let _ipam = cluster.controller("node-ipam", &allocator.url(), &[PODS]);
    let repair = cluster.controller("ip-repair", &allocator.url(), &[ALONE]);
    join(&cluster, "node").await;
    create("stays", "10.96.7.1").await;
    create("leaves", "10.96.7.2").await;
    wait_until_said(&allocator, "10.96.7.2", "held leaves").await;
    let before = moment().await;
    // A crash is dated by the last word from the controller, which comes every second.
    wait_until_past(before + Duration::from_secs(3)).await;
    repair.kill();

    wait_until_said(&allocator, "10.96.7.3", "unknown managerAway").await;
    delete("leaves").await;
    create("arrives", "10.96.7.3").await;
    create("passes", "10.96.7.4").await;
    cluster.apply_json(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "turns"}, "spec": {"type": "ExternalName", "externalName": "a.example", "ports": [{"port": 80}]}})).await;
    // Kubernetes dates objects to the second.
    wait_until_past(Timestamp::now() + Duration::from_secs(1)).await;
    let during = moment().await;
    delete("passes").await;
    create("follows", "10.96.7.2").await;
    let turn =
        json!({"spec": {"type": "ClusterIP", "externalName": null, "clusterIP": "10.96.7.5"}});
    services.patch("turns", &Default::default(), &Patch::Merge(turn)).await.unwrap();
    let text = run(&allocator, "whois 10.96.7.1").await;
    assert!(
        text.contains("is unknown") && text.contains("kubernetes/ip-repair is not keeping"),
        "{text}"
    );
    allocator
        .wait_for_metric("cadastre_record_gap", &[("manager", "kubernetes/ip-repair")], 1.0)
        .await;
    repair.restart();
    wait_until_said(&allocator, "10.96.7.2", "held follows").await;
    allocator.wait_for_metric("cadastre_record_gap", &[], 0.0).await;

    let unknown = "unknown managerAway";
    for restarted in [false, true] {
        for (address, earlier, meanwhile) in [
            ("10.96.7.1", "held stays", "held stays"),
            ("10.96.7.2", "held leaves", unknown),
            ("10.96.7.3", "reserved", "held arrives"),
            ("10.96.7.4", "reserved", unknown),
            ("10.96.7.5", "reserved", unknown),
            ("10.244.0.1", "held node", "held node"),
            ("10.244.9.1", "free", "free"),
            ("192.0.2.1", "unmanaged", "unmanaged"),
        ] {
            let answers =
                (said(&allocator, address, before).await, said(&allocator, address, during).await);
            assert_eq!(
                (&*answers.0, &*answers.1),
                (earlier, meanwhile),
                "{address}, restarted: {restarted}"
            );
        }
        allocator.restart();
        allocator.ready().await;
    }
    assert_eq!(said(&allocator, "10.96.7.9", before_install).await, unknown);
    let gap = whois(&allocator, "10.96.7.2", Some(during)).await["gaps"][0].take();
    let told = [&gap["manager"], &gap["before"]["owner"]["name"], &gap["after"]["owner"]["name"]];
    assert_eq!(told, ["kubernetes/ip-repair", "leaves", "follows"]);
}

#[tokio::test]
async fn a_lost_ledger_knows_nothing_of_a_controllers_addresses_until_it_is_back() {
    let (cluster, allocator) = tokio::join!(Cluster::start(), Allocator::start());
    let ipam = cluster.controller("node-ipam", &allocator.url(), &[PODS, ALONE]);
    join(&cluster, "node").await;
    ipam.kill();
    let id = async || allocator.client().status().await.unwrap().origin.unwrap().id;
    let old = id().await;
    fs::remove_file(allocator.data_dir().join("ledger.redb")).unwrap();
    eventually_eq("a new ledger", true, async || id().await != old).await;
    assert_eq!(gist(&whois(&allocator, "10.244.0.1", None).await), "unknown restored");
    assert_eq!(gist(&whois(&allocator, "192.0.2.1", None).await), "unmanaged");
    ipam.restart();
    wait_until_said(&allocator, "10.244.0.1", "held node").await;
    wait_until_said(&allocator, "10.244.1.1", "free").await;
}

#[tokio::test]
async fn one_managers_churn_costs_nobody_else_history_and_nobody_a_reuse_delay() {
    let allocator = Allocator::start_with(&["--history-max-entries=20"]).await;
    run(&allocator, "pools create own 10.9.0.0/16").await;
    run(&allocator, "allocate quiet --pool own --ipv4 /24").await;
    let then = moment().await;
    run(&allocator, "release quiet").await;

    let (client, noisy) =
        (allocator.client(), Writer { manager: "noisy".into(), ..Writer::default() });
    let fact = |n: u8| Adoption {
        key: ClaimKey::new("", n.to_string(), "test"),
        space: "other".into(),
        owner: Owner::default(),
        blocks: vec![format!("172.16.0.{n}").parse().unwrap()],
    };
    let facts: Vec<_> = (0..200).map(fact).collect();
    client.adopt(&noisy, &facts).await.unwrap().all().unwrap();
    let trimmed = moment().await;
    let all: Vec<_> =
        facts.into_iter().map(|it| Release { key: it.key, blocks: Vec::new() }).collect();
    client.release(&noisy, &all).await.unwrap().all().unwrap();
    assert_eq!(allocator.metric("cadastre_history_entries", &[]).await, 20.0);
    assert_eq!(said(&allocator, "10.9.0.1", then).await, "held quiet");
    assert_eq!(said(&allocator, "10.9.5.1", then).await, "free");
    assert_eq!(said(&allocator, "172.16.0.7", trimmed).await, "unknown historyTrimmed");

    allocator.restart_with(&["--history-max-entries=0"]);
    allocator.ready().await;
    run(&allocator, "reserve lan 192.168.0.0/24").await;
    assert_eq!(said(&allocator, "10.9.0.1", trimmed).await, "resting");
    allocator.restart();
    allocator.ready().await;
    assert!(run(&allocator, "allocate next --pool own --ipv4 /24").await.contains("10.9.1.0/24"));
}
