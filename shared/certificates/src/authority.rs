//! Making certificates, and judging those that exist.

use std::time::Duration;

use anyhow::{Context, ensure};
use cadastre_api::{HISTORY_SERVER_NAME, SERVER_NAME};
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, CertificateSigningRequestParams, DistinguishedName,
    DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose, PublicKeyData,
};
use x509_parser::{certificate::X509Certificate, pem::parse_x509_pem, x509::AttributeTypeAndValue};

use crate::{CLUSTERS, Membership};

const HISTORY: &str = "ip-history";
const AUTHORITY_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
/// A certificate is valid from this long ago, for Nodes whose clocks are behind.
const BACKDATE: Duration = Duration::from_secs(3600);

/// The content of a TLS Secret, as PEM.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Credentials {
    /// `ca.crt`.
    pub ca: String,
    /// `tls.crt`.
    pub certificate: String,
    /// `tls.key`.
    pub key: String,
}

/// Whom a certificate names. The allocator reads a client's role from its group.
pub struct Subject {
    /// Its common name.
    pub name: String,
    group: Option<&'static str>,
    /// The name that it serves under.
    server: Option<&'static str>,
}

impl Subject {
    /// The server.
    pub fn allocator() -> Self {
        Self { name: "allocator".into(), group: None, server: Some(SERVER_NAME) }
    }

    /// ip-history, which serves, and reads the ledger.
    pub fn history() -> Self {
        Self { server: Some(HISTORY_SERVER_NAME), ..Self::client(HISTORY, "cadastre:readers") }
    }

    /// A client.
    pub fn client(name: &str, group: &'static str) -> Self {
        Self { name: name.into(), group: Some(group), server: None }
    }
}

