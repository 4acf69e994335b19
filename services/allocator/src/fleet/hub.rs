//! What the flags say about other clusters, and which of those were lately past their limit.

use std::{
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use cadastre_api::{
    Refusal, time_from, timestamp,
    v1::{Excess, Reason},
};
use cadastre_ledger::{Block, Count, Ledger, Name, Time, cluster_of};
use cadastre_runtime::flags;
use cadastre_server::tls::Credentials;
use parking_lot::Mutex;

use super::{limit::Sizes, signer::Signer};

/// Longer than a controller waits before it tries a refused write again.
const EXCESS_MEMORY: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Other clusters")]
pub struct HubFlags {
    /// A folder with the tls.crt and tls.key of an authority that ca.crt trusts, to sign clusters'
    /// certificates with; not needed if --tls-dir has ca.key
    #[arg(long, value_name = "DIR")]
    cluster_ca_dir: Option<PathBuf>,

    /// How long a cluster's certificate lasts; it is renewed when a third of that is left
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = flags::period)]
    cluster_certificate_lifetime: Duration,

    /// How long a cluster's controllers must have been silent before it can be retired
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = flags::period)]
    cluster_silence: Duration,

    /// A cluster may have as many IPv4 addresses outside its delegation as a prefix of this length has
    #[arg(long, value_name = "LENGTH", default_value = "16")]
    #[arg(value_parser = |text: &str| prefix_size(Ipv4Addr::UNSPECIFIED.into(), text))]
    max_outside_ipv4: Count,

    /// The same for IPv6
    #[arg(long, value_name = "LENGTH", default_value = "48")]
    #[arg(value_parser = |text: &str| prefix_size(Ipv6Addr::UNSPECIFIED.into(), text))]
    max_outside_ipv6: Count,
}

fn prefix_size(address: IpAddr, text: &str) -> Result<Count, &'static str> {
    let len = text.strip_prefix('/').unwrap_or(text).parse().ok();
    let block = len.and_then(|len| Block::containing(address, len));
    block.map(Block::size).ok_or("write a prefix length of that family, such as 16")
}

pub struct Hub {
    flags: HubFlags,
    tls: Option<Credentials>,
    /// By manager. They are not in the ledger, since a refused write changes nothing.
    excesses: Mutex<BTreeMap<Name, Excess>>,
}

fn is_recent(excess: &Excess, now: Time) -> bool {
    now < time_from(excess.at) + EXCESS_MEMORY
}

impl Hub {
    pub fn new(flags: HubFlags, tls: Option<Credentials>) -> anyhow::Result<Arc<Self>> {
        anyhow::ensure!(
            flags.cluster_ca_dir.is_none() || tls.is_some(),
            "--cluster-ca-dir signs certificates for mutual TLS, so it needs --tls-dir"
        );
        Ok(Self { flags, tls, excesses: Mutex::default() }.into())
    }

    /// The most that one cluster may have outside its delegation.
    pub fn limit(&self) -> Sizes {
        Sizes([self.flags.max_outside_ipv4, self.flags.max_outside_ipv6])
    }

    /// How long a cluster must have been silent to count as gone.
    pub fn silence(&self) -> Duration {
        self.flags.cluster_silence
    }

    pub fn signer(&self) -> Result<Signer, Refusal> {
        let HubFlags { cluster_ca_dir: dir, cluster_certificate_lifetime, .. } = &self.flags;
        Signer::load(self.tls.as_ref(), dir.as_deref(), *cluster_certificate_lifetime)
    }

    /// Remembers the last of a batch's `refusals` that was for the limit.
    pub fn note_excess<'a>(
        &self,
        manager: &Name,
        now: Time,
        mut refusals: impl DoubleEndedIterator<Item = &'a Refusal>,
    ) {
        let Some(refusal) = refusals.rfind(|it| it.reason == Reason::OutsideLimit) else { return };
        let (at, message) = (timestamp(now), refusal.message.clone());
        let mut excesses = self.excesses.lock();
        excesses.retain(|_, it| is_recent(it, now));
        excesses.insert(manager.clone(), Excess { manager: manager.to_string(), at, message });
    }

    /// Those that are recent, and of a cluster that has not been retired since.
    pub fn excesses(&self, ledger: &Ledger) -> Vec<Excess> {
        let stands = |it: &&Excess| {
            let member = cluster_of(&it.manager).and_then(|name| ledger.member(name));
            is_recent(it, ledger.now()) && member.is_some_and(|of| !of.refuses(time_from(it.at)))
        };
        self.excesses.lock().values().filter(stands).cloned().collect()
    }
}
