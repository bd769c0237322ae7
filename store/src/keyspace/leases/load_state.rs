//! Reaching a key's load state, and how changes to the entry bear on it.

use std::collections::VecDeque;

use super::LeaseEnd;
use crate::keyspace::LockedKey;
use crate::state::{Change, KeyRef, LazyBox, LoadState, PendingContention, Record};

impl LockedKey<'_> {
    #[inline(always)]
    pub(crate) fn load_state(&self) -> Option<&LoadState> {
        self.shard.metadata.as_ref()?.loads.by_key.get(self.key).map(|load| &**load)
    }

    pub(crate) fn key_ref(&self, load: &LoadState) -> KeyRef {
        KeyRef { db: self.shard.id.db(), key: load.key.clone() }
    }

    /// Runs `work` on the key's load state, which is made, brought up to date and dropped as needed.
    /// The state is out of the shard meanwhile, so a change to the entry must be told to it by hand.
    pub(crate) fn with_load_state<T>(&mut self, work: impl FnOnce(&mut Self, &mut LoadState) -> T) -> T {
        let kept = self.shard.metadata.as_mut().and_then(|metadata| metadata.loads.by_key.remove(self.key));
        let mut load = kept.unwrap_or_else(|| self.new_load_state());
        let was_awaited = load.queue.has_waiters();
        self.catch_up(&mut load);
        let result = work(self, &mut load);
        self.update_registry(&mut load);
        match (was_awaited, load.queue.has_waiters()) {
            (false, true) => self.shard.metadata_mut().loads.awaited.insert(load.key.clone()),
            (true, false) => self.shard.metadata_mut().loads.awaited.remove(self.key),
            _ => false,
        };
        if load.is_idle() {
            self.shard.tidy_metadata();
        } else {
            load.setbacks.tidy();
            load.queue.tidy();
            self.shard.metadata_mut().loads.by_key.insert(load.key.clone(), load);
            self.shard.update_marks(self.local);
        }
        result
    }

    fn new_load_state(&self) -> Box<LoadState> {
        Box::new(LoadState {
            key: self.key.into(),
            rule: self.local.config.rule_for(self.key).cloned(),
            lease: None,
            late: VecDeque::new(),
            setbacks: LazyBox::default(),
            queue: LazyBox::default(),
            delta: self.stored().and_then(|entry| entry.refresh()).map_or(0, |refresh| refresh.delta),
            pending_contention: PendingContention::default(),
        })
    }

    /// Ends what is overdue, so that no reply depends on how promptly timers are fired.
    fn catch_up(&mut self, load: &mut LoadState) {
        let now_us = self.local.now.monotonic_us;
        for record in Record::SETBACKS {
            if load.setbacks.timer(record).is_some_and(|timer| timer.deadline_us <= now_us) {
                self.forget(load, record);
            }
        }
        if let Some(lease) = load.lease.as_ref().filter(|lease| lease.timer.deadline_us <= now_us) {
            let was_fenced = lease.is_tokenless() && lease.written_since;
            self.end_lease(load, if was_fenced { LeaseEnd::Fenced } else { LeaseEnd::Lapsed });
        }
    }

    fn update_registry(&mut self, load: &mut LoadState) {
        let db = self.shard.id.db();
        if load.queue.queued != load.turn_to_queue() {
            self.local.with_registry(|registry, _| load.requeue(db, registry));
            self.local.leases_changed = true;
        }
        let PendingContention { leases, contended, saved } = load.pending_contention;
        if load.lease.is_none() && (contended, saved) != (0, 0) {
            load.pending_contention = PendingContention::default();
            let counts = [leases, contended, saved].map(u64::from);
            self.local.store.leases.with(|registry| registry.ranking.add(db, self.key, counts));
        }
    }

    /// Tells the key's load state, if it has one, of a write, a delete or an `XSTALE`.
    #[inline]
    pub(crate) fn tell_load_state(&mut self, change: Change) {
        if self.load_state().is_some() {
            self.with_load_state(|locked, load| {
                if change == Change::Written {
                    locked.learn_from_write(load);
                }
                locked.apply_change(load, change);
            });
        }
    }

    pub(crate) fn apply_change(&mut self, load: &mut LoadState, change: Change) {
        load.void();
        let is_write = change == Change::Written;
        if is_write {
            self.count_load_home(load);
        } else {
            load.note_overtaking(self.local.listener.author());
        }
        if change == Change::MadeStale {
            return;
        }
        if let Some(lease) = &mut load.lease {
            lease.written_since |= is_write;
            lease.deleted_since |= !is_write;
            // Nobody can answer a lease without a token, so a write or delete is taken as its answer.
            if lease.is_tokenless() && (is_write || !load.has_fence()) {
                let ended =
                    self.end_lease(load, if is_write { LeaseEnd::Written } else { LeaseEnd::Deleted });
                if let Some(lease) = ended.filter(|_| is_write) {
                    let load_us = self.local.now.monotonic_us.saturating_sub(lease.grant.granted_us);
                    self.count_load(load, Some(&lease), load_us);
                }
            }
        }
        self.forget(load, Record::Bypass);
        if is_write {
            self.forget(load, Record::Failure);
            self.forget(load, Record::Unfilled);
            self.remember_write(load);
        }
    }
}
