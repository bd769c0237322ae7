//! Reading a whole database, one shard at a time.

use rand::Rng;

use super::Keyspace;
use crate::base::{POSITIONS, ShardId};
use crate::entry::Entry;

const SAMPLED_SHARDS: usize = 32;
const SAMPLED_BUCKETS: usize = 4;

/// The keys of a database, not counting stale entries and cached "not found".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DatabaseSize {
    pub keys: usize,
    pub expiring: usize,
    /// Stale entries and cached "not found".
    pub hidden: usize,
}

impl Keyspace<'_> {
    /// Visits about `count` keys with their type's name, and returns the next cursor, or 0 at the end.
    ///
    /// A cursor is a point in the space of hashes, so a key that exists throughout is visited exactly once.
    /// Stale entries and keys that a lease may yet fill are visited too, or a delete by pattern would miss them.
    pub fn scan(&mut self, cursor: u64, count: usize, mut visit: impl FnMut(&[u8], &'static str)) -> u64 {
        let (store, db) = (self.store, self.db());
        let (mut cursor, mut seen) = (cursor, 0);
        while let Some(index) = store.database(db).occupied.next((cursor / POSITIONS) as usize) {
            let start = index as u64 * POSITIONS;
            if seen >= count {
                return cursor.max(start);
            }
            let (shard, local) = self.shard(ShardId::new(db, index));
            let is_listed = |entry: &Entry| entry.is_servable(local.unix_ms);
            let range =
                shard.table.scan(cursor.saturating_sub(start), count - seen, &store.hasher, |entry| {
                    seen += 1;
                    if is_listed(entry) {
                        visit(entry.key(), entry.type_name());
                    }
                });
            for (key, load) in shard.metadata.iter().flat_map(|metadata| &metadata.loads.by_key) {
                let hash = store.hasher.hash(key);
                let adds_to_list = || match shard.table.find(hash, key).map(|place| shard.table.get(place)) {
                    Some(entry) if is_listed(entry) => false,
                    // Its tokens are as good as void.
                    Some(entry) if entry.invalidation(local.unix_ms).is_some() => load.has_lease(),
                    _ => load.is_listed(local.now),
                };
                if range.contains(&hash.position()) && adds_to_list() {
                    seen += 1;
                    visit(key, "string");
                }
            }
            shard.update_marks(local);
            self.unlock();
            cursor = start + range.end;
        }
        0
    }

    /// A key that plain commands can see, in the shards from `from` on or else in any. If `patience` entries in a
    /// row are none, it gives up with the shard from which to go on.
    pub fn random_key(&mut self, from: Option<usize>, patience: usize) -> Result<Option<Vec<u8>>, usize> {
        let (db, mut seen) = (self.db(), 0);
        let mut marked: Vec<usize> =
            self.store.database(db).occupied.round(0).filter(|index| Some(*index) >= from).collect();
        if from.is_none() {
            let first = self.rng().random_range(0..marked.len().max(1));
            marked.rotate_left(first);
        }
        for index in marked {
            if seen >= patience {
                return Err(from.map_or(0, |_| index));
            }
            let (shard, local) = self.shard(ShardId::new(db, index));
            let buckets = shard.table.buckets();
            let start = local.rng.random_range(0..buckets.max(1));
            let now = local.unix_ms;
            let key = (start..buckets).chain(0..start).find_map(|bucket| {
                let entries = shard.table.bucket(bucket).map(|(_, entry)| entry);
                let fresh = entries.filter(|entry| entry.is_live(now, || true));
                Some(rand::seq::IteratorRandom::choose(fresh, &mut local.rng)?.key().to_vec())
            });
            seen += shard.table.len();
            shard.update_marks(local);
            self.unlock();
            if key.is_some() {
                return Ok(key);
            }
        }
        Ok(None)
    }

    /// As in Redis, this counts expired keys until they are reclaimed.
    pub fn size(&mut self, db: usize) -> DatabaseSize {
        let mut size = DatabaseSize::default();
        for index in self.store.database(db).occupied.round(0) {
            let (shard, _) = self.shard(ShardId::new(db, index));
            size.keys += shard.table.len() - shard.hidden as usize;
            size.expiring += (shard.volatile - shard.hidden_volatile) as usize;
            size.hidden += shard.hidden as usize;
            self.unlock();
        }
        size
    }

    /// The mean time to live in milliseconds, of a sample of a database's keys that have one.
    pub fn mean_ttl_ms(&mut self, db: usize) -> u64 {
        let (mut sum, mut count, mut shards) = (0, 0, 0);
        for index in self.store.database(db).occupied.round(0) {
            let (shard, local) = self.shard(ShardId::new(db, index));
            if shard.volatile > shard.hidden_volatile {
                let entries = (0..SAMPLED_BUCKETS).flat_map(|bucket| shard.table.bucket(bucket));
                let live = entries.filter(|(_, entry)| entry.is_live(local.unix_ms, || true));
                for expiry in live.filter_map(|(_, entry)| entry.expiry()) {
                    (sum, count) = (sum + i128::from(expiry) - i128::from(local.unix_ms), count + 1);
                }
                shards += 1;
            }
            self.unlock();
            if shards == SAMPLED_SHARDS {
                break;
            }
        }
        (sum / count.max(1)).max(0) as u64
    }

    /// How many of a database's hashes have a field that expires.
    pub fn expiring_hashes(&mut self, db: usize) -> usize {
        let mut count = 0;
        for index in self.store.database(db).expiring_fields.round(0) {
            count += self.shard(ShardId::new(db, index)).0.expiring_hashes as usize;
            self.unlock();
        }
        count
    }
}
