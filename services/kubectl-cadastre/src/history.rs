//! `history`: who has had an address, or which addresses something has had.

use anyhow::ensure;
use cadastre_history::{
    Blind, Coverage, Feed, NEVER, Named, Selection, Subject, Tenure, Use, When, Window,
};
use cadastre_ledger::{Block, Time};
use jiff::{Timestamp, Zoned};
use serde::Serialize;

use crate::{
    globals::Globals,
    output::{Table, note},
    sources::Past,
    tenures::{self, second, unwatched},
    times::past_time,
    views::{moment, spelled},
};

const MOST_TENURES: usize = 100_000;
/// Kinds, with kubectl's short names.
const KINDS: [(&str, &str); 10] = [
    ("pod", "po"),
    ("node", "no"),
    ("service", "svc"),
    ("deployment", "deploy"),
    ("statefulset", "sts"),
    ("daemonset", "ds"),
    ("replicaset", "rs"),
    ("replicationcontroller", "rc"),
    ("cronjob", "cj"),
    ("job", "job"),
];

#[derive(clap::Args)]
#[command(after_help = "With KIND/NAME, -n is the object's namespace [default: any].")]
pub struct Args {
    /// An address, a CIDR, or an object such as pod/cart-5d9f, deployment/cart or node/worker-1
    #[arg(value_name = "ADDRESS|CIDR|KIND/NAME", value_parser = subject)]
    subject: Subject,

    /// From this time: 2026-03-01T03:00:00Z, "2026-03-01 03:00" or 03:00 on your clock, or 90m or 2d ago
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    #[arg(value_parser = |text: &str| past_time(text, &Zoned::now()))]
    since: Option<Timestamp>,

    /// Up to this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    #[arg(value_parser = |text: &str| past_time(text, &Zoned::now()))]
    until: Option<Timestamp>,

