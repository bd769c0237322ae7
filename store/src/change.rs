//! The path that every change takes.
//!
//! ```text
//! a key:       LockedKey::changed -> its watchers, trackers and leases -+-> ThreadState::commit -> Listener::journal
//! a tag:       invalidate_tags    -> a stamp; later, each of its keys --+
//! a database:  flush or swap      -> those of all its keys ------------+
//! ```

use std::sync::atomic::Ordering::Relaxed;

use crate::counters::Counter;
use crate::entry::Entry;
use crate::journal::ReplayCommand;
use crate::local::ThreadState;
use crate::locked_key::LockedKey;
use crate::tags::Invalidation;

bitflags::bitflags! {
    /// What the host has asked to hear of every change.
    #[derive(Clone, Copy)]
    pub(crate) struct Reports: u8 {
        const CHANGED_KEYS = 1;
        const JOURNAL = 1 << 1;
        const TAP = 1 << 2;
    }
}

/// What happened to a key's entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Written,
    Deleted,
    /// A part of it changed that those who watch or cache it do not see, such as a stream's groups.
    Amended,
    /// It got another expiry, or lost it.
    NewExpiry,
    /// By `XSTALE`.
    MadeStale,
    /// A void token's fill took the place of the stale value.
    StaleReplaced,
    /// Its time made it stale, or removed it.
    Expired,
    /// Their time removed some of a hash's fields, and with the last of them the entry.
    FieldsExpired,
    Evicted,
    /// It was evicted when plain commands no longer saw it.
    HiddenEvicted,
    /// Another server now owns it.
    Disowned,
    /// From a snapshot.
    Loaded,
}

impl Change {
    /// `WATCH` notices an expiry by itself, and does not see hidden entries.
    fn trips_watchers(self) -> bool {
        matches!(
            self,
            Self::Written
                | Self::Deleted
                | Self::NewExpiry
                | Self::MadeStale
                | Self::FieldsExpired
                | Self::Evicted
        )
    }

    /// When keys are loaded or disowned, the host tells all trackers at once.
    fn invalidates_trackers(self) -> bool {
        !matches!(self, Self::Amended | Self::Disowned | Self::Loaded)
    }

    /// The others say nothing about the origin, so tokens stay valid.
    fn concerns_leases(self) -> bool {
        matches!(self, Self::Written | Self::Deleted | Self::MadeStale)
    }

    fn calls_for_a_save(self) -> bool {
        self.trips_watchers() || matches!(self, Self::Amended | Self::Disowned)
    }
}

/// A change, as [`Listener::journal`](crate::Listener::journal) hears of it.
#[derive(Clone, Copy)]
pub enum Mutation<'a> {
    /// `entry` is what the key now holds, hidden or not.
    Key { db: usize, key: &'a [u8], change: Change, entry: Option<&'a Entry> },
    /// A database that had this many entries was emptied.
    Flush { db: usize, entries: usize },
    /// Tags were invalidated, of which this many had values. Each of those follows as a change to its key.
    Tags { db: usize, how: Invalidation, tags: &'a [&'a [u8]], had_values: usize, unix_ms: i64 },
    /// Two databases exchanged their entries.
    Swap([usize; 2]),
    /// A collection or a large string was changed in place. The host may copy `entry`, or wait for the replay command.
    Edit { db: usize, key: &'a [u8], entry: Option<&'a Entry> },
    /// The host's own account of the edits since the last one: see [`record_command`](crate::journal::record_command).
    ReplayCommand(ReplayCommand<'a>),
}

impl ThreadState {
    /// Counts and reports a change that has been made, before anyone else can see it.
    #[inline(always)]
    pub fn commit(&mut self, mutation: Mutation<'_>) {
        let changes = match mutation {
            Mutation::Key { change, .. } => usize::from(change.calls_for_a_save()),
            Mutation::Flush { entries, .. } => entries,
            Mutation::Tags { had_values, .. } => had_values,
            Mutation::Swap(_) | Mutation::Edit { .. } => 1,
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
        if reports.contains(Reports::JOURNAL) {
            self.journal(mutation);
        }
        if reports.contains(Reports::TAP) {
            self.listener.tap(mutation);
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
