//! Numbers as Redis spells them.

/// Parses a canonical decimal: no `+`, spaces or leading zeros.
#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        b"0" => return Some(0),
        [b'-', b'1'..=b'9', ..] => (true, &text[1..]),
        [b'1'..=b'9', ..] => (false, text),
        _ => return None,
    };
    let mut magnitude = 0u64;
    for digit in digits {
        let digit = digit.is_ascii_digit().then(|| u64::from(digit - b'0'))?;
        magnitude = magnitude.checked_mul(10)?.checked_add(digit)?;
    }
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { i64::try_from(magnitude).ok() }
}

/// Parses a float. Infinity may be spelled out; NaN, overflow and underflow to zero are refused.
pub fn parse_double(text: &[u8]) -> Option<f64> {
    let number: f64 = str::from_utf8(text).ok()?.parse().ok()?;
    let mut mantissa = text.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    let out_of_range =
        (number.is_infinite() || number == 0.0) && mantissa.any(|byte| matches!(byte, b'1'..=b'9'));
    (!number.is_nan() && !out_of_range).then_some(number)
}

/// The shortest spelling that reads back as `number`, laid out as Redis does.
pub fn format_double(number: f64) -> String {
    if number.is_nan() {
        return "nan".into();
    }
    if number.is_infinite() || number == 0.0 {
        return number.to_string();
    }
    if number.fract() == 0.0 && number.abs() <= (i64::MAX / 2) as f64 {
        return itoa::Buffer::new().format(number as i64).into();
    }
    if (1e-3..1e4).contains(&number.abs()) {
        return ryu::Buffer::new().format_finite(number).into();
    }
    let scientific = format!("{number:e}");
    let (mantissa, exponent) = scientific.split_once('e').expect("`{:e}` writes an exponent");
    let exponent: i32 = exponent.parse().expect("`{:e}` writes a decimal exponent");
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count() as i32;
    let last_place = exponent - (digits - 1);
    let plain = if last_place >= 0 { last_place < 8 } else { last_place > -7 || exponent.abs() < 4 };
    if plain { number.to_string() } else { format!("{mantissa}e{exponent:+}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_canonical() {
        for number in [0, 7, -7, i64::MAX, i64::MIN] {
            assert_eq!(parse_integer(number.to_string().as_bytes()), Some(number));
        }
        for text in
            ["", "-", "-0", "01", "+1", " 1", "1 ", "1.0", "9223372036854775808", "-9223372036854775809"]
        {
            assert_eq!(parse_integer(text.as_bytes()), None, "{text:?}");
        }
    }

    #[test]
    fn doubles_refuse_what_does_not_fit() {
        assert_eq!(parse_double(b"-inf"), Some(f64::NEG_INFINITY));
        assert_eq!(parse_double(b"0e5"), Some(0.0));
        assert_eq!(parse_double(b"+.5"), Some(0.5));
        for text in ["", "nan", "1e400", "1e-400", " 1", "1x"] {
            assert_eq!(parse_double(text.as_bytes()), None, "{text:?}");
        }
    }

    #[test]
    fn doubles_are_laid_out_as_in_redis() {
        let cases = [
            (3.0, "3"),
            (-0.0, "-0"),
            (0.1, "0.1"),
            (-0.001, "-0.001"),
            (9999.5, "9999.5"),
            (1e-6, "0.000001"),
            (1e-7, "1e-7"),
            (1e30, "1e+30"),
        ];
        for (number, text) in cases {
            assert_eq!(format_double(number), text);
        }
        assert_eq!(format_double(f64::NEG_INFINITY), "-inf");
    }
}
