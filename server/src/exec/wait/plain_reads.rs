//! Plain reads under a rule's `PROTECT`. What one sees is decided before it runs, and its handler knows little of that.
//!
//! ```text
//! must_wait -+-> it runs, and sees its key as it is, or as absent, or stale -> finish
//!            +-> it stays in its connection's input -> fill.rs -> must_wait again
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use herdless_store::key_shape::names::is_written_along;
use herdless_store::{Hint, LockedKey, Reader, Rule, State, Token, View, WaitTicket};
use rand::Rng;

use super::fill::{FillWait, Patience};
use super::{Awaited, lease};
use crate::exec::advice::{Read, watch_miss};
use crate::exec::group::{self, Reads};
use crate::exec::reply::{Repeats, write_string};
use crate::exec::{Args, Context, Flags, Outcome, Spec};

/// A load may write several keys, as Django's writes a page just after its list of headers. A reader who was
/// woken by one gives the loader this long to write the next.
const NEXT_WRITE_US: u64 = 50_000;

/// What the command at the head of a connection's input has got out of its waits.
#[derive(Default)]
pub struct HeldRead {
    pub since_us: u64,
    /// It is to load, and asks for no lease.
    pub must_load: bool,
    pub lease: Option<(Box<[u8]>, Token)>,
    /// The key whose write has ended a wait.
    pub served: Option<Box<[u8]>>,
    /// What was written meanwhile, in case it is gone again or was never stored.
    pub values: BTreeMap<Box<[u8]>, Option<Arc<Vec<u8>>>>,
}

/// What one command tells a protected read that comes right after it.
pub enum PreviousCommand {
    /// Its `SET NX` of this key was dropped.
    FencedAdd(Box<[u8]>),
    /// It got the stale value of the key with this hash, under this learned rule.
    Stale(u64, Arc<Rule>),
    /// It waited for this key, and got a value.
    Served { key: Box<[u8]>, at_us: u64 },
}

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

/// Whether a `DEL` only throws away the stale value that its connection has just got. That is no news of the origin,
/// so the load under way stays the only one that the server has asked for.
#[inline]
pub fn is_refusal_of_stale(cx: &mut Context<'_>, key: &[u8]) -> bool {
    let Some(PreviousCommand::Stale(hash, rule)) = previous_command(cx) else { return false };
    let (hash, pattern) = (*hash, String::from_utf8_lossy(rule.pattern.as_bytes()).into_owned());
    let is_refusal = cx.keyspace.key(key).hash() == hash;
    if is_refusal {
        cx.server.advice.with(|watcher| watcher.note_refusal(&pattern));
    }
    is_refusal
}

/// Decides for a command of a [group](crate::exec::group). Unless it is to wait, the keyspace then shows it its view.
#[inline]
pub fn must_wait(cx: &mut Context<'_>, spec: &Spec, args: Args<'_>) -> bool {
    if spec.flags.contains(Flags::RUNS_QUEUE) {
        let Some((reads, key)) = group::of_transaction(cx) else { return false };
        cx.group.reads = Some(reads);
        return must_wait_for(cx, &key, false);
    }
    match group::key_of(spec, args) {
        Some(key) => must_wait_for(cx, key, spec.shortcut.is_some()),
        None => cx.keyspace.config().protects_batches() && must_wait_in_batch(cx, &args[1..]),
    }
}

#[inline]
fn must_wait_for(cx: &mut Context<'_>, key: &[u8], is_get: bool) -> bool {
    let view = match cx.group.view {
        Some(view) => Some(view),
        None if cx.keyspace.may_protect(key) => decide(cx, key, is_get),
        None => Some(View::AsItIs),
    };
    cx.group.view = view;
    view.map(|view| show(cx, key, view)).is_none()
}

#[inline]
fn show(cx: &mut Context<'_>, key: &[u8], view: View) {
    cx.keyspace.set_view(view);
    if view != View::AsItIs {
        forbid_caching(cx, key);
    }
}

/// A client-side cache must not keep a reply that differs from what is stored.
fn forbid_caching(cx: &Context<'_>, key: &[u8]) {
    if cx.session.tracks_reads() {
        let outbox = &cx.worker.outbox;
        outbox.anonymously(|| cx.server.trackers.invalidate_read(outbox, cx.session.client.id, key));
    }
}

