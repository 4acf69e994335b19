//! Reads. Lists are fetched page by page and returned whole.

use std::sync::Arc;

use cadastre_api::{limits, required, time_from, timestamp, v1};
use cadastre_ledger::{Block, Change, Claim, Conflict, Lookup, Name, Pool, Time, Usage};
use futures::{StreamExt, stream::BoxStream};

use crate::{Client, Error, Filter, Header, Reason, WatchRequest, connection::rpc};

/// A pool with its usage, one entry a family.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolStatus {
    /// The pool.
    pub pool: Pool,
    /// Empty unless it was asked for.
    pub usage: Vec<Usage>,
}

/// A claim, with how it stands in its space.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimStatus {
    /// The claim.
    pub claim: Arc<Claim>,
    /// Its manager's pools that it lies in; none if it is outside any pool.
    pub pools: Vec<Name>,
    /// Whether it is part of a conflict.
    pub contested: bool,
}

/// A claim that has a delegate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delegation {
    /// The claim.
    pub claim: Arc<Claim>,
    /// How each delegated block is used. Empty unless it was asked for.
    pub usage: Vec<(Block, Usage)>,
}

/// The answer to a lookup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    /// One for each space that has anything there.
    pub paths: Vec<Lookup>,
    /// Whether the record has a gap there, so that no claim means unknown and not free.
    /// [`Client::whois`] says why.
    pub unknown: bool,
    /// How far back history reaches.
    pub known_since: Time,
}

/// One message of a watch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WatchEvent {
    /// The commit that the changes belong to.
    pub header: Header,
    /// To pools and claims.
    pub changes: Vec<Change>,
    /// Where to resume. Set when a commit, or the initial state, is complete.
    pub cursor: Option<String>,
}

pub(crate) fn read_all<M, T>(items: Vec<M>) -> Result<Vec<T>, Error>
where
    T: TryFrom<M, Error = cadastre_ledger::Error>,
{
    Ok(items.into_iter().map(T::try_from).collect::<Result<_, _>>()?)
}

/// Fetches every page of `$method`, and reads each entry of its `$field` with `$read`.
macro_rules! list {
    ($client:expr, $method:ident, |$page:ident| $request:expr, $field:ident, $read:expr) => {{
        let (mut entries, mut token) = (Vec::new(), String::new());
        loop {
            let $page =
                Some(v1::Page { size: limits::PAGE as u32, token, consistent: $client.consistent });
            let reply = rpc!($client, Retry, $method, $request)?;
            for entry in reply.$field {
                entries.push($read(entry)?);
            }
            token = reply.next_page_token;
            if token.is_empty() {
                break Ok(entries);
            }
        }
    }};
}

impl Client {
    /// Describes the replica that answers.
    pub async fn status(&self) -> Result<v1::GetStatusResponse, Error> {
        rpc!(self, Retry, get_status, v1::GetStatusRequest {})
    }

    /// The pools that match, with their usage if `with_usage`.
    pub async fn pools(&self, filter: &Filter, with_usage: bool) -> Result<Vec<PoolStatus>, Error> {
        let read = |status: v1::PoolStatus| -> Result<_, Error> {
            let pool = required(status.pool, "a pool")?.try_into()?;
            Ok(PoolStatus { pool, usage: read_all(status.usage)? })
        };
        list!(
            self,
            list_pools,
            |page| v1::ListPoolsRequest { filter: Some(filter.clone()), page, with_usage },
            pools,
            read
        )
    }

    /// The claims that match.
    pub async fn claims(&self, filter: &Filter) -> Result<Vec<ClaimStatus>, Error> {
        let read = |status: v1::ClaimStatus| -> Result<_, Error> {
            let claim = Arc::new(required(status.claim, "a claim")?.try_into()?);
            let pools = status.pools.into_iter().map(Name::from).collect();
            Ok(ClaimStatus { claim, pools, contested: status.contested })
        };
        list!(
            self,
            list_claims,
            |page| v1::ListClaimsRequest { filter: Some(filter.clone()), page },
            claims,
            read
        )
    }

    /// The claims that match and are delegated to `delegate`, or if that is empty to anybody. An
    /// allocator that is too old to know of delegation has none.
    pub async fn delegations(
        &self,
        filter: &Filter,
        delegate: &str,
        with_usage: bool,
    ) -> Result<Vec<Delegation>, Error> {
        let read = |it: v1::Delegation| -> Result<_, Error> {
            let usage = |it: v1::BlockUsage| -> Result<_, cadastre_ledger::Error> {
                Ok((Block::from_printed(&it.block)?, required(it.usage, "a usage")?.try_into()?))
            };
            let claim = Arc::new(required(it.claim, "a claim")?.try_into()?);
            Ok(Delegation {
                claim,
                usage: it.usage.into_iter().map(usage).collect::<Result<_, _>>()?,
            })
        };
        let request = |page| v1::ListDelegationsRequest {
            filter: Some(filter.clone()),
            page,
            delegate: delegate.into(),
            with_usage,
        };
        let list: Result<_, Error> =
            async { list!(self, list_delegations, |page| request(page), delegations, read) }.await;
        match list {
            Err(error) if error.reason() == Some(Reason::Unspecified) => Ok(Vec::new()),
            list => list,
        }
    }

    /// The conflicts that match.
    pub async fn conflicts(&self, filter: &Filter) -> Result<Vec<Conflict>, Error> {
        list!(
            self,
            list_conflicts,
            |page| v1::ListConflictsRequest { filter: Some(filter.clone()), page },
            conflicts,
            Conflict::try_from
        )
    }

    /// What is at `block`, now or `at` a past time. An empty `space` looks in every space.
    pub async fn lookup(
        &self,
        space: &str,
        block: Block,
        at: Option<Time>,
    ) -> Result<Answer, Error> {
        let cadastre_ledger::Answer { paths, unknowns, known_since } =
            self.whois(space, block, at).await?;
        Ok(Answer { paths, unknown: !unknowns.is_empty(), known_since })
    }

    /// [`Client::lookup`], with the reasons for an "unknown".
    pub async fn whois(
        &self,
        space: &str,
        block: Block,
        at: Option<Time>,
    ) -> Result<cadastre_ledger::Answer, Error> {
        let (block, space, at) = (block.to_string(), space.into(), at.and_then(timestamp));
        let mut reply = rpc!(
            self,
            Retry,
            lookup,
            v1::LookupRequest { block, space, at, consistent: self.consistent }
        )?;
        if reply.unknown && reply.unknowns.is_empty() {
            // An older allocator has only this reason, and does not give it.
            let (cause, until) = (v1::Cause::Trimmed.into(), reply.known_since);
            reply.unknowns.push(v1::Unknown { cause, until, ..Default::default() });
        }
        Ok(cadastre_ledger::Answer {
            paths: read_all(reply.paths)?,
            unknowns: read_all(reply.unknowns)?,
            known_since: time_from(reply.known_since),
        })
    }

    /// Opens one watch. When it ends, open another from the last cursor; if that is refused with
    /// `CursorExpired`, start again with `initial`.
    pub async fn watch(
        &self,
        request: WatchRequest,
    ) -> Result<BoxStream<'static, Result<WatchEvent, Error>>, Error> {
        let events = rpc!(self, Retry, watch, request)?.map(|message| {
            let v1::WatchResponse { header, changes, cursor } = message?;
            let cursor = Some(cursor).filter(|cursor| !cursor.is_empty());
            Ok(WatchEvent {
                header: header.unwrap_or_default(),
                changes: read_all(changes)?,
                cursor,
            })
        });
        Ok(events.boxed())
    }
}
