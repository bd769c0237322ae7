//! Taking over other consumers' pending entries.

use herdless_collections::Stream;
use herdless_collections::stream::{Delivery, Group, Log, StreamId};
use herdless_protocol::parse_integer;
use herdless_store::Entry;

use super::ids::Ids;
use super::{ids, no_key_or_group, write_entry};
use crate::exec::args::{at_least, is, keyword};
use crate::exec::{Args, Context, Error, Outcome};

const DEFAULT_COUNT: usize = 100;
/// `XAUTOCLAIM` looks at this many pending entries for each that it may take.
const LOOKS_PER_CLAIM: usize = 10;
const MAX_COUNT: usize = i64::MAX as usize / 16;

/// The terms of one command, and what it has done so far.
#[derive(Default)]
struct Claim<'a> {
    consumer: &'a [u8],
    now: i64,
    min_idle: i64,
    delivered_at: i64,
    deliveries: Option<u64>,
    /// Whether entries that are not pending are taken too.
    is_forced: bool,
    gives_only_ids: bool,
    taken: Ids,
    /// The pending ids whose entries were deleted. They are no longer pending.
    vanished: Ids,
}

fn number(arg: &[u8], what: &str, command: &str) -> Outcome<i64> {
    parse_integer(arg).ok_or_else(|| format!("ERR Invalid {what} argument for {command}").into())
}

impl<'a> Claim<'a> {
    fn new(args: Args<'a>, command: &str, now: i64) -> Outcome<Claim<'a>> {
        let min_idle = number(args[4], "min-idle-time", command)?;
        Ok(Claim { consumer: args[3], now, min_idle, delivered_at: now, ..Claim::default() })
    }

    fn attempt(&mut self, log: &Log, group: &mut Group, id: StreamId) {
        if log.get(id).is_none() {
            return self.vanished.extend(group.acknowledge(id).then_some(id));
        }
        let earlier = match group.pending(id).map(|pending| pending.delivery) {
            Some(last) if self.min_idle <= 0 || self.now.saturating_sub(last.at) >= self.min_idle => {
                last.count
            }
            None if self.is_forced => 1,
            _ => return,
        };
        let count = self.deliveries.unwrap_or(earlier.saturating_add(u64::from(!self.gives_only_ids)));
        group.assign(id, self.consumer, Delivery { at: self.delivered_at, count });
        self.taken.push(id);
    }

    /// Lets `attempts` work on the group that `args` name.
    fn run<T>(
        &mut self,
        cx: &mut Context<'_>,
        args: Args<'_>,
        attempts: impl FnOnce(&mut Self, &Log, &mut Group) -> T,
    ) -> Outcome<T> {
        let missing = || no_key_or_group(args[1], args[2], "");
        let mut stream = cx.keyspace.key(args[1]).edit::<Stream>()?.ok_or_else(missing)?;
        let outcome = stream.with_group(args[2], |log, group| {
            let (is_new, position) = (group.see(self.consumer, self.now), group.last_delivered);
            let result = attempts(self, log, group);
            if !self.taken.is_empty() {
                group.mark_active(self.consumer, self.now);
            }
            (is_new, position != group.last_delivered, result)
        });
        let (is_new, has_moved, result) = outcome.ok_or_else(missing)?;
        if is_new || has_moved || !self.taken.is_empty() || !self.vanished.is_empty() {
            stream.changed_quietly(is_new.then_some("xgroup-createconsumer"));
        }
        Ok(result)
    }

    fn write_taken(&self, cx: &mut Context<'_>, key: &[u8]) -> Outcome {
        let stream = cx.keyspace.peek(key).map(Entry::as_collection::<Stream>).transpose()?;
        cx.out.array(self.taken.len());
        for id in &self.taken {
            match stream.filter(|_| !self.gives_only_ids).and_then(|stream| stream.log().get(*id)) {
                Some(entry) => write_entry(cx.out, entry),
                None => cx.out.bulk(id.text()),
            }
            cx.check_reply_size()?;
        }
        Ok(())
    }
}

pub fn xclaim(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let group =
        cx.keyspace.key(args[1]).read_collection::<Stream>()?.and_then(|stream| stream.group(args[2]));
    group.ok_or_else(|| no_key_or_group(args[1], args[2], ""))?;
    let now = cx.keyspace.unix_ms();
    let mut claim = Claim::new(args, "XCLAIM", now)?;
    let ids: Ids = args[5..].iter().map_while(|arg| ids::exact(arg).ok()).collect();
    let (mut rest, mut last_id) = (&args[5 + ids.len()..], StreamId::MIN);
    while let Some(word) = rest.split_off_first() {
        let unknown = || Error::quoting("ERR Unrecognized XCLAIM option '", word, "'");
        let mut value = || rest.split_off_first().ok_or_else(unknown);
        match &*keyword(word) {
            b"FORCE" => claim.is_forced = true,
            b"JUSTID" => claim.gives_only_ids = true,
            b"IDLE" => claim.delivered_at = now.saturating_sub(number(value()?, "IDLE option", "XCLAIM")?),
            b"TIME" => claim.delivered_at = number(value()?, "TIME option", "XCLAIM")?,
            b"RETRYCOUNT" => {
                claim.deliveries = number(value()?, "RETRYCOUNT option", "XCLAIM")?.try_into().ok()
            }
            b"LASTID" => last_id = ids::exact(value()?)?,
            _ => return Err(unknown()),
        }
    }
    // The client's clock may be ahead of the server's.
    if !(0..=now).contains(&claim.delivered_at) {
        claim.delivered_at = now;
    }
    claim.run(cx, args, |claim, log, group| {
        group.last_delivered = group.last_delivered.max(last_id);
        ids.into_iter().for_each(|id| claim.attempt(log, group, id));
    })?;
    claim.write_taken(cx, args[1])
}

pub fn xautoclaim(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    const BAD_COUNT: &str = "ERR COUNT must be > 0";
    let mut claim = Claim::new(args, "XAUTOCLAIM", cx.keyspace.unix_ms())?;
    let (start, mut count, mut rest) = (ids::start(args[5])?, DEFAULT_COUNT, &args[6..]);
    while let Some(word) = rest.split_off_first() {
        if is(word, "JUSTID") {
            claim.gives_only_ids = true;
        } else {
            let given = rest.split_off_first().filter(|_| is(word, "COUNT")).ok_or(Error::SYNTAX)?;
            count =
                Some(at_least(1, given, BAD_COUNT)?).filter(|count| *count <= MAX_COUNT).ok_or(BAD_COUNT)?;
        }
    }
    let next = claim.run(cx, args, |claim, log, group| {
        let first_from = |group: &Group, start| group.pending_from(start).next().map(|(id, _)| *id);
        let mut next = first_from(group, start);
        for _ in 0..count * LOOKS_PER_CLAIM {
            let Some(id) = next.filter(|_| claim.taken.len() + claim.vanished.len() < count) else { break };
            claim.attempt(log, group, id);
            next = id.next().and_then(|after| first_from(group, after));
        }
        next
    })?;
    cx.out.array(3);
    cx.out.bulk(next.unwrap_or_default().text());
    claim.write_taken(cx, args[1])?;
    cx.out.bulks(claim.vanished.iter().map(|id| id.text()));
    Ok(())
}
