//! Carrying out invalidations in the background, for the entries that nobody comes to.

use rand::Rng;

use crate::keyspace::Keyspace;
use crate::local::Local;
use crate::shard::Shard;
use crate::store::{DATABASES, SHARDS, ShardId};
use crate::table::POSITIONS;

/// About how many entries one step looks at.
const STEP_ENTRIES: usize = 256;
/// Entries that may be read per round, if nothing is found: some milliseconds' work.
const READS_PER_ROUND: i64 = 50_000;
/// Reads earned by each invalidated entry.
const READS_PER_FIND: i64 = 25;

impl Shard {
    /// Takes the sweep one step further, and returns how many entries were read and how many were invalidated.
    fn sweep_tags(&mut self, local: &mut Local) -> (usize, usize) {
        let (db, index) = (self.id.db(), self.id.index());
        if self.tag_cursor == 0 {
            local.store.database(db).tags.outdated_again.set(index, false);
        }
        let (hasher, mut read, mut found) = (&local.store.hasher, 1, Vec::new());
        let range = self.table.scan(self.tag_cursor.into(), STEP_ENTRIES, hasher, |entry| {
            read += 1;
            found.extend(entry.is_invalidated().then(|| hasher.hash(entry.key())));
        });
        found.iter().for_each(|hash| self.with_key(*hash, local, |locked| locked.expire_if_due()));
        self.tag_cursor = (range.end % POSITIONS) as u32;
        if self.tag_cursor == 0 {
            let tags = &local.store.database(db).tags;
            tags.outdated.set(index, tags.outdated_again.has(index));
            self.update_marks(local);
        }
        (read, found.len())
    }
}

impl Keyspace<'_> {
    /// Whether an invalidation on this thread has left work for [`Keyspace::sweep_step`] since the last call.
    #[inline]
    pub fn calls_for_a_sweep(&mut self) -> bool {
        std::mem::take(&mut self.sweep.is_called_for)
    }

    /// Says whether the round goes on. It is paced, unless a client-side cache may be waiting to hear from it.
    pub(crate) fn tag_sweep_step(&mut self) -> bool {
        let trims = self.trim_invalidations();
        let may_read = self.sweep.tag_reads < READS_PER_ROUND || self.store.has_trackers();
        may_read && self.sweep_an_outdated_shard().is_some() || trims
    }

    /// Says whether a short search found invalidated entries, which are better to give up than any other.
    pub(crate) fn free_invalidated(&mut self) -> bool {
        let enough = READS_PER_ROUND.min(self.sweep.tag_reads + STEP_ENTRIES as i64);
        while self.sweep.tag_reads < enough
            && let Some(found) = self.sweep_an_outdated_shard()
        {
            if found > 0 {
                return true;
            }
        }
        false
    }

    /// Returns how many entries it found, if there was such a shard. Threads pick at random so as not to meet.
    fn sweep_an_outdated_shard(&mut self) -> Option<usize> {
        let next_from = |from| self.store.next_marked_shard(from, |database| &database.tags.outdated);
        let first: ShardId = next_from(0)?;
        let end = self.store.databases().last().map_or(DATABASES, |db| db + 1) * SHARDS;
        let id = next_from(self.local.rng.random_range(first.db() * SHARDS..end)).unwrap_or(first);
        let (shard, local) = self.shard(id);
        let (read, found) = shard.sweep_tags(local);
        self.sweep.tag_reads += read as i64 - found as i64 * READS_PER_FIND;
        self.finish();
        Some(found)
    }
}
