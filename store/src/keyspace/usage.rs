//! Counting a key's uses, and showing them.

use super::LockedKey;
use crate::shard::{MAX_AHEAD, TICK_US, USAGE_MASK};

/// What `OBJECT FREQ` gives for a new key. From there, Redis's scale takes `5k² - 4k` uses to rise by `k`.
const NEW_FREQUENCY: f32 = 5.0;

impl LockedKey<'_> {
    /// Notes how long the value took to load, where its entry has no room for that.
    pub(crate) fn note_load_time(&mut self, micros: u64) {
        let Some(place) = self.place else { return };
        let entry = self.shard.table.get_mut(place);
        entry.set_heat(entry.heat().filled(Some(u32::try_from(micros / 1000).unwrap_or(u32::MAX))));
    }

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
