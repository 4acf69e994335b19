//! The faults. A fault lasts for a set time, which is why this file sleeps.

use std::time::Duration;

use anyhow::ensure;
use cadastre_client::Export;
use cadastre_ledger::Pool;
use cadastre_tests::{Mischief, eventually, eventually_eq, replace_credentials};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::ConfigMap};
use kube::{Api, ResourceExt, api::ListParams};
use tokio::time::sleep;

use crate::{
    checker::Entry,
    clients::{self, Clients},
    database::Database,
    rig::{Deployment, LEASE_SECONDS, Replica, Rig, STORE_NAMESPACE, StoreKind},
};

const BRIEFLY: Duration = Duration::from_millis(1500);
const PAST_THE_LEASE: Duration = Duration::from_secs(LEASE_SECONDS + 2);

/// An allocator believes a step of its clock after ten seconds.
const PAST_PROBATION: Duration = Duration::from_secs(12);
const HOUR: i64 = 3600;

/// What can befall one replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Sigkill,
    Sigterm,
    SigstopPastTheLease,
    CutConnections,
    DroppedGrpcReplies,
    DroppedApiReplies,
    RequestsHeldPastTheLease,
    ExpiredWatches,
    Throttling,
    ServerErrors,
    /// Makes two leaders for a moment, which no timing of the election can prevent.
    DeletedLease,
    /// Makes two allocators lead for seconds, with clients on both. Only the store's fence is left.
    SplitBrain,
    FullDisk,
    /// An hour ahead, 30 days ahead and an hour behind, each for a moment.
    BriefClockSteps,
    /// An hour ahead for long enough to be believed, and then right again.
    LastingClockStep,
    CutOffFollower,
    /// The leader goes, and then a part of the store. Only the followers' copies are whole.
    LostPart,
    DamagedPart,
    DroppedDatabaseReplies,
    /// The database crashes, and recovers from its log.
    DatabaseRestart,
}

use Fault::*;

const OF_ANY_PROCESS: &[Fault] =
    &[Sigkill, Sigterm, SigstopPastTheLease, CutConnections, BriefClockSteps];
const OF_API_CLIENTS: &[Fault] = &[
    DroppedApiReplies,
    RequestsHeldPastTheLease,
    ExpiredWatches,
    Throttling,
    ServerErrors,
    DeletedLease,
];
const OF_DATABASE_CLIENTS: &[Fault] =
    &[DroppedDatabaseReplies, DatabaseRestart, RequestsHeldPastTheLease, DeletedLease];
const OF_REPLICAS: &[Fault] = &[SplitBrain, CutOffFollower, LostPart, DamagedPart];

impl Fault {
    pub fn of_controllers() -> Vec<Self> {
        [OF_ANY_PROCESS, OF_API_CLIENTS].concat()
    }

    pub fn of_allocators(rig: &Rig) -> Vec<Self> {
        let of_store = match rig.store {
            StoreKind::Embedded => vec![FullDisk],
            StoreKind::Kubernetes => [OF_API_CLIENTS, OF_REPLICAS].concat(),
            StoreKind::Postgres => [OF_DATABASE_CLIENTS, OF_REPLICAS].concat(),
        };
        [OF_ANY_PROCESS, &[DroppedGrpcReplies, LastingClockStep], &of_store].concat()
    }

    /// Returns when the fault is over, which is before its victim has recovered.
    pub async fn strike(
        self,
        rig: &Rig,
        clients: &Clients,
        deployment: &Deployment,
        victim: &Replica,
    ) {
        let Replica { service, api, clock, wire } = victim;
        if let Some(database) = rig.database.as_ref().filter(|_| wire.is_some())
            && self.strike_through(database, deployment, victim).await
        {
            return;
        }
        let tamper = async |mischief, period| {
            api.set(mischief);
            sleep(period).await;
            api.set(Mischief::None);
        };
        match self {
            Sigkill => service.restart(),
            Sigterm => {
                let status = service.terminate().await;
                assert!(status.success(), "{} answered SIGTERM with {status}", deployment.name);
                service.restart();
            }
            SigstopPastTheLease => {
                service.pause();
                sleep(PAST_THE_LEASE).await;
                service.resume();
            }
            CutConnections => {
                api.cut();
                wire.iter().for_each(|wire| wire.cut());
            }
            DroppedGrpcReplies => {
                wire.iter().for_each(|wire| wire.lose_replies());
                sleep(BRIEFLY).await;
                wire.iter().for_each(|wire| wire.cut());
            }
            DroppedApiReplies => tamper(Mischief::DropReplies, BRIEFLY).await,
            RequestsHeldPastTheLease => tamper(Mischief::Hold, PAST_THE_LEASE).await,
            Throttling => tamper(Mischief::Throttle, BRIEFLY).await,
            ServerErrors => tamper(Mischief::Fail, BRIEFLY).await,
            ExpiredWatches => api.expire_watches(),
            DeletedLease => delete_lease(rig, deployment).await,
            SplitBrain => split_brain(deployment).await,
            FullDisk => fill_disk(rig, victim).await,
            BriefClockSteps => {
                for seconds in [HOUR, 30 * 24 * HOUR, -HOUR] {
                    clock.set(seconds);
                    sleep(BRIEFLY).await;
                }
                clock.set(0);
            }
            LastingClockStep => {
                clients.record([Entry::Stepping(true)]);
                let steps = async || service.metric("cadastre_clock_steps_total", &[]).await;
                for seconds in [HOUR, 0] {
                    let before = steps().await;
                    clock.set(seconds);
                    sleep(PAST_PROBATION).await;
                    eventually_eq("the step to be believed", before + 1.0, steps).await;
                }
                clients.record([Entry::Stepping(false)]);
            }
            CutOffFollower => {
                let follower = follower(deployment).await;
                follower.api.set(Mischief::Hold);
                eventually_eq("it to be unready", false, async || {
                    follower.service.is_ready().await
                })
                .await;
                follower.api.set(Mischief::None);
                follower.service.ready().await;
            }
            LostPart | DamagedPart => spoil_part(rig, deployment, self == DamagedPart).await,
            DroppedDatabaseReplies | DatabaseRestart => unreachable!("there is no database"),
        }
    }

