//! One attempt at all the moves that are due from this node. They share one walk and one pause.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use herdless_cluster::{Address, Move, SlotSet, key_slot, tls};
use herdless_store::{Entry, Invalidation, Keyspace};

use super::pieces::pieces;
use super::rest_after;
use super::transfer::Transfer;
use crate::cluster::member::Member;
use crate::cluster::ownership::View;
use crate::cluster::peers::Failure;
use crate::cluster::reconcile::monitor::ROUND;
use crate::replication::change_tracker::{BulkChanges, LARGE_BYTES};
use crate::replication::journal::{Cause, encode};
use crate::shared::keyspace_lock::Share;
use crate::shared::outbox::Outbox;

/// A step looks at about so many entries, or sends so many keys or bytes. A client may have to wait for one step,
/// here or on the receiver.
const STEP_ENTRIES: usize = 32;
const STEP_KEYS: usize = 24;
const STEP_BYTES: usize = 16 << 10;
/// With more changed keys than this, they are sent at once and without rests, which bounds their memory.
const MAX_CHANGED_KEYS: usize = 100_000;
/// Likewise, there is no rest while so many bytes of edits wait.
const MAX_EDIT_BYTES: usize = 4 << 20;
/// The pause begins once less than this is left to send, or after so many rounds of catching up.
const FEW_BYTES: usize = 256 << 10;
const MAX_ROUNDS: usize = 16;

pub struct Migration<'a> {
    member: &'a Member,
    keyspace: &'a mut Keyspace<'static>,
    outbox: &'a Outbox,
    /// As of which the transfers are called for.
    view: Arc<View>,
    transfers: Vec<Transfer>,
    failures: Vec<(Address, String)>,
    /// Set once a receiver could not follow a large key's edits. All keys then travel whole.
    sends_whole: &'a mut bool,
}

