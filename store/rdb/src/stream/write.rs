//! Writing a stream, in the third version: that of Redis 7.2.

use std::iter::once;

use herdless_collections::Stream;
use herdless_collections::stream::{Group, StreamEntry, StreamId};

use super::{SAME_NAMES, UNKNOWN};
use crate::packed::ListpackWriter;
use crate::write::{Part, length, string, time};

fn id(out: &mut Vec<u8>, id: StreamId) {
    length(out, id.ms);
    length(out, id.sequence);
}

fn raw_id(out: &mut Vec<u8>, id: StreamId) {
    out.extend(u128::from(id).to_be_bytes());
}

fn node<'a>(out: &mut Vec<u8>, entries: impl ExactSizeIterator<Item = StreamEntry<'a>>) {
    let (mut node, mut entries) = (ListpackWriter::default(), entries.peekable());
    let first = entries.peek().expect("no block is empty").clone();
    let names = || first.fields.clone().map(|[name, _]| name);
    [entries.len(), 0, first.fields.len()].into_iter().for_each(|count| node.integer(count as i64));
    names().for_each(|name| node.bytes(name));
    node.integer(0);
    for StreamEntry { id, fields } in entries {
        let (same_names, before) = (fields.clone().map(|[name, _]| name).eq(names()), node.len);
        node.integer(if same_names { SAME_NAMES } else { 0 });
        node.integer(id.ms.wrapping_sub(first.id.ms) as i64);
        node.integer(id.sequence.wrapping_sub(first.id.sequence) as i64);
        if !same_names {
            node.integer(fields.len() as i64);
        }
        fields.for_each(|pair| pair[usize::from(same_names)..].iter().for_each(|bytes| node.bytes(bytes)));
        node.integer((node.len - before) as i64);
    }
    string(out, &u128::from(first.id).to_be_bytes());
    string(out, &node.finish());
}

fn single(part: &mut Part<'_>, write: impl Fn(&mut Vec<u8>)) {
    part.fill(1, |_| once(()), |out, ()| write(out));
}

fn group(part: &mut Part<'_>, name: &[u8], group: &Group) {
    single(part, |out| {
        string(out, name);
        id(out, group.last_delivered);
        length(out, group.entries_read.unwrap_or(UNKNOWN as u64));
        length(out, group.pending_len() as u64);
    });
    part.fill(
        group.pending_len(),
        |from| group.pending_at(from),
        |out, (id, pending)| {
            raw_id(out, *id);
            time(out, pending.delivery.at);
            length(out, pending.delivery.count);
        },
    );
    single(part, |out| length(out, group.consumer_count() as u64));
    for (name, consumer) in group.consumers() {
        single(part, |out| {
            string(out, name);
            time(out, consumer.seen_at);
            time(out, consumer.active_at.unwrap_or(UNKNOWN));
            length(out, consumer.pending_len() as u64);
        });
        part.fill(consumer.pending_len(), |from| consumer.pending_at(from), raw_id);
    }
}

pub(crate) fn write_stream(part: &mut Part<'_>, stream: &Stream) {
    let (log, history) = (stream.log(), stream.log().history());
    single(part, |out| length(out, log.block_count() as u64));
    part.fill(log.block_count(), |from| log.blocks_at(from), node);
    single(part, |out| {
        length(out, log.len() as u64);
        for bound in [history.last_id, log.oldest().unwrap_or_default(), history.max_deleted_id] {
            id(out, bound);
        }
        length(out, history.entries_added);
        length(out, stream.group_count() as u64);
    });
    stream.groups().for_each(|(name, each)| group(part, name, each));
}
