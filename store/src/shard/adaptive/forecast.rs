//! How many hits a key will bring for the time that it is kept, learnt from keys of the same count and age.
//!
//! For each cell, the hits on its keys are set against the time that keys spent in it. Where recency is what
//! matters the rate falls with age, where frequency does it rises with the count, and a scan's keys bring none.

use crate::entry::heat::{AGES, CELLS, COUNTS, least_age, middle_age, uses, uses_left};

/// What was seen loses half of its weight in this many turnovers.
const HALF_LIFE: f32 = 2.0;
/// The guess weighs as much as this many hits.
const GUESS_WEIGHT: f32 = 4.0;
/// The weight of what the four adjoining cells have seen.
const NEIGHBOUR_WEIGHT: f32 = 0.5;
/// Younger keys are mostly in their first burst, which would distort the scale of the guess.
const FIRST_SETTLED_AGE: usize = 4;

/// For each cell, the binary logarithm of the hits per turnover.
pub(super) type Forecast = [f32; CELLS];

/// The rate of hits to assume without evidence, up to a factor.
fn guess(cell: usize) -> f32 {
    uses_left(cell) * (1.0 - 0.5 / uses(cell / AGES)) / (1.0 + 2.0 * middle_age(cell % AGES))
}

pub(super) struct Evidence {
    hits: [f32; CELLS],
    /// In keys times turnovers.
    stays: [f32; CELLS],
}

impl Default for Evidence {
    fn default() -> Evidence {
        Evidence { hits: [0.0; CELLS], stays: [0.0; CELLS] }
    }
}

impl Evidence {
    /// Adds the hits and the stays of each cell during the last `turnovers`.
    pub fn add(&mut self, turnovers: f32, seen: impl Fn(usize) -> [f32; 2]) {
        let kept = (-turnovers / HALF_LIFE).exp2();
        for cell in 0..CELLS {
            let [hits, stays] = seen(cell);
            self.hits[cell] = self.hits[cell] * kept + hits;
            self.stays[cell] = self.stays[cell] * kept + stays;
        }
    }

    /// Each cell's hits per key and turnover: the guess, corrected by how far it was off there and nearby.
    fn rates(&self) -> [f32; CELLS] {
        let guesses: [f32; CELLS] = std::array::from_fn(guess);
        let settled = || (0..CELLS).filter(|cell| cell % AGES >= FIRST_SETTLED_AGE);
        let scale = (1.0 + settled().map(|cell| self.hits[cell]).sum::<f32>())
            / (1.0 + settled().map(|cell| self.stays[cell] * guesses[cell]).sum::<f32>());
        std::array::from_fn(|cell| {
            let (count, age) = (cell / AGES, cell % AGES);
            let around = [
                (count.wrapping_sub(1), age),
                (count + 1, age),
                (count, age.wrapping_sub(1)),
                (count, age + 1),
            ];
            let neighbours = around
                .into_iter()
                .filter(|(count, age)| *count < COUNTS && (1..AGES).contains(age))
                .map(|(count, age)| (count * AGES + age, NEIGHBOUR_WEIGHT));
            let (mut seen, mut expected) = (GUESS_WEIGHT, GUESS_WEIGHT);
            for (cell, weight) in neighbours.chain([(cell, 1.0)]) {
                seen += weight * self.hits[cell];
                expected += weight * self.stays[cell] * guesses[cell] * scale;
            }
            guesses[cell] * scale * seen / expected
        })
    }

    /// A key that is idle now may be due later, as in a loop. So it gets the best rate of any stay from now on.
    pub fn forecast(&self) -> Forecast {
        let rates = self.rates();
        let hit_chances: [f32; CELLS] = std::array::from_fn(|cell| {
            -(-rates[cell] * (least_age(cell % AGES + 1) - least_age(cell % AGES))).exp_m1()
        });
        std::array::from_fn(|first| {
            let (mut unread, mut hits, mut stay, mut best) = (1.0, 0.0, 0.0, f32::MIN_POSITIVE);
            for cell in first..(first + 1).next_multiple_of(AGES) {
                hits += unread * hit_chances[cell];
                stay += unread * hit_chances[cell] / rates[cell];
                unread *= 1.0 - hit_chances[cell];
                best = best.max(hits / stay);
            }
            best.log2()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_evidence_younger_and_more_used_keys_are_worth_more() {
        let forecast = Evidence::default().forecast();
        assert!(forecast.chunks(AGES).all(|ages| ages.is_sorted_by(|young, old| young > old)));
        assert!((AGES..CELLS).all(|cell| forecast[cell] > forecast[cell - AGES]));
    }

    #[test]
    fn keys_that_are_about_to_be_read_are_worth_more_than_younger_ones() {
        let mut evidence = Evidence::default();
        evidence.add(1.0, |cell| [if cell == 11 { 50_000.0 } else { 0.0 }, 10_000.0]);
        let forecast = evidence.forecast();
        assert!(forecast[9] > forecast[3] && forecast[3] > forecast[14]);
        assert!(forecast.iter().all(|rate| rate.is_finite()));
    }
}
