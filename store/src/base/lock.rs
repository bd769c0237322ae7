//! The lock of a shard.
//!
//! It is held for nanoseconds and almost never contended, so unlocking is a plain store: a mutex that can park
//! needs a second atomic exchange for that. Waiters spin, then yield, then nap.

use std::sync::atomic::{AtomicBool, Ordering::*};
use std::time::Duration;

use parking_lot::lock_api;
use parking_lot::lock_api::{GuardNoSend, RawMutex};

const SPINS: u32 = 100;
const YIELDS: u32 = 20;
const NAP: Duration = Duration::from_micros(20);

pub type ShardLock<T> = lock_api::Mutex<RawShardLock, T>;
pub type ShardGuard<'a, T> = lock_api::MutexGuard<'a, RawShardLock, T>;

pub struct RawShardLock(AtomicBool);

impl RawShardLock {
    #[cold]
    fn contend(&self) {
        let mut tries = 0u32;
        while self.0.load(Relaxed) || !self.try_lock() {
            match tries.checked_sub(SPINS) {
                None => std::hint::spin_loop(),
                Some(..YIELDS) => std::thread::yield_now(),
                Some(_) => std::thread::sleep(NAP),
            }
            tries = tries.saturating_add(1);
        }
    }
}

// SAFETY: only the thread whose exchange turned the flag on holds the lock, and acquire pairs with release.
unsafe impl RawMutex for RawShardLock {
    const INIT: RawShardLock = RawShardLock(AtomicBool::new(false));

    type GuardMarker = GuardNoSend;

    #[inline(always)]
    fn lock(&self) {
        if !self.try_lock() {
            self.contend();
        }
    }

    #[inline(always)]
    fn try_lock(&self) -> bool {
        !self.0.swap(true, Acquire)
    }

    #[inline(always)]
    unsafe fn unlock(&self) {
        self.0.store(false, Release);
    }
}
