//! The slow service behind the cache, which counts its callers.

use std::cell::{Cell, RefCell};
use std::iter::repeat_n;

use tokio::time::{Instant, sleep};

use super::scenario::{Event, LOAD};

/// How a load or a read ended.
#[derive(Clone, Copy)]
pub enum Outcome {
    /// The data's version when the load began, which serves as the value.
    Version(u64),
    Failed,
    /// The caller died, and does nothing more.
    Died,
    /// A reader gave up waiting.
    Starved,
}

pub struct Origin {
    event: Event,
    /// Goes up just before each delete.
    pub version: Cell<u64>,
    /// When each load began (1) and ended (-1).
    changes: RefCell<Vec<(Instant, i32)>>,
}

impl Origin {
    pub fn new(event: Event) -> Origin {
        Origin { event, version: Cell::new(0), changes: RefCell::default() }
    }

    pub async fn load(&self) -> Outcome {
        self.load_many(1).await
    }

    /// Each key counts as a call.
    pub async fn load_many(&self, keys: usize) -> Outcome {
        let (version, is_first) = (self.version.get(), self.changes.borrow().is_empty());
        self.changes.borrow_mut().extend(repeat_n((Instant::now(), 1), keys));
        sleep(LOAD).await;
        self.changes.borrow_mut().extend(repeat_n((Instant::now(), -1), keys));
        match self.event {
            Event::DeadHolder if is_first => Outcome::Died,
            // The first load is the one that warms the cache.
            Event::FailingOrigin if !is_first => Outcome::Failed,
            _ => Outcome::Version(version),
        }
    }

    /// The loads since `start`, at which the origin was idle.
    pub fn history(&self, start: Instant) -> History {
        let changes = self.changes.borrow();
        let since = changes.iter().filter(|(at, _)| *at >= start);
        History::new(since.map(|&(at, change)| ((at - start).as_secs_f64(), change)))
    }
}

/// The origin's load over one run.
#[derive(Default)]
pub struct History {
    pub calls: usize,
    /// Seconds into the run, and the loads in progress from then on.
    pub levels: Vec<(f64, usize)>,
}

impl History {
    pub fn new(changes: impl IntoIterator<Item = (f64, i32)>) -> History {
        let (mut history, mut level) = (History::default(), 0);
        for (at, change) in changes {
            level += change;
            history.calls += usize::from(change > 0);
            history.levels.push((at, level as usize));
        }
        history
    }

    pub fn peak(&self) -> usize {
        self.levels.iter().map(|&(_, level)| level).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::History;

    #[test]
    fn the_peak_counts_only_loads_that_overlap() {
        let history = History::new([(0.0, 1), (0.1, 1), (0.2, -1), (0.2, 1), (0.3, -1), (0.4, -1)]);
        assert_eq!((history.calls, history.peak()), (3, 2));
    }
}
