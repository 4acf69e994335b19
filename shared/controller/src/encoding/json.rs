//! JSON, which every kind has.

use kube::core::ListMeta;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::decoded::{Event, Page};
use crate::{ApiError, Lean, Meta, Object};

pub fn page<T: Lean>(json: &[u8]) -> Result<Page<T>, ApiError> {
    #[derive(Deserialize)]
    struct List<'a> {
        metadata: ListMeta,
        #[serde(borrow)]
        items: Option<Vec<&'a RawValue>>,
    }
    let List { metadata, items } = serde_json::from_slice(json)?;
    let objects = items.into_iter().flatten().map(|item| Object::decode(item.get()));
    Ok(Page {
        objects: objects.collect::<Result<_, _>>()?,
        version: metadata.resource_version.unwrap_or_default(),
        continue_token: metadata.continue_.unwrap_or_default(),
    })
}

pub fn event<T: Lean>(line: &[u8]) -> Result<Event<T>, ApiError> {
    #[derive(Deserialize)]
    struct WatchEvent<'a> {
        r#type: &'a str,
        object: &'a RawValue,
    }
    let WatchEvent { r#type, object } = serde_json::from_slice(line)?;
    Ok(match r#type {
        "ERROR" => return Err(ApiError::Status(serde_json::from_str(object.get())?)),
        "BOOKMARK" => Event::Bookmark { version: Meta::decode(object.get())?.resource_version },
        "DELETED" => Event::Delete(Object::decode(object.get())?),
        _ => Event::Put(Object::decode(object.get())?),
    })
}
