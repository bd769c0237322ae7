//! Pauses: for a while, writes or all commands stay in their connections' input.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::keyspace_lock::Permit;

/// Each has a slot of its own, so that one pause can neither end nor widen another.
#[derive(Clone, Copy)]
pub enum Reason {
    ClientPause,
    Failover,
    Stop,
    TakeOver,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    #[default]
    Writes,
    All,
}

#[derive(Clone, Copy, Default)]
struct Slot {
    scope: Scope,
    /// On the monotonic clock.
    until_us: u64,
}

#[derive(Default)]
pub struct Gate {
    slots: Mutex<[Slot; Reason::TakeOver as usize + 1]>,
    /// The latest of the slots' ends, so that an open gate costs a command one load.
    until_us: AtomicU64,
}

impl Gate {
    /// The permit shows that no write is under way. Of two pauses for one reason, the later end and the wider scope hold.
    pub fn close(&self, reason: Reason, scope: Scope, now_us: u64, length_ms: u64, _: &Permit) {
        self.change(reason, |slot| Slot {
            scope: if now_us < slot.until_us { slot.scope.max(scope) } else { scope },
            until_us: slot.until_us.max(now_us.saturating_add(length_ms.saturating_mul(1000))),
        });
    }

    pub(super) fn open(&self, reason: Reason) {
        self.change(reason, |_| Slot::default());
    }

    fn change(&self, reason: Reason, change: impl FnOnce(Slot) -> Slot) {
        let mut slots = self.slots.lock();
        slots[reason as usize] = change(slots[reason as usize]);
        self.until_us.store(slots.iter().fold(0, |latest, slot| slot.until_us.max(latest)), Relaxed);
    }

    #[inline]
    pub fn is_closed(&self, now_us: u64) -> bool {
        now_us < self.until_us.load(Relaxed)
    }

    pub fn is_closed_for(&self, reason: Reason) -> bool {
        self.slots.lock()[reason as usize].until_us > 0
    }

    /// The end of the pauses that cover at least `scope`, if any is on.
    pub fn closed_until(&self, scope: Scope, now_us: u64) -> Option<u64> {
        let slots = *self.slots.lock();
        slots
            .iter()
            .filter(|slot| slot.scope >= scope && now_us < slot.until_us)
            .map(|slot| slot.until_us)
            .max()
    }
}
