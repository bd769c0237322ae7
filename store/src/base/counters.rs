//! Statistics that each thread counts for itself, and that are summed when someone asks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

/// The upper bounds of the duration histograms' buckets. One more bucket takes the rest.
pub const DURATION_BOUNDS_MS: [u64; 12] = [1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000];
const HISTOGRAM_BUCKETS: usize = DURATION_BOUNDS_MS.len() + 1;

/// What the store counts. The number is the index in [`Tallies::totals`].
#[derive(Clone, Copy, Debug)]
#[repr(usize)]
pub enum Counter {
    KeyspaceHits,
    KeyspaceMisses,
    ExpiredKeys,
    EvictedKeys,
    /// Writes, deletes and changes of expiry.
    Changes,
    FreshHits,
    StaleHits,
    Misses,
    RefreshesOnMiss,
    RefreshesOnStale,
    RefreshesEarly,
    /// Reads that called for a load and did not get the lease.
    ContendedReads,
    Lapses,
    Fills,
    RefusedFills,
    Failures,
    Bypasses,
    /// Loads under a lease that ended in a write, the loads that those saved, and the time of the latter.
    LeasedLoads,
    LoadsSaved,
    SavedMicros,
    WaitMicros,
    LoadMicros,
    /// Fields of hashes.
    ExpiredFields,
    /// Entries that compaction has moved, and has looked at and left.
    Compacted,
    NotCompacted,
    /// A key gets its first watcher, and loses its last.
    WatchesBegun,
    WatchesEnded,
    /// The first bucket of the histogram of waits.
    Waits,
    /// The first bucket of the histogram of load times.
    Loads = Counter::Waits as usize + HISTOGRAM_BUCKETS,
}

impl Counter {
    pub(crate) const COUNT: usize = Counter::Loads as usize + HISTOGRAM_BUCKETS;

    /// The buckets of the histogram that starts at this counter.
    pub fn histogram(self, totals: &[u64]) -> &[u64] {
        &totals[self as usize..][..HISTOGRAM_BUCKETS]
    }

    /// The index of the bucket for `micros`, in the histogram that starts at this counter.
    pub(crate) fn bucket(self, micros: u64) -> usize {
        self as usize + DURATION_BOUNDS_MS.partition_point(|bound| bound * 1000 < micros)
    }
}

/// One thread's counters.
pub struct Tally(Arc<[AtomicU64]>);

impl Tally {
    /// Having one writer, this needs no atomic addition.
    #[inline(always)]
    pub fn add(&mut self, index: usize, amount: u64) {
        self.0[index].store(self.0[index].load(Relaxed).wrapping_add(amount), Relaxed);
    }
}

/// A set of counters, with a [`Tally`] for each thread.
pub struct Tallies {
    threads: Mutex<Vec<Arc<[AtomicU64]>>>,
    /// The sums at the last reset.
    baseline: Mutex<Vec<u64>>,
}

impl Tallies {
    pub fn new(counters: usize) -> Tallies {
        Tallies { threads: Mutex::default(), baseline: Mutex::new(vec![0; counters]) }
    }

    /// Counters for one more thread, or those that an ended one left.
    pub fn tally(&self) -> Tally {
        let counters = self.baseline.lock().len();
        let mut threads = self.threads.lock();
        let vacant = threads.iter().position(|tally| Arc::strong_count(tally) == 1).unwrap_or_else(|| {
            // The padding keeps two threads' counters off one cache line.
            threads.push((0..counters + 16).map(|_| AtomicU64::new(0)).collect());
            threads.len() - 1
        });
        Tally(threads[vacant].clone())
    }

    /// One counter's sum since the start, whatever the resets.
    pub fn lifetime(&self, index: usize) -> u64 {
        self.threads.lock().iter().fold(0, |sum, tally| sum.wrapping_add(tally[index].load(Relaxed)))
    }

    /// Each counter's sum since the last reset.
    pub fn totals(&self) -> Vec<u64> {
        let baseline = self.baseline.lock();
        baseline.iter().enumerate().map(|(index, base)| self.lifetime(index).wrapping_sub(*base)).collect()
    }

    /// Gives the totals and starts them again, missing nothing in between.
    pub fn reset(&self) -> Vec<u64> {
        let mut baseline = self.baseline.lock();
        let threads = self.threads.lock();
        let since = |(index, base): (usize, &mut u64)| {
            let sum = threads.iter().fold(0u64, |sum, tally| sum.wrapping_add(tally[index].load(Relaxed)));
            sum.wrapping_sub(std::mem::replace(base, sum))
        };
        baseline.iter_mut().enumerate().map(since).collect()
    }
}
