//! The items of writes. These are typed by people, so ambiguous spellings are refused.

use cadastre_claims::Release;
use cadastre_ledger::{
    Adoption, Allocation, Block, ClaimKey, Error, Family, Name, Pool, PoolKey, Want,
};

use crate::{
    records::{or_default, texts},
    required,
    v1::{self, want::What},
};

fn blocks(texts: &[String]) -> Result<Vec<Block>, Error> {
    texts.iter().map(|text| Ok(text.parse()?)).collect()
}

fn claim_pool(key: &mut PoolKey, manager: &str) -> Result<(), Error> {
    if !key.manager.is_empty() && key.manager != manager {
        return Err(Error::Invalid(format!("pool {key} cannot be written as manager {manager}")));
    }
    key.manager = manager.into();
    Ok(())
}

impl v1::Pool {
    /// The pool that `manager` asks for.
    pub fn asked_by(self, manager: &str) -> Result<Pool, Error> {
        let mut pool = self.read(str::parse)?;
        claim_pool(&mut pool.key, manager).map(|()| pool)
    }
}

impl v1::PoolRef {
    /// The pool of `manager` that it names.
    pub fn asked_by(self, manager: &str) -> Result<PoolKey, Error> {
        let mut key = self.into();
        claim_pool(&mut key, manager).map(|()| key)
    }
}

impl From<Family> for v1::Family {
    fn from(family: Family) -> Self {
        match family {
            Family::V4 => Self::Ipv4,
            Family::V6 => Self::Ipv6,
        }
    }
}

impl TryFrom<v1::Family> for Family {
    type Error = Error;
    fn try_from(family: v1::Family) -> Result<Self, Error> {
        match family {
            v1::Family::Ipv4 => Ok(Self::V4),
            v1::Family::Ipv6 => Ok(Self::V6),
            v1::Family::Unspecified => required(None, "the family (FAMILY_IPV4 or FAMILY_IPV6)"),
        }
    }
}

impl From<&Want> for v1::Want {
    fn from(want: &Want) -> Self {
        let what = match *want {
            Want::Prefix(_, len) | Want::Prefixes(_, len, _) => What::PrefixLength(len.into()),
            Want::Count(_, count) => What::Count(count),
            Want::Named(block) => What::Address(block.to_string()),
        };
        let prefixes = if let Want::Prefixes(.., count) = want { *count } else { 0 };
        Self { family: v1::Family::from(want.family()).into(), what: Some(what), prefixes }
    }
}

impl TryFrom<v1::Want> for Want {
    type Error = Error;
    fn try_from(want: v1::Want) -> Result<Self, Error> {
        let family = Family::try_from(want.family());
        Ok(match required(want.what, "one of prefix_length, count and address")? {
            What::PrefixLength(len) => {
                let family = family?;
                let too_long = |_| Error::Invalid(format!("{family} has no /{len}"));
                match (len.try_into().map_err(too_long)?, want.prefixes) {
                    (len, 0) => Self::Prefix(family, len),
                    (len, count) => Self::Prefixes(family, len, count),
                }
            }
            _ if want.prefixes > 0 => {
                return Err(Error::Invalid("prefixes needs prefix_length".into()));
            }
            What::Count(count) => Self::Count(family?, count),
            What::Address(text) => match (text.parse::<Block>()?, family) {
                (block, Ok(family)) if block.family() != family => {
                    return Err(Error::Invalid(format!("{block} is not {family}")));
                }
                (block, _) => Self::Named(block),
            },
        })
    }
}

impl From<&Allocation> for v1::Allocation {
    fn from(allocation: &Allocation) -> Self {
        Self {
            space: allocation.space.to_string(),
            owner: v1::Owner::new(&allocation.key, &allocation.owner),
            purpose: allocation.key.purpose.to_string(),
            pools: texts(&allocation.pools),
            wants: allocation.wants.iter().map(Into::into).collect(),
            delegate: None,
        }
    }
}

impl v1::Allocation {
    /// The allocation that `manager` asks for.
    pub fn asked_by(self, manager: &str) -> Result<Allocation, Error> {
        let (key, owner) = v1::Owner::read(self.owner, manager, self.purpose)?;
        let pools = self.pools.into_iter().map(Name::from).collect();
        let wants = self.wants.into_iter().map(Want::try_from).collect::<Result<_, _>>()?;
        Ok(Allocation { key, space: or_default(self.space), owner, pools, wants })
    }
}

impl From<&Adoption> for v1::Adoption {
    fn from(adoption: &Adoption) -> Self {
        Self {
            space: adoption.space.to_string(),
            owner: v1::Owner::new(&adoption.key, &adoption.owner),
            purpose: adoption.key.purpose.to_string(),
            blocks: texts(&adoption.blocks),
            delegate: None,
        }
    }
}

impl v1::Adoption {
    /// The adoption that `manager` asks for.
    pub fn asked_by(self, manager: &str) -> Result<Adoption, Error> {
        let (key, owner) = v1::Owner::read(self.owner, manager, self.purpose)?;
        Ok(Adoption { key, space: or_default(self.space), owner, blocks: blocks(&self.blocks)? })
    }
}

impl From<&Release> for v1::Release {
    fn from(Release { key, blocks }: &Release) -> Self {
        Self { uid: key.uid.to_string(), purpose: key.purpose.to_string(), blocks: texts(blocks) }
    }
}

impl v1::Release {
    /// The release that `manager` asks for.
    pub fn asked_by(self, manager: &str) -> Result<Release, Error> {
        let blocks = blocks(&self.blocks)?;
        Ok(Release { key: ClaimKey::new(manager, self.uid, or_default(self.purpose)), blocks })
    }
}
