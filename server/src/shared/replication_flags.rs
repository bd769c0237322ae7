//! What replication and saving mean for a command: whether it may run here, and whether its reply must wait.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

bitflags::bitflags! {
    /// Empty on a server that stands alone, so that one load spares its commands all the checks.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct ReplicationFlags: u8 {
        const REPLICA = 1;
        const LOADING = 1 << 1;
        /// A replica without a link.
        const CUT_OFF = 1 << 2;
        const TOO_FEW_REPLICAS = 1 << 3;
        const AWAITS_REPLICAS = 1 << 4;
        /// New connections are left to another process.
        const HANDING_OVER = 1 << 5;
        /// The last save has failed.
        const UNSAVED = 1 << 6;
    }
}

#[derive(Default)]
pub struct SharedFlags(AtomicU8);

impl SharedFlags {
    #[inline(always)]
    pub fn get(&self) -> ReplicationFlags {
        ReplicationFlags::from_bits_retain(self.0.load(Relaxed))
    }

    #[inline]
    pub fn has(&self, flag: ReplicationFlags) -> bool {
        self.get().contains(flag)
    }

    pub fn set(&self, flag: ReplicationFlags, holds: bool) {
        if self.has(flag) != holds {
            if holds {
                self.0.fetch_or(flag.bits(), Relaxed)
            } else {
                self.0.fetch_and(!flag.bits(), Relaxed)
            };
        }
    }
}
