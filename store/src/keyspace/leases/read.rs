//! Reading under protection: `XGET`, `LEASE` and what plain reads share with them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::Counter;
use crate::entry::{Entry, WrongType};
use crate::keyspace::LockedKey;
use crate::state::{ClientId, Hint, Holder, LoadState, Reader, Rule, State, Verdict};

const MIN_WAIT_MS: u64 = 5;
const MAX_WAIT_MS: u64 = 1000;
/// The turn of a caller who is not waiting: after everyone who is.
const NEWCOMER: u64 = u64::MAX;

/// A key as `XINSPECT` shows it. Durations are in milliseconds.
#[derive(Clone, Debug)]
pub struct Inspection {
    /// What `XGET` would find.
    pub state: State,
    /// -1 if the value never expires.
    pub fresh_left: i64,
    pub grace_left: i64,
    pub if_error_left: i64,
    pub delta: u64,
    pub lease_left: u64,
    pub waiters: usize,
    pub failures: u32,
    pub backoff_left: u64,
    pub bypass_left: u64,
    pub rule: Option<Arc<Rule>>,
}

impl LoadState {
    /// Whether a plain read by `client` is the holder's own. Pools pass connections on, so only `RECHECK` says so.
    pub(crate) fn is_rechecked_by(&self, client: ClientId) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.holder == Holder::Tokenless(client))
            && self.rule.as_ref().is_some_and(|rule| rule.options.recheck)
    }
}

