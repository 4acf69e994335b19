//! Reading a connection URL as libpq does. No error repeats any of it: a password with a stray
//! character in it could end up in any part.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, bail, ensure};
use percent_encoding::percent_decode_str;

/// Each parameter, and the variable that stands in for it.
const PARAMETERS: &[(&str, &str)] = &[
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("application_name", "PGAPPNAME"),
    ("options", "PGOPTIONS"),
];

/// What a URL and the environment say together.
pub struct Parameters {
    values: BTreeMap<&'static str, String>,
    home: Option<PathBuf>,
}

fn decode(text: &str) -> anyhow::Result<String> {
    Ok(percent_decode_str(text).decode_utf8().ok().context("a %-escape is not UTF-8")?.into())
}

fn host_and_port(text: &str) -> (&str, &str) {
    match text.strip_prefix('[').and_then(|it| it.split_once(']')) {
        Some((host, port)) => (host, port.strip_prefix(':').unwrap_or(port)),
        None => text.split_once(':').unwrap_or((text, "")),
    }
}

impl Parameters {
    pub fn parse(url: &str, variable: impl Fn(&str) -> Option<String>) -> anyhow::Result<Self> {
        // A Secret that was made from a file ends in a newline.
        let url = url.trim();
        let rest = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://"));
        let rest = rest.context("it must start with postgres:// or postgresql://")?;
        let (credentials, rest) = rest.split_once('@').unwrap_or(("", rest));
        ensure!(
            !credentials.contains(['/', '?']) && !rest.contains('@'),
            "in a name or a password, write @ as %40, / as %2F and ? as %3F"
        );
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (servers, dbname) = rest.split_once('/').unwrap_or((rest, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
        let (hosts, ports) = (hosts.join(","), ports.join(","));

        let mut given = vec![("user", user), ("password", password), ("dbname", dbname)];
        given.extend([("host", &*hosts), ("port", &*ports)]);
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            given.push(pair.split_once('=').context("a parameter has no value")?);
        }
        let mut values: BTreeMap<_, _> =
            PARAMETERS.iter().filter_map(|(name, it)| Some((*name, variable(it)?))).collect();
        for (name, value) in given {
            let Some((name, _)) = PARAMETERS.iter().find(|(known, _)| *known == name) else {
                let known: Vec<_> = PARAMETERS.iter().map(|(name, _)| *name).collect();
                bail!("it has a parameter that is not one of {}", known.join(", "));
            };
            if !value.is_empty() {
                values.insert(name, decode(value)?);
            }
        }
        values.retain(|_, value| !value.is_empty());
        Ok(Self { values, home: variable("HOME").map(Into::into) })
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str)
    }

    /// The file that the parameter `name` gives, or else the one at `default` in the home folder.
    pub fn file(&self, name: &str, default: &str) -> Option<PathBuf> {
        let at_home = || Some(self.home.as_ref()?.join(default)).filter(|path| path.exists());
        self.get(name).map(Into::into).or_else(at_home)
    }

    /// Each host with its port.
    pub fn servers(&self) -> anyhow::Result<Vec<(String, u16)>> {
        let hosts: Vec<_> = self.get("host").unwrap_or_default().split(',').collect();
        ensure!(hosts.iter().all(|host| !host.is_empty()), "it names no host");
        let port = |text: &str| if text.is_empty() { Some(5432) } else { text.parse().ok() };
        let ports = self.get("port").unwrap_or_default().split(',').map(port);
        let ports: Vec<u16> = ports.collect::<Option<_>>().context("a port is not a number")?;
        ensure!([1, hosts.len()].contains(&ports.len()), "give one port, or one for each host");
        Ok(hosts.into_iter().map(Into::into).zip(ports.into_iter().cycle()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> anyhow::Result<Parameters> {
        Parameters::parse(url, |name| (name == "PGPASSWORD").then(|| "from-variable".into()))
    }

    #[test]
    fn a_url_has_several_hosts_and_escapes_and_overrides_the_variables() {
        let url = "postgresql://me%40home:p%2Fw:+@a,[::1]:6432,%2Frun:1/db?sslmode=require\n";
        let parsed = parse(url).unwrap();
        let servers = [("a", 5432), ("::1", 6432), ("/run", 1)].map(|(a, b)| (a.to_owned(), b));
        assert_eq!(parsed.servers().unwrap(), servers);
        let values = ["user", "password", "dbname", "sslmode"].map(|it| parsed.get(it).unwrap());
        assert_eq!(values, ["me@home", "p/w:+", "db", "require"]);

        let parsed = parse("postgres:///db?host=a,b&port=7").unwrap();
        assert_eq!(parsed.servers().unwrap(), [("a".to_owned(), 7), ("b".to_owned(), 7)]);
        assert_eq!(parsed.get("password"), Some("from-variable"));
    }

    #[test]
    fn no_error_repeats_a_part_of_the_password() {
        for url in [
            "postgres://me:hush@hush@db/x",
            "postgres://me:1/hush@db/x",
            "postgres://me:1?hush=hush@db/x",
            "postgres://me:hush/x",
            "postgres://db/x?password=a&hush=b",
            "postgres://db/x?password=a&hush",
            "host=db password=hush",
        ] {
            let error = parse(url).and_then(|it| it.servers()).unwrap_err();
            assert!(!format!("{error:?}").contains("hush"), "{url}");
        }
    }
}
