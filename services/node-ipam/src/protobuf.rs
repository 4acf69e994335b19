//! The same few fields of a Node, as lists and watches bring them. The tags are those of
//! `generated.proto` in Kubernetes' `core/v1` and `meta/v1`.

use std::collections::BTreeMap;

use prost::Message;

use crate::node::{ManagedFields, Node, NodeSpec, NodeStatus, WireMetadata, WireNode};

#[derive(Message)]
struct NodeMessage {
    #[prost(message, required, tag = "1")]
    metadata: ObjectMeta,
    #[prost(message, required, tag = "2")]
    spec: NodeSpec,
    #[prost(message, required, tag = "3")]
    status: NodeStatus,
}

#[derive(Message)]
struct ObjectMeta {
    #[prost(btree_map = "string, string", tag = "11")]
    labels: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "17")]
    managed_fields: Vec<ManagedFieldsEntry>,
}

#[derive(Message)]
struct ManagedFieldsEntry {
    #[prost(string, tag = "1")]
    manager: String,
    #[prost(message, optional, tag = "7")]
    fields_v1: Option<FieldsV1>,
}

#[derive(Message)]
struct FieldsV1 {
    #[prost(bytes, tag = "1")]
    json: Vec<u8>,
}

impl Node {
    pub fn from_protobuf(message: &[u8]) -> anyhow::Result<Self> {
        let NodeMessage { metadata, spec, status } = NodeMessage::decode(message)?;
        let mut managed_fields = Vec::new();
        for ManagedFieldsEntry { manager, fields_v1 } in metadata.managed_fields {
            let fields_v1 = fields_v1.map(|fields| serde_json::from_slice(&fields.json));
            let fields_v1 = fields_v1.transpose()?.unwrap_or_default();
            managed_fields.push(ManagedFields { manager, fields_v1 });
        }
        Self::try_from(WireNode {
            metadata: WireMetadata { managed_fields, labels: metadata.labels },
            spec,
            status,
        })
    }
}
