//! The parts of a dump, each appended to a buffer. Values take their plain encodings, uncompressed.
//!
//! ```text
//! header, (aux | select | key, value)..., END, checksum
//! ```

use herdless_collections::{Collection, Hash};

pub use crate::code::END;
use crate::code::*;
use crate::stream::write_stream;

/// Hashes and sets of up to this many items may be packed, where finding one by its index is slow.
const MAX_PACKED_ITEMS: usize = 512;

/// A value to write.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    String(&'a [u8]),
    Collection(&'a Collection),
}

impl Source<'_> {
    pub(crate) fn kind(self, dialect: Dialect) -> u8 {
        match self {
            Source::String(_) => STRING,
            Source::Collection(Collection::List(_)) => LIST,
            Source::Collection(Collection::Set(_)) => SET,
            Source::Collection(Collection::Hash(hash)) if hash.next_expiry().is_some() => match dialect {
                Dialect::Redis => REDIS_HASH_EXPIRING,
                Dialect::Valkey => VALKEY_HASH_EXPIRING,
            },
            Source::Collection(Collection::Hash(_)) => HASH,
            Source::Collection(Collection::Stream(_)) => STREAM_3,
            Source::Collection(Collection::SortedSet(_)) => ZSET,
        }
    }
}

/// Fields that expire take a version that only Redis 7.4 and later load, or else only Valkey 9 and later.
pub(crate) fn version(has_field_expiries: bool, dialect: Dialect) -> u16 {
    match dialect {
        _ if !has_field_expiries => WRITTEN_VERSION,
        Dialect::Redis => FIELD_EXPIRY_VERSION,
        Dialect::Valkey => VALKEY_VERSION,
    }
}

/// Starts a dump.
pub fn header(out: &mut Vec<u8>, has_field_expiries: bool, dialect: Dialect) {
    out.extend(match version(has_field_expiries, dialect) {
        VALKEY_VERSION => format!("VALKEY{VALKEY_VERSION:03}").into_bytes(),
        version => format!("REDIS{version:04}").into_bytes(),
    });
}

#[inline]
pub(crate) fn time(out: &mut Vec<u8>, unix_ms: i64) {
    out.extend_from_slice(&unix_ms.to_le_bytes());
}

#[inline]
pub fn length(out: &mut Vec<u8>, length: u64) {
    match length {
        ..0x40 => out.push(length as u8),
        0x40..0x4000 => out.extend_from_slice(&(length as u16 | 0x4000).to_be_bytes()),
        0x4000..=0xffff_ffff => {
            out.push(LENGTH_32);
            out.extend_from_slice(&(length as u32).to_be_bytes());
        }
        _ => {
            out.push(LENGTH_64);
            out.extend_from_slice(&length.to_be_bytes());
        }
    }
}

/// A string is its [`length`], and then its bytes.
#[inline]
pub fn string(out: &mut Vec<u8>, bytes: &[u8]) {
    length(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Starts an AUX field. A string must follow.
pub fn aux(out: &mut Vec<u8>, name: &str) {
    out.push(AUX);
    string(out, name.as_bytes());
}

pub fn select(out: &mut Vec<u8>, db: usize) {
    out.push(SELECT_DB);
    length(out, db as u64);
}

/// Starts a key. Its [`string`] or its [`items`] must follow.
#[inline]
pub fn key(out: &mut Vec<u8>, name: &[u8], expiry: Option<i64>, value: Source<'_>, dialect: Dialect) {
    if let Some(unix_ms) = expiry {
        out.push(EXPIRY_MS);
        time(out, unix_ms);
    }
    out.push(value.kind(dialect));
    string(out, name);
}

/// Writes a collection from the item `from` on, until `out` holds `enough` bytes.
/// Returns the item to go on with, if there is one.
pub fn items(
    out: &mut Vec<u8>,
    collection: &Collection,
    from: usize,
    enough: usize,
    dialect: Dialect,
) -> Option<usize> {
    let count = if let Collection::Hash(hash) = collection { hash.stored_len() } else { collection.len() };
    if from == 0 && !matches!(collection, Collection::Stream(_)) {
        collection
            .next_expiry()
            .into_iter()
            .filter(|_| dialect == Dialect::Redis)
            .for_each(|earliest| time(out, earliest));
        length(out, count as u64);
    }
    let mut part = Part { out, enough, from, next: from, total: 0 };
    match collection {
        Collection::List(list) => part.fill(count, |from| list.range(from..count), string),
        Collection::SortedSet(set) => part.fill(
            count,
            |from| set.range(from..count),
            |out, (member, score)| {
                string(out, member);
                out.extend_from_slice(&score.to_le_bytes());
            },
        ),
        Collection::Hash(hash) => [hash]
            .into_iter()
            .chain(hash.hidden())
            .for_each(|some| fields(&mut part, some, hash.next_expiry(), dialect)),
        Collection::Set(set) if count <= MAX_PACKED_ITEMS => {
            part.fill(count, |from| set.iter().skip(from), |out, member| string(out, &member))
        }
        Collection::Set(set) => {
            part.fill(count, |from| from..count, |out, index| string(out, &set.nth(index)))
        }
        Collection::Stream(stream) => write_stream(&mut part, stream),
    }
    (part.next < part.total).then_some(part.next)
}

fn fields(part: &mut Part<'_>, hash: &Hash, earliest: Option<i64>, dialect: Dialect) {
    let write = |out: &mut Vec<u8>, (index, (name, value))| {
        if let (Some(earliest), Dialect::Redis) = (earliest, dialect) {
            length(out, hash.expiry(index).map_or(0, |expiry| expiry.abs_diff(earliest) + 1));
        }
        string(out, name);
        string(out, value);
        if earliest.is_some() && dialect == Dialect::Valkey {
            time(out, hash.expiry(index).unwrap_or(-1));
        }
    };
    match hash.len() {
        count @ ..=MAX_PACKED_ITEMS => part.fill(count, |from| hash.iter().enumerate().skip(from), write),
        count => part.fill(count, |from| (from..count).map(|index| (index, hash.nth(index))), write),
    }
}

/// One call's share of a value, whose items are numbered through all of its sections.
pub(crate) struct Part<'a> {
    out: &'a mut Vec<u8>,
    enough: usize,
    from: usize,
    next: usize,
    /// The items in the sections so far.
    total: usize,
}

impl Part<'_> {
    /// Writes what falls to this part of a section of `count` items, which `items` gives from any one on.
    /// A part has at least one item.
    pub fn fill<I: Iterator>(
        &mut self,
        count: usize,
        items: impl FnOnce(usize) -> I,
        write: impl Fn(&mut Vec<u8>, I::Item),
    ) {
        let section = self.total..self.total + count;
        self.total = section.end;
        if !section.contains(&self.next) {
            return;
        }
        for item in items(self.next - section.start) {
            if self.next > self.from && self.out.len() >= self.enough {
                break;
            }
            write(self.out, item);
            self.next += 1;
        }
    }
}
