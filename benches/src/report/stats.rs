//! Order statistics, and how numbers are printed.

/// Samples in ascending order. Every statistic of no samples is NaN.
pub struct Sorted(Vec<f64>);

impl Sorted {
    pub fn new(samples: impl IntoIterator<Item = f64>) -> Sorted {
        let mut samples: Vec<f64> = samples.into_iter().collect();
        samples.sort_by(f64::total_cmp);
        Sorted(samples)
    }

    /// The smallest sample that at least `percent` of the samples do not exceed.
    pub fn percentile(&self, percent: f64) -> f64 {
        // In whole numbers, since 99.9% of 1,000 in floating point rounds up to the maximum.
        let rank = (self.0.len() * (percent * 1000.0).round() as usize).div_ceil(100_000);
        self.at(rank.saturating_sub(1))
    }

    pub fn median(&self) -> f64 {
        (self.percentile(50.0) + self.at(self.0.len() / 2)) / 2.0
    }

    pub fn min(&self) -> f64 {
        self.at(0)
    }

    pub fn max(&self) -> f64 {
        self.percentile(100.0)
    }

    /// `median (min to max)`, or the median alone where there is no spread to show.
    pub fn summary(&self) -> String {
        let [median, min, max] = [self.median(), self.min(), self.max()].map(figure);
        if min == max { median } else { format!("{median} ({min} to {max})") }
    }

    fn at(&self, index: usize) -> f64 {
        self.0.get(index).copied().unwrap_or(f64::NAN)
    }
}

/// At least three significant digits, with thousands set apart.
pub fn figure(number: f64) -> String {
    let decimals = match number.abs() {
        _ if !number.is_finite() => return "-".into(),
        size if size >= 100.0 || size.fract() == 0.0 => 0,
        10.0.. => 1,
        1.0.. => 2,
        _ => 3,
    };
    let mut text = format!("{number:.decimals$}");
    if decimals == 0 {
        let digits = text.trim_start_matches('-').len();
        let end = text.len();
        (3..digits).step_by(3).for_each(|from_end| text.insert(end - from_end, ','));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_use_the_nearest_rank() {
        let samples = Sorted::new((1..=1000).rev().map(f64::from));
        assert_eq!([50.0, 99.0, 99.9, 100.0].map(|p| samples.percentile(p)), [500.0, 990.0, 999.0, 1000.0]);
        assert_eq!(Sorted::new([1.0, 9.0]).percentile(99.9), 9.0);
        assert!(Sorted::new([]).percentile(50.0).is_nan());
    }

    #[test]
    fn summaries_give_the_median_and_the_extremes() {
        assert_eq!(Sorted::new([9.0, 1.0, 2.0]).summary(), "2 (1 to 9)");
        assert_eq!(Sorted::new([9.0, 1.0, 2.0, 3.0]).summary(), "2.50 (1 to 9)");
        assert_eq!(Sorted::new([4.0]).summary(), "4");
    }

    #[test]
    fn figures_keep_three_digits() {
        let printed = [0.7204, 2.004, 12.34, 999.6, 1234567.0, -123.4, f64::NAN].map(figure);
        assert_eq!(printed, ["0.720", "2.00", "12.3", "1,000", "1,234,567", "-123", "-"]);
    }
}
