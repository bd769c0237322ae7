//! Work on leases that no single key's command can do, because it locks other keys' shards.

use super::LoadState;
use super::registry::{Ending, KeyRef, Timer};
use crate::keyspace::Keyspace;
use crate::listener::ClientId;
use crate::locked_key::LockedKey;
use crate::store::ShardId;

const TIMERS_PER_STEP: usize = 256;

impl Keyspace<'_> {
    fn with_load_state_of(&mut self, key: &KeyRef, work: impl FnOnce(&mut LockedKey<'_>, &mut LoadState)) {
        self.key_in(key.db, &key.key).with_load_state(work);
    }

    /// Serves the waiters of the keys that the finished command changed. Their shards are either still held,
    /// or the host has kept all other threads out.
    fn serve_changed_keys(&mut self) {
        for key in std::mem::take(&mut self.local.unserved) {
            self.with_load_state_of(&key, |locked, load| locked.serve_waiters(load));
        }
        // Serving a key may have listed it again, for a lapse that it has then dealt with.
        self.local.unserved.clear();
        self.unlock();
    }

    /// Serves waiters, hands out freed places, and drops records over their cap.
    #[cold]
    pub(crate) fn settle_leases(&mut self) {
        self.serve_changed_keys();
        let (leases, max_leases) = (&self.store.leases.0, self.config().max_leases);
        loop {
            if let Some(key) = leases.with(|registry| registry.next_in_line(max_leases)) {
                self.local.unserved.push(key);
            } else if let Some(record) = leases.with(|registry| registry.surplus_record(max_leases)) {
                self.fire(record);
            } else {
                break;
            }
            self.serve_changed_keys();
        }
        self.local.leases_changed = false;
    }

    fn fire(&mut self, (timer, key, ending): (Timer, KeyRef, Ending)) {
        self.with_load_state_of(&key, |locked, load| {
            // Another thread may have got to the key first.
            if locked.with_registry(|registry| registry.is_running(timer)) {
                locked.end(load, ending);
            }
        });
    }

    /// Lapses overdue leases and drops old records, a bounded number per call.
    pub fn fire_timers(&mut self) {
        let now_us = self.now().monotonic_us;
        for _ in 0..TIMERS_PER_STEP {
            let Some(due) = self.store.leases.0.with(|registry| registry.due_timer(now_us)) else { break };
            self.fire(due);
            self.finish();
        }
    }

    /// Lapses the leases that are bound to a client whose connection has closed.
    pub fn lapse_bound_leases(&mut self, client: ClientId) {
        let first_bound = |registry: &mut super::registry::LeaseRegistry| {
            registry
                .bound
                .range((client, 0)..=(client, u64::MAX))
                .next()
                .map(|((_, token), key)| (*token, key.clone()))
        };
        while let Some((token, key)) = self.store.leases.0.with(first_bound) {
            self.with_load_state_of(&key, |locked, load| {
                if load.lease.as_ref().is_some_and(|lease| lease.grant.token == token) {
                    locked.end(load, Ending::Lease);
                }
            });
            self.finish();
        }
    }

    pub(crate) fn for_each_load_state(
        &mut self,
        id: ShardId,
        work: impl Fn(&mut LockedKey<'_>, &mut LoadState),
    ) {
        let loads = self.shard(id).0.side.iter().flat_map(|side| side.loads.values());
        for key in loads.map(|load| load.key.clone()).collect::<Vec<_>>() {
            self.with_load_state_of(&key, &work);
        }
    }

    /// Moves every open lease and queued key to the budget of the rule that now applies to it.
    pub(crate) fn reassign_rules(&mut self) {
        for db in self.store.databases() {
            for index in self.store.database(db).occupied.round(0) {
                self.for_each_load_state(ShardId::new(db, index), |locked, load| {
                    let rule = locked.local.config.rule_for(locked.key).cloned();
                    let tokenless = load.lease.as_ref().map(|lease| lease.tokenless);
                    locked.with_registry(|registry| {
                        load.queued
                            .take()
                            .into_iter()
                            .for_each(|turn| registry.dequeue(load.budget(false), turn));
                        tokenless
                            .into_iter()
                            .for_each(|tokenless| registry.lease_ended(load.budget(tokenless)));
                        load.rule = rule;
                        tokenless
                            .into_iter()
                            .for_each(|tokenless| registry.lease_opened(load.budget(tokenless)));
                    });
                });
                self.unlock();
            }
        }
    }
}
