//! One thread's handle on the store: which shards it holds, and the rhythm of a command.
//!
//! ```text
//! set_time -> prefetch a batch -> for each command: [lock(its keys)] -> key(key)... -> finish
//! ```

mod change;
mod compressed;
mod databases;
mod edit;
mod expiry;
mod fast_read;
mod field_expiry;
mod journal;
mod leases;
mod locked_key;
mod observers;
mod replica;
mod tags;
mod usage;
mod walk;

pub use edit::Edit;
pub use leases::*;
pub use locked_key::*;
pub use observers::Watch;
pub use walk::DatabaseSize;

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use smallvec::SmallVec;

use crate::base::{KeyHash, Now, SHARDS, ShardGuard, ShardId, lock_order, prefetch};
use crate::entry::{Entry, opened_bytes};
use crate::shard::{Shard, Store, TableHint, ThreadState, View};
use crate::state::{Config, Listener};

/// Up to this many held shards are found by looking at each.
const FEW_SHARDS: usize = 4;
/// Past this, the compressed strings that a command has read are closed before it reaches another key.
const MAX_OPENED_BYTES: usize = 1 << 20;

/// A thread's access to a [`Store`].
///
/// A shard stays locked from its first use until [`Keyspace::unlock`] or [`Keyspace::finish`], which makes
/// everything in between atomic. A command that uses several keys must name them to [`Keyspace::lock`] first,
/// unless the host keeps all other threads out. Methods that walk the keyspace unlock as they go.
pub struct Keyspace<'s> {
    pub(crate) store: &'s Store,
    pub(crate) held: Vec<ShardGuard<'s, Shard>>,
    /// For each shard, its index in `held`. Entries for other shards are left over, so each is verified.
    held_at: Vec<u32>,
    db: usize,
    pub(crate) local: ThreadState,
}

