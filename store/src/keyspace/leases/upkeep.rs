//! Work on leases that no single key's command can do, because it locks other keys' shards.

use super::LeaseEnd;
use crate::base::ShardId;
use crate::keyspace::{Keyspace, LockedKey};
use crate::state::{ClientId, KeyRef, LoadState, LoadStates, Record, Timer};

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
        let shared = &self.store.leases;
        while self.local.registry_changed || shared.has_queue() {
            let config = self.config();
            let work = shared.with(|registry| {
                let next =
                    shared.issuer.is_under_caps(config).then(|| registry.pools.next_in_line()).flatten();
                (next, registry.surplus_record(config))
            });
            match work {
                (Some(next_in_line), _) => self.local.unserved.push(next_in_line),
                (None, Some((timer, key))) => self.fire((Some(timer), key)),
                (None, None) => break,
            }
            self.serve_changed_keys();
        }
        (self.local.leases_changed, self.local.registry_changed) = (false, false);
    }

    /// An overdue lease lapses by being looked at. Another thread may have got to the key first.
    fn fire(&mut self, (timer, key): (Option<Timer>, KeyRef)) {
        self.with_load_state_of(&key, |locked, load| {
            if let Some(record) = timer.and_then(|timer| load.record_of(timer)) {
                locked.forget(load, record);
            }
        });
    }

    /// Lapses overdue leases and drops old records, a bounded number per call.
    pub fn fire_timers(&mut self) {
        let now_us = self.now().monotonic_us;
        for _ in 0..TIMERS_PER_STEP {
            let Some(due) = self.store.leases.due(now_us) else { break };
            self.fire(due);
            self.finish();
        }
    }

    /// Lapses the leases that are bound to a client whose connection has closed.
    pub fn lapse_bound_leases(&mut self, client: ClientId) {
        while let Some((token, key)) = self.store.leases.with(|registry| registry.bound_lease(client)) {
            self.with_load_state_of(&key, |locked, load| {
                if load.lease.as_ref().is_some_and(|lease| lease.grant.token == token) {
                    locked.end_lease(load, LeaseEnd::Disconnected);
                }
            });
            self.finish();
        }
    }

    fn for_each_load_state(&mut self, id: ShardId, work: impl Fn(&mut LockedKey<'_>, &mut LoadState)) {
        let keys = self.shard(id).0.metadata.iter().flat_map(|metadata| metadata.loads.by_key.keys());
        for key in keys.cloned().collect::<Vec<_>>() {
            self.with_load_state_of(&KeyRef { db: id.db(), key }, &work);
        }
    }

    /// Applies a flush to a shard whose leases and records the registry has already forgotten, and returns what
    /// is to be freed. A void token is of use only to waiters, so only keys with waiters keep anything.
    pub(crate) fn flush_load_states(&mut self, id: ShardId) -> LoadStates {
        let mut flushed = self
            .shard(id)
            .0
            .metadata
            .as_mut()
            .map(|metadata| std::mem::take(&mut metadata.loads))
            .unwrap_or_default();
        for key in std::mem::take(&mut flushed.awaited) {
            let mut load = flushed.by_key.remove(&key).expect("waiters are kept in a load state");
            let mut locked = self.key_in(id.db(), &key);
            load.void();
            load.setbacks = Default::default();
            for (grant, _) in std::mem::take(&mut load.late) {
                locked.remember_token(&mut load, grant);
            }
            locked.end_lease(&mut load, LeaseEnd::Flushed);
            let kept = &mut locked.shard.metadata_mut().loads;
            kept.by_key.insert(key.clone(), load);
            kept.awaited.insert(key.clone());
        }
        let (shard, local) = self.shard(id);
        shard.tidy_metadata();
        shard.update_marks(local);
        flushed
    }

    /// Ends the leases and setbacks of a shard's keys that are `lost`, and voids their tokens.
    pub(crate) fn disown_load_states(&mut self, id: ShardId, lost: impl Fn(&[u8]) -> bool) {
        self.for_each_load_state(id, |locked, load| {
            if lost(locked.key) {
                load.void();
                locked.end_lease(load, LeaseEnd::Disowned);
                Record::SETBACKS.into_iter().for_each(|record| locked.forget(load, record));
            }
        });
    }

    /// Moves every open lease and queued key to the budget of the rule that now applies to it.
    pub(crate) fn reassign_rules(&mut self) {
        for id in self.store.occupied_shards() {
            self.for_each_load_state(id, |locked, load| {
                let rule = locked.local.config.rule_for(locked.key).cloned();

                locked.local.with_registry(|registry, _| {
                    load.dequeue(registry);
                    registry.free_place(id.db(), load.budget().filter(|_| load.lease.is_some()));
                    load.rule = rule;
                    registry.take_place(id.db(), load.budget().filter(|_| load.lease.is_some()));
                });
                locked.serve_later(load);
            });
            self.unlock();
        }
    }
}
