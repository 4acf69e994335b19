//! To and from the API's messages.

use cadastre_api::{required, time_from, timestamp, v1};
use cadastre_ledger::{Block, Error, Name, Range};

use crate::{
    answer::Answer,
    coverage::{Blind, Coverage, Kept, Watched},
    selection::{Named, Selection, Subject},
    tenure::{Bounds, Feed, Holder, Tenure, Use},
    verdict::State,
    window::{NEVER, Window},
};

fn known<T>(value: Option<T>, what: &str) -> Result<T, Error> {
    value.ok_or_else(|| Error::Invalid(format!("it has a {what} that this release does not know")))
}

fn read_all<M, T: TryFrom<M, Error = Error>>(messages: Vec<M>) -> Result<Vec<T>, Error> {
    messages.into_iter().map(T::try_from).collect()
}

impl From<Window> for v1::Window {
    fn from(window: Window) -> Self {
        let [from, until] = window.ends().map(|end| end.and_then(timestamp));
        Self { from, until }
    }
}

impl From<Option<v1::Window>> for Window {
    fn from(window: Option<v1::Window>) -> Self {
        let v1::Window { from, until } = window.unwrap_or_default();
        let [from, until] = [from, until].map(|end| end.map(|it| time_from(Some(it))));
        Self { from: from.unwrap_or(Self::ALWAYS.from), until: until.unwrap_or(NEVER) }
    }
}

impl<S: AsRef<str>> From<&Holder<S>> for v1::Holder {
    fn from(holder: &Holder<S>) -> Self {
        let [cluster, kind, namespace, name, uid, node, workload, manager, purpose] =
            holder.fields().map(|it| it.as_ref().into());
        Self { cluster, kind, namespace, name, uid, node, workload, manager, purpose }
    }
}

impl From<v1::Holder> for Holder {
    fn from(holder: v1::Holder) -> Self {
        let v1::Holder { cluster, kind, namespace, name, uid, node, workload, manager, purpose } =
            holder;
        Self::from_fields(
            [cluster, kind, namespace, name, uid, node, workload, manager, purpose].map(Name::from),
        )
    }
}

impl<S: AsRef<str>> From<&Tenure<S>> for v1::Tenure {
    fn from(tenure: &Tenure<S>) -> Self {
        let [earliest, since, leaving, until, latest] =
            tenure.bounds.times().map(|it| timestamp(it).filter(|_| it != NEVER));
        Self {
            block: tenure.block.to_string(),
            r#use: tenure.used_as as i32,
            network: tenure.network.as_ref().into(),
            holder: Some((&tenure.holder).into()),
            earliest,
            since,
            leaving,
            until,
            latest,
        }
    }
}

impl TryFrom<v1::Tenure> for Tenure {
    type Error = Error;

