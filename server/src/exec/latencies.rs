//! How long each command's calls have taken.
//!
//! Nearly all calls take a microsecond or less. Those cost one comparison: they are not recorded, but are what is left
//! of the count of calls. So the rare slow ones can all be recorded, and the tail is exact.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Spec;

/// Each doubling of the time is cut into 2 to the power of this many buckets.
const PRECISION: u32 = 4;
/// About 18 minutes.
const LONGEST_US: u64 = 1 << 30;
const BUCKETS: usize = bucket(LONGEST_US) + 1;

/// A bucket includes its upper bound, and each power of two is one.
const fn bucket(micros: u64) -> usize {
    let shift = ((micros - 1) | 1 << PRECISION).ilog2() - PRECISION;
    ((shift << PRECISION) as u64 + ((micros - 1) >> shift)) as usize
}

fn upper_bound_us(bucket: usize) -> u64 {
    let shift = (bucket >> PRECISION).saturating_sub(1);
    ((bucket - (shift << PRECISION) + 1) as u64) << shift
}

pub struct Latencies {
    workers: usize,
    /// For each command, one per worker, so that no two threads write to one. Made at the first slow call.
    histograms: Box<[OnceLock<Box<[AtomicU64; BUCKETS]>>]>,
}

impl Latencies {
    pub fn new(commands: usize, workers: usize) -> Latencies {
        Latencies { workers, histograms: (0..commands * workers).map(|_| OnceLock::new()).collect() }
    }

    /// Notes that a run of `calls` took `micros` in all.
    #[inline(always)]
    pub fn record(&self, worker: usize, spec: &Spec, micros: u64, calls: u64) {
        if micros >= 2 * calls {
            self.add(worker, spec, micros / calls, calls);
        }
    }

    #[inline(never)]
    fn add(&self, worker: usize, spec: &Spec, micros: u64, calls: u64) {
        let histogram = self.histograms[spec.id * self.workers + worker % self.workers]
            .get_or_init(|| Box::new([const { AtomicU64::new(0) }; BUCKETS]));
        histogram[bucket(micros.min(LONGEST_US))].fetch_add(calls, Relaxed);
    }

    pub fn reset(&self) {
        let counts = self.histograms.iter().filter_map(OnceLock::get).flat_map(|histogram| histogram.iter());
        counts.for_each(|count| count.store(0, Relaxed));
    }

    /// Rising times in microseconds, each with how many of the command's `calls` took no longer.
    pub fn of(&self, spec: &Spec, calls: u64) -> Vec<(u64, u64)> {
        let mut counts = [0; BUCKETS];
        for histogram in
            self.histograms[spec.id * self.workers..][..self.workers].iter().filter_map(OnceLock::get)
        {
            counts.iter_mut().zip(histogram.iter()).for_each(|(sum, count)| *sum += count.load(Relaxed));
        }
        counts[0] = calls.saturating_sub(counts.iter().sum());
        let mut so_far = 0;
        let filled = counts.into_iter().enumerate().filter(|(_, count)| *count > 0);
        let cumulate = |(bucket, count)| {
            so_far += count;
            (upper_bound_us(bucket), so_far)
        };
        filled.map(cumulate).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_rounded_up_by_a_sixteenth_at_most_and_never_past_a_power_of_two() {
        for micros in (1..5000).chain([LONGEST_US - 1, LONGEST_US]) {
            let bound = upper_bound_us(bucket(micros));
            assert!((micros..=micros + micros / 16).contains(&bound), "{micros}: {bound}");
            assert_eq!(bound.next_power_of_two(), micros.next_power_of_two());
        }
    }
}
