//! The path that every change takes.
//!
//! ```text
//! a key:       LockedKey::changed -> its watchers, trackers and leases -+-> ThreadState::commit -> Listener::journal
//! a tag:       invalidate_tags    -> a stamp; later, each of its keys --+
//! a database:  flush or swap      -> those of all its keys ------------+
//! ```

use std::sync::atomic::Ordering::Relaxed;

use super::LockedKey;
use crate::base::Counter;
use crate::shard::ThreadState;
use crate::state::{Change, Mutation, Reports};

impl ThreadState {
    /// Counts and reports a change that has been made, before anyone else can see it.
    #[inline(always)]
    pub fn commit(&mut self, mutation: Mutation<'_>) {
        let changes = match mutation {
            Mutation::Key { change, .. } => usize::from(change.calls_for_a_save()),
            Mutation::Flush { entries, .. } => entries,
            Mutation::Tags { had_values, .. } => had_values,
            Mutation::Swap(_) => 1,
            Mutation::ReplayCommand(_) => 0,
        };
        self.tally.add(Counter::Changes as usize, changes as u64);
        let reports = Reports::from_bits_retain(self.store.reports.load(Relaxed));
        if !reports.is_empty() {
            self.report(reports, mutation);
        }
    }

    #[inline(never)]
    fn report(&mut self, reports: Reports, mutation: Mutation<'_>) {
        if reports.intersects(Reports::JOURNAL | Reports::TAP) {
            self.journal(mutation);
        }
        if let Mutation::Key { key, change, .. } = mutation
            && reports.contains(Reports::CHANGED_KEYS)
            && change.invalidates_trackers()
        {
            self.listener.changed(key);
        }
    }
}

impl LockedKey<'_> {
    /// Tells everyone who cares of a change that has just been made to the entry.
    #[inline(always)]
    pub(crate) fn changed(&mut self, mut change: Change) {
        if self.shard.metadata.is_some() {
            change = self.tell_metadata(change);
        }
        if matches!(change, Change::Deleted | Change::MadeStale | Change::Expired | Change::Evicted)
            && !self.local.config.rules.is_empty()
        {
            self.local.store.leases.departures.note(self.hash, self.local.now);
        }
        let entry = self.place.map(|place| self.shard.table.get(place));
        self.local.commit(Mutation::Key { db: self.shard.id.db(), key: self.key, change, entry });
    }

    /// Trips `WATCH`, tells trackers, voids tokens, and notes waiters and blocked clients.
    /// Returns what the change came to.
    #[inline(never)]
    fn tell_metadata(&mut self, mut change: Change) -> Change {
        let has_load_state = change.concerns_leases() && self.load_state().is_some();
        if has_load_state && change == Change::Written && self.fence_edit() {
            change = Change::Evicted;
        }
        if let Some(metadata) = &mut self.shard.metadata {
            if change.trips_watchers() {
                metadata.observers.trip(self.shard.id.db(), self.key, &*self.local.listener);
            }
            if change.invalidates_trackers() {
                metadata.tracked.invalidate(self.key, self.local);
            }
            self.shard.tidy_metadata();
        }
        if has_load_state && change.concerns_leases() {
            self.tell_load_state(change);
        }
        change
    }
}