    /// Strikes an allocator that uses `database`. False if the fault is the same as on any store.
    async fn strike_through(
        self,
        database: &Database,
        deployment: &Deployment,
        victim: &Replica,
    ) -> bool {
        let wire_of = |replica| database.wire(deployment.index_of(replica));
        match self {
            CutConnections => victim.wire.iter().chain([wire_of(victim)]).for_each(|it| it.cut()),
            DroppedDatabaseReplies => {
                wire_of(victim).lose_replies();
                sleep(BRIEFLY).await;
                wire_of(victim).cut();
            }
            RequestsHeldPastTheLease => {
                wire_of(victim).hold_requests(true);
                sleep(PAST_THE_LEASE).await;
                wire_of(victim).hold_requests(false);
            }
            DatabaseRestart => database.server.restart().await,
            DeletedLease => {
                database.server.sql("DELETE FROM cadastre_lease").await;
                sleep(BRIEFLY).await;
            }
            SplitBrain => {
                let usurper = follower(deployment).await;
                database.give_own_lease(deployment.index_of(usurper)).await;
                let_both_lead(deployment, usurper).await;
                database.take_own_lease(deployment.index_of(usurper)).await;
                usurper.service.restart();
            }
            CutOffFollower => {
                let follower = follower(deployment).await;
                wire_of(follower).lose_replies();
                let is_ready = async || follower.service.is_ready().await;
                eventually_eq("it to be unready", false, is_ready).await;
                wire_of(follower).cut();
                follower.service.ready().await;
            }
            LostPart | DamagedPart => {
                let leader = kill_leader(deployment, async || database.revision().await).await;
                database.spoil_rows(self == DamagedPart).await;
                restart_once_mended(leader).await;
            }
            _ => return false,
        }
        true
    }
}

async fn delete_lease(rig: &Rig, deployment: &Deployment) {
    let namespace = if deployment.name == "allocator" { STORE_NAMESPACE } else { "kube-system" };
    let leases = Api::<Lease>::namespaced(rig.cluster.client(), namespace);
    let name = format!("cadastre-{}", deployment.name);
    eventually("a Lease to delete", async || Ok(leases.delete(&name, &Default::default()).await?))
        .await;
    sleep(BRIEFLY).await;
}

async fn follower(deployment: &Deployment) -> &Replica {
    let leader = deployment.leader().await;
    let follower =
        deployment.replicas.iter().find(|it| !std::ptr::eq(*it, leader)).expect("a follower");
    follower.service.ready().await;
    follower
}

/// Kills the leader, and waits until the followers have the revision that `stored` reads. Damage to
/// what no replica has read yet would be the loss of the only copy.
async fn kill_leader(
    deployment: &Deployment,
    stored: impl AsyncFn() -> anyhow::Result<f64>,
) -> &Replica {
    for replica in &deployment.replicas {
        replica.service.ready().await;
    }
    let leader = deployment.leader().await;
    leader.service.kill();
    eventually("the followers to have every commit", async || {
        let stored = stored().await?;
        for follower in deployment.replicas.iter().filter(|it| !std::ptr::eq(*it, leader)) {
            ensure!(follower.service.metric("cadastre_ledger_revision", &[]).await == stored);
        }
        Ok(())
    })
    .await;
    leader
}

async fn spoil_part(rig: &Rig, deployment: &Deployment, leave_damaged: bool) {
    let maps = Api::<ConfigMap>::namespaced(rig.cluster.client(), STORE_NAMESPACE);
    let leader = kill_leader(deployment, async || {
        let head = maps.get_metadata("cadastre-ledger").await?;
        let position = &head.annotations()["cadastre.dev/position"];
        Ok(position.rsplit('-').next().unwrap_or_default().parse()?)
    })
    .await;
    let parts = ListParams::default().labels("cadastre.dev/ledger=part");
    for mut part in maps.list(&parts).await.expect("the parts").items.into_iter().take(2) {
        if maps.delete(&part.name_any(), &Default::default()).await.is_ok() && leave_damaged {
            part.metadata.resource_version = None;
            part.binary_data.iter_mut().flatten().for_each(|(_, content)| content.0.reverse());
            maps.create(&Default::default(), &part).await.expect("a damaged part");
        }
    }
    restart_once_mended(leader).await;
}

