//! Waiting for a load: joining a key's queue, leaving it, and being answered.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::Counter;
use crate::entry::{Entry, TagNames};
use crate::keyspace::LockedKey;
use crate::state::{Answer, ClientId, Grant, Hint, LoadState, Reader, State, Verdict, Waiter, Written};

impl Verdict {
    /// Goes with a value which is right for its waiter, but is not stored as fresh.
    pub const HANDED_OVER: Verdict = Verdict { hint: Hint::Use, state: State::Fresh, ms: 0 };
    /// For a plain read that is to get nil and no lease.
    pub(crate) const NIL: Verdict = Verdict { hint: Hint::Bypass, state: State::Miss, ms: 0 };
}

/// A waiter's place in its queue, with which it can leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTicket(u64);

/// A copy of an entry's string that all its waiters can share.
pub(crate) fn share(entry: &Entry) -> Written {
    entry.shared().cloned().or_else(|| entry.string().map(|bytes| Arc::new(bytes.to_vec())))
}

/// Joining and leaving.
impl LockedKey<'_> {
    /// Queues a reader who was just told to wait. The listener gets the answer, unless the reader leaves first.
    /// Gives `None` if there are too many waiters, or if a protected `GET` has nothing to wait for.
    pub fn wait(&mut self, client: ClientId, reader: Reader) -> Option<WaitTicket> {
        self.with_load_state(|locked, load| {
            if reader == Reader::Protected && locked.is_known_absent(load) {
                return None;
            }
            locked.join(load, client, reader, false)
        })
    }

    pub fn is_being_loaded(&self) -> bool {
        self.load_state().is_some_and(|load| load.lease.is_some() || load.queue.has_waiters())
    }

    /// Queues a protected read of several keys, if another is loading this one and there is nothing to serve
    /// meanwhile. The listener's answer says that it is worth reading again, and never grants a lease.
    pub fn wait_in_batch(&mut self, client: ClientId) -> Option<WaitTicket> {
        self.with_load_state(|locked, load| {
            locked.serve_waiters(load);
            let is_anothers = load.lease.is_some() && !load.is_rechecked_by(client);
            let must_wait = is_anothers
                && locked.stand_by(load, Reader::Protected.takes_stale(load.rule.as_deref())).hint
                    == Hint::Wait
                && !locked.is_known_absent(load);
            must_wait.then(|| locked.join(load, client, Reader::Protected, true))?
        })
    }

    /// Like [`LockedKey::wait_in_batch`], for a missing key that nobody has been told to load, but that may be
    /// about to be written.
    pub fn wait_for_write(&mut self, client: ClientId) -> Option<WaitTicket> {
        self.with_load_state(|locked, load| {
            let is_unclaimed = locked.may_load(load)
                && locked.plain_state(load) == State::Miss
                && !locked.is_known_absent(load);
            is_unclaimed.then(|| locked.join(load, client, Reader::Protected, true))?
        })
    }

    fn join(
        &mut self,
        load: &mut LoadState,
        client: ClientId,
        reader: Reader,
        in_batch: bool,
    ) -> Option<WaitTicket> {
        let is_first = !load.queue.has_waiters();
        let turn = self
            .local
            .with_registry(|registry, local| registry.admit_waiter(self.key, is_first, &local.config))?;
        let waiter = Waiter { client, reader, in_batch, since_us: self.local.now.monotonic_us };
        load.queue.waiters.insert(turn, Box::new(waiter));
        if let Some(rule) = load.rule.as_ref().filter(|_| reader == Reader::Protected) {
            rule.counts.protected_waits.fetch_add(1, Relaxed);
        }
        Some(WaitTicket(turn))
    }

    /// Takes a waiter out of the queue. Gives `None` if the listener already has its answer.
    pub fn stop_waiting(&mut self, ticket: WaitTicket) -> Option<Answer> {
        self.with_load_state(|locked, load| {
            let waiter = load.queue.waiters.remove(&ticket.0)?;
            locked.count_waits(load, &[waiter.since_us]);
            let verdict = locked.stand_by(load, waiter.reader.takes_stale(load.rule.as_deref()));
            Some(locked.check_type().map(|()| (verdict, locked.value(verdict).and_then(share))))
        })
    }

    /// Counts, for the key's rule, a wait that ended because its time was up.
    pub fn count_wait_timeout(&self) {
        if let Some(rule) = self.local.config.rule_for(self.key) {
            rule.counts.wait_timeouts.fetch_add(1, Relaxed);
        }
    }

    /// Counts, for the key's rule, a plain read that was told to wait and gets nil instead.
    pub fn count_unprotected_nil(&mut self) {
        if self.load_state().is_some() {
            self.with_load_state(|locked, load| {
                load.count_nil(load.lease.is_some());
                locked.add_straggler(load, Some(locked.local.listener.author()), None);
            });
        }
    }

    /// Books the waits that began at these times, and whose waiters have just been taken out.
    fn count_waits(&mut self, load: &LoadState, since_us: &[u64]) {
        let were_last = !load.queue.has_waiters();
        self.local.with_registry(|registry, _| registry.waiters_left(self.key, since_us.len(), were_last));
        for since_us in since_us {
            self.local.observe(
                Counter::Waits,
                Counter::WaitMicros,
                self.local.now.monotonic_us.saturating_sub(*since_us),
            );
        }
    }
}

