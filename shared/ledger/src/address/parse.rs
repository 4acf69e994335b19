//! Text to addresses. `FromStr` is for our own flags, CRDs and API: it takes any spelling that has
//! one meaning and refuses the rest. `from_kubernetes` is for other people's objects. `ipnet` has
//! the grammar; what is ambiguous, and how to put it right, is ours.

use std::{net::IpAddr, str::FromStr};

use ipnet::IpNet;

use super::{Block, Family, Range};

/// Longer than any spelling of a range, and short enough to quote in a message.
const MAX_TEXT: usize = 128;

/// Why text is not an address, block or range.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} {problem}")]
pub struct AddressError {
    text: String,
    problem: String,
}

fn refuse<T>(text: &str, problem: impl Into<String>) -> Result<T, AddressError> {
    Err(AddressError { text: text.chars().take(MAX_TEXT).collect(), problem: problem.into() })
}

/// An address with an optional length, as written.
struct Spelling {
    net: IpNet,
    has_len: bool,
    leading_zeros: bool,
}

impl Spelling {
    fn read(text: &str) -> Result<Self, AddressError> {
        const SHAPE: &str = "is not an IP address or CIDR, such as 10.244.0.0/16 or fd00::/48";
        if text.len() > MAX_TEXT {
            return refuse(text, SHAPE);
        }
        let (address, len) = text.split_once('/').map_or((text, None), |(a, len)| (a, Some(len)));
        let parse = |text: &str| match len {
            Some(_) => text.parse::<IpNet>().ok(),
            None => text.parse::<IpAddr>().ok().map(IpNet::from),
        };
        let plain = parse(text);
        let Some(net) = plain.or_else(|| parse(&unpadded(text))) else {
            let Ok(address) = unpadded(address).parse() else { return refuse(text, SHAPE) };
            let width = Family::of(address).width();
            return refuse(text, format!("needs a prefix length from 0 to {width}"));
        };
        // `ipnet` lets a padded length pass.
        let padded_len = len.is_some_and(|digits| digits.len() > 1 && digits.starts_with('0'));
        Ok(Self { net, has_len: len.is_some(), leading_zeros: plain.is_none() || padded_len })
    }

    /// The block as Kubernetes reads it.
    fn meaning(&self) -> Block {
        let block = Block::from(self.net);
        match block.first().to_canonical() {
            unmapped @ IpAddr::V4(_) if block.family() == Family::V6 => {
                Block::from(unmapped).resized(block.prefix_len() - 96)
            }
            _ => block,
        }
    }

    fn unambiguous(&self, text: &str) -> Result<Block, AddressError> {
        let block = self.meaning();
        let problem = if self.leading_zeros {
            "has leading zeros, which some programs read as octal"
        } else if block.family() != Family::of(self.net.addr()) {
            "is an IPv4-mapped IPv6 address"
        } else if block.first() != self.net.addr() {
            "has host bits set"
        } else {
            return Ok(block);
        };
        match self.has_len {
            true => refuse(text, format!("{problem}; write {block}")),
            false => refuse(text, format!("{problem}; write {}", block.first())),
        }
    }
}

/// Drops the leading zeros of each octet, group and length.
fn unpadded(address: &str) -> String {
    let trim = |mut part| {
        while let Some(rest) = str::strip_prefix(part, '0')
            && rest.starts_with(|next: char| next.is_ascii_hexdigit())
        {
            part = rest;
        }
        part
    };
    address.split_inclusive(['.', ':', '/']).map(trim).collect()
}

impl Block {
    /// Reads an address or CIDR on someone else's object as Kubernetes does: leading zeros are
    /// decimal, mapped forms are unmapped and host bits are masked.
    pub fn from_kubernetes(text: &str) -> Result<Self, AddressError> {
        Spelling::read(text).map(|spelling| spelling.meaning())
    }

    /// Reads back exactly what `Display` wrote, even inside `::ffff:0:0/96`, which splitting a
    /// wider IPv6 block can reach.
    pub fn from_printed(text: &str) -> Result<Self, AddressError> {
        let spelling = Spelling::read(text)?;
        let block = Block::from(spelling.net);
        let exact = !spelling.leading_zeros && block.first() == spelling.net.addr();
        if exact { Ok(block) } else { spelling.unambiguous(text) }
    }
}

/// A CIDR or a single address.
impl FromStr for Block {
    type Err = AddressError;
    fn from_str(text: &str) -> Result<Self, AddressError> {
        let text = text.trim();
        Spelling::read(text)?.unambiguous(text)
    }
}

impl Range {
    /// Like [`Block::from_kubernetes`], and also takes `first-last`.
    pub fn from_kubernetes(text: &str) -> Result<Self, AddressError> {
        Self::read(text, Block::from_kubernetes)
    }

    /// Like [`Block::from_printed`], and also takes `first-last`.
    pub fn from_printed(text: &str) -> Result<Self, AddressError> {
        Self::read(text, Block::from_printed)
    }

    fn read(
        text: &str,
        block: fn(&str) -> Result<Block, AddressError>,
    ) -> Result<Self, AddressError> {
        let Some((first, last)) = text.split_once('-') else { return block(text).map(Self::from) };
        let (first, last) = (block(first.trim())?, block(last.trim())?);
        if !first.is_address() || !last.is_address() {
            return refuse(text, "mixes a range and a CIDR; write first-last, or one CIDR");
        }
        match Self::new(first.first(), last.first()) {
            Some(range) => Ok(range),
            None if first.family() != last.family() => refuse(text, "mixes IPv4 and IPv6"),
            None => {
                refuse(text, format!("runs backwards; write {}-{}", last.first(), first.first()))
            }
        }
    }
}

/// A CIDR, a single address or `first-last`.
impl FromStr for Range {
    type Err = AddressError;
    fn from_str(text: &str) -> Result<Self, AddressError> {
        Self::read(text, str::parse)
    }
}

/// Reads a comma-separated list of blocks or ranges. Blank text is an empty list.
pub fn parse_list<T: FromStr<Err = AddressError>>(text: &str) -> Result<Vec<T>, AddressError> {
    text.split(',').filter(|item| !item.trim().is_empty()).map(str::parse).collect()
}
