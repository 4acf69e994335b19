//! The life of a session: open it, adopt, serve writes in rounds, and on any doubt start again.

use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use cadastre_api::{Refusal, required, v1};
use cadastre_ledger::{Adoption, Pool, PoolKey};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tracing::{error, info, warn};

use super::{
    Cache, Census, Mirror, Phase, Queue, Registrar, Shared, Superseded, Waiting, confirm::Confirmer,
};
use crate::{Error, Filter, Held, Reason, Release, Results, Writer, connection::rpc};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

impl Registrar {
    /// Keeps a session open until another process supersedes it. An observer is never superseded:
    /// it waits for its turn. Dropping the future ends the session.
    ///
    /// `census` is called once for each session, after it has fenced the ones before. It must list
    /// consistently, not from a cache, and must not wait for this registrar.
    pub async fn run<F>(&self, census: impl Fn() -> F) -> Superseded
    where
        F: Future<Output = anyhow::Result<Census>>,
    {
        self.run_with(census, None).await
    }

    /// [`Registrar::run`]. With a `cache`, there is a session only while that is intact, and the
    /// allocator is told wherever and whenever the claims may not be true to it.
    pub async fn run_with<F>(&self, census: impl Fn() -> F, cache: Option<&dyn Cache>) -> Superseded
    where
        F: Future<Output = anyhow::Result<Census>>,
    {
        let shared = &*self.0;
        let _closer = Closer(shared);
        let (mut seen, mut pause) = (Seen::default(), FIRST_PAUSE);
        loop {
            // Without a cache nothing breaks. Either sender outlives this.
            let (_sender, unbreakable) = watch::channel(true);
            let mut intact = cache.map_or(unbreakable, Cache::intact);
            intact.wait_for(|intact| *intact).await.ok();
            let began = Instant::now();
            let Err(problem) = tokio::select! {
                biased;
                _ = intact.changed() => Err(Error::Malformed("a watch of the cluster has broken".into())),
                ended = shared.session(&census, cache, &mut seen) => ended,
            };
            let superseded = problem.reason() == Some(Reason::SessionSuperseded);
            // The client has been pacing its own search for a leader, and a census is not repeated.
            let searching = matches!(problem, Error::Unreachable(_))
                || problem.reason() == Some(Reason::NotLeader);
            shared.close(Some(problem));
            if superseded && !shared.identity.observe {
                return Superseded;
            }
            let fresh = searching || began.elapsed() > LONGEST_PAUSE;
            pause = if fresh { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            sleep(pause.mul_f64(rand::random_range(0.5..1.0))).await;
        }
    }
}

struct Closer<'a>(&'a Shared);

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        self.0.close(None);
    }
}

/// The newest state of the ledger that was acknowledged to us.
#[derive(Default)]
struct Seen {
    ledger_id: String,
    epoch: String,
    revision: u64,
}

impl Seen {
    /// Moves on to a new session, and says whether acknowledged commits are gone.
    fn advance(&mut self, opened: &v1::OpenSessionResponse) -> bool {
        let v1::Header { epoch, revision } = opened.header.clone().unwrap_or_default();
        let replaced = !self.ledger_id.is_empty() && self.ledger_id != opened.ledger_id;
        let rolled_back = self.epoch != epoch && opened.loaded_revision < self.revision;
        *self = Self { ledger_id: opened.ledger_id.clone(), epoch, revision };
        replaced || rolled_back
    }
}

impl Shared {
    fn close(&self, problem: Option<Error>) {
        let mut inner = self.inner.lock();
        (inner.phase, inner.queue) = (Phase::Closed, Queue::default());
        self.state.send_if_modified(|state| {
            let changed = state.open || state.problem != problem;
            if let Some(problem) = problem.as_ref().filter(|_| changed) {
                warn!(%problem, "no session with the allocator; new grants wait");
            }
            (state.open, state.problem) = (false, problem);
            changed
        });
    }

