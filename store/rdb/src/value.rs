//! Values, in each of their encodings.

use std::borrow::Cow;
use std::io::BufRead;

use herdless_collections::{Collection, End, List, Set, SortedSet};

use crate::code::*;
use crate::error::{Error, Result, ensure};
use crate::foreign::Foreign;
use crate::input::Input;
use crate::packed::Layout;

/// From this size on, a string takes its buffer with it.
const MIN_OWNED_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub enum Value<'a> {
    String(Cow<'a, [u8]>),
    /// Old dumps may hold an empty one.
    Collection(Collection),
    Foreign(Foreign),
}

/// Room for the strings of one item, kept from one value to the next.
pub type Buffers = [Vec<u8>; 2];

fn add_member(set: &mut Set, member: &[u8]) -> Result {
    ensure(set.insert(member), "a set repeats a member")
}

fn add_scored(set: &mut SortedSet, member: &[u8], score: f64) -> Result {
    ensure(!score.is_nan(), "a score is not a number")?;
    ensure(set.insert(member, score).is_none(), "a sorted set repeats a member")
}

fn parse_score(text: &[u8]) -> f64 {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN)
}

fn layout(kind: u8) -> Layout {
    match kind {
        SET_INTSET => Layout::Intset,
        LIST_ZIPLIST | ZSET_ZIPLIST | HASH_ZIPLIST | LIST_OF_ZIPLISTS => Layout::Ziplist,
        _ => Layout::Listpack,
    }
}

impl<R: BufRead> Input<R> {
    pub(crate) fn value<'a>(
        &mut self,
        kind: u8,
        dialect: Dialect,
        buffers: &'a mut Buffers,
    ) -> Result<Value<'a>> {
        let first = &mut buffers[0];
        Ok(match (kind, dialect) {
            (STRING, _) => {
                let [bytes, _] = buffers;
                self.string(bytes)?;
                if bytes.len() < MIN_OWNED_BYTES {
                    return Ok(Value::String(Cow::Borrowed(bytes)));
                }
                bytes.shrink_to_fit();
                Value::String(Cow::Owned(std::mem::take(bytes)))
            }
            (LIST | LIST_ZIPLIST | LIST_OF_ZIPLISTS | LIST_OF_LISTPACKS, _) => {
                Value::Collection(self.list(kind, first)?.into())
            }
            (SET | SET_INTSET | SET_LISTPACK, _) => Value::Collection(self.set(kind, first)?.into()),
            (ZSET | ZSET_TEXT | ZSET_ZIPLIST | ZSET_LISTPACK, _) => {
                Value::Collection(self.sorted_set(kind, buffers)?.into())
            }
            (HASH | HASH_ZIPMAP | HASH_ZIPLIST | HASH_LISTPACK, _)
            | (VALKEY_HASH_EXPIRING, Dialect::Valkey)
            | (REDIS_HASH_EXPIRING | REDIS_HASH_LISTPACK_EXPIRING, Dialect::Redis) => {
                Value::Collection(self.hash(kind, buffers)?.into())
            }
            (REDIS_HASH_TEMPLATE_LISTPACK..=REDIS_HASH_TEMPLATE_REFERENCE, Dialect::Redis) => {
                Value::Collection(self.templated_hash(kind, first)?.into())
            }
            (STREAM_1 | STREAM_2 | STREAM_3, _) | (REDIS_STREAM_4 | REDIS_STREAM_5, Dialect::Redis) => {
                Value::Collection(self.stream(kind, buffers)?.into())
            }
            (REDIS_ARRAY, Dialect::Redis) => Value::Foreign(self.skip_array()?),
            (MODULE, _) => Value::Foreign(self.skip_module()?),
            _ => return Err(Error::UnknownType(kind)),
        })
    }

    pub(crate) fn packed<const N: usize>(
        &mut self,
        kind: u8,
        buffer: &mut Vec<u8>,
        visit: impl FnMut([&[u8]; N]) -> Result,
    ) -> Result {
        self.string(buffer)?;
        layout(kind).rows(buffer, visit)
    }

    fn list(&mut self, kind: u8, buffer: &mut Vec<u8>) -> Result<List> {
        const PLAIN_NODE: u64 = 1;
        const PACKED_NODE: u64 = 2;
        let mut list = List::default();
        let mut push = |[element]: [&[u8]; 1]| {
            list.push(End::Back, element);
            Ok(())
        };
        for _ in 0..if kind == LIST_ZIPLIST { 1 } else { self.length()? } {
            let node = match kind {
                LIST => PLAIN_NODE,
                LIST_OF_LISTPACKS => self.length()?,
                _ => PACKED_NODE,
            };
            match node {
                PLAIN_NODE => self.string(buffer).and_then(|()| push([buffer]))?,
                PACKED_NODE => self.packed(kind, buffer, &mut push)?,
                _ => return Err(Error::Corrupt("a list's node has an unknown form")),
            }
        }
        Ok(list)
    }

    fn set(&mut self, kind: u8, buffer: &mut Vec<u8>) -> Result<Set> {
        let mut set = Set::default();
        match kind {
            SET => self.repeat(|input| input.string(buffer).and_then(|()| add_member(&mut set, buffer)))?,
            _ => self.packed(kind, buffer, |[member]| add_member(&mut set, member))?,
        }
        Ok(set)
    }

    fn sorted_set(&mut self, kind: u8, [first, second]: &mut Buffers) -> Result<SortedSet> {
        let mut set = SortedSet::default();
        match kind {
            ZSET | ZSET_TEXT => self.repeat(|input| {
                input.string(first)?;
                let score = if kind == ZSET {
                    f64::from_le_bytes(input.array()?)
                } else {
                    input.text_score(second)?
                };
                add_scored(&mut set, first, score)
            })?,
            _ => {
                self.packed(kind, first, |[member, score]| add_scored(&mut set, member, parse_score(score)))?
            }
        }
        Ok(set)
    }

    fn text_score(&mut self, buffer: &mut Vec<u8>) -> Result<f64> {
        match self.byte()? {
            253 => Ok(f64::NAN),
            254 => Ok(f64::INFINITY),
            255 => Ok(f64::NEG_INFINITY),
            count => self.bytes(count.into(), buffer).map(|()| parse_score(buffer)),
        }
    }
}
