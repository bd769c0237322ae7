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
use herdless_protocol::{Output, parse_integer};
use herdless_store::{Event, Ttl, Value};

use crate::exec::args::integer;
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

const NOT_POSITIVE: &str = "ERR value is out of range, must be positive";
const NO_KEYS: &str = "ERR numkeys should be greater than 0";

fn is(arg: &[u8], word: &str) -> bool {
    arg.eq_ignore_ascii_case(word.as_bytes())
}

/// The value that goes with the word in `arg`.
fn one_of<T: Copy>(arg: &[u8], choices: &[(&str, T)]) -> Outcome<T> {
    choices.iter().find(|(word, _)| is(arg, word)).map(|&(_, value)| value).ok_or(Error::SYNTAX)
}

/// An integer of `least` or more. Anything else gets the same `error`.
fn at_least(least: usize, arg: &[u8], error: &'static str) -> Outcome<usize> {
    let number = parse_integer(arg).and_then(|number| usize::try_from(number).ok());
    number.filter(|&number| number >= least).ok_or(error.into())
}

/// An integer whose sign picks a direction or a mode.
fn signed_count(arg: &[u8]) -> Outcome<i64> {
    match integer(arg)? {
        i64::MIN => {
            Err(format!("ERR value is out of range, value must between {} and {}", -i64::MAX, i64::MAX)
                .into())
        }
        count => Ok(count),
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

/// Removes the items named after the first key, and replies with how many there were.
fn remove_each<C: Variant>(
    cx: &mut Context<'_>,
    args: Args<'_>,
    event: &'static str,
    remove: fn(&mut C, &[u8]) -> bool,
) -> Outcome {
    let mut removed = 0;
    if let Some(mut collection) = cx.keyspace.key(args[1]).edit::<C>()? {
        removed = args[2..].iter().filter(|item| remove(&mut collection, item)).count();
        if removed > 0 {
            collection.changed(event);
        }
    }
    cx.out.count(removed);
    Ok(())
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
