//! The round in a cluster that has joined a hub, which signs its certificates.
//!
//! The cluster's own certificate starts in a Secret that Helm owns, and is renewed into another, so
//! that an upgrade with the same old values takes nothing back. With it, one is asked for each service.

use anyhow::{Context, anyhow, ensure};
use cadastre_certificates::{Credentials, Membership, SigningRequest};
use cadastre_client::{Client, Config, Replicas, Tls, TlsPem};
use jiff::Timestamp;

use crate::{flags::Flags, secrets::Secrets};

/// Puts each Secret right, and gives what went wrong. Expiries are reported even then.
pub async fn round(
    secrets: &Secrets,
    flags: &Flags,
    hub: &Replicas,
    report: impl Fn(&str, anyhow::Result<i64>),
) -> Vec<anyhow::Error> {
    let (mut cluster, membership) = match newest(secrets, flags).await {
        Ok(newest) => newest,
        Err(problem) => return vec![problem],
    };
    let mut problems = Vec::new();
    if cluster.is_near_expiry(Timestamp::now()) {
        let renewal = async |_: &Credentials| ask(hub, &cluster, "").await.map(Some);
        match secrets.settle(&flags.cluster_secret, renewal).await {
            Ok(renewed) => cluster = renewed,
            Err(problem) => problems.push(problem),
        }
    }
    report(&membership.cluster, cluster.expiry());
    report("ca", cluster.authority_expiry());

    for (manager, secret) in &flags.manager {
        let replacement = async |current: &Credentials| {
            if let Ok(at) = current.expiry() {
                report(manager, Ok(at));
            }
            let service = service_of(&membership, manager)?;
            let is_current = current.membership().ok() == Some(membership.for_service(service)?)
                && !current.is_near_expiry(Timestamp::now());
            if is_current { Ok(None) } else { ask(hub, &cluster, service).await.map(Some) }
        };
        match secrets.settle(secret, replacement).await {
            Ok(credentials) if credentials.membership().is_err() => problems.push(anyhow!(
                "the Secret {secret} was not written by cert-issuer, and holds no certificate from the hub; delete it"
            )),
            Ok(credentials) => report(manager, credentials.expiry()),
            Err(problem) => problems.push(problem),
        }
    }
    problems
}

fn service_of<'a>(membership: &Membership, manager: &'a str) -> anyhow::Result<&'a str> {
    let cluster = &membership.cluster;
    manager.strip_prefix(&format!("{cluster}/")).with_context(|| {
        format!("the hub's certificate is for the cluster {cluster}, not for {manager}; set clusterName to {cluster}")
    })
}

/// The cluster's certificate: the last renewal, unless the cluster has been added again since.
async fn newest(secrets: &Secrets, flags: &Flags) -> anyhow::Result<(Credentials, Membership)> {
    let name = &flags.bootstrap_secret;
    let (first, kept) = (secrets.read(name).await?, secrets.read(&flags.cluster_secret).await?);
    let given = first.membership().with_context(|| {
        format!("cannot use the Secret {name}, which should hold what `kubectl cadastre clusters add` wrote")
    });
    match (given, kept.membership()) {
        (Ok(given), Ok(renewed))
            if renewed.cluster != given.cluster || renewed.added < given.added =>
        {
            Ok((first, given))
        }
        (_, Ok(renewed)) => Ok((kept, renewed)),
        (given, Err(_)) => Ok((first, given?)),
    }
}

async fn ask(hub: &Replicas, with: &Credentials, service: &str) -> anyhow::Result<Credentials> {
    ensure!(
        with.expiry()? >= Timestamp::now().as_second(),
        "the cluster's certificate has expired; run `kubectl cadastre clusters add` on the hub again, \
         and upgrade the chart with the new values"
    );
    let Credentials { ca, certificate, key } = with.clone();
    let pem = TlsPem { ca: ca.into(), certificate: certificate.into(), key: key.into() };
    let client = Client::new(Config { tls: Some(Tls::Pem(pem)), ..Config::new(hub.clone()) });
    let request = SigningRequest::generate()?;
    let issued = client.renew_certificate(service, &request.pem).await?;
    Ok(request.answered(issued))
}
