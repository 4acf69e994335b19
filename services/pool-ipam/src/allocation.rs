//! All that pool-ipam keeps of an IPAMAllocation, ours or Kubermatic's.

use cadastre_crds::IPAMAllocationSpec;
use cadastre_ledger::{AddressSet, Block, Family, Name, Range, limits};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Deserialize;

/// Names the tenant that an allocation was made or adopted for, as in `Cluster/abc`. Only an
/// allocation that has it is deleted with its tenant, so that a wrong `--tenants` deletes nothing.
pub const TENANT_ANNOTATION: &str = "cadastre.dev/tenant";

/// Names the manager to whom an allocation is delegated. The ledger follows this, and not the pool.
pub const DELEGATE_ANNOTATION: &str = "cadastre.dev/delegate";

/// An IPAMAllocation.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Slice {
    pub spec: IPAMAllocationSpec,
    /// All of the spec that can be read, whatever its type says.
    pub addresses: AddressSet,
    /// Why the rest cannot be.
    pub unreadable: Option<String>,
    pub owners: Vec<OwnerReference>,
    /// Its [`TENANT_ANNOTATION`].
    pub tenant: Option<String>,
    /// Its [`DELEGATE_ANNOTATION`].
    pub delegate: Option<Name>,
}

impl Slice {
    /// Its addresses. Prefixes that are next to each other stay apart.
    pub fn blocks(&self) -> Vec<Block> {
        let cidrs = self.spec.cidr.iter().chain(&self.spec.additional_cidrs);
        let cidrs: Vec<Block> = cidrs.filter_map(|it| read_range(&it.0).ok()?.as_block()).collect();
        let is_all = cidrs.iter().copied().collect::<AddressSet>() == self.addresses;
        if is_all { cidrs } else { self.addresses.blocks().collect() }
    }

    /// The name of its tenant, if it is marked as belonging to one of this kind.
    pub fn tenant_of_kind(&self, kind: &str) -> Option<&str> {
        let name = self.tenant.as_deref()?.strip_prefix(kind)?.strip_prefix('/')?;
        // It goes into a URL.
        let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
        (plain && name.starts_with(char::is_alphanumeric)).then_some(name)
    }
}

/// Reads an address, CIDR or range as Kubermatic does, which allows host bits. The API server keeps
/// those out of our own kinds.
pub fn read_range(text: &str) -> Result<Range, String> {
    Range::from_kubernetes(text.trim()).map_err(|error| error.to_string())
}

/// From the lowest address to the highest, in each family.
fn spans(addresses: &AddressSet) -> AddressSet {
    let span = |family| {
        let mut runs = addresses.ranges().iter().filter(|run| run.family() == family);
        let lowest = runs.next()?;
        Range::new(lowest.first(), runs.next_back().unwrap_or(lowest).last())
    };
    Family::ALL.into_iter().filter_map(span).collect()
}

#[derive(Deserialize)]
struct Wire {
    metadata: WireMetadata,
    spec: IPAMAllocationSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireMetadata {
    owner_references: Vec<OwnerReference>,
    annotations: WireAnnotations,
}

#[derive(Default, Deserialize)]
struct WireAnnotations {
    #[serde(rename = "cadastre.dev/tenant")]
    tenant: Option<String>,
    #[serde(rename = "cadastre.dev/delegate")]
    delegate: Option<String>,
}

impl From<Wire> for Slice {
    fn from(Wire { metadata, spec }: Wire) -> Self {
        let texts = spec
            .cidr
            .iter()
            .chain(&spec.additional_cidrs)
            .map(|it| &it.0)
            .chain(spec.addresses.iter().map(|it| &it.0));
        let read: Vec<_> = texts.map(|text| read_range(text)).collect();
        let addresses: AddressSet = read.iter().flatten().copied().collect();
        let (addresses, unreadable) = if spec.dc.is_empty() {
            (AddressSet::default(), Some("it names no datacenter".into()))
        } else if addresses.blocks().nth(limits::CLAIM_BLOCKS).is_some() {
            // No claim can hold it, so all between its ends is kept out of use.
            let most = limits::CLAIM_BLOCKS;
            (spans(&addresses), Some(format!("it has more than {most} aligned blocks")))
        } else {
            (addresses, read.into_iter().find_map(Result::err))
        };
        Self {
            addresses,
            unreadable,
            owners: metadata.owner_references,
            tenant: metadata.annotations.tenant,
            delegate: metadata.annotations.delegate.map(Into::into),
            spec,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_no_claim_could_hold_is_unreadable_and_fits_one() {
        let runs: Vec<_> = (1..=30)
            .map(|n| format!("fd00:{n:x}::1-fd00:{n:x}:ffff:ffff:ffff:ffff:ffff:fffe"))
            .collect();
        for (dc, held, why) in [
            ("x", "[fd00:1::1-fd00:1e:ffff:ffff:ffff:ffff:ffff:fffe]", "more than 4096"),
            ("", "[]", "no datacenter"),
        ] {
            let object =
                json!({"metadata": {}, "spec": {"type": "range", "dc": dc, "addresses": runs}});
            let slice: Slice = serde_json::from_value(object).unwrap();
            assert_eq!(format!("{:?}", slice.addresses.ranges()), held);
            assert!(slice.unreadable.unwrap().contains(why));
        }
    }
}
