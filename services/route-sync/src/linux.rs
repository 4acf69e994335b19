//! The kernel's main routing table, over netlink.

use std::{io::ErrorKind, net::IpAddr, sync::Arc, time::Duration};

use anyhow::{Context as _, bail};
use cadastre_controller::Context;
use cadastre_ledger::{Block, Family};
use futures::{StreamExt, TryStreamExt};
use rtnetlink::{
    Handle, MulticastGroup,
    packet_core::NetlinkPayload,
    packet_route::{
        AddressFamily, RouteNetlinkMessage,
        route::{RouteAddress, RouteAttribute, RouteHeader, RouteMessage, RouteType},
    },
};

use crate::{
    plan::{Entry, Route, Step, Table},
    provider::{Provider, Timing, Written},
    wake::Wake,
};

/// Marks our routes. Linux, FRR, BIRD and Calico all leave this number unused.
const PROTOCOL: u8 = 202;
/// The kernel's answer to a process that may not change routes.
const EPERM: i32 = 1;
/// Its answer to removing a route that is not there.
const ESRCH: i32 = 3;

pub struct Kernel(Handle);

impl Kernel {
    /// Opens netlink for as long as this replica leads, and pokes `wake` when routes change.
    pub fn open(context: &Context, wake: Arc<Wake>) -> anyhow::Result<Self> {
        let (requests, handle, _) = rtnetlink::new_connection().context("cannot open netlink")?;
        // A socket of their own, so that a flood of notices cannot crowd out an answer.
        let groups = [MulticastGroup::Ipv4Route, MulticastGroup::Ipv6Route];
        let (listener, idle, notices) =
            rtnetlink::new_multicast_connection(&groups).context("cannot listen to netlink")?;
        let listen = notices.for_each(move |(notice, _)| {
            if matters(&notice.payload) {
                wake.poke();
            }
            std::future::ready(())
        });
        context.spawn("netlink", async move {
            let _idle = idle;
            tokio::select! { () = requests => {}, () = listener => {}, () = listen => {} }
            bail!("the socket closed")
        });
        Ok(Self(handle))
    }

    async fn apply(&self, read: &[RouteMessage], step: &Step) -> Result<(), rtnetlink::Error> {
        let routes = self.0.route();
        match step {
            Step::Add(route) => routes.add(message(route, None)).execute().await,
            Step::Replace(old, route) => {
                routes.add(message(route, Some(&read[old.at]))).replace().execute().await
            }
            // The kernel matches the protocol and the next hop too, so it removes only what was read.
            Step::Remove(old) => {
                let mut only = read[old.at].clone();
                only.header.flags = Default::default();
                only.attributes.retain(|it| {
                    use RouteAttribute::{Destination, Gateway, Priority};
                    matches!(it, Destination(_) | Gateway(_) | Priority(_))
                });
                routes.del(only).execute().await
            }
        }
    }
}

impl Provider for Kernel {
    type Snapshot = Vec<RouteMessage>;

    fn timing(&self) -> Timing {
        Timing { debounce: Duration::from_millis(10), settle: Duration::ZERO }
    }

    async fn read(&mut self) -> anyhow::Result<Vec<RouteMessage>> {
        // No family means all, whichever this kernel has.
        let dump = self.0.route().get(RouteMessage::default()).execute();
        let main = dump.try_filter(|route| std::future::ready(prefix_of(route).is_some()));
        main.try_collect().await.context("cannot read the kernel's routes")
    }

