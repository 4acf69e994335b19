//! ip-repair: a deleted IPAddress comes straight back, and the ledger covers Services.

use crate::stage::Stage;

const GET_IP_ADDRESS: &str = "kubectl get ipaddress 10.96.0.80 -o \
    'custom-columns=NAME:.metadata.name,SERVICE:.spec.parentRef.name,REPAIRED:.metadata.annotations'";

pub async fn play(stage: &mut Stage) {
    stage.chapter("ClusterIPs stay protected");
    stage.say("An IPAddress object is all that keeps a ClusterIP from being given out twice.");
    stage
        .show("kubectl create service clusterip cart --tcp=80 --clusterip=10.96.0.80", &["created"])
        .await;
    let repair = stage.start("ip-repair", &[]).await;
    stage.show(GET_IP_ADDRESS, &["cart"]).await;

    stage.say(
        "Delete it. Kubernetes can take three minutes to notice; ip-repair puts it back at once.",
    );
    stage.show("kubectl delete ipaddress 10.96.0.80 --wait=false", &["deleted"]).await;
    stage.show(GET_IP_ADDRESS, &["cart", "cadastre.dev/repaired"]).await;
    stage.show("kubectl events --for service/cart", &["ClusterIPNotAllocated"]).await;

    stage.say("Service ranges and ClusterIPs are in the ledger too.");
    stage.show("kubectl cadastre whois 10.96.0.80", &["10.96.0.0/16", "default/cart"]).await;

    stage.say("Stop ip-repair and make a Service. The ledger cannot know of it, and says so.");
    repair.terminate().await;
    stage
        .show("kubectl create service clusterip late --tcp=80 --clusterip=10.96.0.81", &["created"])
        .await;
    stage
        .show("kubectl cadastre whois 10.96.0.81", &["is unknown", "not keeping its record"])
        .await;
    stage.controller("ip-repair", &[]).await;
    stage.show("kubectl cadastre whois 10.96.0.81", &["held by Service default/late"]).await;

    stage.suggest("kubectl delete ipaddress 10.96.0.1 --wait=false && kubectl get ipaddresses");
}
