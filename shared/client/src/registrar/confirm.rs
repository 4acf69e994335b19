//! Telling the allocator, every second, that the record is being kept.

use std::{convert::Infallible, sync::Arc, time::Duration};

use cadastre_api::{CONFIRM_WITHIN, Confirmation};
use cadastre_ledger::{Adoption, Areas, Claim};
use tokio::time::{Instant, sleep};

use super::{
    Cache, Shared,
    audit::{Audit, proofs},
};
use crate::{Error, Reason, Writer, connection::rpc};

const PERIOD: Duration = Duration::from_secs(1);
/// While addresses are reported as unrecorded, their release is passed on this soon.
const EAGER_PERIOD: Duration = Duration::from_millis(100);
/// What is unrecorded for longer is likely to last, and comparing is not cheap.
const EAGER_TIME: Duration = Duration::from_secs(3);
/// How long after a list has failed the next is tried.
const LIST_RETRY: Duration = Duration::from_secs(5);

pub(super) struct Confirmer<'a> {
    shared: &'a Shared,
    cache: &'a dyn Cache,
    writer: Writer,
    audit: Audit,
    /// The counts of changes to the cache and the claims that `audit` has seen.
    compared: Option<(u64, u64)>,
    sent: (Instant, Areas),
    eager_until: Instant,
    needs_list: bool,
}

impl<'a> Confirmer<'a> {
    pub fn new(shared: &'a Shared, cache: &'a dyn Cache, writer: Writer) -> Self {
        let (audit, sent) = (Audit::default(), (Instant::now(), Areas::default()));
        Self {
            shared,
            cache,
            writer,
            audit,
            compared: None,
            eager_until: sent.0,
            sent,
            needs_list: true,
        }
    }

    pub fn claims(&self) -> Vec<Arc<Claim>> {
        self.shared.inner.lock().mirror.claims().cloned().collect()
    }

    /// Ends an absence with a `list` of what is in use, which began after the claims were `before`.
    pub async fn catch_up(
        &mut self,
        before: &[Arc<Claim>],
        list: Vec<Adoption>,
    ) -> Result<(), Error> {
        let (claims, uses) = (self.claims(), self.cache.uses());
        self.audit.compare_all(&claims, &uses, before, list);
        self.compared = None;
        let proofs = proofs(&claims, &uses);
        self.send(Confirmation { listed: true, proofs, ..self.confirmation() }).await
    }

    fn confirmation(&self) -> Confirmation {
        let unrecorded = self.audit.unrecorded(std::time::Instant::now());
        let behind = self.cache.behind();
        let began =
            std::time::Instant::now().checked_sub(behind).filter(|_| behind > CONFIRM_WITHIN);
        let missed_since = &mut self.shared.inner.lock().missed_since;
        *missed_since = missed_since.iter().copied().chain(began).min();
        let behind = missed_since.map_or(behind, |since| since.elapsed());
        Confirmation { behind, unrecorded, ..Confirmation::default() }
    }

    async fn send(&mut self, confirmation: Confirmation) -> Result<(), Error> {
        let began = Instant::now();
        let request = confirmation.request(self.writer.clone());
        self.needs_list = match rpc!(self.shared.client, Report, confirm, request) {
            // An older allocator keeps no gaps.
            Err(error) if error.reason() == Some(Reason::Unspecified) => {
                (self.needs_list, self.sent) = (false, (began, Areas::default()));
                self.shared.inner.lock().missed_since = None;
                return Ok(());
            }
            reply => reply?.needs_list,
        };
        self.shared.inner.lock().missed_since = None;
        if self.sent.1 != confirmation.unrecorded {
            self.eager_until = began + EAGER_TIME;
        }
        self.sent = (began, confirmation.unrecorded);
        if confirmation.listed && !self.needs_list && began.elapsed() > CONFIRM_WITHIN {
            // It may have been that long on its way, and have ended the absence too late.
            let late = Confirmation { behind: began.elapsed(), ..Confirmation::default() };
            let request = late.request(self.writer.clone());
            self.needs_list = rpc!(self.shared.client, Report, confirm, request)?.needs_list;
        }
        Ok(())
    }

    pub async fn run<F>(mut self, list: impl Fn() -> F) -> Result<Infallible, Error>
    where
        F: Future<Output = Result<Vec<Adoption>, Error>>,
    {
        loop {
            let is_eager = !self.sent.1.is_empty() && Instant::now() < self.eager_until;
            sleep(if is_eager { EAGER_PERIOD } else { PERIOD }).await;
            let changes = Some((self.cache.changes(), self.shared.inner.lock().mirror.changes));
            if std::mem::replace(&mut self.compared, changes) != changes {
                self.audit.compare(&self.claims(), &self.cache.uses(), std::time::Instant::now());
            }
            let has_settled = self.audit.unrecorded(std::time::Instant::now()).is_empty();
            if self.sent.0.elapsed() < PERIOD && !has_settled {
                continue;
            }
            let confirmation = self.confirmation();
            let is_behind = confirmation.behind > CONFIRM_WITHIN;
            self.send(confirmation).await?;
            if self.needs_list && !is_behind {
                let before = self.claims();
                match list().await {
                    Ok(list) => self.catch_up(&before, list).await?,
                    Err(problem) => {
                        tracing::warn!(%problem, "the record has a gap until a list succeeds");
                        sleep(LIST_RETRY).await;
                    }
                }
            }
        }
    }
}
