//! The keyspace of the herdless server: entries, expiry, eviction and leases.
//!
//! A [`Store`] is shared by all threads. Each thread works through its own [`Keyspace`], which locks
//! shards and hands out a [`LockedKey`] per key. Nothing here blocks on a client, reads a clock or knows a
//! wire format: time and randomness are passed in, and consequences go out through a [`Listener`].

mod adaptive;
mod bookkeeping;
mod change;
mod compaction;
mod compression;
mod config;
mod counters;
mod disown;
mod edit;
mod entry;
mod eviction;
mod expiry;
mod field_expiry;
mod flush;
mod glob;
mod hot;
mod journal;
mod keyspace;
mod listener;
mod local;
mod lock;
mod lock_order;
mod locked_key;
mod observers;
mod owning;
mod plain_hit;
mod prefetch;
mod rare_expiries;
mod replay;
mod replica;
mod shard;
mod snapshot;
mod stampede;
mod store;
mod swap;
mod table;
mod tags;
mod tracking;
mod usage;
mod walk;

pub use bookkeeping::Bookkeeping;
pub use change::{Change, Mutation};
pub use compaction::{Allocation, Compactor, Slabs};
pub use compression::{Compressor, Drawn, Progress, compressed_share, compressed_under, survey};
pub use config::{Config, EvictionPolicy};
pub use counters::{Counter, DURATION_BOUNDS_MS, Tallies, Tally};
pub use edit::{Edit, WrongType};
pub use entry::{Entry, Refresh, Value};
pub use eviction::{OutOfMemory, make_room};
pub use expiry::Sweeper;
pub use glob::{Glob, PatternTooComplex};
pub use journal::ReplayCommand;
pub use keyspace::Keyspace;
pub use listener::{ClientId, Event, EventClass, Listener};
pub use local::Now;
pub use lock_order::{WholeKeyspace, assert_no_shard_held};
pub use locked_key::{LockedKey, Ttl};
pub use observers::Watch;
pub use replica::Authority;
pub use snapshot::{Snapshot, Visit};
pub use stampede::{
    Answer, Contention, EarlyRefresh, Fill, Hint, Inspection, LeaseTerms, Policy, Reader, Release, Rule,
    RuleCounts, RuleOptions, RuleTerms, State, Token, Verdict, WaitTicket,
};
pub use store::{DATABASES, MAX_DATABASES, Store};
pub use table::KeyHash;
pub use tags::{
    Invalidation, MAX_TAG_BYTES, MAX_TAGS, Tag, TagError, TagList, TagNames, TagTotals, check_tag,
};
pub use walk::DatabaseSize;

pub mod journal_commands {
    pub use crate::replay::*;
}
pub mod slots {
    pub use crate::disown::*;
}