fn protection(cx: &mut Context<'_>, key: &[u8]) -> Option<Arc<Rule>> {
    let can_wait = cx.group.miss.map_or(cx.is_lone_read(), |read| read == Read::Mget);
    let (as_hash, is_batch) = (cx.group.reads == Some(Reads::Hash), cx.group.reads == Some(Reads::Batch));
    let rule = cx
        .keyspace
        .key_for_fields(key)
        .protection(as_hash, can_wait)
        .filter(|rule| !is_batch || rule.options.mget)?
        .clone();
    let reads_back =
        matches!(previous_command(cx), Some(PreviousCommand::FencedAdd(added)) if **added == *key);
    (!reads_back && !cx.session.has_ended).then_some(rule)
}

fn is_handed_over(cx: &Context<'_>, key: &[u8]) -> bool {
    cx.session.held_read.as_ref().is_some_and(|held| held.values.contains_key(key))
}

/// Gives `None` if the command waits.
#[inline(never)]
fn decide(cx: &mut Context<'_>, key: &[u8], is_get: bool) -> Option<View> {
    let is_settled =
        cx.session.held_read.as_ref().is_some_and(|held| held.must_load) || is_get && is_handed_over(cx, key);
    let Some(rule) = protection(cx, key).filter(|_| !is_settled) else { return Some(View::AsItIs) };
    let client = cx.session.client.id;
    if let Some(patience) = patience_for_next_write(cx, key, &rule)
        && queue(cx, key, (&rule, patience), false, |locked| locked.wait_for_write(client))
    {
        return None;
    }
    let verdict = cx.keyspace.key(key).acquire_plain(&rule);
    if verdict.hint == Hint::Wait
        && let Some(patience) = Patience::under(cx, &rule)
        && queue(cx, key, (&rule, patience), true, |locked| locked.wait(client, Reader::Protected))
    {
        return None;
    }
    let mut locked = cx.keyspace.key(key);
    let (hash, view) = (locked.hash(), view_after(&mut locked, verdict.hint, verdict.state));
    if view == View::Stale && rule.options.is_learned {
        note_for_next_command(cx, PreviousCommand::Stale(hash, rule));
    }
    Some(view)
}

fn view_after(locked: &mut LockedKey<'_>, hint: Hint, state: State) -> View {
    if hint == Hint::Wait {
        locked.count_unprotected_nil();
    }
    match state {
        State::Stale => View::Stale,
        _ if hint != Hint::Use && locked.exists() => View::Absent,
        _ => View::AsItIs,
    }
}

fn patience_for_next_write(cx: &Context<'_>, key: &[u8], rule: &Rule) -> Option<Patience> {
    let Some(PreviousCommand::Served { key: served, at_us }) = previous_command(cx) else { return None };
    let is_likely =
        !rule.options.is_learned || str::from_utf8(rule.pattern.as_bytes()).is_ok_and(is_written_along);
    let until_us =
        Some(at_us + NEXT_WRITE_US).filter(|until_us| cx.keyspace.now().monotonic_us < *until_us)?;
    let patience = (is_likely && **served != *key && cx.session.held_read.is_none())
        .then(|| Patience::under(cx, rule))??;
    Some(Patience { until_us: until_us.min(patience.until_us), ..patience })
}

