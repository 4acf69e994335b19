//! Writes. Each takes any number of items and sends them in batches that the allocator accepts. If
//! a later batch fails as a whole, the earlier ones stand; every write can be repeated.

use cadastre_api::{Refusal, Release, chunks, v1};
use cadastre_ledger::{Adoption, Allocation, Claim, Pool, PoolKey, Record, Want};

use crate::{Client, Error, Fact, Header, Held, Reason, Writer, connection::rpc};

/// The answer to a write.
#[derive(Clone, Debug)]
pub struct Results<T> {
    /// The state after its last batch.
    pub header: Header,
    /// One for each item, in order.
    pub items: Vec<Result<T, Refusal>>,
}

impl<T> Results<T> {
    /// Every item's result, or the first refusal.
    pub fn all(self) -> Result<Vec<T>, Error> {
        Ok(self.items.into_iter().collect::<Result<_, _>>()?)
    }

    /// The result of a write of one item.
    pub fn one(self) -> Result<T, Error> {
        present(self.all()?.pop())
    }
}

type Item<T> = Result<Result<T, Refusal>, Error>;

fn present<T>(field: Option<T>) -> Result<T, Error> {
    Ok(cadastre_api::required(field, "a result")?)
}

fn maybe_pool(result: v1::PoolResult) -> Item<Option<Pool>> {
    let pool = result.pool.map(Pool::try_from).transpose()?;
    Ok(result.error.map_or(Ok(pool), |error| Err(error.into())))
}

fn maybe_held(result: v1::ClaimResult) -> Item<Option<Held>> {
    let claim = result.claim.map(Claim::try_from).transpose()?;
    let held = claim.map(|claim| Held { claim: claim.into(), contested: result.contested });
    Ok(result.error.map_or(Ok(held), |error| Err(error.into())))
}

fn surely<T>(item: Item<Option<T>>) -> Item<T> {
    match item? {
        Ok(value) => present(value).map(Ok),
        Err(refusal) => Ok(Err(refusal)),
    }
}

fn is_of_format_3(pool: &Pool) -> bool {
    Record::Pool(pool.clone().into()).format() >= 3
}

/// Sends each of `$batches` as `$request`, and reads every result with `$read`.
macro_rules! write_batches {
    ($client:expr, $method:ident, $batches:expr, |$batch:ident| $request:expr, $read:expr) => {{
        let mut results = Results { header: Header::default(), items: Vec::new() };
        let batches: Vec<Vec<_>> = $batches.collect();
        for $batch in batches {
            let sent = $batch.len();
            let reply = rpc!($client, Report, $method, $request)?;
            present((reply.results.len() == sent).then_some(()))?;
            results.header = reply.header.unwrap_or_default();
            for result in reply.results {
                results.items.push($read(result)?);
            }
        }
        Ok(results)
    }};
}

impl Client {
    /// Creates or edits pools, each on its own.
    pub async fn put_pools(&self, writer: &Writer, pools: &[Pool]) -> Result<Results<Pool>, Error> {
        self.check_delegation(pools.iter().any(is_of_format_3)).await?;
        self.send_pools(writer, chunks(pools.iter().map(Into::into)).collect(), false).await
    }

    /// Creates or edits pools, all or nothing.
    pub async fn put_pools_atomically(
        &self,
        writer: &Writer,
        pools: &[Pool],
    ) -> Result<Results<Pool>, Error> {
        self.check_delegation(pools.iter().any(is_of_format_3)).await?;
        self.send_pools(writer, vec![pools.iter().map(Into::into).collect()], true).await
    }

    /// An older allocator would take the write, and leave out what it does not know.
    async fn check_delegation(&self, is_needed: bool) -> Result<(), Error> {
        if is_needed && self.status().await?.format < 3 {
            let message = "the allocator is too old for delegation, and for reservations in all spaces; upgrade it";
            return Err(Refusal::new(Reason::Unspecified, message).into());
        }
        Ok(())
    }

    async fn send_pools(
        &self,
        writer: &Writer,
        batches: Vec<Vec<v1::Pool>>,
        atomic: bool,
    ) -> Result<Results<Pool>, Error> {
        write_batches!(
            self,
            put_pools,
            batches.into_iter(),
            |pools| v1::PutPoolsRequest { writer: Some(writer.clone()), pools, atomic },
            |result| surely(maybe_pool(result))
        )
    }

    /// Deletes pools. Each result is the pool as it was, if there was one.
    pub async fn delete_pools(
        &self,
        writer: &Writer,
        pools: &[PoolKey],
    ) -> Result<Results<Option<Pool>>, Error> {
        write_batches!(
            self,
            delete_pools,
            chunks(pools.iter().map(v1::PoolRef::from)),
            |pools| v1::DeletePoolsRequest { writer: Some(writer.clone()), pools },
            maybe_pool
        )
    }

    /// Makes claims hold what is wanted. The manager is the writer's.
    pub async fn allocate(
        &self,
        writer: &Writer,
        items: &[Allocation],
    ) -> Result<Results<Held>, Error> {
        self.allocate_for(writer, items, None).await
    }

    /// Allocates, and delegates each claim to `delegate`, or if that is empty to nobody. With `None`,
    /// a delegation stays as it is, and what is added is withheld from it.
    pub async fn allocate_for(
        &self,
        writer: &Writer,
        items: &[Allocation],
        delegate: Option<&str>,
    ) -> Result<Results<Held>, Error> {
        let has_prefixes =
            items.iter().flat_map(|it| &it.wants).any(|it| matches!(it, Want::Prefixes(..)));
        self.check_delegation(has_prefixes || delegate.is_some_and(|it| !it.is_empty())).await?;
        let item =
            |it: &Allocation| v1::Allocation { delegate: delegate.map(Into::into), ..it.into() };
        write_batches!(
            self,
            allocate,
            chunks(items.iter().map(item)),
            |items| v1::AllocateRequest { writer: Some(writer.clone()), items },
            |result| surely(maybe_held(result))
        )
    }

    /// Records that owners are using blocks. The manager is the writer's.
    pub async fn adopt(&self, writer: &Writer, items: &[Adoption]) -> Result<Results<Held>, Error> {
        self.adopt_facts(writer, &Vec::from_iter(items.iter().cloned().map(Fact::from))).await
    }

    /// Adopts, and in the same commit says to whom the blocks are delegated.
    pub async fn adopt_facts(
        &self,
        writer: &Writer,
        items: &[Fact],
    ) -> Result<Results<Held>, Error> {
        self.check_delegation(items.iter().flat_map(|it| &it.delegate).any(|it| !it.is_empty()))
            .await?;
        let item = |it: &Fact| v1::Adoption {
            delegate: it.delegate.as_deref().map(Into::into),
            ..(&it.adoption).into()
        };
        write_batches!(
            self,
            adopt,
            chunks(items.iter().map(item)),
            |items| v1::AdoptRequest { writer: Some(writer.clone()), items },
            |result| surely(maybe_held(result))
        )
    }

    /// Frees claims, or blocks of them. Each result is what is left. The manager is the writer's.
    pub async fn release(
        &self,
        writer: &Writer,
        items: &[Release],
    ) -> Result<Results<Option<Held>>, Error> {
        write_batches!(
            self,
            release,
            chunks(items.iter().map(v1::Release::from)),
            |items| v1::ReleaseRequest { writer: Some(writer.clone()), items },
            maybe_held
        )
    }
}
