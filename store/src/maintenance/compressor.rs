//! Strings under a `COMPRESS` rule, kept as zstd frames.
//!
//! ```text
//! Compressor: walks the shards -> a cold string -> its rule's Trainer -> a frame -> swapped in, if still the same
//! a reader:   Entry::string -> the Packing opens -> Keyspace::unlock closes it, or keeps a hot one plain
//! ```
//!
//! Neither step is a change: nobody is told, and nothing is journalled.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use crate::base::{Counter, KeyHash, ShardId};
use crate::entry::{Entry, LENGTHS, Owner, SAMPLE_BYTES};
use crate::keyspace::Keyspace;
use crate::shard::{Place, Shard, ThreadState};
use crate::state::{Config, Packed, Rule};

const BUCKETS_PER_STEP: usize = 16;
/// The least time from the start of one lap to that of the next.
const LAP_US: u64 = 1_000_000;

/// What a step came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It compressed something, or worked on a dictionary.
    Gained,
    /// It found nothing to gain, and the lap goes on.
    Searched,
    /// There is nothing to do until later.
    Resting,
}

struct Found {
    hash: KeyHash,
    string: Arc<Vec<u8>>,
    rule: Arc<Rule>,
    /// If so, it is only a sample.
    is_compressed: bool,
}

/// Compresses the strings under `COMPRESS` rules. A store needs one, on a thread that no client waits for.
#[derive(Default)]
pub struct Compressor {
    /// The next shard and bucket, during a lap.
    cursor: Option<(usize, usize)>,
    next_lap_us: u64,
    /// The counts of changes, bytes, settings and compressed values at the start of the last lap, unless it left work for another.
    done_with: Option<[u64; 4]>,
    /// Keeps the address by which those settings are known from being used again.
    config: Weak<Config>,
}

impl Compressor {
    /// Call it with no shard held. A step that trains a dictionary takes tenths of a second.
    pub fn step(&mut self, keyspace: &mut Keyspace<'_>) -> Progress {
        let Some((from, bucket)) = self.cursor.or_else(|| self.start_lap(keyspace)) else {
            return Progress::Resting;
        };
        let compresses = keyspace.config().rules.iter().any(|rule| rule.options.compress);
        let next = keyspace.store.next_occupied_shard(from);
        let Some(id) = next.filter(|_| compresses) else { return self.end_lap(&keyspace.local) };
        let (shard, local) = keyspace.shard(id);
        let first = if id.number() == from { bucket } else { 0 };
        let end = first + BUCKETS_PER_STEP;
        self.cursor =
            Some(if end < shard.table.buckets() { (id.number(), end) } else { (id.number() + 1, 0) });
        let found = self.search(shard, first..end, local);
        keyspace.unlock();
        let mut progress = Progress::Searched;
        for Found { hash, string, rule, is_compressed } in found {
            let compression = &rule.counts.compression;
            if compression.learn_from(&string, keyspace.local.as_owner()) {
                // The samples themselves are still plain.
                (progress, self.done_with) = (Progress::Gained, None);
            }
            if !is_compressed && let Some(packed) = compression.pack(&string) {
                progress = Progress::Gained;
                if !swap_in(keyspace, id, hash, &string, packed) {
                    self.done_with = None;
                }
            }
        }
        keyspace.report_memory();
        progress
    }

    fn start_lap(&mut self, keyspace: &Keyspace<'_>) -> Option<(usize, usize)> {
        let (store, now_us) = (keyspace.store, keyspace.now().monotonic_us);
        let state = [
            store.counters.lifetime(Counter::Changes as usize),
            store.used_memory(),
            Arc::as_ptr(&keyspace.local.config).addr() as u64,
            // Those of a flush are freed later.
            keyspace.config().rules.iter().map(|rule| rule.counts.compressed().0).sum(),
        ];
        if now_us < self.next_lap_us || self.done_with.replace(state) == Some(state) {
            return None;
        }
        (self.next_lap_us, self.config) = (now_us + LAP_US, Arc::downgrade(&keyspace.local.config));
        Some((0, 0))
    }

