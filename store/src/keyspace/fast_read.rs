//! The fast case of a read: a fresh string. It leaves nothing locked and nothing to finish.

use super::{Keyspace, LockedKey};
use crate::base::{Counter, KeyHash};
use crate::entry::Entry;
use crate::shard::ThreadState;
use crate::state::{EarlyRefresh, Verdict};

impl Keyspace<'_> {
    /// The hash for a fast read of `key`, which no held shard may rule out.
    #[inline(always)]
    pub fn hash_for_fast_read(&self, key: &[u8]) -> Option<KeyHash> {
        self.held.is_empty().then(|| self.store.hasher.hash(key))
    }

    /// Whether this thread has lately met others at a shard. A fast read then saves more than a failed one costs.
    #[inline(always)]
    pub fn is_contended(&mut self) -> bool {
        !self.local.hot.is_empty()
            || self.local.hot.has_waited && std::mem::take(&mut self.local.hot.has_waited)
    }

    /// False if no rule can have a say in a plain read of `key`. That takes no lock.
    #[inline(always)]
    pub fn may_protect(&mut self, key: &[u8]) -> bool {
        (!self.config().rules.is_empty() || self.config().learned.may_cover(key)) && !self.has_sure_copy(key)
    }

    fn has_sure_copy(&mut self, key: &[u8]) -> bool {
        let (db, local) = (self.db(), &mut self.local);
        !local.hot.is_empty()
            && local
                .hot
                .find(db, key, local.now)
                .is_ok_and(|index| !local.is_near_expiry(local.hot.entry(index)))
    }

    /// [`LockedKey::read`] of such a string. If it is none, or a rule may have it refreshed early, this gives false and
    /// has done nothing. No shard may be held.
    #[inline(always)]
    pub fn read_fast(&mut self, key: &[u8], hash: KeyHash, reply: impl FnOnce(&Entry)) -> bool {
        let judge = |local: &ThreadState, entry: &Entry| (!local.is_near_expiry(entry)).then_some(());
        self.with_fresh_string(key, hash, judge, |(), entry| reply(entry)).is_some()
    }

    /// Likewise for [`LockedKey::acquire`], if the reader cannot be picked to refresh the value.
    #[inline(always)]
    pub fn acquire_fast(
        &mut self,
        key: &[u8],
        hash: KeyHash,
        early: Option<EarlyRefresh>,
        reply: impl FnOnce(Verdict, &Entry),
    ) -> bool {
        let found = self.with_fresh_string(key, hash, |local, entry| local.sure_verdict(entry, early), reply);
        found.map(|()| self.local.count(Counter::FreshHits)).is_some()
    }

    #[inline(always)]
    fn with_fresh_string<T>(
        &mut self,
        key: &[u8],
        hash: KeyHash,
        judge: impl FnOnce(&ThreadState, &Entry) -> Option<T>,
        reply: impl FnOnce(T, &Entry),
    ) -> Option<()> {
        let (db, local) = (self.db(), &mut self.local);
        let mut is_hot = match local.hot.holds(hash).then(|| local.hot.find(db, key, local.now)) {
            Some(Ok(index)) => {
                reply(judge(local, local.hot.entry(index))?, local.hot.entry(index));
                local.count(Counter::KeyspaceHits);
                return Some(());
            }
            Some(Err(is_worth_another)) => is_worth_another,
            None => false,
        };
        let lock = &self.store.database(db).shards[hash.shard()];
        let mut shard = lock.try_lock().unwrap_or_else(|| {
            is_hot = true;
            lock.lock()
        });
        let place = shard.table.find(hash, key)?;
        let mut locked = LockedKey { place: Some(place), shard: &mut shard, local, key, hash };
        let entry = locked.stored().filter(|entry| {
            entry.collection().is_none()
                && !entry.is_compressed()
                && entry.is_live(locked.local.unix_ms, || locked.may_be_invalidated())
        })?;
        reply(judge(locked.local, entry)?, entry);
        locked.touch();
        local.count(Counter::KeyspaceHits);
        if is_hot {
            local.hot.copy(&mut shard, place, hash, local.now.monotonic_us);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;
    use std::sync::Arc;

    use super::*;
    use crate::{Config, Event, Fill, Invalidation, Now, Store, TagList, Ttl, Value};

    const KEY: &[u8] = b"hot";

    fn at(ms: u64) -> Now {
        Now { unix_us: 1_000_000 + ms as i64 * 1000, monotonic_us: 0 }
    }

    fn has_copy(reader: &mut Keyspace<'_>) -> bool {
        let (db, now) = (reader.db(), reader.now());
        reader.local.hot.find(db, KEY, now).is_ok()
    }

    fn fresh_ms(reader: &mut Keyspace<'_>, early: Option<EarlyRefresh>) -> Option<i64> {
        let mut ms = None;
        reader.acquire_fast(KEY, reader.store.hasher.hash(KEY), early, |verdict, _| ms = Some(verdict.ms));
        ms
    }

    /// Gives a reader that has a copy of a tagged value which lasts 100 ms, and a writer.
    fn with_copy(work: impl FnOnce(&mut Keyspace<'_>, &mut Keyspace<'_>)) {
        let store = Arc::new(Store::new(Config::default(), 1, None));
        let [mut reader, mut writer] = [1, 2].map(|seed| Keyspace::new(&store, Rc::new(()), seed));
        [&mut reader, &mut writer].into_iter().for_each(|keyspace| keyspace.set_time(at(0)));
        let fill = Fill { value: Some(b"old"), ttl: Some(100), grace: Some(500), ..Fill::default() };
        writer.key(KEY).fill(fill, &TagList::new(&[b"tag"]).unwrap());
        writer.finish();
        let LockedKey { shard, local, place, hash, .. } = reader.key(KEY);
        local.hot.copy(shard, place.unwrap(), hash, 0);
        reader.finish();
        // It would wait for ever, were it not reading its copy.
        writer.key(KEY);
        assert!(
            reader.read_fast(KEY, store.hasher.hash(KEY), |entry| assert_eq!(
                entry.string(),
                Some(&b"old"[..])
            ))
        );
        writer.finish();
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
                assert!(!has_copy(reader), "change {index}");
            });
        }
    }

    #[test]
    fn a_copy_is_of_one_database_and_expires_with_its_value() {
        with_copy(|reader, _| {
            reader.select(1);
            assert!(!has_copy(reader));
            reader.select(0);
            reader.set_time(at(100));
            assert!(has_copy(reader));
            reader.set_time(at(101));
            assert!(!has_copy(reader));
        });
    }

    #[test]
    fn a_copy_serves_no_reader_who_might_be_picked_to_refresh() {
        with_copy(|reader, _| {
            let early = Some(EarlyRefresh::default());
            assert_eq!(fresh_ms(reader, early), Some(100));
            reader.set_time(at(90));
            assert!(fresh_ms(reader, early).is_none());
            assert_eq!(fresh_ms(reader, None), Some(10));
        });
    }

    #[test]
    fn a_copy_that_nobody_renews_is_dropped() {
        with_copy(|reader, _| {
            reader.set_time(Now { monotonic_us: 2000, ..at(2) });
            assert!(!reader.is_contended());
        });
    }
}
