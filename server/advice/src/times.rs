//! How long loads take.

/// Two for each doubling, from 64 microseconds to a minute.
const BUCKETS: usize = 42;
const SHORTEST_BITS: u32 = 6;

/// A count and a sum for each range of times.
#[derive(Clone)]
pub struct Times([(u64, u64); BUCKETS]);

impl Default for Times {
    fn default() -> Times {
        Times([(0, 0); BUCKETS])
    }
}

impl Times {
    pub fn add(&mut self, micros: u64) {
        let bits = micros.max(1 << SHORTEST_BITS).ilog2();
        let index = 2 * (bits - SHORTEST_BITS) as usize + (micros >> (bits - 1) & 1) as usize;
        let (count, sum) = &mut self.0[index.min(BUCKETS - 1)];
        (*count, *sum) = (*count + 1, *sum + micros);
    }

    pub fn absorb(&mut self, other: &Times) {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            *own = (own.0 + other.0, own.1 + other.1);
        }
    }

    pub fn halve(&mut self) {
        for (count, sum) in self.0.iter_mut().filter(|(count, _)| *count > 0) {
            (*count, *sum) = (*count / 2, *sum / *count * (*count / 2));
        }
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|(count, _)| count).sum()
    }

    pub fn median_ms(&self) -> u64 {
        self.percentile_us(50).div_ceil(1000)
    }

    /// The mean of the range in which a percentile lies, or 0.
    pub fn percentile_us(&self, percent: u64) -> u64 {
        let (wanted, mut seen) = ((self.count() * percent).div_ceil(100), 0);
        let found = self.0.iter().find(|(count, _)| {
            seen += count;
            seen >= wanted.max(1)
        });
        found.map_or(0, |(count, sum)| sum / count)
    }
}
