//! What leases share across shards: tokens, caps, budgets and timers.
//!
//! Its lock is taken last and held briefly, once or twice per load. Fresh reads never take it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::contention::{Contention, Ranking};
use super::{Rule, Token};
use crate::listener::ClientId;
use crate::store::Store;

/// A key in any database.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KeyRef {
    pub db: usize,
    pub key: Arc<[u8]>,
}

/// What ends when a timer fires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Lease,
    LateToken(Token),
    Failure,
    Bypass,
    Absence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Timer {
    pub deadline_us: u64,
    id: u64,
}

/// A rule with a budget, or `None` for all other leases.
pub(super) type Budget<'a> = Option<&'a Arc<Rule>>;

/// The leases of one budget.
#[derive(Default)]
struct Pool {
    limit: u64,
    open: u64,
    /// Keys with waiters and no open lease, by their first waiter's turn.
    queue: BTreeMap<u64, KeyRef>,
}

#[derive(Default)]
pub(super) struct LeaseRegistry {
    last_token: Token,
    last_id: u64,
    open_leases: u64,
    waiters: u64,
    /// By the address of the rule, which every load state in the pool keeps alive.
    pools: BTreeMap<usize, Pool>,
    timers: BTreeMap<Timer, (KeyRef, Ending)>,
    /// The deadlines of all timers but those of open leases, oldest first.
    records: BTreeMap<u64, u64>,
    pub bound: BTreeMap<(ClientId, Token), KeyRef>,
    pub ranking: Ranking,
}

pub(crate) struct SharedRegistry {
    registry: Mutex<LeaseRegistry>,
    next_deadline_us: AtomicU64,
}

impl Default for SharedRegistry {
    fn default() -> SharedRegistry {
        SharedRegistry { registry: Mutex::default(), next_deadline_us: AtomicU64::new(u64::MAX) }
    }
}

impl SharedRegistry {
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut LeaseRegistry) -> T) -> T {
        let mut registry = self.registry.lock();
        let result = work(&mut registry);
        let next = registry.timers.first_key_value().map_or(u64::MAX, |(timer, _)| timer.deadline_us);
        self.next_deadline_us.store(next, Relaxed);
        result
    }
}

fn pool_id(budget: Budget<'_>) -> usize {
    budget.map_or(0, |rule| Arc::as_ptr(rule).addr())
}

impl LeaseRegistry {
    fn change_pool(&mut self, budget: Budget<'_>, change: impl FnOnce(&mut Pool)) {
        let limit = budget.and_then(|rule| rule.terms.budget).unwrap_or(u64::MAX);
        let pool = self.pools.entry(pool_id(budget)).or_insert_with(|| Pool { limit, ..Pool::default() });
        change(pool);
        if pool.open == 0 && pool.queue.is_empty() {
            self.pools.remove(&pool_id(budget));
        }
    }

    /// Whether a caller with this turn may open a lease, leaving room for all who have waited longer.
    pub fn has_room(&self, budget: Budget<'_>, turn: u64, max_leases: u64) -> bool {
        let within = |pool: &Pool| {
            let room = pool.limit.saturating_sub(pool.open) as usize;
            pool.queue.range(..turn).take(room).count() < room
        };
        self.open_leases < max_leases
            && (budget.is_none() || self.pools.get(&pool_id(budget)).is_none_or(within))
    }

    /// The key whose first waiter is next to get a free place.
    pub fn next_in_line(&self, max_leases: u64) -> Option<KeyRef> {
        let pools =
            self.pools.values().filter(|pool| pool.open < pool.limit && self.open_leases < max_leases);
        pools
            .filter_map(|pool| pool.queue.first_key_value())
            .min_by_key(|(turn, _)| **turn)
            .map(|(_, key)| key.clone())
    }

    pub fn enqueue(&mut self, budget: Budget<'_>, turn: u64, key: KeyRef) {
        self.change_pool(budget, |pool| drop(pool.queue.insert(turn, key)));
    }

