//! A store that is kept equal to another.
//!
//! It removes nothing by its own clock: a change that saves a key may still be on its way. Readers merely do not see
//! what is overdue. Nor may its host make room in it.

use std::sync::atomic::Ordering::Relaxed;

use super::{Keyspace, LockedKey};
use crate::entry::{Entry, Refresh, TagList};
use crate::shard::Authority;
use crate::state::{Change, Event};

impl Keyspace<'_> {
    /// Starts or stops following another store. To a lease, this is a flush. The host must keep all other threads out.
    pub fn set_replica(&mut self, is_replica: bool) {
        self.store.is_replica.store(is_replica, Relaxed);
        let timetables: Vec<_> = self.store.databases().map(|db| self.local.forget_leases_of(db)).collect();
        let mut garbage = Vec::new();
        for id in self.store.occupied_shards() {
            garbage.push(self.flush_load_states(id));
            self.unlock();
        }
        self.local.listener.discard(Box::new((garbage, timetables)));
    }

    /// While this is on, reads on this thread remove and journal nothing: what is overdue is only not seen.
    /// The thread must not write meanwhile.
    #[inline(always)]
    pub fn set_paused(&mut self, is_paused: bool) {
        self.local.is_paused = is_paused;
    }

    /// Expires a hash's earliest fields until `left` remain, as a primary has, and says whether it came to that.
    pub fn mirror_expired_fields(&mut self, key: &[u8], left: usize) -> bool {
        // The fields that readers have hidden are the first to go, so they need not be put back.
        let mut locked = self.key_unchecked(self.db(), key);
        let surplus =
            locked.stored().and_then(Entry::hash).and_then(|hash| hash.stored_len().checked_sub(left));
        surplus.is_some_and(|surplus| surplus == 0 || locked.expire_fields(i64::MAX, surplus) == surplus)
    }

    pub fn set_authority(&mut self, authority: Authority) {
        self.local.authority = authority;
    }

    /// An expiry up to this Unix millisecond is a delete. It is the present, but for [`Authority::ForeignStream`].
    #[inline]
    pub fn past_ms(&self) -> i64 {
        self.local.past_ms()
    }
}

/// Taking over another store's changes, whatever the rules and the clock say here.
impl LockedKey<'_> {
    /// Stores an entry that was built for this key.
    pub fn mirror(&mut self, mut entry: Entry, is_stale: bool, tags: &TagList<'_>, event: Option<Event>) {
        entry = self.with_tags(entry, tags);
        if is_stale {
            entry.mark_stale();
        }
        let is_told = self.exists() || !entry.is_hidden();
        if !self.exists() && is_told {
            self.notify(Event::NEW);
        }
        self.put(entry);
        self.changed(Change::Written);
        event.into_iter().filter(|_| is_told).for_each(|event| self.notify(event));
    }

    /// Gives the entry, hidden or not, another lifetime, and says whether there is one.
    pub fn mirror_lifetime(
        &mut self,
        (expiry, refresh): (Option<i64>, Option<Refresh>),
        is_stale: bool,
        event: Option<Event>,
    ) -> bool {
        let (was_visible, is_string) =
            (self.exists(), self.stored().map(|entry| entry.collection().is_none()));
        if is_string.is_none_or(|is_string| !is_string && (is_stale || refresh.is_some())) {
            return false;
        }
        self.rebuild(|entry| entry.with_lifetime(expiry, refresh));
        if is_stale {
            self.mark_stale();
        }
        self.changed(if is_stale { Change::MadeStale } else { Change::NewExpiry });
        event.into_iter().filter(|_| was_visible).for_each(|event| self.notify(event));
        true
    }
}

/// Loading.
impl LockedKey<'_> {
    /// Puts back a saved entry, telling no client, and says whether it is still worth keeping.
    pub fn load(&mut self, mut entry: Entry, was_stale: bool, tags: &TagList<'_>) -> bool {
        entry = self.with_tags(entry, tags);
        // What is overdue by this clock may have been saved by a change that is still on its way.
        let now = if self.local.authority == Authority::Client { self.local.unix_ms } else { i64::MIN };
        if was_stale || entry.is_expired(now) {
            if entry.last_servable().is_none_or(|last| last < now) {
                return false;
            }
            entry.mark_stale();
        }
        self.put(entry);
        self.changed(Change::Loaded);
        true
    }
}
