//! The flags with which a cluster's control plane was given its ranges.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::object::{Program, Settings};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Container<'a> {
    name: &'a str,
    command: Vec<&'a str>,
    args: Vec<&'a str>,
}

/// The program that a Pod runs, if it is one of ours or of this cluster's control plane. Outside
/// `kube-system`, a control plane belongs to a hosted cluster.
pub fn of_pod(namespace: &str, containers: &[Container<'_>]) -> Option<(Program, Settings)> {
    containers.iter().find_map(|container| {
        let file = container.command.first().and_then(|path| path.rsplit('/').next());
        let runs = |program: &Program| {
            (container.name == program.name() || file == Some(program.name()))
                && (namespace == "kube-system" || *program == Program::NodeIpam)
        };
        let program = Program::ALL.into_iter().find(runs)?;
        // Some installers start the program from a shell, with all of its flags in one word.
        let words = container.command.iter().chain(&container.args);
        let words: Vec<&str> = words
            .flat_map(|word| match word.starts_with("--") {
                true => vec![*word],
                false => word.split_whitespace().collect(),
            })
            .collect();
        Some((program, flags(&words)))
    })
}

fn flags(words: &[&str]) -> Settings {
    let flag = |(at, word): (usize, &&str)| {
        let flag = word.strip_prefix("--")?;
        let next = words.get(at + 1).filter(|next| !next.starts_with('-'));
        let (name, value) = flag.split_once('=').unwrap_or((flag, next.unwrap_or(&"true")));
        Some((name.into(), value.trim_matches(['"', '\'']).into()))
    };
    words.iter().enumerate().filter_map(flag).collect()
}

/// The flags that kubeadm gives kube-controller-manager for a `ClusterConfiguration`.
pub fn of_kubeadm(configuration: &str) -> Result<Settings> {
    let configuration: Value = serde_saphyr::from_str(configuration)?;
    let networking = &configuration["networking"];
    let mut pairs = vec![
        ("cluster-cidr", &networking["podSubnet"]),
        ("service-cluster-ip-range", &networking["serviceSubnet"]),
    ];
    match &configuration["controllerManager"]["extraArgs"] {
        // A map up to v1beta3, and a list from v1beta4.
        Value::Object(args) => pairs.extend(args.iter().map(|(name, value)| (&**name, value))),
        Value::Array(args) => {
            pairs.extend(args.iter().filter_map(|arg| Some((arg["name"].as_str()?, &arg["value"]))))
        }
        _ => {}
    }
    let pairs = pairs.into_iter().filter_map(|(name, value)| Some((name, value.as_str()?)));
    Ok(pairs.map(|(name, value)| (name.into(), value.into())).collect())
}