    pub fn dequeue(&mut self, budget: Budget<'_>, turn: u64) {
        self.change_pool(budget, |pool| drop(pool.queue.remove(&turn)));
    }

    pub fn lease_opened(&mut self, budget: Budget<'_>) {
        self.open_leases += 1;
        self.change_pool(budget, |pool| pool.open += 1);
    }

    pub fn lease_ended(&mut self, budget: Budget<'_>) {
        self.open_leases -= 1;
        self.change_pool(budget, |pool| pool.open -= 1);
    }

    /// Following the wall clock keeps tokens rising across restarts.
    pub fn next_token(&mut self, unix_us: i64) -> Token {
        self.last_token = (self.last_token + 1).max(unix_us.max(0) as u64);
        self.last_token
    }

    /// A new waiter's turn, if there is room for one.
    pub fn admit_waiter(&mut self, max_waiters: u64) -> Option<u64> {
        (self.waiters < max_waiters).then(|| {
            self.waiters += 1;
            self.last_id += 1;
            self.last_id
        })
    }

    pub fn waiters_left(&mut self, count: usize) {
        self.waiters -= count as u64;
    }

    pub fn start_timer(&mut self, deadline_us: u64, key: KeyRef, ending: Ending) -> Timer {
        self.last_id += 1;
        let timer = Timer { deadline_us, id: self.last_id };
        self.timers.insert(timer, (key, ending));
        if ending != Ending::Lease {
            self.records.insert(timer.id, deadline_us);
        }
        timer
    }

    pub fn stop_timer(&mut self, timer: Timer) {
        self.timers.remove(&timer);
        self.records.remove(&timer.id);
    }

    pub fn is_running(&self, timer: Timer) -> bool {
        self.timers.contains_key(&timer)
    }

    /// The first timer if its time has come.
    pub fn due_timer(&self, now_us: u64) -> Option<(Timer, KeyRef, Ending)> {
        let (timer, (key, ending)) = self.timers.first_key_value()?;
        (timer.deadline_us <= now_us).then(|| (*timer, key.clone(), *ending))
    }

    /// The oldest record if there are too many.
    pub fn surplus_record(&self, max_records: u64) -> Option<(Timer, KeyRef, Ending)> {
        let (&id, &deadline_us) =
            self.records.first_key_value().filter(|_| self.records.len() as u64 > max_records)?;
        let timer = Timer { deadline_us, id };
        self.timers.get(&timer).map(|(key, ending)| (timer, key.clone(), *ending))
    }
}

impl Store {
    /// When [`Keyspace::fire_timers`](crate::Keyspace::fire_timers) next has work, on the monotonic clock.
    #[inline]
    pub fn next_deadline_us(&self) -> u64 {
        self.leases.0.next_deadline_us.load(Relaxed)
    }

    pub fn open_leases(&self) -> u64 {
        self.leases.0.with(|registry| registry.open_leases)
    }

    pub fn waiters(&self) -> u64 {
        self.leases.0.with(|registry| registry.waiters)
    }

    /// How many lapsed tokens, back-offs and bypasses are remembered.
    pub fn lease_records(&self) -> u64 {
        self.leases.0.with(|registry| registry.records.len() as u64)
    }

    /// How many places of `rule`'s budget are taken, and how many keys are waiting for one.
    pub fn budget_use(&self, rule: &Arc<Rule>) -> (u64, u64) {
        self.leases.0.with(|registry| {
            registry
                .pools
                .get(&pool_id(Some(rule)))
                .map_or((0, 0), |pool| (pool.open, pool.queue.len() as u64))
        })
    }

    /// The keys with the most contention in loads that have ended, most first.
    pub fn contention(&self) -> Vec<Contention> {
        self.leases.0.with(|registry| registry.ranking.rows())
    }

    pub fn reset_contention(&self) {
        self.leases.0.with(|registry| registry.ranking = Ranking::default());
    }
}
