//! The 80-bit floats in which Redis on x86 adds for `INCRBYFLOAT`. With 64 bits, 0.1 + 0.2 would not be 0.3.

use num_bigint::BigUint;
use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float, Round, Status};

use crate::exec::Outcome;

const MAX_TEXT_BYTES: usize = 5 * 1024 - 1;
const DECIMALS: usize = 17;
/// The exponent's bias, and the bits of the mantissa after its point.
const SCALE: i64 = 16383 + 63;

#[derive(Clone, Copy)]
pub struct LongDouble(X87DoubleExtended);

impl LongDouble {
    pub const ZERO: LongDouble = LongDouble(X87DoubleExtended::ZERO);

    /// Refuses NaN, and what is too large or too small to hold.
    pub fn parse(text: &[u8]) -> Option<LongDouble> {
        let text = str::from_utf8(text).ok().filter(|text| text.len() <= MAX_TEXT_BYTES)?;
        // The standard library checks the spelling, since the library below is lenient.
        let rough = text.parse::<f64>().ok().filter(|number| !number.is_nan())?;
        if !text.contains(|letter: char| letter.is_ascii_digit()) {
            let infinity = X87DoubleExtended::INFINITY;
            return Some(LongDouble(if rough < 0.0 { -infinity } else { infinity }));
        }
        let parsed = X87DoubleExtended::from_str_r(text, Round::NearestTiesToEven).ok()?;
        let lost = parsed.value.is_infinite() || parsed.value.is_zero() && parsed.status != Status::OK;
        (!lost).then_some(LongDouble(parsed.value))
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// The sum with 17 decimals, less its trailing zeros.
    pub fn add_to_text(self, other: LongDouble) -> Outcome<String> {
        let sum = LongDouble((self.0 + other.0).value);
        if !sum.is_finite() {
            return Err("ERR increment would produce NaN or Infinity".into());
        }
        let bits = sum.0.to_bits();
        let exponent = ((bits >> 64) as i64 & 0x7fff).max(1) - SCALE;
        let mut scaled = BigUint::from(bits as u64 as u128 * 10u128.pow(DECIMALS as u32));
        if let Ok(dropped @ 1..) = u64::try_from(-exponent) {
            let is_tie = scaled.trailing_zeros() == Some(dropped - 1);
            let rounds_up = scaled.bit(dropped - 1) && (!is_tie || scaled.bit(dropped));
            scaled = (scaled >> dropped) + u8::from(rounds_up);
        } else {
            scaled <<= exponent;
        }
        let sign = if sum.0.is_negative() && scaled != BigUint::ZERO { "-" } else { "" };
        let digits = format!("{scaled:0width$}", width = DECIMALS + 1);
        let (whole, decimals) = digits.split_at(digits.len() - DECIMALS);
        Ok(format!("{sign}{whole}.{decimals}").trim_end_matches('0').trim_end_matches('.').to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_are_those_of_redis() {
        let cases = [
            ("0.1", "0.2", "0.3"),
            ("0.3", "1e3", "1000.29999999999999999"),
            ("-1e-30", "0", "0"),
            ("1e20", "-0.5e1", "99999999999999999992"),
            ("10", "0", "10"),
        ];
        for (left, right, sum) in cases {
            let [left, right] = [left, right].map(|text| LongDouble::parse(text.as_bytes()).unwrap());
            assert_eq!(left.add_to_text(right).unwrap(), sum);
        }
    }

    #[test]
    fn what_does_not_fit_is_refused() {
        for text in ["", "nan", "1e5000", "1e-5000", "1e99999999999999999999", " 1", "1e"] {
            assert!(LongDouble::parse(text.as_bytes()).is_none(), "{text}");
        }
        assert!(!LongDouble::parse(b"-Inf").unwrap().is_finite());
    }
}
