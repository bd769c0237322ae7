//! Readers who wait for a load, in the order they came.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Answer, Flight, Hint, Reader, State, Verdict};
use crate::counters::Counter;
use crate::entry::Entry;
use crate::listener::ClientId;
use crate::slot::Slot;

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

impl Slot<'_> {
    /// Queues a reader who was just told to wait. The listener gets the answer, unless the reader leaves first.
    /// Gives `None` if there are too many waiters, or if a protected `GET` has no load to wait for.
    pub fn wait(&mut self, client: ClientId, reader: Reader) -> Option<WaitTicket> {
        self.with_flight(|slot, flight| {
            if reader.is_protected() && (flight.lease.is_none() || slot.is_known_absent(flight)) {
                return None;
            }
            let turn = slot.books(|books| books.admit_waiter(slot.local.config.max_waiters))?;
            flight.waiters.insert(turn, Waiter { client, reader, since_us: slot.local.now.monotonic_us });
            if let Some(rule) = flight.rule.as_ref().filter(|_| reader.is_protected()) {
                rule.counts.protected_waits.fetch_add(1, Relaxed);
            }
            Some(WaitTicket(turn))
        })
    }

    /// Takes a waiter out of the queue. Gives `None` if the listener already has its answer.
    pub fn stop_waiting(&mut self, ticket: WaitTicket) -> Option<Answer> {
        self.with_flight(|slot, flight| {
            let waiter = flight.waiters.remove(&ticket.0)?;
            slot.count_waits(std::slice::from_ref(&waiter));
            let verdict = slot.stand_by(flight, waiter.reader.takes_stale());
            Some(slot.check_type().map(|()| (verdict, slot.value(verdict).and_then(share))))
        })
    }

    /// Has the waiters looked at once the running command, transaction or script has finished.
    pub(super) fn serve_later(&mut self, flight: &Flight) {
        if !flight.waiters.is_empty() && self.local.unserved.last() != Some(&flight.key) {
            self.local.unserved.push(flight.key.clone());
        }
    }

    /// Keeps the value just written for the waiters, since it may be gone before they are served.
    pub(super) fn remember_write(&mut self, flight: &mut Flight) {
        if let Some(entry) =
            self.stored().filter(|entry| !flight.waiters.is_empty() && entry.collection().is_none())
        {
            flight.written = Some(share(entry));
        }
        self.serve_later(flight);
    }

    /// Answers every waiter for whom there is something better to say than "wait".
    pub(super) fn serve_waiters(&mut self, flight: &mut Flight) {
        let written = flight.written.take();
        if flight.waiters.is_empty() {
            return;
        }
        if self.state(flight, false) == State::Fresh {
            let value = written.unwrap_or_else(|| self.stored().and_then(share));
            let answer = self.check_type().map(|()| (self.use_fresh(), value));
            return self.answer_waiters(flight, |_, _| Some(answer.clone()));
        }
        if let Some(value) = written {
            // A protected `GET` must not get a value from before a delete, and takes over instead.
            self.answer_waiters(flight, |_, reader| {
                (!reader.is_protected()).then(|| Ok((HANDED_OVER, value.clone())))
            });
        }
        let stale = self.state(flight, true) == State::Stale;
        let value = self.stored().filter(|_| stale).and_then(share);
        let answer = |verdict: Verdict| Ok((verdict, value.clone().filter(|_| verdict.state != State::Miss)));
        if let Some((turn, verdict)) = self.grant_to_first(flight) {
            let waiter = flight.waiters.remove(&turn).expect("the waiter who got the lease");
            self.count_waits(std::slice::from_ref(&waiter));
            self.local.listener.answer(waiter.client, answer(verdict));
        }
        let verdicts = [false, true].map(|takes_stale| self.stand_by(flight, takes_stale));
        if verdicts.iter().any(|verdict| verdict.hint != Hint::Wait) {
            self.answer_waiters(flight, |_, reader| {
                Some(verdicts[usize::from(reader.takes_stale())])
                    .filter(|verdict| verdict.hint != Hint::Wait)
                    .map(answer)
            });
        }
    }

    fn grant_to_first(&mut self, flight: &mut Flight) -> Option<(u64, Verdict)> {
        let (&turn, first) = flight.waiters.first_key_value().filter(|_| self.may_load(flight))?;
        let reader = first.reader;
        self.grant(flight, reader, turn).map(|verdict| (turn, verdict)).or_else(|| {
            // A budget holds back the first waiter, but not a protected `GET` behind it.
            flight.rule.as_ref()?.terms.protect?;
            let (&turn, waiter) = flight.waiters.iter().find(|(_, waiter)| waiter.reader.is_protected())?;
            let reader = waiter.reader;
            Some((turn, self.grant(flight, reader, turn)?))
        })
    }

    /// Gives a void token's value to those who were waiting before it became void.
    pub(super) fn hand_over(&mut self, flight: &mut Flight, last_turn: u64, value: Written) {
        self.answer_waiters(flight, |turn, _| (turn <= last_turn).then(|| Ok((HANDED_OVER, value.clone()))));
    }

    /// Answers the waiters for whom `answer`, given their turn, has something.
    fn answer_waiters(&mut self, flight: &mut Flight, answer: impl Fn(u64, Reader) -> Option<Answer>) {
        let mut answers = Vec::new();
        let leaving = flight.waiters.extract_if(.., |turn, waiter| {
            answer(*turn, waiter.reader).map(|answer| answers.push(answer)).is_some()
        });
        let answered: Vec<Waiter> = leaving.map(|(_, waiter)| waiter).collect();
        self.count_waits(&answered);
        for (waiter, answer) in answered.into_iter().zip(answers) {
            flight.contention[2] +=
                u64::from(answer.as_ref().is_ok_and(|(verdict, _)| verdict.hint == Hint::Use));
            self.local.listener.answer(waiter.client, answer);
        }
    }

    fn count_waits(&mut self, ended: &[Waiter]) {
        self.books(|books| books.waiters_left(ended.len()));
        for waiter in ended {
            let micros = self.local.now.monotonic_us.saturating_sub(waiter.since_us);
            self.local.observe(Counter::Waits, Counter::WaitMicros, micros);
        }
    }
}
