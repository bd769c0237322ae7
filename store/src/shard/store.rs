//! What all threads share.

use std::sync::atomic::{
    AtomicBool, AtomicI64, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, Ordering::*,
};
use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwap;
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::{Shard, TrackingTotals};
use crate::base::{Counter, KeyHasher, SHARDS, ShardBitmap, ShardId, ShardLock, Tallies};
use crate::entry::TagTotals;
use crate::shard::SharedPolicy;
use crate::state::{
    BookkeepingBytes, Config, DatabaseTags, LearnedRules, Reports, SharedLog, SharedRegistry, Token,
};

/// How many databases a server has unless it is told otherwise.
pub const DATABASES: usize = 16;
/// How many a store can have. One that is never used takes 16 bytes.
pub const MAX_DATABASES: usize = 4096;

pub(crate) struct Database {
    pub shards: Box<[CachePadded<ShardLock<Shard>>; SHARDS]>,
    /// Each shard's `TableHint`. They lie apart from the locks, whose cache lines move between cores.
    pub hints: [AtomicU64; SHARDS],
    /// Shards with an entry or a lease.
    pub occupied: ShardBitmap,
    /// Shards with an entry that expires.
    pub volatile: ShardBitmap,
    /// Shards with a hash whose fields expire.
    pub expiring_fields: ShardBitmap,
    pub tags: DatabaseTags,
}

impl Database {
    fn new(db: usize) -> Box<Database> {
        let shards: Box<[_]> = (0..SHARDS)
            .map(|index| CachePadded::new(ShardLock::new(Shard::new(ShardId::new(db, index)))))
            .collect();
        Box::new(Database {
            shards: shards.try_into().unwrap_or_else(|_| unreachable!("there are SHARDS of them")),
            hints: [const { AtomicU64::new(0) }; SHARDS],
            occupied: ShardBitmap::default(),
            volatile: ShardBitmap::default(),
            expiring_fields: ShardBitmap::default(),
            tags: DatabaseTags::default(),
        })
    }
}

/// The keys of all databases, with their leases.
pub struct Store {
    databases: Box<[OnceLock<Box<Database>>]>,
    /// One more than the last database that has been used.
    databases_end: AtomicUsize,
    pub(crate) hasher: KeyHasher,
    pub(crate) config: Arc<ArcSwap<Config>>,
    /// The bits of [`Reports`].
    pub(crate) reports: AtomicU8,
    pub(crate) is_replica: AtomicBool,
    pub(crate) checks_lock_order: bool,
    /// The source of early-refresh draws when they must be repeatable.
    pub(crate) seeded_draws: Option<Mutex<SmallRng>>,
    pub(crate) tracking: CachePadded<TrackingTotals>,
    pub(crate) bookkeeping: CachePadded<BookkeepingBytes>,
    /// Advances with the bytes that are evicted. The `lfu` counts decay by it.
    pub(crate) eviction_clock: AtomicU32,
    held_back: AtomicU64,
    /// Counts snapshots, and wraps. An invalidation is carried out long before its number comes round again.
    pub(crate) last_cut: AtomicU16,
    pub(crate) adaptive: CachePadded<SharedPolicy>,
    pub(crate) used_memory: Arc<CachePadded<AtomicI64>>,
    pub(crate) leases: CachePadded<SharedRegistry>,
    pub(crate) invalidations: CachePadded<SharedLog>,
    pub(crate) stale_search: CachePadded<StaleSearch>,
    /// Indexed by [`Counter`].
    pub counters: Tallies,
}

impl Store {
    /// `hash_seed` should be secret and random. With a `draw_seed`, early-refresh draws are repeatable
    /// whichever thread makes them.
    pub fn new(config: Config, hash_seed: u64, draw_seed: Option<u64>) -> Store {
        Store {
            databases: (0..MAX_DATABASES).map(|_| OnceLock::new()).collect(),
            databases_end: AtomicUsize::new(0),
            hasher: KeyHasher::new(hash_seed),
            config: Arc::new(ArcSwap::from_pointee(config)),
            reports: AtomicU8::new(0),
            is_replica: AtomicBool::new(false),
            checks_lock_order: false,
            seeded_draws: draw_seed.map(|seed| Mutex::new(SmallRng::seed_from_u64(seed))),
            tracking: CachePadded::default(),
            bookkeeping: CachePadded::default(),
            eviction_clock: AtomicU32::new(0),
            held_back: AtomicU64::new(0),
            last_cut: AtomicU16::new(0),
            adaptive: CachePadded::default(),
            used_memory: Arc::default(),
            leases: CachePadded::default(),
            invalidations: CachePadded::default(),
            stale_search: CachePadded::default(),
            counters: Tallies::new(Counter::COUNT),
        }
    }

    /// Has debug builds assert that shards are locked in order, except on a thread that has claimed the
    /// [`WholeKeyspace`](crate::WholeKeyspace).
    pub fn checking_lock_order(self) -> Store {
        Store { checks_lock_order: true, ..self }
    }

