//! Reading OVN back, with its own tools and not with our client.

use std::net::SocketAddr;

use serde_json::Value;

use super::{Ovn, SWITCH};
use crate::{eventually, eventually_eq};

/// The elements of a set or the pairs of a map. A set of one is written bare.
fn items(value: &Value) -> Vec<&Value> {
    match value[1].as_array() {
        Some(items) => items.iter().collect(),
        None => vec![value],
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Ovn {
    /// Every VIP, sorted, as `row@switch+switch vip=backends`.
    pub async fn vips(&self) -> Vec<String> {
        let list = "--format=json -- --columns=_uuid,name,vips list Load_Balancer \
                    -- --columns=name,load_balancer list Logical_Switch";
        let printed = eventually("the northbound database to answer", async || {
            let output = self.nbctl_program().args(list.split_whitespace()).run().await;
            anyhow::ensure!(output.code == Some(0), output.stderr);
            Ok(output.stdout)
        });
        let printed = printed.await;
        let mut tables = serde_json::Deserializer::from_str(&printed).into_iter::<Value>();
        let [rows, switches] = [(); 2].map(|()| {
            let table = tables.next().expect("two tables").expect("JSON");
            table["data"].as_array().expect("rows").clone()
        });
        let mut lines = Vec::new();
        for row in &rows {
            let attached = switches.iter().filter(|switch| items(&switch[1]).contains(&&row[0]));
            let mut attached: Vec<&str> = attached.map(|switch| text(&switch[0])).collect();
            attached.sort_unstable();
            let place = format!("{}@{}", text(&row[1]), attached.join("+"));
            let vips = items(&row[2]).into_iter();
            lines.extend(vips.map(|vip| format!("{place} {}={}", text(&vip[0]), text(&vip[1]))));
        }
        lines.sort();
        lines
    }

    /// Waits until those of [`Ovn::vips`] that contain `text` are exactly `expected`.
    pub async fn wait_for_vips(&self, text: &str, expected: &[&str]) {
        eventually_eq(&format!("the VIPs with {text:?}"), expected, async || {
            self.vips().await.into_iter().filter(|line| line.contains(text)).collect::<Vec<_>>()
        })
        .await;
    }

    /// The backends that ovn-trace shows for a new connection from the port `p2` to `vip`, if any.
    pub async fn trace(&self, protocol: &str, vip: &str) -> Option<String> {
        let vip: SocketAddr = vip.parse().expect("an address and port");
        let (ip, source) = if vip.is_ipv4() { ("ip4", "10.16.0.2") } else { ("ip6", "fd00:16::2") };
        let packet = format!(
            "inport==\"p2\" && eth.src==02:00:00:00:00:02 && eth.dst==02:00:00:00:00:01 && ip.ttl==64 \
             && {ip}.src=={source} && {ip}.dst=={} && {protocol}.dst=={}",
            vip.ip(),
            vip.port()
        );
        self.sync().await;
        let trace = self.program("ovn-trace").flag("--db", self.southbound());
        let trace = trace.args(["--ct=new", SWITCH, &packet]).run().await.success();
        let (_, backends) = trace.split_once("backends=")?;
        backends.split([')', ';']).next().map(String::from)
    }
}
