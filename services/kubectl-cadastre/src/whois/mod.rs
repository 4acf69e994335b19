//! `whois`: the path down the tree to an address, and on to its Pod, now or in the past.

mod holders;
mod ledger;

use anyhow::{anyhow, ensure};
use cadastre_client::HistoryError;
use cadastre_history::{self as history};
use cadastre_ledger::{Answer, Block, Time};
use jiff::{Timestamp, Zoned};
use serde::Serialize;

use self::ledger::State;
use crate::{
    globals::Globals,
    output::{Table, note},
    times::past_time,
    views::{moment, spelled},
};

#[derive(clap::Args)]
pub struct Args {
    /// An address or a CIDR
    address: Block,

    /// A past time: 2026-03-01T03:00:00Z, "2026-03-01 03:00" or 03:00 on your clock, or 90m or 2d ago
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    #[arg(value_parser = |text: &str| past_time(text, &Zoned::now()))]
    at: Option<Timestamp>,

    /// Only this address space
    #[arg(long, env = "CADASTRE_SPACE", value_name = "NAME")]
    space: Option<String>,

    /// Only this cluster's Pods, Nodes and Services, where several use the same range
    #[arg(long, env = "CADASTRE_CLUSTER", value_name = "NAME")]
    cluster: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    block: Block,
    at: Option<Timestamp>,
    state: State,
    /// Why the state is unknown.
    reason: Option<&'static str>,
    known_since: Timestamp,
    paths: Vec<ledger::Path<'a>>,
    gaps: Vec<ledger::Gap<'a>>,
    /// What ip-history says, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<holders::Report>,
}

/// At least one of them has answered.
struct Answers {
    ledger: Option<Answer>,
    history: Option<history::Answer>,
}

impl Args {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<()> {
        let answers = self.ask(globals).await?;
        let Answers { ledger, history } = &answers;
        let state = holders::combine(
            ledger.as_ref().map(|it| ledger::state(self.address, it)),
            history.as_ref(),
        );
        let gaps = Vec::from_iter(ledger.iter().flat_map(|it| &it.unknowns).map(ledger::Gap::from));
        let known_since = ledger
            .as_ref()
            .map(|it| it.known_since)
            .or(history.as_ref().and_then(|it| it.known_since));
        let report = Report {
            block: self.address,
            at: self.at,
            state,
            reason: (state == State::Unknown)
                .then(|| gaps.first().map_or(holders::NOT_WATCHED, |gap| gap.reason)),
            known_since: moment(known_since.unwrap_or_else(Time::now)),
            paths: ledger.iter().flat_map(|it| &it.paths).map(Into::into).collect(),
            gaps,
            history: history.as_ref().map(Into::into),
        };
        globals.output.print(&report, || self.describe(state, &answers))
    }

    async fn ask(&self, globals: &Globals) -> anyhow::Result<Answers> {
        let (block, at) = (self.address, self.at.map(Time::from));
        let [space, cluster] =
            [&self.space, &self.cluster].map(|it| it.as_deref().unwrap_or_default());
        let found = globals.history().await;
        let allocator = match found {
            Ok(Some(_)) => globals.allocator_if_any().await,
            _ => globals.connect.allocator().await.map(Some),
        };
        let ledger = async {
            let Some(allocator) = allocator? else { return anyhow::Ok(None) };
            Ok(Some(allocator.whois(space, block, at).await?))
        };
        let history = async {
            let Some(history) = found?.filter(|_| block.is_address()) else {
                return anyhow::Ok(None);
            };
            Ok(Some(history.whois(block, at, cluster).await?))
        };
        let (ledger, history) = match tokio::join!(ledger, history) {
            // An answer for every cluster must not pass for one about the cluster that was asked for.
            (_, Err(error))
                if !cluster.is_empty()
                    && matches!(error.downcast_ref(), Some(HistoryError::Refused(_))) =>
            {
                return Err(error);
            }
            (Ok(ledger), Ok(history)) => (ledger, history),
            (Ok(Some(ledger)), Err(error)) => {
                note(format!("warning: this answer is without Pods: {error:#}"));
                (Some(ledger), None)
            }
            (Err(error), Ok(Some(history))) => {
                note(format!("warning: this answer is without the allocator: {error:#}"));
                (None, Some(history))
            }
            (Err(first), Err(second))
                if first.root_cause().to_string() != second.root_cause().to_string() =>
            {
                return Err(anyhow!("{first:#}\nAlso, {second:#}"));
            }
            (Err(error), _) | (_, Err(error)) => return Err(error),
        };
        ensure!(
            ledger.is_some() || history.is_some(),
            "with no allocator, whois takes one address; for a CIDR, use `history {block}`"
        );
        if history.is_none() && !cluster.is_empty() {
            note("warning: --cluster narrows only what ip-history says of one address.");
        }
        // ip-history does not know which space a cluster is in.
        let paths = ledger.as_ref().filter(|_| !space.is_empty()).map_or(&[][..], |it| &it.paths);
        let history = history.filter(|it| !holders::is_elsewhere(it, paths));
        Ok(Answers { ledger, history })
    }

    fn describe(&self, state: State, Answers { ledger, history }: &Answers) -> String {
        let block = self.address;
        let name = spelled(block);
        let (when, is) = match self.at {
            Some(at) => (format!("At {at:.0}, "), "was"),
            None => (String::new(), "is"),
        };
        // The ledger has the last word only where ip-history names nobody and does not overrule it.
        let of_ledger = ledger.as_ref().filter(|it| {
            let names_nobody =
                |it: &history::Answer| it.holders.iter().all(|it| !it.used_as.is_own_address());
            ledger::state(block, it) == state && history.as_ref().is_none_or(names_nobody)
        });
        let verdict = match (of_ledger, history) {
            (Some(answer), _) => ledger::verdict(block, state, answer),
            (None, history) => history.as_ref().map(holders::verdict).unwrap_or_default(),
        };
        let mut lines = vec![format!("{when}{name} {is} {verdict}.")];
        lines.extend(of_ledger.map(ledger::remarks).unwrap_or_default());
        lines.extend(history.iter().flat_map(|it| holders::remarks(it, of_ledger.is_some())));

        let mut table = Table::new(&["SPACE", "BLOCK", "WHAT", "NAME", "MANAGER", "TIME", "NOTE"]);
        let paths = ledger.as_ref().map_or(&[][..], |it| &it.paths);
        ledger::add_rows(&mut table, block, paths);
        history.iter().for_each(|it| holders::add_rows(&mut table, it, paths));
        if !table.is_empty() {
            lines.push(format!("\n{table}"));
        }
        if paths.iter().any(|path| path.truncated) {
            lines.push("There is more than is shown; ask about a narrower prefix.".into());
        }
        lines.join("\n")
    }
}
