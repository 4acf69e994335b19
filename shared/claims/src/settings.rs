//! Who a controller is, and the ledger's names for its objects.

use std::time::Duration;

use cadastre_ledger::{ClaimKey, Name, Owner};

use crate::{Key, Meta};

/// What stays the same for as long as an [`Engine`](crate::Engine) runs.
#[derive(Clone, Debug)]
pub struct Settings {
    /// `<cluster name>/<service>`.
    pub manager: Name,
    /// The space of an owner that names none, and of all that is merely in use.
    pub space: Name,
    /// The owners' kind.
    pub kind: Name,
    /// How owners come by their addresses.
    pub role: Role,
    /// Whether it only keeps the ledger: it never allocates, and writes to no object.
    pub observe: bool,
}

/// How a controller's owners come by their addresses.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// Someone else writes them.
    Mirror {
        /// The purpose of an owner's claim.
        purpose: &'static str,
        /// Whether they can lie outside any pool, as a Node's own do.
        unpooled: bool,
    },
    /// The controller writes them to objects that others make.
    Granter {
        /// The purpose of an owner's claim.
        purpose: &'static str,
    },
    /// The controller creates the owners. A claim goes by its owner's namespace and name, and by no
    /// UID: it comes before the object, and can outlive it in order to bring it back.
    Creator {
        /// How long a create that got no answer may still land.
        write_grace: Duration,
    },
}

impl Settings {
    /// What the ledger calls the object at `key`.
    pub fn owner(&self, key: &Key) -> Owner {
        Owner::new(self.kind.clone(), key.namespace.as_str(), key.name.as_str())
    }

    /// The claim of the object that is, or is to be, at `key`.
    pub fn claim_key(&self, key: &Key, object: Option<&Meta>) -> Option<ClaimKey> {
        let manager = self.manager.clone();
        Some(match self.role {
            Role::Mirror { purpose, .. } | Role::Granter { purpose } => {
                ClaimKey::new(manager, object?.uid.as_str(), Name::new_static(purpose))
            }
            Role::Creator { .. } => {
                ClaimKey::new(manager, format!("namespace/{}", key.namespace), key.name.as_str())
            }
        })
    }
}
