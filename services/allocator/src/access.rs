//! What a caller may do.

use std::{fmt, sync::Arc};

use cadastre_api::{ADMIN_MANAGER, Refusal, v1::Reason};
use cadastre_ledger::{Ledger, Name};
use cadastre_server::{Peer, Role};

use crate::fleet::Scope;

/// What a call needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Read,
    /// What no scope narrows.
    ReadAll,
    Admin,
}

#[derive(Clone, Debug)]
pub struct Caller {
    name: Name,
    role: Role,
    /// Set exactly for a cluster.
    scope: Option<Arc<Scope>>,
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} ({})", self.name, format!("{:?}", self.role).to_lowercase())
    }
}

impl From<Peer> for Caller {
    fn from(Peer { name, role, membership }: Peer) -> Self {
        let scope = membership.map(|(membership, expires)| Scope { membership, expires }.into());
        Self { name, role, scope }
    }
}

impl Caller {
    /// What narrows its view, if anything does.
    pub fn scope(&self) -> Option<&Arc<Scope>> {
        self.scope.as_ref()
    }

    /// The same, for a look at `ledger`. It fails if that has retired the caller.
    pub fn scope_in(&self, ledger: &Ledger) -> Result<Option<&Scope>, Refusal> {
        self.scope.as_deref().map(|scope| scope.check(ledger).map(|()| scope)).transpose()
    }

    /// The same check before a write, which also records a cluster that the ledger has lost.
    pub fn enter(&self, ledger: &mut Ledger) -> Result<(), Refusal> {
        let member = self.scope_in(ledger)?.map(Scope::member);
        Ok(member.map_or(Ok(()), |member| ledger.note_member(&member))?)
    }

    fn forbid<T>(&self, what: impl fmt::Display) -> Result<T, Refusal> {
        let cause = match self.role {
            Role::Stranger => "has a certificate that has expired or gives it no role".into(),
            _ => what.to_string(),
        };
        Err(Refusal::new(Reason::Forbidden, format!("{self} {cause}")))
    }

    pub fn may(&self, need: Need) -> Result<(), Refusal> {
        let (least, lack) = match need {
            Need::Read => (Role::Cluster, "may not read"),
            Need::ReadAll => (Role::Reader, "may read only what concerns its own cluster"),
            Need::Admin => (Role::Admin, "is not an admin"),
        };
        if self.role >= least { Ok(()) } else { self.forbid(lack) }
    }

    /// Whether its writes belong in the audit log.
    pub fn is_admin(&self) -> bool {
        self.role == Role::Admin
    }

    /// The manager that it may write as, having asked for `manager`.
    pub fn writes_as(&self, manager: &str, force: bool) -> Result<Name, Refusal> {
        let own = if matches!(self.role, Role::Manager | Role::Cluster) {
            &self.name
        } else {
            ADMIN_MANAGER
        };
        let manager = if manager.is_empty() { own } else { manager };
        match self.role {
            Role::Stranger | Role::Reader => self.forbid("may only read"),
            _ if manager == crate::reserved::MANAGER => {
                self.forbid(format!("cannot write as {manager}, whose pools come from --reserved"))
            }
            Role::Manager | Role::Cluster if force => {
                self.forbid("cannot use force, which is for admins")
            }
            Role::Manager if manager != own => self.forbid(format!("cannot write as {manager:?}")),
            Role::Cluster if !self.scope.as_ref().is_some_and(|it| it.writes_as(manager)) => {
                self.forbid(format!("cannot write as {manager:?}"))
            }
            Role::Admin if manager != own && !force => {
                self.forbid(format!("needs force to change what {manager:?} owns"))
            }
            _ => Ok(manager.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_role_writes_only_as_whom_it_may() {
        for (role, manager, force, expected) in [
            (Role::Stranger, "k/a", false, None),
            (Role::Reader, "k/a", false, None),
            (Role::Manager, "", false, Some("k/a")),
            (Role::Manager, "k/a", false, Some("k/a")),
            (Role::Manager, "k/a", true, None),
            (Role::Manager, "k/b", false, None),
            (Role::Manager, "admin", false, None),
            (Role::Admin, "", false, Some("admin")),
            (Role::Admin, "k/a", false, None),
            (Role::Admin, "k/b", true, Some("k/b")),
            (Role::Admin, "allocator", true, None),
            (Role::Anyone, "", false, Some("admin")),
            (Role::Anyone, "k/b", false, Some("k/b")),
            (Role::Anyone, "allocator", true, None),
        ] {
            let granted =
                Caller { name: "k/a".into(), role, scope: None }.writes_as(manager, force).ok();
            assert_eq!(granted.as_deref(), expected, "{role:?} as {manager:?}, force {force}");
        }
    }
}