/// Says whether the command is held. `is_last` is whether it loads if this wait brings no value.
fn queue(
    cx: &mut Context<'_>,
    key: &[u8],
    (rule, patience): (&Arc<Rule>, Patience),
    is_last: bool,
    join: impl FnOnce(&mut LockedKey<'_>) -> Option<WaitTicket>,
) -> bool {
    let since_us = cx.keyspace.now().monotonic_us;
    if !cx.session.unconfirmed.is_empty() {
        // Replicas confirm the connection's writes first.
        cx.session.begin_wait(Awaited::Admission, Some(since_us));
        return true;
    }
    let mut locked = cx.keyspace.key(key);
    let (hash, Some(ticket)) = (locked.hash(), join(&mut locked)) else { return false };
    let (is_batch, is_shortened) = (cx.group.reads == Some(Reads::Batch), patience.is_shortened);
    let wait = FillWait {
        key: key.into(),
        hash,
        ticket,
        rule: rule.clone(),
        is_last,
        is_batch,
        is_shortened,
        is_interrupted: false,
    };
    cx.session.held_read.get_or_insert_with(|| Box::new(HeldRead { since_us, ..HeldRead::default() }));
    cx.session.begin_wait(Awaited::Fill(Box::new(wait)), Some(patience.until_us));
    true
}

/// Queues for one of the keys that others are loading. Picking it at random keeps the expected number of rounds
/// logarithmic, in whatever order the keys are written.
fn must_wait_in_batch(cx: &mut Context<'_>, keys: Args<'_>) -> bool {
    let (start, client) = (cx.keyspace.rng().random_range(0..keys.len()), cx.session.client.id);
    let mut is_queued_for = |key: &[u8]| {
        let rule = protection(cx, key).filter(|_| !is_handed_over(cx, key))?;
        let patience = cx.keyspace.key(key).is_being_loaded().then(|| Patience::under(cx, &rule))??;
        queue(cx, key, (&rule, patience), false, |locked| locked.wait_in_batch(client)).then_some(())
    };
    keys[start..].iter().chain(&keys[..start]).any(|key| is_queued_for(key).is_some())
}

/// Replies with what a wait has brought for a key that is absent, and says whether it has.
#[inline]
pub fn write_handed_over(cx: &mut Context<'_>, key: &[u8]) -> bool {
    let Some(value) = cx.session.held_read.as_ref().and_then(|held| held.values.get(key)) else {
        return false;
    };
    lease::write_shared(cx.out, value);
    forbid_caching(cx, key);
    true
}

/// Whether an `MGET` is one for [`mget`].
#[inline]
pub fn protects_batch(cx: &Context<'_>) -> bool {
    cx.group.reads == Some(Reads::Batch) && cx.keyspace.config().protects_batches()
}

/// Replies, taking the leases that are to be had.
pub fn mget(cx: &mut Context<'_>, keys: Args<'_>) -> Outcome {
    let (mut leased, mut repeats) = (BTreeSet::<&[u8]>::new(), Repeats::new(&cx.worker.settings, keys));
    cx.out.array(keys.len());
    for (index, key) in keys.iter().enumerate() {
        if !(is_handed_over(cx, key) && !cx.keyspace.key(key).exists() && write_handed_over(cx, key)) {
            let view = match protection(cx, key) {
                _ if leased.contains(key) => View::Absent,
                None => View::AsItIs,
                Some(rule) => {
                    let mut locked = cx.keyspace.key(key);
                    let verdict = locked.acquire_plain(&rule);
                    leased.extend(matches!(verdict.hint, Hint::Refresh(_)).then_some(*key));
                    view_after(&mut locked, verdict.hint, verdict.state)
                }
            };
            show(cx, key, view);
            let mut locked = cx.keyspace.key(key);
            let (hash, entry) = (locked.hash(), locked.read());
            write_string(cx.out, entry);
            if entry.is_none() {
                watch_miss(cx, key, hash);
            }
            cx.keyspace.set_view(View::AsItIs);
        }
        repeats.check(cx.out, index)?;
    }
    Ok(())
}

/// After a command that has waited. If its client will not load, the lease goes to the next waiter. No shard may be held.
#[cold]
pub fn finish(cx: &mut Context<'_>, has_run: bool) {
    let Some(held) = cx.session.held_read.take() else { return };
    if let Some(key) = held.served.filter(|_| cx.group.reads != Some(Reads::Batch)) {
        let at_us = cx.keyspace.now().monotonic_us;
        note_for_next_command(cx, PreviousCommand::Served { key, at_us });
    }
    // While a script is busy the lease cannot be given back, and lapses.
    if let Some((key, token)) =
        held.lease.filter(|_| (!has_run || cx.session.has_ended) && cx.worker.has_entered())
    {
        cx.keyspace.key_in(cx.session.db, &key).decline(token);
        cx.keyspace.finish();
    }
}
