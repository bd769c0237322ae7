//! A database's tags by name. The index holds none of them, so each goes with its last value.
//!
//! A stripe's lock is the last to be taken. Dropping a tag takes it, so no tag is dropped under it.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;
use hashbrown::HashTable;
use herdless_collections::allocation_size;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Places;
use crate::base::{KeyHash, KeyHasher};

/// So many that growing one is a small step, and threads rarely meet.
const STRIPES: usize = 256;
/// The stamp of what has not happened.
pub(crate) const NEVER: i64 = i64::MAX;
/// A stamp is a Unix millisecond over so many bits that number the latest snapshot's cut, which orders the two.
const CUT_BITS: u32 = u16::BITS;

/// One of a value's tags.
#[derive(Clone)]
pub struct Tag(Arc<Cohort>);

/// The values that got a tag since it was last made stale. Each thus knows when its own grace began.
struct Cohort {
    name: Arc<Name>,
    staled: AtomicI64,
    /// Empty from its invalidation on, when the sweep takes them over.
    places: Mutex<Places>,
}

/// A tag from its first value until it is deleted.
struct Name {
    deleted: AtomicI64,
    index: Arc<Index>,
    bytes: Box<[u8]>,
    hash: u64,
}

impl PartialEq for Tag {
    fn eq(&self, other: &Tag) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Tag {
    #[inline]
    pub fn name(&self) -> &[u8] {
        &self.0.name.bytes
    }

    /// The Unix milliseconds at which it was deleted and made stale, or [`NEVER`].
    #[inline]
    pub(crate) fn stamps(&self, as_of_cut: Option<u16>) -> (i64, i64) {
        let read = |stamp: &AtomicI64| match stamp.load(Relaxed) {
            stamp if stamp == NEVER || as_of_cut == Some(stamp as u16) => NEVER,
            stamp => stamp >> CUT_BITS,
        };
        (read(&self.0.name.deleted), read(&self.0.staled))
    }

    pub(crate) fn is_in(&self, index: &Arc<Index>) -> bool {
        Arc::ptr_eq(&self.0.name.index, index)
    }

    /// Notes that a value with this tag has come into the table. Gives the bytes that this has taken.
    pub(crate) fn add_place(&self, hash: KeyHash) -> usize {
        self.change_places(|places| places.add(hash.short())).max(0) as usize
    }

    pub(crate) fn remove_place(&self, hash: KeyHash) {
        self.change_places(|places| places.remove(hash.short()));
    }

    fn change_places(&self, change: impl FnOnce(&mut Places)) -> isize {
        let (mut places, name) = (self.0.places.lock(), &self.0.name);
        let before = places.memory();
        change(&mut places);
        let grown = places.memory() - before;
        drop(places);
        if grown != 0 {
            name.index.change(name.hash, |_, growth| *growth += grown);
        }
        grown
    }
}

/// The tags that values have, and the memory that they take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TagTotals {
    pub tags: usize,
    pub bytes: usize,
}

struct Slot {
    hash: u64,
    name: Weak<Name>,
    cohort: Weak<Cohort>,
}

#[derive(Default)]
struct Stripe {
    slots: HashTable<Slot>,
    /// What is counted as used memory; `None` once the database has been flushed.
    booked: Option<usize>,
}

/// The names that a search has looked at, to be dropped after its lock.
type Seen = SmallVec<[Arc<Name>; 1]>;

impl Stripe {
    /// The slot of a tag that has values. Its name is then the last of `seen`.
    fn find(&mut self, hash: u64, bytes: &[u8], seen: &mut Seen) -> Option<&mut Slot> {
        self.slots.find_mut(hash, |slot| {
            let Some(name) = (slot.hash == hash).then(|| slot.name.upgrade()).flatten() else { return false };
            let is_wanted = *name.bytes == *bytes;
            seen.push(name);
            is_wanted
        })
    }

    fn remove(&mut self, name: &Name) {
        if let Ok(found) = self.slots.find_entry(name.hash, |slot| std::ptr::eq(slot.name.as_ptr(), name)) {
            found.remove();
        }
        if self.slots.len() * 4 <= self.slots.capacity() {
            self.slots.shrink_to(self.slots.len() * 2, |slot| slot.hash);
        }
    }
}

pub(crate) struct Index {
    stripes: Box<[Mutex<Stripe>]>,
    hasher: KeyHasher,
    /// The store's. A tag's last value may be dropped on any thread.
    used_memory: Arc<CachePadded<AtomicI64>>,
}

fn shared_bytes<T>() -> usize {
    allocation_size(2 * size_of::<usize>() + size_of::<T>())
}

impl Name {
    fn memory(&self) -> usize {
        shared_bytes::<Name>() + allocation_size(self.bytes.len())
    }
}

