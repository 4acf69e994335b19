//! What a cluster's certificate says. It is all in the certificate, so that it outlasts the ledger.

use anyhow::ensure;
use cadastre_ledger::{Name, Time};
use x509_parser::{certificate::X509Certificate, extensions::GeneralName};

/// The organisation of a cluster's certificates. An allocator that knows no scopes gives it no role.
pub const CLUSTERS: &str = "cadastre:clusters";

const URI: &str = "cadastre:cluster?";
const OWN_SPACE: &str = "cluster.";
const SPACES: usize = 32;
/// What controllers and the chart take as a name.
const NAME_BYTES: usize = 63;

/// The scope of a cluster's certificate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Membership {
    /// The cluster's name.
    pub cluster: Name,
    /// The one service that it is for, or else all.
    pub service: Option<Name>,
    /// The spaces that the cluster shares with others.
    pub spaces: Vec<Name>,
    /// The space that is the cluster's alone.
    pub own_space: Name,
    /// When the cluster was added. A renewal keeps it.
    pub added: Time,
}

fn check_name(what: &str, name: &str, longest: usize) -> anyhow::Result<()> {
    let plain = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'));
    ensure!(
        plain && (1..=longest).contains(&name.len()),
        "{what} {name:?} must be 1 to {longest} letters, digits, dashes, underscores and dots"
    );
    Ok(())
}

impl Membership {
    /// For all the services of a cluster.
    pub fn new(cluster: &str, spaces: &[impl AsRef<str>], added: Time) -> anyhow::Result<Self> {
        check_name("the cluster's name", cluster, NAME_BYTES - OWN_SPACE.len())?;
        ensure!((1..=SPACES).contains(&spaces.len()), "a cluster needs 1 to {SPACES} spaces");
        let mut shared = Vec::<Name>::new();
        for space in spaces.iter().map(AsRef::as_ref) {
            check_name("the space", space, NAME_BYTES)?;
            ensure!(
                !space.starts_with(OWN_SPACE),
                "the space {space} cannot be shared: those named {OWN_SPACE}… are one cluster's own"
            );
            if !shared.iter().any(|it| it == space) {
                shared.push(space.into());
            }
        }
        let own_space = format!("{OWN_SPACE}{cluster}").into();
        Ok(Self { cluster: cluster.into(), service: None, spaces: shared, own_space, added })
    }

    /// The same for one service, unless this is for another.
    pub fn for_service(&self, service: &str) -> anyhow::Result<Self> {
        check_name("the service", service, NAME_BYTES)?;
        ensure!(
            self.service.as_ref().is_none_or(|own| own == service),
            "the certificate of {} cannot ask for that of another service",
            self.common_name()
        );
        Ok(Self { service: Some(service.into()), ..self.clone() })
    }

    /// The manager that it is for, or else the cluster.
    pub fn common_name(&self) -> String {
        match &self.service {
            Some(service) => format!("{}/{service}", self.cluster),
            None => self.cluster.to_string(),
        }
    }

    /// As a subject alternative name. No name holds a character that would need escaping.
    pub(crate) fn uri(&self) -> String {
        let Self { cluster, service, spaces, own_space, added } = self;
        let (service, spaces) = (service.as_deref().unwrap_or_default(), spaces.join(","));
        format!(
            "{URI}name={cluster}&service={service}&spaces={spaces}&own={own_space}&added={}",
            added.0
        )
    }

    /// That of a certificate, if it has one.
    pub fn of(certificate: &X509Certificate) -> Option<Self> {
        let names = &certificate.subject_alternative_name().ok()??.value.general_names;
        let query = names.iter().find_map(|name| match name {
            GeneralName::URI(uri) => uri.strip_prefix(URI),
            _ => None,
        })?;
        let field = |key| query.split('&').find_map(|it| it.strip_prefix(key)?.strip_prefix('='));
        let (spaces, added) = (Vec::from_iter(field("spaces")?.split(',')), field("added")?);
        let all = Self::new(field("name")?, &spaces, Time(added.parse().ok()?)).ok()?;
        let all = Some(all).filter(|it| field("own") == Some(&it.own_space))?;
        match field("service")? {
            "" => Some(all),
            service => all.for_service(service).ok(),
        }
    }
}
