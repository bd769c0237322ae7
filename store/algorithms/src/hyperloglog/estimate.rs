//! Otmar Ertl's improved estimator, which needs no table of corrections. The names σ and τ are his.

use std::f64::consts::LN_2;

use super::{INDEX_BITS, REGISTERS};

/// How many registers hold each rank.
pub type Histogram = [u32; 64];

const TOP_RANK: usize = 65 - INDEX_BITS as usize;

pub fn distinct(histogram: &Histogram) -> i64 {
    let all = REGISTERS as f64;
    let share = |rank: usize| f64::from(histogram[rank]) / all;
    let saturated = all * tau(1.0 - share(TOP_RANK));
    let ranked = histogram[1..TOP_RANK].iter().rfold(saturated, |sum, count| (sum + f64::from(*count)) / 2.0);
    (0.5 / LN_2 * all * all / (ranked + all * sigma(share(0)))).round() as i64
}

/// Adds terms until they make no difference.
fn converge(mut sum: f64, mut next_term: impl FnMut() -> f64) -> f64 {
    loop {
        match sum + next_term() {
            same if same == sum => return sum,
            closer => sum = closer,
        }
    }
}

/// x + Σ x^(2^k) · 2^(k-1)
fn sigma(x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let (mut power, mut weight) = (x, 0.5);
    converge(x, || {
        (power, weight) = (power * power, weight * 2.0);
        power * weight
    })
}

/// (1 - x - Σ (1 - x^(2^-k))² · 2^-k) / 3
fn tau(x: f64) -> f64 {
    if x == 0.0 {
        return 0.0;
    }
    let (mut root, mut weight) = (x, 1.0);
    let sum = converge(1.0 - x, || {
        (root, weight) = (root.sqrt(), weight / 2.0);
        -(1.0 - root) * (1.0 - root) * weight
    });
    sum / 3.0
}
