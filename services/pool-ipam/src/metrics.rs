//! pool-ipam's own metrics. Findings, the queues and the session have theirs in the shared kit.

use std::sync::LazyLock;

use cadastre_runtime::metrics::{counter, gauge};
use prometheus::{IntCounter, IntGauge};

const NO_LABELS: &[&str] = &[];

pub static GRANTS: LazyLock<IntCounter> = LazyLock::new(|| {
    counter("cadastre_tenant_grants_total", "IPAMAllocations that were created or grown.", &[])
        .with_label_values(NO_LABELS)
});

static TENANTS: LazyLock<IntGauge> = LazyLock::new(|| {
    gauge("cadastre_tenants", "Tenants, skipped ones included.", &[]).with_label_values(NO_LABELS)
});

/// Counts tenants. A standby has none.
pub struct TenantCount;

impl TenantCount {
    pub fn start() -> Self {
        LazyLock::force(&GRANTS);
        TENANTS.set(0);
        Self
    }

    pub fn add(&self, tenants: i64) {
        TENANTS.add(tenants);
    }
}

impl Drop for TenantCount {
    fn drop(&mut self) {
        TENANTS.set(0);
    }
}
