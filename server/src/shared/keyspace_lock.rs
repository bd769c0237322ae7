//! The lock on the whole keyspace.
//!
//! It has a share for each worker, who holds it while it runs commands: one uncontended lock per batch.
//! Scripts, flushes and their like take every share. Whoever waits for one gives up once a script has been
//! declared busy, and answers `BUSY` instead.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use herdless_store::{WholeKeyspace, assert_no_shard_held};
use parking_lot::{ArcMutexGuard, Mutex, RawMutex};
use smallvec::SmallVec;

const BUSY_CHECK: Duration = Duration::from_millis(5);

/// Keeps each lock on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
pub struct Padding;

type Share = Arc<Mutex<Padding>>;
type Held = ArcMutexGuard<RawMutex, Padding>;

pub struct KeyspaceLock {
    shares: Box<[Share]>,
    /// Held with all shares. Workers queue here first, so that they cannot starve a taker.
    turnstile: Share,
    busy: AtomicBool,
    closed: AtomicBool,
}

/// The right to run commands.
pub enum Permit {
    Shared { _share: Held },
    Exclusive { _all: SmallVec<[Held; 4]>, _claim: WholeKeyspace },
}

impl KeyspaceLock {
    pub fn new(workers: usize) -> KeyspaceLock {
        let shares = (0..workers).map(|_| Share::default()).collect();
        KeyspaceLock { shares, turnstile: Share::default(), busy: false.into(), closed: false.into() }
    }

    /// Whether a script has run for too long and still holds the keyspace.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.busy.load(Relaxed)
    }

    pub fn set_busy(&self, busy: bool) {
        self.busy.store(busy, Relaxed);
    }

    /// Whether the server has stopped, so that there are no more permits.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    pub fn close(&self) {
        self.closed.store(true, Relaxed);
    }

    #[inline]
    fn take(&self, share: &Share) -> Option<Held> {
        let mut held = share.try_lock_arc();
        while held.is_none() && !self.is_busy() && !self.is_closed() {
            held = share.try_lock_arc_for(BUSY_CHECK);
        }
        held.filter(|_| !self.is_closed())
    }

    /// A permit beside other workers, unless a script is busy.
    #[inline]
    pub fn enter(&self, worker: usize) -> Option<Permit> {
        assert_no_shard_held();
        if self.turnstile.is_locked() {
            drop(self.take(&self.turnstile)?);
        }
        Some(Permit::Shared { _share: self.take(&self.shares[worker])? })
    }

    /// The only permit, unless a script is busy. The caller must hold no permit and no shard.
    pub fn enter_alone(&self) -> Option<Permit> {
        assert_no_shard_held();
        let shares = [&self.turnstile].into_iter().chain(&self.shares);
        let all = shares.map(|share| self.take(share)).collect::<Option<_>>()?;
        Some(Permit::Exclusive { _all: all, _claim: WholeKeyspace::claim() })
    }

    /// Tries `enter` until a busy script is over. `None` once the server has stopped.
    pub fn outwait(&self, enter: impl Fn(&KeyspaceLock) -> Option<Permit>) -> Option<Permit> {
        while !self.is_closed() {
            match enter(self) {
                None => std::thread::sleep(BUSY_CHECK),
                permit => return permit,
            }
        }
        None
    }
}
