//! List commands, but for those that pop.

use herdless_collections::{End, List};
use herdless_protocol::Output;

use super::{
    DELETES, INSERTS, MEASURES, READS, UPDATES, at_least, index_range, integer, length, one_of, or_unlimited,
    removing, signed_count, starting_at,
};
use crate::exec::args::keyword;
use crate::exec::{Args, Category, Command, Context, Error, Family, Outcome};

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "list", category: Category::LIST, commands: &[
    Command::new("lpush", -3, |cx, args| push_and_count(cx, args, End::Front), flags!(WRITE | DENY_OOM | FAST), INSERTS)
        .doc("key element [element ...]", "Adds elements at the head."),
    Command::new("rpush", -3, |cx, args| push_and_count(cx, args, End::Back), flags!(WRITE | DENY_OOM | FAST), INSERTS)
        .doc("key element [element ...]", "Adds elements at the tail."),
    Command::new("lpushx", -3, |cx, args| push_if_exists(cx, args, End::Front), flags!(WRITE | DENY_OOM | FAST), INSERTS)
        .doc("key element [element ...]", "Adds elements at the head, if the list exists."),
    Command::new("rpushx", -3, |cx, args| push_if_exists(cx, args, End::Back), flags!(WRITE | DENY_OOM | FAST), INSERTS)
        .doc("key element [element ...]", "Adds elements at the tail, if the list exists."),
    Command::new("llen", 2, |cx, args| length(cx, args, List::len), flags!(READONLY | FAST), MEASURES)
        .doc("key", "Counts a list's elements."),
    Command::new("lindex", 3, lindex, flags!(READONLY), READS)
        .doc("key index", "Reads the element at an index."),
    Command::new("lrange", 4, lrange, flags!(READONLY), READS)
        .doc("key start stop", "Reads the elements between two indexes."),
    Command::new("lset", 4, lset, flags!(WRITE | DENY_OOM), UPDATES)
        .doc("key index element", "Replaces the element at an index."),
    Command::new("linsert", 5, linsert, flags!(WRITE | DENY_OOM), INSERTS)
        .doc("key <BEFORE | AFTER> pivot element", "Adds an element beside another."),
    Command::new("lrem", 4, lrem, flags!(WRITE), DELETES)
        .doc("key count element", "Removes copies of an element; from the tail if the count is negative."),
    Command::new("ltrim", 4, ltrim, flags!(WRITE), DELETES)
        .doc("key start stop", "Keeps only the elements between two indexes."),
    Command::new("lpos", -3, lpos, flags!(READONLY), READS)
        .doc("key element [RANK rank] [COUNT num-matches] [MAXLEN len]", "Finds the indexes of an element."),
]};

/// Returns the new length.
pub fn push(cx: &mut Context<'_>, key: &[u8], end: End, elements: Args<'_>) -> Outcome<usize> {
    let mut list = cx.keyspace.key(key).edit_or_create::<List>()?;
    elements.iter().for_each(|element| list.push(end, element));
    list.changed(if end == End::Front { "lpush" } else { "rpush" });
    Ok(list.len())
}

fn push_and_count(cx: &mut Context<'_>, args: Args<'_>, end: End) -> Outcome {
    push(cx, args[1], end, &args[2..]).map(|len| cx.out.count(len))
}

fn push_if_exists(cx: &mut Context<'_>, args: Args<'_>, end: End) -> Outcome {
    if cx.keyspace.key(args[1]).exists() {
        return push_and_count(cx, args, end);
    }
    cx.out.count(0);
    Ok(())
}

fn direction(count: i64) -> End {
    if count < 0 { End::Back } else { End::Front }
}

fn lindex(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let Some(list) = cx.keyspace.key(args[1]).read_collection::<List>()? else {
        cx.out.nil();
        return Ok(());
    };
    let index = integer(args[2])?;
    cx.out.bulk_or_nil(list.range(index_range(index, index, list.len())).next());
    Ok(())
}

fn lrange(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (start, stop) = (integer(args[2])?, integer(args[3])?);
    let list = cx.keyspace.key(args[1]).read_collection::<List>()?;
    let indexes = index_range(start, stop, list.map_or(0, List::len));
    cx.out.array(indexes.len());
    if let Some(list) = list {
        list.range(indexes).for_each(|element| cx.out.bulk(element));
    }
    Ok(())
}

fn lset(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let mut list = cx.keyspace.key(args[1]).edit::<List>()?.ok_or(Error::NO_SUCH_KEY)?;
    let index = integer(args[2])?;
    let index = index_range(index, index, list.len()).next().ok_or("ERR index out of range")?;
    list.remove_range(index..index + 1);
    list.insert(index, args[3]);
    list.changed("lset");
    cx.out.ok();
    Ok(())
}

fn linsert(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let shift = one_of(args[2], &[("BEFORE", 0), ("AFTER", 1)])?;
    let Some(mut list) = cx.keyspace.key(args[1]).edit::<List>()? else {
        cx.out.count(0);
        return Ok(());
    };
    let Some(pivot) = list.iter().position(|element| element == args[3]) else {
        cx.out.int(-1);
        return Ok(());
    };
    list.insert(pivot + shift, args[4]);
    list.changed("linsert");
    cx.out.count(list.len());
    Ok(())
}

fn lrem(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let count = signed_count(args[2])?;
    let (from, limit) = (direction(count), or_unlimited(count.unsigned_abs() as usize));
    removing::<List>(cx, args[1], "lrem", |list| Ok(list.remove_matches(args[3], from, limit)))
}

fn ltrim(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (start, stop) = (integer(args[2])?, integer(args[3])?);
    if let Some(mut list) = cx.keyspace.key(args[1]).edit::<List>()? {
        let len = list.len();
        let kept = index_range(start, stop, len);
        list.remove_range(kept.end..len);
        list.remove_range(0..kept.start);
        list.changed("ltrim");
    }
    cx.ok()
}

fn lpos(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    const ZERO_RANK: &str = "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... \
                             or use negative to start from the end of the list";
    let (mut rank, mut count, mut reach) = (1, None, 0);
    for option in args[3..].chunks(2) {
        match (&*keyword(option[0]), option.get(1)) {
            (b"RANK", Some(value)) if signed_count(value)? == 0 => return Err(ZERO_RANK.into()),
            (b"RANK", Some(value)) => rank = signed_count(value)?,
            (b"COUNT", Some(value)) => count = Some(at_least(0, value, "ERR COUNT can't be negative")?),
            (b"MAXLEN", Some(value)) => reach = at_least(0, value, "ERR MAXLEN can't be negative")?,
            _ => return Err(Error::SYNTAX),
        }
    }
    let list = cx.keyspace.key(args[1]).read_collection::<List>()?;
    let matches = list.into_iter().flat_map(|list| {
        let indexes = starting_at(direction(rank), 0..list.len());
        let elements = indexes.zip(starting_at(direction(rank), list.iter())).take(or_unlimited(reach));
        elements.filter(|&(_, element)| element == args[2]).map(|(index, _)| index)
    });
    let mut found = matches.skip(rank.unsigned_abs() as usize - 1).take(count.map_or(1, or_unlimited));
    match count {
        Some(_) => _ = cx.out.array_of(found, Output::count),
        None => cx.out.int_or_nil(found.next().map(|index| index as i64)),
    }
    Ok(())
}
