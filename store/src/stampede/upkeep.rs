//! Work on leases that no single key's command can do, because it locks other keys' shards.

use super::Flight;
use super::ledger::{Ending, KeyRef, Timer};
use crate::keyspace::Keyspace;
use crate::listener::ClientId;
use crate::slot::Slot;
use crate::store::ShardId;

const TIMERS_PER_STEP: usize = 256;

impl Keyspace<'_> {
    fn with_flight_of(&mut self, key: &KeyRef, work: impl FnOnce(&mut Slot<'_>, &mut Flight)) {
        self.slot_in(key.db, &key.key).with_flight(work);
    }

    /// Serves the waiters of the keys that the finished command changed. Their shards are either still held,
    /// or the host has kept all other threads out.
    fn serve_changed_keys(&mut self) {
        for key in std::mem::take(&mut self.local.unserved) {
            self.with_flight_of(&key, |slot, flight| slot.serve_waiters(flight));
        }
        // Serving a key may have listed it again, for a lapse that it has then dealt with.
        self.local.unserved.clear();
        self.unlock();
    }

    /// Serves waiters, hands out freed places, and drops records over their cap.
    #[cold]
    pub(crate) fn settle_leases(&mut self) {
        self.serve_changed_keys();
        let (ledger, max_leases) = (&self.store.ledger.0, self.config().max_leases);
        loop {
            if let Some(key) = ledger.with(|books| books.next_in_line(max_leases)) {
                self.local.unserved.push(key);
            } else if let Some(record) = ledger.with(|books| books.surplus_record(max_leases)) {
                self.fire(record);
            } else {
                break;
            }
            self.serve_changed_keys();
        }
        self.local.ledger_changed = false;
    }

    fn fire(&mut self, (timer, key, ending): (Timer, KeyRef, Ending)) {
        self.with_flight_of(&key, |slot, flight| {
            // Another thread may have got to the key first.
            if slot.books(|books| books.is_running(timer)) {
                slot.end(flight, ending);
            }
        });
    }

    /// Lapses overdue leases and drops old records, a bounded number per call.
    pub fn fire_timers(&mut self) {
        let now_us = self.now().monotonic_us;
        for _ in 0..TIMERS_PER_STEP {
            let Some(due) = self.store.ledger.0.with(|books| books.due_timer(now_us)) else { break };
            self.fire(due);
            self.finish();
        }
    }

    /// Lapses the leases that are bound to a client whose connection has closed.
    pub fn lapse_bound_leases(&mut self, client: ClientId) {
        let first_bound = |books: &mut super::ledger::Books| {
            books
                .bound
                .range((client, 0)..=(client, u64::MAX))
                .next()
                .map(|((_, token), key)| (*token, key.clone()))
        };
        while let Some((token, key)) = self.store.ledger.0.with(first_bound) {
            self.with_flight_of(&key, |slot, flight| {
                if flight.lease.as_ref().is_some_and(|lease| lease.grant.token == token) {
                    slot.end(flight, Ending::Lease);
                }
            });
            self.finish();
        }
    }

    pub(crate) fn for_each_flight(&mut self, id: ShardId, work: impl Fn(&mut Slot<'_>, &mut Flight)) {
        let flights = self.shard(id).0.side.iter().flat_map(|side| side.flights.values());
        for key in flights.map(|flight| flight.key.clone()).collect::<Vec<_>>() {
            self.with_flight_of(&key, &work);
        }
    }

    /// Moves every open lease and queued key to the budget of the rule that now applies to it.
    pub(crate) fn reassign_rules(&mut self) {
        for db in self.store.databases() {
            for index in self.store.database(db).occupied.round(0) {
                self.for_each_flight(ShardId::new(db, index), |slot, flight| {
                    let rule = slot.local.config.rule_for(slot.key).cloned();
                    let tokenless = flight.lease.as_ref().map(|lease| lease.tokenless);
                    slot.books(|books| {
                        flight
                            .queued
                            .take()
                            .into_iter()
                            .for_each(|turn| books.dequeue(flight.budget(false), turn));
                        tokenless
                            .into_iter()
                            .for_each(|tokenless| books.lease_ended(flight.budget(tokenless)));
                        flight.rule = rule;
                        tokenless
                            .into_iter()
                            .for_each(|tokenless| books.lease_opened(flight.budget(tokenless)));
                    });
                });
                self.unlock();
            }
        }
    }
}
