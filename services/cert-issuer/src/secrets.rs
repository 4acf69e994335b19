//! Reading and writing the Secrets.

use anyhow::{Context, anyhow};
use cadastre_certificates::Credentials;
use cadastre_runtime::kubernetes;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
};

/// Marks the Secrets that were made here. Any other is someone's own, and is never changed.
const LABEL: &str = "cadastre.dev/certificate";

pub struct Secrets(pub Api<Secret>);

fn failed(name: &str, error: &kube::Error) -> anyhow::Error {
    anyhow!("Secret {name}: {}", kubernetes::describe(error))
}

impl Secrets {
    /// What a Secret holds, which is nothing if it is missing.
    pub async fn read(&self, name: &str) -> anyhow::Result<Credentials> {
        let found = self.0.get_opt(name).await.map_err(|error| failed(name, &error))?;
        Ok(found.as_ref().map(content).unwrap_or_default())
    }

    /// Gives what a Secret holds, after writing its `replacement` if it is ours and has one.
    pub async fn settle(
        &self,
        name: &str,
        replacement: impl AsyncFnOnce(&Credentials) -> anyhow::Result<Option<Credentials>>,
    ) -> anyhow::Result<Credentials> {
        let found = self.0.get_opt(name).await.map_err(|error| failed(name, &error))?;
        let current = found.as_ref().map(content).unwrap_or_default();
        if found.as_ref().is_some_and(|secret| !secret.labels().contains_key(LABEL)) {
            return Ok(current);
        }
        let new = replacement(&current).await;
        let new = new.with_context(|| format!("cannot get a certificate for the Secret {name}"))?;
        let Some(new) = new else { return Ok(current) };
        // Unlike a POST, an apply names the Secret, so RBAC can limit which ones may be created.
        let patch = Patch::Apply(secret(name, found.and_then(|it| it.resource_version()), &new));
        let params = PatchParams::apply("cadastre-cert-issuer").force();
        self.0.patch(name, &params, &patch).await.map_err(|error| failed(name, &error))?;
        tracing::info!(secret = name, "issued a certificate");
        Ok(new)
    }
}

fn content(secret: &Secret) -> Credentials {
    let text = |key: &str| {
        let bytes = secret.data.as_ref().and_then(|data| data.get(key));
        bytes.map(|bytes| String::from_utf8_lossy(&bytes.0).into()).unwrap_or_default()
    };
    Credentials { ca: text("ca.crt"), certificate: text("tls.crt"), key: text("tls.key") }
}

fn secret(name: &str, resource_version: Option<String>, content: &Credentials) -> Secret {
    let files =
        [("ca.crt", &content.ca), ("tls.crt", &content.certificate), ("tls.key", &content.key)];
    Secret {
        metadata: ObjectMeta {
            name: Some(name.into()),
            labels: Some([(LABEL.into(), "generated".into())].into()),
            resource_version,
            ..ObjectMeta::default()
        },
        type_: Some("kubernetes.io/tls".into()),
        data: Some(files.map(|(key, pem)| (key.into(), ByteString(pem.clone().into()))).into()),
        ..Secret::default()
    }
}
