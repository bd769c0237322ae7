//! `XINFO` and `XPENDING`.

use herdless_collections::Stream;
use herdless_collections::stream::{Group, Log, Pending, StreamId};
use herdless_protocol::Output;

use super::{ids, no_group, no_key_or_group, write_entry};
use crate::commands::collections::or_unlimited;
use crate::exec::args::{integer, is};
use crate::exec::{Args, Context, Error, Outcome};

/// How many entries and pending entries `FULL` lists.
const DEFAULT_COUNT: usize = 10;

fn write_progress(out: &mut Output, log: &Log, group: &Group) {
    out.named("last-delivered-id").bulk(group.last_delivered.text());
    out.named("entries-read").int_or_nil(group.entries_read.map(|read| read as i64));
    out.named("lag").int_or_nil(group.lag(log));
}

pub fn stream(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let stream = cx.keyspace.key(args[2]).read_collection::<Stream>()?.ok_or(Error::NO_SUCH_KEY)?;
    let listed = match args[3..] {
        [] => None,
        [full] if is(full, "FULL") => Some(DEFAULT_COUNT),
        [full, word, count] if is(full, "FULL") && is(word, "COUNT") => {
            Some(integer(count)?.try_into().map_or(DEFAULT_COUNT, or_unlimited))
        }
        _ => return Err(Error::subcommand_syntax(args)),
    };
    let (out, log, history) = (&mut *cx.out, stream.log(), stream.log().history());
    out.map(if listed.is_some() { 9 } else { 10 });
    out.named("length").count(log.len());
    out.named("radix-tree-keys").count(log.block_count());
    out.named("radix-tree-nodes").count(log.block_count() + 1);
    out.named("last-generated-id").bulk(history.last_id.text());
    out.named("max-deleted-entry-id").bulk(history.max_deleted_id.text());
    out.named("entries-added").int(history.entries_added as i64);
    out.named("recorded-first-entry-id").bulk(log.oldest().unwrap_or_default().text());
    if let Some(count) = listed {
        out.named("entries").array_of(log.ascending(StreamId::MIN).take(count), write_entry);
        out.named("groups").array(stream.group_count());
        stream.groups().for_each(|(name, group)| write_whole_group(out, log, name, group, count));
        return Ok(());
    }
    out.named("groups").count(stream.group_count());
    for (name, id) in [("first-entry", log.oldest()), ("last-entry", log.newest())] {
        match id.and_then(|id| log.get(id)) {
            Some(entry) => write_entry(out.named(name), entry),
            None => out.named(name).nil(),
        }
    }
    Ok(())
}

fn write_whole_group(out: &mut Output, log: &Log, name: &[u8], group: &Group, count: usize) {
    out.map(7);
    out.named("name").bulk(name);
    write_progress(out, log, group);
    out.named("pel-count").count(group.pending_len());
    out.named("pending").array_of(group.pending_at(0).take(count), |out, (id, pending)| {
        write_pending(out, *id, pending, pending.delivery.at)
    });
    out.named("consumers").array(group.consumer_count());
    for (name, consumer) in group.consumers() {
        out.map(5);
        out.named("name").bulk(name);
        out.named("seen-time").int(consumer.seen_at);
        out.named("active-time").int(consumer.active_at.unwrap_or(-1));
        out.named("pel-count").count(consumer.pending_len());
        let held = group.held_by(name, StreamId::MIN).take(count);
        out.named("pending").array_of(held, |out, (id, pending)| {
            out.array(3);
            out.bulk(id.text());
            out.int(pending.delivery.at);
            out.int(pending.delivery.count as i64);
        });
    }
}

fn write_pending(out: &mut Output, id: StreamId, pending: &Pending, time: i64) {
    out.array(4);
    out.bulk(id.text());
    out.bulk(&pending.consumer);
    out.int(time);
    out.int(pending.delivery.count as i64);
}

