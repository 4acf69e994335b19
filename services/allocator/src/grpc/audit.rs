//! The record of what was refused, and of what admins did.

use cadastre_api::{Refusal, v1::Reason};

use crate::{access::Caller, metrics};

/// Logs and counts a refused call or item.
pub fn note_refusal(caller: &Caller, refusal: &Refusal) {
    let reason = refusal.reason_name();
    metrics::REFUSALS.with_label_values(&[reason]).inc();
    // Being sent on to the leader is how clients find it.
    if refusal.reason != Reason::NotLeader {
        tracing::warn!(%caller, reason, detail = ?refusal.message, "refused");
    }
}

pub fn audit(caller: &Caller, action: std::fmt::Arguments) {
    tracing::info!(%caller, action = ?action.to_string(), "admin action");
}
