//! A model of what the API server stores.

use std::{collections::BTreeMap, sync::Arc};

use cadastre_claims::{Key, Meta, Object};
use cadastre_ledger::Block;

use crate::controllers::{Body, SHAPES};

#[derive(Clone, Default)]
pub struct Cluster {
    /// By shape.
    pub objects: [BTreeMap<Key, Stored>; SHAPES],
    /// How many addresses each should have in its slice.
    pub tenants: BTreeMap<Key, u64>,
    /// The last resourceVersion. A restore takes it back.
    pub version: u64,
}

#[derive(Clone)]
pub struct Stored {
    /// As controllers read it, which may be not at all.
    pub object: Arc<Object<Body>>,
    pub body: Body,
    /// For each block that it carries, and for its own address, how that came about.
    pub origins: Vec<(Block, Origin)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// Whether a controller wrote it.
    pub is_granted: bool,
    /// The number of the change. Unlike versions, these never go back.
    pub change: u64,
}

/// An object as someone means to store it.
#[derive(Clone)]
pub struct Draft {
    pub meta: Meta,
    pub body: Body,
    pub is_readable: bool,
}

impl Stored {
    pub fn draft(&self) -> Draft {
        let (meta, is_readable) = (self.object.meta.clone(), self.object.body.is_ok());
        Draft { meta, body: self.body.clone(), is_readable }
    }

    pub fn origin(&self, block: Block) -> Option<Origin> {
        self.origins.iter().find(|(it, _)| *it == block).map(|(_, origin)| *origin)
    }

    /// What `draft` becomes in the place of `old`.
    pub fn new(draft: Draft, old: Option<&Self>, origin: Origin) -> Self {
        let Draft { meta, body, is_readable } = draft;
        let old = old.filter(|old| old.object.meta.uid == meta.uid);
        let dated = |&block| (block, old.and_then(|old| old.origin(block)).unwrap_or(origin));
        let origins = body.carried.iter().chain(&body.address).map(dated).collect();
        let read = if is_readable { Ok(body.clone()) } else { Err("it is garbled".into()) };
        Self { object: Arc::new(Object { meta, body: read }), body, origins }
    }
}

/// What a watch brings.
#[derive(Clone)]
pub enum Change {
    Owner(Key, Option<Arc<Object<Body>>>),
    Tenant(Key, Option<u64>),
}
