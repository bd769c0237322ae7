//! Reading entries: by range, after an id, or as a group's consumer.

use std::ops::Range;

use herdless_collections::Stream;
use herdless_collections::stream::{Delivery, Group, Log, StreamId};
use herdless_protocol::{Output, parse_integer};
use smallvec::SmallVec;

use super::ids::Ids;
use super::{ids, no_key_or_group, unsupported, write_all, write_entry};
use crate::commands::collections::{is, or_unlimited};
use crate::exec::args::{integer, keyword};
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
            write_all(
                cx.out,
                log.descending(end).take_while(|entry| entry.id >= start).take(count),
                write_entry,
            );
        }
        Some(log) => {
            write_all(
                cx.out,
                log.ascending(start).take_while(|entry| entry.id <= end).take(count),
                write_entry,
            );
        }
    }
    Ok(())
}

/// The options of `XREAD` and `XREADGROUP`.
#[derive(Default)]
struct Read<'a> {
    count: usize,
    timeout_ms: Option<u64>,
    /// A group and a consumer.
    reader: Option<[&'a [u8]; 2]>,
    skips_acknowledgement: bool,
    /// As many ids follow.
    keys: Range<usize>,
}

fn timeout_ms(arg: &[u8], now: i64) -> Outcome<u64> {
    match parse_integer(arg).ok_or("ERR timeout is not an integer or out of range")? {
        ..0 => Err("ERR timeout is negative".into()),
        ms => ms.checked_add(now).map(|_| ms as u64).ok_or("ERR timeout is out of range".into()),
    }
}

impl<'a> Read<'a> {
    fn parse(args: Args<'a>, in_group: bool, now: i64) -> Outcome<Read<'a>> {
        let (mut read, mut rest) = (Read { count: usize::MAX, ..Read::default() }, &args[1..]);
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
                    (read.reader, rest) = (Some([*group, *consumer]), more)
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
            return Err(format!(
                "ERR Unbalanced '{name}' list of streams: for each stream key an {ids} must be specified."
            )
            .into());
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
        Ok(write_all(cx.out, log.ascending(start).take(read.count), write_entry) > 0)
    })?;
    match read.timeout_ms.filter(|_| blocking::may_block(cx)) {
        _ if served => {}
        None => cx.out.nil_array(),
        Some(timeout_ms) => {
            // When this runs again, `$` must still mean the last id of now.
            let texts: SmallVec<[_; 2]> = after.iter().map(|id| id.text()).collect();
            let ids = read
                .targets(args)
                .zip(&texts)
                .map(|((_, id), text)| if id == b"$" { text.as_ref() } else { id });
            let pinned: SmallVec<[&[u8]; 12]> = args[..read.keys.end].iter().copied().chain(ids).collect();
            blocking::block(cx, &pinned, read.keys, Wanted::Type("stream"), timeout_ms);
        }
    }
    Ok(())
}

pub fn xreadgroup(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    /// What `>` stands for.
    const UNDELIVERED: StreamId = StreamId::MAX;
    let now = cx.keyspace.unix_ms();
    let (read, mut after) = (Read::parse(args, true, now)?, Ids::new());
    let [name, consumer] = read.reader.ok_or("ERR Missing GROUP option for XREADGROUP")?;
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
            let is_new = group.see(consumer, now);
            let turn = Turn { log, group, consumer, now, count: read.count };
            match after.next() {
                Some(start) => (is_new, turn.repeat(cx.out, start)),
                None => (is_new, turn.deliver(cx.out, read.skips_acknowledgement)),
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
struct Turn<'a> {
    log: &'a Log,
    group: &'a mut Group,
    consumer: &'a [u8],
    now: i64,
    count: usize,
}

impl Turn<'_> {
    /// Gives the entries that nobody in the group has had.
    fn deliver(self, out: &mut Output, skips_acknowledgement: bool) -> usize {
        let Turn { log, group, consumer, now, count } = self;
        let Some(start) = group.last_delivered.next() else { return 0 };
        let delivered = write_all(out, log.ascending(start).take(count), |out, entry| {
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
    fn repeat(self, out: &mut Output, start: StreamId) -> usize {
        let Turn { log, group, consumer, now, count } = self;
        let held =
            group.held_by(consumer, start).take(count).map(|(id, pending)| (id, pending.delivery.count));
        write_all(out, held.collect::<SmallVec<[_; 8]>>().into_iter(), |out, (id, deliveries)| {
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