pub fn groups(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let stream = cx.keyspace.key(args[2]).read_collection::<Stream>()?.ok_or(Error::NO_SUCH_KEY)?;
    cx.out.array_of(stream.groups(), |out, (name, group)| {
        out.map(6);
        out.named("name").bulk(name);
        out.named("consumers").count(group.consumer_count());
        out.named("pending").count(group.pending_len());
        write_progress(out, stream.log(), group);
    });
    Ok(())
}

/// The wall clock may have gone back.
fn elapsed(since: i64, now: i64) -> i64 {
    now.saturating_sub(since).max(0)
}

pub fn consumers(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let now = cx.keyspace.unix_ms();
    let stream = cx.keyspace.key(args[2]).read_collection::<Stream>()?.ok_or(Error::NO_SUCH_KEY)?;
    let group = stream.group(args[3]).ok_or_else(|| no_group(args[2], args[3]))?;
    cx.out.array_of(group.consumers(), |out, (name, consumer)| {
        out.map(4);
        out.named("name").bulk(name);
        out.named("pending").count(consumer.pending_len());
        out.named("idle").int(elapsed(consumer.seen_at, now));
        out.named("inactive").int(consumer.active_at.map_or(-1, |at| elapsed(at, now)));
    });
    Ok(())
}

/// Which pending entries `XPENDING` is to list.
struct Filter<'a> {
    min_idle: i64,
    count: usize,
    start: StreamId,
    end: StreamId,
    consumer: Option<&'a [u8]>,
}

impl<'a> Filter<'a> {
    fn parse(args: Args<'a>) -> Outcome<Filter<'a>> {
        let (min_idle, rest) = match args {
            _ if !(3..=6).contains(&args.len()) => return Err(Error::SYNTAX),
            [word, ms, rest @ ..] if is(word, "IDLE") => (integer(ms)?, rest),
            _ => (0, args),
        };
        let [start, end, count, consumer @ ..] = rest else { return Err(Error::SYNTAX) };
        let (count, consumer) = (integer(count)?.max(0) as usize, consumer.first().copied());
        Ok(Filter { min_idle, count, start: ids::start(start)?, end: ids::end(end)?, consumer })
    }

    fn write<'p>(
        &self,
        out: &mut Output,
        from_start: impl Iterator<Item = (StreamId, &'p Pending)>,
        now: i64,
    ) {
        let in_range = from_start.take_while(|(id, _)| *id <= self.end);
        let timed = in_range.map(|(id, pending)| (id, pending, elapsed(pending.delivery.at, now)));
        let listed = timed.filter(|(.., idle)| *idle >= self.min_idle).take(self.count);
        out.array_of(listed, |out, (id, pending, idle)| write_pending(out, id, pending, idle));
    }
}

pub fn xpending(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (filter, now) =
        ((args.len() > 3).then(|| Filter::parse(&args[3..])).transpose()?, cx.keyspace.unix_ms());
    let group =
        cx.keyspace.key(args[1]).read_collection::<Stream>()?.and_then(|stream| stream.group(args[2]));
    let group = group.ok_or_else(|| no_key_or_group(args[1], args[2], ""))?;
    match filter {
        Some(filter @ Filter { consumer: Some(name), .. }) => {
            filter.write(cx.out, group.held_by(name, filter.start), now)
        }
        Some(filter) => filter.write(cx.out, group.pending_from(filter.start).map(|(id, it)| (*id, it)), now),
        None => write_summary(cx.out, group),
    }
    Ok(())
}

fn write_summary(out: &mut Output, group: &Group) {
    out.array(4);
    out.count(group.pending_len());
    let Some(bounds) = group.pending_bounds() else {
        out.nil();
        out.nil();
        return out.nil_array();
    };
    bounds.into_iter().for_each(|id| out.bulk(id.text()));
    let holders = group.consumers().filter(|(_, consumer)| consumer.pending_len() > 0);
    out.array_of(holders, |out, (name, consumer)| {
        out.array(2);
        out.bulk(name);
        out.bulk_number(consumer.pending_len());
    });
}