/// Answering.
impl LockedKey<'_> {
    /// Has the waiters looked at once the running command, transaction or script has finished.
    pub(crate) fn serve_later(&mut self, load: &LoadState) {
        if load.queue.has_waiters() {
            let key = self.key_ref(load);
            if self.local.unserved.last() != Some(&key) {
                self.local.unserved.push(key);
            }
        }
    }

    /// Keeps the value just written for the waiters, since it may be gone before they are served.
    pub(crate) fn remember_write(&mut self, load: &mut LoadState) {
        if let Some(entry) =
            self.stored().filter(|entry| load.queue.has_waiters() && entry.collection().is_none())
        {
            load.queue.written = Some((share(entry), entry.tags().into()));
        }
        self.serve_later(load);
    }

    /// Answers every waiter for whom there is something better to say than "wait".
    pub(crate) fn serve_waiters(&mut self, load: &mut LoadState) {
        if !load.queue.has_waiters() {
            return;
        }
        let written = load.queue.written.take();
        let tags = TagNames::from(self.stored().map_or(&[][..], Entry::tags));
        if self.state(load, false) == State::Fresh {
            let value = written.map_or_else(|| self.stored().and_then(share), |(value, _)| value);
            let (is_string, answer) = (self.check_type(), (self.use_fresh(), value));
            // A plain read is made anew, and finds out the type for itself.
            return self.answer_waiters(load, &tags, |_, waiter| {
                Some(
                    if waiter.reader == Reader::Protected { Ok(()) } else { is_string }
                        .map(|()| answer.clone()),
                )
            });
        }
        if let Some((value, tags)) = written {
            // A protected `GET` must not get a value from before a delete, and takes over instead.
            self.answer_waiters(load, &tags, |_, waiter| {
                (waiter.reader != Reader::Protected).then(|| Ok((Verdict::HANDED_OVER, value.clone())))
            });
        }
        let stale = self.state(load, true) == State::Stale;
        let value = self.stored().filter(|_| stale).and_then(share);
        let answer = |verdict: Verdict| Ok((verdict, value.clone().filter(|_| verdict.state != State::Miss)));
        let has_lost_its_rule = load.protect_ms().is_none() && load.lease.is_none();
        if has_lost_its_rule || load.is_never_filled() {
            self.answer_waiters(load, &tags, |_, waiter| {
                (waiter.reader == Reader::Protected).then(|| answer(Verdict::NIL))
            });
        }
        if let Some((turn, verdict)) = self.grant_to_first(load) {
            let waiter = load.queue.waiters.remove(&turn).expect("the waiter who got the lease");
            self.count_waits(load, &[waiter.since_us]);
            self.local.listener.answer(waiter.client, answer(verdict), &tags);
        }
        let (verdicts, is_free) =
            ([false, true].map(|takes_stale| self.stand_by(load, takes_stale)), load.lease.is_none());
        if is_free || verdicts.iter().any(|verdict| verdict.hint != Hint::Wait) {
            let rule = load.rule.clone();
            self.answer_waiters(load, &tags, |_, waiter| {
                let verdict = verdicts[usize::from(waiter.reader.takes_stale(rule.as_deref()))];
                (verdict.hint != Hint::Wait || is_free && waiter.in_batch).then(|| answer(verdict))
            });
        }
    }

    fn grant_to_first(&mut self, load: &mut LoadState) -> Option<(u64, Verdict)> {
        let (turn, &Waiter { client, reader, .. }) =
            self.may_load(load).then(|| load.queue.candidates().next())??;
        self.grant(load, client, reader, turn).map(|verdict| (turn, verdict))
    }

    /// Gives a void grant's value to those who were waiting before it became void.
    pub(crate) fn hand_over(
        &mut self,
        load: &mut LoadState,
        grant: Grant,
        value: impl FnOnce() -> (Written, TagNames),
    ) {
        let came_before = |turn: u64| grant.void_from.is_some_and(|void_from| turn < void_from.get());
        if load.queue.waiters.first_key_value().is_some_and(|(turn, _)| came_before(*turn)) {
            let (value, tags) = value();
            self.answer_waiters(load, &tags, |turn, _| {
                came_before(turn).then(|| Ok((Verdict::HANDED_OVER, value.clone())))
            });
        }
    }

    /// Answers the waiters for whom `answer`, given their turn, has something.
    fn answer_waiters(
        &mut self,
        load: &mut LoadState,
        tags: &TagNames,
        answer: impl Fn(u64, &Waiter) -> Option<Answer>,
    ) {
        let mut answers = Vec::new();
        let leaving = load.queue.waiters.extract_if(.., |turn, waiter| {
            answer(*turn, waiter).map(|answer| answers.push(answer)).is_some()
        });
        let answered: Vec<Waiter> = leaving.map(|(_, waiter)| *waiter).collect();
        if answered.is_empty() {
            return;
        }
        self.count_waits(load, &answered.iter().map(|waiter| waiter.since_us).collect::<Vec<_>>());
        for (waiter, answer) in answered.into_iter().zip(answers) {
            if answer.as_ref().is_ok_and(|(verdict, _)| verdict.hint == Hint::Use) {
                load.pending_contention.saved = load.pending_contention.saved.saturating_add(1);
            }
            self.local.listener.answer(waiter.client, answer, tags);
        }
    }
}