fn params(name: &str, now: Timestamp, lifetime: Duration) -> CertificateParams {
    let now = rcgen::date_time_ymd(1970, 1, 1) + now.as_duration().unsigned_abs();
    let mut params = CertificateParams::default();
    (params.not_before, params.not_after) = (now - BACKDATE, now + lifetime);
    params.serial_number = Some((rand::random::<u64>() >> 1).into());
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn serve_as(params: &mut CertificateParams, name: &str) -> anyhow::Result<()> {
    params.subject_alt_names.push(rcgen::SanType::DnsName(name.try_into()?));
    params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
    Ok(())
}

fn inspect<T>(
    pem: &str,
    look: impl FnOnce(&X509Certificate) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let (_, pem) = parse_x509_pem(pem.as_bytes()).ok().context("it holds no certificate")?;
    look(&pem.parse_x509().context("its certificate is damaged")?)
}

fn first<'a>(mut names: impl Iterator<Item = &'a AttributeTypeAndValue<'a>>) -> Option<&'a str> {
    names.next()?.as_str().ok()
}

impl Credentials {
    /// When the certificate expires, in Unix seconds.
    pub fn expiry(&self) -> anyhow::Result<i64> {
        inspect(&self.certificate, |it| Ok(it.validity().not_after.timestamp()))
    }

    /// When the first authority in `ca` expires, in Unix seconds.
    pub fn authority_expiry(&self) -> anyhow::Result<i64> {
        inspect(&self.ca, |it| Ok(it.validity().not_after.timestamp()))
    }

    /// The scope of a cluster's certificate. Fails, with the reason, if this is not a usable one.
    pub fn membership(&self) -> anyhow::Result<Membership> {
        let membership = inspect(&self.certificate, |it| {
            Membership::of(it).context("its certificate is not one that a hub gave a cluster")
        })?;
        self.key_pair()?;
        self.authority_expiry().context("its ca.crt is not usable")?;
        Ok(membership)
    }

    /// Whether less than a third is left of the life that the certificate was given.
    pub fn is_near_expiry(&self, now: Timestamp) -> bool {
        let validity = inspect(&self.certificate, |it| {
            Ok(it.validity().not_after.timestamp() - it.validity().not_before.timestamp())
        });
        let validity = Duration::from_secs(validity.unwrap_or_default().max(0).unsigned_abs());
        self.is_due(now, validity.saturating_sub(BACKDATE))
    }

    fn is_due(&self, now: Timestamp, lifetime: Duration) -> bool {
        self.expiry().is_ok_and(|at| at - now.as_second() < (lifetime / 3).as_secs() as i64)
    }

    fn key_pair(&self) -> anyhow::Result<KeyPair> {
        let key = KeyPair::from_pem(&self.key).context("it holds no usable key")?;
        inspect(&self.certificate, |certificate| {
            let matches = certificate.public_key().raw == key.subject_public_key_info();
            ensure!(matches, "its key is not its certificate's");
            Ok(key)
        })
    }
}

/// A certificate authority.
pub struct Authority {
    certificate: String,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    /// How much longer it lasts. What it signs must be renewed before then, or could not be at all.
    pub fn remaining(&self, now: Timestamp) -> Duration {
        let expiry = inspect(&self.certificate, |it| Ok(it.validity().not_after.timestamp()));
        Duration::from_secs((expiry.unwrap_or_default() - now.as_second()).max(0).unsigned_abs())
    }

    /// What the authority's Secret should hold instead of `current`, if anything. A renewal keeps the
    /// key and the name, so that old and new certificates trust each other while they spread.
    pub fn replacement(
        current: &Credentials,
        now: Timestamp,
    ) -> anyhow::Result<Option<Credentials>> {
        let key = match current.key_pair() {
            Ok(_) if !current.is_due(now, AUTHORITY_LIFETIME) => return Ok(None),
            Ok(key) => key,
            Err(_) => KeyPair::generate()?,
        };
        let mut params = params("Cadastre", now, AUTHORITY_LIFETIME);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let certificate = params.self_signed(&key)?.pem();
        Ok(Some(Credentials { ca: certificate.clone(), certificate, key: key.serialize_pem() }))
    }

    /// The one whose certificate and key these are.
    pub fn load(credentials: &Credentials) -> anyhow::Result<Self> {
        let certificate = credentials.certificate.clone();
        ensure!(inspect(&certificate, |it| Ok(it.is_ca()))?, "its certificate is not a CA's");
        let issuer = Issuer::from_ca_cert_pem(&certificate, credentials.key_pair()?)?;
        Ok(Self { certificate, issuer })
    }

    /// Fails, with the reason, if `current` should be issued again.
    pub fn check(
        &self,
        current: &Credentials,
        subject: &Subject,
        now: Timestamp,
        lifetime: Duration,
    ) -> anyhow::Result<()> {
        inspect(&current.certificate, |certificate| {
            let named = certificate.subject();
            let named = (first(named.iter_common_name()), first(named.iter_organization()));
            ensure!(named == (Some(&subject.name), subject.group), "it names someone else");
            inspect(
                &self.certificate,
                |ca| Ok(certificate.verify_signature(Some(ca.public_key()))?),
            )
            .context("another authority signed it")
        })?;
        current.key_pair()?;
        ensure!(current.ca == self.certificate, "the authority has changed");
        ensure!(!current.is_due(now, lifetime), "it is near its expiry");
        Ok(())
    }

    /// A certificate with a new key.
    pub fn issue(
        &self,
        subject: &Subject,
        now: Timestamp,
        lifetime: Duration,
    ) -> anyhow::Result<Credentials> {
        let mut params = params(&subject.name, now, lifetime);
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        if let Some(group) = subject.group {
            params.distinguished_name.push(DnType::OrganizationName, group);
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        }
        subject.server.map(|name| serve_as(&mut params, name)).transpose()?;
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &self.issuer)?.pem();
        Ok(Credentials { ca: self.certificate.clone(), certificate, key: key.serialize_pem() })
    }

    /// A cluster's certificate for the key in a signing request, followed by the authority's own, which
    /// may be an intermediate. Nothing else that the request asks for is heeded.
    pub fn certify(
        &self,
        signing_request: &str,
        membership: &Membership,
        now: Timestamp,
        lifetime: Duration,
    ) -> anyhow::Result<String> {
        let request = CertificateSigningRequestParams::from_pem(signing_request)
            .context("the signing request is not a signed PKCS #10 request in PEM")?;
        let mut params = params(&membership.common_name(), now, lifetime);
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        params.distinguished_name.push(DnType::OrganizationName, CLUSTERS);
        params.subject_alt_names = vec![rcgen::SanType::URI(membership.uri().try_into()?)];
        if membership.service.as_deref() == Some(HISTORY) {
            serve_as(&mut params, HISTORY_SERVER_NAME)?;
        }
        Ok(params.signed_by(&request.public_key, &self.issuer)?.pem() + &self.certificate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 3600);
    const LIFETIME: Duration = Duration::from_secs(90 * 24 * 3600);

    fn day(number: u32) -> Timestamp {
        Timestamp::constant(1_800_000_000, 0) + DAY * number
    }

    fn new_authority() -> Credentials {
        Authority::replacement(&Credentials::default(), day(0)).unwrap().unwrap()
    }

    #[test]
    fn a_certificate_is_issued_again_only_for_a_reason() {
        let [ours, other] = [(); 2].map(|()| Authority::load(&new_authority()).unwrap());
        let subject = Subject::client("k/node-ipam", "cadastre:managers");
        let issue = |by: &Authority, to: &Subject| by.issue(to, day(0), LIFETIME).unwrap();
        let good = issue(&ours, &subject);
        for (current, today, reason) in [
            (good.clone(), 0, None),
            (good.clone(), 59, None),
            (good.clone(), 61, Some("near its expiry")),
            (good.clone(), 400, Some("near its expiry")),
            (Credentials::default(), 0, Some("no certificate")),
            (Credentials { key: issue(&ours, &subject).key, ..good.clone() }, 0, Some("its key")),
            (Credentials { ca: String::new(), ..good.clone() }, 0, Some("has changed")),
            (issue(&other, &subject), 0, Some("another authority")),
            (issue(&ours, &Subject::client("k/x", "cadastre:managers")), 0, Some("someone else")),
            (issue(&ours, &Subject::client("k/node-ipam", "x")), 0, Some("someone else")),
        ] {
            match (ours.check(&current, &subject, day(today), LIFETIME), reason) {
                (Ok(()), None) => {}
                (Err(found), Some(reason)) if found.to_string().contains(reason) => {}
                (found, _) => panic!("on day {today}, expected {reason:?} but found {found:?}"),
            }
        }
    }

    #[test]
    fn a_clusters_certificate_carries_its_scope_and_knows_when_it_is_due() {
        let authority = Authority::load(&new_authority()).unwrap();
        let all = Membership::new("shop", &["oslo", "b.2", "oslo"], day(0).into()).unwrap();
        assert_eq!(all.spaces, ["oslo", "b.2"]);
        for membership in [all.for_service("node-ipam").unwrap(), all] {
            let request = crate::SigningRequest::generate().unwrap();
            let certificate = authority.certify(&request.pem, &membership, day(0), LIFETIME);
            let issued = request.answered(cadastre_api::v1::IssuedCertificate {
                certificate: certificate.unwrap(),
                authorities: authority.certificate.clone(),
            });
            assert_eq!(issued.membership().unwrap(), membership);
            assert_eq!([59, 61].map(|it| issued.is_near_expiry(day(it))), [false, true]);
            assert_eq!(membership.for_service("lb-sync").is_ok(), membership.service.is_none());
            assert!(authority.certify("nonsense", &membership, day(0), LIFETIME).is_err());
        }
        for (name, space) in [("a/b", "x"), ("", "x"), ("a", "*"), ("a", "cluster.b"), ("a", "x,y")]
        {
            assert!(Membership::new(name, &[space], day(0).into()).is_err(), "{name} in {space}");
        }
    }

    #[test]
    fn a_renewed_authority_keeps_its_key() {
        let old = new_authority();
        assert_eq!(Authority::replacement(&old, day(6 * 365)).unwrap(), None);
        let new = Authority::replacement(&old, day(7 * 365)).unwrap().unwrap();
        assert_eq!(new.key, old.key);
        assert!(new.expiry().unwrap() > old.expiry().unwrap());
        assert_eq!(Authority::replacement(&new, day(7 * 365)).unwrap(), None);
    }
}
