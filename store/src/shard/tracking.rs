//! The keys that clients cache, and who is to hear when they change.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use smallvec::SmallVec;

use super::ThreadState;
use crate::state::{Bookkeeping, ClientId, key_bytes};

/// From this many trackers of one key on, those that have left are dropped at each doubling.
const MIN_PRUNED_TRACKERS: usize = 64;
/// A key's part of its shard's map.
const ENTRY_BYTES: u64 = 80;

/// In order.
type Trackers = SmallVec<[ClientId; 2]>;

/// How much is tracked, for one key or one shard.
#[derive(Clone, Copy, Default)]
struct Amount {
    keys: u64,
    /// Of a key and a tracker.
    pairs: u64,
    bytes: u64,
}

impl Amount {
    fn of(key: &[u8], trackers: &Trackers) -> Amount {
        if trackers.is_empty() {
            return Amount::default();
        }
        let spilled = if trackers.spilled() { trackers.capacity() * size_of::<ClientId>() } else { 0 };
        Amount { keys: 1, pairs: trackers.len() as u64, bytes: ENTRY_BYTES + key_bytes(key) + spilled as u64 }
    }
}

/// The sums over all shards, kept up so that asking costs nothing.
#[derive(Default)]
pub(crate) struct TrackingTotals {
    pub keys: AtomicU64,
    pub pairs: AtomicU64,
}

/// One shard's tracked keys.
#[derive(Default)]
pub(crate) struct Tracked {
    keys: BTreeMap<Box<[u8]>, Trackers>,
    amount: Amount,
}

impl Tracked {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    fn recount(&mut self, before: Amount, after: Amount, local: &mut ThreadState) {
        let Amount { keys, pairs, bytes } = self.amount;
        self.amount = Amount {
            keys: keys + after.keys - before.keys,
            pairs: pairs + after.pairs - before.pairs,
            bytes: bytes + after.bytes - before.bytes,
        };
        let totals = &local.store.tracking;
        totals.keys.fetch_add(after.keys.wrapping_sub(before.keys), Relaxed);
        totals.pairs.fetch_add(after.pairs.wrapping_sub(before.pairs), Relaxed);
        local.rebook(Bookkeeping::Tracked, before.bytes, after.bytes);
    }

    pub(crate) fn add(&mut self, key: &[u8], tracker: ClientId, local: &mut ThreadState) {
        let trackers = self.keys.entry(key.into()).or_default();
        let Err(position) = trackers.binary_search(&tracker) else { return };
        let before = Amount::of(key, trackers);
        trackers.insert(position, tracker);
        if trackers.len() >= MIN_PRUNED_TRACKERS && trackers.len().is_power_of_two() {
            trackers.retain(|other| *other == tracker || local.listener.is_connected(*other));
        }
        let after = Amount::of(key, trackers);
        self.recount(before, after, local);
    }

    /// Tells trackers of a change, once: they must read the key again to hear of the next.
    pub fn invalidate(&mut self, key: &[u8], local: &mut ThreadState) {
        let Some(trackers) = self.keys.remove(key) else { return };
        self.recount(Amount::of(key, &trackers), Amount::default(), local);
        trackers.into_iter().for_each(|tracker| local.listener.invalidate(tracker, key));
    }

    /// Stops tracking some key, and says whether there was one.
    pub(crate) fn shed(&mut self, local: &mut ThreadState) -> bool {
        let Some((key, trackers)) = self.keys.pop_first() else { return false };
        self.recount(Amount::of(&key, &trackers), Amount::default(), local);
        trackers.into_iter().for_each(|tracker| local.listener.untrack(tracker, &key));
        true
    }

    /// Forgets all keys at once, and returns them to be freed elsewhere. The host tells all trackers.
    pub fn take_all(&mut self, local: &mut ThreadState) -> Tracked {
        self.recount(self.amount, Amount::default(), local);
        std::mem::take(self)
    }
}
