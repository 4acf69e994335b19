//! Reading a live cluster, with paged lists and nothing but GET.

use std::io::{IsTerminal, stderr};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kube::api::ListParams;
use kube::core::Request;

use super::document::Document;
use super::snapshot::Shelf;
use super::{Coverage, Kind, Snapshot};

const PAGE: u32 = 500;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);
/// How often a list is begun, if the server forgets it before its last page.
const ATTEMPTS: usize = 3;

/// Reads `kinds` into `snapshot`, in place of what it had of them.
pub async fn read(
    client: &kube::Client,
    kinds: impl Iterator<Item = Kind>,
    snapshot: &mut Snapshot,
) -> Result<()> {
    let _progress = Progress;
    for kind in kinds {
        snapshot.replace(kind, Shelf::default());
        let shelf = match read_kind(client, kind).await {
            Ok(shelf) => shelf,
            Err(error) => match status(&error) {
                Some(401) => bail!("the API server does not accept these credentials"),
                Some(403) => refused("RBAC forbids it".into()),
                Some(code) => refused(format!("the API server answered with status {code}")),
                None => return Err(error.context(format!("cannot read {kind}"))),
            },
        };
        snapshot.replace(kind, shelf);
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

fn refused(why: String) -> Shelf {
    Shelf { coverage: Coverage::Refused(why), objects: Vec::new() }
}

fn status(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}

async fn read_kind(client: &kube::Client, kind: Kind) -> Result<Shelf> {
    let Some(path) = path_of(client, kind).await? else {
        return Ok(Shelf { coverage: Coverage::NotServed, objects: Vec::new() });
    };
    for _ in 1..ATTEMPTS {
        match list(client, kind, &path).await {
            Err(error) if status(&error) == Some(410) => {}
            other => return other,
        }
    }
    list(client, kind, &path).await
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

async fn list(client: &kube::Client, kind: Kind, path: &str) -> Result<Shelf> {
    let mut shelf = Shelf { coverage: Coverage::Whole, objects: Vec::new() };
    let mut params = ListParams::default().limit(PAGE);
    loop {
        Progress::show(format_args!("Reading {kind}: {}", shelf.objects.len()));
        let request = match kind.only() {
            Some(name) => Request::new(path).get(name, &Default::default())?,
            None => Request::new(path).list(&params)?,
        };
        let page: Document = match in_time(client.request_text(request)).await {
            Err(error) if kind.only().is_some() && status(&error) == Some(404) => return Ok(shelf),
            text => serde_json::from_str(&text?)?,
        };
        shelf.objects.extend(page.objects);
        if let Some((_, flaw)) = page.flaws.into_iter().next() {
            shelf.coverage = Coverage::Partial(flaw);
        }
        params.continue_token = page.next_page;
        if params.continue_token.is_none() {
            return Ok(shelf);
        }
    }
}

async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let reply = tokio::time::timeout(REQUEST_TIMEOUT, call).await;
    Ok(reply.context("the API server does not answer")??)
}

/// One line on a terminal that is rewritten as work goes on, and erased when this is dropped.
pub struct Progress;

impl Progress {
    pub fn show(text: std::fmt::Arguments<'_>) {
        if stderr().is_terminal() {
            eprint!("\r\x1b[K{text}");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        Self::show(format_args!(""));
    }
}