    async fn session<F>(
        &self,
        census: &impl Fn() -> F,
        cache: Option<&dyn Cache>,
        seen: &mut Seen,
    ) -> Result<Infallible, Error>
    where
        F: Future<Output = anyhow::Result<Census>>,
    {
        let owners = cache.map(Cache::owners).unwrap_or_default();
        let request = v1::OpenSessionRequest {
            manager: self.identity.manager.to_string(),
            cluster_uid: self.identity.cluster_uid.to_string(),
            holder: self.holder.clone(),
            observe: self.identity.observe,
            confirms: cache.is_some(),
            unpooled_space: owners.unpooled_space.into(),
            unique_owners: owners.unique,
        };
        let mut stream = rpc!(self.client, Retry, open_session, request.clone())?;
        let opened = required(self.client.in_time(stream.message()).await?, "a session")?;
        if seen.advance(&opened) {
            error!(
                "the ledger was lost or rolled back; restoring this controller's pools and claims"
            );
            self.state.send_modify(|state| state.losses += 1);
        }
        let writer = Writer { manager: request.manager, session: opened.session, force: false };
        let mut confirmer = cache.map(|cache| Confirmer::new(self, cache, writer.clone()));
        let mut session = Session { shared: self, writer, seen };
        let serve = async {
            self.inner.lock().phase = Phase::Opening;
            let unlisted =
                |error| Error::Malformed(format!("cannot list what is in use: {error:#}"));
            let first = census().await.map_err(unlisted)?;
            let list = if confirmer.is_some() { first.in_use.clone() } else { Vec::new() };
            session.restore(first).await?;
            if let Some(confirmer) = &mut confirmer {
                let before = confirmer.claims();
                session.round().await?;
                confirmer.catch_up(&before, list).await?;
            }
            // Facts that arrived meanwhile.
            session.round().await?;
            self.inner.lock().phase = Phase::Open;
            self.state.send_modify(|it| {
                (it.open, it.sessions, it.problem) = (true, it.sessions + 1, None)
            });
            info!(manager = %self.identity.manager, "opened a session with the allocator");
            let confirm = async {
                let Some(confirmer) = confirmer else { return std::future::pending().await };
                confirmer.run(async || Ok(census().await.map_err(unlisted)?.in_use)).await
            };
            let write = async {
                loop {
                    self.work.notified().await;
                    session.round().await?;
                }
            };
            tokio::select! {
                failed = confirm => failed,
                failed = write => failed,
            }
        };
        tokio::select! {
            biased;
            ended = stream.message() => {
                Err(ended.err().map_or(Error::Unanswered("it closed the session".into()), Into::into))
            }
            failed = serve => failed,
        }
    }
}

struct Session<'a> {
    shared: &'a Shared,
    writer: Writer,
    seen: &'a mut Seen,
}

