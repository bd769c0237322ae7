//! A thread's own copies of strings that several threads read at once.
//!
//! Taking turns at one lock moves its cache line between cores for every read. So a reader that has had to wait
//! copies the entry, and reads the copy for as long as nothing in its shard changes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crossbeam_utils::CachePadded;

use crate::counters::Counter;
use crate::entry::Entry;
use crate::keyspace::Keyspace;
use crate::locked_key::LockedKey;
use crate::stampede::{EarlyRefresh, Verdict};
use crate::table::KeyHash;

const MAX_COPIES: usize = 8;
/// The real entry is read this often, so that eviction knows it to be in use.
const COPY_US: u64 = 1000;
/// A copy that has been read this often is made again when it ends.
const READS_TO_RENEW: u32 = 16;

/// A shard's word that it has not changed. It is broken by being dropped.
#[derive(Default)]
pub(crate) struct Seal(Arc<CachePadded<AtomicBool>>);

impl Drop for Seal {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

struct HotCopy {
    hash: KeyHash,
    db: usize,
    entry: Entry,
    is_broken: Arc<CachePadded<AtomicBool>>,
    made_us: u64,
    reads: u32,
}

#[derive(Default)]
pub(crate) struct HotKeys {
    copies: Vec<HotCopy>,
    /// Whether the next string that is read under a lock is to be copied.
    pub wants_copy: bool,
}

impl HotKeys {
    #[inline(always)]
    pub fn holds(&self, hash: KeyHash) -> bool {
        self.copies.iter().any(|copy| copy.hash == hash)
    }

    /// Drops the copies that no read has come to renew.
    #[inline(always)]
    pub fn age(&mut self, now_us: u64) {
        if !self.copies.is_empty() {
            self.copies.retain(|copy| now_us < copy.made_us + 2 * COPY_US);
        }
    }
}

impl Keyspace<'_> {
    /// Whether [`Keyspace::read_hot`] is worth trying.
    #[inline(always)]
    pub fn has_hot_keys(&self) -> bool {
        !self.local.hot.copies.is_empty()
    }

    /// Like [`LockedKey::read`], without the lock, if this thread has a current copy of the key's string.
    #[inline]
    pub fn read_hot(&mut self, key: &[u8]) -> Option<&Entry> {
        let index = self.current_copy(key)?;
        self.local.count(Counter::KeyspaceHits);
        Some(&self.local.hot.copies[index].entry)
    }

    /// Like [`LockedKey::acquire`] in the same way, for a reader who cannot be picked to refresh the value.
    pub fn acquire_hot(&mut self, key: &[u8], early: Option<EarlyRefresh>) -> Option<(Verdict, &Entry)> {
        let index = self.current_copy(key)?;
        let verdict = self.local.sure_verdict(&self.local.hot.copies[index].entry, early)?;
        self.local.count(Counter::KeyspaceHits);
        self.local.count(Counter::FreshHits);
        Some((verdict, &self.local.hot.copies[index].entry))
    }

    #[inline]
    fn current_copy(&mut self, key: &[u8]) -> Option<usize> {
        let (hash, db, local) = (self.store.hasher.hash(key), self.db(), &mut self.local);
        let is_of_key = |copy: &HotCopy| (copy.hash, copy.db) == (hash, db) && copy.entry.key() == key;
        let index = local.hot.copies.iter().position(is_of_key)?;
        let copy = &mut local.hot.copies[index];
        if !copy.is_broken.load(SeqCst)
            && local.now.monotonic_us < copy.made_us + COPY_US
            && copy.entry.is_live(local.unix_ms, || true)
        {
            copy.reads = copy.reads.saturating_add(1);
            return Some(index);
        }
        local.hot.wants_copy = local.hot.copies.swap_remove(index).reads >= READS_TO_RENEW;
        None
    }
}

