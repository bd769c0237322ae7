//! Clients that care about a key: those that `WATCH` it, cache it or are blocked on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rand::Rng;

use crate::keyspace::Keyspace;
use crate::listener::{ClientId, Listener};
use crate::locked_key::LockedKey;
use crate::store::{SHARDS, ShardId};

/// From this many trackers of one key on, those that have left are dropped at each doubling.
const MIN_PRUNED_TRACKERS: usize = 64;

#[derive(Default)]
struct Watched {
    watchers: usize,
    version: u64,
}

/// A key's trackers, and a clone of the store's `tracking_tags`, whose count is thus the number of tracked keys.
type Tracked = (BTreeSet<ClientId>, Arc<()>);

#[derive(Default)]
pub(crate) struct Observers {
    watched: BTreeMap<Box<[u8]>, Watched>,
    tracked: BTreeMap<Box<[u8]>, Tracked>,
    /// By the order in which they blocked.
    blocked: BTreeMap<Box<[u8]>, BTreeMap<u64, ClientId>>,
}

impl Observers {
    pub fn is_empty(&self) -> bool {
        self.watched.is_empty() && self.tracked.is_empty() && self.blocked.is_empty()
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

    /// Tells trackers of a change, once: they must read the key again to hear of the next.
    pub fn invalidate(&mut self, key: &[u8], listener: &dyn Listener) {
        self.tracked
            .remove(key)
            .into_iter()
            .flat_map(|(trackers, _)| trackers)
            .for_each(|tracker| listener.invalidate(tracker, key));
    }

    /// Trips the watchers of each key that `existed`. The host tells all trackers at once.
    pub fn flush(&mut self, existed: impl Fn(&[u8]) -> bool) {
        self.watched.iter_mut().for_each(|(key, watched)| watched.version += u64::from(existed(key)));
        self.tracked.clear();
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
        let existed = self.stored().is_some_and(|entry| entry.is_visible_at(self.local.unix_ms));
        let watched = self.shard.side.as_ref().and_then(|side| side.observers.watched.get(self.key));
        Watch { version: watched.map_or(0, |watched| watched.version), existed }
    }

    /// Has `tracker` told of this key's next change.
    pub fn track(&mut self, tracker: ClientId) {
        let listener = &*self.local.listener;
        let tracked = self.shard.side_mut().observers.tracked.entry(self.key.into());
        let (trackers, _) =
            tracked.or_insert_with(|| (BTreeSet::new(), self.local.store.tracking_tags.clone()));
        if trackers.insert(tracker)
            && trackers.len() >= MIN_PRUNED_TRACKERS
            && trackers.len().is_power_of_two()
        {
            trackers.retain(|tracker| listener.is_connected(*tracker));
        }
        self.shard.update_marks(self.local);
        self.local.may_overtrack = true;
    }

    /// Has the listener told when this key is written. `turn` orders the clients blocked on it.
    pub fn block(&mut self, turn: u64, client: ClientId) {
        self.shard.side_mut().observers.blocked.entry(self.key.into()).or_default().insert(turn, client);
    }

    /// Undoes [`LockedKey::block`].
    pub fn unblock(&mut self, turn: u64) {
        let blocked = &mut self.shard.side_mut().observers.blocked;
        if let Some(queue) = blocked.get_mut(self.key) {
            queue.remove(&turn);
            if queue.is_empty() {
                blocked.remove(self.key);
            }
        }
        self.shard.tidy_side();
    }

    /// The first blocked client whose turn is `from` or later.
    pub fn next_blocked(&self, from: u64) -> Option<(u64, ClientId)> {
        let queue = self.shard.side.as_ref()?.observers.blocked.get(self.key)?;
        queue.range(from..).next().map(|(turn, client)| (*turn, *client))
    }
}

/// These never expire a key, so they are safe to call while a script holds time still.
impl Keyspace<'_> {
    pub fn watch(&mut self, db: usize, key: &[u8]) -> Watch {
        let mut locked = self.key_as_it_lies(db, key);
        locked.shard.side_mut().observers.watched.entry(key.into()).or_default().watchers += 1;
        locked.as_watched()
    }

    /// Ends a watch, and says whether the key is as it was.
    pub fn unwatch(&mut self, db: usize, key: &[u8], watch: Watch) -> bool {
        let mut locked = self.key_as_it_lies(db, key);
        let unchanged = locked.as_watched() == watch;
        let all = &mut locked.shard.side_mut().observers.watched;
        if let Some(watched) = all.get_mut(key) {
            watched.watchers -= 1;
            if watched.watchers == 0 {
                all.remove(key);
            }
        }
        locked.shard.tidy_side();
        unchanged
    }

    /// Invalidates random keys while too many are tracked. No shard may be held.
    #[cold]
    pub(crate) fn trim_tracking(&mut self) {
        let (store, limit) = (self.store, self.config().max_tracked_keys as usize);
        let start = self.rng().random_range(0..SHARDS);
        let shards = store.databases().flat_map(|db| {
            store.database(db).occupied.round(start).map(move |index| ShardId::new(db, index))
        });
        let is_over = || limit > 0 && Arc::strong_count(&store.tracking_tags) - 1 > limit;
        for id in shards.take_while(|_| is_over()) {
            let (shard, local) = self.shard(id);
            let observers = &mut shard.side_mut().observers;
            while is_over()
                && let Some((key, (trackers, _tag))) = observers.tracked.pop_first()
            {
                trackers.into_iter().for_each(|tracker| local.listener.untrack(tracker, &key));
            }
            shard.tidy_side();
            self.unlock();
        }
    }

    /// How many keys are tracked, and how many pairs of key and tracker there are.
    pub fn tracking_totals(&mut self) -> (usize, usize) {
        let (mut keys, mut pairs) = (0, 0);
        for db in self.store.databases() {
            for index in self.store.database(db).occupied.round(0) {
                if let Some(side) = &self.shard(ShardId::new(db, index)).0.side {
                    keys += side.observers.tracked.len();
                    pairs +=
                        side.observers.tracked.values().map(|(trackers, _)| trackers.len()).sum::<usize>();
                }
                self.unlock();
            }
        }
        (keys, pairs)
    }
}
