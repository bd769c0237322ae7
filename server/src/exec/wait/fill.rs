//! A plain read that waits for another's write: for how long, how that ends, and what `auto-protect` learns by it.

use std::sync::Arc;

use herdless_advice::{ClientKind, EndedWait, WaitEnd};
use herdless_store::{Answer, Hint, Rule, State, Verdict, WaitTicket};

use super::{Awaited, plain_reads};
use crate::exec::Context;
use crate::exec::session::Replies;
use crate::shared::client::Mail;

pub struct FillWait {
    pub key: Box<[u8]>,
    pub hash: u64,
    pub ticket: WaitTicket,
    pub rule: Arc<Rule>,
    /// Unless it brings a value, its reader loads. Otherwise the read is decided anew.
    pub is_last: bool,
    pub is_batch: bool,
    pub is_shortened: bool,
    /// Another command has arrived.
    pub is_interrupted: bool,
}

#[derive(Clone, Copy)]
pub struct Patience {
    pub until_us: u64,
    /// Clients of this kind would hang up before the rule's wait is over.
    pub is_shortened: bool,
}

impl Patience {
    /// How long the running command may wait under this rule, if at all.
    pub fn under(cx: &Context<'_>, rule: &Rule) -> Option<Patience> {
        let now_us = cx.keyspace.now().monotonic_us;
        let may_wait = if rule.options.is_learned { cx.is_lone_read() } else { !cx.more_input };
        let wait_us = rule.wait_ms(cx.worker.settings.max_lease_ms).filter(|_| may_wait)? * 1000;
        let bearable_us = rule
            .options
            .is_learned
            .then(|| cx.server.advice.with(|watcher| watcher.bearable_wait_us(&client_kind(cx), now_us)));
        let shorter_us = bearable_us.flatten().filter(|bearable_us| *bearable_us < wait_us);
        if shorter_us.is_some_and(|shorter_us| shorter_us < rule.counts.mean_load_ms() * 1000) {
            teach(cx, rule, EndedWait { end: WaitEnd::TooImpatient, hash: 0, since_us: now_us, now_us });
            return None;
        }
        let since_us = cx.session.held_read.as_ref().map_or(now_us, |held| held.since_us);
        let until_us = since_us + shorter_us.unwrap_or(wait_us);
        (now_us < until_us && cx.session.replies == Replies::On)
            .then_some(Patience { until_us, is_shortened: shorter_us.is_some() })
    }
}

fn client_kind(cx: &Context<'_>) -> ClientKind {
    let (peer, identity) = (&cx.session.client.endpoints.peer, cx.session.client.identity.lock());
    ClientKind::new(peer.rsplit_once(':').map_or(peer, |(host, _)| host), &identity.library)
}

fn teach(cx: &Context<'_>, rule: &Rule, wait: EndedWait) {
    let pattern = String::from_utf8_lossy(rule.pattern.as_bytes());
    cx.server.advice.with(|watcher| watcher.note_wait(&pattern, wait));
}

/// Leaves the queue, unless the answer is already in the mail.
pub fn stop_waiting(cx: &mut Context<'_>) {
    let Some(Awaited::Fill(wait)) = cx.session.awaited() else { return };
    let is_late =
        cx.session.wake_us().is_some_and(|deadline_us| deadline_us <= cx.keyspace.now().monotonic_us);
    let mut locked = cx.keyspace.key_in(cx.session.db, &wait.key);
    let answer = locked.stop_waiting(wait.ticket);
    if matches!(answer, Some(Ok((Verdict { hint: Hint::Wait, .. }, _)))) {
        if is_late && (wait.is_last || wait.is_batch) {
            locked.count_wait_timeout();
        }
        if wait.is_last && !cx.session.has_ended {
            cx.worker.outbox.author.set(cx.session.client.id);
            locked.count_unprotected_nil();
            cx.worker.outbox.author.set(0);
        }
    }
    cx.keyspace.finish();
    if let Some(answer) = answer
        && let Some(Awaited::Fill(wait)) = cx.session.end_wait()
    {
        take_answer(cx, *wait, answer, is_late);
    }
}

/// Keeps what a wait has brought, for its command to find when it is tried again.
pub fn take_answer(cx: &mut Context<'_>, wait: FillWait, answer: Answer, is_late: bool) {
    let hint = answer.as_ref().map_or(Hint::Wait, |(verdict, _)| verdict.hint);
    if wait.rule.options.is_learned && (wait.is_last || wait.is_batch) {
        learn(cx, &wait, hint, is_late);
    }
    let Some(held) = &mut cx.session.held_read else { return };
    held.must_load = wait.is_last && hint != Hint::Use;
    match answer {
        Ok((Verdict { hint: Hint::Refresh(token), .. }, _)) => held.lease = Some((wait.key, token)),
        Ok((verdict @ Verdict { hint: Hint::Use, state: State::Fresh, .. }, value)) => {
            // The values of an `MGET` are those of one instant, as far as they can be.
            if verdict == Verdict::HANDED_OVER || wait.is_last && value.is_some() {
                held.values.insert(wait.key.clone(), value);
            }
            held.served = Some(wait.key);
        }
        _ => {}
    }
}

fn learn(cx: &mut Context<'_>, wait: &FillWait, hint: Hint, is_late: bool) {
    let (rule, now_us) = (&wait.rule, cx.server.clock.monotonic_us());
    let since_us = cx.session.held_read.as_ref().map_or(now_us, |held| held.since_us);
    let is_rationed = rule.terms.budget.is_some_and(|places| cx.server.store.budget_use(rule).0 >= places);
    cx.session.is_shared |= wait.is_interrupted;
    let end = match hint {
        Hint::Use => WaitEnd::Served,
        _ if cx.session.has_ended => {
            let kind = client_kind(cx);
            if !cx.server.advice.with(|watcher| watcher.note_hang_up(kind, since_us, now_us)) {
                return;
            }
            WaitEnd::TooImpatient
        }
        Hint::Wait if is_late && wait.is_shortened => WaitEnd::TooImpatient,
        Hint::Wait if is_late && !is_rationed => WaitEnd::Vain,
        Hint::Bypass => WaitEnd::Vain,
        _ => return,
    };
    teach(cx, rule, EndedWait { end, hash: wait.hash, since_us, now_us });
}

/// For a connection that has closed.
pub fn abandon(cx: &mut Context<'_>) {
    // A reset is a hang-up too.
    cx.session.has_ended |= !cx.session.closing;
    stop_waiting(cx);
    for mail in cx.session.client.take_mail() {
        if let Mail::Answer(answer, _) = mail
            && let Some(Awaited::Fill(wait)) = cx.session.end_wait()
        {
            take_answer(cx, *wait, answer, false);
        }
    }
    plain_reads::finish(cx, false);
}
