//! One hypervisor with a Pod on each port, all in network namespaces of their own. It has Open
//! vSwitch's userspace datapath, so it needs no kernel module.

use super::{Ovn, PORTS};
use crate::{Namespace, Output, Process, Program};

/// The Pod `p2` is a client. `p3` and `p4` answer with their names on TCP 8080 and UDP 5353.
pub struct Chassis {
    _processes: Vec<Process>,
    pods: Vec<Namespace>,
    _host: Namespace,
}

impl Ovn {
    /// Starts the hypervisor, and waits until its ports are up.
    pub async fn chassis(&self) -> Chassis {
        let host = Namespace::new().await;
        let (server, database) = self.database("ovs", "openvswitch/vswitch", &[]).await;
        let vsctl = async |arguments: &str| {
            let vsctl = self.program("ovs-vsctl").flag("--db", &database);
            vsctl.args(arguments.split_whitespace()).run().await.success()
        };
        vsctl(&format!(
            "--no-wait init -- set open . external_ids:system-id=lab external_ids:ovn-remote={} \
             external_ids:ovn-encap-type=geneve external_ids:ovn-encap-ip=127.0.0.1 \
             external_ids:ovn-bridge-datapath-type=netdev",
            self.southbound()
        ))
        .await;
        let vswitchd = self.daemon("ovs-vswitchd").args(["--disable-system", &database]);
        let mut processes = vec![server, host.enter(vswitchd).spawn()];
        vsctl("add-br br-int -- set bridge br-int datapath_type=netdev fail_mode=secure").await;
        processes.push(host.enter(self.daemon("ovn-controller").arg(&database)).spawn());

        let mut pods = Vec::new();
        for port in PORTS {
            let pod = host.sibling().await;
            host.cable(&format!("v{port}"), &pod, "eth0").await;
            for arguments in [
                format!("link set eth0 address 02:00:00:00:00:0{port}"),
                format!("address add 10.16.0.{port}/24 dev eth0"),
                format!("address add fd00:16::{port}/64 dev eth0"),
                "route add default via 10.16.0.1".into(),
                "-6 route add default via fd00:16::1".into(),
            ] {
                pod.ip(&arguments).await;
            }
            // The userspace datapath does not fill in checksums that were left to the hardware.
            pod.enter(Program::tool("ethtool").args(["-K", "eth0", "tx", "off"]))
                .run()
                .await
                .success();
            let listeners =
                ["TCP6-LISTEN:8080,ipv6only=0,fork", "UDP6-LISTEN:5353,ipv6only=0,reuseaddr,fork"];
            processes.extend(listeners.map(|listener| {
                let answer = format!("SYSTEM:while read line; do echo p{port}; done");
                pod.enter(Program::tool("socat").args(["-T5", listener, &answer])).spawn()
            }));
            vsctl(&format!(
                "add-port br-int v{port} -- set interface v{port} external_ids:iface-id=p{port}"
            ))
            .await;
            self.nbctl(&format!("wait-until Logical_Switch_Port p{port} up=true")).await;
            pods.push(pod);
        }
        Chassis { _processes: processes, pods, _host: host }
    }
}

impl Chassis {
    /// Sends a line from `p2` to a socat address, such as `TCP:10.96.0.10:80`, and gives the answer.
    pub async fn ask(&self, address: &str) -> Output {
        // An answer is three bytes, and UDP has no other way to say that it has ended.
        let address = format!("{address},connect-timeout=3,readbytes=3");
        let socat = Program::tool("socat").args(["-t3", "STDIO", &address]).stdin("hello\n");
        self.pods[0].enter(socat).run().await
    }
}
