//! The 24 bits of an entry that say how much it is used.
//!
//! ```text
//! lru:  | tick of the last use: 24 bits, at 10 per second |
//! lfu:  | epoch of the last use: 16 bits | logarithmic count: 8 bits |
//! ```

use rand::Rng;

use crate::local::Local;
use crate::slot::Slot;

const USAGE_MASK: u32 = (1 << 24) - 1;
const TICK_US: u64 = 100_000;
/// How far another thread's clock may be ahead. A stamp that far in the future is new, not ancient.
const CLOCK_SKEW_TICKS: u32 = 36_000;
/// A new key starts above zero, to outlive keys whose count has decayed.
const FIRST_COUNT: u32 = 5;
const LOG_FACTOR: u32 = 10;
const EPOCH_US: u64 = 60_000_000;

impl Local {
    #[inline(always)]
    fn tick(&self) -> u32 {
        (self.now.monotonic_us / TICK_US) as u32 & USAGE_MASK
    }

    #[inline(always)]
    fn epoch(&self) -> u16 {
        (self.now.monotonic_us / EPOCH_US) as u16
    }

    #[inline]
    pub fn idle_ticks(&self, usage: u32) -> u32 {
        let ticks = self.tick().wrapping_sub(usage) & USAGE_MASK;
        if ticks > USAGE_MASK - CLOCK_SKEW_TICKS { 0 } else { ticks }
    }

    /// The count, less one for each epoch since the last use.
    #[inline]
    pub fn frequency(&self, usage: u32) -> u32 {
        let epochs = self.epoch().wrapping_sub((usage >> 8) as u16);
        (usage & 0xff).saturating_sub(if epochs == u16::MAX { 0 } else { u32::from(epochs) })
    }

    #[inline(always)]
    fn usage_after_use(&mut self, usage: u32) -> u32 {
        if !self.config.eviction.is_lfu() {
            return self.tick();
        }
        let count = self.frequency(usage);
        let odds = count.saturating_sub(FIRST_COUNT) * LOG_FACTOR + 1;
        let rises = count < 0xff && self.rng.random::<u32>() <= u32::MAX / odds;
        u32::from(self.epoch()) << 8 | (count + u32::from(rises))
    }

    /// The usage of a new value, given that of the one it replaces.
    #[inline(always)]
    pub fn usage_after_write(&mut self, old: Option<u32>) -> u32 {
        match old {
            None if self.config.eviction.is_lfu() => u32::from(self.epoch()) << 8 | FIRST_COUNT,
            _ => self.usage_after_use(old.unwrap_or(0)),
        }
    }
}

impl Slot<'_> {
    /// Counts a use of the key.
    #[inline(always)]
    pub fn touch(&mut self) {
        let Some(place) = self.place.filter(|_| self.local.touches) else { return };
        let entry = self.shard.table.get_mut(place);
        let usage = self.local.usage_after_use(entry.usage());
        // A hot key's cache line stays shared between cores as long as nobody writes to it.
        if usage != entry.usage() {
            entry.set_usage(usage);
        }
    }

    /// Seconds since the last use, under a policy that is not `lfu`. It wraps after 19 days.
    pub fn idle_seconds(&self) -> Option<u64> {
        Some(u64::from(self.local.idle_ticks(self.get()?.usage())) * TICK_US / 1_000_000)
    }

    /// The logarithmic count of uses, under an `lfu` policy.
    pub fn frequency(&self) -> Option<u32> {
        Some(self.local.frequency(self.get()?.usage()))
    }
}