    /// Each thread takes them up when it next reads the time.
    pub fn set_learned(&self, rules: LearnedRules) {
        let learned = Arc::new(rules);
        self.config.rcu(|old| Config { learned: learned.clone(), ..Config::clone(old) });
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.load_full()
    }

    /// The bytes that entries, tables, tags and bookkeeping take, as threads last reported them.
    pub fn used_memory(&self) -> u64 {
        self.used_memory.load(Relaxed).max(0) as u64
    }

    /// Has the adaptive policy evict as if the limit were so much lower. That refuses no write, and a replica ignores it.
    pub fn hold_back_memory(&self, bytes: u64) {
        self.held_back.store(bytes, Relaxed);
    }

    #[inline]
    pub fn held_back_memory(&self) -> u64 {
        self.held_back.load(Relaxed)
    }

    /// Turns [`Listener::changed`](crate::Listener::changed) on or off.
    pub fn report_all_changes(&self, on: bool) {
        self.set_report(Reports::CHANGED_KEYS, on);
    }

    /// Turns [`Listener::journal`](crate::Listener::journal) on or off.
    pub fn keep_journal(&self, on: bool) {
        self.set_report(Reports::JOURNAL, on);
    }

    /// Turns [`Listener::tap`](crate::Listener::tap) on or off.
    pub fn tap_changes(&self, on: bool) {
        self.set_report(Reports::TAP, on);
    }

    fn set_report(&self, report: Reports, on: bool) {
        if on {
            self.reports.fetch_or(report.bits(), SeqCst)
        } else {
            self.reports.fetch_and(!report.bits(), SeqCst)
        };
    }

    #[inline(always)]
    pub(crate) fn database(&self, db: usize) -> &Database {
        self.databases[db].get_or_init(|| {
            self.databases_end.fetch_max(db + 1, Release);
            Database::new(db)
        })
    }

    /// The databases that have been used. The others are empty, and take no memory.
    pub fn databases(&self) -> impl Iterator<Item = usize> + use<> {
        let used = (0..self.databases_end.load(Acquire)).filter(|db| self.databases[*db].get().is_some());
        used.collect::<smallvec::SmallVec<[usize; 4]>>().into_iter()
    }

    #[inline(always)]
    pub(crate) fn shard(&self, id: ShardId) -> &ShardLock<Shard> {
        &self.database(id.db()).shards[id.index()]
    }

    /// The shards of all databases that have an entry or a lease.
    pub(crate) fn occupied_shards(&self) -> impl Iterator<Item = ShardId> {
        std::iter::successors(self.next_occupied_shard(0), |id| self.next_occupied_shard(id.number() + 1))
    }

    pub(crate) fn next_occupied_shard(&self, from: usize) -> Option<ShardId> {
        self.next_marked_shard(from, |database| &database.occupied)
    }

    /// The first shard of any database, at or after the one numbered `from`, that may hold expiring keys.
    pub(crate) fn next_volatile_shard(&self, from: usize) -> Option<ShardId> {
        self.next_marked_shard(from, |database| &database.volatile)
    }

    #[inline]
    pub(crate) fn next_marked_shard(
        &self,
        from: usize,
        marks: fn(&Database) -> &ShardBitmap,
    ) -> Option<ShardId> {
        (from / SHARDS..self.databases_end.load(Acquire)).find_map(|db| {
            let index = marks(self.databases[db].get()?).next(from.saturating_sub(db * SHARDS))?;
            Some(ShardId::new(db, index))
        })
    }

    #[inline(always)]
    pub fn is_replica(&self) -> bool {
        self.is_replica.load(Relaxed)
    }

    /// No token so far is larger.
    pub fn last_token(&self) -> Token {
        self.leases.issuer.last_token()
    }

    /// Has tokens count on from `last` or from their own last, whichever is larger, and ignore the clock from now on.
    /// That bounds how fast they rise, so that another store can stay ahead of them.
    pub fn count_tokens_from(&self, last: Token) {
        self.leases.issuer.count_tokens_from(last);
    }

    /// Over all databases. The bytes are a part of [`Store::used_memory`].
    pub fn tag_totals(&self) -> TagTotals {
        let mut totals = TagTotals::default();
        for db in self.databases() {
            self.database(db).tags.existing_index().inspect(|index| index.add_to(&mut totals));
        }
        totals
    }
}

/// The search for stale entries, which a sample alone would miss while they are few.
#[derive(Default)]
pub(crate) struct StaleSearch {
    /// No entry is stale until after this Unix millisecond, but for those that a hunt under way will reach.
    pub due: AtomicI64,
    /// No hunt starts before this Unix millisecond.
    pub rests_until: AtomicI64,
    /// The next shard and the entries read so far, during a hunt.
    pub progress: Mutex<Option<(usize, i64)>>,
}

impl StaleSearch {
    /// Notes that an entry is stale after `unix_ms`.
    #[inline]
    pub fn expect(&self, unix_ms: i64) {
        if unix_ms < self.due.load(Relaxed) {
            self.due.fetch_min(unix_ms, Relaxed);
        }
    }
}
