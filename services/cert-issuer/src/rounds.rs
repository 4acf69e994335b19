//! The loop that puts the Secrets right, and its round when the authority is our own.

use anyhow::Context;
use cadastre_certificates::{Authority, Credentials, Subject};
use cadastre_runtime::{Backoff, Service, kubernetes, metrics};
use jiff::Timestamp;
use kube::Api;

use crate::{flags::Flags, from_hub, secrets::Secrets};

/// Looks at the Secrets until the process is asked to stop.
pub async fn keep(flags: Flags, service: Service) -> anyhow::Result<()> {
    let ready = service.health().condition("every certificate to be issued");
    let wanted = flags.wanted()?;
    let client = kubernetes::client(service.name(), flags.kubeconfig.as_deref()).await?;
    let secrets = Secrets(Api::namespaced(client, &flags.namespace));
    let expiry = metrics::gauge(
        "cadastre_certificate_expiry_timestamp_seconds",
        "When a certificate in use expires.",
        &["certificate"],
    );
    let report = |name: &str, at: anyhow::Result<i64>| {
        expiry.with_label_values(&[name]).set(at.unwrap_or_default());
    };
    let rounds = async {
        let mut backoff = Backoff::default();
        loop {
            let problems = match &flags.hub {
                Some(hub) => from_hub::round(&secrets, &flags, hub, report).await,
                None => round(&secrets, &flags, &wanted, report).await,
            };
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

/// Puts each Secret right, and gives what went wrong.
async fn round(
    secrets: &Secrets,
    flags: &Flags,
    wanted: &[(&str, Subject)],
    report: impl Fn(&str, anyhow::Result<i64>),
) -> Vec<anyhow::Error> {
    let (now, lifetime, name) = (Timestamp::now(), flags.lifetime, &flags.ca_secret);
    let authority = secrets.settle(name, async |it| Authority::replacement(it, now)).await;
    let authority = authority.inspect(|it| report("ca", it.expiry())).and_then(|credentials| {
        Authority::load(&credentials).with_context(|| format!("cannot use the Secret {name}"))
    });
    let authority = match authority {
        Ok(authority) => authority,
        Err(problem) => return vec![problem],
    };
    let mut problems = Vec::new();
    for (secret, subject) in wanted {
        let replacement = async |current: &Credentials| {
            let Err(reason) = authority.check(current, subject, now, lifetime) else {
                return Ok(None);
            };
            tracing::info!(secret, %reason, "a certificate is needed");
            authority.issue(subject, now, lifetime).map(Some)
        };
        match secrets.settle(secret, replacement).await {
            Ok(credentials) => report(&subject.name, credentials.expiry()),
            Err(problem) => problems.push(problem),
        }
    }
    problems
}
