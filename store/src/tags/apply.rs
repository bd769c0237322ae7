//! One entry and its tags: giving them to it, and carrying out an invalidation that has reached it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::index::{Index, NEVER};
use super::{Invalidation, Tag, TagList};
use crate::entry::Entry;
use crate::listener::Event;
use crate::locked_key::LockedKey;
use crate::stampede::{State, Verdict};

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

    fn tag_index(&self) -> Arc<Index> {
        let store = &self.local.store;
        let make = || Index::new(store.hasher.clone(), store.used_memory.clone());
        store.database(self.shard.id.db()).tags.index(make).clone()
    }

    /// Has the tags of an entry that is about to be stored here, from whichever database, lead to this shard.
    #[inline(never)]
    pub(crate) fn adopt_tags(&mut self, entry: &mut Entry) {
        let index = self.tag_index();
        for tag in entry.tags_mut() {
            if !tag.is_in(&index) {
                *tag = index.tag(tag.name(), &mut self.local.added_bytes);
            }
            tag.note_shard(self.shard.id.index());
        }
    }

    /// Like [`LockedKey::load`], for a string or a "not found" that had tags.
    pub fn load_tagged(&mut self, entry: Entry, was_stale: bool, tags: &TagList<'_>) -> bool {
        if tags.names().is_empty() {
            return self.load(entry, was_stale);
        }
        let tags = self.tags_named(tags);
        self.load(entry.rewrap(self.key, entry.expiry(), entry.refresh(), &tags), was_stale)
    }

    #[inline(always)]
    pub(crate) fn is_in_outdated_shard(&self) -> bool {
        self.local.store.database(self.shard.id.db()).tags.outdated.has(self.shard.id.index())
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
        }
    }
}
