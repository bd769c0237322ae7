//! The memory that is spent on keys besides their values, and the share of `maxmemory` that each kind may take.
//!
//! It counts as used memory, so values are evicted to make room for it, but it never gets a write refused.

use std::sync::atomic::AtomicU64;

use herdless_collections::allocation_size;

use super::Config;

/// No share is smaller, so that a tiny `maxmemory` still leaves protection working.
const MIN_SHARE_BYTES: u64 = 1 << 20;

/// A kind of bookkeeping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bookkeeping {
    /// Open leases. Past their share, none is granted.
    Leases,
    /// Lapses, back-offs and bypasses. Past their share, the oldest go.
    Records,
    /// Past their share, nobody else waits.
    Waiters,
    /// Keys in client-side caches. Past their share, some are invalidated.
    Tracked,
    /// Keys that clients watch or are blocked on. Past their share, the host refuses more.
    Watched,
    /// Invalidated tags that a load under way may bring. Past their share, the oldest are kept only roughly.
    Invalidations,
}

impl Bookkeeping {
    pub const ALL: [Bookkeeping; 6] =
        [Self::Leases, Self::Records, Self::Waiters, Self::Tracked, Self::Watched, Self::Invalidations];

    pub fn name(self) -> &'static str {
        match self {
            Self::Leases => "leases",
            Self::Records => "lease_records",
            Self::Waiters => "waiters",
            Self::Tracked => "tracked_keys",
            Self::Watched => "watched_keys",
            Self::Invalidations => "tag_invalidations",
        }
    }

    /// The shares add up to a quarter.
    fn share_divisor(self) -> u64 {
        match self {
            Self::Leases | Self::Tracked => 16,
            Self::Records | Self::Waiters | Self::Watched | Self::Invalidations => 32,
        }
    }
}

/// The bytes of each kind but the leases, which are counted beside their tokens.
pub(crate) type BookkeepingBytes = [AtomicU64; Bookkeeping::ALL.len()];

/// What a copy of a key takes, with room for reference counts.
pub(crate) fn key_bytes(key: &[u8]) -> u64 {
    allocation_size(key.len() + 2 * size_of::<usize>()) as u64
}

impl Config {
    /// The bytes that one kind of bookkeeping may take.
    pub fn share_of(&self, kind: Bookkeeping) -> u64 {
        if self.max_memory == 0 {
            u64::MAX
        } else {
            (self.max_memory / kind.share_divisor()).max(MIN_SHARE_BYTES)
        }
    }
}
