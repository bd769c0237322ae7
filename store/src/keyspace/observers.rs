//! Watching a key, blocking on it and caching it.

use std::sync::atomic::Ordering::Relaxed;

use rand::Rng;

use super::{Keyspace, LockedKey};
use crate::base::{Counter, SHARDS, ShardId};
use crate::state::{Bookkeeping, ClientId, key_bytes};

/// What one client's interest in one key takes, here and in its connection, which has its own copy of the key.
fn observer_bytes(key: &[u8]) -> u64 {
    288 + 2 * key_bytes(key)
}

/// A key as `WATCH` saw it. Pass it to [`Keyspace::unwatch`] in the end.
#[derive(Debug, PartialEq, Eq)]
pub struct Watch {
    version: u64,
    /// An expiry changes no version: it may be noticed long after it happened, or before the watch began.
    existed: bool,
}

impl LockedKey<'_> {
    fn as_watched(&mut self) -> Watch {
        let existed = self.stored().is_some_and(|entry| entry.is_live(self.local.unix_ms, || true));
        // A tag's invalidation counts from when it came, not from when it is carried out.
        let is_pending = self.stored().is_some_and(|entry| entry.invalidation(self.local.unix_ms).is_some());
        let watched =
            self.shard.metadata.as_ref().and_then(|metadata| metadata.observers.watched.get(self.key));
        Watch { version: watched.map_or(0, |watched| watched.version) + u64::from(is_pending), existed }
    }

    /// Has the listener told when this key is written. `turn` orders the clients blocked on it.
    pub fn block(&mut self, turn: u64, client: ClientId) {
        let queue = self.shard.metadata_mut().observers.blocked.entry(self.key.into()).or_default();
        if queue.insert(turn, client).is_none() {
            self.local.rebook(Bookkeeping::Watched, 0, observer_bytes(self.key));
        }
    }

    /// Undoes [`LockedKey::block`].
    pub fn unblock(&mut self, turn: u64) {
        let blocked = &mut self.shard.metadata_mut().observers.blocked;
        if let Some(queue) = blocked.get_mut(self.key) {
            if queue.remove(&turn).is_some() {
                self.local.rebook(Bookkeeping::Watched, observer_bytes(self.key), 0);
            }
            if queue.is_empty() {
                blocked.remove(self.key);
            }
        }
        self.shard.tidy_metadata();
    }

    /// Has the clients that are blocked on this key look again, although it was not written.
    pub(crate) fn wake_blocked(&self) {
        if self.next_blocked(0).is_some() {
            self.local.listener.ready(self.shard.id.db(), self.key);
        }
    }

    pub(crate) fn tell_blocked_of_expiry(&self) {
        let queue =
            self.shard.metadata.as_ref().and_then(|metadata| metadata.observers.blocked.get(self.key));
        queue.into_iter().flatten().for_each(|(_, client)| self.local.listener.awaited_key_expired(*client));
    }

    /// The first blocked client whose turn is `from` or later.
    pub fn next_blocked(&self, from: u64) -> Option<(u64, ClientId)> {
        let queue = self.shard.metadata.as_ref()?.observers.blocked.get(self.key)?;
        queue.range(from..).next().map(|(turn, client)| (*turn, *client))
    }

    /// Has `tracker` told of this key's next change.
    pub fn track(&mut self, tracker: ClientId) {
        self.shard.metadata_mut().tracked.add(self.key, tracker, self.local);
        self.shard.update_marks(self.local);
        self.local.may_overtrack = true;
    }
}

/// These never expire a key, so they are safe to call while a script holds time still.
impl Keyspace<'_> {
    /// Whether watching or blocking on these keys too would stay within the share of memory for that.
    pub fn has_room_to_observe(&self, keys: &[&[u8]]) -> bool {
        let wanted: u64 = keys.iter().map(|key| observer_bytes(key)).sum();
        self.store.bookkeeping_bytes(Bookkeeping::Watched) + wanted
            <= self.config().share_of(Bookkeeping::Watched)
    }

    pub fn watch(&mut self, db: usize, key: &[u8]) -> Watch {
        let mut locked = self.key_unchecked(db, key);
        let watched = locked.shard.metadata_mut().observers.watched.entry(key.into()).or_default();
        watched.watchers += 1;
        if watched.watchers == 1 {
            locked.local.count(Counter::WatchesBegun);
        }
        locked.local.rebook(Bookkeeping::Watched, 0, observer_bytes(key));
        locked.as_watched()
    }

    /// Ends a watch, and says whether the key is as it was.
    pub fn unwatch(&mut self, db: usize, key: &[u8], watch: Watch) -> bool {
        let mut locked = self.key_unchecked(db, key);
        let unchanged = locked.as_watched() == watch;
        let all = &mut locked.shard.metadata_mut().observers.watched;
        if let Some(watched) = all.get_mut(key) {
            watched.watchers -= 1;
            locked.local.rebook(Bookkeeping::Watched, observer_bytes(key), 0);
            if watched.watchers == 0 {
                all.remove(key);
                locked.local.count(Counter::WatchesEnded);
            }
        }
        locked.shard.tidy_metadata();
        unchanged
    }
}

impl Keyspace<'_> {
    /// Invalidates random keys while too many are tracked. No shard may be held.
    #[cold]
    pub(crate) fn trim_tracking(&mut self) {
        let store = self.store;
        let (max_keys, max_bytes) =
            (self.config().max_tracked_keys, self.config().share_of(Bookkeeping::Tracked));
        let is_over = || {
            max_keys > 0 && store.tracking.keys.load(Relaxed) > max_keys
                || store.bookkeeping_bytes(Bookkeeping::Tracked) > max_bytes
        };
        let start = self.rng().random_range(0..SHARDS);
        let shards = store.databases().flat_map(|db| {
            store.database(db).occupied.round(start).map(move |index| ShardId::new(db, index))
        });
        for id in shards.take_while(|_| is_over()) {
            let (shard, local) = self.shard(id);
            if let Some(metadata) = &mut shard.metadata {
                while is_over() && metadata.tracked.shed(local) {}
            }
            shard.tidy_metadata();
            self.unlock();
        }
    }

    /// How many keys are tracked, and how many pairs of key and tracker there are.
    pub fn tracking_totals(&mut self) -> (usize, usize) {
        let totals = &self.store.tracking;
        (totals.keys.load(Relaxed) as usize, totals.pairs.load(Relaxed) as usize)
    }
}
