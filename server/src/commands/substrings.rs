//! Parts of strings.

use herdless_store::Entry;

use crate::exec::args::{check_string_length, integer};
use crate::exec::reply::write_derived;
use crate::exec::{Args, Category, Command, Context, Error, Family, Outcome};

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "string", category: Category::STRING, commands: &[
    Command::new("append", 3, append, flags!(WRITE | DENY_OOM | FAST), &[key!(1: RW | INSERT)])
        .doc("key value", "Adds to the end of a string, and gives its new length."),
    Command::new("strlen", 2, strlen, flags!(READONLY | FAST), &[key!(1: RO)])
        .doc("key", "Gives the length of a string."),
    Command::new("getrange", 4, getrange, flags!(READONLY), &[key!(1: RO | ACCESS)])
        .doc("key start end", "Gets part of a string."),
    Command::new("substr", 4, getrange, flags!(READONLY), &[key!(1: RO | ACCESS)])
        .doc("key start end", "An old name of GETRANGE."),
    Command::new("setrange", 4, setrange, flags!(WRITE | DENY_OOM), &[key!(1: RW | UPDATE)])
        .doc("key offset value", "Overwrites part of a string, padding it with zeros if need be."),
]};

fn length(entry: Option<&Entry>) -> Outcome<usize> {
    entry.map_or(Some(0), Entry::string_len).ok_or(Error::WRONG_TYPE)
}

/// Writes `part` at `offset`, and replies with the new length.
fn write_at(cx: &mut Context<'_>, key: &[u8], offset: u64, part: &[u8], event: &'static str) -> Outcome {
    let end = offset + part.len() as u64;
    check_string_length(end, cx.max_value_bytes())?;
    let mut string = cx.keyspace.key(key).edit_string(end as usize)?;
    string.bytes()[offset as usize..end as usize].copy_from_slice(part);
    string.changed(event);
    cx.out.count(string.bytes().len());
    Ok(())
}

fn append(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let length = length(cx.keyspace.key(args[1]).get())?;
    write_at(cx, args[1], length as u64, args[2], "append")
}

fn strlen(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.out.count(length(cx.keyspace.key(args[1]).read())?);
    Ok(())
}

fn getrange(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (start, end) = (integer(args[2])?, integer(args[3])?);
    let entry = cx.keyspace.key(args[1]).into_read();
    let len = length(entry)?;
    let from_start = |index: i64| if index < 0 { (index + len as i64).max(0) } else { index } as usize;
    let part = from_start(start)..len.min(from_start(end) + 1);
    match entry.filter(|_| !(part.is_empty() || end < start && start < 0)) {
        Some(entry) => write_derived(cx.out, entry, move |string| string[part.clone()].into()),
        None => cx.out.bulk(""),
    }
    Ok(())
}

fn setrange(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let offset = u64::try_from(integer(args[2])?).map_err(|_| "ERR offset is out of range")?;
    let length = length(cx.keyspace.key(args[1]).get())?;
    if args[3].is_empty() {
        cx.out.count(length);
        return Ok(());
    }
    write_at(cx, args[1], offset, args[3], "setrange")
}
