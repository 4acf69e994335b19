//! What a watch keeps current.

use std::time::Instant;

use crate::{Key, Object};

/// News of one kind of object, in the order in which it came.
pub enum Heard<T> {
    /// A list is asked for. One that was begun before has failed.
    Listing,
    /// The next of its pages.
    Page(Vec<Object<T>>),
    /// The list is whole: what it did not have is gone.
    Listed,
    /// Whether changes can arrive now. Those that happen meanwhile come later, and none is lost.
    Connected(bool),
    Put(Object<T>),
    /// The object as it last was.
    Deleted(Object<T>),
    /// Changes may have been lost, since this instant if that was well before now. A list follows.
    Broke(Option<Instant>),
}

/// For a controller that cannot afford a [`crate::Store`], or must know when it heard what.
pub trait Cache<T>: Send + Sync + 'static {
    fn hear(&self, heard: Heard<T>);

    /// The objects that it takes to exist.
    fn keys(&self) -> Vec<Key>;

    /// Whether hearing of `listed` would tell it nothing new.
    fn agrees(&self, listed: &Object<T>) -> bool;
}
