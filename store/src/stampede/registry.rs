//! What leases share across shards: tokens, caps, budgets and timers.
//!
//! Its lock is the last to be taken, and is held briefly. Records, waiters and leases that are bound or have a budget
//! take it. Other leases need only the [`TokenIssuer`] and a [`Lane`].

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::budgets::{Budget, Pools, pool_id};
use super::contention::{Contention, Ranking};
use super::issuer::TokenIssuer;
use super::lanes::{LANES, Lane};
use super::lease::Holder;
use super::timetable::{DatabaseTimers, Timer, Usage};
use super::{KeyRef, Rule, Token};
use crate::bookkeeping::{Bookkeeping, key_bytes};
use crate::config::Config;
use crate::keyspace::Keyspace;
use crate::listener::ClientId;
use crate::local::ThreadState;
use crate::lock_order;
use crate::store::Store;

// What each thing takes besides its key, as if it were all that its key's load state is kept for.
// `tests/bookkeeping.rs` compares them with what is allocated.
const LEASE_BYTES: u64 = 288;
const BINDING_BYTES: u64 = 80;
const RECORD_BYTES: u64 = 480;
const WAITER_BYTES: u64 = 128;
/// For a key's first waiter.
const QUEUE_BYTES: u64 = 576;

#[derive(Default)]
pub(crate) struct LeaseRegistry {
    last_id: u64,
    records: Usage,
    waiters: Usage,
    databases: BTreeMap<usize, DatabaseTimers>,
    pub(super) pools: Pools,
    pub(super) ranking: Ranking,
}

pub(crate) struct SharedRegistry {
    registry: CachePadded<Mutex<LeaseRegistry>>,
    pub issuer: CachePadded<TokenIssuer>,
    lanes: [CachePadded<Lane>; LANES],
    /// That of the records.
    next_deadline_us: AtomicU64,
    /// Whether any key waits for a lease. Whoever sets it looks at the caps afterwards, and whoever ends a lease
    /// looks at this afterwards, so one of them sees the free place.
    has_queue: AtomicBool,
}

impl Default for SharedRegistry {
    fn default() -> SharedRegistry {
        let (registry, issuer, lanes, has_queue) = Default::default();
        SharedRegistry { registry, issuer, lanes, next_deadline_us: AtomicU64::new(u64::MAX), has_queue }
    }
}

impl SharedRegistry {
    pub(super) fn lane(&self, index: u8) -> &Lane {
        &self.lanes[usize::from(index)]
    }

    pub(super) fn has_queue(&self) -> bool {
        self.has_queue.load(SeqCst)
    }

    fn first_lane(&self) -> &Lane {
        self.lanes.iter().min_by_key(|lane| lane.next_deadline_us()).expect("there are lanes")
    }

    /// The key whose lease or record is first to end, if its time has come. A record comes with its timer.
    pub(super) fn due(&self, now_us: u64) -> Option<(Option<Timer>, KeyRef)> {
        let (lane, record_us) = (self.first_lane(), self.next_deadline_us.load(Relaxed));
        if lane.next_deadline_us() <= now_us.min(record_us) {
            return lane.first_due().map(|key| (None, key));
        }
        let record = (record_us <= now_us).then(|| self.with(|registry| registry.due_timer(now_us)))?;
        record.map(|(timer, key)| (Some(timer), key))
    }

    /// The last token and the next waiter's turn, unless no token is out.
    pub fn watermark(&self) -> Option<(Token, NonZeroU64)> {
        self.with(|registry| {
            let next_turn = NonZeroU64::MIN.saturating_add(registry.last_id);
            (self.issuer.open() + registry.records.count > 0).then(|| (self.issuer.last_token(), next_turn))
        })
    }

    /// For work that starts and ends nothing. Other work goes through `ThreadState::with_registry`.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut LeaseRegistry) -> T) -> T {
        lock_order::holding_registry(|| work(&mut self.registry.lock()))
    }
}

