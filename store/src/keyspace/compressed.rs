//! Letting go of the plain bytes of compressed strings that have been read.

use super::Keyspace;
use crate::base::ShardId;
use crate::entry::{Entry, take_opened};
use crate::shard::{Place, Shard, ThreadState};
use crate::state::EvictionPolicy;

impl ThreadState {
    /// A read must not be the cause of a refused write.
    fn has_room_to_keep_plain(&self, entry: &Entry, bytes: usize) -> bool {
        let (policy, limit) = (self.config.eviction, self.config.max_memory);
        let is_evictable =
            policy != EvictionPolicy::NoEviction && (entry.is_volatile() || !policy.spares_lasting_keys());
        limit == 0
            || is_evictable && bytes as u64 <= limit / 64
            || self.store.used_memory() + bytes as u64 <= limit / 8 * 7
    }
}

impl Shard {
    fn close(&mut self, place: Place, local: &mut ThreadState) {
        let Some(packing) = self.table.get_mut(place).packing_mut() else { return };
        let Some(string) = packing.close() else { return };
        let is_hot = packing.count_read((local.now.monotonic_us / 1_000_000) as u8);
        let entry = self.table.get(place);
        if is_hot && !self.is_in_snapshot() && local.has_room_to_keep_plain(entry, string.len()) {
            self.replace(place, entry.with_string(&string), local);
        }
    }
}

impl Keyspace<'_> {
    /// Closes the strings that were opened in the shards that are still held.
    #[inline(never)]
    pub(crate) fn close_opened(&mut self) {
        let (store, opened) = (self.store, take_opened());
        for db in store.databases() {
            for &hash in &opened {
                let Some((shard, local)) = self.held_shard(ShardId::of(db, hash)) else { continue };
                if let Some(place) = shard.table.find_by_hash(hash, &store.hasher) {
                    shard.close(place, local);
                }
            }
        }
    }
}
