//! The expiry of hash fields: before any command sees the key, and by the sweep.
//!
//! It leaves the key's own lifetime alone, so such a hash is no more evictable than any other.

use herdless_collections::{Hash, Variant};

use super::{Keyspace, LockedKey};
use crate::base::Counter;
use crate::entry::{Entry, Overdue};
use crate::shard::Place;
use crate::state::{Change, Event, EventClass};

/// A hash of up to this many fields loses all that have expired as soon as it is reached.
const FEW_FIELDS: usize = 4096;

impl Keyspace<'_> {
    /// Like [`Keyspace::key`], for a read with [`Hash::get_at`]. A large hash's expired fields are left to the sweep.
    #[inline]
    pub fn key_for_fields<'a>(&'a mut self, key: &'a [u8]) -> LockedKey<'a> {
        let mut locked = self.key_unchecked(self.db(), key);
        let can_wait = |entry: &Entry| {
            entry.hash().is_some_and(|hash| hash.len() > FEW_FIELDS)
                && entry.overdue(locked.local.unix_ms, || false) == Some(Overdue::Fields)
        };
        if !locked.stored().is_some_and(can_wait) {
            locked.expire_if_due();
        }
        locked
    }
}

impl LockedKey<'_> {
    /// Changes the entry's hash, telling nobody.
    fn change_hash<T>(&mut self, place: Place, change: impl FnOnce(&mut Hash) -> T) -> T {
        let bytes = self.shard.begin_change(place);
        let result =
            change(self.shard.table.get_mut(place).collection_mut().and_then(Hash::of_mut).expect("a hash"));
        self.shard.end_change(place, bytes, self.local);
        result
    }

    /// Removes up to `limit` fields whose expiry is before `now`, and returns how many.
    #[cold]
    pub(crate) fn expire_fields(&mut self, now: i64, limit: usize) -> usize {
        let is_due = self.stored().and_then(Entry::field_expiry).is_some_and(|expiry| expiry < now);
        let Some(place) = self.place.filter(|_| is_due) else { return 0 };
        let (removed, left) =
            self.change_hash(place, |hash| (hash.remove_expired(now, limit), hash.stored_len()));
        self.local.tally.add(Counter::ExpiredFields as usize, removed as u64);
        self.notify(Event(EventClass::HASH, "hexpired"));
        if left == 0 {
            self.erase();
            self.notify(Event::DEL);
        }
        self.changed(Change::FieldsExpired);
        removed
    }

    /// For a reader who may remove nothing. A hash with no other fields is hidden too.
    pub(crate) fn hide_expired_fields(&mut self) {
        let now = self.local.unix_ms;
        self.place = self.place.filter(|place| self.change_hash(*place, |hash| hash.hide_expired(now)) > 0);
    }

    pub(crate) fn show_hidden_fields(&mut self) {
        if let Some(place) =
            self.place.filter(|_| self.stored().and_then(Entry::hash).and_then(Hash::hidden).is_some())
        {
            self.change_hash(place, Hash::show_hidden);
        }
    }
}
