//! Taking from the ends of lists and sorted sets, at once or after blocking.

use std::ops::Range;

use herdless_collections::End::{self, Back, Front};
use herdless_collections::{List, SortedSet, Variant};
use herdless_protocol::Output;
use herdless_store::Edit;

use super::{MOVES, NO_KEYS, POPS, at_least, is, lists, one_of, pop_count, starting_at};
use crate::commands::long_double::LongDouble;
use crate::exec::wait::blocking;
use crate::exec::{Args, Category, Command, Context, Error, Family, KeySpec, Outcome};
use crate::shared::request::Wanted;

const POPS_ANY: &[KeySpec] = &[key!(1 to -2 by 1: RW | ACCESS | DELETE)];
const POPS_COUNTED: &[KeySpec] = &[key!(count at 1 by 1: RW | ACCESS | DELETE)];
const POPS_COUNTED_AFTER_TIMEOUT: &[KeySpec] = &[key!(count at 2 by 1: RW | ACCESS | DELETE)];

#[rustfmt::skip]
pub const LIST_FAMILY: Family = Family { group: "list", category: Category::LIST, commands: &[
    Command::new("lpop", -2, |cx, args| pop_list(cx, args, Front), flags!(WRITE | FAST), POPS)
        .doc("key [count]", "Takes elements from the head."),
    Command::new("rpop", -2, |cx, args| pop_list(cx, args, Back), flags!(WRITE | FAST), POPS)
        .doc("key [count]", "Takes elements from the tail."),
    Command::new("blpop", -3, |cx, args| pop_one_or_block::<List>(cx, args, Front), flags!(WRITE | BLOCKING), POPS_ANY)
        .doc("key [key ...] timeout", "Takes the head of the first list that has one, or waits for it."),
    Command::new("brpop", -3, |cx, args| pop_one_or_block::<List>(cx, args, Back), flags!(WRITE | BLOCKING), POPS_ANY)
        .doc("key [key ...] timeout", "Takes the tail of the first list that has one, or waits for it."),
    Command::new("lmpop", -4, |cx, args| pop_many::<List>(cx, args, false), flags!(WRITE), POPS_COUNTED)
        .doc("numkeys key [key ...] <LEFT | RIGHT> [COUNT count]", "Takes elements from the first list that has any."),
    Command::new("blmpop", -5, |cx, args| pop_many::<List>(cx, args, true), flags!(WRITE | BLOCKING), POPS_COUNTED_AFTER_TIMEOUT)
        .doc("timeout numkeys key [key ...] <LEFT | RIGHT> [COUNT count]", "LMPOP that waits for an element."),
    Command::new("lmove", 5, |cx, args| move_element(cx, args, both_ends(args)?, None), flags!(WRITE | DENY_OOM), MOVES)
        .doc("source destination <LEFT | RIGHT> <LEFT | RIGHT>", "Moves an element from an end of one list to an end of another."),
    Command::new("blmove", 6, |cx, args| move_element(cx, args, both_ends(args)?, Some(args[5])), flags!(WRITE | DENY_OOM | BLOCKING), MOVES)
        .doc("source destination <LEFT | RIGHT> <LEFT | RIGHT> timeout", "LMOVE that waits for an element."),
    Command::new("rpoplpush", 3, |cx, args| move_element(cx, args, (Back, Front), None), flags!(WRITE | DENY_OOM), MOVES)
        .doc("source destination", "An older form of LMOVE RIGHT LEFT."),
    Command::new("brpoplpush", 4, |cx, args| move_element(cx, args, (Back, Front), Some(args[3])), flags!(WRITE | DENY_OOM | BLOCKING), MOVES)
        .doc("source destination timeout", "An older form of BLMOVE RIGHT LEFT."),
]};

