//! ip-repair beside the API server's own loop.

use cadastre_tests::stays;
use futures::{StreamExt, stream};
use kube::ResourceExt;

use super::*;

/// Longer than the built-in loop takes to delete an IPAddress that it dislikes.
const BUILTIN_REACTION: Duration = Duration::from_secs(7);

#[tokio::test]
async fn the_two_loops_do_not_fight() {
    let lab = Lab::start(Cluster::start().await, &["--sweep-period=2s"]).await;
    a_duplicate_made_in_the_window_is_told_to_both(&lab).await;
    tokio::join!(
        a_deleted_ip_address_is_back_as_it_was(&lab),
        a_misspelled_address_is_given_up(&lab, "zeros", "010.096.009.001", "10.96.9.1"),
        a_misspelled_address_is_given_up(&lab, "capitals", "FD00:96:0::A", "fd00:96::a"),
        a_misspelled_address_is_given_up(&lab, "mapped", "::ffff:10.96.9.3", "10.96.9.3"),
    );
    assert!(lab.repair.metric(DELAYED, &[("cause", "spelling")]).await >= 3.0);
    lab.cluster.assert_at_rest().await;
    lab.assert_no_service_was_written();
}

async fn a_duplicate_made_in_the_window_is_told_to_both(lab: &Lab) {
    let address = "10.96.1.1";
    lab.create_service("first", &[address]).await;
    lab.repair.kill();
    // The built-in loop may yet be looking at the new Service, and then it repairs.
    eventually("a second Service to get the address", async || {
        lab.cluster.api::<IPAddress>().delete(address, &Default::default()).await.ok();
        let second = cluster_ip_service("second", &[address]);
        Ok(lab.services().create(&Default::default(), &second).await?)
    })
    .await;
    lab.repair.restart();
    lab.wait_for_warning("first", DUPLICATE, "default/second").await;
    lab.wait_for_warning("second", DUPLICATE, "default/first").await;

    // This takes the IPAddress with it, though the first Service still has the address.
    lab.delete_service("second").await;
    lab.wait_for_findings(DUPLICATE, 0).await;
    eventually("the first Service to be protected", async || {
        let spec = lab.cluster.ip_address(address).await.map(|record| json!(record.spec));
        ensure!(spec.is_some_and(|spec| spec["parentRef"]["name"] == "first"));
        Ok(())
    })
    .await;
}

async fn a_deleted_ip_address_is_back_as_it_was(lab: &Lab) {
    let addresses = ["10.96.2.1", "fd00:96::201"];
    lab.create_service("web", &addresses).await;
    let mut repaired = Vec::new();
    for address in addresses {
        let original = lab.cluster.ip_address(address).await.unwrap();
        let ours = lab.delete_until_we_repair(address).await;
        assert_eq!((ours.labels(), &ours.spec), (original.labels(), &original.spec));
        repaired.push(ours);
    }
    let thief = cluster_ip_service("thief", &addresses[..1]);
    let refusal = lab.services().create(&Default::default(), &thief).await.unwrap_err();
    assert!(refusal.to_string().contains("already allocated"), "{refusal}");

    // An edit makes the built-in loop look at the Service.
    lab.patch_service("web", json!({"metadata": {"labels": {"look": "again"}}})).await;
    stays(BUILTIN_REACTION, "the built-in loop to accept our IPAddresses", async || {
        for ours in &repaired {
            ensure!(lab.cluster.ip_address(&ours.name_any()).await.as_ref() == Some(ours));
        }
        Ok(())
    })
    .await;
}

async fn a_misspelled_address_is_given_up(lab: &Lab, name: &str, spelling: &str, address: &str) {
    lab.create_service(name, &[spelling]).await;
    lab.wait_for_warning(name, "ClusterIPNotCanonical", &format!("spelled {spelling:?}")).await;
    lab.cluster.wait_for_write(|write| write.name == address && write.code == 201).await;
    lab.wait_until_deleted(address).await;
    let attempts = lab.verbs_on(address);
    stays(BUILTIN_REACTION, "no second repair", async || {
        ensure!(lab.verbs_on(address) == attempts);
        Ok(())
    })
    .await;
    let about =
        |event: &Event| [name, address].contains(&event.involved_object.name.as_deref().unwrap());
    assert_eq!(lab.events().await.into_iter().filter(about).count(), 1);
}

impl Lab {
    /// The built-in loop wins the race if it happens to be looking at that Service just then.
    async fn delete_until_we_repair(&self, address: &str) -> IPAddress {
        for _ in 0..3 {
            self.cluster.delete_ip_address(address).await;
            let records = self.cluster.api::<IPAddress>();
            let back = eventually(address, async || Ok(records.get(address).await?)).await;
            if cadastre_tests::repair_reason(&back) == Some(MISSING) {
                return back;
            }
        }
        panic!("it was never ip-repair that restored {address}");
    }
}

#[tokio::test]
async fn a_thousand_healthy_services_cause_no_repair_and_no_warning() {
    let lab = Lab::start(Cluster::start().await, &["--sweep-period=5s"]).await;
    let names = Vec::from_iter((0..1000).map(|number| format!("s{number}")));
    lab.cluster.create_all(names.iter().map(|name| cluster_ip_service(name, &[]))).await;
    let retypings = [
        [to_external_name(), to_cluster_ip(None)],
        [to_stacks("RequireDualStack"), to_stacks("SingleStack")],
    ];
    for round in 0..2 {
        let patches = names.iter().zip(retypings.iter().cycle());
        let retype = |(name, patches): (_, &[Value; 2])| {
            lab.patch_service(String::as_str(name), patches[round].clone())
        };
        stream::iter(patches).for_each_concurrent(8, retype).await;
    }
    stream::iter(&names).for_each_concurrent(8, |name| lab.delete_service(name)).await;
    lab.wait_for_claims(&["kubernetes 10.96.0.1"]).await;

    // Its watches and Events are in order, so once this is told there is no more to come.
    lab.delete_until_we_repair("10.96.0.1").await;
    lab.wait_for_warning("kubernetes", MISSING, "10.96.0.1").await;
    assert_eq!(lab.events().await.len(), 1, "{:#?}", lab.events().await);
    assert_eq!(lab.repair.metric("cadastre_ip_repairs_total", &[]).await, 1.0);
    let mut writes = lab.cluster.writes();
    writes.retain(|write| write.resource != "events" && write.name != "10.96.0.1");
    assert_eq!(writes, []);
    assert_eq!(lab.repair.log().matches("WARN").count(), 1, "{}", lab.repair.log());
}
