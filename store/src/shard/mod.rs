//! One lock's worth of keys, and the books kept on them.
//!
//! Every change to an entry goes through [`Shard::insert`], [`Shard::replace`], [`Shard::remove`],
//! [`Shard::erase`] or a pair of [`Shard::begin_change`] and [`Shard::end_change`]. A snapshot relies on that.

mod adaptive;
mod hot;
mod rare_expiries;
mod snapshot_cursor;
mod store;
mod table;
mod thread_state;
mod tracking;
mod usage;

pub(crate) use adaptive::*;
pub(crate) use hot::*;
pub(crate) use rare_expiries::RareExpiries;
pub(crate) use snapshot_cursor::*;
pub use store::*;
pub(crate) use table::*;
pub use thread_state::*;
pub(crate) use tracking::*;
pub(crate) use usage::*;

use std::sync::atomic::Ordering::Relaxed;

use crate::base::prefetch::CACHE_LINE;
use crate::base::{KeyHash, ShardId, ShardLock};
use crate::entry::Entry;
use crate::state::{LoadStates, Observers};

/// What is known about keys besides their values. It is never evicted.
#[derive(Default)]
pub(crate) struct ShardMetadata {
    pub loads: LoadStates,
    pub tracked: Tracked,
    pub observers: Observers,
    pub cursor: Option<SnapshotCursor>,
}

/// The fields that a plain command needs come first, to share a cache line with the lock.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Shard {
    pub table: Table,
    /// `None` while no key here has a lease or an observer, and no snapshot is to read this shard.
    /// That is all that plain commands check.
    pub metadata: Option<Box<ShardMetadata>>,
    entry_bytes: usize,
    /// No entry here needs the sweep's attention until after this Unix millisecond.
    pub due: i64,
    /// Entries with an expiry, hidden ones included.
    pub volatile: u32,
    pub id: ShardId,
    /// Entries that plain commands do not see.
    pub hidden: u32,
    pub hidden_volatile: u32,
    /// No entry here is stale until after this Unix millisecond.
    pub stale_due: i64,
    /// Hashes with a field that expires.
    pub expiring_hashes: u32,
    /// No field here is due until after this Unix millisecond.
    pub fields_due: i64,
    pub rare_expiries: Option<Box<RareExpiries>>,
    /// Given to threads that have copied an entry.
    pub change_flag: Option<ChangeFlag>,
}

const _: () = assert!(size_of::<ShardLock<Shard>>() <= 2 * CACHE_LINE);

/// Tells the tags of a key's old and new entry.
#[inline(never)]
fn move_places(old: Option<&Entry>, new: Option<&Entry>, local: &mut ThreadState) {
    let [old_tags, new_tags] = [old, new].map(|entry| entry.map_or(&[][..], Entry::tags));
    if let Some(entry) = old.or(new).filter(|_| old_tags != new_tags) {
        let hash = local.store.hasher.hash(entry.key());
        old_tags.iter().for_each(|tag| tag.remove_place(hash));
        new_tags.iter().for_each(|tag| local.added_bytes += tag.add_place(hash));
    }
}

impl Shard {
    pub fn new(id: ShardId) -> Shard {
        Shard { id, due: i64::MAX, stale_due: i64::MAX, fields_due: i64::MAX, ..Shard::default() }
    }

    #[inline]
    pub fn insert(&mut self, hash: KeyHash, entry: Entry, local: &mut ThreadState) -> Place {
        if entry.is_tagged() {
            move_places(None, Some(&entry), local);
        }
        let table_bytes = self.table.memory();
        let place = self.table.insert(hash, entry, &local.store.hasher);
        self.table_changed(table_bytes, local);
        self.end_change(place, 0, local);
        place
    }

    #[inline(always)]
    pub fn replace(&mut self, place: Place, entry: Entry, local: &mut ThreadState) {
        let old = self.table.get(place);
        if entry.is_bare_like(old) && !self.is_in_snapshot() {
            // The usual `SET` leaves all counts as they are.
            let (before, after) = (old.memory(), entry.memory());
            self.due = self.due.min(entry.expiry().unwrap_or(i64::MAX));
            (self.entry_bytes, self.change_flag) = (self.entry_bytes - before + after, None);
            local.resized(before, after);
            return local.dispose(std::mem::replace(self.table.get_mut(place), entry), before);
        }
        if entry.is_tagged() || old.is_tagged() {
            move_places(Some(old), Some(&entry), local);
        }
        let bytes = self.unbook(place);
        let old = std::mem::replace(self.table.get_mut(place), entry);
        self.end_change(place, bytes, local);
        self.retire(old, bytes, local);
    }

    /// Takes an entry out, leaving the table's size as it is.
    #[inline]
    pub fn remove(&mut self, place: Place, local: &mut ThreadState) -> Entry {
        let (mut entry, _) = self.extract(place, local);
        if self.owes(&entry) {
            self.set_aside(entry.duplicate());
        }
        entry.set_settled(false);
        entry
    }

    /// Like [`Shard::remove`], for an entry that is not wanted. This never copies it.
    #[inline]
    pub fn erase(&mut self, place: Place, local: &mut ThreadState) {
        let (entry, bytes) = self.extract(place, local);
        self.retire(entry, bytes, local);
    }