impl Session<'_> {
    fn acknowledged<T>(&mut self, results: Results<T>) -> Vec<Result<T, Refusal>> {
        self.seen.revision = self.seen.revision.max(results.header.revision);
        results.items
    }

    /// Brings the ledger up to the census and to our own earlier grants. The mirror's claims are
    /// replaced last, so that those grants are not forgotten if this fails halfway.
    async fn restore(&mut self, census: Census) -> Result<(), Error> {
        let client = &self.shared.client;
        let own = Filter { manager: self.writer.manager.clone(), ..Filter::default() };
        let mut ledger = Mirror::default();
        client.claims(&own).await?.into_iter().for_each(|status| ledger.insert(status.claim));
        let pools = client.pools(&own, false).await?.into_iter();
        self.shared.inner.lock().mirror.pools =
            pools.map(|it| (it.pool.key.clone(), it.pool)).collect();
        for (pool, refusal) in self.declare(&census.pools).await? {
            warn!(%pool, %refusal, "the allocator refused a pool");
        }

        // An observer has no grant in flight.
        if !self.shared.identity.observe {
            let earlier =
                self.shared.inner.lock().mirror.claims().map(|it| Adoption::from(&**it)).collect();
            self.adopt_missing(&mut ledger, earlier).await?;
        }
        self.adopt_missing(&mut ledger, census.in_use).await?;

        let mirror = &mut self.shared.inner.lock().mirror;
        ledger.pools = std::mem::take(&mut mirror.pools);
        *mirror = ledger;
        Ok(())
    }

    async fn adopt_missing(
        &mut self,
        ledger: &mut Mirror,
        mut facts: Vec<Adoption>,
    ) -> Result<(), Error> {
        facts.retain(|fact| !ledger.has(fact));
        // A claim is in one space, so an owner that is now seen in another takes its claim along.
        let moved: Vec<Release> = facts
            .iter()
            .filter(|fact| ledger.claim(&fact.key).is_some_and(|claim| claim.space != fact.space))
            .map(|fact| Release { key: fact.key.clone(), blocks: Vec::new() })
            .collect();
        let client = &self.shared.client;
        client.release(&self.writer, &moved).await?.all()?;
        moved.iter().for_each(|release| ledger.remove(&release.key));
        let results = client.adopt(&self.writer, &facts).await?;
        for (fact, result) in facts.iter().zip(self.acknowledged(results)) {
            match result {
                Ok(held) => ledger.insert(held.claim),
                Err(refusal) => {
                    warn!(owner = %fact.owner, %refusal, "the allocator refused an adoption")
                }
            }
        }
        Ok(())
    }

    async fn declare(&mut self, pools: &[Pool]) -> Result<Vec<(PoolKey, Refusal)>, Error> {
        let Shared { client, inner, .. } = self.shared;
        let (stale, changed): (Vec<PoolKey>, Vec<Pool>) = {
            let known = &inner.lock().mirror.pools;
            let wanted: BTreeSet<&PoolKey> = pools.iter().map(|pool| &pool.key).collect();
            let differs = |pool: &&Pool| !known.get(&pool.key).is_some_and(|old| old.same_as(pool));
            let stale = known.keys().filter(|key| !wanted.contains(key));
            (stale.cloned().collect(), pools.iter().filter(differs).cloned().collect())
        };
        let deleted = client.delete_pools(&self.writer, &stale).await?;
        let put = client.put_pools(&self.writer, &changed).await?;
        self.acknowledged(deleted);

        let known = &mut inner.lock().mirror.pools;
        stale.iter().for_each(|key| drop(known.remove(key)));
        let mut refused = Vec::new();
        for (asked, result) in changed.into_iter().zip(self.acknowledged(put)) {
            match result {
                Ok(pool) => drop(known.insert(pool.key.clone(), pool)),
                Err(refusal) => refused.push((asked.key, refusal)),
            }
        }
        Ok(refused)
    }

    /// Sends all that waits, facts before grants. One call is in flight at a time, and any failure
    /// ends the session, which fences a write that might still land.
    async fn round(&mut self) -> Result<(), Error> {
        let Shared { client, inner, .. } = self.shared;
        let Queue { pools, adoptions, mut releases, mut allocations } =
            std::mem::take(&mut inner.lock().queue);
        for (pools, reply) in pools {
            let _ = reply.send(Ok(self.declare(&pools).await?));
        }

        let results = client.adopt(&self.writer, &asks(&adoptions)).await?;
        self.answer(adoptions, results, |mirror, _, held: &Held| mirror.insert(held.claim.clone()));

        // A caller that has stopped waiting may since have decided otherwise.
        releases.retain(|(_, reply)| !reply.is_closed());
        let results = client.release(&self.writer, &asks(&releases)).await?;
        self.answer(releases, results, |mirror, release, left| match left {
            Some(held) => mirror.insert(held.claim.clone()),
            None => mirror.remove(&release.key),
        });

        allocations.retain(|(_, reply)| !reply.is_closed());
        let results = client.allocate(&self.writer, &asks(&allocations)).await?;
        self.answer(allocations, results, |mirror, _, held: &Held| {
            mirror.insert(held.claim.clone())
        });
        Ok(())
    }

    /// Notes each result in the mirror, and only then tells its caller.
    fn answer<Ask, T>(
        &mut self,
        waiting: Waiting<Ask, T>,
        results: Results<T>,
        note: impl Fn(&mut Mirror, &Ask, &T),
    ) {
        let mirror = &mut self.shared.inner.lock().mirror;
        for ((ask, reply), result) in waiting.into_iter().zip(self.acknowledged(results)) {
            if let Ok(value) = &result {
                note(mirror, &ask, value);
            }
            let _ = reply.send(result.map_err(Into::into));
        }
    }
}

fn asks<Ask: Clone, T>(waiting: &Waiting<Ask, T>) -> Vec<Ask> {
    waiting.iter().map(|(ask, _)| ask.clone()).collect()
}
