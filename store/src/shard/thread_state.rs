//! What one thread carries from command to command.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arc_swap::{ArcSwap, Cache};
use rand::rngs::SmallRng;

use super::{HotKeys, Store};
use crate::base::{Counter, Now, Tally};
use crate::entry::{Entry, Value};
use crate::shard::LocalPolicy;
use crate::state::{Bookkeeping, Config, FinishedLoad, KeyRef, Listener};

/// How far a thread's count of memory may run ahead of the shared one.
const MAX_UNREPORTED_BYTES: u64 = 32 * 1024;
/// An entry of this size is freed after its shard is unlocked.
const MIN_DEFERRED_BYTES: usize = 4096;
/// An entry of this size is freed by the host.
const MIN_DISCARDED_BYTES: usize = 1 << 20;

/// What the reads of one command are to see of their key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    AsItIs,
    /// Nothing, so that their client loads it anew.
    Absent,
    /// Its value, though that is stale.
    Stale,
}

pub(crate) struct ThreadState {
    pub store: Arc<Store>,
    pub config: Arc<Config>,
    latest_config: Cache<Arc<ArcSwap<Config>>, Arc<Config>>,
    pub now: Now,
    pub unix_ms: i64,
    pub eviction_clock: u32,
    /// Evicted bytes, times `HALF_LIFE`, that have not yet moved the eviction clock.
    pub eviction_remainder: u64,
    /// The running mean of how idle the idlest key of eviction's samples is.
    pub usual_idleness: f32,
    /// What a key that is used now is stamped with.
    pub usage_clock: u32,
    pub adaptive: LocalPolicy,
    /// Whether reads count as use of a key.
    pub touches: bool,
    pub rng: SmallRng,
    pub listener: Rc<dyn Listener>,
    pub tally: Tally,
    unreported_bytes: i64,
    /// Bytes added since room was last made.
    pub added_bytes: usize,
    /// Keys whose waiters may have something to hear once the command has finished.
    pub unserved: Vec<KeyRef>,
    /// Whether a place in a budget may be free, or a cap passed.
    pub leases_changed: bool,
    /// Whether that may concern the registry even if no key is queued.
    pub registry_changed: bool,
    /// Where the timers of this thread's leases are kept.
    pub lane: u8,
    pub finished_load: Option<FinishedLoad>,
    pub hot: HotKeys,
    /// Whether more keys may be tracked than the limit allows.
    pub may_overtrack: bool,
    pub garbage: Vec<Entry>,
    pub offered: Option<Arc<Vec<u8>>>,
    pub journalling: Journalling,
    pub authority: Authority,
    pub is_paused: bool,
    pub view: View,
    /// Whether this thread has invalidated a tag since its host last asked.
    pub calls_for_a_sweep: bool,
}

impl ThreadState {
    pub fn new(store: Arc<Store>, listener: Rc<dyn Listener>, rng: SmallRng) -> ThreadState {
        ThreadState {
            latest_config: Cache::new(store.config.clone()),
            config: store.config(),
            now: Now::default(),
            unix_ms: 0,
            eviction_clock: 0,
            eviction_remainder: 0,
            usual_idleness: 0.0,
            usage_clock: 0,
            adaptive: LocalPolicy::new(&store.adaptive),
            touches: true,
            rng,
            listener,
            tally: store.counters.tally(),
            unreported_bytes: 0,
            added_bytes: 0,
            unserved: Vec::new(),
            leases_changed: false,
            registry_changed: false,
            lane: 0,
            finished_load: None,
            hot: HotKeys::default(),
            may_overtrack: false,
            garbage: Vec::new(),
            offered: None,
            journalling: Journalling::default(),
            authority: Authority::Client,
            is_paused: false,
            view: View::AsItIs,
            calls_for_a_sweep: false,
            store,
        }
    }

    /// Whether plain commands see this entry, which is not overdue.
    #[inline(always)]
    pub fn shows(&self, entry: &Entry) -> bool {
        if entry.is_hidden() {
            self.view == View::Stale && !entry.is_not_found()
        } else {
            self.view != View::Absent
        }
    }

