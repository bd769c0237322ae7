//! Reading a stream, in any of its five versions.

use std::collections::BTreeMap;
use std::io::BufRead;

use herdless_collections::Stream;
use herdless_collections::stream::{Delivery, Group, History, Log, StreamId};

use super::{DELETED, SAME_NAMES, UNKNOWN};
use crate::code::*;
use crate::error::{Error, Result, ensure};
use crate::input::Input;
use crate::packed::{Element, Listpack};
use crate::value::Buffers;

const BAD_NODE: &str = "a stream's node is malformed";
/// Names this long may be stored again with each entry that shares them, which counts as decompression.
const LONG_NAMES_BYTES: usize = 1024;
/// The consumer that gets the entries which `XNACK` left without one.
const NOBODY: &[u8] = b"";

fn number(node: &mut Listpack<'_>) -> Result<i64> {
    match node.element()? {
        Element::Integer(number) => Ok(number),
        Element::Bytes(_) => Err(Error::Corrupt(BAD_NODE)),
    }
}

/// Adds a node's entries to the stream.
fn add_node(stream: &mut Stream, base: StreamId, packed: &[u8], may_inflate: &mut u64) -> Result {
    let node = &mut Listpack::open(packed)?;
    let (live, _deleted, len_before) = (number(node)?, number(node)?, stream.len());
    let names = (0..number(node)?).map(|_| node.element()).collect::<Result<Vec<_>>>()?;
    let name_bytes: usize = names.iter().map(|name| name.text(&mut itoa::Buffer::new()).len()).sum();
    ensure(number(node)? == 0, BAD_NODE)?;
    let (mut elements, mut digits) = (Vec::new(), Vec::new());
    while !node.is_at_end() {
        let flags = number(node)?;
        let ms = base.ms.wrapping_add_signed(number(node)?);
        let id = StreamId { ms, sequence: base.sequence.wrapping_add_signed(number(node)?) };
        elements.clear();
        if flags & SAME_NAMES == 0 {
            for _ in 0..number(node)? {
                elements.extend([node.element()?, node.element()?]);
            }
        } else {
            for name in &names {
                elements.extend([*name, node.element()?]);
            }
            if name_bytes >= LONG_NAMES_BYTES && stream.len() > len_before {
                *may_inflate = may_inflate.checked_sub(name_bytes as u64).ok_or(Error::TooLarge)?;
            }
        }
        number(node)?;
        if flags & DELETED == 0 {
            digits.resize(elements.len(), itoa::Buffer::new());
            let texts: Vec<_> =
                elements.iter().zip(&mut digits).map(|(element, digits)| element.text(digits)).collect();
            ensure(stream.push(id, texts.as_chunks().0), "a stream's entry is empty or out of order")?;
        }
    }
    ensure(live == (stream.len() - len_before) as i64, BAD_NODE)
}

impl<R: BufRead> Input<R> {
    pub(crate) fn stream(&mut self, kind: u8, [first, second]: &mut Buffers) -> Result<Stream> {
        let mut stream = Stream::default();
        self.repeat(|input| {
            input.string(first)?;
            input.string(second)?;
            let base = first[..].try_into().map_err(|_| Error::Corrupt(BAD_NODE))?;
            add_node(&mut stream, u128::from_be_bytes(base).into(), second, &mut input.may_inflate)
        })?;
        let len = self.length()?;
        let mut history = History { last_id: self.id()?, max_deleted_id: StreamId::MIN, entries_added: len };
        if kind >= STREAM_2 {
            let _oldest = self.id()?;
            (history.max_deleted_id, history.entries_added) = (self.id()?, self.length()?);
        }
        let is_sound = len == stream.len() as u64 && stream.set_history(history);
        ensure(is_sound, "a stream's length or last id does not match its entries")?;
        self.repeat(|input| {
            input.string(first)?;
            let group = input.group(kind, stream.log(), second)?;
            ensure(stream.add_group(first, group), "a stream repeats a group")
        })?;
        if kind >= REDIS_STREAM_4 {
            // What `XADD IDMP` keeps: two limits, each producer's recent ids with their entries, and two counts.
            self.skip_lengths(2)?;
            self.repeat(|producer| {
                producer.skip_string()?;
                producer.repeat(|id| id.skip_string().and_then(|()| id.skip_lengths(2)))
            })?;
            self.skip_lengths(2)?;
        }
        Ok(stream)
    }

    fn id(&mut self) -> Result<StreamId> {
        Ok(StreamId { ms: self.length()?, sequence: self.length()? })
    }

    fn raw_id(&mut self) -> Result<StreamId> {
        Ok(u128::from_be_bytes(self.array()?).into())
    }

    fn group(&mut self, kind: u8, log: &Log, name: &mut Vec<u8>) -> Result<Group> {
        let last_delivered = self.id()?;
        let entries_read = match kind {
            STREAM_1 => log.added_up_to(last_delivered),
            _ => Some(self.length()?).filter(|read| *read as i64 != UNKNOWN),
        };
        let (mut group, mut unassigned) = (Group::new(last_delivered, entries_read), BTreeMap::new());
        self.repeat(|input| {
            let (id, delivery) = (input.raw_id()?, Delivery { at: input.time()?, count: input.length()? });
            ensure(unassigned.insert(id, delivery).is_none(), "a group repeats a pending entry")
        })?;
        self.repeat(|input| {
            input.string(name)?;
            let seen_at = input.time()?;
            ensure(group.see(name, seen_at), "a group repeats a consumer")?;
            match if kind >= STREAM_3 { input.time()? } else { seen_at } {
                UNKNOWN => {}
                active_at => group.mark_active(name, active_at),
            }
            input.repeat(|input| {
                let id = input.raw_id()?;
                let delivery =
                    unassigned.remove(&id).ok_or(Error::Corrupt("a consumer holds what is not pending"))?;
                group.assign(id, name, delivery);
                Ok(())
            })
        })?;
        if kind >= REDIS_STREAM_5 {
            // The order in which entries were given back.
            self.repeat(|input| input.raw_id().map(drop))?;
        }
        for (id, delivery) in unassigned {
            if group.consumer(NOBODY).is_none() {
                group.see(NOBODY, delivery.at);
            }
            group.assign(id, NOBODY, delivery);
        }
        Ok(group)
    }
}
