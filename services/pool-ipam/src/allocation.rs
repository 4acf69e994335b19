//! All that pool-ipam keeps of an IPAMAllocation, ours or Kubermatic's.

use cadastre_controller::Object;
use cadastre_crds::IPAMAllocationSpec;
use cadastre_ledger::{AddressSet, Block, Range};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Deserialize;

/// Names the tenant that an allocation was made or adopted for, as in `Cluster/abc`. Only an
/// allocation that has it is deleted with its tenant, so that a wrong `--tenants` deletes nothing.
pub const TENANT_ANNOTATION: &str = "cadastre.dev/tenant";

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
}

impl Slice {
    /// The name of its tenant, if it is marked as belonging to one of this kind.
    pub fn tenant_of_kind(&self, kind: &str) -> Option<&str> {
        let name = self.tenant.as_deref()?.strip_prefix(kind)?.strip_prefix('/')?;
        // It goes into a URL.
        let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte));
        (plain && name.starts_with(char::is_alphanumeric)).then_some(name)
    }
}

/// The blocks that an allocation is known to carry.
pub fn blocks_of(allocation: &Object<Slice>) -> Vec<Block> {
    allocation.body.iter().flat_map(|slice| slice.addresses.blocks()).collect()
}

/// Reads an address, CIDR or range as Kubermatic does, which allows host bits. The API server keeps
/// those out of our own kinds.
pub fn read_range(text: &str) -> Result<Range, String> {
    Range::from_kubernetes(text.trim()).map_err(|error| error.to_string())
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
}

impl From<Wire> for Slice {
    fn from(Wire { metadata, spec }: Wire) -> Self {
        let texts = spec.cidr.iter().map(|it| &it.0).chain(spec.addresses.iter().map(|it| &it.0));
        let read: Vec<_> = texts.map(|text| read_range(text)).collect();
        Self {
            addresses: read.iter().flatten().copied().collect(),
            unreadable: read.into_iter().find_map(Result::err),
            owners: metadata.owner_references,
            tenant: metadata.annotations.tenant,
            spec,
        }
    }
}