impl ThreadState {
    /// Changes the registry, and then publishes its memory and its next deadline.
    pub fn with_registry<T>(&mut self, work: impl FnOnce(&mut LeaseRegistry, &ThreadState) -> T) -> T {
        let (shared, published) = (&self.store.leases, &self.store.bookkeeping);
        let (result, before, after) = shared.with(|registry| {
            let before = registry.bytes();
            let result = work(registry, self);
            if registry.databases.len() > 1 {
                registry.databases.retain(|_, timetable| !timetable.is_empty());
            }
            let next = registry.databases.values().filter_map(DatabaseTimers::first_due).min();
            shared.next_deadline_us.store(next.map_or(u64::MAX, |timer| timer.deadline_us), Relaxed);
            shared.has_queue.store(registry.pools.has_queue(), SeqCst);
            published[Bookkeeping::Records as usize].store(registry.records.bytes, Relaxed);
            published[Bookkeeping::Waiters as usize].store(registry.waiters.bytes, Relaxed);
            (result, before, registry.bytes())
        });
        self.resized(before, after);
        self.registry_changed = true;
        result
    }

    /// Forgets a database's leases and records at once, and returns them to be freed elsewhere.
    pub fn forget_leases_of(&mut self, db: usize) -> impl Send + use<> {
        let shared = &self.store.leases;
        let lanes = shared.lanes.each_ref().map(|lane| lane.take_database(db));
        let bytes = lanes.iter().map(|timers| timers.bytes).sum();
        shared.issuer.release(lanes.iter().map(|timers| timers.keys.len() as u64).sum(), bytes);
        self.resized(bytes as usize, 0);
        self.leases_changed = true;
        (lanes, self.with_registry(|registry, _| registry.take_database(db)))
    }
}

pub(super) fn lease_bytes(key: &[u8], holder: Holder) -> u64 {
    LEASE_BYTES + key_bytes(key) + if matches!(holder, Holder::Bound(_)) { BINDING_BYTES } else { 0 }
}

/// Each waiter's connection keeps a copy of the key.
fn waiter_bytes(key: &[u8], waiters: usize, with_queue: bool) -> u64 {
    (WAITER_BYTES + key_bytes(key)) * waiters as u64
        + if with_queue { QUEUE_BYTES + key_bytes(key) } else { 0 }
}

impl LeaseRegistry {
    fn bytes(&self) -> usize {
        (self.records.bytes + self.waiters.bytes) as usize
    }

    fn timetable(&mut self, db: usize) -> &mut DatabaseTimers {
        self.databases.entry(db).or_default()
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn start_timer(&mut self, key: &KeyRef, deadline_us: u64) -> Timer {
        let timer = Timer { deadline_us, id: self.next_id() };
        self.timetable(key.db).timers.insert(timer, key.key.clone());
        timer
    }

    /// The first of the timers that `pick` finds in each database, by `order`.
    fn first_timer(
        &self,
        pick: fn(&DatabaseTimers) -> Option<Timer>,
        order: fn(Timer) -> u64,
    ) -> Option<(Timer, KeyRef)> {
        let picked =
            self.databases.iter().filter_map(|(db, timetable)| Some((pick(timetable)?, *db, timetable)));
        let (timer, db, timetable) = picked.min_by_key(|(timer, ..)| order(*timer))?;
        Some((timer, KeyRef { db, key: timetable.timers[&timer].clone() }))
    }

    /// The first timer if its time has come.
    fn due_timer(&self, now_us: u64) -> Option<(Timer, KeyRef)> {
        self.first_timer(DatabaseTimers::first_due, |timer| timer.deadline_us)
            .filter(|(timer, _)| timer.deadline_us <= now_us)
    }

    fn take_database(&mut self, db: usize) -> DatabaseTimers {
        let timetable = self.databases.remove(&db).unwrap_or_default();
        self.records.remove(timetable.records.count, timetable.records.bytes);
        timetable.open_by_pool.iter().for_each(|(pool, open)| self.pools.free_places(*pool, *open));
        timetable
    }
}

/// Leases.
impl LeaseRegistry {
    pub(super) fn take_place(&mut self, db: usize, budget: Budget<'_>) {
        if budget.is_some() {
            self.pools.take_place(budget);
            *self.timetable(db).open_by_pool.entry(pool_id(budget)).or_default() += 1;
        }
    }

    pub(super) fn free_place(&mut self, db: usize, budget: Budget<'_>) {
        if budget.is_some() {
            let (pool, open_by_pool) = (pool_id(budget), &mut self.timetable(db).open_by_pool);
            let left = open_by_pool.remove(&pool).expect("the lease took a place") - 1;
            open_by_pool.extend((left > 0).then_some((pool, left)));
            self.pools.free_places(pool, 1);
        }
    }

    pub(super) fn bind(&mut self, key: &KeyRef, token: Token, holder: Holder) {
        if let Holder::Bound(client) = holder {
            self.timetable(key.db).bound.insert((client, token), key.key.clone());
        }
    }

