//! A shard's hash table: linear probing over buckets of one cache line.
//!
//! ```text
//! bucket: | 7 tags | displaced bits | 7 thin pointers |
//! ```
//!
//! A key's home is `position * buckets / 2^32`, so a table can have any size, grows by a fifth at a time,
//! and keeps keys in the order of their positions. That makes a position a `SCAN` cursor that survives
//! every resize. A key lies past its home only if the buckets before it are full: removal moves such
//! keys back, so there are no tombstones and churn does not wear the table.

use std::ops::Range;

use herdless_collections::allocation_size;

use crate::base::{KeyHash, KeyHasher, POSITIONS};
use crate::entry::Entry;

const SLOTS: usize = 7;
/// Keys per four buckets at which the table grows: 82% of the slots.
const MAX_LOAD: usize = 23;

#[inline(always)]
fn home(position: u64, buckets: usize) -> usize {
    ((position * buckets as u64) >> 32) as usize
}

/// `==`, without a call for the usual lengths.
#[inline(always)]
fn is_same_key(one: &[u8], other: &[u8]) -> bool {
    fn same_ends<const N: usize>(one: &[u8], other: &[u8]) -> bool {
        one.first_chunk::<N>() == other.first_chunk() && one.last_chunk::<N>() == other.last_chunk()
    }
    match one.len() {
        length if length != other.len() => false,
        8..=16 => same_ends::<8>(one, other),
        17..=32 => same_ends::<16>(one, other),
        _ => one == other,
    }
}

#[derive(Default)]
#[repr(C, align(64))]
struct Bucket {
    /// A tag per slot, then a bit per slot whose key has an earlier home.
    control: [u8; SLOTS + 1],
    slots: [Option<Entry>; SLOTS],
}

impl Bucket {
    /// The slots whose tag is `tag`.
    #[inline(always)]
    fn tagged(&self, tag: u8) -> impl Iterator<Item = usize> + use<> {
        const LOW_BITS: u64 = 0x7f7f_7f7f_7f7f_7f7f;
        let difference = u64::from_le_bytes(self.control) ^ u64::from_le_bytes([tag; 8]);
        let mut zero_bytes = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS) << 8 >> 8;
        std::iter::from_fn(move || {
            let slot = (zero_bytes != 0).then(|| zero_bytes.trailing_zeros() as usize / 8);
            zero_bytes &= zero_bytes.wrapping_sub(1);
            slot
        })
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        self.tagged(0).next().is_none()
    }

    #[inline(always)]
    fn put(&mut self, slot: usize, tag: u8, displaced: bool, entry: Entry) {
        self.control[slot] = tag;
        self.control[SLOTS] |= u8::from(displaced) << slot;
        self.slots[slot] = Some(entry);
    }

    fn take(&mut self, slot: usize) -> Entry {
        self.control[slot] = 0;
        self.control[SLOTS] &= !(1 << slot);
        self.slots[slot].take().expect("a place names an occupied slot")
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.slots.iter().flatten()
    }
}

/// Where an entry lies, until the next insertion or removal.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    bucket: u32,
    slot: u8,
}

impl Place {
    #[inline(always)]
    fn new(bucket: usize, slot: usize) -> Place {
        Place { bucket: bucket as u32, slot: slot as u8 }
    }
}

/// A table's address and size in one word, from which a bucket can be prefetched without the lock.
#[derive(Clone, Copy)]
pub struct TableHint(pub u64);

impl TableHint {
    const SIZE_BITS: u32 = 22;

    #[inline(always)]
    pub fn bucket_address(self, hash: KeyHash) -> usize {
        let buckets = self.0 as usize & ((1 << Self::SIZE_BITS) - 1);
        ((self.0 >> Self::SIZE_BITS) as usize + home(hash.position(), buckets))
            .wrapping_mul(size_of::<Bucket>())
    }
}

#[derive(Default)]
pub struct Table {
    buckets: Box<[Bucket]>,
    len: usize,
}

impl Table {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn buckets(&self) -> usize {
        self.buckets.len()
    }

    /// The bytes of the buckets alone.
    #[inline]
    pub fn memory(&self) -> usize {
        size_of_val(&*self.buckets)
    }

    pub fn hint(&self) -> TableHint {
        let line = (self.buckets.as_ptr().addr() / size_of::<Bucket>()) as u64;
        TableHint(line << TableHint::SIZE_BITS | self.buckets.len() as u64)
    }

    #[inline(always)]
    fn after(&self, bucket: usize) -> usize {
        if bucket + 1 == self.buckets.len() { 0 } else { bucket + 1 }
    }

