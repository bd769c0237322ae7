//! Waiting for replicas: `WAIT`, `write-acks`, and a last moment before the server stops.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::history::{History, Waiter};
use crate::config::replication::Options;
use crate::exec::wait::{Awaited, blocking};
use crate::exec::{Args, Context, Outcome, Server, args};
use crate::replication::Replication;
use crate::replication::journal::encode;
use crate::shared::client::Mail;
use crate::shared::confirmation::Demand;
use crate::shared::outbox::Outbox;

const CATCH_UP_TIME: Duration = Duration::from_secs(1);

/// All writes so far, on so many replicas.
struct Quorum {
    history: Arc<Mutex<History>>,
    era: u64,
    offset: u64,
    replicas: usize,
    is_in_wait: bool,
}

impl Demand for Quorum {
    fn count(&self) -> usize {
        let history = self.history.lock();
        if history.era == self.era { history.count_at(self.offset) } else { 0 }
    }

    fn is_met(&self) -> bool {
        let history = self.history.lock();
        self.replicas == 0
            || history.era == self.era && history.has_come(self.offset, self.replicas, self.is_in_wait)
    }
}

impl History {
    /// `WAIT` counts any replica, and `write-acks` goes by the roster.
    fn has_come(&self, offset: u64, replicas: usize, is_in_wait: bool) -> bool {
        if is_in_wait { self.count_at(offset) >= replicas } else { self.is_confirmed(offset, replicas) }
    }

    pub fn release_waiters(&mut self, outbox: &Outbox) {
        self.note_confirmations();
        let mut waiters = std::mem::take(&mut self.waiters);
        for (_, waiter) in waiters
            .extract_if(|(_, is_in_wait), waiter| self.has_come(waiter.offset, waiter.replicas, *is_in_wait))
        {
            outbox.post(&waiter.client, Mail::Acknowledged);
        }
        self.waiters = waiters;
    }

    /// Has the replicas acknowledge all writes so far at once. Unasked, they do so once a second.
    pub fn ask_for_acks(&mut self, outbox: &Outbox) {
        if self.asked_through <= self.changed_through {
            self.ask_for_all_acks(outbox);
        }
    }

    /// Likewise for the pulses since.
    pub fn ask_for_all_acks(&mut self, outbox: &Outbox) {
        if self.asked_through < self.backlog.end() && !self.readers.is_empty() {
            self.write_frame(encode::ASK_ACK);
            self.asked_through = self.backlog.end();
            self.wake_readers(outbox);
        }
    }

    /// Whether every replica that has finished its sync has all writes.
    pub fn is_acknowledged(&self) -> bool {
        self.replicas().filter_map(|replica| replica.acked).all(|acked| acked >= self.changed_through)
    }
}

/// Unless it is met already, or the caller will not wait, mail says when it is.
fn demand(cx: &Context<'_>, replicas: usize, is_in_wait: bool, waits: bool) -> Quorum {
    let shared = &Replication::of(cx.server).history;
    let mut history = shared.lock();
    let (offset, client) = (history.changed_through, &cx.session.client);
    if waits && !history.has_come(offset, replicas, is_in_wait) {
        history.waiters.insert((client.id, is_in_wait), Waiter { client: client.clone(), offset, replicas });
        history.ask_for_acks(&cx.worker.outbox);
    }
    Quorum { history: shared.clone(), era: history.era, offset, replicas, is_in_wait }
}

pub fn ask_replicas(cx: &Context<'_>) -> (Box<dyn Demand>, u64) {
    let options = Options::of(&cx.worker.settings);
    let deadline_us = cx.server.clock.monotonic_us() + options.ack_timeout_ms * 1000;
    (Box::new(demand(cx, options.write_acks, false, true)), deadline_us)
}

pub fn wait(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    if cx.server.store.is_replica() {
        return Err("ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a replica is \
            configured to be writable (which is not the default) writes to replicas are just local and are not propagated."
            .into());
    }
    let (replicas, timeout_ms) = (args::integer(args[1])?, args::timeout_ms(args[2], cx.keyspace.unix_ms())?);
    let may_block = blocking::may_block(cx);
    let quorum = demand(cx, replicas.max(0) as usize, true, may_block);
    match quorum.count() {
        count if count >= quorum.replicas || !may_block => cx.out.count(count),
        _ => blocking::block(cx, args, 0..0, Awaited::Replicas(Box::new(quorum)), timeout_ms),
    }
    Ok(())
}

/// `REPLCONF ACK`.
pub fn acknowledge(cx: &Context<'_>, offset: u64) {
    let (now_us, mut history) = (cx.server.clock.monotonic_us(), Replication::of(cx.server).history.lock());
    let is_mine = |client: &Arc<_>| Arc::ptr_eq(client, &cx.session.client);
    let reader = history.readers.iter_mut().find(|reader| reader.client.as_ref().is_some_and(is_mine));
    // It cannot have what it has not been sent.
    let Some(reader) = reader.filter(|reader| reader.has_had(offset)) else { return };
    if reader.acked.is_none() {
        tracing::info!(replica = %reader.address, "a replica is in sync");
    }
    (reader.acked, reader.heard_us) = (reader.acked.max(Some(offset)), now_us);
    history.judge_replicas(now_us);
    history.release_waiters(&cx.worker.outbox);
}

/// Holds back writes, and gives the replicas a moment to get those that were made.
pub fn let_replicas_catch_up(server: &Server) {
    let (history, started) = (&Replication::of(server).history, Instant::now());
    if history.lock().replicas().next().is_none() || server.store.is_replica() {
        return;
    }
    let Some(permit) = server.keyspace_lock.enter_alone() else { return };
    server.suspension.extend(server.clock.monotonic_us(), 2 * CATCH_UP_TIME.as_millis() as u64, false);
    history.lock().ask_for_acks(&Outbox::new(server.inboxes.clone(), None));
    drop(permit);
    while !history.lock().is_acknowledged() && started.elapsed() < CATCH_UP_TIME {
        std::thread::sleep(Duration::from_millis(1));
    }
}