impl<'s> Keyspace<'s> {
    pub fn new(store: &'s Arc<Store>, listener: Rc<dyn Listener>, seed: u64) -> Keyspace<'s> {
        Keyspace {
            store,
            held: Vec::new(),
            held_at: Vec::new(),
            db: 0,
            local: ThreadState::new(store.clone(), listener, SmallRng::seed_from_u64(seed)),
        }
    }

    /// Sets the time for what follows, and takes up changed settings.
    #[inline]
    pub fn set_time(&mut self, now: Now) {
        self.local.now = now;
        self.local.unix_ms = now.unix_us / 1000;
        self.local.eviction_clock = self.store.eviction_clock.load(Relaxed);
        self.local.adaptive.refresh(&self.store.adaptive);
        self.local.hot.age(now.monotonic_us);
        self.local.refresh_config();
    }

    #[inline]
    pub fn now(&self) -> Now {
        self.local.now
    }

    #[inline]
    pub fn unix_ms(&self) -> i64 {
        self.local.unix_ms
    }

    /// Chooses the database for what follows.
    #[inline]
    pub fn select(&mut self, db: usize) {
        self.db = db;
    }

    #[inline]
    pub fn db(&self) -> usize {
        self.db
    }

    /// Chooses whether what follows counts as use of its keys, for eviction.
    #[inline]
    pub fn set_touches(&mut self, touches: bool) {
        self.local.touches = touches;
    }

    /// Chooses what is seen until the command is finished. It must not write.
    #[inline]
    pub fn set_view(&mut self, view: View) {
        self.local.view = view;
    }

    /// Lets a write whose value is this very buffer keep it, instead of a copy.
    #[inline]
    pub fn offer(&mut self, buffer: Option<Arc<Vec<u8>>>) {
        self.local.offered = buffer;
    }

    #[inline]
    pub fn rng(&mut self) -> &mut SmallRng {
        &mut self.local.rng
    }

    #[inline]
    pub fn config(&self) -> &Config {
        &self.local.config
    }

    /// Changes the store's settings, but for its learned rules. The host must keep all other threads out.
    pub fn configure(&mut self, config: Config) {
        let rules_changed =
            !config.rules.iter().map(Arc::as_ptr).eq(self.config().rules.iter().map(Arc::as_ptr));
        self.store.config.rcu(|old| Config { learned: old.learned.clone(), ..config.clone() });
        self.local.refresh_config();
        (self.local.leases_changed, self.local.registry_changed, self.local.may_overtrack) =
            (true, true, true);
        if rules_changed {
            self.reassign_rules();
        }
    }

    /// The second half of prefetching: starts loading entries whose buckets have had time to arrive.
    #[inline]
    pub fn prefetch_entries(&self, hashes: impl IntoIterator<Item = KeyHash>) {
        let shards = &self.store.database(self.db).shards;
        for hash in hashes {
            if !self.local.hot.holds(hash)
                && let Some(shard) = shards[hash.shard()].try_lock()
            {
                shard.table.prefetch_entry(hash);
            }
        }
    }

    /// Starts loading a key's shard and bucket. Doing so for a whole batch makes its cache misses overlap.
    #[inline(always)]
    pub fn prefetch_bucket(&self, key: &[u8]) -> KeyHash {
        let (hash, database) = (self.store.hasher.hash(key), self.store.database(self.db));
        if self.local.hot.holds(hash) {
            return hash;
        }
        prefetch::for_write(std::ptr::from_ref(&database.shards[hash.shard()]).addr());
        let bucket = TableHint(database.hints[hash.shard()].load(Relaxed)).bucket_address(hash);
        prefetch::for_read(bucket);
        prefetch::for_read(bucket.wrapping_add(64));
        hash
    }

    /// Locks the shards of `keys` in the one order that all threads use.
    pub fn lock<'k>(&mut self, keys: impl IntoIterator<Item = &'k [u8]>) {
        let hashes: SmallVec<[KeyHash; 128]> =
            keys.into_iter().map(|key| self.prefetch_bucket(key)).collect();
        let mut wanted = [0u64; SHARDS / 64];
        hashes.iter().for_each(|hash| wanted[hash.shard() / 64] |= 1 << (hash.shard() % 64));
        for (word, mut bits) in wanted.into_iter().enumerate() {
            while bits != 0 {
                self.hold(ShardId::new(self.db, word * 64 + bits.trailing_zeros() as usize));
                bits &= bits - 1;
            }
        }
        for hash in hashes {
            let index = self.hold(ShardId::of(self.db, hash));
            self.held[index].table.prefetch_entry(hash);
        }
    }

    /// Like [`Keyspace::lock`], for two keys that each name their database.
    pub fn lock_pair(&mut self, keys: [(usize, &[u8]); 2]) {
        let [first, second] = keys.map(|(db, key)| ShardId::of(db, self.store.hasher.hash(key)));
        self.hold(first.min(second));
        self.hold(first.max(second));
    }

    #[inline(always)]
    fn index_of(&self, id: ShardId) -> Option<usize> {
        let index = self.held_at.get(id.number()).map_or(0, |index| *index as usize);
        let recorded = self.held.get(index).is_some_and(|shard| shard.id == id).then_some(index);
        recorded.or_else(|| self.held.iter().take(FEW_SHARDS).position(|shard| shard.id == id))
    }

    #[inline(always)]
    fn hold(&mut self, id: ShardId) -> usize {
        if !self.held.is_empty() {
            if opened_bytes() > MAX_OPENED_BYTES {
                self.close_opened();
            }
            if let Some(index) = self.index_of(id) {
                return index;
            }
            if self.held.len() >= FEW_SHARDS {
                if self.held_at.len() <= id.number() {
                    self.held_at.resize((id.db() + 1) * SHARDS, 0);
                }
                self.held_at[id.number()] = self.held.len() as u32;
            }
        }
        lock_order::locking_shard(id, self.store.checks_lock_order);
        let shard = self.store.shard(id);
        self.held.push(shard.try_lock().unwrap_or_else(|| {
            self.local.hot.has_waited = true;
            shard.lock()
        }));
        self.held.len() - 1
    }

    #[inline(always)]
    pub(crate) fn shard(&mut self, id: ShardId) -> (&mut Shard, &mut ThreadState) {
        let index = self.hold(id);
        (&mut self.held[index], &mut self.local)
    }

