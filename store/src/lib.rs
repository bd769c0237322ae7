//! The keyspace of the herdless server: entries, expiry, eviction and leases.
//!
//! A [`Store`] is shared by all threads. Each thread works through its own [`Keyspace`], which locks
//! shards and hands out a [`LockedKey`] per key. Nothing here blocks on a client, reads a clock or knows a
//! wire format: time and randomness are passed in, and consequences go out through a [`Listener`].
//!
//! A folder imports only from those after it: `transfer`, `maintenance`, `keyspace`, `shard`, `state`, `entry`, `base`.

mod base;
mod entry;
mod keyspace;
mod maintenance;
mod shard;
mod state;
mod transfer;

pub use base::{
    Counter, DURATION_BOUNDS_MS, Glob, KeyHash, Now, PatternTooComplex, Tallies, Tally, WholeKeyspace,
    assert_no_shard_held, key_shape,
};
pub use entry::{
    Entry, Invalidation, MAX_TAG_BYTES, MAX_TAGS, Refresh, Tag, TagError, TagList, TagNames, TagTotals,
    Value, WrongType, check_tag,
};
pub use keyspace::{
    DatabaseSize, Edit, Fill, Inspection, Keyspace, LockedKey, Release, Ttl, WaitTicket, Watch,
};
pub use maintenance::{
    Allocation, Compactor, Compressor, Drawn, OutOfMemory, Progress, Slabs, Sweeper, compressed_share,
    compressed_under, make_room, survey,
};
pub use shard::{Authority, DATABASES, MAX_DATABASES, Store, View};
pub use state::{
    Answer, AwaitedKey, Bookkeeping, Change, ClientId, Config, Contention, EarlyRefresh, Event, EventClass,
    EvictionPolicy, FinishedLoad, Hint, LearnedRules, LeaseTerms, Listener, Mutation, Policy, Reader,
    ReplayCommand, Rule, RuleCounts, RuleOptions, RuleTerms, Rules, State, Token, Verdict,
};
pub use transfer::{Snapshot, Visit, journal, slots};
