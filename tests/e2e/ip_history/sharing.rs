//! Several clusters and replicas on one PostgreSQL, and who may read.

use cadastre_api::HISTORY_SERVER_NAME;
use cadastre_tests::{Authority, eventually_eq};

use super::*;

#[tokio::test]
async fn clusters_share_a_database_under_their_own_names_and_replicas_elect() {
    let (east, west, postgres) =
        tokio::join!(Cluster::start(), Cluster::start(), Postgres::start());
    let replica = |cluster, name| {
        IpHistory::spawn(
            IpHistory::program(cluster)
                .flag("--database", postgres.url())
                .flag("--cluster-name", name),
        )
    };
    let (first, other) = (replica(&east, "east"), replica(&west, "west"));
    tokio::join!(first.ready(), other.ready());
    let second = replica(&east, "east");
    east.run_pod("in-east", "node-1", &["10.244.0.5"]).await;
    moment_of(&second, "10.244.0.5", "held in-east").await;
    west.run_pod("in-west", "node-1", &["10.244.0.5"]).await;
    eventually("both", async || {
        Ok(ensure!(
            ask(&second, "10.244.0.5", Time::now())
                .await
                .holders
                .iter()
                .filter(|it| it.bounds.since + std::time::Duration::from_secs(2) < Time::now())
                .count()
                == 2
        ))
    })
    .await;

    let whois = async |flags: &str| {
        run(second.cli_program(), format!("whois 10.244.0.5 {flags}").trim()).await
    };
    assert_has(
        &whois("").await.success(),
        &["in cluster east", "in cluster west", "--cluster picks one"],
    );
    assert_has(&whois("--cluster west").await.success(), &["is held by Pod default/in-west"]);
    assert_has(&whois("--cluster north").await.failure(), &["north"]);

    assert_eq!(second.metric("cadastre_history_writes_total", &[]).await, 0.0);
    first.terminate().await;
    east.run_pod("later", "node-1", &["10.244.0.6"]).await;
    moment_of(&other, "10.244.0.6", "held later").await;

    other.terminate().await;
    let namesake = replica(&west, "east");
    eventually_eq("a refusal", false, async || namesake.is_running()).await;
    assert_has(&namesake.log(), &["--cluster-name"]);
}

#[tokio::test]
async fn with_tls_only_a_certificate_with_a_role_reads() {
    let (cluster, authority) = (Cluster::start().await, Authority::generate());
    let open = IpHistory::program(&cluster)
        .args(["--listen=0.0.0.0:0", "--http-listen=127.0.0.1:0"])
        .run()
        .await;
    assert_has(&open.failure(), &["--tls-dir", "--insecure"]);

    let history = IpHistory::spawn(
        IpHistory::program(&cluster).flag("--tls-dir", authority.server_named(HISTORY_SERVER_NAME)),
    );
    history.ready().await;
    let with = |dir| run(history.cli_program().flag("--tls-dir", dir), "whois 8.8.8.8");
    let reader = authority.client("noc", "cadastre:readers");
    assert_has(&with(reader.clone()).await.success(), &["8.8.8.8 is"]);
    assert_has(&with(authority.client("guest", "visitors")).await.failure(), &["no role"]);
    assert_has(
        &with(Authority::generate().client("noc", "cadastre:readers")).await.failure(),
        &["ip-history"],
    );
    run(history.cli_program(), "whois 8.8.8.8").await.failure();

    let grpcurl = Program::tool("grpcurl")
        .flag("-servername", HISTORY_SERVER_NAME)
        .flag("-cacert", reader.join("ca.crt"));
    let grpcurl = grpcurl
        .flag("-cert", reader.join("tls.crt"))
        .flag("-key", reader.join("tls.key"))
        .arg(history.address().to_string());
    assert_has(&run(grpcurl.clone(), "list").await.success(), &["cadastre.v1.HistoryService"]);
    assert_has(&run(grpcurl, "grpc.health.v1.Health/Check").await.success(), &["\"SERVING\""]);
}
