//! Waiting for replicas. `WAIT`, `write-acks`, a stop, a take-over and a move all await a [`Quorum`].

use std::sync::Arc;
use std::time::{Duration, Instant};

use herdless_store::ClientId;

use super::history::{History, Reader};
use crate::replication::Replication;
use crate::replication::journal::encode;
use crate::shared::client::{Client, Mail};
use crate::shared::outbox::Outbox;

const CHECK_INTERVAL: Duration = Duration::from_micros(200);
/// Sentinel takes some 10 s to reach the primary that it has replaced. If it never does, its failover was called off.
const REPLACED_US: u64 = 30_000_000;

/// Which replicas are awaited.
#[derive(Clone, PartialEq, Eq)]
pub enum Need {
    /// So many, whichever they are.
    Any(usize),
    /// What `write-acks` asks, which in a cluster goes by the roster. `None` is `auto`.
    Confirmation(Option<usize>),
    /// Every one that has finished its sync.
    All,
    /// Every one that the roster may promote.
    Heirs,
    Named(String),
}

/// A point in the journal, and the replicas that are to reach it.
#[derive(Clone, PartialEq, Eq)]
pub struct Quorum {
    era: u64,
    offset: u64,
    need: Need,
    /// Time that the replicas get once the waiter has seen its deadline pass. It may be this server that was frozen,
    /// and then it has yet to read what they said meanwhile.
    pub last_chance_us: u64,
}

impl History {
    /// All writes so far. Unless the replicas have them, they are asked to say when they do.
    pub fn await_writes(&mut self, need: Need, outbox: &Outbox) -> Quorum {
        let quorum = Quorum { era: self.era, offset: self.changed_through, need, last_chance_us: 0 };
        if !self.is_met(&quorum) {
            self.ask_for_acks(outbox);
        }
        quorum
    }

    /// Has mail sent once the quorum is met. False if it is already.
    pub fn add_waiter(&mut self, client: &Arc<Client>, quorum: &Quorum) -> bool {
        let waits = !self.is_met(quorum);
        self.waiters.extend(waits.then(|| (client.id, (client.clone(), quorum.clone()))));
        waits
    }

    pub fn is_met(&self, quorum: &Quorum) -> bool {
        let Quorum { era, offset, ref need, .. } = *quorum;
        match need {
            Need::Any(replicas) => self.count(quorum) >= *replicas,
            Need::Confirmation(Some(0)) => true,
            // This server has been demoted since, or has begun another history.
            Need::Confirmation(_) if era != self.era || self.is_replaced() => false,
            Need::Confirmation(None) if self.roster.is_none() => {
                self.expected == 0
                    && self.replicas().all(|replica| !replica.is_in_sync || replica.acked >= Some(offset))
            }
            Need::Confirmation(replicas) => self.is_confirmed(offset, replicas.unwrap_or(0)),
            Need::All => self.replicas().filter_map(|replica| replica.acked).all(|acked| acked >= offset),
            Need::Heirs => self.is_on_all_awaited(offset),
            Need::Named(name) => self.acked_by(name) >= Some(offset),
        }
    }

    /// How many replicas have come that far.
    pub fn count(&self, quorum: &Quorum) -> usize {
        if quorum.era == self.era { self.count_at(quorum.offset) } else { 0 }
    }

    pub(super) fn release_waiters(&mut self, outbox: &Outbox) {
        self.note_confirmations();
        let mut waiters = std::mem::take(&mut self.waiters);
        for (_, (client, _)) in waiters.extract_if(|_, (_, quorum)| self.is_met(quorum)) {
            outbox.post(&client, Mail::Wake);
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

    /// Under `write-acks auto`, stops waiting for the replicas that have not met this quorum in its time, and says so.
    /// A cluster's roster does that by itself, once its map can no longer promote them.
    pub fn go_on_without_laggards(&mut self, quorum: &Quorum, outbox: &Outbox) -> bool {
        let is_primary = quorum.era == self.era && !self.is_replaced();
        if quorum.need != Need::Confirmation(None) || self.roster.is_some() || !is_primary {
            return false;
        }
        for late in
            self.readers.iter_mut().filter(|reader| reader.is_in_sync && reader.acked < Some(quorum.offset))
        {
            tracing::warn!(replica = %late.address, "writes go on without a replica that has missed write-acks-timeout");
            (late.is_in_sync, late.goal) = (false, None);
        }
        self.expected = 0;
        self.publish_awaiting();
        self.release_waiters(outbox);
        true
    }

    /// `REPLCONF REPLACED`.
    pub fn note_replacement(&mut self) {
        tracing::warn!("refusing writes, since Sentinel has promoted a replica");
        let now_us = self.shared.clock.monotonic_us();
        self.replaced_until_us = now_us + REPLACED_US;
        self.judge_replicas(now_us);
    }

    pub(super) fn is_replaced(&self) -> bool {
        self.replaced_until_us > 0 && self.shared.clock.monotonic_us() < self.replaced_until_us
    }

    /// `REPLCONF ACK`. One without an offset only shows that the replica is alive.
    pub fn acknowledge(&mut self, from: ClientId, offset: Option<u64>, is_promotable: bool, outbox: &Outbox) {
        let (now_us, end) = (self.shared.clock.monotonic_us(), self.changed_through);
        let is_sender = |reader: &&mut Reader| reader.client.as_ref().is_some_and(|client| client.id == from);
        let Some(reader) = self.readers.iter_mut().find(is_sender) else { return };
        let is_foreign = reader.purpose.is_foreign();
        // It cannot have what it has not been sent.
        let offset = if is_foreign && (reader.acked.is_some() || reader.has_had(0)) {
            let is_passed = |(bytes, _): &mut (u64, u64)| Some(*bytes) <= offset;
            std::iter::from_fn(|| reader.milestones.pop_front_if(is_passed)).last().map(|(_, offset)| offset)
        } else if !is_foreign && reader.has_had(offset.unwrap_or(0)) {
            offset
        } else {
            return;
        };
        let is_promotable = is_promotable && !is_foreign;
        reader.heard_us = now_us;
        let Some(offset) = offset else { return };
        if reader.acked.is_none() {
            tracing::info!(replica = %reader.address, "a replica is in sync");
            self.bell.notify_all();
        }
        reader.acked = reader.acked.max(Some(offset));
        // Under steady writes it never has them all, so it is enough that it would have met the time-out.
        let reached = reader.goal.take_if(|(goal, _)| offset >= *goal);
        let is_close = offset >= end
            || reached.is_some_and(|(_, since_us)| now_us - since_us < self.options.ack_timeout_ms * 1000);
        reader.goal.get_or_insert((end, now_us));
        if is_close && is_promotable && !reader.is_in_sync {
            self.expected = self.expected.saturating_sub(1);
        }
        reader.is_in_sync = is_promotable && (reader.is_in_sync || is_close);
        self.judge_replicas(now_us);
        self.release_waiters(outbox);
    }
}

impl Replication {
    /// Sleeps until these replicas have all writes so far, and says whether that came in time.
    pub fn outwait(&self, need: Need, patience: Duration) -> bool {
        let (quorum, started) =
            (self.history.lock().await_writes(need, &self.shared.outbox()), Instant::now());
        while !self.history.lock().is_met(&quorum) {
            if started.elapsed() >= patience || self.shared.stopped.wait_for(CHECK_INTERVAL) {
                return false;
            }
        }
        true
    }
}
