//! `CLIENT PAUSE`: for a while, writes or all commands stay in their connections' input.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::exec::wait::Pause;
use crate::exec::{Context, Flags, Spec};

/// It changes only under the whole keyspace, so that no write is under way once it has begun.
#[derive(Default)]
pub struct Gate {
    /// On the monotonic clock.
    until_us: AtomicU64,
    covers_reads: AtomicBool,
}

impl Gate {
    /// Of two that overlap, the later end and the wider scope hold.
    pub fn extend(&self, now_us: u64, length_ms: u64, covers_reads: bool) {
        self.covers_reads.store(covers_reads || self.is_on(now_us) && self.covers_reads(), Relaxed);
        self.until_us.fetch_max(now_us.saturating_add(length_ms.saturating_mul(1000)), Relaxed);
    }

    pub fn end(&self) {
        self.until_us.store(0, Relaxed);
    }

    #[inline]
    pub fn is_on(&self, now_us: u64) -> bool {
        now_us < self.until_us()
    }

    #[inline]
    pub fn until_us(&self) -> u64 {
        self.until_us.load(Relaxed)
    }

    pub fn covers_reads(&self) -> bool {
        self.covers_reads.load(Relaxed)
    }
}

/// Whether a command can change keys or send messages.
pub fn may_write(spec: &Spec) -> bool {
    spec.flags.contains(Flags::WRITE)
        || matches!(spec.name, "eval" | "evalsha" | "publish" | "spublish" | "pfcount")
}

/// Pauses the connection and says so, if a suspension that is on covers this command.
#[cold]
pub fn postpone(cx: &mut Context<'_>, spec: &Spec) -> bool {
    let mut queued = cx.session.transaction.iter().flat_map(|transaction| &transaction.queued);
    let is_covered = cx.server.suspension.covers_reads()
        || may_write(spec)
        || spec.name == "exec" && queued.any(|request| may_write(cx.server.commands.get(request.command)));
    let is_covered = is_covered && cx.session.feed.is_none();
    if is_covered {
        cx.session.has_written = false;
        (cx.session.pause, cx.session.deadline_us) =
            (Some(Pause::Postponed), Some(cx.server.suspension.until_us()));
    }
    is_covered
}
