//! The kinds of change, as the host hears of them.

use crate::entry::{Entry, Invalidation};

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
    pub(crate) fn trips_watchers(self) -> bool {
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
    pub(crate) fn invalidates_trackers(self) -> bool {
        !matches!(self, Self::Amended | Self::Disowned | Self::Loaded)
    }

    /// The others say nothing about the origin, so tokens stay valid.
    pub(crate) fn concerns_leases(self) -> bool {
        matches!(self, Self::Written | Self::Deleted | Self::MadeStale)
    }

    pub(crate) fn calls_for_a_save(self) -> bool {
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
    /// It stands for the edits of collections and large strings since the last one.
    ReplayCommand(ReplayCommand<'a>),
}

/// A command that makes the same edits on an equal store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplayCommand<'a> {
    pub db: usize,
    pub name: &'a [u8],
    pub arguments: &'a [&'a [u8]],
    /// Each with its database.
    pub keys: &'a [(usize, &'a [u8])],
    pub unix_ms: i64,
    /// Whether it ran under [`Authority::ForeignStream`](crate::Authority).
    pub is_foreign: bool,
    /// [`length_digest`](crate::journal::length_digest) of its keys afterwards, by which a copy can tell that it has gone astray.
    pub length_digest: u64,
}
