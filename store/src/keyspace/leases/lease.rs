//! Opening a lease, and every way that it can end.

use std::sync::atomic::Ordering::Relaxed;

use crate::base::Counter;
use crate::keyspace::LockedKey;
use crate::shard::ThreadState;
use crate::state::{Grant, Holder, KeyRef, Lease, LoadState, Timer, Token, lease_bytes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LeaseEnd {
    /// Its token came back with a value, void or not.
    Filled,
    /// Its token came back without one.
    Released,
    /// The grant never reached its reader.
    Declined,
    /// It had no token, and the key was written.
    Written,
    /// It had no token, and the key was deleted.
    Deleted,
    /// It had no token, a delete had overtaken it, and a write that was or may have been its load was dropped.
    Fenced,
    /// Its time ran out.
    Lapsed,
    /// The connection that it was bound to closed.
    Disconnected,
    /// Its database was flushed.
    Flushed,
    /// Another server now owns the key.
    Disowned,
}

impl LockedKey<'_> {
    /// Opens a lease if the caps and the budget have room for a caller whose turn is `turn`.
    pub(crate) fn open_lease(
        &mut self,
        load: &mut LoadState,
        holder: Holder,
        length_ms: u64,
        turn: u64,
    ) -> Option<Token> {
        let (now, key) = (self.local.now, self.key_ref(load));
        let budget = load.budget();
        let bytes = lease_bytes(self.key, holder);
        let issue = |local: &ThreadState| local.store.leases.issuer.issue(bytes, &local.config, now.unix_us);
        let token = if budget.is_none() && !matches!(holder, Holder::Bound(_)) {
            issue(self.local)
        } else {
            self.local.with_registry(|registry, local| {
                let token = registry.pools.has_room(budget, turn).then(|| issue(local))??;
                registry.take_place(key.db, budget);
                registry.bind(&key, token, holder);
                Some(token)
            })
        }?;
        let (timer, lane) =
            (Timer { deadline_us: now.monotonic_us + length_ms * 1000, id: token }, self.local.lane);
        self.local.store.leases.lane(lane).add(key, timer, bytes);
        self.local.resized(0, bytes as usize);
        let grant = Grant { token, granted_us: now.monotonic_us, void_from: None };
        load.lease = Some(Lease {
            grant,
            length_ms,
            holder,
            timer,
            lane,
            written_since: false,
            deleted_since: false,
            is_shared: false,
            was_cached: self.place.is_some() || self.local.store.leases.departures.has(self.hash, now),
            deleter: 0,
            spared: 0,
            percent_lived: self.percent_lived(),
        });
        load.pending_contention.leases = load.pending_contention.leases.saturating_add(1);
        Some(token)
    }

    /// Has the lease lapse its whole length from now.
    pub(crate) fn restart_lease(&mut self, key: KeyRef, lease: &mut Lease) {
        let (shared, bytes) = (&self.local.store.leases, lease_bytes(self.key, lease.holder));
        shared.lane(lease.lane).remove(key.db, lease.timer, bytes);
        lease.timer.deadline_us = self.local.now.monotonic_us + lease.length_ms * 1000;
        lease.lane = self.local.lane;
        shared.lane(lease.lane).add(key, lease.timer, bytes);
    }

    /// Ends the open lease, if there is one, and frees its place.
    pub(crate) fn end_lease(&mut self, load: &mut LoadState, end: LeaseEnd) -> Option<Lease> {
        let (lease, db) = (load.lease.take()?, self.shard.id.db());
        // A flush has struck off all of its database's leases at once.
        let is_listed = end != LeaseEnd::Flushed;
        let has_budget = load.budget().is_some();
        if has_budget || matches!(lease.holder, Holder::Bound(_)) || load.queue.has_waiters() {
            self.local.with_registry(|registry, _| {
                // The key queues in the same step, or a newcomer on another thread could take its waiter's place.
                load.requeue(db, registry);
                if is_listed {
                    registry.free_place(db, load.budget());
                    registry.unbind(db, lease.grant.token, lease.holder);
                }
            });
        }
        if is_listed {
            let (shared, bytes) = (&self.local.store.leases, lease_bytes(self.key, lease.holder));
            shared.lane(lease.lane).remove(db, lease.timer, bytes);
            shared.issuer.release(1, bytes);
            self.local.resized(bytes as usize, 0);
        }
        self.local.leases_changed = true;
        self.serve_later(load);
        match end {
            LeaseEnd::Filled
            | LeaseEnd::Released
            | LeaseEnd::Declined
            | LeaseEnd::Written
            | LeaseEnd::Fenced => {}
            LeaseEnd::Deleted => load.queue.follows_a_running_load = true,
            LeaseEnd::Flushed | LeaseEnd::Disowned if lease.is_tokenless() => {}
            LeaseEnd::Flushed | LeaseEnd::Disowned => self.remember_token(load, lease.grant),
            LeaseEnd::Lapsed | LeaseEnd::Disconnected => self.lapsed(load, &lease),
        }
        Some(lease)
    }

    fn lapsed(&mut self, load: &mut LoadState, lease: &Lease) {
        self.local.count(Counter::Lapses);
        if let Some(rule) = &load.rule {
            rule.counts.lapses.fetch_add(1, Relaxed);
        }
        if !lease.is_tokenless() {
            self.remember_token(load, lease.grant);
        }
        // A hung origin never reports its failure.
        let has_window =
            self.stored().and_then(|entry| entry.refresh()).is_some_and(|refresh| refresh.if_error > 0);
        if has_window && !lease.written_since && !lease.deleted_since {
            self.record_failure(load, load.setbacks.failures(), 0);
        }
        if let Holder::Tokenless(client) = lease.holder {
            self.record_unfilled(load, lease, client);
            let deleter = lease.grant.is_void().then_some(lease.deleter);
            self.add_straggler(load, Some(client).filter(|_| !lease.is_shared), deleter);
        }
    }
}
