//! What reads and writes tell the policy.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rand::Rng;

use super::RECENT_MISSES;
use crate::base::KeyHash;
use crate::entry::heat::STEPS_PER_TURNOVER;
use crate::entry::{Entry, Heat};
use crate::shard::ThreadState;
use crate::state::EvictionPolicy;

impl ThreadState {
    #[inline(always)]
    pub fn is_adaptive(&self) -> bool {
        self.config.eviction == EvictionPolicy::Adaptive
    }

    /// Counts a use of a stored entry.
    #[inline(always)]
    pub fn warm(&mut self, entry: &mut Entry) {
        if entry.is_volatile() && !entry.heat().is_current(self.adaptive.step) && self.is_adaptive() {
            entry.set_heat(self.heat_after_hit(entry.heat()));
        }
    }

    #[inline(never)]
    fn heat_after_hit(&mut self, heat: Heat) -> Heat {
        let policy = &mut self.adaptive;
        if policy.model.is_some() {
            policy.tally.add(heat.cell(policy.step), 1);
        }
        heat.used(policy.step, self.rng.random())
    }

    /// Where a miss of the key is remembered, and as what. Another may overwrite it: a fill then lasts as any write does.
    #[inline(always)]
    fn miss_record(&self, hash: KeyHash) -> Option<(&AtomicU32, u32)> {
        let place = &self.store.adaptive.recent_misses[hash.bits() as usize % RECENT_MISSES];
        (self.config.max_memory > 0 && self.is_adaptive()).then_some((place, (hash.bits() >> 32) as u32 | 1))
    }

    #[inline]
    pub fn note_miss(&self, hash: KeyHash) {
        if let Some((place, record)) =
            self.miss_record(hash).filter(|(place, record)| place.load(Relaxed) != *record)
        {
            place.store(record, Relaxed);
        }
    }

    /// Gives its heat to an entry that is about to be stored, in place of `old`.
    #[inline(always)]
    pub fn warm_written(&mut self, entry: &mut Entry, hash: KeyHash, old: Option<&Entry>) {
        let earlier =
            old.map(Entry::heat).or_else(|| Option::as_ref(&self.adaptive.model)?.history.take(hash));
        entry.set_heat(earlier.map_or(Heat::new(self.adaptive.step), Heat::without_cost));
        if earlier.is_some() {
            self.warm(entry);
        }
        if let Some(refresh) = entry.refresh().filter(|refresh| refresh.delta > 0) {
            entry.set_heat(entry.heat().filled(Some(refresh.delta)));
        } else if old.is_none_or(Entry::is_hidden)
            && let Some((place, record)) = self.miss_record(hash)
            && place.load(Relaxed) == record
        {
            place.store(0, Relaxed);
            entry.set_heat(entry.heat().filled(None));
        }
    }

    /// Lets the clock follow memory while it first fills.
    #[inline]
    pub fn note_fill(&mut self, used_bytes: i64) {
        if used_bytes >= self.adaptive.next_fill_bytes {
            self.take_fill_steps(used_bytes);
        }
    }

    #[cold]
    pub fn take_fill_steps(&mut self, used_bytes: i64) {
        let (shared, limit) = (&self.store.adaptive, self.config.max_memory as i64);
        let step_bytes = if limit > 0 { (limit / i64::from(STEPS_PER_TURNOVER)).max(1) } else { i64::MAX };
        let steps = (used_bytes / step_bytes).min(STEPS_PER_TURNOVER.into()) as u32;
        let taken = shared.fill_steps.fetch_max(steps, Relaxed);
        let more = steps.saturating_sub(taken);
        self.adaptive.step = shared.step.fetch_add(more, Relaxed).wrapping_add(more);
        self.adaptive.next_fill_bytes = match taken + more {
            STEPS_PER_TURNOVER => i64::MAX,
            steps => step_bytes.saturating_mul(i64::from(steps) + 1),
        };
    }
}
