//! `GET` and `MGET` under a rule's `PROTECT`, and what a connection's last command means for them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use herdless_store::{Answer, Hint, Reader, Verdict, WaitTicket};
use rand::Rng;

use super::lease::LoadWait;
use super::{Awaited, Wait, lease};
use crate::exec::reply::{Repeats, write_string};
use crate::exec::{Args, Context, Origin, Outcome, routing};

/// A load may write several keys, as Django's writes a page just after its list of headers. A reader who was
/// woken by one gives the loader this long to write the next.
const NEXT_WRITE_US: u64 = 50_000;

/// A plain read that waits without asking for a lease.
pub struct Reread {
    pub keys: Vec<Box<[u8]>>,
    /// The reply is `MGET`'s.
    pub is_batch: bool,
    pub since_us: u64,
    pub tracked: bool,
    /// The values of loads that a delete overtook while this waited for them.
    pub handed_over: BTreeMap<Box<[u8]>, Option<Arc<Vec<u8>>>>,
}

impl Reread {
    pub fn new(keys: &[&[u8]], is_batch: bool, since_us: u64, tracked: bool) -> Reread {
        let keys = keys.iter().map(|key| Box::from(*key)).collect();
        Reread { keys, is_batch, since_us, tracked, handed_over: BTreeMap::new() }
    }
}

/// What one command tells a protected read that comes right after it.
pub enum PreviousCommand {
    /// Its `SET NX` of this key was dropped.
    FencedAdd(Box<[u8]>),
    /// It waited for this key, and got a value.
    Served { key: Box<[u8]>, at_us: u64 },
}

/// Notes something about the running command for the one that comes next.
fn note_for_next_command(cx: &mut Context<'_>, previous_command: PreviousCommand) {
    cx.session.previous_command = Some((cx.session.command_number + 1, Box::new(previous_command)));
}

fn previous_command<'c>(cx: &'c Context<'_>) -> Option<&'c PreviousCommand> {
    let (for_command, previous_command) = cx.session.previous_command.as_ref()?;
    (*for_command == cx.session.command_number).then_some(previous_command)
}

/// For a `SET NX` that was dropped. Its caller reads the key back, and must not be told to load it.
#[cold]
pub fn note_fenced_add(cx: &mut Context<'_>, key: &[u8]) {
    note_for_next_command(cx, PreviousCommand::FencedAdd(key.into()));
}

fn reads_back_fenced_add(cx: &Context<'_>, key: &[u8]) -> bool {
    matches!(previous_command(cx), Some(PreviousCommand::FencedAdd(added)) if **added == *key)
}

/// For a `GET` whose wait has ended with a value.
pub fn note_served(cx: &mut Context<'_>, key: Box<[u8]>) {
    let at_us = cx.server.clock.monotonic_us();
    note_for_next_command(cx, PreviousCommand::Served { key, at_us });
}

/// A client's `GET` of a key that has no fresh value, and that may wait for `wait_ms`.
pub fn get(cx: &mut Context<'_>, key: &[u8], wait_ms: u64) -> Outcome {
    if reads_back_fenced_add(cx, key) {
        write_string(cx.out, cx.keyspace.key(key).read());
        return Ok(());
    }
    let now_us = cx.keyspace.now().monotonic_us;
    if let Some(PreviousCommand::Served { key: served, at_us }) = previous_command(cx)
        && let until_us = (at_us + NEXT_WRITE_US).min(now_us + wait_ms * 1000)
        && **served != *key
        && now_us < until_us
        && !cx.more_input
        && let ticket @ Some(_) = cx.keyspace.key(key).wait_for_write(cx.session.client.id)
    {
        let reread = Reread::new(&[key], false, now_us, cx.session.tracks_reads());
        pause(cx, reread, (key, ticket, until_us));
        return Ok(());
    }
    lease::read_protected(cx, key, Reader::Protected, wait_ms, false)
}

/// Whether an `MGET` of these keys is one for [`mget`].
#[inline]
pub fn protects_batch(cx: &mut Context<'_>, keys: Args<'_>) -> bool {
    cx.origin == Origin::Client
        && cx.keyspace.config().rules.iter().any(|rule| rule.options.mget)
        && keys.iter().any(|key| protection_in_batch(cx, key).is_some())
}

/// How long to wait for a key of an `MGET`, if it is missing and protected.
fn protection_in_batch(cx: &mut Context<'_>, key: &[u8]) -> Option<u64> {
    cx.keyspace.key(key).protected_wait_ms(true).filter(|_| !reads_back_fenced_add(cx, key))
}

pub fn mget(cx: &mut Context<'_>, keys: Args<'_>) -> Outcome {
    let mut reread = Reread::new(&[], true, cx.keyspace.now().monotonic_us, cx.session.tracks_reads());
    let Some(queued) = queue_for_one(cx, keys, &reread) else { return answer_batch(cx, keys, &reread) };
    reread.keys = keys.iter().map(|key| Box::from(*key)).collect();
    pause(cx, reread, queued);
    Ok(())
}

/// A key, the place in its queue, and when to leave that.
type Queued<'k> = (&'k [u8], Option<WaitTicket>, u64);

