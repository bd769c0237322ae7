//! Finding the few keys with an expiry among many without, in a time that does not grow with the latter.

use std::collections::BTreeSet;

use rand::Rng;
use smallvec::SmallVec;

use super::{Place, Shard, ThreadState};
use crate::base::KeyHash;
use crate::entry::Entry;

/// Eviction lists a shard's keys with an expiry if they are fewer than one in this many.
const RARE: usize = 16;
/// A list that has grown to one in this many is dropped, which keeps it under two bytes per key of the shard.
const COMMON: usize = 8;
/// A smaller table is as quick to read whole.
const MIN_KEYS: usize = 32;

/// The hashes of a shard's keys with an expiry. Those of keys that are gone stay until a sample meets them.
#[derive(Default)]
pub(crate) struct RareExpiries(BTreeSet<KeyHash>);

pub(crate) type Sample<'a> = SmallVec<[&'a Entry; 64]>;

impl Shard {
    /// Notes that the entry at `place` has an expiry.
    #[inline(always)]
    pub(crate) fn list_expiry(&mut self, place: Place, local: &ThreadState) {
        if self.volatile as usize * COMMON <= self.table.len() && self.rare_expiries.is_some() {
            self.add_to_list(place, local);
        }
    }

    #[inline(never)]
    fn add_to_list(&mut self, place: Place, local: &ThreadState) {
        let Some(list) = &mut self.rare_expiries else { return };
        list.0.insert(local.store.hasher.hash(self.table.get(place).key()));
        if list.0.len() * COMMON > self.table.len() {
            self.rare_expiries = None;
        }
    }

    /// Up to `wanted` entries from a random point on: any, or only those with an expiry.
    pub(crate) fn draw(&mut self, wanted: usize, any_key: bool, local: &mut ThreadState) -> Sample<'_> {
        let (table, volatile) = (&self.table, self.volatile as usize);
        let entries_from = |start| {
            let entries = (start..table.buckets()).chain(0..start).flat_map(|bucket| table.bucket(bucket));
            entries.map(|(_, entry)| entry).filter(move |entry| any_key || entry.is_volatile())
        };
        let wanted = if any_key { wanted } else { wanted.min(volatile) };
        if any_key || volatile * RARE >= table.len() || table.len() < MIN_KEYS {
            self.rare_expiries.take_if(|_| volatile * COMMON > table.len());
            let start = local.rng.random_range(0..table.buckets().max(1));
            return entries_from(start).take(wanted).inspect(|entry| entry.prefetch()).collect();
        }
        let (hasher, RareExpiries(list)) =
            (&local.store.hasher, &mut **self.rare_expiries.get_or_insert_default());
        if list.len() < volatile {
            *list = entries_from(0).map(|entry| hasher.hash(entry.key())).collect();
        }
        let start = KeyHash::within(self.id.index(), local.rng.random());
        let (mut sample, mut gone) = (Sample::new(), SmallVec::<[KeyHash; 8]>::new());
        for &hash in list.range(start..).chain(list.range(..start)) {
            if sample.len() == wanted {
                break;
            }
            match table.probe(hash, |entry| entry.is_volatile() && hasher.hash(entry.key()) == hash) {
                Some(place) => sample.push(table.get(place)),
                None => gone.push(hash),
            }
        }
        gone.iter().for_each(|hash| _ = list.remove(hash));
        if sample.len() < wanted {
            // Some got their expiry while the list was not kept.
            list.clear();
            return entries_from(0).take(wanted).collect();
        }
        sample
    }
}
