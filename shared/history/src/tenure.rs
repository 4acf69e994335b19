//! A tenure: one holder's time with one address or block.

use std::fmt;

use cadastre_ledger::{Block, Name, Time};

use crate::window::{NEVER, Window};

/// What is watched. The numbers are stored, and are the API's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feed {
    Pods = 1,
    Nodes = 2,
    Services = 3,
    Ledger = 4,
}

impl Feed {
    pub const ALL: [Self; 4] = [Self::Pods, Self::Nodes, Self::Services, Self::Ledger];
    pub const KUBERNETES: [Self; 3] = [Self::Pods, Self::Nodes, Self::Services];

    pub fn from_number(number: i64) -> Option<Self> {
        Self::ALL.into_iter().find(|it| *it as i64 == number)
    }

    /// Its place in [`Feed::ALL`].
    pub fn index(self) -> usize {
        self as usize - 1
    }

    pub fn as_str(self) -> &'static str {
        ["pods", "nodes", "services", "ledger"][self.index()]
    }
}

/// What a holder uses an address for. The numbers are stored, and are the API's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Use {
    Pod = 1,
    NodeInternal = 2,
    NodeExternal = 3,
    PodCidr = 4,
    ClusterIp = 5,
    ExternalIp = 6,
    LoadBalancer = 7,
    Claim = 8,
    Pool = 9,
    Reserved = 10,
    LedgerGap = 11,
}

impl Use {
    const ALL: [(Self, &str, Feed); 11] = [
        (Self::Pod, "podIP", Feed::Pods),
        (Self::NodeInternal, "internalIP", Feed::Nodes),
        (Self::NodeExternal, "externalIP", Feed::Nodes),
        (Self::PodCidr, "podCIDR", Feed::Nodes),
        (Self::ClusterIp, "clusterIP", Feed::Services),
        (Self::ExternalIp, "externalIP", Feed::Services),
        (Self::LoadBalancer, "loadBalancer", Feed::Services),
        (Self::Claim, "claim", Feed::Ledger),
        (Self::Pool, "pool", Feed::Ledger),
        (Self::Reserved, "reserved", Feed::Ledger),
        (Self::LedgerGap, "ledgerGap", Feed::Ledger),
    ];

    pub fn from_number(number: i64) -> Option<Self> {
        Some(Self::ALL.get(usize::try_from(number).ok()?.checked_sub(1)?)?.0)
    }

    /// Its name in JSON and in tables.
    pub fn as_str(self) -> &'static str {
        Self::ALL[self as usize - 1].1
    }

    pub fn feed(self) -> Feed {
        Self::ALL[self as usize - 1].2
    }

    /// Whether a Pod, Node or Service itself answers to the address.
    pub fn is_own_address(self) -> bool {
        self != Self::PodCidr && self.feed() != Feed::Ledger
    }
}

/// An object that had addresses. `S` is borrowed where millions are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Holder<S = Name> {
    /// The cluster that recorded it.
    pub cluster: S,
    pub kind: S,
    pub namespace: S,
    pub name: S,
    pub uid: S,
    /// A Pod's Node, or a Node's own name.
    pub node: S,
    /// What controls a Pod, as in `Deployment/cart`.
    pub workload: S,
    /// For what is in the ledger.
    pub manager: S,
    /// For a claim.
    pub purpose: S,
}

impl<S> Holder<S> {
    /// Its fields, in their order.
    pub fn fields(&self) -> [&S; 9] {
        let Self { cluster, kind, namespace, name, uid, node, workload, manager, purpose } = self;
        [cluster, kind, namespace, name, uid, node, workload, manager, purpose]
    }

    /// Whether they differ at most in the cluster that recorded them, as when clusters share a ledger.
    pub fn is_same_in_ledger(&self, other: &Self) -> bool
    where
        S: PartialEq,
    {
        self.fields()[1..] == other.fields()[1..]
    }

    pub fn from_fields(fields: [S; 9]) -> Self {
        let [cluster, kind, namespace, name, uid, node, workload, manager, purpose] = fields;
        Self { cluster, kind, namespace, name, uid, node, workload, manager, purpose }
    }
}

/// `Pod web/cart-5d9f`.
impl<S: AsRef<str>> fmt::Display for Holder<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [_, kind, namespace, name, uid, ..] = self.fields().map(AsRef::as_ref);
        let slash = if namespace.is_empty() { "" } else { "/" };
        let name = if name.is_empty() { uid } else { name };
        f.pad(format!("{kind} {namespace}{slash}{name}").trim())
    }
}

/// When an address may have been held, and when it certainly was. What has not happened is [`NEVER`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bounds {
    pub earliest: Time,
    pub since: Time,
    /// From here on the holder was shutting down, so a rival may have had the address already.
    pub leaving: Time,
    /// Before `since`, if it was never certain.
    pub until: Time,
    pub latest: Time,
}

impl Bounds {
    /// Those of something whose times are known.
    pub fn exact(since: Time, until: Time) -> Self {
        Self { earliest: since, since, leaving: until, until, latest: until }
    }

    pub fn is_open(&self) -> bool {
        self.latest == NEVER
    }

    pub fn possible(&self) -> Window {
        Window { from: self.earliest, until: self.latest }
    }

    /// The five times, in their order.
    pub fn times(&self) -> [Time; 5] {
        [self.earliest, self.since, self.leaving, self.until, self.latest]
    }

    pub fn from_times([earliest, since, leaving, until, latest]: [Time; 5]) -> Self {
        Self { earliest, since, leaving, until, latest }
    }
}

/// One holder's time with one address or block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tenure<S = Name> {
    pub bounds: Bounds,
    pub block: Block,
    pub used_as: Use,
    /// A Pod's secondary network, or the ledger's space.
    pub network: S,
    pub holder: Holder<S>,
}

impl<S: AsRef<str>> Tenure<S> {
    pub fn map<'a, T: From<&'a str>>(&'a self) -> Tenure<T> {
        let holder = Holder::from_fields(self.holder.fields().map(|it| it.as_ref().into()));
        let Self { bounds, block, used_as, .. } = *self;
        Tenure { bounds, block, used_as, network: self.network.as_ref().into(), holder }
    }

    /// Tells apart the tenures that have one block and one `earliest`. It is stored, and does not
    /// change when the tenure ends.
    pub fn id(&self) -> u32 {
        let (Holder { cluster, uid, manager, purpose, .. }, mut crc) =
            (&self.holder, flate2::Crc::new());
        for text in [cluster, uid, manager, purpose, &self.network] {
            crc.update(text.as_ref().as_bytes());
            crc.update(&[self.used_as as u8]);
        }
        crc.update(&self.bounds.since.0.to_be_bytes());
        crc.sum()
    }
}