fn pause(cx: &mut Context<'_>, reread: Reread, (key, ticket, until_us): Queued<'_>) {
    let reread = Some(Box::new(reread));
    let wait = LoadWait { key: key.into(), ticket, plain: true, with_tags: false, tracked: false, reread };
    cx.session.begin_wait(Awaited::Load(wait), Some(until_us));
}

/// Queues for one of the keys that others are loading. Picking it at random keeps the expected number of rounds
/// logarithmic, in whatever order the keys are written.
fn queue_for_one<'k>(cx: &mut Context<'_>, keys: Args<'k>, reread: &Reread) -> Option<Queued<'k>> {
    if cx.more_input {
        return None;
    }
    let (start, now_us) = (cx.keyspace.rng().random_range(0..keys.len()), cx.keyspace.now().monotonic_us);
    keys[start..].iter().chain(&keys[..start]).filter(|key| !reread.handed_over.contains_key(**key)).find_map(
        |key| {
            let wait_ms = protection_in_batch(cx, key)?;
            let until_us = Some(reread.since_us + wait_ms * 1000).filter(|until_us| now_us < *until_us)?;
            Some((*key, Some(cx.keyspace.key(key).wait_in_batch(cx.session.client.id)?), until_us))
        },
    )
}

/// Replies, taking the leases that are to be had.
fn answer_batch(cx: &mut Context<'_>, keys: Args<'_>, reread: &Reread) -> Outcome {
    let mut leased = BTreeSet::new();
    if reread.is_batch {
        cx.out.array(keys.len());
    }
    let mut repeats = Repeats::new(&cx.worker.settings, keys);
    for (index, key) in keys.iter().enumerate() {
        let protection = protection_in_batch(cx, key).filter(|_| !leased.contains(key));
        let mut locked = cx.keyspace.key(key);
        match (reread.handed_over.get(*key).filter(|_| !locked.exists()), protection) {
            (Some(value), _) => lease::write_shared(cx.out, value),
            (None, None) => write_string(cx.out, locked.read()),
            (None, Some(_)) => {
                let verdict = locked.acquire(Reader::Protected)?;
                match verdict.hint {
                    Hint::Refresh(_) => _ = leased.insert(key),
                    Hint::Wait => locked.count_unprotected_nil(),
                    _ => {}
                }
                write_string(cx.out, locked.value(verdict));
            }
        }
        repeats.check(cx.out, index)?;
    }
    Ok(())
}

/// Reads again after a wait for `key`, and replies or waits anew.
pub fn resume(cx: &mut Context<'_>, key: Box<[u8]>, mut reread: Box<Reread>, answer: Option<Answer>) {
    if let Some(Ok((Verdict::HANDED_OVER, value))) = answer {
        reread.handed_over.insert(key.clone(), value);
    }
    if !cx.worker.enter(cx.keyspace) {
        // A script is busy. A deadline that has passed has this tried again.
        pause(cx, *reread, (&key, None, 0));
        return;
    }
    let (mark, author) = (cx.out.mark(), cx.worker.outbox.author.replace(cx.session.client.id));
    cx.heed_gate();
    cx.keyspace.select(cx.session.db);
    cx.keyspace.set_touches(!cx.session.no_touch);
    if let Err(error) = routing::route_again(cx, &key).and_then(|()| read_again(cx, *reread)) {
        cx.out.truncate(mark);
        cx.reply_error(&error);
    }
    cx.keyspace.finish();
    cx.worker.outbox.author.set(author);
}

fn read_again(cx: &mut Context<'_>, mut reread: Reread) -> Outcome {
    let owned = std::mem::take(&mut reread.keys);
    let keys: Vec<&[u8]> = owned.iter().map(|key| &**key).collect();
    cx.keyspace.lock(keys.iter().copied());
    if !reread.is_batch
        && reread.handed_over.is_empty()
        && let Some(wait_ms) = cx.keyspace.key(keys[0]).protected_wait_ms(false)
    {
        let waited_ms = cx.keyspace.now().monotonic_us.saturating_sub(reread.since_us) / 1000;
        lease::read_protected(cx, keys[0], Reader::Protected, wait_ms.saturating_sub(waited_ms), false)?;
        if let Some(Wait { awaited: Awaited::Load(wait), .. }) = &mut cx.session.wait {
            wait.tracked = reread.tracked;
        }
    } else if let Some((key, ticket, until_us)) = queue_for_one(cx, &keys, &reread) {
        let key = key.to_vec();
        pause(cx, Reread { keys: owned, ..reread }, (&key, ticket, until_us));
        return Ok(());
    } else {
        answer_batch(cx, &keys, &reread)?;
    }
    if reread.tracked {
        // The writes that were waited for used up the tracking, and what was handed over must not be kept.
        let (id, trackers) = (cx.session.client.id, &cx.server.trackers);
        keys.iter().for_each(|key| cx.keyspace.key(key).track(id));
        reread.handed_over.keys().for_each(|key| trackers.invalidate_read(&cx.worker.outbox, id, key));
    }
    Ok(())
}
