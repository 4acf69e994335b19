//! Server addresses, as ovsdb(7) spells them.

use std::{fmt, path::PathBuf, str::FromStr};

/// The port that ovsdb(7) assumes. OVN's northbound database usually has 6641.
const DEFAULT_PORT: u16 = 6640;

/// Where one server listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remote {
    /// `unix:PATH`.
    Unix(PathBuf),
    /// `tcp:HOST:PORT`.
    Tcp(String, u16),
    /// `ssl:HOST:PORT`.
    Ssl(String, u16),
}

/// The servers of one database: addresses separated by commas, and perhaps `cid:UUID`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remotes {
    /// At least one.
    pub servers: Vec<Remote>,
    /// The Raft cluster that they must belong to.
    pub cluster_id: Option<String>,
}

fn host_and_port(text: &str) -> Result<(String, u16), &'static str> {
    let (host, port) = match text.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']').ok_or("lacks a closing bracket")?,
        None if text.matches(':').count() > 1 => {
            return Err("needs brackets round an IPv6 address");
        }
        None => text.split_at(text.find(':').unwrap_or(text.len())),
    };
    if host.is_empty() || host.contains(char::is_whitespace) {
        return Err("lacks a host");
    }
    let port = match port {
        "" => Some(DEFAULT_PORT),
        _ => port.strip_prefix(':').and_then(|port| port.parse().ok()).filter(|port| *port != 0),
    };
    Ok((host.into(), port.ok_or("needs a port from 1 to 65535")?))
}

impl FromStr for Remote {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once(':') {
            Some(("unix", path)) if !path.is_empty() => Ok(Self::Unix(path.into())),
            Some(("tcp", rest)) => host_and_port(rest).map(|(host, port)| Self::Tcp(host, port)),
            Some(("ssl", rest)) => host_and_port(rest).map(|(host, port)| Self::Ssl(host, port)),
            _ => Err("is none of unix:PATH, tcp:HOST:PORT and ssl:HOST:PORT"),
        }
        .map_err(|problem| format!("{text:?} {problem}"))
    }
}

impl FromStr for Remotes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut remotes = Self { servers: Vec::new(), cluster_id: None };
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            match item.strip_prefix("cid:") {
                Some(id) => remotes.cluster_id = Some(id.to_ascii_lowercase()),
                None => remotes.servers.push(item.parse()?),
            }
        }
        if remotes.servers.is_empty() {
            return Err("give at least one address, such as tcp:192.0.2.1:6641".into());
        }
        Ok(remotes)
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, host, port) = match self {
            Self::Unix(path) => return write!(f, "unix:{}", path.display()),
            Self::Tcp(host, port) => ("tcp", host, port),
            Self::Ssl(host, port) => ("ssl", host, port),
        };
        if host.contains(':') {
            write!(f, "{scheme}:[{host}]:{port}")
        } else {
            write!(f, "{scheme}:{host}:{port}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_documented_form_is_read() {
        let text =
            "unix:/run/nb.sock, tcp:[10.0.0.1]:6641 ,ssl:[fd00::1]:6641,tcp:ovn-nb,cid:AB\r\n";
        let remotes: Remotes = text.parse().unwrap();
        assert_eq!(
            Vec::from_iter(remotes.servers.iter().map(Remote::to_string)),
            ["unix:/run/nb.sock", "tcp:10.0.0.1:6641", "ssl:[fd00::1]:6641", "tcp:ovn-nb:6640"]
        );
        assert_eq!(remotes.cluster_id.as_deref(), Some("ab"));
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, problem) in [
            (" ,", "at least one"),
            ("10.0.0.1:6641", "is none of"),
            ("ptcp:6641", "is none of"),
            ("unix:", "is none of"),
            ("tcp:fd00::1:6641", "brackets"),
            ("tcp:[fd00::1:6641", "closing bracket"),
            ("tcp::6641", "lacks a host"),
            ("tcp:a:66410", "needs a port"),
            ("tcp:[a]6641", "needs a port"),
        ] {
            assert!(text.parse::<Remotes>().unwrap_err().contains(problem), "{text}");
        }
    }
}