impl LockedKey<'_> {
    /// Keeps a copy of the key's string for [`Keyspace::read_hot`], if this thread has had to wait for its turn.
    #[inline(always)]
    pub fn copy_if_hot(&mut self) {
        if self.local.hot.wants_copy {
            self.keep_copy();
        }
    }

    #[cold]
    fn keep_copy(&mut self) {
        self.local.hot.wants_copy = false;
        let has_room = self.local.hot.copies.len() < MAX_COPIES && !self.local.hot.holds(self.hash);
        let plain =
            self.get().filter(|entry| has_room && entry.collection().is_none() && !entry.is_compressed());
        let Some(entry) = plain.map(|entry| entry.copy_as(self.key)) else { return };
        let is_broken = self.shard.seal.get_or_insert_default().0.clone();
        let (hash, db, made_us) = (self.hash, self.shard.id.db(), self.local.now.monotonic_us);
        self.local.hot.copies.push(HotCopy { hash, db, entry, is_broken, made_us, reads: 0 });
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;
    use crate::{Config, Event, Fill, Invalidation, Now, Store, TagList, Ttl, Value};

    const KEY: &[u8] = b"hot";

    fn at(ms: u64) -> Now {
        Now { unix_us: 1_000_000 + ms as i64 * 1000, monotonic_us: 0 }
    }

    /// Gives a reader that has a copy of a tagged value which lasts 100 ms, and a writer.
    fn with_copy(work: impl FnOnce(&mut Keyspace<'_>, &mut Keyspace<'_>)) {
        let store = Arc::new(Store::new(Config::default(), 1, None));
        let [mut reader, mut writer] = [1, 2].map(|seed| Keyspace::new(&store, Rc::new(()), seed));
        [&mut reader, &mut writer].into_iter().for_each(|keyspace| keyspace.set_time(at(0)));
        let fill = Fill { value: Some(b"old"), ttl: Some(100), grace: Some(500), ..Fill::default() };
        writer.key(KEY).fill_tagged(fill, &TagList::new(&[b"tag"]).unwrap());
        writer.finish();
        reader.local.hot.wants_copy = true;
        reader.key(KEY).copy_if_hot();
        reader.finish();
        assert_eq!(reader.read_hot(KEY).and_then(Entry::string), Some(&b"old"[..]));
        work(&mut reader, &mut writer);
    }

    #[test]
    fn every_kind_of_change_ends_a_copy() {
        let changes: [fn(&mut Keyspace<'_>); 8] = [
            |writer| writer.key(KEY).set(Value::Bytes(b"new"), Ttl::Keep, Event::SET),
            |writer| assert!(writer.key(KEY).delete(Event::DEL)),
            |writer| writer.key(KEY).set_expiry(None),
            |writer| assert!(writer.key(KEY).make_stale(None).unwrap()),
            |writer| writer.flush(0),
            |writer| writer.swap([0, 1]),
            |writer| writer.invalidate_tags(Invalidation::Delete, &[b"tag"]),
            |writer| writer.invalidate_tags(Invalidation::Stale, &[b"tag"]),
        ];
        for (index, change) in changes.into_iter().enumerate() {
            with_copy(|reader, writer| {
                change(writer);
                writer.finish();
                assert!(reader.read_hot(KEY).is_none(), "change {index}");
            });
        }
    }

    #[test]
    fn a_copy_is_of_one_database_and_expires_with_its_value() {
        with_copy(|reader, _| {
            reader.select(1);
            assert!(reader.read_hot(KEY).is_none());
            reader.select(0);
            reader.set_time(at(100));
            assert!(reader.read_hot(KEY).is_some());
            reader.set_time(at(101));
            assert!(reader.read_hot(KEY).is_none());
        });
    }

    #[test]
    fn a_copy_serves_no_reader_who_might_be_picked_to_refresh() {
        with_copy(|reader, _| {
            let early = Some(EarlyRefresh::default());
            assert_eq!(reader.acquire_hot(KEY, early).map(|(verdict, _)| verdict.ms), Some(100));
            reader.set_time(at(90));
            assert!(reader.acquire_hot(KEY, early).is_none());
            assert_eq!(reader.acquire_hot(KEY, None).map(|(verdict, _)| verdict.ms), Some(10));
        });
    }

    #[test]
    fn a_copy_that_nobody_renews_is_dropped() {
        with_copy(|reader, _| {
            reader.set_time(Now { monotonic_us: 2 * COPY_US, ..at(2) });
            assert!(!reader.has_hot_keys());
        });
    }
}
