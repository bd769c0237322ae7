//! Changing the lease registry, and reading its totals.

use std::sync::Arc;
use std::sync::atomic::Ordering::*;

use crate::base::ShardId;
use crate::keyspace::Keyspace;
use crate::shard::{Store, ThreadState};
use crate::state::{
    AwaitedKey, Bookkeeping, Contention, DatabaseTimers, KEY_BYTES_KEPT, LANES, LeaseRegistry, Ranking, Rule,
    Token,
};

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

impl Keyspace<'_> {
    /// Says which of the host's threads this is, counting from 0. The leases that it grants are that thread's to lapse.
    pub fn set_thread(&mut self, index: usize) {
        self.local.lane = (index % LANES) as u8;
    }

    /// The keys that have waiters, in all databases, with the most waiters first.
    pub fn awaited_keys(&mut self) -> Vec<AwaitedKey> {
        let (store, mut keys) = (self.store, Vec::new());
        for db in store.databases().filter(|_| store.waiters() > 0) {
            let occupied = |from| store.database(db).occupied.next(from);
            for index in std::iter::successors(occupied(0), |index| occupied(index + 1)) {
                let (shard, local) = self.shard(ShardId::new(db, index));
                for loads in shard.metadata.iter().map(|metadata| &metadata.loads) {
                    keys.extend(loads.awaited.iter().filter_map(|key| {
                        let waiters = &loads.by_key.get(key)?.queue.waiters;
                        let waited_us =
                            local.now.monotonic_us.saturating_sub(waiters.values().next()?.since_us);
                        let key = key[..key.len().min(KEY_BYTES_KEPT)].to_vec();
                        Some(AwaitedKey { db, key, waiters: waiters.len(), waited_ms: waited_us / 1000 })
                    }));
                }
                self.unlock();
            }
        }
        keys.sort_by_key(|key| std::cmp::Reverse((key.waiters, key.waited_ms)));
        keys
    }

    /// Has all later tokens be larger than `last`.
    pub fn skip_tokens_through(&self, last: Token) {
        self.store.leases.issuer.skip_through(last);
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
