//! The settings that the store acts on.

use std::sync::Arc;

use super::EventClass;
use crate::state::{LearnedRules, Rule, Rules};

/// Which keys go when memory is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvictionPolicy {
    VolatileLru,
    VolatileLfu,
    VolatileRandom,
    VolatileTtl,
    AllKeysLru,
    AllKeysLfu,
    AllKeysRandom,
    NoEviction,
    /// Evicts keys with an expiry, by what it learns of the workload and by load time per byte.
    Adaptive,
}

impl EvictionPolicy {
    /// Each policy that Redis has, with its name.
    pub const NAMES: [(&str, EvictionPolicy); 8] = [
        ("volatile-lru", Self::VolatileLru),
        ("volatile-lfu", Self::VolatileLfu),
        ("volatile-random", Self::VolatileRandom),
        ("volatile-ttl", Self::VolatileTtl),
        ("allkeys-lru", Self::AllKeysLru),
        ("allkeys-lfu", Self::AllKeysLfu),
        ("allkeys-random", Self::AllKeysRandom),
        ("noeviction", Self::NoEviction),
    ];

    /// Clients know only Redis's names, so the adaptive policy goes by that of the nearest.
    pub fn name(self) -> &'static str {
        let known = if self == Self::Adaptive { Self::VolatileLru } else { self };
        Self::NAMES[known as usize].0
    }

    #[inline]
    pub fn is_lfu(self) -> bool {
        matches!(self, Self::VolatileLfu | Self::AllKeysLfu)
    }

    pub(crate) fn spares_lasting_keys(self) -> bool {
        !matches!(self, Self::AllKeysLru | Self::AllKeysLfu | Self::AllKeysRandom)
    }
}

#[derive(Clone, Debug)]
pub struct Config {
    /// In bytes; 0 for no limit.
    pub max_memory: u64,
    pub eviction: EvictionPolicy,
    /// How many keys are compared for each eviction.
    pub eviction_samples: u64,
    /// The load time assumed until one is measured, in milliseconds.
    pub default_delta: u64,
    /// The longest that a lease or a wait may grow, in milliseconds.
    pub max_lease_ms: u64,
    pub max_leases: u64,
    pub max_waiters: u64,
    /// How many keys may be tracked for client-side caches; 0 for no limit.
    pub max_tracked_keys: u64,
    /// The events that the listener hears of.
    pub events: EventClass,
    pub rules: Rules,
    /// For the keys that none of those matches.
    pub learned: Arc<LearnedRules>,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            max_memory: 0,
            eviction: EvictionPolicy::Adaptive,
            eviction_samples: 16,
            default_delta: 100,
            max_lease_ms: 600_000,
            max_leases: 1_000_000,
            max_waiters: 100_000,
            max_tracked_keys: 1_000_000,
            events: EventClass::empty(),
            rules: Rules::default(),
            learned: Arc::default(),
        }
    }
}

impl Config {
    /// The rule that applies to `key`.
    #[inline]
    pub fn rule_for(&self, key: &[u8]) -> Option<&Arc<Rule>> {
        self.explicit_rule_for(key).or_else(|| self.learned.rule_for(key))
    }

    #[inline]
    pub fn explicit_rule_for(&self, key: &[u8]) -> Option<&Arc<Rule>> {
        self.rules.first_for(key)
    }

    /// Like [`Config::rule_for`], leaving out learned rules while they have no say in writes.
    #[inline]
    pub(crate) fn rule_for_write(&self, key: &[u8]) -> Option<&Arc<Rule>> {
        if self.learned.has_windows { self.rule_for(key) } else { self.explicit_rule_for(key) }
    }

    #[inline]
    pub fn protects_batches(&self) -> bool {
        self.learned.has_mget || self.rules.has_mget()
    }
}
