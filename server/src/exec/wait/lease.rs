//! A connection that waits for another's load, in `LEASE ... WAIT`.

use std::sync::Arc;

use herdless_protocol::Output;
use herdless_store::{Answer, EarlyRefresh, Entry, Hint, Reader, State, Tag, TagNames, Verdict, WaitTicket};

use super::Awaited;
use crate::exec::advice::{LeaseNews, watch_lease};
use crate::exec::reply::write_string;
use crate::exec::{Context, Error, Origin, Outcome, routing};
use crate::shared::client::Mail;

pub struct LoadWait {
    pub key: Box<[u8]>,
    pub ticket: WaitTicket,
    pub with_tags: bool,
}

/// `[value, hint, state, token, ms]`, and the tags if they are asked for.
#[inline]
fn write_verdict<'t>(
    out: &mut Output,
    verdict: Verdict,
    tags: Option<impl ExactSizeIterator<Item = &'t [u8]>>,
    write_value: impl FnOnce(&mut Output),
) {
    out.array(5 + usize::from(tags.is_some()));
    write_value(out);
    out.bulk(hint_name(verdict.hint));
    out.bulk(state_name(verdict.state));
    match verdict.hint {
        Hint::Refresh(token) => out.bulk_number(token),
        _ => out.nil(),
    }
    out.int(verdict.ms);
    if let Some(tags) = tags {
        out.array(tags.len());
        tags.for_each(|tag| out.bulk(tag));
    }
}

fn hint_name(hint: Hint) -> &'static str {
    match hint {
        Hint::Use => "use",
        Hint::Refresh(_) => "refresh",
        Hint::Wait => "wait",
        Hint::Failed => "failed",
        Hint::Bypass => "bypass",
    }
}

pub fn state_name(state: State) -> &'static str {
    match state {
        State::Fresh => "fresh",
        State::Stale => "stale",
        State::Miss => "miss",
    }
}

#[inline(always)]
pub fn write_fresh(out: &mut Output, verdict: Verdict, entry: &Entry) {
    out.array(5);
    write_string(out, Some(entry));
    if out.is_resp3() {
        out.raw(b"$3\r\nuse\r\n$5\r\nfresh\r\n_\r\n");
    } else {
        out.raw(b"$3\r\nuse\r\n$5\r\nfresh\r\n$-1\r\n");
    }
    out.int(verdict.ms);
}

/// Replies to `XGET` or `LEASE` if the value is fresh and far from its refresh, and says whether it has.
#[inline(always)]
pub fn read_fresh(cx: &mut Context<'_>, key: &[u8], early: Option<EarlyRefresh>) -> bool {
    let hash = cx.keyspace.hash_for_fast_read(key);
    hash.is_some_and(|hash| {
        cx.keyspace.acquire_fast(key, hash, early, |verdict, entry| write_fresh(cx.out, verdict, entry))
    })
}

/// Reads a key under protection and replies, or waits for up to `wait_ms` if it is told to and may.
#[inline]
pub fn read_protected(
    cx: &mut Context<'_>,
    key: &[u8],
    reader: Reader,
    wait_ms: u64,
    with_tags: bool,
) -> Outcome {
    let may_wait = wait_ms > 0 && cx.origin == Origin::Client && !cx.more_input;
    let now_us = cx.keyspace.now().monotonic_us;
    let mut locked = cx.keyspace.key(key);
    let verdict = locked.acquire(reader)?;
    if verdict.hint == Hint::Wait
        && may_wait
        && let Some(ticket) = locked.wait(cx.session.client.id, reader)
    {
        let wait = LoadWait { key: key.into(), ticket, with_tags };
        cx.session.begin_wait(Awaited::Load(wait), Some(now_us + wait_ms * 1000));
    } else {
        let value: Option<&Entry> = locked.value(verdict);
        let tags = with_tags.then(|| locked.tags(verdict).iter().map(Tag::name));
        write_verdict(cx.out, verdict, tags, |out| write_string(out, value));
    }
    if matches!(verdict.hint, Hint::Refresh(_)) {
        watch_lease(cx, key, LeaseNews::Granted);
    }
    Ok(())
}

pub fn write_shared(out: &mut Output, value: &Option<Arc<Vec<u8>>>) {
    match value {
        Some(value) => out.bulk_shared(value),
        None => out.nil(),
    }
}

pub fn write_answer(cx: &mut Context<'_>, wait: LoadWait, answer: Answer, tags: &TagNames) {
    let may_lease = |()| if cx.server.store.is_replica() { Err(Error::READ_ONLY) } else { Ok(()) };
    if let Err(refusal) = routing::route_again(cx, &wait.key).and_then(may_lease) {
        // While a script is busy the lease cannot be given back, and lapses.
        if cx.worker.enter(cx.keyspace) {
            decline(cx, &wait, &answer);
        }
        return cx.reply_error(&refusal);
    }
    match answer {
        Ok((verdict, value)) => {
            let tags = if verdict.state == State::Miss { &[] } else { tags.names() };
            let tags = wait.with_tags.then(|| tags.iter().map(|tag| &**tag));
            write_verdict(cx.out, verdict, tags, |out| write_shared(out, &value));
        }
        Err(wrong_type) => cx.reply_error(&wrong_type.into()),
    }
}

/// Leaves the queue and replies, unless the answer is already in the mail.
pub fn stop_waiting(cx: &mut Context<'_>) {
    let Some(Awaited::Load(wait)) = cx.session.awaited() else { return };
    let timed_out =
        cx.session.wake_us().is_some_and(|deadline_us| deadline_us <= cx.keyspace.now().monotonic_us);
    let mut locked = cx.keyspace.key_in(cx.session.db, &wait.key);
    let answer = locked.stop_waiting(wait.ticket);
    let tags =
        answer.iter().flatten().next().map_or(TagNames::NONE, |(verdict, _)| locked.tags(*verdict).into());
    if timed_out && matches!(answer, Some(Ok((Verdict { hint: Hint::Wait, .. }, _)))) {
        locked.count_wait_timeout();
    }
    cx.keyspace.finish();
    if let Some(answer) = answer
        && let Some(Awaited::Load(wait)) = cx.session.end_wait()
    {
        write_answer(cx, wait, answer, &tags);
    }
}

/// Leaves the queue for good. A lease that was granted just too late goes to the next waiter.
pub fn abandon_wait(cx: &mut Context<'_>) {
    let Some(Awaited::Load(wait)) = cx.session.end_wait() else { return };
    cx.keyspace.key_in(cx.session.db, &wait.key).stop_waiting(wait.ticket);
    cx.keyspace.finish();
    for mail in cx.session.client.take_mail() {
        if let Mail::Answer(answer, _) = mail {
            decline(cx, &wait, &answer);
        }
    }
}

/// Gives back the lease in an answer that its waiter will not get.
fn decline(cx: &mut Context<'_>, wait: &LoadWait, answer: &Answer) {
    if let Ok((Verdict { hint: Hint::Refresh(token), .. }, _)) = answer {
        cx.keyspace.key_in(cx.session.db, &wait.key).decline(*token);
        cx.keyspace.finish();
    }
}