    /// See [`Keyspace::offer`](crate::Keyspace::offer).
    pub fn as_offered<'v>(&self, value: Value<'v>) -> Value<'v> {
        match (&self.offered, value) {
            (Some(buffer), Value::Bytes(bytes)) if std::ptr::eq(buffer.as_slice(), bytes) => {
                Value::Shared(buffer.clone())
            }
            (_, value) => value,
        }
    }

    #[inline]
    pub fn refresh_config(&mut self) {
        let latest = self.latest_config.load();
        if !Arc::ptr_eq(latest, &self.config) {
            self.config = latest.clone();
            self.take_fill_steps(self.store.used_memory() as i64);
        }
        self.set_usage_clock();
    }

    #[inline(always)]
    pub fn count(&mut self, counter: Counter) {
        self.tally.add(counter as usize, 1);
    }

    /// Adds a duration to a histogram and to its sum.
    pub fn observe(&mut self, histogram: Counter, sum: Counter, micros: u64) {
        self.tally.add(histogram.bucket(micros), 1);
        self.tally.add(sum as usize, micros);
    }

    /// Records that something of `before` bytes now takes `after`.
    #[inline(always)]
    pub fn resized(&mut self, before: usize, after: usize) {
        self.added_bytes += after.saturating_sub(before);
        self.unreported_bytes += after as i64 - before as i64;
        if self.unreported_bytes.unsigned_abs() > MAX_UNREPORTED_BYTES {
            self.report_memory();
        }
    }

    #[inline]
    pub fn report_memory(&mut self) {
        if self.unreported_bytes != 0 {
            let bytes = std::mem::take(&mut self.unreported_bytes);
            self.note_fill(self.store.used_memory.fetch_add(bytes, Relaxed) + bytes);
        }
    }

    #[inline(always)]
    pub fn is_over_limit(&self) -> bool {
        let used = self.store.used_memory.load(Relaxed) + self.unreported_bytes;
        let limit = self.config.max_memory as i64;
        limit != 0
            && used > limit - self.store.held_back_memory() as i64
            && (used > limit || self.is_adaptive() && !self.store.is_replica())
    }

    /// Frees an entry of `bytes` where that holds nobody up.
    #[inline]
    pub fn dispose(&mut self, entry: Entry, bytes: usize) {
        match bytes {
            ..MIN_DEFERRED_BYTES => drop(entry),
            MIN_DEFERRED_BYTES..MIN_DISCARDED_BYTES => self.garbage.push(entry),
            _ => self.listener.discard(Box::new(entry)),
        }
    }

    /// Records that bookkeeping of `before` bytes now takes `after`.
    pub fn rebook(&mut self, kind: Bookkeeping, before: u64, after: u64) {
        if before != after {
            self.store.bookkeeping[kind as usize].fetch_add(after.wrapping_sub(before), Relaxed);
            self.resized(before as usize, after as usize);
        }
    }

    /// An expiry up to this Unix millisecond is a delete.
    #[inline(always)]
    pub(crate) fn past_ms(&self) -> i64 {
        if self.authority == Authority::ForeignStream { i64::MIN } else { self.unix_ms }
    }

    /// Whether what is overdue is to be left as it is, and only not seen.
    #[inline(always)]
    pub(crate) fn only_hides(&self) -> bool {
        self.is_paused || self.store.is_replica() && self.authority == Authority::Client
    }
}

impl Store {
    /// The part of [`Store::used_memory`] that one kind of bookkeeping takes.
    pub fn bookkeeping_bytes(&self, kind: Bookkeeping) -> u64 {
        match kind {
            Bookkeeping::Leases => self.leases.issuer.bytes(),
            _ => self.bookkeeping[kind as usize].load(Relaxed),
        }
    }
}

/// One thread's part in the journal.
#[derive(Default)]
pub(crate) struct Journalling {
    /// Whether the listener has heard anything since the last seal.
    pub is_open: bool,
    /// The thread has the whole keyspace, so unlocking shards ends no command.
    pub is_alone: bool,
    /// Whether the changes being made are edits.
    pub is_editing: bool,
    pub owes_command: bool,
}

/// On whose behalf a thread works.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Authority {
    Client,
    /// A primary's journal. Overdue entries are seen.
    Journal,
    /// Redis's stream of commands. An expiry that has passed is stored, too, since Redis deletes by itself.
    ForeignStream,
}
