//! Carrying out invalidations in the background, for the entries that nobody comes to.

use std::sync::atomic::Ordering::Relaxed;

use rand::Rng;

use super::Sweeper;
use crate::base::{POSITIONS, SHARDS, ShardId};
use crate::keyspace::Keyspace;
use crate::shard::{DATABASES, Shard, ThreadState};
use crate::state::{Bookkeeping, Token};

/// Shards and load states that the search for the oldest token may look at per round.
const LOOKS_PER_ROUND: usize = 2048;

/// About how many entries one step looks at.
const STEP_ENTRIES: usize = 256;
/// Entries that may be read per round, if nothing is found: some milliseconds' work.
const READS_PER_ROUND: i64 = 50_000;
/// Reads earned by each invalidated entry.
const READS_PER_FIND: i64 = 25;

impl Shard {
    /// Takes the sweep one step further, and returns how many entries were read and how many were invalidated.
    fn sweep_tags(&mut self, local: &mut ThreadState) -> (usize, usize) {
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

impl Sweeper {
    /// Says whether the round goes on. It is paced, unless a client-side cache may be waiting to hear from it.
    pub(crate) fn tag_sweep_step(&mut self, keyspace: &mut Keyspace<'_>) -> bool {
        let trims = self.trim_invalidations(keyspace);
        let may_read = keyspace.local.tag_reads < READS_PER_ROUND || keyspace.store.has_trackers();
        may_read && sweep_an_outdated_shard(keyspace).is_some() || trims
    }

    /// Drops some records that no token needs any more, and says whether to call again.
    pub(crate) fn trim_invalidations(&mut self, keyspace: &mut Keyspace<'_>) -> bool {
        if keyspace.store.bookkeeping_bytes(Bookkeeping::Invalidations) == 0 {
            return false;
        }
        let searches = !std::mem::replace(&mut self.has_sought_tokens, true);
        let oldest = searches.then(|| seek_oldest_token(keyspace)).flatten();
        keyspace.local.change_log(|log, _| {
            log.horizon = log.horizon.max(oldest.unwrap_or(0));
            log.trim()
        })
    }
}

/// Says whether a short search found invalidated entries, which are better to give up than any other.
pub(crate) fn free_invalidated(keyspace: &mut Keyspace<'_>) -> bool {
    let enough = READS_PER_ROUND.min(keyspace.local.tag_reads + STEP_ENTRIES as i64);
    while keyspace.local.tag_reads < enough
        && let Some(found) = sweep_an_outdated_shard(keyspace)
    {
        if found > 0 {
            return true;
        }
    }
    false
}

/// Returns how many entries it found, if there was such a shard. Threads pick at random so as not to meet.
fn sweep_an_outdated_shard(keyspace: &mut Keyspace<'_>) -> Option<usize> {
    let next_from = |from| keyspace.store.next_marked_shard(from, |database| &database.tags.outdated);
    let first: ShardId = next_from(0)?;
    let end = keyspace.store.databases().last().map_or(DATABASES, |db| db + 1) * SHARDS;
    let id = next_from(keyspace.local.rng.random_range(first.db() * SHARDS..end)).unwrap_or(first);
    let (shard, local) = keyspace.shard(id);
    let (read, found) = shard.sweep_tags(local);
    keyspace.local.tag_reads += read as i64 - found as i64 * READS_PER_FIND;
    keyspace.finish();
    Some(found)
}

/// Takes the search a step further. At its end, gives a token that none which is still out is older than.
fn seek_oldest_token(keyspace: &mut Keyspace<'_>) -> Option<Token> {
    let shared = &keyspace.store.invalidations;
    let mut search = shared.search.try_lock()?;
    let after_all = shared.last_token.load(Relaxed) + 1;
    let ((next, oldest), mut reads) = (search.get_or_insert((0, after_all)), 0);
    while let Some(id) = keyspace.store.next_occupied_shard(*next) {
        if reads >= LOOKS_PER_ROUND {
            return None;
        }
        for load in keyspace.shard(id).0.metadata.iter().flat_map(|metadata| metadata.loads.by_key.values()) {
            *oldest = load.oldest_token().map_or(*oldest, |token| token.min(*oldest));
            reads += 1;
        }
        keyspace.unlock();
        (*next, reads) = (id.number() + 1, reads + 1);
    }
    search.take().map(|(_, oldest)| oldest)
}
