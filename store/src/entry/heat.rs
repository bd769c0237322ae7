//! What the adaptive policy knows of one key: 16 bits, which ride in the entry's pointer.
//!
//! ```text
//! | cost: 3 | count: 4 | step of the last use: 9 |
//! ```
//!
//! The cost is 0 unless the value was written as the fill of a miss. It is then 1, or the class of its load time.

use std::sync::LazyLock;

/// The policy's clock takes this many steps while as many keys are evicted as the cache holds: a *turnover*.
pub(crate) const STEPS_PER_TURNOVER: u32 = 32;
/// A count of uses halves in this many turnovers.
const HALF_LIFE: f32 = 4.0;
/// Class `c` stands for a count of `√2^c`.
pub(crate) const COUNTS: usize = 16;
/// Classes of age: one for each of the first steps, then two per doubling.
pub(crate) const AGES: usize = 17;
pub(crate) const CELLS: usize = COUNTS * AGES;
/// A key of this age is worth nothing, so it is gone before its step comes round again.
pub(crate) const MAX_AGE: u32 = 384;
/// An age from here on is that of a step which another thread has taken, and this one has not seen yet.
const AHEAD: u32 = 448;

pub(crate) const STEP: u16 = (1 << 9) - 1;
const COUNT_SHIFT: u32 = 9;
pub(crate) const COUNT: u16 = 15 << COUNT_SHIFT;
const COST_SHIFT: u32 = 13;
/// The bits that say how the key was used.
pub(crate) const USE: u16 = STEP | COUNT;

/// For each cell, the class of the count after one more use, in 256ths.
static RAISED: LazyLock<[u16; CELLS]> = LazyLock::new(|| {
    std::array::from_fn(|cell| {
        let count = uses_left(cell) + 1.0;
        let below = (count.log2() * 2.0) as usize;
        let rest = (count - uses(below)) / (uses(below + 1) - uses(below));
        ((below as f32 + rest).min(COUNTS as f32 - 1.0) * 256.0) as u16
    })
});

pub(crate) fn uses(class: usize) -> f32 {
    (class as f32 / 2.0).exp2()
}

/// The count of a cell's keys, as it has decayed by their age.
pub(crate) fn uses_left(cell: usize) -> f32 {
    uses(cell / AGES) * (-middle_age(cell % AGES) / HALF_LIFE).exp2()
}

fn age_class(age: u32) -> usize {
    if age < 4 { age as usize } else { (2 * age.ilog2() + (age >> (age.ilog2() - 1) & 1)) as usize }
}

/// The least age of a class, in turnovers.
pub(crate) fn least_age(class: usize) -> f32 {
    let steps = if class < 4 { class } else { (2 + class % 2) << (class / 2 - 1) };
    steps as f32 / STEPS_PER_TURNOVER as f32
}

pub(crate) fn middle_age(class: usize) -> f32 {
    (least_age(class) + least_age(class + 1)) / 2.0
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Heat(pub u16);

impl Heat {
    /// That of a key which is written for the first time.
    #[inline(always)]
    pub(crate) fn new(step: u32) -> Heat {
        Heat(step as u16 & STEP)
    }

    /// Whether another use would tell nothing new. A burst within one step says little about later, so it counts once.
    #[inline(always)]
    pub(crate) fn is_current(self, step: u32) -> bool {
        (self.0 ^ step as u16) & STEP == 0 && self.0 & COUNT != 0
    }

    /// Steps since the last use.
    #[inline]
    pub(crate) fn age(self, step: u32) -> u32 {
        Some(step.wrapping_sub(self.0.into()) & u32::from(STEP)).filter(|age| *age < AHEAD).unwrap_or(0)
    }

    #[inline]
    pub(crate) fn count_class(self) -> usize {
        usize::from((self.0 & COUNT) >> COUNT_SHIFT)
    }

    /// The keys with this class of count and of age share a forecast.
    #[inline]
    pub(crate) fn cell(self, step: u32) -> usize {
        self.count_class() * AGES + age_class(self.age(step).min(MAX_AGE - 1))
    }

    /// After one more use. `chance` is random, and rounds the count.
    pub(crate) fn used(self, step: u32, chance: u8) -> Heat {
        let class = match self.age(step) {
            0 => self.count_class().max(1) as u16,
            _ => (RAISED[self.cell(step)] + u16::from(chance)) >> 8,
        };
        Heat(self.0 & !USE | class << COUNT_SHIFT | Heat::new(step).0)
    }

    /// For a new value of the same key.
    #[inline(always)]
    pub(crate) fn without_cost(self) -> Heat {
        Heat(self.0 & USE)
    }

    /// Whether the application is known to load the value again when it is missing.
    #[inline]
    pub(crate) fn is_fill(self) -> bool {
        self.0 & !USE != 0
    }

    /// For a fill, with the nearest power of 5 from 1 ms to 3 s if its load time was measured.
    pub(crate) fn filled(self, load_ms: Option<u32>) -> Heat {
        let class = load_ms.map_or(1, |ms| ((u64::from(ms.max(1)) * 9 / 4).ilog(5) + 2).min(7));
        Heat(self.0 & USE | (class as u16) << COST_SHIFT)
    }

    /// The binary logarithm of the load time in milliseconds, if one was measured.
    #[inline]
    pub(crate) fn log_load_time(self) -> Option<f32> {
        (self.0 >> COST_SHIFT).checked_sub(2).map(|power| f32::from(power) * 5f32.log2())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_age_lies_in_its_class() {
        for age in 0..MAX_AGE {
            let (class, turnovers) = (age_class(age), age as f32 / STEPS_PER_TURNOVER as f32);
            assert!(class < AGES && (least_age(class)..least_age(class + 1)).contains(&turnovers), "{age}");
        }
    }

    #[test]
    fn ages_wrap_and_allow_for_a_clock_that_lags() {
        assert_eq!([510, 515, 893, 500].map(|step| Heat::new(510).age(step)), [0, 5, 383, 0]);
    }

    #[test]
    fn a_use_leaves_the_load_time_whatever_the_count() {
        let mut heat = Heat::new(0).filled(Some(250));
        for step in 0..2000 {
            heat = heat.used(step, u8::MAX);
            assert!(heat.is_current(step) && !heat.is_current(step + 1));
        }
        let ms = |heat: Heat| heat.log_load_time().map(|log| log.exp2().round() as u32);
        assert_eq!((heat.count_class(), ms(heat)), (COUNTS - 2, Some(125)));
        let kept = [0, 2, 3, 11, 12, u32::MAX].map(|load_ms| ms(heat.filled(Some(load_ms))).unwrap());
        assert_eq!((kept, ms(heat.filled(None))), ([1, 1, 5, 5, 25, 3125], None));
    }
}