    fn end_lap(&mut self, local: &ThreadState) -> Progress {
        self.cursor = None;
        for rule in local.config.rules.iter() {
            if !rule.options.compress {
                rule.counts.compression.stop();
            } else if rule.counts.compression.end_lap(local.as_owner()) {
                (self.done_with, self.next_lap_us) = (None, 0);
            }
        }
        Progress::Searched
    }

    fn search(
        &mut self,
        shard: &mut Shard,
        buckets: std::ops::Range<usize>,
        local: &ThreadState,
    ) -> Vec<Found> {
        if shard.is_in_snapshot() {
            self.done_with = None;
            return Vec::new();
        }
        let entries = buckets.flat_map(|bucket| shard.table.bucket(bucket));
        let places: SmallVec<[Place; 128]> =
            entries.inspect(|(_, entry)| entry.prefetch()).map(|(place, _)| place).collect();
        let wants_samples = local.config.rules.iter().any(|rule| rule.counts.compression.is_on_trial());
        places
            .into_iter()
            .filter_map(|place| self.pick(shard.table.get_mut(place), wants_samples, local))
            .collect()
    }

    fn pick(&mut self, entry: &mut Entry, wants_samples: bool, local: &ThreadState) -> Option<Found> {
        // A thread with two keyspaces may have left it open.
        let is_compressed = entry.packing_mut().map(|packing| packing.close()).is_some();
        let len = entry.string_len().filter(|len| LENGTHS.contains(len))?;
        if is_compressed && !(wants_samples && len <= 2 * SAMPLE_BYTES) {
            return None;
        }
        let rule = local.config.explicit_rule_for(entry.key()).filter(|rule| rule.options.compress)?;
        if is_compressed && !rule.counts.compression.is_on_trial() {
            return None;
        }
        if !is_compressed && !local.is_cold(entry) {
            self.done_with = None;
            return None;
        }
        let string =
            entry.shared().cloned().or_else(|| entry.string().map(|string| Arc::new(string.to_vec())))?;
        entry.packing_mut().map(|packing| packing.close());
        Some(Found { hash: local.store.hasher.hash(entry.key()), string, rule: rule.clone(), is_compressed })
    }
}

/// Puts a frame in place of the string that it was made from, and says whether that was still there.
fn swap_in(keyspace: &mut Keyspace<'_>, id: ShardId, hash: KeyHash, string: &[u8], packed: Packed) -> bool {
    let (shard, local) = keyspace.shard(id);
    let is_it = |entry: &Entry| {
        local.store.hasher.hash(entry.key()) == hash
            && !entry.is_compressed()
            && entry.string() == Some(string)
    };
    let place = shard.table.probe(hash, is_it).filter(|_| !shard.is_in_snapshot());
    if let Some(place) = place {
        shard.replace(place, shard.table.get(place).with_frame(&packed.frame, packed.packing), local);
    }
    keyspace.unlock();
    place.is_some()
}

/// Compresses an entry that is about to be loaded under the rules of `config`, so that what fitted in memory fits again.
/// Call it with no shard held.
pub fn compressed_under(keyspace: &Keyspace<'_>, config: &Config, entry: Entry) -> Entry {
    let packed = entry.string().filter(|string| LENGTHS.contains(&string.len())).and_then(|string| {
        let rule = config.explicit_rule_for(entry.key()).filter(|rule| rule.options.compress)?;
        rule.counts.compression.learn_from(string, keyspace.local.as_owner());
        rule.counts.compression.pack(string)
    });
    packed.map(|packed| entry.with_frame(&packed.frame, packed.packing)).unwrap_or(entry)
}

impl ThreadState {
    fn as_owner(&self) -> Owner<'_> {
        Owner {
            hasher: &self.store.hasher,
            used_memory: &self.store.used_memory,
            max_memory: self.config.max_memory,
        }
    }
}
