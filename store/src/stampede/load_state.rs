//! A key's lease, its earlier tokens and its recent trouble, and every way that these begin and end.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::registry::{Budget, Ending, KeyRef, LeaseRegistry, Timer};
use super::waiters::{Waiter, Written};
use super::{LeaseTerms, Rule, Token};
use crate::counters::Counter;
use crate::local::Now;
use crate::locked_key::{Change, LockedKey};

/// How long a lapsed token or a failure is remembered after its end.
pub(super) const MEMORY_US: u64 = 60_000_000;
/// After a protected `GET`'s lease lapses on an absent key, `GET`s do not wait for this many lease lengths.
const ABSENCE_LEASES: u64 = 10;

/// The right to fill a key.
#[derive(Clone, Copy)]
pub(super) struct Grant {
    pub token: Token,
    pub granted_us: u64,
    /// Once the token is void: the turn of the last waiter who came before that.
    pub void_after: Option<u64>,
}

pub(super) struct Lease {
    pub grant: Grant,
    pub terms: LeaseTerms,
    /// A protected `GET` holds it, and knows no token.
    pub tokenless: bool,
    pub timer: Timer,
    pub written_since: bool,
    pub deleted_since: bool,
}

/// An origin that failed or hung. While this is kept, the `IFERROR` window is open.
pub(super) struct Failure {
    /// 0 if there were only lapses.
    pub count: u32,
    pub backoff_until_us: u64,
    pub timer: Timer,
}

/// All that protection knows about a key, apart from its entry. It is dropped when there is nothing to know.
pub(crate) struct LoadState {
    pub(super) key: KeyRef,
    pub(super) rule: Option<Arc<Rule>>,
    pub(super) lease: Option<Lease>,
    /// Tokens whose lease lapsed or was flushed, and that have not filled yet.
    pub(super) late: BTreeMap<Token, (Grant, Timer)>,
    pub(super) failure: Option<Failure>,
    pub(super) bypass: Option<Timer>,
    /// While this runs, protected `GET`s take the key to be simply absent.
    pub(super) absence: Option<Timer>,
    /// By turn.
    pub(super) waiters: BTreeMap<u64, Waiter>,
    /// The turn under which the key is in its budget's queue.
    pub(super) queued: Option<u64>,
    /// The last value written by a command that has not finished yet, if there are waiters.
    pub(super) written: Option<Written>,
    /// The last measured load time in milliseconds, or 0.
    pub(super) delta: u32,
    /// Leases, contended reads and saved loads that the ranking has not heard of.
    pub(super) contention: [u64; 3],
}

impl LoadState {
    fn is_idle(&self) -> bool {
        let timers = self.failure.is_some() || self.bypass.is_some() || self.absence.is_some();
        self.lease.is_none() && self.late.is_empty() && self.waiters.is_empty() && !timers
    }

    /// Whether `SCAN` lists the key even without an entry.
    pub fn is_listed(&self, now: Now) -> bool {
        let can_fill = self.late.last_key_value().is_some_and(|(_, (grant, _))| grant.void_after.is_none());
        self.lease.is_some() || can_fill || self.bypass_left_us(now) > 0
    }

    pub(super) fn bypass_left_us(&self, now: Now) -> u64 {
        self.bypass.map_or(0, |timer| timer.deadline_us.saturating_sub(now.monotonic_us))
    }

    pub(super) fn backoff_left_us(&self, now: Now) -> u64 {
        self.failure.as_ref().map_or(0, |failure| failure.backoff_until_us.saturating_sub(now.monotonic_us))
    }

    /// The budget that a lease of this kind counts against.
    pub(super) fn budget(&self, tokenless: bool) -> Budget<'_> {
        self.rule.as_ref().filter(|rule| rule.terms.budget.is_some() && !tokenless)
    }

    /// Voids all tokens.
    pub(super) fn void(&mut self) {
        let last_turn = self.waiters.last_key_value().map_or(0, |(turn, _)| *turn);
        // Whatever voided a token voided all older ones.
        let late = self
            .late
            .values_mut()
            .rev()
            .map(|(grant, _)| grant)
            .take_while(|grant| grant.void_after.is_none());
        for grant in self.lease.iter_mut().map(|lease| &mut lease.grant).chain(late) {
            grant.void_after.get_or_insert(last_turn);
        }
    }

    /// Keeps the key in its budget's queue exactly while it has waiters and no lease.
    pub(super) fn requeue(&mut self, registry: &mut LeaseRegistry) {
        if let Some(turn) = self.queued.take() {
            registry.dequeue(self.budget(false), turn);
        }
        self.queued = self.turn_to_queue();
        if let Some(turn) = self.queued {
            registry.enqueue(self.budget(false), turn, self.key.clone());
        }
    }

    fn turn_to_queue(&self) -> Option<u64> {
        self.waiters.first_key_value().map(|(turn, _)| *turn).filter(|_| self.lease.is_none())
    }
}

