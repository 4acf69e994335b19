//! The flags that all controllers take.

use std::{path::PathBuf, time::Duration};

use cadastre_runtime::{flags, lease::LeaseFlags};

/// Whether a controller acts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// Do the work
    #[default]
    Enforce,
    /// Mirror what exists into the ledger and report, but change nothing
    Observe,
}

/// Flatten these into a controller's own flags.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Controller")]
pub struct ControllerFlags {
    /// The cluster to serve [default: that of $KUBECONFIG or ~/.kube/config, else the one it runs in]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// Whether to act, or only to report [default: enforce]
    // Optional, so that a controller can choose another default.
    #[arg(long)]
    pub mode: Option<Mode>,

    /// This cluster's name in the ledger; clusters that share an allocator need different names
    #[arg(long, value_name = "NAME", default_value = "kubernetes", value_parser = name)]
    pub cluster_name: String,

    /// The address space that this cluster's networks belong to
    #[arg(long, value_name = "NAME", default_value = "default", value_parser = name)]
    pub space: String,

    /// How often to look for changes that the watches missed
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = flags::period)]
    pub sweep_period: Duration,

    /// Work only while holding a Lease in kube-system, so that several replicas can run
    #[arg(long, default_value_t = true)]
    pub leader_elect: bool,

    /// The timing of the election.
    #[command(flatten)]
    pub lease: LeaseFlags,
}

fn name(text: &str) -> Result<String, String> {
    let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'));
    if plain && (1..=63).contains(&text.len()) {
        Ok(text.into())
    } else {
        Err("use 1 to 63 letters, digits, dashes, underscores and dots".into())
    }
}