    /// Only this cluster's history
    #[arg(long, env = "CADASTRE_CLUSTER", value_name = "NAME")]
    cluster: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Timeline {
    known_since: Option<Timestamp>,
    items: Vec<tenures::Tenure>,
    gaps: Vec<tenures::Gap>,
}

fn subject(text: &str) -> Result<Subject, String> {
    let is_kind =
        |kind: &str| kind.starts_with(|it: char| it.is_ascii_alphabetic()) && !kind.contains(':');
    match text.trim().split_once('/') {
        Some((kind, name)) if is_kind(kind) && !name.is_empty() => {
            // As in deployments.apps.
            let kind = kind.split('.').next().unwrap_or(kind).to_ascii_lowercase();
            let known = KINDS
                .iter()
                .find(|(full, short)| kind == *short || kind.strip_suffix('s') == Some(full));
            let kind = known.map_or(&*kind, |it| it.0).into();
            Ok(Subject::Named(Named { kind, namespace: "".into(), name: name.into() }))
        }
        _ => text
            .parse::<Block>()
            .map(Subject::Block)
            .map_err(|it| format!("{it}; for an object, write KIND/NAME")),
    }
}

impl Args {
    pub async fn run(mut self, mut globals: Globals) -> anyhow::Result<()> {
        if let (Subject::Named(named), true) = (&mut self.subject, globals.is_namespace_typed) {
            // The variable still says where Cadastre is installed.
            let installed = std::env::var("CADASTRE_NAMESPACE").ok();
            let typed = std::mem::replace(&mut globals.connect.namespace, installed);
            named.namespace = typed.filter(|_| named.kind != "node").unwrap_or_default().into();
        }
        let from = self.since.map_or(Window::ALWAYS.from, Time::from);
        let window = Window { from, until: self.until.map_or(NEVER, Time::from) };
        ensure!(window.from <= window.until, "--since is after --until");
        let selection = Selection {
            subject: self.subject,
            window,
            cluster: self.cluster.unwrap_or_default().into(),
        };

        let (past, now) = (Past::find(&globals).await?, Time::now());
        let coverage = past.coverage(window, &selection.cluster).await?;
        let mut found = past.tenures(&selection, MOST_TENURES + 1).await?;
        let owner = owner_of(&selection.subject).filter(|_| found.is_empty());
        if let Some((subject, _)) = owner.clone() {
            found =
                past.tenures(&Selection { subject, ..selection.clone() }, MOST_TENURES + 1).await?;
        }
        ensure!(
            found.len() <= MOST_TENURES,
            "there are over {MOST_TENURES} tenures; narrow it with --since and --until"
        );
        found
            .retain(|it| owner.as_ref().is_none_or(|(_, start)| it.holder.name.starts_with(start)));
        let (tenures, gaps) = timeline(&selection, &coverage, found, now);

        let (items, known_since) =
            (tenures.iter().map(Into::into).collect(), coverage.known_since().map(moment));
        let timeline = Timeline { known_since, items, gaps: gaps.iter().map(Into::into).collect() };
        globals.output.print(&timeline, || {
            if tenures.is_empty() {
                note("No tenure is on record.");
            }
            if tenures.is_empty() && gaps.is_empty() {
                String::new()
            } else {
                table(&tenures, &gaps).to_string()
            }
        })
    }
}

/// The Deployment or CronJob under which the Pods of a ReplicaSet or Job are recorded, and how their names start.
fn owner_of(subject: &Subject) -> Option<(Subject, String)> {
    let Subject::Named(Named { kind, namespace, name }) = subject else { return None };
    let (_, kind) =
        [("replicaset", "deployment"), ("job", "cronjob")].into_iter().find(|it| kind == it.0)?;
    let owner = Named {
        kind: kind.into(),
        namespace: namespace.clone(),
        name: name.rsplit_once('-')?.0.into(),
    };
    // A generated name is cut to 58 characters before its last five.
    Some((Subject::Named(owner), format!("{name}-").chars().take(58).collect()))
}

/// What there is to show, in order of time.
fn timeline(
    selection: &Selection,
    coverage: &Coverage,
    mut tenures: Vec<Tenure>,
    now: Time,
) -> (Vec<Tenure>, Vec<Blind>) {
    // The last seconds are always on their way.
    let until = selection.window.until.min(now - When::PRESENT);
    let asked = When::Past(Window { from: selection.window.from.min(until), until });
    let mut gaps = match selection.subject {
        Subject::Block(block) => coverage.blind(Some(block), asked),
        _ => coverage.blind(None, asked),
    };
    // An object that has been seen is not looked for in other clusters.
    if matches!(selection.subject, Subject::Named(_)) && !tenures.is_empty() {
        gaps.retain(|gap| {
            gap.cluster.is_empty() || tenures.iter().any(|it| it.holder.cluster == gap.cluster)
        });
    }
    gaps.extend(cadastre_history::ledger_gaps(coverage, asked, &tenures));
    gaps.sort();
    gaps.dedup();
    tenures.retain(|it| it.used_as != Use::LedgerGap);
    tenures.sort_by_key(|it| (it.bounds.since, it.block, it.used_as, it.holder.uid.clone()));
    // Clusters that share a ledger each record it.
    tenures.dedup_by(|a, b| {
        a.used_as.feed() == Feed::Ledger
            && (a.block, a.bounds.since) == (b.block, b.bounds.since)
            && a.holder.is_same_in_ledger(&b.holder)
    });
    (tenures, gaps)
}

/// A time that is known to lie between two.
fn between(early: Time, late: Time) -> String {
    match late.0.saturating_sub(early.0) / 2 {
        _ if late == NEVER => String::new(),
        half @ ..500 => second(Time(early.0 + half.max(0))),
        half => format!("{} ±{}s", second(Time(early.0 + half)), (half + 999) / 1000),
    }
}

fn table(tenures: &[Tenure], gaps: &[Blind]) -> Table {
    let of_tenure = |tenure: &Tenure| {
        let Tenure { bounds, block, used_as, holder, .. } = tenure;
        let address = spelled(*block);
        // One that was there at a first list may be far older than its record.
        let from = match bounds.since.0.saturating_sub(bounds.earliest.0) {
            ..120_000 => between(bounds.earliest, bounds.since),
            _ => format!("by {}", second(bounds.since)),
        };
        let (until, what) = (between(bounds.until, bounds.latest), used_as.as_str().into());
        (bounds.since, [from, until, address, what, holder.to_string(), tenures::details(tenure)])
    };
    let of_gap = |gap: &Blind| {
        let [from, until] = gap.window.ends().map(|it| it.map(second).unwrap_or_default());
        let note = format!("no record of {}", unwatched(gap));
        (gap.window.from, [from, until, String::new(), "gap".into(), "unknown".into(), note])
    };
    let mut rows = Vec::from_iter(gaps.iter().map(of_gap).chain(tenures.iter().map(of_tenure)));
    rows.sort_by_key(|(start, _)| *start);
    let mut table = Table::new(&["FROM", "UNTIL", "ADDRESS", "WHAT", "HOLDER", "NOTE"]);
    rows.iter().for_each(|(_, cells)| table.row(&cells.each_ref().map(|it| it as _)));
    table
}

#[test]
fn kinds_are_spelled_as_for_kubectl() {
    for (text, kind) in [
        ("po/a", "pod"),
        ("Pods/a", "pod"),
        ("deployment.apps/a", "deployment"),
        ("svc/a", "service"),
        ("Rollout/a", "rollout"),
    ] {
        assert_eq!(
            subject(text),
            Ok(Subject::Named(Named { kind: kind.into(), namespace: "".into(), name: "a".into() }))
        );
    }
    for text in ["10.0.0.0/24", "fd00::/64", "10.0.0.1"] {
        assert_eq!(subject(text), Ok(Subject::Block(text.parse().unwrap())));
    }
    for text in ["cart", "pod/", "10.0.0.0/33"] {
        assert!(subject(text).unwrap_err().contains("KIND/NAME"), "{text}");
    }
}
