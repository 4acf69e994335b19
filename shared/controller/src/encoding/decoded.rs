//! What either encoding comes to.

use crate::Object;

/// Reduces a whole object's protobuf message to the [`Lean`] type.
pub type FromProtobuf<T> = fn(&[u8]) -> anyhow::Result<T>;

pub(crate) struct Page<T> {
    pub objects: Vec<Object<T>>,
    pub version: String,
    /// Empty on the last page.
    pub continue_token: String,
}

pub(crate) enum Event<T> {
    Put(Object<T>),
    Delete(Object<T>),
    Bookmark { version: String },
}