    #[inline(always)]
    fn extract(&mut self, place: Place, local: &mut ThreadState) -> (Entry, usize) {
        if self.table.get(place).is_tagged() {
            move_places(Some(self.table.get(place)), None, local);
        }
        let bytes = self.unbook(place);
        local.resized(bytes, 0);
        (self.table.remove(place, &local.store.hasher), bytes)
    }

    #[inline]
    pub fn shrink(&mut self, local: &mut ThreadState) {
        let table_bytes = self.table.memory();
        self.table.shrink(&local.store.hasher);
        self.table_changed(table_bytes, local);
    }

    /// Takes an entry off the books, and returns its size for [`Shard::end_change`].
    #[inline(always)]
    pub fn begin_change(&mut self, place: Place) -> usize {
        if self.owes(self.table.get(place)) {
            self.set_aside(self.table.get(place).duplicate());
        }
        self.unbook(place)
    }

    #[inline(always)]
    fn unbook(&mut self, place: Place) -> usize {
        self.change_flag = None;
        let entry = self.table.get(place);
        let bytes = entry.memory();
        self.entry_bytes -= bytes;
        self.volatile -= u32::from(entry.is_volatile());
        if entry.field_expiry().is_some() {
            self.expiring_hashes -= 1;
        }
        if entry.is_hidden() {
            self.hidden -= 1;
            self.hidden_volatile -= u32::from(entry.is_volatile());
        }
        bytes
    }

    /// Puts an entry on the books.
    #[inline(always)]
    pub fn end_change(&mut self, place: Place, bytes_before: usize, local: &mut ThreadState) {
        if self.is_in_snapshot() {
            self.table.get_mut(place).set_settled(true);
        }
        if let Some(expiry) = self.table.get(place).field_expiry() {
            self.book_field_expiry(expiry, local);
        }
        let entry = self.table.get(place);
        let bytes = entry.memory();
        self.entry_bytes += bytes;
        local.resized(bytes_before, bytes);
        if entry.is_hidden() {
            self.hidden += 1;
            self.hidden_volatile += u32::from(entry.is_volatile());
        }
        let Some(expiry) = entry.expiry() else { return };
        self.volatile += 1;
        if self.volatile == 1 {
            local.store.database(self.id.db()).volatile.set(self.id.index(), true);
        }
        self.due = self.due.min(entry.due().unwrap_or(expiry));
        if entry.last_servable().is_some() {
            // `XSTALE` makes an entry stale within the millisecond of its expiry.
            let stale_after = expiry - i64::from(entry.is_stale());
            self.stale_due = self.stale_due.min(stale_after);
            local.store.stale_search.expect(stale_after);
        }
        self.list_expiry(place, local);
    }

    /// Takes all entries out at once.
    pub fn clear(&mut self, local: &mut ThreadState) -> Table {
        let old = std::mem::replace(self, Shard::new(self.id));
        self.metadata = old.metadata;
        local.resized(old.entry_bytes, 0);
        self.table_changed(old.table.memory(), local);
        old.table
    }

    /// Takes over the entries and books of `other`, and gives it these. Neither may be in a snapshot.
    pub fn exchange_entries(&mut self, other: &mut Shard, local: &ThreadState) {
        (self.change_flag, other.change_flag) = (None, None);
        std::mem::swap(self, other);
        std::mem::swap(&mut self.metadata, &mut other.metadata);
        std::mem::swap(&mut self.id, &mut other.id);
        local.store.database(self.id.db()).hints[self.id.index()].store(self.table.hint().0, Relaxed);
        local.store.stale_search.expect(self.stale_due);
    }

    pub fn metadata_mut(&mut self) -> &mut ShardMetadata {
        self.metadata.get_or_insert_default()
    }

    /// Puts plain commands back on their fast path if nothing is left beside the table.
    pub fn tidy_metadata(&mut self) {
        self.metadata.take_if(|metadata| {
            metadata.loads.by_key.is_empty()
                && metadata.tracked.is_empty()
                && metadata.observers.is_empty()
                && metadata.cursor.is_none()
        });
    }

    /// Makes this shard's marks exact.
    pub fn update_marks(&self, local: &ThreadState) {
        let database = local.store.database(self.id.db());
        database.occupied.set(self.id.index(), self.table.buckets() > 0 || self.metadata.is_some());
        database.volatile.set(self.id.index(), self.volatile > 0);
        database.expiring_fields.set(self.id.index(), self.expiring_hashes > 0);
    }

    #[inline(always)]
    fn table_changed(&mut self, bytes_before: usize, local: &mut ThreadState) {
        if self.table.memory() != bytes_before {
            local.resized(bytes_before, self.table.memory());
            self.rare_expiries = None;
            let database = local.store.database(self.id.db());
            database.hints[self.id.index()].store(self.table.hint().0, Relaxed);
            database.occupied.set(self.id.index(), true);
        }
    }

    /// Puts on the books a hash whose first field is due after `expiry`.
    pub(crate) fn book_field_expiry(&mut self, expiry: i64, local: &ThreadState) {
        self.expiring_hashes += 1;
        if self.expiring_hashes == 1 {
            local.store.database(self.id.db()).expiring_fields.set(self.id.index(), true);
        }
        self.fields_due = self.fields_due.min(expiry);
    }
}