#[rustfmt::skip]
pub const SORTED_SET_FAMILY: Family = Family { group: "sorted-set", category: Category::SORTEDSET, commands: &[
    Command::new("zpopmin", -2, |cx, args| pop_sorted(cx, args, Front), flags!(WRITE | FAST), POPS)
        .doc("key [count]", "Takes the members with the lowest scores."),
    Command::new("zpopmax", -2, |cx, args| pop_sorted(cx, args, Back), flags!(WRITE | FAST), POPS)
        .doc("key [count]", "Takes the members with the highest scores."),
    Command::new("bzpopmin", -3, |cx, args| pop_one_or_block::<SortedSet>(cx, args, Front), flags!(WRITE | BLOCKING | FAST), POPS_ANY)
        .doc("key [key ...] timeout", "Takes the lowest member of the first sorted set that has one, or waits for it."),
    Command::new("bzpopmax", -3, |cx, args| pop_one_or_block::<SortedSet>(cx, args, Back), flags!(WRITE | BLOCKING | FAST), POPS_ANY)
        .doc("key [key ...] timeout", "Takes the highest member of the first sorted set that has one, or waits for it."),
    Command::new("zmpop", -4, |cx, args| pop_many::<SortedSet>(cx, args, false), flags!(WRITE), POPS_COUNTED)
        .doc("numkeys key [key ...] <MIN | MAX> [COUNT count]", "Takes members from the first sorted set that has any."),
    Command::new("bzmpop", -5, |cx, args| pop_many::<SortedSet>(cx, args, true), flags!(WRITE | BLOCKING), POPS_COUNTED_AFTER_TIMEOUT)
        .doc("timeout numkeys key [key ...] <MIN | MAX> [COUNT count]", "ZMPOP that waits for a member."),
]};

/// A collection with two ends.
trait Queue: Variant {
    const TYPE_NAME: &str;
    const ENDS: &[(&str, End)];
    /// The keyspace events for the front and the back.
    const EVENTS: [&str; 2];
    /// How many replies make up an item.
    const PARTS: usize;

    fn size(&self) -> usize;
    /// Writes these items, starting at `end`, and removes them. If `nested`, an item of several parts is an array.
    fn give(&mut self, out: &mut Output, indexes: Range<usize>, end: End, nested: bool);
}

impl Queue for List {
    const TYPE_NAME: &str = "list";
    const ENDS: &[(&str, End)] = &[("LEFT", Front), ("RIGHT", Back)];
    const EVENTS: [&str; 2] = ["lpop", "rpop"];
    const PARTS: usize = 1;

    fn size(&self) -> usize {
        self.len()
    }

    fn give(&mut self, out: &mut Output, indexes: Range<usize>, end: End, _: bool) {
        starting_at(end, self.range(indexes.clone())).for_each(|element| out.bulk(element));
        self.remove_range(indexes);
    }
}

impl Queue for SortedSet {
    const TYPE_NAME: &str = "zset";
    const ENDS: &[(&str, End)] = &[("MIN", Front), ("MAX", Back)];
    const EVENTS: [&str; 2] = ["zpopmin", "zpopmax"];
    const PARTS: usize = 2;

    fn size(&self) -> usize {
        self.len()
    }

    fn give(&mut self, out: &mut Output, indexes: Range<usize>, end: End, nested: bool) {
        for (member, score) in starting_at(end, self.range(indexes.clone())) {
            if nested {
                out.array(2);
            }
            out.bulk(member);
            out.double(score);
        }
        self.remove_range(indexes);
    }
}

/// Writes up to `count` items, with no header, and removes them.
fn take<Q: Queue>(out: &mut Output, mut queue: Edit<'_, Q>, end: End, count: usize, nested: bool) {
    let indexes = end.take(count, queue.size());
    if !indexes.is_empty() {
        queue.give(out, indexes, end, nested);
        queue.changed(Q::EVENTS[usize::from(end == Back)]);
    }
}

/// Seconds, as milliseconds.
fn timeout_ms(cx: &Context<'_>, arg: &[u8]) -> Outcome<u64> {
    // A time too long for 64 bits but not for Redis's 80 gets the error for long times.
    let seconds = LongDouble::parse(arg).and_then(|_| str::from_utf8(arg).ok()?.parse::<f64>().ok());
    let ms = (seconds.ok_or("ERR timeout is not a float or out of range")? * 1000.0).ceil();
    if ms < 0.0 {
        return Err("ERR timeout is negative".into());
    }
    (ms as i64).checked_add(cx.keyspace.unix_ms()).ok_or("ERR timeout is out of range")?;
    Ok(ms as u64)
}

