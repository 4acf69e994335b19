//! The record of what was refused, and of what admins did.

use std::time::{Duration, Instant};

use cadastre_api::{Refusal, v1::Reason};

use parking_lot::Mutex;

use crate::{access::Caller, metrics};

/// A cluster that is past its limit tries again for each of its Nodes, for as long as that lasts.
const LIMIT_LOG_PERIOD: Duration = Duration::from_secs(10);

fn is_repetition(reason: Reason) -> bool {
    static LOGGED: Mutex<Option<Instant>> = Mutex::new(None);
    reason == Reason::OutsideLimit && {
        let mut logged = LOGGED.lock();
        logged.take_if(|at| at.elapsed() > LIMIT_LOG_PERIOD);
        let was_logged = logged.is_some();
        logged.get_or_insert_with(Instant::now);
        was_logged
    }
}

/// Logs and counts a refused call or item.
pub fn note_refusal(caller: &Caller, refusal: &Refusal) {
    let reason = refusal.reason_name();
    metrics::REFUSALS.with_label_values(&[reason]).inc();
    // Being sent on to the leader is how clients find it.
    if refusal.reason != Reason::NotLeader && !is_repetition(refusal.reason) {
        tracing::warn!(%caller, reason, detail = ?refusal.message, "refused");
    }
}

pub fn audit(caller: &Caller, action: std::fmt::Arguments) {
    tracing::info!(%caller, action = ?action.to_string(), "admin action");
}
