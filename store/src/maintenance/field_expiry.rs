//! The sweep for hash fields that have expired.

use super::Sweeper;
use crate::base::{KeyHash, ShardId};
use crate::keyspace::Keyspace;

/// The hashes that the sweep has found due, and has yet to finish with.
pub(crate) type DueHashes = Vec<(ShardId, KeyHash)>;

impl Sweeper {
    /// Removes about `limit` fields from the hashes that the sweep has listed, and returns how many.
    pub(crate) fn sweep_due_hashes(&mut self, keyspace: &mut Keyspace<'_>, limit: usize) -> usize {
        let mut removed = 0;
        while removed < limit
            && let Some((id, hash)) = self.due_hashes.pop()
        {
            let (shard, local) = keyspace.shard(id);
            shard.with_key(hash, local, |locked| {
                removed += locked.expire_fields(locked.local.unix_ms, limit - removed)
            });
            if removed == limit {
                self.due_hashes.push((id, hash));
            }
        }
        keyspace.finish();
        removed
    }
}
