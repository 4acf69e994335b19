//! Watching a kind of pool, and giving each its turns.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use cadastre_claims::{Controller, Engine, Finding};
use cadastre_client::Filter;
use cadastre_controller::{
    Change, Claims, Context, Key, Lean, Meta, Next, Notice, Queue, Resource, Store,
};
use parking_lot::Mutex;

use crate::{
    Description, Phase, PoolKind, PoolObject, STATUS_DELAY, let_go, next_after,
    plan::{Step, Tally, plan},
    protect, publish,
};

/// How soon to look again at a pool whose declaration is on its way to the ledger.
const DECLARATION_POLL: Duration = Duration::from_millis(100);

/// Keeps the finalizers and the status of one kind of pool.
pub struct PoolReconciler<K: PoolKind, C: Controller> {
    context: Context,
    kind: Arc<K>,
    pools: Resource<PoolObject<K::Spec>>,
    store: Store<PoolObject<K::Spec>>,
    claims: Claims<C>,
    queue: Queue<Key>,
    /// Each pool as the controller has last taken it in.
    described: Mutex<BTreeMap<Key, Described>>,
}

type Described = (Meta, Result<Description, String>);

impl<K: PoolKind, C> PoolReconciler<K, C>
where
    C: Controller<Owner: Lean, Related: Send> + 'static,
{
    /// `queue` is the `controller` label of its metrics.
    pub fn new(
        context: &Context,
        queue: &'static str,
        kind: Arc<K>,
        pools: Resource<PoolObject<K::Spec>>,
        store: Store<PoolObject<K::Spec>>,
        claims: Claims<C>,
    ) -> Arc<Self> {
        let (context, queue, described) = (context.clone(), Queue::new(queue), Mutex::default());
        let this = Arc::new(Self { context, kind, pools, store, claims, queue, described });
        let weak = Arc::downgrade(&this);
        this.claims.listen(move |notice| weak.upgrade().iter().for_each(|it| it.noticed(notice)));
        this
    }

    /// Watches the pools, and resolves once they are listed. By the time that `on_change` returns, the
    /// controller must plan by the new pool: grants have to stop before a pool can go.
    pub async fn sync(
        self: &Arc<Self>,
        on_change: impl Fn(&Change<PoolObject<K::Spec>>) + Send + Sync + 'static,
    ) {
        let this = self.clone();
        let changed = move |change: Change<_>| {
            on_change(&change);
            this.changed(change);
        };
        self.pools.sync(&self.store, changed).await;
    }

    /// Works until it is dropped. Unless it `writes`, pools are left as they are.
    pub async fn run(self: Arc<Self>, writes: bool) -> Infallible {
        let turn = |key| {
            let this = self.clone();
            async move { if writes { this.reconcile(key).await } else { Ok(Next::Done) } }
        };
        self.queue.run(1, turn).await
    }

    fn changed(&self, Change { key, new, .. }: Change<PoolObject<K::Spec>>) {
        let mut described = self.described.lock();
        let old = match new {
            Some(pool) => {
                described.insert(key.clone(), (pool.meta.clone(), self.kind.describe(pool)))
            }
            None => described.remove(key),
        };
        match (&old, described.get(key)) {
            (Some(old), Some(new)) if is_same(&old.0, &new.0) && old.1 == new.1 => {
                self.queue.add_after(key.clone(), STATUS_DELAY);
            }
            // How the others overlap it may have changed too.
            _ => self.queue.add_all([key].into_iter().chain(described.keys()).cloned()),
        }
    }

    fn noticed(&self, notice: Notice) {
        for (key, (_, description)) in self.described.lock().iter() {
            match (notice, description) {
                (Notice::Anything, _) => self.queue.add(key.clone()),
                (Notice::Holder(owner, blocks), Ok(pool))
                    if pool.holders.include(owner, blocks.iter().copied()) =>
                {
                    self.queue.add_after(key.clone(), STATUS_DELAY);
                }
                _ => {}
            }
        }
    }

    async fn reconcile(&self, key: Key) -> anyhow::Result<Next> {
        let described = self.described.lock().get(&key).cloned();
        // If they differ, the watch is about to give it another turn.
        let current =
            self.store.get(&key).zip(described).filter(|(it, was)| is_same(&it.meta, &was.0));
        let Some((pool, _)) = current else { return Ok(Next::Done) };
        // Its ranges may have changed with what is delegated.
        let description = self.kind.describe(&pool);
        if let Some(was) =
            self.described.lock().get_mut(&key).filter(|it| is_same(&it.0, &pool.meta))
        {
            was.1 = description.clone();
        }
        let description = match description {
            Ok(description) => description,
            Err(mistake) => {
                self.context.events().warn(&self.pools.reference(&pool.meta), K::INVALID, &mistake);
                return Ok(Next::Done);
            }
        };
        match protect(&self.context, &self.pools, &pool).await {
            Ok(false) => {}
            written => return next_after(written),
        }
        let Some(tally) = self.tally(&description).await? else {
            return Ok(Next::After(DECLARATION_POLL));
        };
        match plan(&*self.kind, &pool, &description, tally) {
            Some(Step::LetGo) => next_after(let_go(&self.pools, &pool).await),
            Some(Step::Publish(report)) => next_after(publish(&self.pools, &pool, report).await),
            None => Ok(Next::Done),
        }
    }

    /// `None` while the ledger has yet to take or refuse the pool.
    async fn tally(&self, pool: &Description) -> anyhow::Result<Option<Tally>> {
        let copy = pool.clone();
        let look = move |it: &Engine<C>| (it.is_open(), it.has_declared_pools(), tally(it, &copy));
        let mut tally = match self.claims.inspect(look).await? {
            (false, _, tally) => return Ok(Some(tally)),
            (true, false, _) => return Ok(None),
            (true, true, tally) => tally,
        };
        let allocator = self.context.allocator();
        let own = Filter { manager: self.context.manager().to_string(), ..Filter::default() };
        let statuses = allocator.pools(&own, true).await?;
        let usage = pool.ledger_pools.iter().flat_map(|(datacenter, key)| {
            let status = statuses.iter().find(|status| status.pool.key == *key);
            status.into_iter().flat_map(|it| &it.usage).map(|usage| (datacenter.clone(), *usage))
        });
        tally.usage = Some(usage.collect());
        if pool.phase == Phase::Terminating && tally.holders == 0 {
            let mut claims = allocator.claims(&own).await?.into_iter().map(|status| status.claim);
            tally.is_confirmed_empty =
                !claims.any(|it| pool.holders.include(&Key::from(&it.owner), it.blocks()));
        }
        Ok(Some(tally))
    }
}

fn tally<C: Controller>(engine: &Engine<C>, pool: &Description) -> Tally {
    let refusal = pool.ledger_pools.iter().find_map(|(datacenter, key)| {
        let Finding { reason, note } = engine.obstacle(key)?;
        let place =
            datacenter.as_ref().map(|it| format!("datacenter {it:?}: ")).unwrap_or_default();
        Some(Finding::new(reason, place + &note))
    });
    let passed_over =
        pool.ledger_pools.iter().flat_map(|(_, key)| engine.passed_over(key).ranges().to_vec());
    let holders = engine.count(&pool.holders);
    Tally { holders, refusal, passed_over: passed_over.collect(), ..Tally::default() }
}

fn is_same(a: &Meta, b: &Meta) -> bool {
    (&a.uid, a.generation, a.deletion_timestamp) == (&b.uid, b.generation, b.deletion_timestamp)
}
