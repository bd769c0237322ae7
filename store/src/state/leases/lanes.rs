//! The timers of open leases, in a lane for each thread.
//!
//! A lease is mostly filled by the thread that granted it, so loads of distinct keys share no lock, and only one
//! thread wakes when a lease lapses.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{KeyRef, Timer};
use crate::base::{ShardLock, lock_order};

/// More threads than this share lanes.
pub(crate) const LANES: usize = 16;

/// One database's leases in one lane. A flush takes them away in one step.
#[derive(Default)]
pub(crate) struct LeaseTimers {
    pub keys: BTreeMap<Timer, Arc<[u8]>>,
    pub bytes: u64,
}

pub(crate) struct Lane {
    databases: ShardLock<BTreeMap<usize, LeaseTimers>>,
    next_deadline_us: AtomicU64,
}

impl Default for Lane {
    fn default() -> Lane {
        Lane { databases: ShardLock::default(), next_deadline_us: AtomicU64::new(u64::MAX) }
    }
}

impl Lane {
    fn change<T>(&self, db: usize, work: impl FnOnce(&mut LeaseTimers) -> T) -> T {
        lock_order::holding_registry(|| {
            let mut databases = self.databases.lock();
            let result = work(databases.entry(db).or_default());
            if databases.len() > 1 {
                databases.retain(|_, timers| !timers.keys.is_empty());
            }
            let firsts = databases.values().filter_map(|timers| timers.keys.keys().next());
            self.next_deadline_us.store(firsts.min().map_or(u64::MAX, |timer| timer.deadline_us), Relaxed);
            result
        })
    }

    pub fn add(&self, key: KeyRef, timer: Timer, bytes: u64) {
        self.change(key.db, |timers| {
            timers.keys.insert(timer, key.key);
            timers.bytes += bytes;
        });
    }

    pub fn remove(&self, db: usize, timer: Timer, bytes: u64) {
        self.change(db, |timers| {
            timers.keys.remove(&timer);
            timers.bytes -= bytes;
        });
    }

    pub fn take_database(&self, db: usize) -> LeaseTimers {
        self.change(db, std::mem::take)
    }

    #[inline]
    pub fn next_deadline_us(&self) -> u64 {
        self.next_deadline_us.load(Relaxed)
    }

    /// The key whose lease lapses first.
    pub fn first_due(&self) -> Option<KeyRef> {
        let databases = self.databases.lock();
        let firsts = databases.iter().filter_map(|(db, timers)| Some((timers.keys.first_key_value()?, *db)));
        firsts.min_by_key(|((timer, _), _)| **timer).map(|((_, key), db)| KeyRef { db, key: key.clone() })
    }
}
