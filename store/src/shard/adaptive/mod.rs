//! The default eviction policy: of a sample, the key goes that is expected to save the least for its memory.
//!
//! ```text
//! a use ------> the key's heat ---> hits per cell --+
//! a sample ---> keys per cell ----------------------+--> forecast --+--> worth
//! an eviction -> history -> the key's return -------+   load time --+
//!                                                            size --+
//! ```
//!
//! That is for fills of a miss. Any other key may be a session or a lock, whose loss is no mere miss, so it goes only
//! when LRU would pick it too.
//!
//! Its clock follows the cache's own pace: it moves as memory first fills, and then with each eviction.

mod forecast;
mod history;
mod uses;
mod victims;

use forecast::{Evidence, Forecast};
use history::History;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::*};

use arc_swap::{ArcSwap, Cache};
use parking_lot::Mutex;

use crate::base::{Tallies, Tally};
use crate::entry::heat::{CELLS, Heat};
use crate::shard::Store;

/// About how many loads may be under way, and still be known for such when their values are written.
const RECENT_MISSES: usize = 1 << 14;

/// What threads decide by. It exists from the first eviction until there is ample room again.
pub(crate) struct Model {
    forecast: Forecast,
    history: Arc<History>,
}

#[derive(Default)]
struct Learner {
    evidence: Evidence,
    /// The step of the last lesson.
    step: u32,
}

impl SharedPolicy {
    fn history(&self) -> Option<Arc<History>> {
        Option::as_ref(&self.model.load()).map(|model| model.history.clone())
    }

    fn history_bytes(&self) -> usize {
        self.history().map_or(0, |history| history.records() * History::BYTES_PER_RECORD)
    }
}

impl Store {
    /// The part of [`Store::used_memory`] in which the adaptive policy remembers evicted keys.
    pub fn eviction_history_bytes(&self) -> u64 {
        self.adaptive.history_bytes() as u64
    }
}

/// The store's part.
pub(crate) struct SharedPolicy {
    step: AtomicU32,
    /// The steps that filling memory has taken.
    fill_steps: AtomicU32,
    /// Replaced only under the lock of `learner`.
    model: Arc<ArcSwap<Option<Model>>>,
    /// Hits per cell since the last lesson, then stays per cell.
    tallies: Tallies,
    learner: Mutex<Learner>,
    recent_misses: Box<[AtomicU32; RECENT_MISSES]>,
}

impl Default for SharedPolicy {
    fn default() -> SharedPolicy {
        let (step, fill_steps, model, learner) = Default::default();
        let recent_misses = Box::new([const { AtomicU32::new(0) }; RECENT_MISSES]);
        SharedPolicy { step, fill_steps, recent_misses, model, tallies: Tallies::new(2 * CELLS), learner }
    }
}

/// A thread's part.
pub(crate) struct LocalPolicy {
    step: u32,
    /// The share of the next step that this thread's evictions have made.
    progress: f32,
    /// Used memory from which filling takes another step.
    next_fill_bytes: i64,
    model: Arc<Option<Model>>,
    latest: Cache<Arc<ArcSwap<Option<Model>>>, Arc<Option<Model>>>,
    tally: Tally,
    evictions_since_lesson: u32,
    /// The cells of the sample that is being taken from one database.
    sampled: Vec<u16>,
    /// The keys that may be evicted: as this eviction's samples have it, and as a running mean.
    keys_now: f32,
    keys: f32,
    /// The running mean of measured load times' logarithms, which stands in where none was measured.
    usual_log_load_time: Option<f32>,
}

impl LocalPolicy {
    pub fn new(shared: &SharedPolicy) -> LocalPolicy {
        LocalPolicy {
            step: shared.step.load(Relaxed),
            progress: 0.0,
            next_fill_bytes: 0,
            model: shared.model.load_full(),
            latest: Cache::new(shared.model.clone()),
            tally: shared.tallies.tally(),
            evictions_since_lesson: 0,
            sampled: Vec::new(),
            keys_now: 0.0,
            keys: 0.0,
            usual_log_load_time: None,
        }
    }

    /// Steps since the key was last used.
    pub fn age(&self, heat: Heat) -> u32 {
        heat.age(self.step)
    }

    /// Takes up what other threads have done.
    #[inline]
    pub fn refresh(&mut self, shared: &SharedPolicy) {
        self.step = shared.step.load(Relaxed);
        let latest = self.latest.load();
        if !Arc::ptr_eq(latest, &self.model) {
            (self.model, self.next_fill_bytes) = (latest.clone(), 0);
        }
    }
}
