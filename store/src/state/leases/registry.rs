//! What leases share across shards: tokens, caps, budgets and timers.
//!
//! Its lock is the last to be taken, and is held briefly. Records, waiters and leases that are bound or have a budget
//! take it. Other leases need only the [`TokenIssuer`] and a [`Lane`].

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::{
    Budget, DatabaseTimers, Departures, Holder, KeyRef, LANES, Lane, Pools, Ranking, Timer, Token,
    TokenIssuer, Usage, pool_id,
};
use crate::base::lock_order;
use crate::state::{Bookkeeping, ClientId, Config, key_bytes};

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
    pub records: Usage,
    pub waiters: Usage,
    pub databases: BTreeMap<usize, DatabaseTimers>,
    pub(crate) pools: Pools,
    pub(crate) ranking: Ranking,
}

pub(crate) struct SharedRegistry {
    registry: CachePadded<Mutex<LeaseRegistry>>,
    pub issuer: CachePadded<TokenIssuer>,
    pub lanes: [CachePadded<Lane>; LANES],
    /// That of the records.
    pub next_deadline_us: AtomicU64,
    /// Whether any key waits for a lease. Whoever sets it looks at the caps afterwards, and whoever ends a lease
    /// looks at this afterwards, so one of them sees the free place.
    pub has_queue: AtomicBool,
    pub departures: Departures,
}

impl Default for SharedRegistry {
    fn default() -> SharedRegistry {
        let (registry, issuer, lanes, has_queue, departures) = Default::default();
        SharedRegistry {
            registry,
            issuer,
            lanes,
            next_deadline_us: AtomicU64::new(u64::MAX),
            has_queue,
            departures,
        }
    }
}

impl SharedRegistry {
    pub(crate) fn lane(&self, index: u8) -> &Lane {
        &self.lanes[usize::from(index)]
    }

    pub(crate) fn has_queue(&self) -> bool {
        self.has_queue.load(SeqCst)
    }

    pub(crate) fn first_lane(&self) -> &Lane {
        self.lanes.iter().min_by_key(|lane| lane.next_deadline_us()).expect("there are lanes")
    }

    /// The key whose lease or record is first to end, if its time has come. A record comes with its timer.
    pub(crate) fn due(&self, now_us: u64) -> Option<(Option<Timer>, KeyRef)> {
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

pub(crate) fn lease_bytes(key: &[u8], holder: Holder) -> u64 {
    LEASE_BYTES + key_bytes(key) + if matches!(holder, Holder::Bound(_)) { BINDING_BYTES } else { 0 }
}

/// Each waiter's connection keeps a copy of the key.
fn waiter_bytes(key: &[u8], waiters: usize, with_queue: bool) -> u64 {
    (WAITER_BYTES + key_bytes(key)) * waiters as u64
        + if with_queue { QUEUE_BYTES + key_bytes(key) } else { 0 }
}

impl LeaseRegistry {
    pub(crate) fn bytes(&self) -> usize {
        (self.records.bytes + self.waiters.bytes) as usize
    }

    fn timetable(&mut self, db: usize) -> &mut DatabaseTimers {
        self.databases.entry(db).or_default()
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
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

    pub(crate) fn take_database(&mut self, db: usize) -> DatabaseTimers {
        let timetable = self.databases.remove(&db).unwrap_or_default();
        self.records.remove(timetable.records.count, timetable.records.bytes);
        timetable.open_by_pool.iter().for_each(|(pool, open)| self.pools.free_places(*pool, *open));
        timetable
    }
}

/// Leases.
impl LeaseRegistry {
    pub(crate) fn take_place(&mut self, db: usize, budget: Budget<'_>) {
        if budget.is_some() {
            self.pools.take_place(budget);
            *self.timetable(db).open_by_pool.entry(pool_id(budget)).or_default() += 1;
        }
    }

    pub(crate) fn free_place(&mut self, db: usize, budget: Budget<'_>) {
        if budget.is_some() {
            let (pool, open_by_pool) = (pool_id(budget), &mut self.timetable(db).open_by_pool);
            let left = open_by_pool.remove(&pool).expect("the lease took a place") - 1;
            open_by_pool.extend((left > 0).then_some((pool, left)));
            self.pools.free_places(pool, 1);
        }
    }

    pub(crate) fn bind(&mut self, key: &KeyRef, token: Token, holder: Holder) {
        if let Holder::Bound(client) = holder {
            self.timetable(key.db).bound.insert((client, token), key.key.clone());
        }
    }

    pub(crate) fn unbind(&mut self, db: usize, token: Token, holder: Holder) {
        if let Holder::Bound(client) = holder {
            self.timetable(db).bound.remove(&(client, token));
        }
    }

    /// One of the leases that are bound to `client`.
    pub(crate) fn bound_lease(&self, client: ClientId) -> Option<(Token, KeyRef)> {
        self.databases.iter().find_map(|(&db, timetable)| {
            let ((_, token), key) = timetable.bound.range((client, 0)..=(client, Token::MAX)).next()?;
            Some((*token, KeyRef { db, key: key.clone() }))
        })
    }
}

/// Records and waiters.
impl LeaseRegistry {
    pub(crate) fn add_record(&mut self, key: &KeyRef, deadline_us: u64) -> Timer {
        let (timer, bytes) = (Timer { deadline_us, id: self.next_id() }, RECORD_BYTES + key_bytes(&key.key));
        self.records.add(1, bytes);
        let timetable = self.timetable(key.db);
        timetable.records.add(1, bytes);
        timetable.timers.insert(timer, key.key.clone());
        timetable.record_deadlines.insert(timer.id, deadline_us);
        timer
    }

    pub(crate) fn remove_record(&mut self, db: usize, key: &[u8], timer: Timer) {
        let bytes = RECORD_BYTES + key_bytes(key);
        self.records.remove(1, bytes);
        let timetable = self.timetable(db);
        timetable.records.remove(1, bytes);
        timetable.timers.remove(&timer);
        timetable.record_deadlines.remove(&timer.id);
    }

    /// The oldest record if there are too many.
    pub(crate) fn surplus_record(&self, config: &Config) -> Option<(Timer, KeyRef)> {
        let is_over = self.records.count > config.max_leases
            || self.records.bytes > config.share_of(Bookkeeping::Records);
        is_over.then(|| self.first_timer(DatabaseTimers::oldest_record, |timer| timer.id))?
    }

    /// A new waiter's turn, if there is room for one.
    pub(crate) fn admit_waiter(&mut self, key: &[u8], is_first: bool, config: &Config) -> Option<u64> {
        let has_room = self.waiters.count < config.max_waiters
            && self.waiters.bytes < config.share_of(Bookkeeping::Waiters);
        has_room.then(|| {
            self.waiters.add(1, waiter_bytes(key, 1, is_first));
            self.next_id()
        })
    }

    pub(crate) fn waiters_left(&mut self, key: &[u8], count: usize, were_last: bool) {
        self.waiters.remove(count as u64, waiter_bytes(key, count, were_last));
    }
}
