//! The plugin's audit and map, which need nothing installed in the cluster.

use cadastre_tests::node_with_cidrs;

use crate::stage::Stage;

pub async fn play(stage: &mut Stage) {
    stage.chapter("Check any cluster, and see its addresses");

    stage.say("The check only reads. It works on any cluster, and on its dump.");
    stage.show("kubectl cadastre check", &["more Nodes", "No findings"]).await;

    stage.say("A Node comes back from an old backup, with a range that another Node has by now.");
    let taken = stage.cluster.pod_cidrs("worker-1").await;
    stage.cluster.create(&node_with_cidrs("restored", &[&taken[0], &taken[1]])).await;
    let found = ["PodCIDRDuplicate", "Node restored and Node worker-1", "status 1"];
    stage.show("kubectl cadastre check; echo \"status $?\"", &found).await;
    stage.show("kubectl cadastre map --claims 3", &["Node restored  ! conflict"]).await;
    stage.show("kubectl delete node restored", &["deleted"]).await;

    stage.suggest("kubectl cadastre map --html /tmp/map.html");
    stage.suggest("kubectl cluster-info dump | kubectl cadastre check -f -");
}
