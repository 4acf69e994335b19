//! What a cluster's certificate lets it see, and as whom it writes.

use std::sync::Arc;

use cadastre_api::{Refusal, v1::Reason};
use cadastre_certificates::Membership;
use cadastre_ledger::{
    ALL_SPACES, Change, Claim, ClaimKey, Ended, Gap, Ledger, Member, Pool, Record, Time, cluster_of,
};

#[derive(Debug)]
pub struct Scope {
    pub membership: Membership,
    pub expires: Time,
}

impl Scope {
    pub fn cluster(&self) -> &str {
        &self.membership.cluster
    }

    /// What the certificate says of its cluster, as a record.
    pub fn member(&self) -> Member {
        let Membership { cluster, spaces, own_space, added, .. } = self.membership.clone();
        Member { name: cluster, spaces, own_space, added, retired: None, expires: self.expires }
    }

    /// Refuses a certificate from before a retirement.
    pub fn check(&self, ledger: &Ledger) -> Result<(), Refusal> {
        ledger.member(self.cluster()).map_or(Ok(()), |member| self.check_against(member))
    }

    fn check_against(&self, member: &Member) -> Result<(), Refusal> {
        if member.name != self.cluster() || !member.refuses(self.membership.added) {
            return Ok(());
        }
        let message = format!(
            "cluster {} was retired after it got this certificate; `kubectl cadastre clusters add` \
             gives it a new one",
            member.name
        );
        Err(Refusal::new(Reason::Forbidden, message))
    }

    pub fn owns(&self, manager: &str) -> bool {
        cluster_of(manager) == Some(self.cluster())
    }

    pub fn writes_as(&self, manager: &str) -> bool {
        let is_for = |service: &str| manager.rsplit('/').next() == Some(service);
        self.owns(manager) && self.membership.service.as_deref().is_none_or(is_for)
    }

    pub fn has_space(&self, space: &str) -> bool {
        self.membership.own_space == space || self.membership.spaces.iter().any(|it| it == space)
    }

    pub fn check_space(&self, space: &str) -> Result<(), Refusal> {
        if self.has_space(space) {
            return Ok(());
        }
        let Membership { cluster, spaces, own_space, .. } = &self.membership;
        let message = format!(
            "cluster {cluster} was not given the space {space:?}; it has {} and its own, {own_space}",
            spaces.join(", ")
        );
        Err(Refusal::new(Reason::Forbidden, message))
    }

    /// Its own, and their parents. They count in any space, so that a wrong one can be seen and mended.
    pub fn sees_claim(&self, claim: &Claim) -> bool {
        self.owns(&claim.key.manager) || claim.delegate().is_some_and(|it| self.owns(it))
    }

    /// Its own, and the reservations that bind it.
    pub fn sees_pool(&self, pool: &Pool) -> bool {
        let space = &pool.key.space;
        self.owns(&pool.key.manager)
            || pool.reserved && (space == ALL_SPACES || self.has_space(space))
    }

    /// Its own, and everyone's.
    pub fn sees_gap(&self, gap: &Gap) -> bool {
        gap.manager.is_empty() || self.owns(&gap.manager)
    }

    /// The claims that it sees in the order of their keys, at no cost for the others.
    pub fn claims_after<'a>(
        &'a self,
        ledger: &'a Ledger,
        after: &ClaimKey,
    ) -> impl Iterator<Item = &'a Arc<Claim>> + use<'a> {
        let parents = ledger.cluster_parents(self.cluster()).filter(|it| it.key > *after);
        let mut parents = Vec::from_iter(parents);
        parents.sort_by_key(|claim| &claim.key);
        let (mut parents, mut own) = (
            parents.into_iter().peekable(),
            ledger.cluster_claims(self.cluster(), Some(after)).peekable(),
        );
        std::iter::from_fn(move || {
            let next = own.peek().map(|claim| &claim.key);
            parents.next_if(|it| next.is_none_or(|next| it.key < *next)).or_else(|| own.next())
        })
    }

    /// What its watch shows of a commit, in which what leaves its sight is removed. It fails if the
    /// commit retires it.
    pub fn seen_of(&self, changes: &[Change]) -> Result<Vec<Change>, Refusal> {
        let (mut seen, mut ended) = (Vec::new(), None::<&Ended>);
        for change in changes {
            // What an edit replaces goes into history just before it.
            match (change.record(), ended.take()) {
                (Record::Member(member), _) => self.check_against(member)?,
                (Record::Past(past), _) => ended = Some(&past.what),
                (Record::Claim(it), _) if self.sees_claim(it) => seen.push(change.clone()),
                (Record::Pool(it), _) if self.sees_pool(it) => seen.push(change.clone()),
                (Record::Gap(it), _) if self.sees_gap(it) => seen.push(change.clone()),
                (Record::Claim(new), Some(Ended::Claim { claim: old, .. }))
                    if old.key == new.key && self.sees_claim(old) =>
                {
                    seen.push(Change::Remove(Record::Claim(old.clone().into())));
                }
                (Record::Pool(new), Some(Ended::Pool(old)))
                    if old.key == new.key && self.sees_pool(old) =>
                {
                    seen.push(Change::Remove(Record::Pool(old.clone())));
                }
                _ => {}
            }
        }
        Ok(seen)
    }
}
