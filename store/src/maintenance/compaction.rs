//! Moving entries out of the allocator's sparse slabs.
//!
//! When value sizes shift, a few survivors pin each slab of the old size, and the process can take twice what
//! its keys need. A copy lands in a slab that is filling up, so copying the survivors frees the old ones.

use std::marker::PhantomData;

use herdless_collections::Collection;

use crate::base::{Counter, ShardId};
use crate::entry::Entry;
use crate::keyspace::Keyspace;
use crate::shard::Place;

const BUCKETS_PER_STEP: usize = 64;
/// Under this much data, waste is small and mostly cannot be helped.
const MIN_USED_BYTES: u64 = 32 << 20;
/// Unless the data has lately shrunk by this much, as when it is compressed.
const MIN_SHRUNK_BYTES: u64 = 2 << 20;
/// Each lap forgets one part in so many of that.
const SHRINKING_LAPS: u64 = 8;
/// A slab with more than this share of free places is vacated.
const MAX_FREE_SHARE: f32 = 0.1;
/// Steps follow each other while recent ones found this much waste per byte of data.
const MAX_WASTE: f32 = 0.04;
/// The weight that earlier steps keep in that estimate.
const MEMORY: f32 = 0.9;
/// Larger values have pages of their own.
const MAX_MOVED_BYTES: usize = 16 * 1024;
/// A larger collection would take too long to copy.
const MAX_MOVED_COLLECTION_BYTES: usize = 64 * 1024;
const MAX_BYTES_PER_STEP: usize = 1 << 20;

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
    fn free_shares_of(&self, allocations: &[Allocation<'_>]) -> Vec<f32>;

    /// Runs `work` so that what it frees is not what it is given next.
    fn without_reuse(&self, work: &mut dyn FnMut());
}

/// One thread's progress.
#[derive(Default)]
pub struct Compactor {
    shard: usize,
    bucket: usize,
    /// Bytes of data and of waste in recent steps.
    recent: [f32; 2],
    peak_bytes: u64,
}

impl Entry {
    /// The allocation that holds most of the entry, as far as can be told.
    fn main_allocation(&self) -> Allocation<'_> {
        let apart = (!self.is_inline() && !self.is_compressed()).then(|| self.string()).flatten();
        let apart =
            apart.or(self.collection().map(Collection::sample_block)).filter(|block| !block.is_empty());
        Allocation(apart.map_or(self.allocation(), <[u8]>::as_ptr), PhantomData)
    }

    fn is_movable(&self) -> bool {
        self.memory()
            <= if self.collection().is_some() { MAX_MOVED_COLLECTION_BYTES } else { MAX_MOVED_BYTES }
    }

    /// An equal entry that does not share that allocation with this one.
    fn moved(self) -> Entry {
        match self.shared() {
            Some(string) => self.with_string(string),
            None => self.copy_as(self.key()).in_place_of(&self),
        }
    }
}

impl Compactor {
    /// Compacts a part of one of every `threads`th shard from `thread` on, and says whether enough is being
    /// wasted to go on at once. Otherwise a call now and then is a cheap check.
    pub fn step(
        &mut self,
        keyspace: &mut Keyspace<'_>,
        slabs: &dyn Slabs,
        thread: usize,
        threads: usize,
    ) -> bool {
        let (store, from) = (keyspace.store, self.shard);
        let mut shards = std::iter::successors(store.next_occupied_shard(from), |id| {
            store.next_occupied_shard(id.number() + 1)
        });
        let next = shards.find(|id| id.number() % threads == thread);
        let used = store.used_memory();
        let peak_bytes = self.peak_bytes.max(used);
        let is_worthwhile = used >= MIN_USED_BYTES || peak_bytes - used >= MIN_SHRUNK_BYTES;
        let Some(id) = next.filter(|_| is_worthwhile) else {
            let forgotten = if is_worthwhile { (peak_bytes - used) / SHRINKING_LAPS } else { 0 };
            // A pause after each lap bounds the cost of waste that moving cannot cure.
            *self = Compactor { peak_bytes: peak_bytes - forgotten, ..Compactor::default() };
            return false;
        };
        let start = if id.number() == from { self.bucket } else { 0 };
        let (found, more) = compact(keyspace, slabs, id, start);
        keyspace.unlock();
        let [data, waste] = [0, 1].map(|index| self.recent[index] * MEMORY + found[index]);
        let (shard, bucket) =
            if more { (id.number(), start + BUCKETS_PER_STEP) } else { (id.number() + 1, 0) };
        *self = Compactor { shard, bucket, recent: [data, waste], peak_bytes };
        waste > data * MAX_WASTE
    }
}

/// Returns the bytes of data and of waste that it saw, and whether the shard has more buckets.
fn compact(keyspace: &mut Keyspace<'_>, slabs: &dyn Slabs, id: ShardId, start: usize) -> ([f32; 2], bool) {
    let (shard, local) = keyspace.shard(id);
    if shard.is_in_snapshot() {
        return ([0.0; 2], false);
    }
    let entries = || (start..start + BUCKETS_PER_STEP).flat_map(|bucket| shard.table.bucket(bucket));
    entries().for_each(|(_, entry)| entry.prefetch());
    let movable: Vec<(Place, &Entry)> = entries().filter(|(_, entry)| entry.is_movable()).collect();
    let free_shares =
        slabs.free_shares_of(&movable.iter().map(|(_, entry)| entry.main_allocation()).collect::<Vec<_>>());
    let (mut waste, mut sparse, mut moved_bytes) = (0.0, Vec::new(), 0);
    for ((place, entry), free) in movable.iter().zip(free_shares).filter(|(_, free)| *free > MAX_FREE_SHARE) {
        waste += entry.memory() as f32 * free / (1.0 - free);
        moved_bytes += entry.memory();
        sparse.extend((moved_bytes <= MAX_BYTES_PER_STEP).then_some(*place));
    }
    let data = entries().map(|(_, entry)| entry.memory()).sum::<usize>() as f32;
    local.tally.add(Counter::Compacted as usize, sparse.len() as u64);
    local.tally.add(Counter::NotCompacted as usize, (movable.len() - sparse.len()) as u64);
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