impl<'a> Migration<'a> {
    pub fn new(
        member: &'a Member,
        keyspace: &'a mut Keyspace<'static>,
        outbox: &'a Outbox,
        view: Arc<View>,
        sends_whole: &'a mut bool,
    ) -> Migration<'a> {
        Migration { member, keyspace, outbox, view, transfers: Vec::new(), failures: Vec::new(), sends_whole }
    }

    /// Returns the receivers that did not get their slots, each with the cause. While clients are held up, a
    /// receiver may be silent for `pause_patience`.
    pub fn run(mut self, moves: Vec<Move>, attempt: u64, pause_patience: Duration) -> Vec<(Address, String)> {
        for planned in moves {
            let Some(seat) = self.view.layout.seat(&planned.to) else { continue };
            let (shared, receiver) =
                (&self.member.shared, seat.address(self.member.shared.settings().cluster.uses_tls));
            match Transfer::open(shared, receiver.clone(), planned, attempt) {
                Ok(transfer) => self.transfers.push(transfer),
                Err(error) => self.failures.push((receiver, tls::explain(&error))),
            }
        }
        self.on_each(|transfer| transfer.insist(&[b"BEGIN"]));
        let sent = self.copy().and_then(|()| self.catch_up()).and_then(|()| self.finish(pause_patience));
        self.member.replication.changes.close(&self.member.shared.store);
        self.transfers.retain(|_| sent.is_some());
        self.report();
        self.failures
    }

    fn slots(&self) -> SlotSet {
        self.transfers.iter().fold(SlotSet::default(), |all, transfer| all | &transfer.planned.slots)
    }

    /// Goes on without the transfers for which `work` fails. Here and below, `None` says that none is left.
    fn on_each(&mut self, mut work: impl FnMut(&mut Transfer) -> io::Result<()>) -> Option<()> {
        self.transfers.retain_mut(|transfer| {
            let Err(error) = work(transfer) else { return true };
            let failure = error.get_ref().and_then(|inner| inner.downcast_ref::<Failure>());
            *self.sends_whole |= failure.is_some_and(|failure| failure.has_code("ERR"));
            self.failures.push((transfer.receiver.clone(), tls::explain(&error)));
            false
        });
        (!self.transfers.is_empty()).then_some(())
    }

    /// Drops the transfers that the map has called off. Handing the whole shard over goes before them all.
    fn follow_map(&mut self) -> Option<()> {
        let view = self.member.ownership.view();
        if !Arc::ptr_eq(&view, &self.view) {
            let goes_on = view.myself == self.view.myself
                && view.own_shard().is_some_and(|shard| shard.successor().is_none());
            self.transfers.retain(|transfer| goes_on && view.layout.moves.contains(&transfer.planned));
            self.view = view;
        }
        (!self.transfers.is_empty()).then_some(())
    }

    /// A node that leaves does so at full speed.
    fn rest_after(&self, started: Instant) {
        if !self.member.is_leaving.load(Relaxed)
            && self.member.replication.changes.backlog().edit_bytes < MAX_EDIT_BYTES
        {
            rest_after(&self.member.shared, started);
        }
    }

    /// A permit under which nothing that is read can be older than an invalidation that the receivers lack.
    fn enter(&mut self) -> Option<Share> {
        loop {
            let permit = self.member.shared.keyspace_lock.outwait_shared()?;
            self.follow_map()?;
            let Some(bulk) = self.member.replication.changes.take_bulk_changes() else {
                self.keyspace.set_time(self.member.shared.clock.now());
                return Some(permit);
            };
            drop(permit);
            self.forward(bulk)?;
        }
    }

    fn forward(&mut self, bulk: BulkChanges) -> Option<()> {
        self.on_each(|transfer| {
            if bulk.is_flushed {
                return Err(io::Error::other("this node was flushed meanwhile"));
            }
            transfer.flush()?;
            for (how, tags) in &bulk.invalidations {
                let start = [&b"TAGS"[..], if *how == Invalidation::Delete { b"DEL" } else { b"STALE" }];
                transfer
                    .send(&start.into_iter().chain(tags.iter().map(Vec::as_slice)).collect::<Vec<_>>())?;
            }
            transfer.settle(0)
        })
    }

    /// Has `write` add a record for the receiver of `key`, if it has one, and gives the record's length.
    fn add(transfers: &mut [Transfer], key: &[u8], write: impl FnOnce(&mut Vec<u8>)) -> Option<usize> {
        let slot = key_slot(key);
        let transfer = transfers.iter_mut().find(|transfer| transfer.planned.slots.contains(slot))?;
        let before = transfer.body.len();
        write(&mut transfer.body);
        transfer.records += usize::from(transfer.body.len() > before);
        Some(transfer.body.len() - before)
    }

    /// Sends the records that make a step's worth.
    fn end_step(&mut self) -> Option<()> {
        self.on_each(|transfer| {
            if transfer.records >= STEP_KEYS || transfer.body.len() >= STEP_BYTES {
                transfer.flush()
            } else {
                Ok(())
            }
        })?;
        let sent_bytes = self.transfers.iter().map(|transfer| transfer.sent_bytes as u64).sum();
        self.member.moved.most_bytes.fetch_max(sent_bytes, Relaxed);
        Some(())
    }

    fn send_records(
        &mut self,
        key: &[u8],
        mut records: impl Iterator<Item = Vec<u8>>,
        rests: bool,
    ) -> Option<()> {
        loop {
            // An `XTAG` waits until it has been passed on.
            let (_, started) = (self.enter()?, Instant::now());
            let Some(mut record) = records.next() else { return Some(()) };
            Self::add(&mut self.transfers, key, |body| body.append(&mut record));
            self.end_step()?;
            if rests {
                self.rest_after(started);
            }
        }
    }

    /// Sends what these keys hold now, and the edits of those that are followed.
    fn send(&mut self, keys: impl IntoIterator<Item = Box<[u8]>>, rests: bool) -> Option<()> {
        let (mut keys, changes) = (keys.into_iter().peekable(), &self.member.replication.changes);
        let is_large = |entry: &&Entry| {
            entry.value_bytes() >= LARGE_BYTES && entry.tags().is_empty() && encode::is_passed_on(entry)
        };
        loop {
            let (permit, started, mut count, mut bytes, mut large) =
                (self.enter()?, Instant::now(), 0, 0, None);
            while count < STEP_KEYS
                && bytes < STEP_BYTES
                && large.is_none()
                && let Some(key) = keys.next()
            {
                let export = |body: &mut Vec<u8>| {
                    herdless_store::slots::export(self.keyspace, &key, |entry| {
                        let followed = entry.filter(is_large).filter(|_| !*self.sends_whole);
                        changes.note_sent(&key, followed);
                        match followed.and_then(Entry::collection) {
                            Some(collection) => large = Some((key.clone(), collection.view())),
                            None => encode::whole(body, 0, &key, Cause::Unspoken, entry),
                        }
                    })
                };
                if let Some(added) = Self::add(&mut self.transfers, &key, export) {
                    (count, bytes) = (count + 1, bytes + added);
                }
            }
            self.keyspace.report_memory();
            drop(permit);
            self.outbox.flush();
            self.member.moved.keys_sent.fetch_add(count as u64, Relaxed);
            self.end_step()?;
            if rests {
                self.rest_after(started);
            }
            if let Some((key, view)) = large {
                self.send_records(&key, pieces(&key, &view, self.keyspace.unix_ms()), rests)?;
            }
            for (key, edits) in changes.take_edits() {
                self.send_records(&key, edits.commands.into_iter().chain(edits.lifetime), false)?;
            }
            if keys.peek().is_none() {
                return Some(());
            }
        }
    }

    /// Sends every key once.
    fn copy(&mut self) -> Option<()> {
        self.follow_map()?;
        let (permit, slots) = (self.member.shared.keyspace_lock.outwait_alone()?, self.slots());
        self.member.replication.changes.open(&self.member.shared.store, &slots, &permit);
        drop(permit);
        let mut cursor = Some(0);
        while cursor.is_some() {
            let (permit, started, mut keys, mut seen) = (self.enter()?, Instant::now(), Vec::new(), 0);
            while seen < STEP_ENTRIES
                && let Some(from) = cursor
            {
                cursor = herdless_store::slots::list_step(self.keyspace, from, |key| {
                    seen += 1;
                    keys.extend(slots.contains(key_slot(key)).then(|| Box::from(key)));
                });
            }
            drop(permit);
            self.rest_after(started);
            self.send(keys, true)?;
            if self.member.replication.changes.backlog().keys > MAX_CHANGED_KEYS {
                self.send(self.member.replication.changes.take_changed(), false)?;
            }
        }
        Some(())
    }

    /// Sends what has changed, until little does meanwhile. It rests only while it gains on the writers, and gives
    /// up when it does not even without rests.
    fn catch_up(&mut self) -> Option<()> {
        let changes = &self.member.replication.changes;
        let left = || changes.backlog().key_bytes + changes.backlog().edit_bytes;
        let (mut before, mut rests) = (left(), true);
        for _ in 0..MAX_ROUNDS {
            self.send(changes.take_changed(), rests)?;
            self.on_each(|transfer| transfer.insist(&[b"SYNC"]))?;
            let after = left();
            let gains = after <= before / 4 * 3;
            if after < FEW_BYTES || !gains && !rests {
                break;
            }
            (before, rests) = (after, rests && gains);
        }
        Some(())
    }

    fn finish(&mut self, patience: Duration) -> Option<()> {
        // Clients are not held up for a map that cannot be written.
        while !self.member.reaches_etcd() && !self.member.shared.stopped.wait_for(ROUND) {
            self.send(self.member.replication.changes.take_changed(), true)?;
        }
        self.follow_map()?;
        self.member.pause(self.slots())?;
        self.transfers.iter_mut().for_each(|transfer| transfer.connection.patience = patience);
        self.send(self.member.replication.changes.take_changed(), false)?;
        let last_token = self.member.shared.store.last_token().to_string();
        self.on_each(|transfer| transfer.insist(&[b"END", last_token.as_bytes()]))
    }

    /// Has the map told of the transfers that are left, and serves the slots of the others again.
    fn report(&mut self) {
        self.member.end_pause(|state| {
            self.follow_map();
            state.sent.extend(self.transfers.iter().map(|transfer| transfer.planned.clone()));
        });
        for transfer in &self.transfers {
            tracing::info!(to = %transfer.receiver, slots = transfer.planned.slots.len(), bytes = transfer.sent_bytes, "sent slots");
        }
    }
}
