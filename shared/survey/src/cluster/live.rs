//! Reading a live cluster, with paged lists and nothing but GET.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::api::ListParams;
use kube::core::Request;

use super::document::Document;
use super::snapshot::ObjectList;
use super::{Coverage, Kind, Progress, Snapshot};

const PAGE: u32 = 500;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);
/// How often a list is begun, if the server forgets it before its last page.
const ATTEMPTS: usize = 3;

/// Reads `kinds` into `snapshot`, in place of what it had of them.
pub async fn read(
    client: &kube::Client,
    kinds: impl Iterator<Item = Kind>,
    snapshot: &mut Snapshot,
    report: &impl Fn(Progress),
) -> Result<()> {
    for kind in kinds {
        snapshot.replace(kind, ObjectList::default());
        let listed = match read_kind(client, kind, report).await {
            Ok(listed) => listed,
            Err(error) => match status(&error) {
                Some(401) => bail!("the API server does not accept these credentials"),
                Some(403) => refused("RBAC forbids it".into()),
                Some(code) => refused(format!("the API server answered with status {code}")),
                None => return Err(error.context(format!("cannot read {kind}"))),
            },
        };
        snapshot.replace(kind, listed);
    }
    let mut with_addresses = Kind::all().filter(|kind| kind.only().is_none());
    if !with_addresses
        .any(|it| matches!(snapshot.coverage(it), Coverage::Whole | Coverage::Partial(_)))
    {
        let why = match snapshot.coverage(Kind::Node) {
            Coverage::Refused(why) => why,
            _ => "this is no Kubernetes API server",
        };
        bail!("cannot list nodes, pods, services or anything else with addresses: {why}");
    }
    snapshot.settle()
}

fn refused(why: String) -> ObjectList {
    ObjectList { coverage: Coverage::Refused(why), objects: Vec::new() }
}

fn status(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}

async fn read_kind(
    client: &kube::Client,
    kind: Kind,
    report: &impl Fn(Progress),
) -> Result<ObjectList> {
    let Some(path) = path_of(client, kind).await? else {
        return Ok(ObjectList { coverage: Coverage::NotServed, objects: Vec::new() });
    };
    for _ in 1..ATTEMPTS {
        match list(client, kind, &path, report).await {
            Err(error) if status(&error) == Some(410) => {}
            other => return other,
        }
    }
    list(client, kind, &path, report).await
}

/// Where a kind is served. RBAC refuses a list before the server looks whether the kind exists, but
/// lets everyone read discovery.
async fn path_of(client: &kube::Client, kind: Kind) -> Result<Option<String>> {
    let (group, plural) = (kind.group(), kind.plural());
    if group.is_empty() {
        let scope = if kind == Kind::ConfigMap { "/namespaces/kube-system" } else { "" };
        return Ok(Some(format!("/api/v1{scope}/{plural}")));
    }
    for version in kind.versions() {
        let version = format!("{group}/{version}");
        match in_time(client.list_api_group_resources(&version)).await {
            Ok(served) if served.resources.iter().any(|resource| resource.name == plural) => {
                return Ok(Some(format!("/apis/{version}/{plural}")));
            }
            Err(error) if status(&error) != Some(404) => return Err(error),
            _ => {}
        }
    }
    Ok(None)
}

async fn list(
    client: &kube::Client,
    kind: Kind,
    path: &str,
    report: &impl Fn(Progress),
) -> Result<ObjectList> {
    let mut listed = ObjectList { coverage: Coverage::Whole, objects: Vec::new() };
    let mut params = ListParams::default().limit(PAGE);
    loop {
        report(Progress::Reading(kind, listed.objects.len()));
        let request = match kind.only() {
            Some(name) => Request::new(path).get(name, &Default::default())?,
            None => Request::new(path).list(&params)?,
        };
        let page: Document = match in_time(client.request_text(request)).await {
            Err(error) if kind.only().is_some() && status(&error) == Some(404) => {
                return Ok(listed);
            }
            text => serde_json::from_str(&text?)?,
        };
        listed.objects.extend(page.objects);
        if let Some((_, flaw)) = page.flaws.into_iter().next() {
            listed.coverage = Coverage::Partial(flaw);
        }
        params.continue_token = page.next_page;
        if params.continue_token.is_none() {
            return Ok(listed);
        }
    }
}

async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let reply = tokio::time::timeout(REQUEST_TIMEOUT, call).await;
    Ok(reply.context("the API server does not answer")??)
}
