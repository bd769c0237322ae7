//! The expiry of hash fields: before any command sees the key, and by the sweep.
//!
//! It leaves the key's own lifetime alone, so such a hash is no more evictable than any other.

use crate::Sweeper;
use herdless_collections::{Hash, Variant};

use crate::change::Change;
use crate::counters::Counter;
use crate::entry::Entry;
use crate::keyspace::Keyspace;
use crate::listener::{Event, EventClass};
use crate::local::ThreadState;
use crate::locked_key::LockedKey;
use crate::shard::Shard;
use crate::store::ShardId;
use crate::table::{KeyHash, Place};

/// The hashes that the sweep has found due, and has yet to finish with.
pub(crate) type DueHashes = Vec<(ShardId, KeyHash)>;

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

impl Shard {
    /// Puts on the books a hash whose first field is due after `expiry`.
    pub(crate) fn book_field_expiry(&mut self, expiry: i64, local: &ThreadState) {
        self.expiring_hashes += 1;
        if self.expiring_hashes == 1 {
            local.store.database(self.id.db()).expiring_fields.set(self.id.index(), true);
        }
        self.fields_due = self.fields_due.min(expiry);
    }

    /// Lists the hashes that are due, and returns how many entries were read.
    pub(crate) fn find_due_hashes(&mut self, due: &mut DueHashes, local: &ThreadState) -> usize {
        const BUCKETS_AHEAD: usize = 4;
        self.fields_due = i64::MAX;
        for bucket in 0..self.table.buckets() {
            self.table.bucket(bucket + BUCKETS_AHEAD).for_each(|(_, entry)| entry.prefetch());
            for (_, entry) in self.table.bucket(bucket) {
                let Some(expiry) = entry.field_expiry() else { continue };
                self.fields_due = self.fields_due.min(expiry);
                if expiry < local.unix_ms {
                    due.push((self.id, local.store.hasher.hash(entry.key())));
                }
            }
        }
        self.update_marks(local);
        self.table.len()
    }
}

impl Sweeper {
    /// Removes about `limit` fields from the hashes that the sweep has listed, and returns how many.
    pub(crate) fn sweep_due_hashes(&mut self, keyspace: &mut Keyspace<'_>, limit: usize) -> usize {
        let mut removed = 0;
        while removed < limit
            && let Some((id, hash)) = self.due_hashes.pop()
        {
            let (shard, local) = keyspace.shard(id);
            shard.with_key(hash, local, |locked| {
                removed += locked.expire_fields(locked.local.unix_ms, limit - removed)
            });
            if removed == limit {
                self.due_hashes.push((id, hash));
            }
        }
        keyspace.finish();
        removed
    }
}
