//! Seeded sequences of key indexes.

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand_distr::{Distribution, Zipf};

pub const EXPONENT: f64 = 0.99;
/// The hot set moves this many times, less one.
const PHASES: usize = 4;
/// The last quarter of each of this many periods is a scan.
const SCANS: usize = 5;

/// What is done to a Zipf distribution.
#[derive(Clone, Copy)]
pub enum Shape {
    Plain,
    /// Runs of keys that are never read again make up a quarter of the reads.
    Scans,
    /// Now and then the ranks shift by a quarter of the keys, so cold keys become the hot ones.
    Moving,
}

pub fn generate(shape: Shape, keys: u32, length: usize, seed: u64) -> Vec<u32> {
    let zipf = Zipf::new(f64::from(keys), EXPONENT).expect("at least one key");
    let ranks = zipf.sample_iter(SmallRng::seed_from_u64(seed)).map(|rank| rank as u32 - 1);
    let period = length / SCANS;
    let reshape = |(at, rank): (usize, u32)| match shape {
        Shape::Scans if at % period >= period * 3 / 4 => keys + at as u32,
        Shape::Plain | Shape::Scans => rank,
        Shape::Moving => (rank + (at * PHASES / length) as u32 * (keys / PHASES as u32)) % keys,
    };
    ranks.take(length).enumerate().map(reshape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share(trace: &[u32], key: u32) -> f64 {
        trace.iter().filter(|&&read| read == key).count() as f64 / trace.len() as f64
    }

    #[test]
    fn ranks_follow_zipfs_law() {
        let trace = generate(Shape::Plain, 1000, 100_000, 1);
        let weight = |rank: u32| f64::from(rank + 1).powf(-EXPONENT);
        let total: f64 = (0..1000).map(weight).sum();
        for rank in [0, 1, 9] {
            assert!((share(&trace, rank) * total / weight(rank) - 1.0).abs() < 0.1, "rank {rank}");
        }
        assert!(trace.iter().all(|&key| key < 1000));
    }

    #[test]
    fn the_seed_alone_decides() {
        let [first, again, other] = [1, 1, 2].map(|seed| generate(Shape::Plain, 1000, 100, seed));
        assert_eq!(first, again);
        assert_ne!(first, other);
    }

    #[test]
    fn a_quarter_of_the_reads_scan_keys_once() {
        let mut scanned = generate(Shape::Scans, 1000, 2000, 1);
        scanned.retain(|&key| key >= 1000);
        assert_eq!(scanned.len(), 500);
        assert!(scanned.is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn each_phase_has_a_hottest_key_of_its_own() {
        let trace = generate(Shape::Moving, 1000, 8000, 1);
        for (phase, reads) in trace.chunks(2000).enumerate() {
            for place in 0..PHASES {
                assert_eq!(share(reads, place as u32 * 250) > 0.1, place == phase);
            }
        }
    }
}
