//! The tenures of many addresses, in columns on the wire and packed in memory.
//!
//! A message for each tenure would cost more than all else that `enrich` does.

use std::{hint::black_box, net::IpAddr};

use cadastre_api::v1;
use cadastre_ledger::{Block, Error, Name, Time};
use foldhash::HashMap;
use prost::encoding::{decode_varint, encode_varint, encoded_len_varint};

use crate::{
    tenure::{Bounds, Holder, Tenure, Use},
    window::Window,
};

/// A message is sent once it has about this many bytes.
const MESSAGE_BYTES: usize = 256 << 10;
/// How many tenures are read to find one.
const RUN: usize = 4;

/// The address in 4 or 16 bytes.
pub fn address_from(bytes: &[u8]) -> Option<Block> {
    let address = <[u8; 4]>::try_from(bytes)
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from));
    address.ok().map(Block::from)
}

/// Numbers the texts that it is shown.
#[derive(Default)]
struct Numbering(HashMap<Box<[u8]>, u32>);

impl Numbering {
    fn number(&mut self, text: &[u8], if_new: impl FnOnce()) -> u32 {
        if let Some(number) = self.0.get(text) {
            return *number;
        }
        if_new();
        let number = self.0.len() as u32;
        self.0.insert(text.into(), number);
        number
    }
}

fn profile_key(key: &mut Vec<u8>, used_as: Use, network: &str, holder: &Holder<&str>) {
    let Holder { cluster, kind, namespace, workload, manager, purpose, .. } = *holder;
    key.clear();
    for text in [network, cluster, kind, namespace, workload, manager, purpose] {
        key.extend_from_slice(text.as_bytes());
        key.push(used_as as u8);
    }
}

/// Writes one stream.
#[derive(Default)]
pub struct Packer {
    profiles: Numbering,
    nodes: Numbering,
    key: Vec<u8>,
    message: v1::ExtractResponse,
    profile_bytes: usize,
}

impl Packer {
    /// Adds a tenure of the address at `place` in the request. Gives a message when one is full.
    pub fn push(&mut self, place: u32, tenure: &Tenure<&str>) -> Option<v1::ExtractResponse> {
        let (Tenure { used_as, network, holder, .. }, message) = (tenure, &mut self.message);
        profile_key(&mut self.key, *used_as, network, holder);
        let profile = self.profiles.number(&self.key, || {
            let holder = Some((&Holder { name: "", uid: "", node: "", ..*holder }).into());
            message.profiles.push(v1::Profile {
                r#use: *used_as as i32,
                network: (*network).into(),
                holder,
            });
            self.profile_bytes += self.key.len();
        });
        let node =
            self.nodes.number(holder.node.as_bytes(), || message.nodes.push(holder.node.into()));
        let name = if holder.name.is_empty() { holder.uid } else { holder.name };
        message.places.extend([place, profile, node, name.len() as u32]);
        message.names.push_str(name);
        let mut before = 0;
        let step = |Time(time)| time.wrapping_sub(std::mem::replace(&mut before, time));
        message.times.extend(tenure.bounds.times().map(step));
        let bytes = message.names.len() + 4 * message.times.len() + self.profile_bytes;
        (bytes > MESSAGE_BYTES).then(|| self.finish(Vec::new()))
    }

    /// The last message, with the places of the addresses that have tenures only at other times.
    pub fn finish(&mut self, seen: Vec<u32>) -> v1::ExtractResponse {
        self.profile_bytes = 0;
        v1::ExtractResponse { seen, ..std::mem::take(&mut self.message) }
    }
}

/// Where a few tenures are.
#[derive(Clone, Copy)]
struct Run {
    earliest: Time,
    /// The latest end of these and of all before them.
    latest_so_far: Time,
    end: usize,
}

/// The tenures of one address, in order of `earliest`.
#[derive(Default)]
struct Packed {
    runs: Box<[Run]>,
    bytes: Box<[u8]>,
}

