//! `WAIT` and `write-acks`, as a connection goes through them.
//!
//! ```text
//! its pipeline runs, and each write's reply is noted -> one wait for them all -> the replies go, or errors for them
//! ```

use super::Awaited;
use crate::exec::stats::Stat;
use crate::exec::{Context, Error};
use crate::replication::primary::acks::Need;
use crate::shared::replication_flags::ReplicationFlags;

const UNCONFIRMED: &str =
    "NOREPLICAS Too few replicas confirmed this write in time. It was made here, but a failover may undo it.";

/// Notes that the output from `start` on is the reply to a write.
#[inline]
pub fn hold_reply(cx: &mut Context<'_>, start: usize) {
    if cx.server.flags.has(ReplicationFlags::AWAITS_REPLICAS) && start < cx.out.len() {
        cx.session.unconfirmed.push(start..cx.out.len());
    }
}

/// Starts the wait, at the end of a turn that has held replies. A command that is not admitted yet comes after it.
#[inline(never)]
pub fn await_confirmation(cx: &mut Context<'_>) {
    if !matches!(cx.session.awaited(), None | Some(Awaited::Admission)) {
        return;
    }
    let (options, mut history) = (&cx.worker.settings.replication, cx.server.replication.history.lock());
    let mut quorum = history.await_writes(Need::Confirmation(options.write_acks), &cx.worker.outbox);
    if history.add_waiter(&cx.session.client, &quorum) {
        // Under `auto`, a cluster also needs the time to strike a late replica off its map.
        let is_by_map = options.write_acks.is_none() && history.roster.is_some();
        let map_ms = if is_by_map { 2000 * cx.worker.settings.cluster.etcd_lease_seconds } else { 0 };
        quorum.last_chance_us = if options.write_acks.is_none() { options.ack_timeout_ms * 100 } else { 0 };
        let patience_us = (options.ack_timeout_ms + map_ms) * 1000 - quorum.last_chance_us;
        let deadline_us = cx.server.clock.monotonic_us() + patience_us;
        cx.session.begin_wait(Awaited::Confirmation(quorum), Some(deadline_us));
    } else {
        cx.session.unconfirmed.clear();
    }
    drop(history);
    cx.worker.outbox.flush();
}

/// Ends the wait if the replicas have answered or its time is up.
pub fn review(cx: &mut Context<'_>, is_late: bool) {
    let Some(wait) = &mut cx.session.wait else { return };
    let (Awaited::Replicas(quorum) | Awaited::Confirmation(quorum)) = &mut wait.awaited else { return };
    let mut history = cx.server.replication.history.lock();
    // A waiter leaves the list once its quorum is met, whatever becomes of the replicas afterwards.
    let (is_met, count) = (
        !history.waiters.contains_key(&cx.session.client.id) || history.is_met(quorum),
        history.count(quorum),
    );
    if !is_met && !is_late {
        return;
    }
    if !is_met && quorum.last_chance_us > 0 {
        wait.deadline_us = Some(cx.server.clock.monotonic_us() + std::mem::take(&mut quorum.last_chance_us));
        return;
    }
    history.waiters.remove(&cx.session.client.id);
    let is_met = is_met || history.go_on_without_laggards(quorum, &cx.worker.outbox);
    drop(history);
    match cx.session.end_wait() {
        Some(Awaited::Replicas(_)) => cx.out.count(count),
        _ if is_met => cx.session.unconfirmed.clear(),
        _ => refuse_held_replies(cx),
    }
}

/// Ends a `WAIT` with `error`, or else as a time-out.
pub fn end_wait(cx: &mut Context<'_>, error: Option<&Error>) {
    if matches!(cx.session.awaited(), Some(Awaited::Replicas(_))) {
        let mark = cx.out.mark();
        review(cx, true);
        if let Some(error) = error {
            cx.out.truncate(mark);
            cx.reply_error(error);
        }
    }
}

/// Puts an error in the place of each write's reply.
fn refuse_held_replies(cx: &mut Context<'_>) {
    let (held, mut from) = (cx.out.to_vec(), 0);
    cx.out.consume(held.len());
    for reply in std::mem::take(&mut cx.session.unconfirmed) {
        cx.out.raw(&held[std::mem::replace(&mut from, reply.end)..reply.start]);
        cx.reply_error(&UNCONFIRMED.into());
        cx.worker.count(Stat::UnconfirmedWrites, 1);
    }
    cx.out.raw(&held[from..]);
}