    fn table<'a>(&self, read: &Vec<RouteMessage>, _: impl Iterator<Item = &'a str>) -> Table {
        let entries = read.iter().enumerate().filter_map(|(at, route)| {
            let (prefix, protocol) = (prefix_of(route)?, u8::from(route.header.protocol));
            let hop = route.attributes.iter().find_map(|attribute| match attribute {
                RouteAttribute::Gateway(address) => ip(address),
                _ => None,
            });
            let via = hop.map(|hop| format!(" via {hop}")).unwrap_or_default();
            let label = format!("{prefix}{via} proto {protocol}");
            Some(Entry {
                at,
                label,
                prefix,
                hop,
                marked: protocol == PROTOCOL,
                node: None,
                confirmed: true,
            })
        });
        Table { entries: entries.collect(), size: read.len(), limit: None }
    }

    async fn write(&mut self, read: Vec<RouteMessage>, steps: &[Step]) -> anyhow::Result<Written> {
        let mut written = Written::default();
        for step in steps {
            let error = match self.apply(&read, step).await {
                Ok(()) => {
                    written.done.push(step.clone());
                    written.again = Some(Duration::ZERO);
                    continue;
                }
                Err(rtnetlink::Error::NetlinkError(refusal)) => refusal.to_io(),
                Err(error) => return Err(error).context("cannot write to netlink"),
            };
            let why = match error.kind() {
                _ if error.raw_os_error() == Some(EPERM) => {
                    bail!(
                        "cannot change the kernel's routes: {error}; route-sync needs CAP_NET_ADMIN"
                    )
                }
                ErrorKind::NetworkUnreachable | ErrorKind::HostUnreachable => {
                    "the next hop is not on-link; all Nodes must share one L2 segment".into()
                }
                // Someone else was quicker, and the notice of it brings another pass.
                ErrorKind::AlreadyExists => continue,
                _ if error.raw_os_error() == Some(ESRCH) => continue,
                _ => error.to_string(),
            };
            written.refused.push((step.clone(), why));
        }
        Ok(written)
    }
}

/// Whether a notice could mean that a route of ours has gone, or can now be added. Each pod that
/// starts brings a host route and a link-local one, which do not.
fn matters(notice: &NetlinkPayload<RouteNetlinkMessage>) -> bool {
    use RouteNetlinkMessage::{DelRoute, NewRoute};
    let NetlinkPayload::InnerMessage(NewRoute(route) | DelRoute(route)) = notice else {
        // Notices were lost.
        return true;
    };
    prefix_of(route).is_some_and(|prefix| {
        let link_local = matches!(prefix.first(), IpAddr::V6(it) if it.is_unicast_link_local());
        u8::from(route.header.protocol) == PROTOCOL || !(prefix.is_address() || link_local)
    })
}

/// The destination of an IP route in the main table.
fn prefix_of(route: &RouteMessage) -> Option<Block> {
    let family = match route.header.address_family {
        AddressFamily::Inet => Family::V4,
        AddressFamily::Inet6 => Family::V6,
        _ => return None,
    };
    let destination = route.attributes.iter().find_map(|attribute| match attribute {
        RouteAttribute::Destination(address) => ip(address),
        _ => None,
    });
    let first = destination.unwrap_or(Block::all(family).first());
    Block::containing(first, route.header.destination_prefix_length)
        .filter(|_| route.header.table == RouteHeader::RT_TABLE_MAIN)
}

fn ip(address: &RouteAddress) -> Option<IpAddr> {
    match address {
        RouteAddress::Inet(address) => Some((*address).into()),
        RouteAddress::Inet6(address) => Some((*address).into()),
        _ => None,
    }
}

/// The kernel replaces the route that has the same prefix and metric, so `old` lends its metric.
fn message(route: &Route, old: Option<&RouteMessage>) -> RouteMessage {
    let mut message = RouteMessage::default();
    message.header.address_family = match route.prefix.family() {
        Family::V4 => AddressFamily::Inet,
        Family::V6 => AddressFamily::Inet6,
    };
    message.header.destination_prefix_length = route.prefix.prefix_len();
    message.header.table = RouteHeader::RT_TABLE_MAIN;
    message.header.protocol = PROTOCOL.into();
    message.header.kind = RouteType::Unicast;
    message.attributes = vec![
        RouteAttribute::Destination(route.prefix.first().into()),
        RouteAttribute::Gateway(route.hop.into()),
    ];
    let inherited = old.into_iter().flat_map(|old| &old.attributes);
    message
        .attributes
        .extend(inherited.filter(|it| matches!(it, RouteAttribute::Priority(_))).cloned());
    message
}