    pub(super) fn unbind(&mut self, db: usize, token: Token, holder: Holder) {
        if let Holder::Bound(client) = holder {
            self.timetable(db).bound.remove(&(client, token));
        }
    }

    /// One of the leases that are bound to `client`.
    pub(super) fn bound_lease(&self, client: ClientId) -> Option<(Token, KeyRef)> {
        self.databases.iter().find_map(|(&db, timetable)| {
            let ((_, token), key) = timetable.bound.range((client, 0)..=(client, Token::MAX)).next()?;
            Some((*token, KeyRef { db, key: key.clone() }))
        })
    }
}

/// Records and waiters.
impl LeaseRegistry {
    pub(super) fn add_record(&mut self, key: &KeyRef, deadline_us: u64) -> Timer {
        let (timer, bytes) = (self.start_timer(key, deadline_us), RECORD_BYTES + key_bytes(&key.key));
        self.records.add(1, bytes);
        let timetable = self.timetable(key.db);
        timetable.records.add(1, bytes);
        timetable.record_deadlines.insert(timer.id, deadline_us);
        timer
    }

    pub(super) fn remove_record(&mut self, db: usize, key: &[u8], timer: Timer) {
        let bytes = RECORD_BYTES + key_bytes(key);
        self.records.remove(1, bytes);
        let timetable = self.timetable(db);
        timetable.records.remove(1, bytes);
        timetable.timers.remove(&timer);
        timetable.record_deadlines.remove(&timer.id);
    }

    /// The oldest record if there are too many.
    pub(super) fn surplus_record(&self, config: &Config) -> Option<(Timer, KeyRef)> {
        let is_over = self.records.count > config.max_leases
            || self.records.bytes > config.share_of(Bookkeeping::Records);
        is_over.then(|| self.first_timer(DatabaseTimers::oldest_record, |timer| timer.id))?
    }

    /// A new waiter's turn, if there is room for one.
    pub(super) fn admit_waiter(&mut self, key: &[u8], is_first: bool, config: &Config) -> Option<u64> {
        let has_room = self.waiters.count < config.max_waiters
            && self.waiters.bytes < config.share_of(Bookkeeping::Waiters);
        has_room.then(|| {
            self.waiters.add(1, waiter_bytes(key, 1, is_first));
            self.next_id()
        })
    }

    pub(super) fn waiters_left(&mut self, key: &[u8], count: usize, were_last: bool) {
        self.waiters.remove(count as u64, waiter_bytes(key, count, were_last));
    }
}

impl Keyspace<'_> {
    /// Says which of the host's threads this is, counting from 0. The leases that it grants are that thread's to lapse.
    pub fn set_thread(&mut self, index: usize) {
        self.local.lane = (index % LANES) as u8;
    }

    /// Like [`Store::next_deadline_us`], leaving out the leases of other threads.
    #[inline]
    pub fn next_deadline_us(&self) -> u64 {
        let shared = &self.store.leases;
        shared.next_deadline_us.load(Relaxed).min(shared.lane(self.local.lane).next_deadline_us())
    }
}

impl Store {
    /// When [`Keyspace::fire_timers`](crate::Keyspace::fire_timers) next has work, on the monotonic clock.
    #[inline]
    pub fn next_deadline_us(&self) -> u64 {
        self.leases.next_deadline_us.load(Relaxed).min(self.leases.first_lane().next_deadline_us())
    }

    pub fn open_leases(&self) -> u64 {
        self.leases.issuer.open()
    }

    pub fn waiters(&self) -> u64 {
        self.leases.with(|registry| registry.waiters.count)
    }

    /// How many lapses, back-offs and bypasses are remembered.
    pub fn lease_records(&self) -> u64 {
        self.leases.with(|registry| registry.records.count)
    }

    /// How many places of `rule`'s budget are taken, and how many keys are waiting for one.
    pub fn budget_use(&self, rule: &Arc<Rule>) -> (u64, u64) {
        self.leases.with(|registry| registry.pools.usage(rule))
    }

    /// The keys with the most contention in loads that have ended, most first.
    pub fn contention(&self) -> Vec<Contention> {
        self.leases.with(|registry| registry.ranking.rows())
    }

    pub fn reset_contention(&self) {
        self.leases.with(|registry| registry.ranking = Ranking::default());
    }
}
