//! How long a rule's loads have lately taken.

/// Fewer say too little about the slow ones.
const MIN_FILLS: u64 = 20;
/// A burst of quick loads must not wipe out the memory of a slow one.
const MIN_PERIOD_US: u64 = 60_000_000;

/// The slowest load of the running period and of the one before it.
#[derive(Debug, Default)]
pub(crate) struct LoadTimes {
    previous_us: Option<u64>,
    slowest_us: u64,
    fills: u64,
    started_us: u64,
}

impl LoadTimes {
    pub fn add(&mut self, load_us: u64, now_us: u64) {
        if self.fills >= MIN_FILLS && now_us.saturating_sub(self.started_us) >= MIN_PERIOD_US {
            *self = LoadTimes { previous_us: Some(self.slowest_us), ..LoadTimes::default() };
        }
        if self.fills == 0 {
            self.started_us = now_us;
        }
        (self.fills, self.slowest_us) = (self.fills + 1, self.slowest_us.max(load_us));
    }

    /// `None` until there have been enough fills.
    pub fn slowest_us(&self) -> Option<u64> {
        self.previous_us
            .or((self.fills >= MIN_FILLS).then_some(0))
            .map(|previous| previous.max(self.slowest_us))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_load_is_forgotten_only_after_both_time_and_fills() {
        let mut times = LoadTimes::default();
        times.add(900, 0);
        (1..MIN_FILLS - 1).for_each(|_| times.add(10, 0));
        assert_eq!(times.slowest_us(), None);
        (0..1000).for_each(|_| times.add(10, 0));
        (1..=MIN_FILLS).for_each(|minutes| times.add(10, minutes * MIN_PERIOD_US));
        assert_eq!(times.slowest_us(), Some(900));
        times.add(20, (MIN_FILLS + 1) * MIN_PERIOD_US);
        assert_eq!(times.slowest_us(), Some(20));
    }
}
