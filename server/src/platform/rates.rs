//! How fast counters rise, over the last few ticks.

use std::collections::VecDeque;

use parking_lot::Mutex;

const SAMPLES: usize = 16;

/// Times, each with `N` counts until then.
#[derive(Default)]
pub struct Rates<const N: usize>(Mutex<VecDeque<(u64, [u64; N])>>);

impl<const N: usize> Rates<N> {
    pub fn sample(&self, now_us: u64, counts: [u64; N]) {
        let mut samples = self.0.lock();
        samples.push_back((now_us, counts));
        if samples.len() > SAMPLES {
            samples.pop_front();
        }
    }

    /// 0 for a count that has been reset meanwhile.
    pub fn per_second(&self) -> [f64; N] {
        let samples = self.0.lock();
        let (Some((from_us, from)), Some((to_us, to))) = (samples.front(), samples.back()) else {
            return [0.0; N];
        };
        std::array::from_fn(|index| {
            to[index].saturating_sub(from[index]) as f64 * 1e6 / (to_us - from_us).max(1) as f64
        })
    }
}
