//! Moving entries out of the allocator's sparse slabs.
//!
//! When value sizes shift, a few survivors pin each slab of the old size, and the process can take twice what
//! its keys need. A copy lands in a slab that is filling up, so copying the survivors frees the old ones.

use std::marker::PhantomData;

use crate::entry::Entry;
use crate::keyspace::Keyspace;
use crate::store::ShardId;
use crate::table::Place;

const BUCKETS_PER_STEP: usize = 64;
/// Under this much data, waste is small and mostly cannot be helped.
const MIN_USED_BYTES: u64 = 32 << 20;
/// A slab with more than this share of free places is vacated.
const MAX_FREE_SHARE: f32 = 0.1;
/// Steps follow each other while recent ones found this much waste per byte of data.
const MAX_WASTE: f32 = 0.04;
/// The weight that earlier steps keep in that estimate.
const MEMORY: f32 = 0.9;
/// Larger values have pages of their own.
const MAX_MOVED_BYTES: usize = 16 * 1024;

/// The start of a block of the global allocator, which stays allocated for `'a`. Only the store makes these.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Allocation<'a>(*const u8, PhantomData<&'a Entry>);

impl Allocation<'_> {
    pub fn as_ptr(self) -> *const u8 {
        self.0
    }
}

/// What compaction needs from the allocator.
pub trait Slabs {
    /// For each allocation, the share of its slab that is free.
    fn free_shares_of(&self, allocations: &[Allocation<'_>]) -> Vec<f32> {
        #[allow(deprecated)]
        self.free_shares(&allocations.iter().map(|allocation| allocation.as_ptr()).collect::<Vec<_>>())
    }

    /// Like [`Slabs::free_shares_of`], for an allocator that can be asked about any address at all.
    #[deprecated(note = "nothing proves that these pointers are live: implement `free_shares_of`")]
    fn free_shares(&self, allocations: &[*const u8]) -> Vec<f32> {
        vec![0.0; allocations.len()]
    }

    /// Runs `work` so that what it frees is not what it is given next.
    fn without_reuse(&self, work: &mut dyn FnMut());
}

/// One thread's progress.
#[derive(Default)]
pub(crate) struct Compaction {
    shard: usize,
    bucket: usize,
    /// Bytes of data and of waste in recent steps.
    recent: [f32; 2],
}

impl Entry {
    /// The allocation that holds most of the entry, as far as can be told.
    fn main_allocation(&self) -> Allocation<'_> {
        let apart = (!self.is_inline() && !self.is_compressed()).then(|| self.string()).flatten();
        let apart = apart.filter(|string| !string.is_empty());
        Allocation(apart.map_or(self.allocation(), <[u8]>::as_ptr), PhantomData)
    }

    /// An equal entry that does not share that allocation with this one.
    fn moved(self) -> Entry {
        match self.shared() {
            Some(string) => self.with_string(string),
            None => self.copy_as(self.key()).in_place_of(&self),
        }
    }
}

impl Keyspace<'_> {
    /// Compacts a part of one of every `threads`th shard from `thread` on, and says whether enough is being
    /// wasted to go on at once. Otherwise a call now and then is a cheap check.
    pub fn compaction_step(&mut self, slabs: &dyn Slabs, thread: usize, threads: usize) -> bool {
        let (store, from) = (self.store, self.compaction.shard);
        let occupied_from = |from| store.next_marked_shard(from, |database| &database.occupied);
        let mut shards = std::iter::successors(occupied_from(from), |id| occupied_from(id.number() + 1));
        let next = shards.find(|id| id.number() % threads == thread);
        let Some(id) = next.filter(|_| store.used_memory() >= MIN_USED_BYTES) else {
            // A pause after each lap bounds the cost of waste that moving cannot cure.
            self.compaction = Compaction::default();
            return false;
        };
        let start = if id.number() == from { self.compaction.bucket } else { 0 };
        let (found, more) = self.compact(slabs, id, start);
        self.unlock();
        let [data, waste] = [0, 1].map(|index| self.compaction.recent[index] * MEMORY + found[index]);
        let (shard, bucket) =
            if more { (id.number(), start + BUCKETS_PER_STEP) } else { (id.number() + 1, 0) };
        self.compaction = Compaction { shard, bucket, recent: [data, waste] };
        waste > data * MAX_WASTE
    }

    /// Returns the bytes of data and of waste that it saw, and whether the shard has more buckets.
    fn compact(&mut self, slabs: &dyn Slabs, id: ShardId, start: usize) -> ([f32; 2], bool) {
        let (shard, local) = self.shard(id);
        if shard.is_in_snapshot() {
            return ([0.0; 2], false);
        }
        let entries = || (start..start + BUCKETS_PER_STEP).flat_map(|bucket| shard.table.bucket(bucket));
        entries().for_each(|(_, entry)| entry.prefetch());
        let movable: Vec<(Place, &Entry)> =
            entries().filter(|(_, entry)| entry.memory() <= MAX_MOVED_BYTES).collect();
        let free_shares = slabs
            .free_shares_of(&movable.iter().map(|(_, entry)| entry.main_allocation()).collect::<Vec<_>>());
        let (mut waste, mut sparse) = (0.0, Vec::new());
        for ((place, entry), free) in
            movable.iter().zip(free_shares).filter(|(_, free)| *free > MAX_FREE_SHARE)
        {
            waste += entry.memory() as f32 * free / (1.0 - free);
            sparse.push(*place);
        }
        let data = entries().map(|(_, entry)| entry.memory()).sum::<usize>() as f32;
        if !sparse.is_empty() {
            slabs.without_reuse(&mut || {
                for place in &sparse {
                    let bytes = shard.begin_change(*place);
                    shard.table.rebuild(*place, Entry::moved);
                    shard.end_change(*place, bytes, local);
                }
            });
        }
        ([data, waste], start + BUCKETS_PER_STEP < shard.table.buckets())
    }
}