/// The tenures of some addresses, without their UIDs, in about 20 bytes each and the name.
#[derive(Default)]
pub struct Extract {
    /// Only those that have had a tenure.
    addresses: HashMap<Block, Packed>,
    profiles: Vec<(Use, Name, Holder)>,
    nodes: Vec<Name>,
    numbers: [Numbering; 2],
    bytes: usize,
}

/// The bytes of some tenures, and for each its possible time and its place in them.
type Unsorted = (Vec<u8>, Vec<(Window, std::ops::Range<usize>)>);

/// Reads one stream.
pub struct Unpacker {
    addresses: Vec<Block>,
    /// For each address, if it has had a tenure.
    found: Vec<Option<Unsorted>>,
    profiles: Vec<u32>,
    nodes: Vec<u32>,
}

fn malformed() -> Error {
    Error::Invalid("an extract's columns do not fit each other".into())
}

impl Unpacker {
    /// For the answer to a request for `addresses`.
    pub fn new(addresses: Vec<Block>) -> Self {
        Self {
            found: vec![None; addresses.len()],
            addresses,
            profiles: Vec::new(),
            nodes: Vec::new(),
        }
    }

    /// Takes in what a message adds to the lists. It is apart from [`Unpacker::read`], which is most of
    /// the work, so that several streams can be read at once.
    pub fn learn(
        &mut self,
        message: &mut v1::ExtractResponse,
        into: &mut Extract,
    ) -> Result<(), Error> {
        let ([profiles, nodes], mut key) = (&mut into.numbers, Vec::new());
        for profile in message.profiles.drain(..) {
            let used_as = Use::from_number(profile.r#use.into()).ok_or_else(malformed)?;
            let holder = Holder::from(profile.holder.unwrap_or_default());
            profile_key(
                &mut key,
                used_as,
                &profile.network,
                &Holder::from_fields(holder.fields().map(Name::as_str)),
            );
            let add = || into.profiles.push((used_as, profile.network.into(), holder));
            self.profiles.push(profiles.number(&key, add));
        }
        for node in message.nodes.drain(..) {
            self.nodes
                .push(nodes.number(node.as_bytes(), || into.nodes.push(node.as_str().into())));
        }
        Ok(())
    }

    pub fn read(&mut self, message: &v1::ExtractResponse) -> Result<(), Error> {
        self.try_read(message).ok_or_else(malformed)
    }

    fn try_read(&mut self, message: &v1::ExtractResponse) -> Option<()> {
        let (places, times) = (message.places.as_chunks::<4>().0, message.times.as_chunks::<5>().0);
        let mut names = Some(message.names.as_str()).filter(|_| places.len() == times.len())?;
        for ([address, profile, node, length], steps) in
            places.iter().map(|it| it.map(|it| it as usize)).zip(times)
        {
            let (bytes, tenures) = self.found.get_mut(address)?.get_or_insert_default();
            let (start, name);
            (start, (name, names)) = (bytes.len(), names.split_at_checked(length)?);
            // What is needed to pass over it comes first.
            let span = steps[1..].iter().fold(0, |sum: i64, step| sum.wrapping_add(*step));
            let [earliest, since, leaving, until, _] = steps.map(zigzag);
            let rest = [
                since,
                leaving,
                until,
                (*self.profiles.get(profile)?).into(),
                (*self.nodes.get(node)?).into(),
            ];
            let rest_len = rest.map(encoded_len_varint).iter().sum::<usize>() + length;
            [earliest, zigzag(span), rest_len as u64]
                .into_iter()
                .chain(rest)
                .for_each(|it| encode_varint(it, bytes));
            bytes.extend_from_slice(name.as_bytes());
            let possible =
                Window { from: Time(steps[0]), until: Time(steps[0].wrapping_add(span)) };
            tenures.push((possible, start..bytes.len()));
        }
        for place in &message.seen {
            self.found.get_mut(*place as usize)?.get_or_insert_default();
        }
        Some(())
    }

    /// Adds what the stream has brought.
    pub fn finish(self, into: &mut Extract) {
        for (address, found) in self.addresses.into_iter().zip(self.found) {
            let Some((unsorted, mut tenures)) = found else { continue };
            tenures.sort_by_key(|(possible, _)| possible.from);
            let (mut bytes, mut latest_so_far) =
                (Vec::with_capacity(unsorted.len()), Time(i64::MIN));
            let runs = tenures.chunks(RUN).map(|run| {
                for (possible, place) in run {
                    bytes.extend_from_slice(&unsorted[place.clone()]);
                    latest_so_far = latest_so_far.max(possible.until);
                }
                Run { earliest: run[0].0.from, latest_so_far, end: bytes.len() }
            });
            let packed = Packed { runs: runs.collect(), bytes: bytes.into() };
            into.bytes +=
                packed.bytes.len() + size_of_val(&*packed.runs) + size_of::<(Block, Packed)>();
            into.addresses.insert(address, packed);
        }
    }
}

fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

#[inline]
fn number(bytes: &mut &[u8]) -> u64 {
    decode_varint(bytes).unwrap_or_default()
}

#[inline]
fn signed(bytes: &mut &[u8]) -> i64 {
    let number = number(bytes);
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

impl Packed {
    /// The bytes of the runs that may have lasted into `window`.
    fn near(&self, window: Window) -> &[u8] {
        let first = self.runs.partition_point(|run| run.latest_so_far < window.from);
        let count =
            self.runs[first..].iter().take_while(|run| run.earliest <= window.until).count();
        let end_of = |runs: &[Run]| runs.last().map_or(0, |run| run.end);
        &self.bytes[end_of(&self.runs[..first])..end_of(&self.runs[..first + count])]
    }
}

impl Extract {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Brings what some calls of [`Extract::find`] will read into the processor's cache. Each would wait for
    /// memory several times in a row; here the waits of all of them overlap.
    pub fn prefetch(&self, questions: impl Iterator<Item = (Block, Window)>) {
        let found = Vec::from_iter(
            questions.filter_map(|(address, time)| Some((self.addresses.get(&address)?, time))),
        );
        let runs =
            found.iter().flat_map(|(it, _)| it.runs.iter().step_by(2.max(it.runs.len() / 16)));
        black_box(runs.fold(0, |all, run| all ^ run.end));
        let near = Vec::from_iter(found.iter().map(|(packed, time)| packed.near(*time)));
        black_box(
            near.iter()
                .flat_map(|it| it.iter().step_by(64).take(5).chain(it.last()))
                .fold(0, |all, byte| all ^ byte),
        );
    }

    /// Adds the tenures of `address` that may have lasted into `window`. Says whether it has any at all.
    pub fn find<'a>(
        &'a self,
        address: Block,
        window: Window,
        found: &mut Vec<Tenure<&'a str>>,
    ) -> bool {
        let Some(packed) = self.addresses.get(&address) else { return false };
        let mut later = packed.near(window);
        while !later.is_empty() {
            let earliest = Time(signed(&mut later));
            let (latest, len) =
                (Time(earliest.0.wrapping_add(signed(&mut later))), number(&mut later));
            let mut rest;
            (rest, later) = later.split_at(len as usize);
            if earliest > window.until {
                break;
            } else if latest < window.from {
                continue;
            }
            let mut after = |time: Time| Time(time.0.wrapping_add(signed(&mut rest)));
            let since = after(earliest);
            let leaving = after(since);
            let bounds = Bounds { earliest, since, leaving, until: after(leaving), latest };
            let (used_as, network, profile) = &self.profiles[number(&mut rest) as usize];
            let (node, name) = (
                &*self.nodes[number(&mut rest) as usize],
                str::from_utf8(rest).unwrap_or_default(),
            );
            let Holder { cluster, kind, namespace, workload, manager, purpose, .. } = profile;
            let holder = Holder::<&str> {
                cluster,
                kind,
                namespace,
                name,
                uid: "",
                node,
                workload,
                manager,
                purpose,
            };
            found.push(Tenure { bounds, block: address, used_as: *used_as, network, holder });
        }
        true
    }
}
