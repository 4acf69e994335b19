//! The loop that reads the Secrets and writes those that need it.

use anyhow::{Context, anyhow};
use cadastre_runtime::{Backoff, Service, kubernetes, metrics};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{
    Api, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
};

use crate::{
    certificates::{Authority, Credentials, Subject},
    flags::Flags,
};

/// Marks the Secrets that were made here. Any other is someone's own, and is never changed.
const LABEL: &str = "cadastre.dev/certificate";

/// Looks at the Secrets until the process is asked to stop.
pub async fn keep(flags: Flags, service: Service) -> anyhow::Result<()> {
    let ready = service.health().condition("every certificate to be issued");
    let wanted = flags.wanted()?;
    let client = kubernetes::client(service.name(), flags.kubeconfig.as_deref()).await?;
    let secrets = Secrets { api: Api::namespaced(client, &flags.namespace), flags: &flags };
    let expiry = metrics::gauge(
        "cadastre_certificate_expiry_timestamp_seconds",
        "When a certificate in use expires.",
        &["certificate"],
    );
    let report = |name: &str, credentials: &Credentials| {
        expiry.with_label_values(&[name]).set(credentials.expiry().unwrap_or_default());
    };
    let rounds = async {
        let mut backoff = Backoff::default();
        loop {
            let problems = secrets.round(&wanted, report).await;
            ready.set(problems.is_empty());
            if problems.is_empty() {
                backoff.reset();
                tokio::time::sleep(flags.check_period).await;
            } else {
                problems.iter().for_each(|problem| tracing::error!("{problem:#}"));
                backoff.wait().await;
            }
        }
    };
    service.until_stopped(rounds).await;
    Ok(())
}

struct Secrets<'a> {
    api: Api<Secret>,
    flags: &'a Flags,
}

impl Secrets<'_> {
    /// Puts each Secret right, and gives what went wrong.
    async fn round(
        &self,
        wanted: &[(&str, Subject)],
        report: impl Fn(&str, &Credentials),
    ) -> Vec<anyhow::Error> {
        let (now, lifetime, name) = (Timestamp::now(), self.flags.lifetime, &self.flags.ca_secret);
        let authority = self.settle(name, |it| Authority::replacement(it, now)).await;
        let authority = authority.inspect(|it| report("ca", it)).and_then(|credentials| {
            Authority::load(&credentials).with_context(|| format!("cannot use the Secret {name}"))
        });
        let authority = match authority {
            Ok(authority) => authority,
            Err(problem) => return vec![problem],
        };
        let mut problems = Vec::new();
        for (secret, subject) in wanted {
            let replacement = |current: &Credentials| {
                let Err(reason) = authority.check(current, subject, now, lifetime) else {
                    return Ok(None);
                };
                tracing::info!(secret, %reason, "a certificate is needed");
                authority.issue(subject, now, lifetime).map(Some)
            };
            match self.settle(secret, replacement).await {
                Ok(credentials) => report(&subject.name, &credentials),
                Err(problem) => problems.push(problem),
            }
        }
        problems
    }

    /// Gives what a Secret holds, after writing its `replacement` if it is ours and has one.
    async fn settle(
        &self,
        name: &str,
        replacement: impl FnOnce(&Credentials) -> anyhow::Result<Option<Credentials>>,
    ) -> anyhow::Result<Credentials> {
        let failed = |error| anyhow!("Secret {name}: {}", kubernetes::describe(&error));
        let found = self.api.get_opt(name).await.map_err(failed)?;
        let current = found.as_ref().map(content).unwrap_or_default();
        if found.as_ref().is_some_and(|secret| !secret.labels().contains_key(LABEL)) {
            return Ok(current);
        }
        let Some(new) = replacement(&current)? else { return Ok(current) };
        // Unlike a POST, an apply names the Secret, so RBAC can limit which ones may be created.
        let patch = Patch::Apply(secret(name, found.and_then(|it| it.resource_version()), &new));
        let params = PatchParams::apply("cadastre-cert-issuer").force();
        self.api.patch(name, &params, &patch).await.map_err(failed)?;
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
