//! A key's hash, and its parts.
//!
//! ```text
//! | shard: 10 bits | position: 32 bits | ... | tag: 8 bits |
//! ```

use std::hash::Hasher;

use foldhash::SharedSeed;
use foldhash::quality::FoldHasher;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

pub const SHARD_BITS: u32 = 10;
/// One more than the largest position.
pub const POSITIONS: u64 = 1 << 32;

/// The keyed hash function of a store.
#[derive(Clone)]
pub struct KeyHasher(u64, SharedSeed);

impl KeyHasher {
    pub fn new(seed: u64) -> KeyHasher {
        let mut secrets = SmallRng::seed_from_u64(seed);
        KeyHasher(secrets.random(), SharedSeed::from_u64(secrets.random()))
    }

    #[inline(always)]
    pub fn hash(&self, key: &[u8]) -> KeyHash {
        let mut hasher = FoldHasher::with_seed(self.0, &self.1);
        hasher.write(key);
        KeyHash(hasher.finish())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyHash(u64);

impl KeyHash {
    /// A point among the hashes of a shard.
    pub(crate) fn within(shard: usize, bits: u64) -> KeyHash {
        KeyHash((shard as u64) << (64 - SHARD_BITS) | bits >> SHARD_BITS)
    }

    #[inline(always)]
    pub(crate) fn bits(self) -> u64 {
        self.0
    }

    /// Its shard and most of its position, which lead to a few keys at most.
    pub(crate) fn short(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// The first hash with this short one.
    pub(crate) fn from_short(short: u32) -> KeyHash {
        KeyHash(u64::from(short) << 32)
    }

    #[inline(always)]
    pub fn shard(self) -> usize {
        (self.0 >> (64 - SHARD_BITS)) as usize
    }

    #[inline(always)]
    pub fn position(self) -> u64 {
        self.0 << SHARD_BITS >> 32
    }

    /// Never 0, which marks an empty slot.
    #[inline(always)]
    pub(crate) fn tag(self) -> u8 {
        (self.0 as u8).max(1)
    }
}
