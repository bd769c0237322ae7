//! What compression would save, from a sample of the strings that no rule compresses.

use rand::Rng;

use crate::base::{SHARDS, ShardId};
use crate::entry::{Encoder, LENGTHS, MAX_DICTIONARY_BYTES, Packing, SAMPLE_BYTES};
use crate::keyspace::Keyspace;

/// These bound the time that a survey takes.
const MAX_ENTRIES: usize = 8192;
const MAX_BYTES: usize = 2 << 20;
/// Of one shard.
const MAX_BUCKETS: usize = 64;
const MAX_KEY_BYTES: usize = 1024;
const MAX_TRIED_BYTES: usize = 128 * 1024;

/// A string that was drawn.
pub struct Drawn {
    pub key: Vec<u8>,
    /// Its start.
    pub sample: Vec<u8>,
    /// The bytes of the strings that it stands for, in its whole database.
    pub stands_for: f64,
}

/// Draws strings that `COMPRESS` would take, from all databases.
pub fn survey(keyspace: &mut Keyspace<'_>) -> Vec<Drawn> {
    let (store, mut drawn) = (keyspace.store, Vec::new());
    let databases: Vec<usize> =
        store.databases().filter(|db| store.database(*db).occupied.count() > 0).collect();
    for &db in &databases {
        let (first, marks) = (drawn.len(), &store.database(db).occupied);
        let (mut entries, mut bytes, mut shards_read) = (0, 0, 0.0);
        let is_done = |entries, bytes| {
            entries >= MAX_ENTRIES.div_ceil(databases.len()) || bytes >= MAX_BYTES.div_ceil(databases.len())
        };
        for index in marks.round(keyspace.rng().random_range(0..SHARDS)) {
            let (shard, local) = keyspace.shard(ShardId::new(db, index));
            let buckets = shard.table.buckets();
            shards_read += if buckets == 0 { 1.0 } else { 0.0 };
            for bucket in 0..buckets.min(MAX_BUCKETS) {
                for (_, entry) in shard.table.bucket(bucket) {
                    entries += 1;
                    let key = entry.key();
                    if !entry.is_compressed()
                        && let Some(string) = entry.string().filter(|string| LENGTHS.contains(&string.len()))
                        && key.len() <= MAX_KEY_BYTES
                        && local.config.explicit_rule_for(key).is_none_or(|rule| !rule.options.compress)
                    {
                        let sample = string[..string.len().min(SAMPLE_BYTES)].to_vec();
                        bytes += sample.len();
                        drawn.push(Drawn { key: key.to_vec(), sample, stands_for: string.len() as f64 });
                    }
                }
                shards_read += 1.0 / buckets as f64;
                if is_done(entries, bytes) {
                    break;
                }
            }
            keyspace.unlock();
            if is_done(entries, bytes) {
                break;
            }
        }
        let scale = (f64::from(marks.count()) / shards_read).max(1.0);
        drawn[first..].iter_mut().for_each(|drawn| drawn.stands_for *= scale);
    }
    drawn
}

/// The share of their bytes that strings like these would take, compressed.
///
/// Some of them serve as a dictionary for the others. That is quick, and a trained one does a little better.
pub fn compressed_share(strings: &[&[u8]]) -> f64 {
    let (taught, tried) = strings.split_at(strings.len() / 2);
    let content: Vec<u8> = taught.iter().copied().flatten().copied().take(MAX_DICTIONARY_BYTES).collect();
    let Some(encoder) = Encoder::new(&content) else { return 1.0 };
    let (mut before, mut after) = (0, 0);
    for string in tried {
        let packed = encoder.compressed_len(string) + size_of::<Packing>();
        (before, after) = (before + string.len(), after + packed.min(string.len()));
        if before >= MAX_TRIED_BYTES {
            break;
        }
    }
    if before == 0 { 1.0 } else { after as f64 / before as f64 }
}
