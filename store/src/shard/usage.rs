//! The 24 bits of an entry that say how much it is used.
//!
//! Under `lru` and the adaptive policy they are the tick of the last use, at 10 per second.
//!
//! Under `lfu` they are a count of uses that halves whenever twice as many bytes have been evicted as the cache
//! holds, so it adapts as fast as the cache churns. The count is stored as the moment of that eviction clock at
//! which it will have decayed to 1. Decay thus needs no write, and the earliest moment marks the best victim.

use std::sync::atomic::Ordering::Relaxed;

use rand::Rng;

use super::ThreadState;
use crate::entry::{Entry, Heat};

pub(crate) const USAGE_MASK: u32 = (1 << 24) - 1;
pub(crate) const TICK_US: u64 = 100_000;
/// A key is cold after a second without use.
const COLD_TICKS: i32 = 10;
/// How far a stamp can be ahead of its clock: another thread's tick, or a count of up to 2^32.
pub(crate) const MAX_AHEAD: u32 = 32 * HALF_LIFE;
/// In steps of the eviction clock.
const HALF_LIFE: u32 = 1024;
/// Fewer follow a moving hot set sooner, and more resist scans better.
const TURNOVERS_PER_HALF_LIFE: u64 = 2;

impl ThreadState {
    #[inline]
    pub fn set_usage_clock(&mut self) {
        let clock = if self.config.eviction.is_lfu() {
            self.eviction_clock
        } else {
            (self.now.monotonic_us / TICK_US) as u32
        };
        self.usage_clock = clock & USAGE_MASK;
    }

    /// How far the clock is past a stamp; negative if the stamp is ahead.
    #[inline]
    pub fn idleness(&self, usage: u32) -> i32 {
        ((self.usage_clock + MAX_AHEAD).wrapping_sub(usage) & USAGE_MASK) as i32 - MAX_AHEAD as i32
    }

    /// Whether the key has not been used of late. Under `lfu`, which keeps no time, that means since the last call.
    pub fn is_cold(&self, entry: &mut Entry) -> bool {
        if !self.config.eviction.is_lfu() {
            return self.idleness(entry.usage()) >= COLD_TICKS;
        }
        // No other use is made of the heat under this policy.
        let (seen, now) = (entry.heat(), Heat(entry.usage() as u16));
        entry.set_heat(now);
        seen == now
    }

    /// Moves the eviction clock on.
    pub fn note_evicted(&mut self, bytes: usize) {
        let capacity = self.config.max_memory.max(1) * TURNOVERS_PER_HALF_LIFE;
        self.eviction_remainder += (bytes as u64).min(capacity) * u64::from(HALF_LIFE);
        let steps = (self.eviction_remainder / capacity) as u32;
        if steps > 0 {
            self.eviction_remainder %= capacity;
            self.eviction_clock = self.store.eviction_clock.fetch_add(steps, Relaxed).wrapping_add(steps);
            self.set_usage_clock();
        }
    }

    pub(crate) fn use_count(&self, usage: u32) -> f32 {
        (-self.idleness(usage) as f32 / HALF_LIFE as f32).exp2()
    }

    pub(crate) fn stamp_for_count(&mut self, count: f32) -> u32 {
        // Rounding at random lets a large count go on rising by less than a step.
        let steps = count.log2() * HALF_LIFE as f32 + self.rng.random::<f32>();
        self.usage_clock.wrapping_add_signed(steps.floor() as i32) & USAGE_MASK
    }

    /// The usage after one more use. `None` stands for a new key.
    #[inline(always)]
    pub fn usage_after_use(&mut self, usage: Option<u32>) -> u32 {
        match usage {
            Some(usage) if self.config.eviction.is_lfu() => self.stamp_for_count(self.use_count(usage) + 1.0),
            _ => self.usage_clock,
        }
    }
}
