//! Hashes, sets, sorted sets, lists, streams, places and bits.

mod algebra;
mod bitfield;
mod bits;
mod field_expiry;
mod geo;
mod hashes;
mod lists;
mod pops;
mod sampling;
mod scanning;
mod sets;
mod sort;
mod sorted_set_algebra;
mod sorted_set_ranges;
mod sorted_sets;
mod streams;

use std::ops::Range;

use herdless_collections::{Collection, End, Variant};
use herdless_protocol::Output;
use herdless_store::{Event, Ttl, Value};

use crate::exec::args::{at_least, integer, is, one_of};
use crate::exec::{Args, Context, Error, Family, KeySpec, Outcome};

pub const FAMILIES: &[Family] = &[
    hashes::FAMILY,
    field_expiry::FAMILY,
    sets::FAMILY,
    sorted_sets::FAMILY,
    sorted_set_ranges::FAMILY,
    sorted_set_algebra::FAMILY,
    pops::SORTED_SET_FAMILY,
    lists::FAMILY,
    pops::LIST_FAMILY,
    streams::FAMILY,
    bits::FAMILY,
    bitfield::FAMILY,
    geo::FAMILY,
    sort::FAMILY,
];

// What most commands do with their only key.
const MEASURES: &[KeySpec] = &[key!(1: RO)];
const READS: &[KeySpec] = &[key!(1: RO | ACCESS)];
const INSERTS: &[KeySpec] = &[key!(1: RW | INSERT)];
const UPDATES: &[KeySpec] = &[key!(1: RW | UPDATE)];
const READS_AND_UPDATES: &[KeySpec] = &[key!(1: RW | ACCESS | UPDATE)];
const DELETES: &[KeySpec] = &[key!(1: RW | DELETE)];
const POPS: &[KeySpec] = &[key!(1: RW | ACCESS | DELETE)];
const MOVES: &[KeySpec] = &[key!(1: RW | ACCESS | DELETE), key!(2: RW | INSERT)];

const NO_KEYS: &str = "ERR numkeys should be greater than 0";

/// An integer whose sign picks a direction or a mode.
fn signed_count(arg: &[u8]) -> Outcome<i64> {
    match integer(arg)? {
        i64::MIN => {
            Err(format!("ERR value is out of range, value must between -{0} and {0}", i64::MAX).into())
        }
        count => Ok(count),
    }
}

/// The count that may follow the key of a command that pops.
fn pop_count(args: Args<'_>) -> Outcome<Option<usize>> {
    match args[2..] {
        [] => Ok(None),
        [count] => at_least(0, count, "ERR value is out of range, must be positive").map(Some),
        _ => Err(Error::SYNTAX),
    }
}

/// A limit for which 0 means none.
fn or_unlimited(limit: usize) -> usize {
    if limit == 0 { usize::MAX } else { limit }
}

/// The indexes from `start` to `stop`, both included, that exist. Negative ones count from the end.
fn index_range(start: i64, stop: i64, len: usize) -> Range<usize> {
    let len = len as i64;
    let from_start = |index: i64| if index < 0 { index + len } else { index };
    let start = from_start(start).clamp(0, len);
    start as usize..from_start(stop).saturating_add(1).clamp(start, len) as usize
}

/// Replies with the length of the collection at the first key.
fn length<C: Variant>(cx: &mut Context<'_>, args: Args<'_>, len: fn(&C) -> usize) -> Outcome {
    cx.out.count(cx.keyspace.key(args[1]).read_collection()?.map_or(0, len));
    Ok(())
}

/// Lets `remove` work on the collection if there is one, and replies with how many items it says went.
fn removing<C: Variant>(
    cx: &mut Context<'_>,
    key: &[u8],
    event: &'static str,
    remove: impl FnOnce(&mut C) -> Outcome<usize>,
) -> Outcome {
    let mut removed = 0;
    if let Some(mut collection) = cx.keyspace.key(key).edit::<C>()? {
        removed = remove(&mut collection)?;
        if removed > 0 {
            collection.changed(event);
        }
    }
    cx.out.count(removed);
    Ok(())
}

/// Removes the items named after the first key.
fn remove_each<C: Variant>(
    cx: &mut Context<'_>,
    args: Args<'_>,
    event: &'static str,
    remove: fn(&mut C, &[u8]) -> bool,
) -> Outcome {
    removing(cx, args[1], event, |all| Ok(args[2..].iter().filter(|item| remove(all, item)).count()))
}

/// Puts a result in place of `key`'s value, or deletes the key if it is empty, and replies with its length.
fn store(cx: &mut Context<'_>, key: &[u8], result: impl Into<Collection>, event: &'static str) -> Outcome {
    let result = result.into();
    cx.out.count(result.len());
    if result.is_empty() {
        cx.keyspace.key(key).delete(Event::DEL);
    } else {
        let event = Event::of_collection(&result, event);
        cx.keyspace.as_edits(result.memory(), |keyspace| {
            keyspace.key(key).set(Value::Collection(result), Ttl::Never, event)
        });
    }
    Ok(())
}

/// Starts an array of `count` names. With their values, it is flat in RESP2 and made of pairs in RESP3.
fn pairs_header(out: &mut Output, count: usize, with_values: bool) {
    out.array(if with_values && !out.is_resp3() { count * 2 } else { count });
}

/// One item after [`pairs_header`].
fn write_pair<V>(
    out: &mut Output,
    (name, value): (impl AsRef<[u8]>, V),
    write_value: Option<fn(&mut Output, V)>,
) {
    let Some(write_value) = write_value else { return out.bulk(name) };
    if out.is_resp3() {
        out.array(2);
    }
    out.bulk(name);
    write_value(out, value);
}

/// A sorted set's `count` members, with or without their scores.
fn write_scored(
    out: &mut Output,
    count: usize,
    pairs: impl Iterator<Item = (impl AsRef<[u8]>, f64)>,
    with_scores: bool,
) {
    pairs_header(out, count, with_scores);
    pairs.for_each(|pair| write_pair(out, pair, with_scores.then_some(Output::double)));
}

/// Walks `items` away from `end`.
fn starting_at<I: DoubleEndedIterator>(end: End, mut items: I) -> impl Iterator<Item = I::Item> {
    std::iter::from_fn(move || if end == End::Front { items.next() } else { items.next_back() })
}
