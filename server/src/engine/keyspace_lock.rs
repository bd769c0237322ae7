//! Taking the whole keyspace.
//!
//! Each worker sits in its own seat while it runs commands, which costs one uncontended lock per batch.
//! Scripts, flushes and their like take every seat. Whoever waits for a seat gives up once a script has been
//! declared busy, and answers `BUSY` instead.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

const BUSY_CHECK: Duration = Duration::from_millis(5);

#[derive(Default)]
#[repr(align(128))]
struct Seat(Mutex<()>);

pub struct KeyspaceLock {
    seats: Box<[Seat]>,
    /// Held with all seats. Workers queue here first, so that they cannot starve a taker.
    turnstile: Mutex<()>,
    busy: AtomicBool,
}

/// The right to run commands.
pub enum Permit<'g> {
    Shared { _seat: MutexGuard<'g, ()> },
    Exclusive { _all: SmallVec<[MutexGuard<'g, ()>; 3]> },
}

impl KeyspaceLock {
    pub fn new(workers: usize) -> KeyspaceLock {
        let seats = (0..workers).map(|_| Seat::default()).collect();
        KeyspaceLock { seats, turnstile: Mutex::new(()), busy: AtomicBool::new(false) }
    }

    /// Whether a script has run for too long and still holds the keyspace.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.busy.load(Relaxed)
    }

    pub fn set_busy(&self, busy: bool) {
        self.busy.store(busy, Relaxed);
    }

    #[inline]
    fn take<'g>(&self, lock: &'g Mutex<()>) -> Option<MutexGuard<'g, ()>> {
        let mut guard = lock.try_lock();
        while guard.is_none() && !self.is_busy() {
            guard = lock.try_lock_for(BUSY_CHECK);
        }
        guard
    }

    /// A permit beside other workers, unless a script is busy.
    #[inline]
    pub fn enter(&self, worker: usize) -> Option<Permit<'_>> {
        if self.turnstile.is_locked() {
            drop(self.take(&self.turnstile)?);
        }
        Some(Permit::Shared { _seat: self.take(&self.seats[worker].0)? })
    }

    /// The only permit, unless a script is busy. The caller must hold no permit and no shard.
    pub fn enter_alone(&self) -> Option<Permit<'_>> {
        let locks = [&self.turnstile].into_iter().chain(self.seats.iter().map(|seat| &seat.0));
        Some(Permit::Exclusive { _all: locks.map(|lock| self.take(lock)).collect::<Option<_>>()? })
    }
}