    fn try_from(tenure: v1::Tenure) -> Result<Self, Error> {
        let v1::Tenure { earliest, since, leaving, until, latest, .. } = tenure;
        let times = [earliest, since, leaving, until, latest];
        Ok(Self {
            bounds: Bounds::from_times(times.map(|it| it.map_or(NEVER, |_| time_from(it)))),
            block: Block::from_printed(&tenure.block)?,
            used_as: known(Use::from_number(tenure.r#use.into()), "use")?,
            network: tenure.network.into(),
            holder: required(tenure.holder, "a holder")?.into(),
        })
    }
}

impl From<&Coverage> for v1::GetCoverageResponse {
    fn from(coverage: &Coverage) -> Self {
        let feed = |(feed, kept): (Feed, &Option<Kept>)| {
            let gaps = kept.as_ref()?.gaps().iter().map(|gap| (*gap).into()).collect();
            Some(v1::FeedCoverage {
                feed: feed as i32,
                window: Some(kept.as_ref()?.window.into()),
                gaps,
            })
        };
        let cluster = |it: &Watched| v1::ClusterCoverage {
            cluster: it.cluster.to_string(),
            reach: it.reach.ranges().iter().map(ToString::to_string).collect(),
            feeds: Feed::ALL.into_iter().zip(&it.feeds).filter_map(feed).collect(),
        };
        Self { clusters: coverage.clusters().iter().map(cluster).collect() }
    }
}

impl TryFrom<v1::GetCoverageResponse> for Coverage {
    type Error = Error;

    fn try_from(coverage: v1::GetCoverageResponse) -> Result<Self, Error> {
        let read = |v1::ClusterCoverage { cluster, reach, feeds }| {
            let reach = reach.iter().map(|it| Range::from_printed(it)).collect::<Result<_, _>>()?;
            let mut watched = Watched { cluster: cluster.into(), reach, ..Watched::default() };
            for v1::FeedCoverage { feed, window, gaps } in feeds {
                let gaps = gaps.into_iter().map(|gap| Some(gap).into()).collect();
                let feed = known(Feed::from_number(feed.into()), "feed")?;
                watched.feeds[feed.index()] = Some(Kept::new(window.into(), gaps));
            }
            Ok(watched)
        };
        coverage.clusters.into_iter().map(read).collect()
    }
}

impl From<&Answer> for v1::WhoisResponse {
    fn from(answer: &Answer) -> Self {
        let gap = |it: &Blind| v1::Blind {
            cluster: it.cluster.to_string(),
            feed: it.feed.map_or(0, |feed| feed as i32),
            window: Some(it.window.into()),
        };
        Self {
            state: answer.state as i32,
            holders: answer.holders.iter().map(Into::into).collect(),
            within: answer.within.iter().map(Into::into).collect(),
            gaps: answer.gaps.iter().map(gap).collect(),
            before: answer.before.as_ref().map(Into::into),
            after: answer.after.as_ref().map(Into::into),
            known_since: answer.known_since.and_then(timestamp),
        }
    }
}

impl TryFrom<v1::WhoisResponse> for Answer {
    type Error = Error;

    fn try_from(answer: v1::WhoisResponse) -> Result<Self, Error> {
        let gap = |v1::Blind { cluster, feed, window }| Blind {
            window: window.into(),
            cluster: cluster.into(),
            feed: Feed::from_number(feed.into()),
        };
        Ok(Self {
            state: known(State::ALL.into_iter().find(|it| *it as i32 == answer.state), "state")?,
            holders: read_all(answer.holders)?,
            within: read_all(answer.within)?,
            gaps: answer.gaps.into_iter().map(gap).collect(),
            before: answer.before.map(Tenure::try_from).transpose()?,
            after: answer.after.map(Tenure::try_from).transpose()?,
            known_since: answer.known_since.map(|it| time_from(Some(it))),
        })
    }
}

impl From<&Selection> for v1::ListTenuresRequest {
    fn from(Selection { subject, window, cluster }: &Selection) -> Self {
        use v1::list_tenures_request::Subject as Wire;
        let subject = match subject {
            Subject::Block(block) => Wire::Block(block.to_string()),
            Subject::Ranges => Wire::Ranges(true),
            Subject::Named(Named { kind, namespace, name }) => {
                let [kind, namespace, name] = [kind, namespace, name].map(Name::to_string);
                Wire::Named(v1::Named { kind, namespace, name })
            }
        };
        Self {
            subject: Some(subject),
            window: Some((*window).into()),
            cluster: cluster.to_string(),
        }
    }
}

impl TryFrom<v1::ListTenuresRequest> for Selection {
    type Error = Error;

    fn try_from(request: v1::ListTenuresRequest) -> Result<Self, Error> {
        use v1::list_tenures_request::Subject as Wire;
        let subject = match required(request.subject, "a block, a name or `ranges`")? {
            Wire::Block(block) => Subject::Block(block.parse()?),
            Wire::Ranges(_) => Subject::Ranges,
            Wire::Named(v1::Named { kind, namespace, name }) => {
                let has_both = Some(()).filter(|()| !kind.is_empty() && !name.is_empty());
                required(has_both, "a kind and a name")?;
                Subject::Named(Named {
                    kind: kind.into(),
                    namespace: namespace.into(),
                    name: name.into(),
                })
            }
        };
        Ok(Self { subject, window: request.window.into(), cluster: request.cluster.into() })
    }
}