/// It does not start on a store that is still damaged.
async fn restart_once_mended(leader: &Replica) {
    eventually("the store to be whole again", async || {
        if !leader.service.is_running() {
            leader.service.restart();
        }
        leader.service.get("/readyz").await
    })
    .await;
}

/// Has every controller connect with a certificate that is about to expire, and renews it on disk.
pub async fn expire_certificates(rig: &Rig) {
    const LIFETIME: Duration = Duration::from_secs(5);
    let issue = |lifetime| {
        for deployment in &rig.controllers {
            replace_credentials(&deployment.tls_dir, &rig.certify(deployment.name, lifetime));
        }
    };
    let lapses = async || {
        let leader = &rig.allocators.leader().await.service;
        let count =
            async |reason| leader.metric("cadastre_refusals_total", &[("reason", reason)]).await;
        // A call that comes just after the expiry is refused before the connection is closed.
        count("CERTIFICATE_LAPSED").await + count("FORBIDDEN").await
    };
    let before = lapses().await;
    eventually("a connection to outlive its certificate", async || {
        // A client reads its files again when a call has failed, and each makes one a second.
        let wires = || rig.allocators.replicas.iter().flat_map(|it| &it.wire);
        wires().for_each(|wire| wire.lose_replies());
        sleep(BRIEFLY).await;
        issue(Some(LIFETIME));
        wires().for_each(|wire| wire.cut());
        sleep(LIFETIME / 2).await;
        issue(None);
        sleep(LIFETIME).await;
        ensure!(lapses().await > before, "none has");
        Ok(())
    })
    .await;
}

async fn split_brain(deployment: &Deployment) {
    let usurper = follower(deployment).await;
    usurper.api.set(Mischief::OwnLease);
    usurper.api.cut();
    let_both_lead(deployment, usurper).await;
    usurper.api.set(Mischief::None);
    usurper.service.restart();
}

async fn let_both_lead(deployment: &Deployment, usurper: &Replica) {
    usurper.service.wait_for_metric("leader_election_master_status", &[], 1.0).await;
    for _ in &deployment.replicas {
        // Each time, the clients move on to another replica.
        deployment.replicas.iter().flat_map(|it| &it.wire).for_each(|wire| wire.cut());
        sleep(BRIEFLY).await;
    }
}

/// The store reuses its own free pages first, so this writes until a commit has really failed.
async fn fill_disk(rig: &Rig, allocator: &Replica) {
    let (disk, client) = (rig.disk.as_ref().expect("a disk"), rig.client_from(0));
    let failures = async || allocator.service.metric("cadastre_store_failures_total", &[]).await;
    let (before, mut padding) = (failures().await, Vec::new());
    disk.fill();
    eventually("a commit to fail", async || {
        let names = padding.len()..padding.len() + 500;
        let more: Vec<_> = names
            .map(|name| Pool { description: "x".repeat(1000), ..clients::pool(&name.to_string()) })
            .collect();
        padding.extend(more.iter().map(|pool| pool.key.clone()));
        client.put_pools(&clients::writer(), &more).await.ok();
        ensure!(failures().await > before, "there is still room");
        Ok(())
    })
    .await;
    sleep(BRIEFLY).await;
    disk.make_room();
    let writer = clients::writer();
    eventually("the padding to go", async || Ok(client.delete_pools(&writer, &padding).await?))
        .await;
}

/// Removes the store from under the running allocators.
pub async fn wipe(rig: &Rig) {
    let (_, old) = eventually("the ledger's id", async || rig.ledger().await).await;
    let maps = Api::<ConfigMap>::namespaced(rig.cluster.client(), STORE_NAMESPACE);
    let ours = ListParams::default().labels("cadastre.dev/ledger");
    // A commit in flight can add a part, which would make the rest look like a damaged store.
    eventually("a new ledger", async || {
        if rig.ledger().await.is_ok_and(|(_, id)| id != old) {
            return Ok(());
        }
        match (&rig.disk, &rig.database) {
            (Some(disk), _) => std::fs::remove_file(disk.path("data/ledger.redb"))?,
            (_, Some(database)) => database.wipe().await?,
            _ => drop(maps.delete_collection(&Default::default(), &ours).await?),
        }
        sleep(BRIEFLY).await;
        anyhow::bail!("there is none yet")
    })
    .await;
}

/// Puts an older ledger in the place of the running one.
pub async fn roll_back(rig: &Rig, to: &Export) {
    eventually("an import", async || Ok(rig.client().import(to, true).await?)).await;
}