impl Index {
    pub fn new(hasher: KeyHasher, used_memory: Arc<CachePadded<AtomicI64>>) -> Index {
        let stripe = |_| Mutex::new(Stripe { booked: Some(0), ..Stripe::default() });
        Index { stripes: (0..STRIPES).map(stripe).collect(), hasher, used_memory }
    }

    /// Runs `work`, which adds to its second argument what it allocates beside the table, and books the result.
    fn change<T>(&self, hash: u64, work: impl FnOnce(&mut Stripe, &mut isize) -> T) -> (T, isize) {
        // The table uses the lowest bits and the highest.
        let stripe = &mut *self.stripes[(hash >> 32) as usize % STRIPES].lock();
        let table_bytes = |stripe: &Stripe| allocation_size(stripe.slots.allocation_size()) as isize;
        let mut growth = -table_bytes(stripe);
        let result = work(stripe, &mut growth);
        growth += table_bytes(stripe);
        if let Some(booked) = stripe.booked.as_mut().filter(|_| growth != 0) {
            *booked = booked.wrapping_add_signed(growth);
            self.used_memory.fetch_add(growth as i64, Relaxed);
        }
        (result, growth)
    }

    /// The tag for a value that is being written.
    pub fn tag(self: &Arc<Index>, bytes: &[u8], added_bytes: &mut usize) -> Tag {
        let (hash, mut seen) = (self.hasher.hash(bytes).bits(), Seen::new());
        let (cohort, growth) = self.change(hash, |stripe, growth| {
            let slot = match stripe.find(hash, bytes, &mut seen) {
                Some(slot) => slot,
                None => {
                    let (deleted, index) = (NEVER.into(), self.clone());
                    let name = Arc::new(Name { deleted, index, bytes: bytes.into(), hash });
                    *growth += name.memory() as isize;
                    let slot = Slot { hash, name: Arc::downgrade(&name), cohort: Weak::new() };
                    seen.push(name);
                    stripe.slots.insert_unique(hash, slot, |slot| slot.hash).into_mut()
                }
            };
            slot.cohort.upgrade().unwrap_or_else(|| {
                let name = seen.pop().expect("the slot's name");
                let cohort = Arc::new(Cohort { name, staled: NEVER.into(), places: Mutex::default() });
                *growth += shared_bytes::<Cohort>() as isize;
                slot.cohort = Arc::downgrade(&cohort);
                cohort
            })
        });
        *added_bytes += growth.max(0) as usize;
        Tag(cohort)
    }

    /// Stamps a tag. If any value has it, gives the places of those that no earlier stamp has reached.
    pub fn invalidate(&self, bytes: &[u8], how: Invalidation, (cut, unix_ms): (u16, i64)) -> Option<Places> {
        let (hash, mut seen, mut cohort) = (self.hasher.hash(bytes).bits(), Seen::new(), None);
        let now = unix_ms.min((NEVER >> CUT_BITS) - 1) << CUT_BITS | i64::from(cut);
        let stamp = |stripe: &mut Stripe, growth: &mut isize| {
            cohort = std::mem::take(&mut stripe.find(hash, bytes, &mut seen)?.cohort).upgrade();
            let name = seen.last().expect("the slot's name");
            match how {
                Invalidation::Delete => {
                    name.deleted.store(now, Relaxed);
                    stripe.remove(name);
                }
                // Without a current cohort, every value has an earlier stamp still to be carried out.
                Invalidation::Stale => cohort.as_ref()?.staled.store(now, Relaxed),
            }
            let places =
                cohort.as_ref().map(|cohort| std::mem::take(&mut *cohort.places.lock())).unwrap_or_default();
            *growth -= places.memory();
            Some(places)
        };
        self.change(hash, stamp).0
    }

    /// Stops counting memory, as for the flushed values that hold these tags until they are freed.
    pub fn write_off(&self) {
        let bytes: usize = self.stripes.iter().filter_map(|stripe| stripe.lock().booked.take()).sum();
        self.used_memory.fetch_sub(bytes as i64, Relaxed);
    }

    pub fn add_to(&self, totals: &mut TagTotals) {
        for stripe in self.stripes.iter().map(Mutex::lock) {
            totals.tags += stripe.slots.len();
            totals.bytes += stripe.booked.unwrap_or(0);
        }
    }
}

impl Drop for Cohort {
    fn drop(&mut self) {
        let bytes = shared_bytes::<Cohort>() as isize + self.places.get_mut().memory();
        self.name.index.change(self.name.hash, |_, growth| *growth -= bytes);
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        self.index.change(self.hash, |stripe, growth| {
            stripe.remove(self);
            *growth -= self.memory() as isize;
        });
    }
}

/// What is to happen to the values that have a tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalidation {
    /// As by `DEL`.
    Delete,
    /// As by `XSTALE`.
    Stale,
}
