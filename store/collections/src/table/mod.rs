//! The large form of hashes, sets and sorted sets: a map from bytes to bytes.
//!
//! ```text
//! index:    hash of key -> position
//! records:  0: | key length | key | value |    1: ...    dense: the last fills any hole
//! ```
//!
//! Dense positions make sampling uniform. They also give SCAN its guarantee: records only ever move
//! down, so a cursor that walks from the end to the start misses none.

mod records;
mod removal;

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::allocation_size;
use records::Records;
pub(crate) use removal::Removal;

/// In place of a key's length, this says that four bytes of length follow.
const LONG_KEY: u8 = u8::MAX;
/// How many positions each write moves to a resized index.
const MIGRATION_STEP: usize = 128;

#[derive(Clone, Debug, Default)]
pub(crate) struct Table {
    records: Records,
    hasher: RandomState,
    index: HashTable<u32>,
    /// The index before the last resize, which writes empty a step at a time so that none stalls.
    old_index: HashTable<u32>,
    /// Every position in `old_index` is below this.
    unmigrated: usize,
}

#[inline]
fn split(record: &[u8]) -> (&[u8], &[u8]) {
    match *record {
        [LONG_KEY, a, b, c, d, ref rest @ ..] => rest.split_at(u32::from_le_bytes([a, b, c, d]) as usize),
        _ => record[1..].split_at(record[0].into()),
    }
}

impl Table {
    /// A copy without the index, which is the one part that copies cannot share. It must not be changed.
    pub fn view(&self) -> Table {
        Table { records: self.records.clone(), ..Table::default() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Heap bytes, without the table's own box.
    pub fn memory(&self) -> usize {
        let indexes = [&self.index, &self.old_index].map(|index| allocation_size(index.allocation_size()));
        self.records.memory() + indexes[0] + indexes[1]
    }

    pub fn sample_block(&self) -> &[u8] {
        self.records.sample_block()
    }

    /// The key and value at `position`.
    #[inline]
    pub fn at(&self, position: usize) -> (&[u8], &[u8]) {
        split(self.records.get(position))
    }

    #[inline]
    pub fn position(&self, key: &[u8]) -> Option<usize> {
        if self.index.is_empty() && self.old_index.is_empty() {
            return self.search(key);
        }
        self.find(self.hasher.hash_one(key), key)
    }

    #[cold]
    fn search(&self, key: &[u8]) -> Option<usize> {
        (0..self.len()).find(|position| self.at(*position).0 == key)
    }

    #[inline]
    fn find(&self, hash: u64, key: &[u8]) -> Option<usize> {
        let has_key = |&position: &u32| self.at(position as usize).0 == key;
        let found = self.index.find(hash, has_key).or_else(|| self.old_index.find(hash, has_key));
        found.map(|&position| position as usize)
    }

    /// Adds the pair at the end, unless the key is there already: then its position is returned.
    pub fn find_or_push(&mut self, key: &[u8], value: &[u8]) -> Option<usize> {
        let hash = self.hasher.hash_one(key);
        if let Some(position) = self.find(hash, key) {
            return Some(position);
        }
        if self.index.len() == self.index.capacity() {
            self.resize();
        }
        let position = self.len();
        with_record(key, value, |parts| self.records.push(parts));
        self.add_to_index(hash, position);
        self.migrate(MIGRATION_STEP);
        None
    }

    /// Changes the value of `key`, which lies at `position`.
    pub fn replace(&mut self, position: usize, key: &[u8], value: &[u8]) {
        with_record(key, value, |parts| self.records.set(position, parts));
        self.migrate(MIGRATION_STEP);
    }

    /// Whether the key was there.
    pub fn remove(&mut self, key: &[u8]) -> bool {
        self.position(key).map(|position| self.swap_remove(position)).is_some()
    }

    /// Removes a pair, and moves the last one into its place.
    pub fn swap_remove(&mut self, position: usize) {
        self.slot(position).remove();
        let last = self.len() - 1;
        if position != last {
            *self.slot(last).get_mut() = position as u32;
        }
        self.records.swap_remove(position);
        self.shrink();
    }

    /// Like [`Table::swap_remove`] for many pairs, in a time that grows with the whole table.
    pub fn remove_all(&mut self, removal: &Removal) {
        for index in [&mut self.index, &mut self.old_index] {
            index.retain(|position| {
                let stays = !removal.takes(*position);
                *position = removal.new_position(*position);
                stays
            });
        }
        let mut record = Vec::new();
        for position in (removal.kept as u32..self.len() as u32).filter(|position| !removal.takes(*position))
        {
            self.records.get(position as usize).clone_into(&mut record);
            self.records.set(removal.new_position(position) as usize, &[&record]);
        }
        self.records.truncate(removal.kept);
        self.shrink();
    }

    fn shrink(&mut self) {
        self.unmigrated = self.unmigrated.min(self.len());
        if self.len() < self.index.num_buckets() / 8 {
            self.resize();
        }
        self.migrate(MIGRATION_STEP);
    }

    /// The positions that one SCAN call covers. Their start is the next cursor.
    pub fn scan(&self, cursor: u64, count: usize) -> Range<usize> {
        let end = if cursor == 0 { self.len() } else { cursor.min(self.len() as u64) as usize };
        end.saturating_sub(count)..end
    }

    fn slot(&mut self, position: usize) -> hashbrown::hash_table::OccupiedEntry<'_, u32> {
        let hash = self.hasher.hash_one(self.at(position).0);
        let is_it = |&other: &u32| other as usize == position;
        let found = self.index.find_entry(hash, is_it).ok();
        found.or_else(|| self.old_index.find_entry(hash, is_it).ok()).expect("every record is indexed")
    }

    fn add_to_index(&mut self, hash: u64, position: usize) {
        let Table { records, hasher, index, .. } = self;
        let rehash = |&position: &u32| hasher.hash_one(split(records.get(position as usize)).0);
        index.insert_unique(hash, position.try_into().expect("under 2^32 items"), rehash);
    }

    #[cold]
    fn resize(&mut self) {
        self.migrate(usize::MAX);
        let resized = HashTable::with_capacity(self.len() + self.len() / 4 + 1);
        self.old_index = std::mem::replace(&mut self.index, resized);
        self.unmigrated = self.len();
    }

    #[inline]
    fn migrate(&mut self, steps: usize) {
        if self.old_index.allocation_size() == 0 {
            return;
        }
        let start = self.unmigrated.saturating_sub(steps);
        for position in start..self.unmigrated {
            let hash = self.hasher.hash_one(self.at(position).0);
            if let Ok(slot) = self.old_index.find_entry(hash, |&other| other as usize == position) {
                slot.remove();
                self.add_to_index(hash, position);
            }
        }
        self.unmigrated = start;
        if start == 0 {
            self.old_index = HashTable::new();
        }
    }
}

fn with_record(key: &[u8], value: &[u8], write: impl FnOnce(&[&[u8]])) {
    if key.len() < LONG_KEY.into() {
        write(&[&[key.len() as u8], key, value]);
    } else {
        write(&[&[LONG_KEY], &(key.len() as u32).to_le_bytes(), key, value]);
    }
}