/// Has `pop` answer from the first of `args[keys]` that exists. Failing that, blocks if there is a timeout.
fn pop_first<Q: Queue>(
    cx: &mut Context<'_>,
    args: Args<'_>,
    keys: Range<usize>,
    timeout_ms: Option<u64>,
    pop: impl FnOnce(&mut Output, &[u8], Edit<'_, Q>),
) -> Outcome {
    for key in &args[keys.clone()] {
        if let Some(queue) = cx.keyspace.key(key).edit::<Q>()? {
            pop(cx.out, key, queue);
            return Ok(());
        }
    }
    match timeout_ms.filter(|_| blocking::may_block(cx)) {
        Some(timeout_ms) => blocking::block(cx, args, keys, Wanted::Type(Q::TYPE_NAME), timeout_ms),
        None => cx.out.nil_array(),
    }
    Ok(())
}

fn pop_list(cx: &mut Context<'_>, args: Args<'_>, end: End) -> Outcome {
    if args.len() > 3 {
        return Err(Error::wrong_arity(List::EVENTS[usize::from(end == Back)]));
    }
    let count = pop_count(args)?;
    match (cx.keyspace.key(args[1]).edit::<List>()?, count) {
        (None, None) => cx.out.nil(),
        (None, Some(_)) => cx.out.nil_array(),
        (Some(list), None) => take(cx.out, list, end, 1, false),
        (Some(list), Some(count)) => {
            cx.out.array(count.min(list.len()));
            take(cx.out, list, end, count, false);
        }
    }
    Ok(())
}

fn pop_sorted(cx: &mut Context<'_>, args: Args<'_>, end: End) -> Outcome {
    let given = pop_count(args)?;
    let set = cx.keyspace.key(args[1]).edit::<SortedSet>()?;
    let count = given.unwrap_or(1).min(set.as_ref().map_or(0, |set| set.len()));
    let nested = given.is_some() && cx.out.is_resp3();
    cx.out.array(if nested { count } else { count * 2 });
    if let Some(set) = set {
        take(cx.out, set, end, count, nested);
    }
    Ok(())
}

fn pop_one_or_block<Q: Queue>(cx: &mut Context<'_>, args: Args<'_>, end: End) -> Outcome {
    let last = args.len() - 1;
    pop_first::<Q>(cx, args, 1..last, Some(timeout_ms(cx, args[last])?), |out, key, queue| {
        out.array(1 + Q::PARTS);
        out.bulk(key);
        take(out, queue, end, 1, false);
    })
}

fn pop_many<Q: Queue>(cx: &mut Context<'_>, args: Args<'_>, blocks: bool) -> Outcome {
    let first_key = 2 + usize::from(blocks);
    let keys = first_key..first_key + at_least(1, args[first_key - 1], NO_KEYS)?;
    let end = one_of(args.get(keys.end).ok_or(Error::SYNTAX)?, Q::ENDS)?;
    let mut count = None;
    for option in args[keys.end + 1..].chunks(2) {
        count = match option {
            [word, value] if is(word, "COUNT") && count.is_none() => {
                Some(at_least(1, value, "ERR count should be greater than 0")?)
            }
            _ => return Err(Error::SYNTAX),
        };
    }
    let timeout_ms = blocks.then(|| timeout_ms(cx, args[1])).transpose()?;
    pop_first::<Q>(cx, args, keys, timeout_ms, |out, key, queue| {
        let count = count.unwrap_or(1).min(queue.size());
        out.array(2);
        out.bulk(key);
        out.array(count);
        take(out, queue, end, count, true);
    })
}

fn both_ends(args: Args<'_>) -> Outcome<(End, End)> {
    Ok((one_of(args[3], List::ENDS)?, one_of(args[4], List::ENDS)?))
}

fn move_element(
    cx: &mut Context<'_>,
    args: Args<'_>,
    (from, to): (End, End),
    timeout: Option<&[u8]>,
) -> Outcome {
    let timeout_ms = timeout.map(|timeout| timeout_ms(cx, timeout)).transpose()?;
    let source = cx.keyspace.key(args[1]).edit::<List>()?;
    let Some(element) = source.and_then(|list| starting_at(from, list.iter()).next().map(<[u8]>::to_vec))
    else {
        match timeout_ms.filter(|_| blocking::may_block(cx)) {
            Some(timeout_ms) => blocking::block(cx, args, 1..2, Wanted::Type(List::TYPE_NAME), timeout_ms),
            None => cx.out.nil(),
        }
        return Ok(());
    };
    // Pushing first keeps a list that moves onto itself from being deleted in between.
    lists::push(cx, args[2], to, &[&element])?;
    if let Some(list) = cx.keyspace.key(args[1]).edit::<List>()? {
        take(cx.out, list, from, 1, false);
    }
    Ok(())
}
