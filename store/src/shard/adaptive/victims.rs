//! Scoring a sample, and learning from it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{Evidence, History, Model};
use crate::base::KeyHash;
use crate::entry::heat::{CELLS, MAX_AGE, STEPS_PER_TURNOVER};
use crate::entry::{Entry, Heat};
use crate::shard::ThreadState;

/// A key that was used this many steps ago or fewer goes only if the sample has no other.
const SPARED_STEPS: u32 = 1;
/// Worth goes with the square root of load time per byte. A higher power saves little more of the origin's time, for
/// many more misses.
const COST_EXPONENT: f32 = 0.5;
const RECORDS_PER_KEY: f32 = 1.5;
/// The history takes one part in this many of `maxmemory` at most.
const HISTORY_DIVISOR: u64 = 48;
/// A tiny cache takes steps too often to learn at each.
const MIN_EVICTIONS_PER_LESSON: u32 = 256;
/// Stays are tallied in this many parts.
const STAY_UNIT: f32 = 65_536.0;
/// The weight of the latest sample in a running mean.
const LATEST_WEIGHT: f32 = 1.0 / 64.0;

/// Close to `log2`, and much quicker.
fn rough_log(number: usize) -> f32 {
    (number as f32).to_bits() as f32 / (1 << 23) as f32 - 127.0
}

impl ThreadState {
    /// The eviction score of a sampled entry: the higher, the less it is worth.
    #[inline]
    pub fn adaptive_score(&mut self, entry: &Entry) -> u32 {
        let (policy, heat) = (&mut self.adaptive, entry.heat());
        let (age, cell) = (heat.age(policy.step), heat.cell(policy.step));
        policy.sampled.push(cell as u16);
        if let Some(measured) = heat.log_load_time() {
            let usual = policy.usual_log_load_time.get_or_insert(measured);
            *usual += (measured - *usual) * LATEST_WEIGHT;
        }
        let log_hits = match &*policy.model {
            _ if age >= MAX_AGE => -1000.0,
            Some(model) if age > SPARED_STEPS => model.forecast[cell],
            _ => 1000.0 - 100.0 * age.min(SPARED_STEPS + 1) as f32 + heat.count_class() as f32,
        };
        let log_load_time = heat.log_load_time().or(policy.usual_log_load_time).unwrap_or(0.0);
        let log_worth = log_hits + (log_load_time - rough_log(entry.memory())) * COST_EXPONENT;
        (((2000.0 - log_worth) * 256.0) as u32) << 9 | age
    }

    /// Ends the sample of a database that has about `keys` keys which may be evicted.
    pub fn note_sample(&mut self, keys: f32) {
        let policy = &mut self.adaptive;
        // An eviction lasts for one part in `policy.keys` of a turnover.
        let stay = keys / policy.keys.max(keys / 2.0) / policy.sampled.len() as f32 * STAY_UNIT;
        policy.sampled.drain(..).for_each(|cell| policy.tally.add(CELLS + usize::from(cell), stay as u64));
        policy.keys_now += keys;
    }

    /// Remembers the key that the samples have chosen, moves the clock on, and learns when that is due.
    pub fn note_victim(&mut self, hash: KeyHash, heat: Heat) {
        let keys_now = std::mem::take(&mut self.adaptive.keys_now).max(1.0);
        if !self.is_adaptive() {
            return;
        }
        let policy = &mut self.adaptive;
        let is_far_off = !(policy.keys / 4.0..policy.keys * 4.0).contains(&keys_now);
        policy.keys += (keys_now - policy.keys) * if is_far_off { 1.0 } else { LATEST_WEIGHT };
        if let Some(model) = &*policy.model {
            let history = &model.history;
            let stay = history.records() as f32 / (History::SAMPLE as f32 * policy.keys) * STAY_UNIT;
            history.sample(hash, policy.step, |heat| {
                policy.tally.add(CELLS + heat.cell(policy.step), stay as u64)
            });
            history.add(hash, heat, policy.step);
        }
        policy.evictions_since_lesson += 1;
        policy.progress += (STEPS_PER_TURNOVER as f32 / policy.keys).min(1.0);
        let takes_step = policy.progress >= 1.0;
        if takes_step {
            policy.progress -= 1.0;
            self.store.adaptive.step.fetch_add(1, Relaxed);
        }
        if policy.model.is_none() || takes_step && policy.evictions_since_lesson >= MIN_EVICTIONS_PER_LESSON {
            self.learn();
        }
        self.adaptive.refresh(&self.store.adaptive);
    }

    #[cold]
    fn learn(&mut self) {
        let store = self.store.clone();
        let shared = &store.adaptive;
        let Some(mut learner) = shared.learner.try_lock() else { return };
        let (seen, step) = (shared.tallies.reset(), shared.step.load(Relaxed));
        let steps = step.wrapping_sub(std::mem::replace(&mut learner.step, step));
        learner.evidence.add(steps as f32 / STEPS_PER_TURNOVER as f32, |cell| {
            [seen[cell] as f32, seen[CELLS + cell] as f32 / STAY_UNIT]
        });
        let share = self.config.max_memory / HISTORY_DIVISOR;
        let most = share as usize / History::BYTES_PER_RECORD;
        let wanted = ((self.adaptive.keys * RECORDS_PER_KEY) as usize).min(most);
        // A history of another size starts empty, so a rough fit will do.
        let history = shared
            .history()
            .filter(|history| (wanted * 2 / 3..=(wanted * 3 / 2).min(most)).contains(&history.records()))
            .unwrap_or_else(|| Arc::new(History::new(wanted)));
        self.publish(Some(Model { forecast: learner.evidence.forecast(), history }));
        self.adaptive.evictions_since_lesson = 0;
    }

    fn publish(&mut self, model: Option<Model>) {
        let before = self.store.adaptive.history_bytes();
        self.store.adaptive.model.store(Arc::new(model));
        self.resized(before, self.store.adaptive.history_bytes());
    }

    /// Gives up the history and what was learnt, if the policy is another now or half of the memory is free.
    pub fn forget_evictions_if_over(&mut self) {
        self.report_memory();
        let (store, limit) = (self.store.clone(), self.config.max_memory);
        let (shared, used) = (&store.adaptive, store.used_memory());
        let has_room = limit == 0 || used < limit / 2;
        let has_shrunk = u64::from(shared.fill_steps.load(Relaxed)) > u64::from(STEPS_PER_TURNOVER) * 3 / 4;
        if has_room && has_shrunk || (has_room || !self.is_adaptive()) && self.adaptive.model.is_some() {
            let mut learner = shared.learner.lock();
            learner.evidence = Evidence::default();
            shared.fill_steps.store(0, Relaxed);
            self.publish(None);
            drop(learner);
            self.adaptive.refresh(shared);
        }
    }
}