    /// The first entry on `hash`'s probe path that has its tag and is `wanted`.
    #[inline(always)]
    pub fn probe(&self, hash: KeyHash, mut wanted: impl FnMut(&Entry) -> bool) -> Option<Place> {
        let mut index = home(hash.position(), self.buckets.len());
        loop {
            let bucket = self.buckets.get(index)?;
            for slot in bucket.tagged(hash.tag()) {
                if bucket.slots.get(slot).and_then(Option::as_ref).is_some_and(&mut wanted) {
                    return Some(Place::new(index, slot));
                }
            }
            if !bucket.is_full() {
                return None;
            }
            index = self.after(index);
        }
    }

    #[inline(always)]
    pub fn find(&self, hash: KeyHash, key: &[u8]) -> Option<Place> {
        self.probe(hash, |entry| is_same_key(entry.key(), key))
    }

    /// For one who has kept only a key's hash.
    pub fn find_by_hash(&self, hash: KeyHash, hasher: &KeyHasher) -> Option<Place> {
        self.probe(hash, |entry| hasher.hash(entry.key()) == hash)
    }

    /// Starts loading the entry that `hash` most likely names.
    #[inline(always)]
    pub fn prefetch_entry(&self, hash: KeyHash) {
        self.probe(hash, |entry| {
            entry.prefetch_with_value();
            true
        });
    }

    #[inline(always)]
    pub fn get(&self, place: Place) -> &Entry {
        self.buckets[place.bucket as usize].slots[usize::from(place.slot)].as_ref().expect("an occupied slot")
    }

    #[inline(always)]
    pub fn get_mut(&mut self, place: Place) -> &mut Entry {
        self.buckets[place.bucket as usize].slots[usize::from(place.slot)].as_mut().expect("an occupied slot")
    }

    /// Replaces an entry with what `change` makes of it, which must have the same key.
    pub fn rebuild(&mut self, place: Place, change: impl FnOnce(Entry) -> Entry) {
        let slot = &mut self.buckets[place.bucket as usize].slots[usize::from(place.slot)];
        *slot = slot.take().map(change);
    }

    /// Adds an entry whose key is not in the table.
    #[inline]
    pub fn insert(&mut self, hash: KeyHash, entry: Entry, hasher: &KeyHasher) -> Place {
        if (self.len + 1) * 4 > self.buckets.len() * MAX_LOAD {
            self.resize(self.buckets.len() + self.buckets.len().div_ceil(5), hasher);
        }
        self.len += 1;
        self.settle(hash, entry)
    }

    #[inline(always)]
    fn settle(&mut self, hash: KeyHash, entry: Entry) -> Place {
        let home = home(hash.position(), self.buckets.len());
        let mut index = home;
        loop {
            if let Some(slot) = self.buckets[index].tagged(0).next() {
                self.buckets[index].put(slot, hash.tag(), index != home, entry);
                return Place::new(index, slot);
            }
            index = self.after(index);
        }
    }

    /// Takes an entry out. Others may move, but only backward and never to before `place`'s bucket.
    pub fn remove(&mut self, place: Place, hasher: &KeyHasher) -> Entry {
        let (mut hole, mut hole_slot) = (place.bucket as usize, usize::from(place.slot));
        let mut passable = self.buckets[hole].is_full();
        let removed = self.buckets[hole].take(hole_slot);
        self.len -= 1;
        let count = self.buckets.len();
        let mut index = hole;
        while passable {
            index = self.after(index);
            let bucket = &self.buckets[index];
            passable = bucket.is_full();
            let distance_from = |bucket: usize| (index + count - bucket) % count;
            let movable = (0..SLOTS).filter(|slot| bucket.control[SLOTS] >> slot & 1 == 1).find_map(|slot| {
                let hash = hasher.hash(bucket.slots[slot].as_ref()?.key());
                let home = home(hash.position(), count);
                (distance_from(home) >= distance_from(hole)).then_some((slot, hash.tag(), home))
            });
            if let Some((slot, tag, home)) = movable {
                let entry = self.buckets[index].take(slot);
                self.buckets[hole].put(hole_slot, tag, hole != home, entry);
                (hole, hole_slot) = (index, slot);
            }
        }
        removed
    }

    /// Gives memory back once the table is mostly empty.
    #[inline]
    pub fn shrink(&mut self, hasher: &KeyHasher) {
        if self.len == 0 {
            self.buckets = Box::default();
        } else if self.len < self.buckets.len() * 2 && self.buckets.len() > 2 {
            self.resize(self.len.div_ceil(4), hasher);
        }
    }

    #[cold]
    fn resize(&mut self, at_least: usize, hasher: &KeyHasher) {
        const LOOKAHEAD: usize = 4;
        let count = allocation_size(at_least.max(1) * size_of::<Bucket>()) / size_of::<Bucket>();
        let mut old = std::mem::replace(&mut self.buckets, (0..count).map(|_| Bucket::default()).collect());
        for index in 0..old.len() {
            old.get(index + LOOKAHEAD).into_iter().flat_map(Bucket::entries).for_each(Entry::prefetch);
            for entry in old[index].slots.iter_mut().filter_map(Option::take) {
                self.settle(hasher.hash(entry.key()), entry);
            }
        }
    }

