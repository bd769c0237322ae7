//! Each collection against a model from the standard library, under seeded random operations.

mod copies;
mod hash;
mod list;
mod set;
mod sorted_set;
mod stream;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

/// A run that fills a collection with up to `universe` items, churns it and then drains it.
struct Run {
    rng: StdRng,
    universe: usize,
    /// Whether some strings are too long to pack.
    long_strings: bool,
    step: usize,
}

impl Run {
    fn each(mut test: impl FnMut(&mut Run)) {
        for (seed, universe) in [3, 20, 100, 200, 700, 5000].into_iter().enumerate() {
            for long_strings in [false, true] {
                println!("seed {seed}, {universe} items, long strings: {long_strings}");
                test(&mut Run { rng: StdRng::seed_from_u64(seed as u64), universe, long_strings, step: 0 });
            }
        }
    }

    fn next_step(&mut self) -> bool {
        self.step += 1;
        self.step < 6 * self.universe + 300
    }

    fn should_add(&mut self) -> bool {
        let chance = [0.95, 0.5, 0.05][(self.step / (2 * self.universe)) % 3];
        self.rng.random_bool(chance)
    }

    /// Whole comparisons are too slow for every step.
    fn should_compare_all(&mut self) -> bool {
        self.rng.random_range(0..self.universe / 10 + 1) == 0
    }

    fn string(&mut self) -> Vec<u8> {
        let id = self.rng.random_range(0..self.universe);
        let lengths = [0, 64, 65, 250, 254, 255, 256, 9000];
        let padding = if self.long_strings && id % 5 == 0 { lengths[id / 5 % lengths.len()] } else { 0 };
        if id == 1 { Vec::new() } else { format!("{:x<padding$}", format!("m{id}")).into_bytes() }
    }

    fn range(&mut self, len: usize, longest: usize) -> std::ops::Range<usize> {
        let start = self.rng.random_range(0..=len);
        start..self.rng.random_range(start..=len.min(start + longest))
    }
}
