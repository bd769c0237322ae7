//! Stream commands.

mod claims;
mod groups;
mod ids;
mod info;
mod reads;
mod writes;

use herdless_collections::Stream;
use herdless_collections::stream::StreamEntry;
use herdless_protocol::Output;

use super::{DELETES, MEASURES, READS, UPDATES, length};
use crate::exec::{Category, Command, Error, Family, KeySpec};

const VARIES: &str = "nondeterministic_output";
const READS_NAMED: &[KeySpec] = &[key!(2: RO | ACCESS)];

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "stream", category: Category::STREAM, commands: &[
    Command::new("xadd", -5, writes::xadd, flags!(WRITE | DENY_OOM | FAST), UPDATES)
        .doc("key [NOMKSTREAM] [KEEPREF | DELREF | ACKED] [<MAXLEN | MINID> [= | ~] threshold [LIMIT count]] <* | id> field value [field value ...]",
            "Appends an entry to a stream, and may trim it.").tips(VARIES),
    Command::new("xtrim", -4, writes::xtrim, flags!(WRITE), DELETES)
        .doc("key <MAXLEN | MINID> [= | ~] threshold [LIMIT count] [KEEPREF | DELREF | ACKED]", "Removes the oldest entries.").tips(VARIES),
    Command::new("xdel", -3, writes::xdel, flags!(WRITE | FAST), DELETES)
        .doc("key id [id ...]", "Removes entries."),
    Command::new("xdelex", -5, |cx, args| writes::remove_counted(cx, args[1], None, &args[2..]), flags!(WRITE | FAST), DELETES)
        .doc("key [KEEPREF | DELREF | ACKED] IDS numids id [id ...]", "Removes entries, with a choice about those that groups refer to."),
    Command::new("xackdel", -6, |cx, args| writes::remove_counted(cx, args[1], Some(args[2]), &args[3..]), flags!(WRITE | FAST), &[key!(1: RW | UPDATE | DELETE)])
        .doc("key group [KEEPREF | DELREF | ACKED] IDS numids id [id ...]", "Acknowledges pending entries and removes them."),
    Command::new("xsetid", -3, writes::xsetid, flags!(WRITE | DENY_OOM | FAST), UPDATES)
        .doc("key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]", "Sets the id that new entries must exceed."),
    Command::new("xlen", 2, |cx, args| length(cx, args, Stream::len), flags!(READONLY | FAST), MEASURES)
        .doc("key", "Counts a stream's entries."),
    Command::new("xrange", -4, |cx, args| reads::range(cx, args, false), flags!(READONLY), READS)
        .doc("key start end [COUNT count]", "Reads the entries between two ids."),
    Command::new("xrevrange", -4, |cx, args| reads::range(cx, args, true), flags!(READONLY), READS)
        .doc("key end start [COUNT count]", "Reads the entries between two ids, newest first."),
    Command::new("xread", -4, reads::xread, flags!(READONLY | BLOCKING), &[key!(streams from 1: RO | ACCESS)])
        .doc("[COUNT count] [BLOCK milliseconds] STREAMS key [key ...] id [id ...]", "Reads the entries after an id in each stream, or waits for one."),
    Command::new("xreadgroup", -7, reads::xreadgroup, flags!(WRITE | BLOCKING), &[key!(streams from 4: RO | ACCESS)])
        .doc("GROUP group consumer [COUNT count] [BLOCK milliseconds] [NOACK] STREAMS key [key ...] id [id ...]",
            "Gives a consumer its group's next entries, or its own pending ones."),
    Command::new("xack", -4, groups::xack, flags!(WRITE | FAST), UPDATES)
        .doc("key group id [id ...]", "Acknowledges pending entries."),
    Command::new("xpending", -3, info::xpending, flags!(READONLY), READS)
        .doc("key group [[IDLE min-idle-time] start end count [consumer]]", "Sums up or lists a group's pending entries.").tips(VARIES),
    Command::new("xclaim", -6, claims::xclaim, flags!(WRITE | FAST), UPDATES)
        .doc("key group consumer min-idle-time id [id ...] [IDLE ms] [TIME unix-time-milliseconds] [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID lastid]",
            "Moves the named pending entries to a consumer.").tips(VARIES),
    Command::new("xautoclaim", -6, claims::xautoclaim, flags!(WRITE | FAST), DELETES)
        .doc("key group consumer min-idle-time start [COUNT count] [JUSTID]", "Moves idle pending entries to a consumer.").tips(VARIES),
    Command::container("xgroup", "Manages a stream's consumer groups.", &[
        Command::new("xgroup|create", -5, groups::create, flags!(WRITE | DENY_OOM), &[key!(2: RW | INSERT)])
            .doc("key group <id | $> [MKSTREAM] [ENTRIESREAD entries-read]", "Makes a group that reads on from an id."),
        Command::new("xgroup|setid", -5, groups::set_id, flags!(WRITE), &[key!(2: RW | UPDATE)])
            .doc("key group <id | $> [ENTRIESREAD entries-read]", "Sets the id from which a group reads on."),
        Command::new("xgroup|destroy", 4, groups::destroy, flags!(WRITE), &[key!(2: RW | DELETE)])
            .doc("key group", "Removes a group."),
        Command::new("xgroup|createconsumer", 5, groups::create_consumer, flags!(WRITE | DENY_OOM), &[key!(2: RW | INSERT)])
            .doc("key group consumer", "Adds a consumer to a group."),
        Command::new("xgroup|delconsumer", 5, groups::delete_consumer, flags!(WRITE), &[key!(2: RW | DELETE)])
            .doc("key group consumer", "Removes a consumer, and forgets its pending entries."),
        Command::help("xgroup|help"),
    ]),
    Command::container("xinfo", "Describes a stream and its groups.", &[
        Command::new("xinfo|stream", -3, info::stream, flags!(READONLY), READS_NAMED)
            .doc("key [FULL [COUNT count]]", "Describes a stream."),
        Command::new("xinfo|groups", 3, info::groups, flags!(READONLY), READS_NAMED)
            .doc("key", "Lists a stream's groups."),
        Command::new("xinfo|consumers", 4, info::consumers, flags!(READONLY), READS_NAMED)
            .doc("key group", "Lists a group's consumers.").tips(VARIES),
        Command::help("xinfo|help"),
    ]),
]};

/// For an option that Redis has had since after 8.2.
fn unsupported(option: &str) -> Error {
    format!("ERR herdless does not support {option}").into()
}

/// An error of two parts, each of which quotes a name.
fn naming(first: (&str, &[u8]), second: (&str, &[u8]), end: &str) -> Error {
    let (first, second) = (Error::quoting(first.0, first.1, ""), Error::quoting(second.0, second.1, end));
    [first.text(), second.text()].concat().into()
}

fn no_key_or_group(key: &[u8], group: &[u8], context: &str) -> Error {
    naming(("NOGROUP No such key '", key), ("' or consumer group '", group), &format!("'{context}"))
}

fn no_group(key: &[u8], group: &[u8]) -> Error {
    naming(("NOGROUP No such consumer group '", group), ("' for key name '", key), "'")
}

#[inline]
fn write_entry(out: &mut Output, StreamEntry { id, fields }: StreamEntry<'_>) {
    out.array(2);
    out.bulk(id.text());
    out.array(2 * fields.len());
    for [name, value] in fields {
        out.named(name).bulk(value);
    }
}
