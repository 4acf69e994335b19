//! A cluster that runs what the chart renders from the values of `clusters add`. No Pod runs here, so
//! this stands in for the kubelet: it takes the flags from the manifests, and the files from the Secrets.

use cadastre_tests::{Cluster, Program, Service, workspace};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;

use super::*;
use crate::chart::{NAMESPACE, Rendered};

pub fn helm_template(values: &Path) -> Program {
    Program::tool("helm")
        .args(["template", "cadastre", "--namespace", NAMESPACE])
        .arg(workspace().join("charts/cadastre"))
        .flag("--values", values)
}

pub struct Member {
    pub issuer: Service,
    rendered: Rendered,
    pub cluster: Cluster,
}

/// Applies what cert-issuer needs, as an install or an upgrade does.
pub async fn apply(cluster: &Cluster, values: &Path) -> Rendered {
    let rendered = Rendered::of(helm_template(values)).await;
    cluster
        .apply(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {NAMESPACE}}}}}"))
        .await;
    cluster.apply_json(rendered.get("Secret", "cadastre-cluster-bootstrap").clone()).await;
    for kind in ["ServiceAccount", "Role", "RoleBinding"] {
        cluster.apply_json(rendered.get(kind, "cadastre-cert-issuer").clone()).await;
    }
    rendered
}

/// Without the flags that name a Pod's own ports and folders.
fn program(rendered: &Rendered, service: &str) -> Program {
    let is_of_pod = |arg: &&str| arg.starts_with("--http-listen") || arg.starts_with("--tls-dir");
    Program::binary(service).args(rendered.args(service).into_iter().filter(|arg| !is_of_pod(arg)))
}

impl Member {
    /// Returns when cert-issuer, under the chart's RBAC, has every certificate.
    pub async fn install(cluster: Cluster, values: &Path) -> Self {
        let rendered = apply(&cluster, values).await;
        let token = cluster.kubectl(&["create", "token", "-n", NAMESPACE, "cadastre-cert-issuer"]);
        let kubeconfig = cluster.kubeconfig_for(cluster.url(), token.await.success().trim());
        let issuer = program(&rendered, "cert-issuer").flag("--kubeconfig", kubeconfig);
        let issuer = Service::spawn(issuer.arg("--check-period=500ms"));
        issuer.ready().await;
        Self { issuer, rendered, cluster }
    }

    /// What the Secret that a service mounts holds now.
    pub async fn mounted(&self, service: &str) -> Credentials {
        let mut volumes = self.rendered.pod(service)["volumes"].as_array().unwrap().iter();
        let name = volumes.find(|it| it["name"] == "tls").unwrap()["secret"]["secretName"].as_str();
        let secrets = Api::<Secret>::namespaced(self.cluster.client(), NAMESPACE);
        let files = secrets.get(name.unwrap()).await.unwrap().data.unwrap();
        let pem = |name| String::from_utf8(files[name].0.clone()).unwrap();
        Credentials { ca: pem("ca.crt"), certificate: pem("tls.crt"), key: pem("tls.key") }
    }

    pub async fn run(&self, service: &str) -> Service {
        let dir =
            write_credentials(&self.cluster.dir().join(service), &self.mounted(service).await);
        let program = program(&self.rendered, service).flag("--tls-dir", dir);
        Service::spawn(program.flag("--kubeconfig", self.cluster.kubeconfig()))
    }
}