impl LockedKey<'_> {
    #[inline(always)]
    pub(crate) fn load_state(&self) -> Option<&LoadState> {
        self.shard.side.as_ref()?.loads.get(self.key).map(|load| &**load)
    }

    pub(super) fn with_registry<T>(&self, work: impl FnOnce(&mut LeaseRegistry) -> T) -> T {
        self.local.store.leases.0.with(work)
    }

    /// Runs `work` on the key's load state, which is made, brought up to date and dropped as needed.
    /// The load state is out of the shard meanwhile, so a change to the entry must be told to it by hand.
    pub(crate) fn with_load_state<T>(&mut self, work: impl FnOnce(&mut Self, &mut LoadState) -> T) -> T {
        let kept = self.shard.side.as_mut().and_then(|side| side.loads.remove(self.key));
        let mut load = kept.unwrap_or_else(|| self.new_load_state());
        self.catch_up(&mut load);
        let result = work(self, &mut load);
        if load.queued != load.turn_to_queue() {
            self.with_registry(|registry| load.requeue(registry));
            self.local.leases_changed = true;
        }
        if load.lease.is_none() && load.contention[1..] != [0, 0] {
            let counts = std::mem::take(&mut load.contention);
            self.with_registry(|registry| registry.ranking.add(load.key.db, self.key, counts));
        }
        if load.is_idle() {
            self.shard.tidy_side();
        } else {
            self.shard.side_mut().loads.insert(load.key.key.clone(), load);
            self.shard.update_marks(self.local);
        }
        result
    }

    fn new_load_state(&self) -> Box<LoadState> {
        Box::new(LoadState {
            key: KeyRef { db: self.shard.id.db(), key: self.key.into() },
            rule: self.local.config.rule_for(self.key).cloned(),
            lease: None,
            late: BTreeMap::new(),
            failure: None,
            bypass: None,
            absence: None,
            waiters: BTreeMap::new(),
            queued: None,
            written: None,
            delta: self.stored().and_then(|entry| entry.refresh()).map_or(0, |refresh| refresh.delta),
            contention: [0; 3],
        })
    }

    /// Ends what is overdue, so that no reply depends on how promptly timers are fired.
    fn catch_up(&mut self, load: &mut LoadState) {
        let now_us = self.local.now.monotonic_us;
        let timers = [
            (load.failure.as_ref().map(|failure| failure.timer), Ending::Failure),
            (load.bypass, Ending::Bypass),
            (load.absence, Ending::Absence),
            (load.lease.as_ref().map(|lease| lease.timer), Ending::Lease),
        ];
        for (timer, ending) in timers {
            if timer.is_some_and(|timer| timer.deadline_us <= now_us) {
                self.end(load, ending);
            }
        }
    }

    /// Starts a timer for something that ends `after_us` from now.
    pub(super) fn start_timer(&mut self, load: &LoadState, after_us: u64, ending: Ending) -> Timer {
        self.local.leases_changed = true;
        self.with_registry(|registry| {
            registry.start_timer(self.local.now.monotonic_us + after_us, load.key.clone(), ending)
        })
    }

    /// Ends one thing, if the load state has it. A lease that ends this way has lapsed.
    pub(super) fn end(&mut self, load: &mut LoadState, ending: Ending) {
        let timer = match ending {
            Ending::Lease => return self.lapse(load),
            Ending::LateToken(token) => load.late.remove(&token).map(|(_, timer)| timer),
            Ending::Failure => load.failure.take().map(|failure| failure.timer),
            Ending::Bypass => load.bypass.take(),
            Ending::Absence => load.absence.take(),
        };
        timer.into_iter().for_each(|timer| self.with_registry(|registry| registry.stop_timer(timer)));
    }

    /// Opens a lease if the caps and the budget have room for a caller whose turn is `turn`.
    pub(super) fn open_lease(
        &mut self,
        load: &mut LoadState,
        terms: LeaseTerms,
        tokenless: bool,
        turn: u64,
    ) -> Option<Token> {
        let now = self.local.now;
        let (token, timer) = self.with_registry(|registry| {
            registry.has_room(load.budget(tokenless), turn, self.local.config.max_leases).then(|| {
                let token = registry.next_token(now.unix_us);
                registry.lease_opened(load.budget(tokenless));
                registry.bound.extend(terms.bound_to.map(|client| ((client, token), load.key.clone())));
                (
                    token,
                    registry.start_timer(
                        now.monotonic_us + terms.length_ms * 1000,
                        load.key.clone(),
                        Ending::Lease,
                    ),
                )
            })
        })?;
        let grant = Grant { token, granted_us: now.monotonic_us, void_after: None };
        load.lease =
            Some(Lease { grant, terms, tokenless, timer, written_since: false, deleted_since: false });
        load.contention[0] += 1;
        Some(token)
    }

    /// Closes the open lease and frees its place.
    pub(super) fn close_lease(&mut self, load: &mut LoadState) -> Option<Lease> {
        let lease = load.lease.take()?;
        self.with_registry(|registry| {
            // The key queues in the same step, or a newcomer on another thread could take its waiter's place.
            load.requeue(registry);
            registry.lease_ended(load.budget(lease.tokenless));
            registry.stop_timer(lease.timer);
            lease.terms.bound_to.and_then(|client| registry.bound.remove(&(client, lease.grant.token)));
        });
        self.local.leases_changed = true;
        self.serve_later(load);
        Some(lease)
    }

    /// Closes the open lease, and remembers its token so that a slow load can still land.
    fn outlast_lease(&mut self, load: &mut LoadState) -> Option<Lease> {
        let lease = self.close_lease(load)?;
        if !lease.tokenless {
            let timer = self.start_timer(load, MEMORY_US, Ending::LateToken(lease.grant.token));
            load.late.insert(lease.grant.token, (lease.grant, timer));
        }
        Some(lease)
    }

    fn lapse(&mut self, load: &mut LoadState) {
        let Some(lease) = self.outlast_lease(load) else { return };
        self.local.count(Counter::Lapses);
        // A hung origin never reports its failure.
        let has_window =
            self.stored().and_then(|entry| entry.refresh()).is_some_and(|refresh| refresh.if_error > 0);
        if has_window && !lease.written_since && !lease.deleted_since {
            let count = load.failure.as_ref().map_or(0, |failure| failure.count);
            self.record_failure(load, count, 0);
        }
        if lease.tokenless && self.state(load, true) == super::State::Miss {
            self.end(load, Ending::Absence);
            let length_us = ABSENCE_LEASES * lease.terms.length_ms * 1000;
            load.absence = Some(self.start_timer(load, length_us, Ending::Absence));
        }
    }

    pub(super) fn record_failure(&mut self, load: &mut LoadState, count: u32, backoff_us: u64) {
        self.end(load, Ending::Failure);
        let timer = self.start_timer(load, backoff_us + MEMORY_US, Ending::Failure);
        load.failure =
            Some(Failure { count, backoff_until_us: self.local.now.monotonic_us + backoff_us, timer });
    }

    /// Applies a change that has just been made to the entry.
    pub(crate) fn apply_change(&mut self, load: &mut LoadState, change: Change) {
        load.void();
        if change == Change::MadeStale {
            return;
        }
        if let Some(lease) = &mut load.lease {
            lease.written_since |= change == Change::Written;
            lease.deleted_since |= change == Change::Deleted;
            // Nobody can answer a lease without a token, so a write or delete is taken as its answer.
            if lease.tokenless {
                self.close_lease(load);
            }
        }
        self.end(load, Ending::Bypass);
        if change == Change::Written {
            self.end(load, Ending::Failure);
            self.end(load, Ending::Absence);
            self.remember_write(load);
        }
    }

    /// Applies a flush of the key's database.
    pub(crate) fn apply_flush(&mut self, load: &mut LoadState) {
        load.void();
        self.outlast_lease(load);
        for ending in [Ending::Failure, Ending::Bypass, Ending::Absence] {
            self.end(load, ending);
        }
    }
}
