//! Kubernetes objects, reduced to what a controller reads.

use std::fmt;

use cadastre_ledger::Owner;
use jiff::Timestamp;
use serde::{Deserialize, de::DeserializeOwned};

/// The few fields of an object that a controller reads. It is deserialized from the whole object,
/// so it may have `spec`, `status` and parts of `metadata`; the rest is skipped and never built.
pub trait Lean: DeserializeOwned + PartialEq + Send + Sync + 'static {}

impl<T: DeserializeOwned + PartialEq + Send + Sync + 'static> Lean for T {}

/// Where an object is found. The namespace of a cluster-scoped object is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// The object's namespace, or empty.
    pub namespace: String,
    /// The object's name.
    pub name: String,
}

impl Key {
    /// The key of an object in a namespace.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The key of a cluster-scoped object.
    pub fn cluster(name: impl Into<String>) -> Self {
        Self::new("", name)
    }
}

impl From<&Owner> for Key {
    fn from(owner: &Owner) -> Self {
        Self::new(owner.namespace.as_str(), owner.name.as_str())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

/// The metadata that every controller needs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// May have belonged to another object before.
    pub name: String,
    /// Never used twice.
    pub uid: String,
    /// The version that was read, for preconditions.
    pub resource_version: String,
    /// The version of the spec, for `observedGeneration`.
    pub generation: i64,
    /// When it was created, to the second.
    pub creation_timestamp: Timestamp,
    /// Set once deletion has been asked for. The object lives on until its finalizers are gone.
    pub deletion_timestamp: Option<Timestamp>,
}

impl Meta {
    /// Where the object is found.
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    /// Whether deletion has been asked for.
    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Orders rivals for an address when neither is the incumbent: the older, else the lower UID, is least.
    pub fn seniority(&self) -> (Timestamp, &str) {
        (self.creation_timestamp, &self.uid)
    }

    /// Reads it from an object's JSON.
    pub fn decode(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Envelope {
            metadata: Meta,
        }
        serde_json::from_str(json).map(|envelope: Envelope| envelope.metadata)
    }
}

/// An object that exists, whether or not it could be understood.
#[derive(Clone, Debug, PartialEq)]
pub struct Object<T> {
    /// Who it is.
    pub meta: Meta,
    /// What it says, or why that could not be decoded.
    pub body: Result<T, String>,
}

impl<T: Lean> Object<T> {
    /// Reduces an object's JSON. It fails only if not even the metadata can be read.
    pub fn decode(json: &str) -> serde_json::Result<Self> {
        Ok(Self {
            meta: Meta::decode(json)?,
            body: serde_json::from_str(json).map_err(|error| error.to_string()),
        })
    }
}

impl<T: PartialEq> Object<T> {
    /// Whether the two differ in more than their resourceVersion.
    pub fn differs_from(&self, other: &Self) -> bool {
        let essence = |meta: &Meta| (meta.generation, meta.deletion_timestamp);
        self.meta.uid != other.meta.uid
            || essence(&self.meta) != essence(&other.meta)
            || self.body != other.body
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    struct Sized {
        size: u8,
    }

    fn object(version: u8, size: &str) -> Object<Sized> {
        let json = format!(
            r#"{{"metadata":{{"name":"a","uid":"1","resourceVersion":"{version}"}},"size":{size},"x":{version}}}"#
        );
        Object::decode(&json).unwrap()
    }

    #[test]
    fn an_object_that_cannot_be_decoded_still_has_its_identity() {
        let object = object(1, "\"large\"");
        assert_eq!((object.meta.key(), object.meta.uid.as_str()), (Key::cluster("a"), "1"));
        assert!(object.body.unwrap_err().contains("large"));
    }

    #[test]
    fn only_the_fields_that_are_read_make_a_difference() {
        assert!(!object(1, "7").differs_from(&object(2, "7")));
        assert!(object(1, "7").differs_from(&object(2, "8")));
    }
}
