//! The commonest read, in one step: a fresh string whose shard is free. It leaves nothing locked and nothing to finish.

use crate::counters::Counter;
use crate::entry::Entry;
use crate::keyspace::Keyspace;
use crate::locked_key::LockedKey;
use crate::stampede::{EarlyRefresh, Verdict};
use crate::table::KeyHash;

impl Keyspace<'_> {
    /// [`LockedKey::read`] of such a string, given the key's `hash`. If it is none, this gives false and has done nothing.
    #[inline(always)]
    pub fn read_plain_hit(&mut self, key: &[u8], hash: KeyHash, reply: impl FnOnce(&Entry)) -> bool {
        self.with_plain_hit(key, hash, |mut locked| {
            locked.local.count(Counter::KeyspaceHits);
            locked.stored().map(reply)?;
            locked.touch();
            Some(())
        })
    }

    /// Likewise for [`LockedKey::acquire_fresh`].
    #[inline(always)]
    pub fn acquire_plain_hit(
        &mut self,
        key: &[u8],
        hash: KeyHash,
        early: EarlyRefresh,
        reply: impl FnOnce((Verdict, &Entry)),
    ) -> bool {
        self.with_plain_hit(key, hash, |mut locked| locked.acquire_fresh(Some(early)).map(reply))
    }

    #[inline(always)]
    fn with_plain_hit(
        &mut self,
        key: &[u8],
        hash: KeyHash,
        read: impl FnOnce(LockedKey<'_>) -> Option<()>,
    ) -> bool {
        if self.local.hot.holds(hash) {
            return false;
        }
        let Some(mut shard) = self.store.database(self.db()).shards[hash.shard()].try_lock() else {
            self.local.hot.wants_copy = true;
            return false;
        };
        let place = shard.table.find(hash, key);
        let locked = LockedKey { place, shard: &mut shard, local: &mut self.local, key, hash };
        let is_plain = |entry: &Entry| {
            entry.collection().is_none()
                && !entry.is_compressed()
                && entry.is_live(locked.local.unix_ms, || locked.is_in_outdated_shard())
        };
        locked.stored().is_some_and(is_plain) && read(locked).is_some()
    }
}
