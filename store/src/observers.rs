//! Clients that `WATCH` a key or are blocked on it.

use std::collections::BTreeMap;

use crate::bookkeeping::{Bookkeeping, key_bytes};
use crate::keyspace::Keyspace;
use crate::listener::{ClientId, Listener};
use crate::locked_key::LockedKey;

/// What one client's interest in one key takes, here and in its connection, which has its own copy of the key.
fn observer_bytes(key: &[u8]) -> u64 {
    288 + 2 * key_bytes(key)
}

#[derive(Default)]
struct Watched {
    watchers: usize,
    version: u64,
}

#[derive(Default)]
pub(crate) struct Observers {
    watched: BTreeMap<Box<[u8]>, Watched>,

    /// By the order in which they blocked.
    blocked: BTreeMap<Box<[u8]>, BTreeMap<u64, ClientId>>,
}

impl Observers {
    pub fn is_empty(&self) -> bool {
        self.watched.is_empty() && self.blocked.is_empty()
    }

    /// Tells watchers and blocked clients of a change.
    pub fn trip(&mut self, db: usize, key: &[u8], listener: &dyn Listener) {
        if let Some(watched) = self.watched.get_mut(key) {
            watched.version += 1;
        }
        if self.blocked.contains_key(key) {
            listener.ready(db, key);
        }
    }

    /// Has the clients that are blocked on any key look again.
    pub fn wake_all(&self, db: usize, listener: &dyn Listener) {
        self.blocked.keys().for_each(|key| listener.ready(db, key));
    }

    /// Trips the watchers of each key that is `affected`.
    pub fn trip_all(&mut self, affected: impl Fn(&[u8]) -> bool) {
        self.watched.iter_mut().for_each(|(key, watched)| watched.version += u64::from(affected(key)));
    }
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
        locked.shard.metadata_mut().observers.watched.entry(key.into()).or_default().watchers += 1;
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
            }
        }
        locked.shard.tidy_metadata();
        unchanged
    }
}
