//! Reading floats, of which each Redis and Valkey takes other spellings.

use herdless_protocol::parse_double;
use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

/// Which spellings are taken.
#[derive(Clone, Copy, Default)]
pub enum Floats {
    /// Those that all versions take.
    #[default]
    Strict,
    /// All that C's `strtod` takes, and so all that any version does.
    Lenient,
}

impl Floats {
    /// NaN is refused either way.
    #[inline]
    pub fn parse(self, text: &[u8]) -> Option<f64> {
        match self {
            Floats::Strict => parse_double(text),
            Floats::Lenient => parse_double(text).or_else(|| as_c_string(text)),
        }
    }
}

/// It ends at a zero byte, and may be empty, start with spaces, be hexadecimal or overflow.
#[cold]
fn as_c_string(text: &[u8]) -> Option<f64> {
    let text = str::from_utf8(text.split(|byte| *byte == 0).next()?).ok()?;
    if text.is_empty() {
        return Some(0.0);
    }
    let text = text.trim_start_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']);
    text.parse().ok().or_else(|| hexadecimal(&text.to_ascii_lowercase())).filter(|number| !number.is_nan())
}

fn hexadecimal(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once('p').unwrap_or((text, "0"));
    mantissa.strip_prefix(['+', '-']).unwrap_or(mantissa).strip_prefix("0x")?;
    let number = Double::from_str_r(&format!("{mantissa}p{exponent}"), Round::NearestTiesToEven).ok()?;
    Some(f64::from_bits(number.value.to_bits() as u64))
}
