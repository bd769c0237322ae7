//! Readers who wait for a load, in the order they came.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Answer, Hint, LoadState, Reader, State, Verdict};
use crate::counters::Counter;
use crate::entry::Entry;
use crate::listener::ClientId;
use crate::locked_key::LockedKey;

/// The verdict that goes with a value which is right for its waiter, but is not stored as fresh.
const HANDED_OVER: Verdict = Verdict { hint: Hint::Use, state: State::Fresh, ms: 0 };

/// A waiter's place in its queue, with which it can leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTicket(u64);

pub(super) struct Waiter {
    client: ClientId,
    reader: Reader,
    since_us: u64,
}

/// A string, or `None` for a cached "not found".
pub(super) type Written = Option<Arc<Vec<u8>>>;

/// A copy of an entry's string that all its waiters can share.
pub(super) fn share(entry: &Entry) -> Written {
    entry.shared().cloned().or_else(|| entry.string().map(|bytes| Arc::new(bytes.to_vec())))
}

impl LockedKey<'_> {
    /// Queues a reader who was just told to wait. The listener gets the answer, unless the reader leaves first.
    /// Gives `None` if there are too many waiters, or if a protected `GET` has no load to wait for.
    pub fn wait(&mut self, client: ClientId, reader: Reader) -> Option<WaitTicket> {
        self.with_load_state(|locked, load| {
            if reader.is_protected() && (load.lease.is_none() || locked.is_known_absent(load)) {
                return None;
            }
            let turn =
                locked.with_registry(|registry| registry.admit_waiter(locked.local.config.max_waiters))?;
            load.waiters.insert(turn, Waiter { client, reader, since_us: locked.local.now.monotonic_us });
            if let Some(rule) = load.rule.as_ref().filter(|_| reader.is_protected()) {
                rule.counts.protected_waits.fetch_add(1, Relaxed);
            }
            Some(WaitTicket(turn))
        })
    }

    /// Takes a waiter out of the queue. Gives `None` if the listener already has its answer.
    pub fn stop_waiting(&mut self, ticket: WaitTicket) -> Option<Answer> {
        self.with_load_state(|locked, load| {
            let waiter = load.waiters.remove(&ticket.0)?;
            locked.count_waits(std::slice::from_ref(&waiter));
            let verdict = locked.stand_by(load, waiter.reader.takes_stale());
            Some(locked.check_type().map(|()| (verdict, locked.value(verdict).and_then(share))))
        })
    }

    /// Has the waiters looked at once the running command, transaction or script has finished.
    pub(super) fn serve_later(&mut self, load: &LoadState) {
        if !load.waiters.is_empty() && self.local.unserved.last() != Some(&load.key) {
            self.local.unserved.push(load.key.clone());
        }
    }

    /// Keeps the value just written for the waiters, since it may be gone before they are served.
    pub(super) fn remember_write(&mut self, load: &mut LoadState) {
        if let Some(entry) =
            self.stored().filter(|entry| !load.waiters.is_empty() && entry.collection().is_none())
        {
            load.written = Some(share(entry));
        }
        self.serve_later(load);
    }

    /// Answers every waiter for whom there is something better to say than "wait".
    pub(super) fn serve_waiters(&mut self, load: &mut LoadState) {
        let written = load.written.take();
        if load.waiters.is_empty() {
            return;
        }
        if self.state(load, false) == State::Fresh {
            let value = written.unwrap_or_else(|| self.stored().and_then(share));
            let answer = self.check_type().map(|()| (self.use_fresh(), value));
            return self.answer_waiters(load, |_, _| Some(answer.clone()));
        }
        if let Some(value) = written {
            // A protected `GET` must not get a value from before a delete, and takes over instead.
            self.answer_waiters(load, |_, reader| {
                (!reader.is_protected()).then(|| Ok((HANDED_OVER, value.clone())))
            });
        }
        let stale = self.state(load, true) == State::Stale;
        let value = self.stored().filter(|_| stale).and_then(share);
        let answer = |verdict: Verdict| Ok((verdict, value.clone().filter(|_| verdict.state != State::Miss)));
        if let Some((turn, verdict)) = self.grant_to_first(load) {
            let waiter = load.waiters.remove(&turn).expect("the waiter who got the lease");
            self.count_waits(std::slice::from_ref(&waiter));
            self.local.listener.answer(waiter.client, answer(verdict));
        }
        let verdicts = [false, true].map(|takes_stale| self.stand_by(load, takes_stale));
        if verdicts.iter().any(|verdict| verdict.hint != Hint::Wait) {
            self.answer_waiters(load, |_, reader| {
                Some(verdicts[usize::from(reader.takes_stale())])
                    .filter(|verdict| verdict.hint != Hint::Wait)
                    .map(answer)
            });
        }
    }

    fn grant_to_first(&mut self, load: &mut LoadState) -> Option<(u64, Verdict)> {
        let (&turn, first) = load.waiters.first_key_value().filter(|_| self.may_load(load))?;
        let reader = first.reader;
        self.grant(load, reader, turn).map(|verdict| (turn, verdict)).or_else(|| {
            // A budget holds back the first waiter, but not a protected `GET` behind it.
            load.rule.as_ref()?.terms.protect?;
            let (&turn, waiter) = load.waiters.iter().find(|(_, waiter)| waiter.reader.is_protected())?;
            let reader = waiter.reader;
            Some((turn, self.grant(load, reader, turn)?))
        })
    }

    /// Gives a void token's value to those who were waiting before it became void.
    pub(super) fn hand_over(&mut self, load: &mut LoadState, last_turn: u64, value: Written) {
        self.answer_waiters(load, |turn, _| (turn <= last_turn).then(|| Ok((HANDED_OVER, value.clone()))));
    }

    /// Answers the waiters for whom `answer`, given their turn, has something.
    fn answer_waiters(&mut self, load: &mut LoadState, answer: impl Fn(u64, Reader) -> Option<Answer>) {
        let mut answers = Vec::new();
        let leaving = load.waiters.extract_if(.., |turn, waiter| {
            answer(*turn, waiter.reader).map(|answer| answers.push(answer)).is_some()
        });
        let answered: Vec<Waiter> = leaving.map(|(_, waiter)| waiter).collect();
        self.count_waits(&answered);
        for (waiter, answer) in answered.into_iter().zip(answers) {
            load.contention[2] +=
                u64::from(answer.as_ref().is_ok_and(|(verdict, _)| verdict.hint == Hint::Use));
            self.local.listener.answer(waiter.client, answer);
        }
    }

    fn count_waits(&mut self, ended: &[Waiter]) {
        self.with_registry(|registry| registry.waiters_left(ended.len()));
        for waiter in ended {
            let micros = self.local.now.monotonic_us.saturating_sub(waiter.since_us);
            self.local.observe(Counter::Waits, Counter::WaitMicros, micros);
        }
    }
}
