//! ip-repair's flags.

use std::time::Duration;

use cadastre_controller::ControllerFlags;
use cadastre_runtime::flags::period;

/// Keeps Services and their IPAddress objects one to one, and records Services in the ledger
#[derive(clap::Parser)]
pub struct Flags {
    #[command(flatten)]
    pub limits: Limits,

    #[command(flatten)]
    pub controller: ControllerFlags,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Limits {
    /// How long an IPAddress must be seen without its Service before it is deleted; at least the API
    /// server's --request-timeout
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = period)]
    pub orphan_grace_period: Duration,

    /// The most IPAddresses to delete in any minute; with 0, they are only reported
    #[arg(long, value_name = "COUNT", default_value_t = 60)]
    pub max_deletions_per_minute: usize,
}