    /// The entries of one bucket.
    #[inline]
    pub fn bucket(&self, index: usize) -> impl Iterator<Item = (Place, &Entry)> {
        let slots = self.buckets.get(index).into_iter().flat_map(|bucket| bucket.slots.iter().enumerate());
        slots.filter_map(move |(slot, entry)| Some((Place::new(index, slot), entry.as_ref()?)))
    }

    pub fn first_in(&self, bucket: usize, wanted: impl Fn(&Entry) -> bool) -> Option<Place> {
        self.bucket(bucket).find(|(_, entry)| wanted(entry)).map(|(place, _)| place)
    }

    /// Visits every entry whose position is in a range that starts at `from`, holds about `keys` keys,
    /// and is returned.
    pub fn scan(
        &self,
        from: u64,
        keys: usize,
        hasher: &KeyHasher,
        mut visit: impl FnMut(&Entry),
    ) -> Range<u64> {
        let count = self.buckets.len();
        let span = (POSITIONS as u128 * keys as u128).checked_div(self.len as u128).unwrap_or(u128::MAX);
        let range = from..from + span.clamp(1, u128::from(POSITIONS - from)) as u64;
        let (first, last) = (home(range.start, count), home(range.end - 1, count));
        for step in first..first + count {
            let bucket = &self.buckets[step % count];
            self.buckets[(step + 1) % count].entries().for_each(Entry::prefetch);
            bucket
                .entries()
                .filter(|entry| range.contains(&hasher.hash(entry.key()).position()))
                .for_each(&mut visit);
            if step >= last && !bucket.is_full() {
                break;
            }
        }
        range
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::entry::Value;

    /// Inserts or removes a random key, in both the table and its model.
    fn churn(
        table: &mut Table,
        model: &mut HashMap<Vec<u8>, Vec<u8>>,
        hasher: &KeyHasher,
        rng: &mut SmallRng,
        grow: f64,
    ) {
        let key = rng.random_range(0..600u32).to_string().into_bytes();
        let hash = hasher.hash(&key);
        let found = table.find(hash, &key);
        assert_eq!(found.and_then(|place| table.get(place).string()), model.get(&key).map(Vec::as_slice));
        match (found, rng.random_bool(grow)) {
            (None, true) => {
                let value = rng.random::<u32>().to_le_bytes();
                table.insert(hash, Entry::new(&key, Value::Bytes(&value), None, None), hasher);
                model.insert(key, value.to_vec());
            }
            (Some(place), false) => {
                assert_eq!(table.remove(place, hasher).key(), key);
                table.shrink(hasher);
                model.remove(&key);
            }
            _ => {}
        }
        assert_eq!(table.len(), model.len());
    }

    #[test]
    fn keys_that_differ_in_any_byte_are_told_apart() {
        for (length, position) in
            (0..40).flat_map(|length| (0..length).map(move |position| (length, position)))
        {
            let (key, mut other) = (vec![0; length], vec![0; length]);
            assert!(is_same_key(&key, &other) && !is_same_key(&key[1..], &other));
            other[position] = 1;
            assert!(!is_same_key(&key, &other));
        }
    }

    #[test]
    fn agrees_with_a_hash_map() {
        for seed in 0..8 {
            let (hasher, mut rng) = (KeyHasher::new(seed), SmallRng::seed_from_u64(seed));
            let (mut table, mut model) = (Table::default(), HashMap::new());
            for grow in [0.9, 0.5, 0.02, 0.7, 0.0] {
                (0..8000).for_each(|_| churn(&mut table, &mut model, &hasher, &mut rng, grow));
            }
            assert_eq!((table.len(), table.memory()), (0, 0));
        }
    }

    #[test]
    fn a_scan_sees_each_lasting_key_once_while_the_table_resizes() {
        for seed in 0..20 {
            let (hasher, mut rng) = (KeyHasher::new(seed), SmallRng::seed_from_u64(seed));
            let (mut table, mut model) = (Table::default(), HashMap::new());
            (0..400).for_each(|_| churn(&mut table, &mut model, &hasher, &mut rng, 1.0));
            let mut lasting: HashSet<_> = model.keys().cloned().collect();
            let (mut seen, mut cursor) = (HashSet::new(), 0);
            while cursor < POSITIONS {
                cursor =
                    table.scan(cursor, 5, &hasher, |entry| assert!(seen.insert(entry.key().to_vec()))).end;
                for _ in 0..20 {
                    churn(&mut table, &mut model, &hasher, &mut rng, if seed % 2 == 0 { 0.95 } else { 0.05 });
                    lasting.retain(|key| model.contains_key(key));
                }
            }
            assert!(!lasting.is_empty() && lasting.is_subset(&seen));
        }
    }
}
