//! Why a connection runs no commands for now. It waits for one thing at a time, and each turn looks at that again.

pub mod blocking;
pub mod fill;
pub mod lease;
pub mod plain_reads;
pub mod replicas;
pub mod spreading;

use self::fill::FillWait;
use self::lease::LoadWait;
use self::spreading::Spreading;
use super::{Context, Error, routing};
use crate::replication::primary::acks::Quorum;

pub struct Wait {
    pub awaited: Awaited,
    /// When it ends by itself, on the monotonic clock.
    pub deadline_us: Option<u64>,
    /// A busy script was in the way of its review, which is due as soon as that script is over.
    pub is_put_off: bool,
}

pub enum Awaited {
    /// The gate to open, or a slot to change hands. The command is still in the input.
    Admission,
    /// Another's load, in `LEASE`. The next command ends this wait.
    Load(LoadWait),
    /// The same for a plain read, which is still in the input.
    Fill(Box<FillWait>),
    /// A write to the keys of `BLPOP` or its like.
    Keys,
    /// The replicas of `WAIT`.
    Replicas(Quorum),
    /// Those of `write-acks`, for the replies that are held back.
    Confirmation(Quorum),
    /// The other nodes' word on an `XTAG` or `XRULE`.
    Nodes(Spreading),
    /// The end of its `SHUTDOWN`, which is answered only if it fails.
    Stop,
}

/// Ends the connection's wait if it is over, or has its answer mailed.
pub fn review(cx: &mut Context<'_>) {
    if let Some(Wait { awaited: Awaited::Fill(fill), .. }) = &mut cx.session.wait {
        fill.is_interrupted |= cx.more_input;
    }
    let Some(wait) = &cx.session.wait else { return };
    let is_late = wait.deadline_us.is_some_and(|deadline_us| deadline_us <= cx.server.clock.monotonic_us());
    match &wait.awaited {
        Awaited::Admission => cx.session.wait = None,
        Awaited::Load(load) if is_late || cx.more_input || is_futile(cx, &load.key) => {
            with_share(cx, lease::stop_waiting)
        }
        Awaited::Fill(fill)
            if is_late || fill.is_interrupted || cx.session.has_ended || is_futile(cx, &fill.key) =>
        {
            with_share(cx, fill::stop_waiting)
        }
        Awaited::Keys => with_share(cx, |cx| blocking::review(cx, is_late)),
        Awaited::Replicas(_) | Awaited::Confirmation(_) => replicas::review(cx, is_late),
        Awaited::Load(_) | Awaited::Fill(_) | Awaited::Nodes(_) | Awaited::Stop => {}
    }
}

/// Whether this node has lost the key's slot, or its role, so that no load will come.
fn is_futile(cx: &Context<'_>, key: &[u8]) -> bool {
    routing::route_again(cx, key).is_err() || cx.server.store.is_replica()
}

/// Whatever touches keys needs a share of the keyspace, and so cannot run in the middle of a script.
fn with_share(cx: &mut Context<'_>, work: impl FnOnce(&mut Context<'_>)) {
    let has_entered = cx.worker.enter(cx.keyspace);
    cx.session.wait.iter_mut().for_each(|wait| wait.is_put_off = !has_entered);
    if has_entered {
        cx.heed_gate();
        work(cx);
    }
}

/// Ends the wait of a connection that has closed. The worker has entered the keyspace.
pub fn abandon(cx: &mut Context<'_>) {
    match cx.session.awaited() {
        Some(Awaited::Load(_)) => lease::abandon_wait(cx),
        Some(Awaited::Keys) => blocking::interrupt_own(cx, None),
        Some(Awaited::Replicas(_) | Awaited::Confirmation(_)) => {
            _ = cx.server.replication.history.lock().waiters.remove(&cx.session.client.id)
        }
        Some(Awaited::Fill(_) | Awaited::Admission | Awaited::Nodes(_) | Awaited::Stop) | None => {}
    }
    if cx.session.held_read.is_some() {
        fill::abandon(cx);
    }
}

/// As in Redis, whoever blocks on a server that turns to another primary is told so, and closed.
/// A cluster's client is redirected instead, by the review that follows.
pub fn end_for_new_primary(cx: &mut Context<'_>) {
    let error = Error::new(
        "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
    );
    match cx.session.awaited() {
        Some(Awaited::Keys) if cx.server.cluster.get().is_none() => {
            with_share(cx, |cx| blocking::interrupt_own(cx, Some(&error)))
        }
        Some(Awaited::Replicas(_)) => replicas::end_wait(cx, Some(&error)),
        _ => return,
    }
    cx.session.closing = true;
}