    pub(crate) fn held_shard(&mut self, id: ShardId) -> Option<(&mut Shard, &mut ThreadState)> {
        self.index_of(id).map(|index| (&mut *self.held[index], &mut self.local))
    }

    /// A key of the selected database.
    #[inline(always)]
    pub fn key<'a>(&'a mut self, key: &'a [u8]) -> LockedKey<'a> {
        self.key_in(self.db, key)
    }

    /// A key of any database.
    #[inline(always)]
    pub fn key_in<'a>(&'a mut self, db: usize, key: &'a [u8]) -> LockedKey<'a> {
        let mut locked = self.key_unchecked(db, key);
        locked.expire_if_due();
        locked
    }

    /// A key whose entry may be past its expiry.
    #[inline(always)]
    pub(crate) fn key_unchecked<'a>(&'a mut self, db: usize, key: &'a [u8]) -> LockedKey<'a> {
        let hash = self.store.hasher.hash(key);
        let (shard, local) = self.shard(ShardId::of(db, hash));
        LockedKey { place: shard.table.find(hash, key), shard, local, key, hash }
    }

    /// The entry of a key whose [`Keyspace::key`] this command has already taken.
    /// Unlike locked keys, several of these can be held at once.
    pub fn peek(&self, key: &[u8]) -> Option<&Entry> {
        let hash = self.store.hasher.hash(key);
        let table = &self.held[self.index_of(ShardId::of(self.db, hash))?].table;
        let entry = table.find(hash, key).map(|place| table.get(place));
        entry.filter(|entry| {
            self.local.shows(entry) && (!self.local.only_hides() || entry.is_live(self.unix_ms(), || true))
        })
    }

    /// Lets go of all shards in the middle of a command that the host has isolated by other means.
    #[inline(always)]
    pub fn unlock(&mut self) {
        if opened_bytes() > 0 {
            self.close_opened();
        }
        if self.local.journalling.is_open && !self.local.journalling.is_alone {
            self.seal_journal();
        }
        lock_order::unlocked_shards(self.held.len());
        self.held.clear();
        self.free_replaced();
    }

    /// Frees the large values that were replaced or deleted, which otherwise waits until their shards are let go.
    #[inline(always)]
    pub fn free_replaced(&mut self) {
        if !self.local.garbage.is_empty() {
            self.local.garbage.clear();
        }
    }

    /// Ends a command, transaction or script: answers the waiters of what it wrote, and unlocks.
    #[inline(always)]
    pub fn finish(&mut self) {
        self.local.view = View::AsItIs;
        if !self.local.unserved.is_empty() || self.local.leases_changed {
            self.settle_leases();
        }
        self.seal_journal();
        self.unlock();
        if self.local.may_overtrack {
            self.local.may_overtrack = false;
            self.trim_tracking();
        }
    }

    /// Whether memory is over its limit.
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.local.is_over_limit()
    }

    /// Whether an invalidation on this thread has left work for [`Sweeper::step`](crate::Sweeper::step) since the last call.
    #[inline]
    pub fn calls_for_a_sweep(&mut self) -> bool {
        std::mem::take(&mut self.local.calls_for_a_sweep)
    }

    /// Adds this thread's latest changes to [`Store::used_memory`]. Call it after each batch.
    #[inline]
    pub fn report_memory(&mut self) {
        self.local.report_memory();
    }
}

impl Drop for Keyspace<'_> {
    fn drop(&mut self) {
        self.unlock();
        self.report_memory();
    }
}

impl Keyspace<'static> {
    /// Like [`Keyspace::new`], for a store that is kept alive instead of borrowed.
    pub fn owning(store: &Arc<Store>, listener: Rc<dyn Listener>, seed: u64) -> Keyspace<'static> {
        // SAFETY: the lifetime is that of references into the store's allocation. The keyspace's `local` keeps that
        // alive and is dropped after its shard guards, and no public method hands out a reference of that lifetime.
        unsafe {
            std::mem::transmute::<Keyspace<'_>, Keyspace<'static>>(Keyspace::new(store, listener, seed))
        }
    }
}
