//! Protobuf, which built-in kinds have and kube does not read. Fields that are not declared here are
//! skipped by their length. In `make bench B=watch` a list of 5,000 Nodes is 25 MB, and 33 MB as JSON,
//! for the same CPU of the API server's. So it is worth its tags only where the first grant waits for
//! such lists.
//!
//! The tags are those of `generated.proto` in apimachinery's `runtime` and `meta/v1`.

use jiff::Timestamp;
use prost::{Message, bytes::Bytes};

use super::decoded::{Event, FromProtobuf, Page};
use crate::{ApiError, Meta, Object};

pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";

/// What follows the magic bytes, around every top-level message.
#[derive(Message)]
struct Unknown {
    #[prost(bytes = "bytes", tag = "2")]
    raw: Bytes,
}

#[derive(Message)]
struct List {
    #[prost(message, required, tag = "1")]
    metadata: ListMeta,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    items: Vec<Bytes>,
}

#[derive(Message)]
struct ListMeta {
    #[prost(string, tag = "2")]
    resource_version: String,
    #[prost(string, tag = "3")]
    continue_token: String,
}

#[derive(Message)]
struct WatchEvent {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(message, required, tag = "2")]
    object: RawExtension,
}

#[derive(Message)]
struct RawExtension {
    #[prost(bytes = "bytes", tag = "1")]
    raw: Bytes,
}

#[derive(Message)]
struct Status {
    #[prost(string, tag = "3")]
    message: String,
    #[prost(string, tag = "4")]
    reason: String,
    #[prost(uint32, tag = "6")]
    code: u32,
}

#[derive(Message)]
struct AnyObject {
    #[prost(message, required, tag = "1")]
    metadata: ObjectMeta,
}

#[derive(Message)]
struct ObjectMeta {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "3")]
    namespace: String,
    #[prost(string, tag = "5")]
    uid: String,
    #[prost(string, tag = "6")]
    resource_version: String,
    #[prost(int64, tag = "7")]
    generation: i64,
    #[prost(message, required, tag = "8")]
    creation_timestamp: Time,
    #[prost(message, optional, tag = "9")]
    deletion_timestamp: Option<Time>,
}

#[derive(Message)]
struct Time {
    #[prost(int64, tag = "1")]
    seconds: i64,
}

fn unreadable(error: impl std::fmt::Display) -> ApiError {
    ApiError::NoAnswer(format!("cannot read the API server's answer: {error}"))
}

fn decode<M: Message + Default>(bytes: Bytes) -> Result<M, ApiError> {
    M::decode(bytes).map_err(unreadable)
}

fn unwrap_envelope(bytes: Bytes) -> Result<Bytes, ApiError> {
    if !bytes.starts_with(MAGIC) {
        return Err(unreadable(format_args!("it is not {MEDIA_TYPE}")));
    }
    Ok(decode::<Unknown>(bytes.slice(MAGIC.len()..))?.raw)
}

fn meta(object: Bytes) -> Result<Meta, ApiError> {
    let meta = decode::<AnyObject>(object)?.metadata;
    let timestamp = |time: Time| Timestamp::from_second(time.seconds).unwrap_or_default();
    Ok(Meta {
        namespace: meta.namespace,
        name: meta.name,
        uid: meta.uid,
        resource_version: meta.resource_version,
        generation: meta.generation,
        creation_timestamp: timestamp(meta.creation_timestamp),
        deletion_timestamp: meta.deletion_timestamp.map(timestamp),
    })
}

fn object<T>(bytes: Bytes, reduce: FromProtobuf<T>) -> Result<Object<T>, ApiError> {
    let body = reduce(&bytes).map_err(|error| error.to_string());
    Ok(Object { meta: meta(bytes)?, body })
}

pub fn status(bytes: Bytes) -> Result<kube::core::Status, ApiError> {
    let Status { message, reason, code } = decode(unwrap_envelope(bytes)?)?;
    Ok(kube::core::Status::failure(&message, &reason).with_code(code as u16))
}

pub fn page<T>(bytes: Bytes, reduce: FromProtobuf<T>) -> Result<Page<T>, ApiError> {
    let List { metadata, items } = decode(unwrap_envelope(bytes)?)?;
    Ok(Page {
        objects: items.into_iter().map(|item| object(item, reduce)).collect::<Result<_, _>>()?,
        version: metadata.resource_version,
        continue_token: metadata.continue_token,
    })
}

pub fn event<T>(frame: Bytes, reduce: FromProtobuf<T>) -> Result<Event<T>, ApiError> {
    let WatchEvent { kind, object: RawExtension { raw } } = decode(frame)?;
    if kind == "ERROR" {
        return Err(ApiError::Status(status(raw)?.boxed()));
    }
    let message = unwrap_envelope(raw)?;
    Ok(match kind.as_str() {
        "BOOKMARK" => Event::Bookmark { version: meta(message)?.resource_version },
        "DELETED" => Event::Delete(object(message, reduce)?),
        _ => Event::Put(object(message, reduce)?),
    })
}
