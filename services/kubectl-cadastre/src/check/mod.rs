//! `check`: an audit of any cluster's addresses. It only reads.

mod catalog;
mod report;
mod rules;
mod text;

use std::{collections::HashSet, process::ExitCode, time::Duration};

use anyhow::{Result, ensure};
use cadastre_ledger::Ledger;
use futures::{StreamExt, stream};

use self::catalog::Reason;
use self::report::{ClusterReport, Finding, NotChecked, ObjectRef, Report};
use self::rules::{Audit, Books};
use crate::survey::{Kind, Progress, Site, SurveyFlags};
use crate::{FAILED, Globals};

const FOUND_FAULTS: u8 = 1;
/// How many clusters are read at once.
const AT_ONCE: usize = 8;

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if nothing was found, 1 with findings, and 2 if it could not run."
)]
pub struct Args {
    /// Leave out findings of these kinds, such as NetworkOverlap
    #[arg(long, value_name = "REASON[,REASON]", value_delimiter = ',')]
    #[arg(ignore_case = true, hide_possible_values = true)]
    ignore: Vec<Reason>,

    /// How long to wait before reading again, if a finding may be a race
    #[arg(long, value_name = "DURATION", default_value = "5s")]
    #[arg(value_parser = cadastre_runtime::flags::duration)]
    confirm_after: Duration,

    /// The cluster's name in the ledger [default: the one pinned to its kube-system UID]
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,

    #[command(flatten)]
    survey: SurveyFlags,
}

/// What makes a finding the same one in two reads.
type Identity = (Reason, Vec<String>, Vec<ObjectRef>);

fn identity(finding: &Finding) -> Identity {
    (finding.reason, finding.addresses.clone(), finding.objects.clone())
}

/// A cluster as it was last read.
struct Reading<'a> {
    site: Site<'a>,
    ledger: Option<Result<Ledger, String>>,
    /// What the read before it showed that may have been a race.
    suspects: HashSet<Identity>,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> Result<ExitCode> {
        let sites = Site::chosen(&self.survey, &globals.connect)?;
        let alone = sites.len() == 1;
        ensure!(alone || self.cluster_name.is_none(), "--cluster-name describes one cluster");
        let read = async |site| {
            let mut reading = Reading { site, ledger: None, suspects: HashSet::new() };
            let outcome = self.read(&mut reading).await;
            (reading, outcome)
        };
        let outcomes: Vec<_> = stream::iter(sites).map(read).buffered(AT_ONCE).collect().await;

        let (mut report, mut readings) = (Report::default(), Vec::<Reading>::new());
        for (reading, outcome) in outcomes {
            let snapshot = &reading.site.snapshot;
            let name = snapshot.name.clone();
            let twin = readings.iter().find(|it| it.site.snapshot.is_same_cluster(snapshot));
            match (outcome, twin) {
                (Err(error), _) if alone => return Err(error),
                (Err(error), _) => {
                    let error = Some(format!("{error:#}"));
                    report.clusters.push(ClusterReport { name, error, ..Default::default() });
                }
                (Ok(()), Some(twin)) => report.not_checked.push(NotChecked {
                    cluster: name,
                    reasons: Vec::new(),
                    resource: None,
                    message: format!("it is the same cluster as {}", twin.site.snapshot.name),
                }),
                (Ok(()), None) => readings.push(reading),
            }
        }
        self.conclude(&readings, &mut report);
        globals.output.print(&report, || text::Text(&report))?;
        Ok(match report.clusters.iter().any(|cluster| cluster.error.is_some()) {
            true => FAILED.into(),
            false if report.findings.is_empty() => ExitCode::SUCCESS,
            false => FOUND_FAULTS.into(),
        })
    }

    /// Reads a cluster, and reads it again if what that shows may be a race.
    async fn read(&self, reading: &mut Reading<'_>) -> Result<()> {
        reading.read(Kind::all()).await?;
        if !reading.site.is_live() {
            return Ok(());
        }
        let findings = self.audit(reading).findings;
        let suspects = findings.iter().filter(|it| !it.confirmed && self.wants(it.reason));
        reading.suspects = suspects.map(identity).collect();
        if reading.suspects.is_empty() {
            return Ok(());
        }
        {
            let _progress = Progress;
            Progress::show(format_args!(
                "Waiting, to see whether some findings pass by themselves"
            ));
            tokio::time::sleep(self.confirm_after).await;
        }
        // Pods are most of a cluster, so they are read again only if one is in question.
        let mut named = reading.suspects.iter().flat_map(|(.., objects)| objects);
        let pods = named.any(|object| object.kind == Kind::Pod.name());
        reading.read(Kind::all().filter(|kind| pods || *kind != Kind::Pod)).await
    }

    fn audit<'a>(&self, reading: &'a Reading<'_>) -> Audit<'a> {
        let books = match &reading.ledger {
            None => Books::None,
            Some(Err(why)) => Books::Unreadable(why),
            Some(Ok(ledger)) => Books::Read(ledger, self.cluster_name.as_deref()),
        };
        rules::audit(&reading.site.snapshot, &self.survey, books)
    }

    fn wants(&self, reason: Reason) -> bool {
        !self.ignore.contains(&reason)
    }

    fn conclude(&self, readings: &[Reading<'_>], report: &mut Report) {
        let audits: Vec<Audit<'_>> = readings.iter().map(|reading| self.audit(reading)).collect();
        report.findings = rules::between_clusters(&audits);
        for (mut audit, reading) in audits.into_iter().zip(readings) {
            if reading.site.is_live() {
                audit.findings.retain_mut(|finding| {
                    finding.confirmed |= reading.suspects.contains(&identity(finding));
                    finding.confirmed
                });
            }
            report.clusters.push(audit.summary);
            report.findings.append(&mut audit.findings);
            report.not_checked.append(&mut audit.not_checked);
        }
        report.findings.retain(|finding| self.wants(finding.reason));
        report.findings.sort_by_key(|finding| (finding.severity, finding.reason));
    }
}

impl Reading<'_> {
    async fn read(&mut self, kinds: impl Iterator<Item = Kind>) -> Result<()> {
        // Claims refer to objects, so they come first, for the reason that `Kind` gives.
        let ledger = self.site.ledger().await;
        self.ledger = ledger.map(|ledger| ledger.map_err(|error| format!("{error:#}")));
        self.site.read(kinds).await
    }
}
