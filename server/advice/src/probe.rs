//! Feeding one watcher from many threads, at a bounded cost.
//!
//! Each event that reaches the watcher puts its thread in debt, which time pays off. A thread that is deep in
//! debt first stops taking up new keys, then keys that are missed again, and at last mutes the keys that keep
//! it busy. So a quiet server sees everything, and a busy one a sample that favours stampedes.

use std::sync::Arc;

use herdless_store::Store;
use parking_lot::Mutex;

use crate::followed::Strain;
use crate::marks::{Mark, Marks};
use crate::{Act, Event, LeaseNews, Watcher};

/// The debt for an event, and for one that takes up a key: 10,000 or 1,000 of them a second.
const EVENT_US: u64 = 100;
const NEW_KEY_US: u64 = 1000;
/// Leases have a debt of their own, so that they cannot crowd out what `auto-protect` learns from.
const LEASE_US: u64 = 500;
/// The debts at which a thread gives up each of the three.
const NEW_KEYS_LIMIT_US: u64 = 6_000_000;
const REPEATS_LIMIT_US: u64 = 7_000_000;
const LIMIT_US: u64 = 8_000_000;
/// More threads than this share their rates, so that the watcher's lock stays idle.
const THREADS_AT_FULL_RATE: usize = 4;
/// How many skipped misses a thread remembers, and all threads together.
const RECENT_MISSES: usize = 4096;
const ALL_RECENT_MISSES: usize = 128 * 1024;

/// A watcher whose lessons are a store's learned rules.
pub struct SharedWatcher {
    watcher: Mutex<Watcher>,
    store: Arc<Store>,
}

impl SharedWatcher {
    pub fn new(store: Arc<Store>) -> SharedWatcher {
        SharedWatcher { watcher: Mutex::default(), store }
    }

    /// Runs `work`, and brings the rules up to date.
    pub fn with<T>(&self, work: impl FnOnce(&mut Watcher) -> T) -> T {
        let mut watcher = self.watcher.lock();
        let (version, result) = (watcher.lessons.version, work(&mut watcher));
        if watcher.lessons.version != version {
            self.store.set_learned(watcher.lessons.rules(&self.store.config().learned));
        }
        result
    }
}

/// One thread's way to a [`SharedWatcher`].
pub struct Probe {
    shared: Arc<SharedWatcher>,
    marks: Arc<Marks>,
    /// When the debt will be down to [`NEW_KEYS_LIMIT_US`].
    new_keys_from_us: u64,
    /// When it will be paid.
    paid_us: u64,
    leases_paid_us: u64,
    /// Stretches debts and their limits alike.
    scale: u64,
    /// Parts of the hashes of skipped misses. Its length is a power of two.
    recent: Box<[u16]>,
}

impl Probe {
    /// For one of `threads`.
    pub fn new(shared: Arc<SharedWatcher>, threads: usize) -> Probe {
        let marks = shared.with(|watcher| watcher.marks.clone());
        Probe {
            marks,
            shared,
            new_keys_from_us: 0,
            paid_us: 0,
            leases_paid_us: 0,
            scale: threads.div_ceil(THREADS_AT_FULL_RATE).max(1) as u64,
            recent: vec![0; (ALL_RECENT_MISSES / threads.next_power_of_two()).clamp(1, RECENT_MISSES)].into(),
        }
    }

    /// Whether to [`tell`](Probe::tell) of an event. It takes no lock, and writes nothing that is shared.
    #[inline(always)]
    pub fn wants(&mut self, act: Act, hash: u64, now_us: u64) -> bool {
        match (self.marks.get(hash), act) {
            (Mark::Absent, Act::Miss(_)) => now_us >= self.new_keys_from_us || self.is_repeat(hash, now_us),
            (Mark::Absent, _) => act.opens() && now_us >= self.new_keys_from_us,
            (Mark::Muted, Act::Miss(_)) | (Mark::Ignored, _) => false,
            _ => true,
        }
    }

    #[inline(always)]
    fn is_repeat(&mut self, hash: u64, now_us: u64) -> bool {
        let (index, part) = (hash as usize & (self.recent.len() - 1), (hash >> 48) as u16);
        std::mem::replace(&mut self.recent[index], part) == part && !self.owes(REPEATS_LIMIT_US, now_us)
    }

    fn owes(&self, debt_us: u64, now_us: u64) -> bool {
        self.paid_us > now_us + debt_us * self.scale
    }

    /// Passes the news on if it can afford to. Herds are the last to be left out.
    pub fn tell_lease(&mut self, key: &[u8], news: LeaseNews, now_us: u64) {
        let limit_us = match news {
            LeaseNews::Granted => NEW_KEYS_LIMIT_US,
            LeaseNews::Filled { saved: 0, .. } => REPEATS_LIMIT_US,
            LeaseNews::Filled { .. } | LeaseNews::Written { .. } => LIMIT_US,
        };
        if self.leases_paid_us <= now_us + limit_us * self.scale {
            self.leases_paid_us = self.leases_paid_us.max(now_us) + LEASE_US * self.scale;
            self.shared.with(|watcher| watcher.note_lease(key, news, now_us));
        }
    }

    #[cold]
    pub fn tell(&mut self, event: Event<'_>) {
        let debt_us = if self.marks.get(event.hash) == Mark::Absent { NEW_KEY_US } else { EVENT_US };
        let most_us = event.now_us + (LIMIT_US + NEW_KEY_US) * self.scale;
        self.paid_us = (self.paid_us.max(event.now_us) + debt_us * self.scale).min(most_us);
        self.new_keys_from_us = self.paid_us.saturating_sub(NEW_KEYS_LIMIT_US * self.scale);
        let strain = if self.owes(LIMIT_US, event.now_us) {
            Strain::Spent
        } else if self.owes(NEW_KEYS_LIMIT_US, event.now_us) {
            Strain::Sampling
        } else {
            Strain::None
        };
        self.shared.with(|watcher| watcher.note_under(strain, event));
    }
}
