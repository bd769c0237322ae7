//! Which keys have lately lost their value. Such a key is cached as a rule, so a slow load of it is waited for.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::MEMORY_US;
use crate::base::{KeyHash, Now};

/// A hot key is read again long before this many others have gone.
const PLACES: usize = 16 * 1024;

/// Each place has 16 bits of a hash, and 16 of the second at which its key went.
pub(crate) struct Departures(Box<[AtomicU32]>);

impl Default for Departures {
    fn default() -> Departures {
        Departures((0..PLACES).map(|_| AtomicU32::new(0)).collect())
    }
}

impl Departures {
    fn place(&self, hash: KeyHash, now: Now) -> (&AtomicU32, u32) {
        let second = (now.monotonic_us / 1_000_000) as u16;
        (&self.0[hash.bits() as usize % PLACES], ((hash.bits() >> 48) as u32 | 1) << 16 | u32::from(second))
    }

    pub fn note(&self, hash: KeyHash, now: Now) {
        let (place, stamp) = self.place(hash, now);
        place.store(stamp, Relaxed);
    }

    pub fn has(&self, hash: KeyHash, now: Now) -> bool {
        let (place, stamp) = self.place(hash, now);
        let noted = place.load(Relaxed);
        noted >> 16 == stamp >> 16 && u64::from(stamp.wrapping_sub(noted) as u16) <= MEMORY_US / 1_000_000
    }
}
