//! Reading entries: by range, after an id, or as a group's consumer.

use std::ops::Range;

use herdless_collections::Stream;
use herdless_collections::stream::{Delivery, Group, Log, StreamId};
use herdless_protocol::Output;
use smallvec::SmallVec;

use super::ids::Ids;
use super::{ids, no_key_or_group, unsupported, write_entry};
use crate::commands::collections::or_unlimited;
use crate::exec::args::{integer, is, keyword, timeout_ms};
use crate::exec::reply::Repeats;
use crate::exec::wait::blocking;
use crate::exec::{Args, Context, Error, Outcome};
use crate::shared::request::Wanted;

pub fn range(cx: &mut Context<'_>, args: Args<'_>, reversed: bool) -> Outcome {
    let [start, end] = if reversed { [args[3], args[2]] } else { [args[2], args[3]] };
    let (start, end, mut count) = (ids::start(start)?, ids::end(end)?, usize::MAX);
    for option in args[4..].chunks(2) {
        count = match option {
            [word, count] if is(word, "COUNT") => integer(count)?.max(0) as usize,
            _ => return Err(Error::SYNTAX),
        };
    }
    match cx.keyspace.key(args[1]).read_collection()?.map(Stream::log) {
        None => cx.out.array(0),
        Some(_) if count == 0 => cx.out.nil_array(),
        Some(log) if reversed => {
            let entries = log.descending(end).take_while(|entry| entry.id >= start);
            cx.out.array_of(entries.take(count), write_entry);
        }
        Some(log) => {
            let entries = log.ascending(start).take_while(|entry| entry.id <= end);
            cx.out.array_of(entries.take(count), write_entry);
        }
    }
    Ok(())
}

/// The options of `XREAD` and `XREADGROUP`.
#[derive(Default)]
struct Read<'a> {
    now: i64,
    count: usize,
    timeout_ms: Option<u64>,
    group: Option<&'a [u8]>,
    consumer: &'a [u8],
    skips_acknowledgement: bool,
    /// As many ids follow.
    keys: Range<usize>,
}

