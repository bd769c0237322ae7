//! The lock on the whole keyspace.
//!
//! It has a share for each worker, who holds it while it runs commands: one uncontended lock per batch.
//! Scripts, flushes and their like take every share. Whoever waits for one gives up once a script has been
//! declared busy, and answers `BUSY` instead.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_utils::CachePadded;
use herdless_store::{WholeKeyspace, assert_no_shard_held};
use parking_lot::{ArcMutexGuard, Mutex, RawMutex};
use smallvec::SmallVec;

const BUSY_CHECK: Duration = Duration::from_millis(5);

type Lock = Arc<Mutex<CachePadded<()>>>;
type Held = ArcMutexGuard<RawMutex, CachePadded<()>>;

pub struct KeyspaceLock {
    /// One for each worker, and a last one for the threads that take in or drop keys in the background.
    shares: Box<[Lock]>,
    /// Held with all shares. Workers queue here first, so that they cannot starve a taker.
    turnstile: Lock,
    busy: AtomicBool,
    closed: AtomicBool,
}

/// The right to run commands beside other threads.
pub struct Share {
    _held: Held,
}

/// The whole keyspace. A function that needs all other threads kept out takes this as an argument.
pub struct Permit {
    _all: SmallVec<[Held; 4]>,
    _claim: WholeKeyspace,
}

impl KeyspaceLock {
    pub fn new(workers: usize) -> KeyspaceLock {
        let shares = (0..=workers).map(|_| Lock::default()).collect();
        KeyspaceLock { shares, turnstile: Lock::default(), busy: false.into(), closed: false.into() }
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
    fn take(&self, share: &Lock) -> Option<Held> {
        let mut held = share.try_lock_arc();
        while held.is_none() && !self.is_busy() && !self.is_closed() {
            held = share.try_lock_arc_for(BUSY_CHECK);
        }
        held.filter(|_| !self.is_closed())
    }

    /// A share beside other workers, unless a script is busy.
    #[inline]
    pub fn enter(&self, worker: usize) -> Option<Share> {
        assert_no_shard_held();
        if self.turnstile.is_locked() {
            drop(self.take(&self.turnstile)?);
        }
        Some(Share { _held: self.take(&self.shares[worker])? })
    }

    /// The whole keyspace, unless a script is busy. The caller must hold no share and no shard.
    pub fn enter_alone(&self) -> Option<Permit> {
        assert_no_shard_held();
        let shares = [&self.turnstile].into_iter().chain(&self.shares);
        let all = shares.map(|share| self.take(share)).collect::<Option<_>>()?;
        Some(Permit { _all: all, _claim: WholeKeyspace::claim() })
    }

    /// The index of the share that is no worker's.
    pub fn spare_share(&self) -> usize {
        self.shares.len() - 1
    }

    /// Takes the spare share, once a busy script is over. `None` once the server has stopped.
    pub fn outwait_shared(&self) -> Option<Share> {
        self.outwait(|| self.enter(self.spare_share()))
    }

    /// Likewise for the whole keyspace.
    pub fn outwait_alone(&self) -> Option<Permit> {
        self.outwait(|| self.enter_alone())
    }

    fn outwait<T>(&self, enter: impl Fn() -> Option<T>) -> Option<T> {
        while !self.is_closed() {
            match enter() {
                None => std::thread::sleep(BUSY_CHECK),
                entered => return entered,
            }
        }
        None
    }
}
