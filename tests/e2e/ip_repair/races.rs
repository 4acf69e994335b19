//! Stale watches and late writes, made certain by a gate between ip-repair and the API server. The
//! built-in loop is off, so the test makes the API server's own changes to IPAddresses.

use std::sync::Arc;

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{Request, State},
    response::Response,
};
use cadastre_tests::free_address;
use futures::StreamExt;
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tokio::{net::TcpListener, sync::watch};

use super::*;

/// What the gate calls each piece of the watch on Services.
const SERVICE_NEWS: &str = "news of /api/v1/services";
const WITHDRAWN: &str = "cadastre_ip_repairs_withdrawn_total";
const RECORDS: &str = "/apis/networking.k8s.io/v1/ipaddresses";

/// Passes traffic on, but for what has the name that is barred: `METHOD path` or [`SERVICE_NEWS`].
struct Gate {
    upstream: kube::Client,
    barred: watch::Sender<String>,
    arrivals: Mutex<Vec<String>>,
}

impl Gate {
    async fn pass(&self, name: String) {
        self.arrivals.lock().push(name.clone());
        self.barred.subscribe().wait_for(|barred| *barred != name).await.unwrap();
    }

    async fn forward(State(gate): State<Arc<Self>>, request: Request) -> Response {
        let (mut head, body) = request.into_parts();
        head.headers.remove(http::header::HOST);
        let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
        let news = format!("{} of {}", if is_watch { "news" } else { "answer" }, head.uri.path());
        gate.pass(format!("{} {}", head.method, head.uri.path())).await;
        let request = Request::from_parts(head, to_bytes(body, usize::MAX).await.unwrap().into());
        gate.upstream.send(request).await.unwrap().map(|body| {
            Body::from_stream(body.into_data_stream().then(move |piece| {
                let (gate, news) = (gate.clone(), news.clone());
                async move {
                    gate.pass(news).await;
                    piece
                }
            }))
        })
    }

    fn bar(&self, name: &str) {
        self.arrivals.lock().clear();
        self.barred.send_replace(name.into());
    }

    async fn wait_for(&self, name: &str) {
        eventually_eq(name, true, async || self.arrivals.lock().iter().any(|it| it == name)).await;
    }
}

#[tokio::test]
async fn only_what_is_live_is_acted_on() {
    let (cluster, allocator) = tokio::join!(cluster_without_builtin_loop(), Allocator::start());
    let (barred, arrivals) = Default::default();
    let gate = Arc::new(Gate { upstream: cluster.client(), barred, arrivals });
    let address = free_address();
    let routes = Router::new().fallback(Gate::forward).with_state(gate.clone());
    tokio::spawn(axum::serve(TcpListener::bind(address).await.unwrap(), routes).into_future());

    let kubeconfig = cluster.kubeconfig_for(&format!("http://{address}"), &cluster.token());
    let kubeconfig = format!("--kubeconfig={}", kubeconfig.display());
    let flags =
        [&kubeconfig, "--leader-elect=false", "--orphan-grace-period=1s", "--sweep-period=1s"];
    let repair = cluster.controller("ip-repair", &allocator.url(), &flags);
    repair.ready().await;
    let lab = Lab { repair, allocator, cluster };

    a_stale_watch_revives_nothing_and_deletes_nothing(&lab, &gate).await;
    a_create_that_lands_after_its_service_has_gone_is_taken_back(&lab, &gate).await;
    a_late_delete_spares_a_newer_ip_address(&lab, &gate).await;
}

async fn a_stale_watch_revives_nothing_and_deletes_nothing(lab: &Lab, gate: &Gate) {
    lab.create_service("leaving", &["10.96.1.1"]).await;
    lab.wait_for_warning("leaving", MISSING, "created").await;
    // Findings come from the watch alone, so this shows that it has come this far.
    lab.create_service("marker", &["10.96.200.1"]).await;
    lab.wait_for_findings("ClusterIPOutOfRange", 1).await;

    gate.bar(SERVICE_NEWS);
    lab.delete_service("leaving").await;
    lab.delete_service("marker").await;
    lab.cluster.delete_ip_address("10.96.1.1").await;
    gate.wait_for(&format!("GET {RECORDS}/10.96.1.1")).await;

    // Only the sweep can tell of this Service, and the stores take its IPAddress for an orphan.
    lab.create_service("unseen", &["10.96.1.2"]).await;
    let made = lab.cluster.wait_for_repair("10.96.1.2", "unseen").await;
    lab.wait_for_claims(&["kubernetes 10.96.0.1", "unseen 10.96.1.2"]).await;
    lab.cluster.create(&record("10.96.1.3", "services/gone", API_SERVER)).await;
    lab.wait_until_deleted("10.96.1.3").await;

    assert_eq!(lab.cluster.ip_address("10.96.1.2").await, Some(made));
    assert_eq!(lab.cluster.ip_address("10.96.1.1").await, None);
    assert_eq!(lab.repair.metric(WITHDRAWN, &[]).await, 0.0);
}

async fn a_create_that_lands_after_its_service_has_gone_is_taken_back(lab: &Lab, gate: &Gate) {
    let create = format!("POST {RECORDS}");
    gate.bar(&create);
    lab.create_service("brief", &["10.96.2.1"]).await;
    gate.wait_for(&create).await;
    lab.delete_service("brief").await;
    gate.bar("");
    lab.repair.wait_for_metric(WITHDRAWN, &[], 1.0).await;
    lab.wait_until_deleted("10.96.2.1").await;
    assert_eq!(
        (lab.cluster.events("brief").await, lab.cluster.events("10.96.2.1").await),
        (vec![], vec![])
    );
}

async fn a_late_delete_spares_a_newer_ip_address(lab: &Lab, gate: &Gate) {
    let (address, delete) = ("10.96.3.1", format!("DELETE {RECORDS}/10.96.3.1"));
    gate.bar(&delete);
    lab.cluster.create(&record(address, "pods/web", API_SERVER)).await;
    gate.wait_for(&delete).await;
    lab.cluster.delete_ip_address(address).await;
    let newer = lab.cluster.create(&record(address, "pods/web", "other")).await;
    gate.bar("");
    lab.repair
        .wait_for_metric(
            "rest_client_requests_total",
            &[("method", "DELETE"), ("code", "409")],
            1.0,
        )
        .await;
    assert_eq!(lab.cluster.ip_address(address).await, Some(newer));
}
