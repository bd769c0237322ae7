//! What replication means for a command: whether it may run here, and whether its reply must wait.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::exec::{Context, Error, Flags, Origin, Outcome, Spec};

bitflags::bitflags! {
    /// Empty on a server that stands alone, so that one load spares its commands all the checks.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct ReplicationFlags: u8 {
        const REPLICA = 1;
        const LOADING = 1 << 1;
        /// A replica without a link, which is not to serve what it has.
        const CUT_OFF = 1 << 2;
        const TOO_FEW_REPLICAS = 1 << 3;
        const AWAITS_REPLICAS = 1 << 4;
        /// New connections are left to another process.
        const HANDING_OVER = 1 << 5;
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

/// Checks a command that is about to run or to be queued. The thread holds its permit.
#[inline(always)]
pub fn check(cx: &mut Context<'_>, spec: &Spec) -> Outcome {
    let standing = cx.server.flags.get();
    if standing.is_empty() { Ok(()) } else { check_against(cx, standing, spec) }
}

#[inline(never)]
fn check_against(cx: &mut Context<'_>, standing: ReplicationFlags, spec: &Spec) -> Outcome {
    if cx.origin == Origin::Client {
        cx.session.reply_start = cx.out.len();
    }
    if cx.session.is_primary {
        return Ok(());
    }
    // A cluster's replica passes an `XTAG` on to the primaries.
    if spec.flags.contains(Flags::WRITES_ANY_KEY)
        && standing.contains(ReplicationFlags::REPLICA)
        && cx.server.router.get().is_some()
    {
        return Ok(());
    }
    if spec.flags.contains(Flags::WRITE) {
        check_is_primary(cx)?;
    }
    if standing.contains(ReplicationFlags::LOADING)
        && !spec.flags.intersects(Flags::LOADING | Flags::WHILE_SYNCING)
    {
        return Err(Error::LOADING);
    }
    if standing.contains(ReplicationFlags::CUT_OFF) && !spec.flags.contains(Flags::STALE) {
        return Err("MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.".into());
    }
    if spec.flags & (Flags::WRITE | Flags::LEASE_TRAFFIC) == Flags::WRITE { note_write(cx) } else { Ok(()) }
}

pub fn check_is_primary(cx: &Context<'_>) -> Outcome {
    if cx.server.flags.has(ReplicationFlags::REPLICA) { Err(Error::READ_ONLY) } else { Ok(()) }
}

/// For a write whose loss would cost more than a load.
#[inline]
pub fn note_write(cx: &mut Context<'_>) -> Outcome {
    let standing = cx.server.flags.get();
    if standing.contains(ReplicationFlags::TOO_FEW_REPLICAS) {
        return Err("NOREPLICAS Not enough good replicas to write.".into());
    }
    cx.session.has_written |=
        standing.contains(ReplicationFlags::AWAITS_REPLICAS) && cx.session.transaction.is_none();
    Ok(())
}
