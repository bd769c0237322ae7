//! Giving an entry its tags, invalidating a tag, and carrying that out on an entry that it has reached.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::{Keyspace, LockedKey};
use crate::base::SHARDS;
use crate::entry::{Entry, Index, Invalidation, NEVER, Tag, TagList};
use crate::shard::{Store, ThreadState};
use crate::state::{Bookkeeping, Event, Log, Mutation, Overtaken, State, TagId, Token, Verdict};

/// Even without `maxmemory`.
const MAX_BYTES: u64 = 16 << 20;

impl LockedKey<'_> {
    /// The tags of the value or cached "not found" that goes with a verdict.
    #[inline]
    pub fn tags(&self, verdict: Verdict) -> &[Tag] {
        self.stored().filter(|_| verdict.state != State::Miss).map_or(&[], Entry::tags)
    }

    /// The database's tags of these names.
    pub(crate) fn tags_named(&mut self, list: &TagList<'_>) -> SmallVec<[Tag; 4]> {
        if list.names().is_empty() {
            return SmallVec::new();
        }
        let index = self.tag_index();
        list.names().iter().map(|name| index.tag(name, &mut self.local.added_bytes)).collect()
    }

    pub(super) fn with_tags(&mut self, entry: Entry, list: &TagList<'_>) -> Entry {
        let tags = self.tags_named(list);
        if tags.is_empty() { entry } else { entry.rewrap(self.key, entry.expiry(), entry.refresh(), &tags) }
    }

    fn tag_index(&self) -> Arc<Index> {
        let store = &self.local.store;
        let make = || Index::new(store.hasher.clone(), store.used_memory.clone());
        store.database(self.shard.id.db()).tags.index(make).clone()
    }

    /// Has the tags of an entry that is about to be stored here, from whichever database, be those of this one.
    #[inline(never)]
    pub(crate) fn adopt_tags(&mut self, entry: &mut Entry) {
        let index = self.tag_index();
        for tag in entry.tags_mut() {
            if !tag.is_in(&index) {
                *tag = index.tag(tag.name(), &mut self.local.added_bytes);
            }
        }
    }

    #[inline(always)]
    pub(crate) fn may_be_invalidated(&self) -> bool {
        self.local.store.database(self.shard.id.db()).tags.is_outdated.load(Relaxed)
    }

    /// Deletes the entry or makes it stale if one of its tags says so, and says whether one did.
    #[inline(never)]
    pub(crate) fn apply_invalidation(&mut self) -> bool {
        let invalidation = self.stored().and_then(|entry| entry.invalidation(self.local.unix_ms));
        let Some((how, since)) = invalidation else { return false };
        // Whoever has come to the entry is not who invalidated it.
        self.local.listener.clone().anonymously(&mut || match how {
            Invalidation::Delete => _ = self.delete(Event::DEL),
            Invalidation::Stale => {
                self.make_stale_since(since, None);
                self.renew_tags();
            }
        });
        true
    }

    /// Has a value that was made stale hear of its tags' next invalidation.
    fn renew_tags(&mut self) {
        let Some(place) = self.place else { return };
        let index = self.tag_index();
        for tag in
            self.shard.table.get_mut(place).tags_mut().iter_mut().filter(|tag| tag.stamps(None).1 != NEVER)
        {
            *tag = index.tag(tag.name(), &mut self.local.added_bytes);
            self.local.added_bytes += tag.add_place(self.hash);
        }
    }
}

impl Keyspace<'_> {
    /// Invalidates the selected database's values that have one of the tags, and the loads under way that will.
    /// The time does not grow with their number. The host must keep all other threads out.
    pub fn invalidate_tags(&mut self, how: Invalidation, tags: &[&[u8]]) {
        let (db, mut had_values) = (self.db(), 0);
        let now = (self.store.last_cut.load(Relaxed), self.local.unix_ms);
        let state = &self.store.database(db).tags;
        if let Some(index) = state.existing_index() {
            for places in tags.iter().filter_map(|tag| index.invalidate(tag, how, now)) {
                state.outdate(places);
                had_values += 1;
            }
        }
        self.local.calls_for_a_sweep |= had_values > 0;
        self.local.log_invalidation(db, how, tags);
        self.local.commit(Mutation::Tags { db, how, tags, had_values, unix_ms: self.local.unix_ms });
    }
}

impl Keyspace<'_> {
    /// Locks the first shard from the number `from` on that an invalidation may have yet to be carried out in. Gives its
    /// number, its database and the keys that this will be done to.
    pub fn next_invalidated(&mut self, from: usize) -> Option<(usize, usize, Vec<Vec<u8>>)> {
        let is_outdated = |db: &usize| self.store.database(*db).tags.is_outdated.load(Relaxed);
        let first_in = |db| self.store.next_occupied_shard(from.max(db * SHARDS)).filter(|id| id.db() == db);
        let id = self.store.databases().filter(is_outdated).find_map(first_in)?;
        let table = &self.shard(id).0.table;
        let entries = (0..table.buckets()).flat_map(|index| table.bucket(index)).map(|(_, entry)| entry);
        let keys = entries.filter(|entry| entry.is_invalidated()).map(|entry| entry.key().to_vec());
        Some((id.number(), id.db(), keys.collect()))
    }
}

impl Store {
    fn tag_id(&self, db: usize, name: &[u8]) -> TagId {
        self.hasher.hash(name).bits().wrapping_add(db as u64 * (1 << 32 | 1))
    }

    /// Whether one of a fill's tags was invalidated after its token was granted.
    pub(crate) fn overtaken(&self, db: usize, token: Token, tags: &TagList<'_>) -> Option<Overtaken> {
        let shared = &self.invalidations;
        if tags.names().is_empty() || token > shared.last_token.load(Relaxed) {
            return None;
        }
        let log = shared.log.lock();
        let all = tags.names().iter().filter_map(|name| log.overtaken(self.tag_id(db, name), token));
        all.reduce(|one, other| Overtaken {
            next_turn: one.next_turn.min(other.next_turn),
            by_delete: one.by_delete || other.by_delete,
        })
    }
}

impl ThreadState {
    pub(crate) fn change_log<T>(&mut self, work: impl FnOnce(&mut Log, &Store) -> T) -> T {
        let mut log = self.store.invalidations.log.lock();
        let before = log.bytes();
        let result = work(&mut log, &self.store);
        let after = log.bytes();
        drop(log);
        self.rebook(Bookkeeping::Invalidations, before, after);
        result
    }

    pub(crate) fn log_invalidation(&mut self, db: usize, how: Invalidation, tags: &[&[u8]]) {
        let Some((last_token, next_turn)) = self.store.leases.watermark() else {
            return;
        };
        self.store.invalidations.last_token.store(last_token, Relaxed);
        let room = self.config.share_of(Bookkeeping::Invalidations).min(MAX_BYTES);
        self.change_log(|log, store| {
            for name in tags {
                log.add(store.tag_id(db, name), how, last_token, next_turn);
                log.fit_into(room);
            }
        });
    }
}
