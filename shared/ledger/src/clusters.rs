//! One granter a cluster: a cluster's name and its `kube-system` UID are pinned to each other.

use std::sync::Arc;

use crate::{
    Change, Claim, ClaimKey, Cluster, Controller, Ended, Error, Gap, Ledger, Member, Name, Past,
    Pool, PoolKey, Record, limits,
};

/// The cluster that a manager belongs to: `kubernetes` for `kubernetes/node-ipam`.
pub fn cluster_of(manager: &str) -> Option<&str> {
    manager.rsplit_once('/').map(|(cluster, _)| cluster)
}

impl Ledger {
    /// The pins, by name.
    pub fn clusters(&self) -> impl Iterator<Item = Cluster> {
        self.clusters.iter().map(|(name, uid)| Cluster { name: name.clone(), uid: uid.clone() })
    }

    /// Whether `manager` belongs to a pinned cluster.
    pub fn is_pinned(&self, manager: &str) -> bool {
        cluster_of(manager).is_some_and(|name| self.clusters.contains_key(name))
    }

    /// Pins a cluster on first sight. Afterwards its name and its UID are only taken together.
    pub fn pin(&mut self, offered: Cluster) -> Result<(), Error> {
        Record::Cluster(offered.clone()).check()?;
        let known = self.clusters().find(|it| it.name == offered.name || it.uid == offered.uid);
        match known {
            Some(pinned) if pinned == offered => {}
            Some(pinned) => {
                return Err(Error::WrongCluster { pinned: pinned.into(), offered: offered.into() });
            }
            None => self.write(Change::Put(Record::Cluster(offered))),
        }
        Ok(())
    }

    /// Moves a pin, and returns the one that it replaces. A known name with a new UID is a rebuilt
    /// cluster. A known UID with a new name is a renamed one, whose pools and claims move with it.
    /// An empty UID removes the pin.
    pub fn rebind(&mut self, cluster: Cluster) -> Result<Option<Cluster>, Error> {
        limits::check_name("the cluster's name", &cluster.name)?;
        limits::check_text("the cluster's UID", &cluster.uid, limits::NAME_BYTES)?;
        let by_name = self.clusters().find(|it| it.name == cluster.name);
        let by_uid = self.clusters().find(|it| it.uid == cluster.uid);
        match (&by_name, &by_uid) {
            (Some(named), _) if *named == cluster => return Ok(by_name),
            (Some(named), Some(other)) => {
                return Err(Error::Invalid(format!(
                    "that name is pinned to UID {} and that UID to the name {}; remove one pin first",
                    named.uid, other.name
                )));
            }
            (None, Some(old)) => self.rename(&old.name, &cluster.name)?,
            (_, None) => {}
        }
        let old = by_name.or(by_uid);
        if let Some(old) = old.clone() {
            self.write(Change::Remove(Record::Cluster(old)));
        }
        if cluster.uid.is_empty() {
            let own =
                self.controllers().filter(|it| cluster_of(&it.manager) == Some(&cluster.name));
            own.cloned().collect::<Vec<_>>().into_iter().for_each(|it| self.dismiss(it));
        } else {
            self.write(Change::Put(Record::Cluster(cluster)));
        }
        Ok(old)
    }

    fn rename(&mut self, from: &str, to: &str) -> Result<(), Error> {
        let renamed = |manager: &Name| -> Name {
            match cluster_of(manager) == Some(from) {
                true => format!("{to}{}", &manager[from.len()..]).into(),
                false => manager.clone(),
            }
        };
        let pool = |it: &Pool| {
            Arc::new(Pool {
                key: PoolKey { manager: renamed(&it.key.manager), ..it.key.clone() },
                ..it.clone()
            })
        };
        let claim = |it: &Claim| {
            let key = ClaimKey { manager: renamed(&it.key.manager), ..it.key.clone() };
            let delegate = it.delegate().map(renamed).unwrap_or_default();
            Claim { key, ..it.clone() }.delegating(&delegate, it.delegated())
        };
        let past = |it: &Past| {
            let mut past = it.clone();
            match &mut past.what {
                Ended::Claim { claim: it, .. } => *it = claim(it),
                Ended::Pool(it) => *it = pool(it),
            }
            Arc::new(past)
        };
        let managers = self.pools().map(|pool| &pool.key.manager).chain(self.claims.managers());
        if managers.into_iter().any(|manager| cluster_of(manager) == Some(to)) {
            return Err(Error::Invalid(format!("cluster {to} already has pools or claims")));
        }
        let mut moves = Vec::new();
        for old in self.records() {
            let new = match &old {
                Record::Pool(it) => Record::Pool(pool(it)),
                Record::Claim(it) => Record::Claim(claim(it).into()),
                Record::Past(it) => Record::Past(past(it)),
                Record::Rest(it) => Record::Rest(past(it)),
                Record::Gap(it) => {
                    Record::Gap(Gap { manager: renamed(&it.manager), ..Gap::clone(it) }.into())
                }
                Record::Controller(it) => {
                    Record::Controller(Controller { manager: renamed(&it.manager), ..it.clone() })
                }
                Record::Origin(_) | Record::Cluster(_) | Record::Member(_) => continue,
            };
            if new != old {
                new.check()?;
                moves.push((old, new));
            }
        }
        for (old, new) in moves {
            self.write(Change::Remove(old));
            match new {
                // The new name may have gaps of its own, from an earlier use.
                Record::Gap(gap) => self.add_gap(Gap::clone(&gap)),
                new => self.write(Change::Put(new)),
            }
        }
        // Its certificates are in the old name, so it has none until it is added under the new one.
        if let Some(old) = self.member(from).filter(|it| !it.is_retired()).cloned() {
            let (added, spaces) = (self.next_added(to), old.spaces.clone());
            let own_space = old.own_space.clone();
            let new = Member { name: to.into(), spaces, own_space, added, ..Member::default() };
            if self.member(to).is_none_or(|it| it.is_retired()) {
                self.note_member(&new)?;
            }
            self.refuse_certificates(from)?;
        }
        Ok(())
    }
}
