//! The 24 bits of an entry that say how much it is used.
//!
//! Under `lru` and the adaptive policy they are the tick of the last use, at 10 per second.
//!
//! Under `lfu` they are a count of uses that halves whenever twice as many bytes have been evicted as the cache
//! holds, so it adapts as fast as the cache churns. The count is stored as the moment of that eviction clock at
//! which it will have decayed to 1. Decay thus needs no write, and the earliest moment marks the best victim.

use std::sync::atomic::Ordering::Relaxed;

use rand::Rng;

use crate::adaptive::Heat;
use crate::entry::Entry;
use crate::local::ThreadState;
use crate::locked_key::LockedKey;

const USAGE_MASK: u32 = (1 << 24) - 1;
const TICK_US: u64 = 100_000;
/// A key is cold after a second without use.
const COLD_TICKS: i32 = 10;
/// How far a stamp can be ahead of its clock: another thread's tick, or a count of up to 2^32.
const MAX_AHEAD: u32 = 32 * HALF_LIFE;
/// In steps of the eviction clock.
const HALF_LIFE: u32 = 1024;
/// Fewer follow a moving hot set sooner, and more resist scans better.
const TURNOVERS_PER_HALF_LIFE: u64 = 2;
/// What `OBJECT FREQ` gives for a new key. From there, Redis's scale takes `5k² - 4k` uses to rise by `k`.
const NEW_FREQUENCY: f32 = 5.0;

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

    fn use_count(&self, usage: u32) -> f32 {
        (-self.idleness(usage) as f32 / HALF_LIFE as f32).exp2()
    }

    fn stamp_for_count(&mut self, count: f32) -> u32 {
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

impl LockedKey<'_> {
    /// Counts a use of the key.
    #[inline(always)]
    pub fn touch(&mut self) {
        let Some(place) = self.place.filter(|_| self.local.touches) else { return };
        let entry = self.shard.table.get_mut(place);
        let usage = self.local.usage_after_use(Some(entry.usage()));
        // A hot key's cache line stays shared between cores as long as nobody writes to it.
        if usage != entry.usage() {
            entry.set_usage(usage);
        }
        self.local.warm(entry);
    }

    /// Seconds since the last use, under a policy that is not `lfu`. It wraps after 19 days.
    pub fn idle_seconds(&self) -> Option<u64> {
        Some(self.local.idleness(self.get()?.usage()).max(0) as u64 * TICK_US / 1_000_000)
    }

    /// The count of uses on Redis's scale of 0 to 255, under an `lfu` policy.
    pub fn frequency(&self) -> Option<u32> {
        let count = self.local.use_count(self.get()?.usage());
        let above_new = || (4.0 + (20.0 * count - 4.0).sqrt()) / 10.0;
        let frequency = if count < 1.0 { count * NEW_FREQUENCY } else { NEW_FREQUENCY + above_new() };
        // The margin covers the rounding of the stamp.
        Some(((frequency + 0.1) as u32).min(255))
    }

    /// Sets what [`LockedKey::idle_seconds`] or [`LockedKey::frequency`] gives, whichever the policy uses.
    pub fn set_use(&mut self, idle_seconds: Option<u64>, frequency: Option<u8>) {
        let Some(place) = self.place else { return };
        let usage = if self.local.config.eviction.is_lfu() {
            frequency.map(f32::from).map(|frequency| {
                let above = frequency - NEW_FREQUENCY;
                let count = if above < 0.0 {
                    (frequency + 0.5) / NEW_FREQUENCY
                } else {
                    1.0 + above * (5.0 * above - 4.0)
                };
                self.local.stamp_for_count(count)
            })
        } else {
            let ticks = |seconds: u64| {
                seconds.saturating_mul(1_000_000 / TICK_US).min(u64::from(USAGE_MASK - MAX_AHEAD))
            };
            idle_seconds.map(|seconds| self.local.usage_clock.wrapping_sub(ticks(seconds) as u32))
        };
        usage.into_iter().for_each(|usage| self.shard.table.get_mut(place).set_usage(usage));
    }
}
