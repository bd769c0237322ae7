//! Carrying out invalidations in the background, for the entries that nobody comes to.

use std::sync::atomic::Ordering::Relaxed;

use super::Sweeper;
use crate::base::{KeyHash, SHARD_BITS, ShardId};
use crate::entry::Entry;
use crate::keyspace::Keyspace;
use crate::shard::{Shard, ThreadState};
use crate::state::{Bookkeeping, Token};

/// Shards and load states that the search for the oldest token may look at per round.
const LOOKS_PER_ROUND: usize = 2048;

/// How many places one step visits.
const STEP_PLACES: usize = 64;
/// How many steps an eviction may take in search of an invalidated entry.
const EVICTION_STEPS: usize = 16;

impl Shard {
    /// Carries out the invalidations of the entries from `start` to the next short hash, and says whether there were any.
    fn sweep_place(&mut self, start: KeyHash, local: &mut ThreadState) -> bool {
        let (hasher, mut position, mut found) = (&local.store.hasher, start.position(), Vec::new());
        while position < start.position() + (1 << SHARD_BITS) {
            let visit =
                |entry: &Entry| found.extend(entry.is_invalidated().then(|| hasher.hash(entry.key())));
            position = self.table.scan(position, 1, hasher, visit).end;
        }
        found.iter().for_each(|hash| self.with_key(*hash, local, |locked| locked.expire_if_due()));
        self.update_marks(local);
        !found.is_empty()
    }
}

impl Sweeper {
    /// Says whether the round goes on.
    pub(crate) fn tag_sweep_step(&mut self, keyspace: &mut Keyspace<'_>) -> bool {
        self.trim_invalidations(keyspace) | sweep_places(keyspace, false).is_some()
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
    (0..EVICTION_STEPS).map_while(|_| sweep_places(keyspace, true)).any(|has_found| has_found)
}

/// Takes a step, if there is one to take, and says whether it has found anything. One thread sweeps at a time.
fn sweep_places(keyspace: &mut Keyspace<'_>, waits_its_turn: bool) -> Option<bool> {
    let store = keyspace.store;
    let db = store.databases().find(|db| store.database(*db).tags.is_outdated.load(Relaxed))?;
    let tags = &store.database(db).tags;
    let mut unswept = if waits_its_turn { tags.unswept.lock() } else { tags.unswept.try_lock()? };
    let mut has_found = false;
    for _ in 0..STEP_PLACES {
        let Some(places) = unswept.last_mut() else { break };
        let Some(start) = places.next().map(KeyHash::from_short) else {
            unswept.pop();
            continue;
        };
        let (shard, local) = keyspace.shard(ShardId::of(db, start));
        has_found |= shard.sweep_place(start, local);
        keyspace.finish();
    }
    tags.is_outdated.store(!unswept.is_empty(), Relaxed);
    Some(has_found)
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
