//! `write-acks`, as a connection goes through it.
//!
//! ```text
//! its pipeline runs, and each write's reply is noted -> one wait for them all -> the replies go, or errors for them
//! ```

use herdless_protocol::Output;

use crate::exec::session::Session;
use crate::exec::stats::Stat;
use crate::exec::{Context, WorkerState};
use crate::shared::confirmation::UNCONFIRMED;

/// Notes that the output from `start` on is the reply to a write.
#[inline(never)]
pub fn hold_reply(cx: &mut Context<'_>, start: usize) {
    cx.session.has_written = false;
    if start < cx.out.len() {
        let unconfirmed = cx.session.unconfirmed.get_or_insert_default();
        unconfirmed.replies.push(start..cx.out.len());
        unconfirmed.wait = None;
    }
}

#[inline]
pub fn is_waiting(session: &Session) -> bool {
    session.unconfirmed.as_ref().is_some_and(|unconfirmed| unconfirmed.wait.is_some())
}

/// Starts the wait, at the end of a turn that has held a reply.
#[inline]
pub fn await_replicas(cx: &mut Context<'_>) {
    if let Some(mut unconfirmed) = cx.session.unconfirmed.take_if(|unconfirmed| unconfirmed.wait.is_none()) {
        let (demand, deadline_us) = (cx.server.hooks.ask_replicas)(cx);
        cx.worker.outbox.flush();
        if !demand.is_met() {
            unconfirmed.wait = Some((demand, deadline_us));
            cx.session.unconfirmed = Some(unconfirmed);
        }
    }
}

/// Ends the wait if the replicas have answered or its time is up, and says whether it did.
#[inline]
pub fn settle(worker: &mut WorkerState, session: &mut Session, out: &mut Output) -> bool {
    let Some(unconfirmed) = &session.unconfirmed else { return false };
    let Some((demand, deadline_us)) = &unconfirmed.wait else { return false };
    if !demand.is_met() {
        if worker.server.clock.monotonic_us() < *deadline_us {
            return false;
        }
        let refused = unconfirmed.refuse(out);
        worker.count(Stat::ErrorReplies, refused);
        worker.count(Stat::UnconfirmedWrites, refused);
        (0..refused).for_each(|_| worker.server.stats.count_error(UNCONFIRMED.as_bytes()));
    }
    session.unconfirmed = None;
    true
}