impl<'a> Read<'a> {
    fn parse(args: Args<'a>, in_group: bool, now: i64) -> Outcome<Read<'a>> {
        let (mut read, mut rest) = (Read { now, count: usize::MAX, ..Read::default() }, &args[1..]);
        loop {
            let word = keyword(rest.split_off_first().ok_or(Error::SYNTAX)?);
            match (&*word, rest) {
                (b"GROUP", [_, _, ..]) | (b"NOACK", _) | (b"CLAIM", [_, ..]) if !in_group => {
                    let after = " option is only supported by XREADGROUP. You called XREAD instead.";
                    return Err(Error::quoting("ERR The ", &word, after));
                }
                (b"CLAIM", [_, ..]) => return Err(unsupported("XREADGROUP CLAIM; use XAUTOCLAIM")),
                (b"NOACK", _) => read.skips_acknowledgement = true,
                (b"GROUP", [group, consumer, more @ ..]) => {
                    (read.group, read.consumer, rest) = (Some(*group), *consumer, more)
                }
                (b"BLOCK", [ms, more @ ..]) => (read.timeout_ms, rest) = (Some(timeout_ms(ms, now)?), more),
                (b"COUNT", [count, more @ ..]) => {
                    (read.count, rest) = (or_unlimited(integer(count)?.max(0) as usize), more)
                }
                (b"STREAMS", [_, ..]) => break,
                _ => return Err(Error::SYNTAX),
            }
        }
        if !rest.len().is_multiple_of(2) {
            let (name, ids) =
                if in_group { ("xreadgroup", "ID or '>'") } else { ("xread", "ID, '+', or '$'") };
            let rule = format!("for each stream key an {ids} must be specified.");
            return Err(format!("ERR Unbalanced '{name}' list of streams: {rule}").into());
        }
        read.keys = args.len() - rest.len()..args.len() - rest.len() / 2;
        Ok(read)
    }

    /// Each key with the id that is given for it.
    fn targets(&self, args: Args<'a>) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        args[self.keys.clone()].iter().copied().zip(args[self.keys.end..].iter().copied())
    }

    /// Replies with the entries that `write` gives for each key, and says whether any key had some.
    /// `write` says whether its key belongs in the reply.
    fn reply(
        &self,
        cx: &mut Context<'_>,
        args: Args<'_>,
        after: &Ids,
        write: impl Fn(&mut Context<'_>, &[u8], StreamId) -> Outcome<bool>,
    ) -> Outcome<bool> {
        let (start, mut served) = (cx.out.mark(), 0);
        let mut repeats = Repeats::new(&cx.worker.settings, &args[self.keys.clone()]);
        for (index, (key, after)) in args[self.keys.clone()].iter().zip(after).enumerate() {
            let mark = cx.out.mark();
            if !cx.out.is_resp3() {
                cx.out.array(2);
            }
            cx.out.bulk(key);
            if write(cx, key, *after)? {
                served += 1;
            } else {
                cx.out.truncate(mark);
            }
            repeats.check(cx.out, index)?;
        }
        if served > 0 {
            cx.out
                .insert_header(start, |out| if out.is_resp3() { out.map(served) } else { out.array(served) });
        }
        Ok(served > 0)
    }
}

pub fn xread(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (read, mut after) = (Read::parse(args, false, cx.keyspace.unix_ms())?, Ids::new());
    for (key, id) in read.targets(args) {
        let log = cx.keyspace.key(key).read_collection()?.map(Stream::log);
        after.push(match id {
            b"$" => log.map(|log| log.history().last_id).unwrap_or_default(),
            b"+" => log.and_then(|log| log.newest()?.previous()).unwrap_or_default(),
            b">" => {
                let error = "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.";
                return Err(error.into());
            }
            _ => ids::exact(id)?,
        });
    }
    let served = read.reply(cx, args, &after, |cx, key, after| {
        let log = cx.keyspace.peek(key).map(|entry| entry.as_collection()).transpose()?.map(Stream::log);
        let Some((log, start)) = log.zip(after.next()) else { return Ok(false) };
        Ok(cx.out.array_of(log.ascending(start).take(read.count), write_entry) > 0)
    })?;
    match read.timeout_ms.filter(|_| blocking::may_block(cx)) {
        _ if served => {}
        None => cx.out.nil_array(),
        Some(timeout_ms) => {
            // When this runs again, `$` must still mean the last id of now.
            let texts: SmallVec<[_; 2]> = after.iter().map(|id| id.text()).collect();
            let given = read.targets(args).map(|(_, id)| id);
            let ids = given.zip(&texts).map(|(id, text)| if id == b"$" { text.as_ref() } else { id });
            let pinned: SmallVec<[&[u8]; 12]> = args[..read.keys.end].iter().copied().chain(ids).collect();
            blocking::block(cx, &pinned, read.keys, Wanted::Type("stream"), timeout_ms);
        }
    }
    Ok(())
}

pub fn xreadgroup(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    /// What `>` stands for.
    const UNDELIVERED: StreamId = StreamId::MAX;
    let (read, mut after) = (Read::parse(args, true, cx.keyspace.unix_ms())?, Ids::new());
    let name = read.group.ok_or("ERR Missing GROUP option for XREADGROUP")?;
    for (key, id) in read.targets(args) {
        let group = cx.keyspace.key(key).read_collection::<Stream>()?.and_then(|stream| stream.group(name));
        group.ok_or_else(|| no_key_or_group(key, name, " in XREADGROUP with GROUP option"))?;
        after.push(match id {
            b">" => UNDELIVERED,
            [sign @ (b'$' | b'+')] => return Err(meaningless(char::from(*sign))),
            _ => ids::exact(id)?,
        });
    }
    let served = read.reply(cx, args, &after, |cx, key, after| {
        let mut stream = cx.keyspace.key(key).edit_or_create::<Stream>()?;
        let outcome = stream.with_group(name, |log, group| {
            let is_new = group.see(read.consumer, read.now);
            match after.next() {
                Some(start) => (is_new, read.repeat(cx.out, log, group, start)),
                None => (is_new, read.deliver(cx.out, log, group)),
            }
        });
        let (is_new, written) = outcome.expect("the group was just found");
        if is_new || written > 0 {
            stream.changed_quietly(is_new.then_some("xgroup-createconsumer"));
        }
        Ok(written > 0 || after != UNDELIVERED)
    })?;
    match read.timeout_ms.filter(|_| blocking::may_block(cx)) {
        _ if served => {}
        None => cx.out.nil_array(),
        Some(timeout_ms) => blocking::block(cx, args, read.keys, Wanted::Group(name.into()), timeout_ms),
    }
    Ok(())
}

fn meaningless(sign: char) -> Error {
    format!(
        "ERR The {sign} ID is meaningless in the context of XREADGROUP: you want to read the history of this consumer \
         by specifying a proper ID, or use the > ID to get new messages. The {sign} ID would just return an empty \
         result set."
    )
    .into()
}

/// One consumer's read of one stream. Each method writes an array of entries, and returns their number.
impl Read<'_> {
    /// Gives the entries that nobody in the group has had.
    fn deliver(&self, out: &mut Output, log: &Log, group: &mut Group) -> usize {
        let Read { consumer, now, count, skips_acknowledgement, .. } = *self;
        let Some(start) = group.last_delivered.next() else { return 0 };
        let delivered = out.array_of(log.ascending(start).take(count), |out, entry| {
            group.advance(log, entry.id);
            if !skips_acknowledgement {
                group.assign(entry.id, consumer, Delivery { at: now, count: 1 });
            }
            write_entry(out, entry);
        });
        if delivered > 0 && !skips_acknowledgement {
            group.mark_active(consumer, now);
        }
        delivered
    }

    /// Gives the consumer's pending entries again. A deleted one has nil for its fields.
    fn repeat(&self, out: &mut Output, log: &Log, group: &mut Group, start: StreamId) -> usize {
        let Read { consumer, now, count, .. } = *self;
        let held =
            group.held_by(consumer, start).take(count).map(|(id, pending)| (id, pending.delivery.count));
        out.array_of(held.collect::<SmallVec<[_; 8]>>(), |out, (id, deliveries)| {
            let Some(entry) = log.get(id) else {
                out.array(2);
                out.bulk(id.text());
                return out.nil_array();
            };
            group.assign(id, consumer, Delivery { at: now, count: deliveries.saturating_add(1) });
            write_entry(out, entry);
        })
    }
}
