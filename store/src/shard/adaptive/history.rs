//! The heat of keys that were lately evicted, in four bytes each.
//!
//! A key that returns goes on with its count. Its return also shows what keeping it would have brought, so the
//! forecast learns about the keys that it gives up too. Threads may overwrite each other's records: all is a hint.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::base::KeyHash;
use crate::entry::Heat;
use crate::entry::heat::{MAX_AGE, USE};

const WAYS: usize = 4;
const VACANT: u32 = 0;

/// Each record has a part of its key's hash above the bits of [`USE`].
type Set = [AtomicU32; WAYS];

pub(super) struct History(Box<[Set]>);

fn fingerprint(hash: KeyHash) -> u32 {
    (hash.bits() as u32) << USE.count_ones() | 1 << 31
}

fn heat_of(record: u32) -> Heat {
    Heat(record as u16 & USE)
}

impl History {
    pub const BYTES_PER_RECORD: usize = size_of::<AtomicU32>();

    /// How many places [`History::sample`] looks at.
    pub const SAMPLE: usize = WAYS;

    pub fn new(records: usize) -> History {
        // Fresh pages come zeroed, so a large history is made without a stall.
        // SAFETY: an `AtomicU32` of zero bytes is valid.
        History(unsafe { Box::new_zeroed_slice((records / WAYS).max(1)).assume_init() })
    }

    pub fn records(&self) -> usize {
        self.0.len() * WAYS
    }

    fn set(&self, bits: u64) -> &Set {
        &self.0[(((bits >> 32) * self.0.len() as u64) >> 32) as usize]
    }

    /// Takes the place of the record with the fewest uses for its age. A class of count is a factor of √2, hence the square.
    pub fn add(&self, hash: KeyHash, heat: Heat, step: u32) {
        let worth = |record: &&AtomicU32| match record.load(Relaxed) {
            VACANT => 0,
            record => (1u32 << (16 + heat_of(record).count_class())) / (heat_of(record).age(step) + 1).pow(2),
        };
        let least = self.set(hash.bits()).iter().min_by_key(worth).expect("a set has ways");
        least.store(fingerprint(hash) | u32::from(heat.0 & USE), Relaxed);
    }

    pub fn take(&self, hash: KeyHash) -> Option<Heat> {
        self.set(hash.bits()).iter().find_map(|place| {
            let record = place.load(Relaxed);
            (record & !u32::from(USE) == fingerprint(hash)).then(|| {
                place.store(VACANT, Relaxed);
                heat_of(record)
            })
        })
    }

    /// Visits the records beside a key's, and drops those that are too old.
    pub fn sample(&self, hash: KeyHash, step: u32, mut visit: impl FnMut(Heat)) {
        for place in self.set(hash.bits()) {
            match place.load(Relaxed) {
                VACANT => {}
                record if heat_of(record).age(step) >= MAX_AGE => place.store(VACANT, Relaxed),
                record => visit(heat_of(record)),
            }
        }
    }
}