impl LockedKey<'_> {
    /// Reads the key, and grants a lease if it is this reader's to have.
    /// Unless the verdict is a miss, its value is [`LockedKey::value`].
    #[inline]
    pub fn acquire(&mut self, reader: Reader) -> Result<Verdict, WrongType> {
        self.check_type()?;
        let fresh = self.stored().is_some_and(|entry| !entry.is_stale());
        let verdict = if fresh && !matches!(reader, Reader::Eager(_, early) if self.picks(early)) {
            self.load_state_mut().into_iter().for_each(LoadState::note_spared);
            self.use_fresh()
        } else {
            self.with_load_state(|locked, load| locked.contend(load, reader))
        };
        self.count_lookup(verdict.state != State::Miss);
        self.count_verdict(verdict);
        if verdict.state != State::Miss {
            self.touch();
        }
        Ok(verdict)
    }

    #[inline]
    pub(crate) fn count_verdict(&mut self, verdict: Verdict) {
        self.local.count(match verdict.state {
            State::Fresh => Counter::FreshHits,
            State::Stale => Counter::StaleHits,
            State::Miss => Counter::Misses,
        });
    }

    /// The entry that goes with a verdict, unless its value is nil.
    #[inline]
    pub fn value(&self, verdict: Verdict) -> Option<&Entry> {
        self.stored().filter(|entry| verdict.state != State::Miss && !entry.is_not_found())
    }

    #[inline]
    pub(crate) fn check_type(&self) -> Result<(), WrongType> {
        if self.stored().is_some_and(|entry| entry.collection().is_some()) { Err(WrongType) } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn use_fresh(&self) -> Verdict {
        let ms = self.stored().and_then(Entry::expiry).map_or(-1, |expiry| expiry - self.local.unix_ms);
        Verdict { hint: Hint::Use, state: State::Fresh, ms }
    }

    /// Decides for a reader whose key calls for a load.
    pub(crate) fn contend(&mut self, load: &mut LoadState, reader: Reader) -> Verdict {
        let behind_waiters = if reader == Reader::Protected {
            // Such a read comes before all else that its command does, so the waiters need not wait for the end.
            self.serve_waiters(load);
            false
        } else {
            load.queue.has_waiters()
        };
        let client = self.local.listener.author();
        if reader == Reader::Protected && load.is_rechecked_by(client) {
            // The holder is to go on loading.
            return Verdict::NIL;
        }
        let may_load = self.may_load(load) && (reader != Reader::Protected || self.needs_plain_load(load));
        if may_load
            && !behind_waiters
            && let Some(verdict) = self.grant(load, client, reader, NEWCOMER)
        {
            return verdict;
        }
        let verdict = self.stand_by(load, reader.takes_stale(load.rule.as_deref()));
        self.local.count(Counter::ContendedReads);
        if verdict.hint == Hint::Use {
            load.note_spared();
        }
        load.pending_contention.contended = load.pending_contention.contended.saturating_add(1);
        load.pending_contention.saved =
            load.pending_contention.saved.saturating_add((verdict.state == State::Stale).into());
        if let Some(rule) = load.budget().filter(|_| may_load) {
            rule.counts.over_budget.fetch_add(1, Relaxed);
        }
        if let Some(rule) =
            load.rule.as_ref().filter(|_| reader == Reader::Protected && verdict.state == State::Stale)
        {
            rule.counts.protected_stale.fetch_add(1, Relaxed);
        }
        verdict
    }

    /// Whether nothing about the key itself stands in the way of a lease.
    pub(crate) fn may_load(&self, load: &LoadState) -> bool {
        load.lease.is_none()
            && load.setbacks.bypass.is_none()
            && load.setbacks.backoff_left_us(self.local.now) == 0
    }

    fn needs_plain_load(&mut self, load: &mut LoadState) -> bool {
        self.remember_never_filled(load);
        !self.is_known_absent(load)
    }

    /// Whether a new plain read is to get nil at once.
    pub(crate) fn is_known_absent(&self, load: &LoadState) -> bool {
        let cached = self.stored().is_some_and(Entry::is_not_found) && self.state(load, true) != State::Miss;
        cached || load.is_never_filled()
    }

    pub(crate) fn grant(
        &mut self,
        load: &mut LoadState,
        client: ClientId,
        reader: Reader,
        turn: u64,
    ) -> Option<Verdict> {
        let (holder, length_ms) = match reader {
            Reader::Eager(terms, _) | Reader::Strict { terms, .. } => {
                (terms.bound_to.map_or(Holder::Token, Holder::Bound), terms.length_ms)
            }
            Reader::Protected => (Holder::Tokenless(client), self.plain_lease_ms(load)?),
        };
        let token = self.open_lease(load, holder, length_ms, turn)?;
        let overlaps =
            load.queue.follows_a_running_load && std::mem::take(&mut load.queue.follows_a_running_load);
        if reader == Reader::Protected {
            load.count_nil(overlaps);
        }
        self.local.count(match self.state(load, true) {
            State::Fresh => Counter::RefreshesEarly,
            State::Stale => Counter::RefreshesOnStale,
            State::Miss => Counter::RefreshesOnMiss,
        });
        if let Some(rule) = &load.rule {
            let count =
                if reader == Reader::Protected { &rule.counts.protected_loads } else { &rule.counts.leases };
            count.fetch_add(1, Relaxed);
        }
        // Only a nil makes a plain client load.
        let state = self.state(load, reader.takes_stale(load.rule.as_deref()) && reader != Reader::Protected);
        Some(Verdict { hint: Hint::Refresh(token), state, ms: length_ms as i64 })
    }

    /// The verdict for a reader who does not get the lease.
    pub(crate) fn stand_by(&self, load: &LoadState, takes_stale: bool) -> Verdict {
        let now = self.local.now;
        let miss = |hint, micros: u64| Verdict { hint, state: State::Miss, ms: micros.div_ceil(1000) as i64 };
        match self.state(load, takes_stale) {
            State::Fresh => self.use_fresh(),
            State::Stale => Verdict { hint: Hint::Use, state: State::Stale, ms: 0 },
            State::Miss if load.setbacks.bypass.is_some() => {
                miss(Hint::Bypass, load.setbacks.bypass_left_us(now))
            }
            State::Miss if load.setbacks.backoff_left_us(now) > 0 => {
                miss(Hint::Failed, load.setbacks.backoff_left_us(now))
            }
            State::Miss => {
                let since_grant = |granted_us| now.monotonic_us.saturating_sub(granted_us) / 1000;
                let age = load.lease.as_ref().map_or(0, |lease| since_grant(lease.grant.granted_us));
                let remainder =
                    self.local.delta_or_default(load.delta).checked_sub(age).filter(|left| *left > 0);
                miss(Hint::Wait, remainder.unwrap_or(age / 2).clamp(MIN_WAIT_MS, MAX_WAIT_MS) * 1000)
            }
        }
    }

    /// What a reader would find now.
    pub(crate) fn state(&self, load: &LoadState, takes_stale: bool) -> State {
        let [grace, if_error] = self.windows_left();
        match self.stored() {
            Some(entry) if !entry.is_stale() => State::Fresh,
            Some(_) if takes_stale && (grace > 0 || if_error > 0 && load.setbacks.failure.is_some()) => {
                State::Stale
            }
            _ => State::Miss,
        }
    }

    /// The milliseconds left of the grace and of the `IFERROR` window: all of them while the value is fresh.
    pub(crate) fn windows_left(&self) -> [i64; 2] {
        let Some((entry, refresh)) = self.stored().and_then(|entry| Some((entry, entry.refresh()?))) else {
            return [0; 2];
        };
        let used = entry.expiry().map_or(0, |expiry| (self.local.unix_ms - expiry).max(0));
        [refresh.grace, refresh.if_error].map(|window| (window - used).max(0))
    }

    /// Describes the key, granting nothing.
    pub fn describe(&mut self) -> Result<Inspection, WrongType> {
        self.check_type()?;
        Ok(self.with_load_state(|locked, load| {
            let (now, state) = (locked.local.now, locked.state(load, true));
            let [grace_left, if_error_left] = locked.windows_left();
            let lease_left_us =
                load.lease.as_ref().map_or(0, |lease| lease.timer.deadline_us - now.monotonic_us);
            Inspection {
                state,
                fresh_left: if state == State::Fresh { locked.use_fresh().ms } else { 0 },
                grace_left,
                if_error_left,
                delta: locked.local.delta_or_default(load.delta),
                lease_left: lease_left_us.div_ceil(1000),
                waiters: load.queue.waiters.len(),
                failures: load.setbacks.failures(),
                backoff_left: load.setbacks.backoff_left_us(now).div_ceil(1000),
                bypass_left: load.setbacks.bypass_left_us(now).div_ceil(1000),
                rule: load.rule.clone(),
            }
        }))
    }
}
