//! The default eviction policy: of a sample, the key goes that is expected to save the least for its memory.
//!
//! ```text
//! a use ------> the key's heat ---> hits per cell --+
//! a sample ---> keys per cell ----------------------+--> forecast --+--> worth
//! an eviction -> history -> the key's return -------+   load time --+
//!                                                            size --+
//! ```
//!
//! Its clock follows the cache's own pace: it moves as memory first fills, and then with each eviction.

mod forecast;
mod heat;
mod history;
mod uses;
mod victims;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::*};

use parking_lot::Mutex;

use forecast::{Evidence, Forecast};
use heat::CELLS;
pub(crate) use heat::Heat;
use history::History;

use crate::counters::{Tallies, Tally};
use crate::store::Store;

/// What threads decide by. It exists from the first eviction until there is ample room again.
struct Knowledge {
    forecast: Forecast,
    history: Arc<History>,
}

#[derive(Default)]
struct Learner {
    evidence: Evidence,
    knowledge: Option<Arc<Knowledge>>,
    /// The step of the last lesson.
    step: u32,
}

impl Learner {
    fn history_bytes(&self) -> usize {
        self.knowledge.as_ref().map_or(0, |knowledge| knowledge.history.records() * History::BYTES_PER_RECORD)
    }
}

impl Store {
    /// The part of [`Store::used_memory`] in which the adaptive policy remembers evicted keys.
    pub fn eviction_history_bytes(&self) -> u64 {
        self.adaptive.0.learner.lock().history_bytes() as u64
    }
}

/// The store's part.
pub(crate) struct SharedPolicy {
    step: AtomicU32,
    /// The steps that filling memory has taken.
    fill_steps: AtomicU32,
    /// Changes with the learner's knowledge.
    version: AtomicU32,
    /// Hits per cell since the last lesson, then stays per cell.
    tallies: Tallies,
    learner: Mutex<Learner>,
}

impl Default for SharedPolicy {
    fn default() -> SharedPolicy {
        let [step, fill_steps, version] = [0; 3].map(AtomicU32::new);
        SharedPolicy {
            step,
            fill_steps,
            version,
            tallies: Tallies::new(2 * CELLS),
            learner: Mutex::default(),
        }
    }
}

/// A thread's part.
pub(crate) struct LocalPolicy {
    step: u32,
    /// The share of the next step that this thread's evictions have made.
    progress: f32,
    /// Used memory from which filling takes another step.
    next_fill_bytes: i64,
    version: u32,
    knowledge: Option<Arc<Knowledge>>,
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
            version: 0,
            knowledge: None,
            tally: shared.tallies.tally(),
            evictions_since_lesson: 0,
            sampled: Vec::new(),
            keys_now: 0.0,
            keys: 0.0,
            usual_log_load_time: None,
        }
    }

    /// Takes up what other threads have done.
    #[inline]
    pub fn refresh(&mut self, shared: &SharedPolicy) {
        self.step = shared.step.load(Relaxed);
        let version = shared.version.load(Acquire);
        if version != self.version {
            self.knowledge = shared.learner.lock().knowledge.clone();
            (self.version, self.next_fill_bytes) = (version, 0);
        }
    }
}
