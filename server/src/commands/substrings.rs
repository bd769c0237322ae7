//! Parts of strings.

use crate::exec::args::{check_string_length, integer};
use crate::exec::{Args, Category, Command, Context, Family, Outcome};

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

fn length_of(cx: &mut Context<'_>, key: &[u8]) -> Outcome<usize> {
    Ok(cx.keyspace.key(key).get().map_or(Ok(&[][..]), |entry| entry.as_string())?.len())
}

/// Writes `part` at `offset`, and replies with the new length.
fn write_at(cx: &mut Context<'_>, key: &[u8], offset: u64, part: &[u8], event: &'static str) -> Outcome {
    let end = offset + part.len() as u64;
    check_string_length(end, cx.worker.settings.max_bulk_bytes)?;
    let mut string = cx.keyspace.key(key).edit_string(end as usize)?;
    string.bytes()[offset as usize..end as usize].copy_from_slice(part);
    string.changed(event);
    cx.out.count(string.bytes().len());
    Ok(())
}

fn append(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let length = length_of(cx, args[1])?;
    write_at(cx, args[1], length as u64, args[2], "append")
}

fn strlen(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    cx.out.count(cx.keyspace.key(args[1]).read_string()?.map_or(0, <[u8]>::len));
    Ok(())
}

fn getrange(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (start, end) = (integer(args[2])?, integer(args[3])?);
    let string = cx.keyspace.key(args[1]).read_string()?.unwrap_or_default();
    let from_start =
        |index: i64| if index < 0 { (index + string.len() as i64).max(0) } else { index } as usize;
    let part = string.get(from_start(start)..string.len().min(from_start(end) + 1));
    cx.out.bulk(part.filter(|_| !(end < start && start < 0)).unwrap_or_default());
    Ok(())
}

fn setrange(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let offset = u64::try_from(integer(args[2])?).map_err(|_| "ERR offset is out of range")?;
    let length = length_of(cx, args[1])?;
    if args[3].is_empty() {
        cx.out.count(length);
        return Ok(());
    }
    write_at(cx, args[1], offset, args[3], "setrange")
}
