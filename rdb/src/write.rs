//! The parts of a version 11 dump, each appended to a buffer. Values take their plain encodings, uncompressed.
//!
//! ```text
//! header, (aux | select | key, value)..., END, checksum
//! ```

use herdless_collections::Collection;

pub use crate::code::END;
use crate::code::*;

/// Hashes and sets of up to this many items may be packed, where finding one by its index is slow.
const MAX_PACKED_ITEMS: usize = 512;

/// A value to write.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    String(&'a [u8]),
    Collection(&'a Collection),
}

impl Source<'_> {
    pub(crate) fn kind(self) -> u8 {
        match self {
            Source::String(_) => STRING,
            Source::Collection(Collection::List(_)) => LIST,
            Source::Collection(Collection::Set(_)) => SET,
            Source::Collection(Collection::Hash(_)) => HASH,
            Source::Collection(Collection::SortedSet(_)) => ZSET,
        }
    }
}

pub fn header(out: &mut Vec<u8>) {
    out.extend(format!("REDIS{WRITTEN_VERSION:04}").bytes());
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
pub fn key(out: &mut Vec<u8>, name: &[u8], expiry: Option<i64>, value: Source<'_>) {
    if let Some(unix_ms) = expiry {
        out.push(EXPIRY_MS);
        out.extend_from_slice(&unix_ms.to_le_bytes());
    }
    out.push(value.kind());
    string(out, name);
}

/// Writes a collection from the item `from` on, until `out` holds `enough` bytes.
/// Returns the item to go on with, if there is one.
pub fn items(out: &mut Vec<u8>, collection: &Collection, from: usize, enough: usize) -> Option<usize> {
    let count = collection.len();
    if from == 0 {
        length(out, count as u64);
    }
    let pair =
        |out: &mut Vec<u8>, (field, value)| [field, value].into_iter().for_each(|bytes| string(out, bytes));
    let mut part = Part { out, enough, next: from };
    match collection {
        Collection::List(list) => part.fill(list.range(from..count), string),
        Collection::SortedSet(set) => part.fill(set.range(from..count), |out, (member, score)| {
            string(out, member);
            out.extend_from_slice(&score.to_le_bytes());
        }),
        Collection::Hash(hash) if count <= MAX_PACKED_ITEMS => part.fill(hash.iter().skip(from), pair),
        Collection::Hash(hash) => part.fill((from..count).map(|index| hash.nth(index)), pair),
        Collection::Set(set) if count <= MAX_PACKED_ITEMS => {
            part.fill(set.iter().skip(from), |out, member| string(out, &member))
        }
        Collection::Set(set) => part.fill(from..count, |out, index| string(out, &set.nth(index))),
    }
    (part.next < count).then_some(part.next)
}

struct Part<'a> {
    out: &'a mut Vec<u8>,
    enough: usize,
    next: usize,
}

impl Part<'_> {
    fn fill<T>(&mut self, items: impl Iterator<Item = T>, write: impl Fn(&mut Vec<u8>, T)) {
        for item in items {
            write(self.out, item);
            self.next += 1;
            if self.out.len() >= self.enough {
                break;
            }
        }
    }
}
