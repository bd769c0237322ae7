//! The kinds of value that settings take. The errors are Redis's.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;

pub fn parse_into<T>(
    field: &mut T,
    text: &str,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<(), String> {
    parse(text).map(|value| *field = value)
}

pub fn show_with<T>(field: &T, show: impl FnOnce(&T) -> String) -> String {
    show(field)
}

fn within<T: TryFrom<i128> + PartialOrd + Display>(
    number: i128,
    range: RangeInclusive<T>,
) -> Result<T, String> {
    let fitting = T::try_from(number).ok().filter(|number| range.contains(number));
    fitting.ok_or_else(|| format!("argument must be between {} and {} inclusive", range.start(), range.end()))
}

pub fn integer<T: TryFrom<i128> + PartialOrd + Display>(
    range: RangeInclusive<T>,
) -> impl FnOnce(&str) -> Result<T, String> {
    |text| within(text.parse().map_err(|_| "argument couldn't be parsed into an integer")?, range)
}

/// Bytes, with an optional unit: `k`, `m` and `g` are powers of 1000, and `kb`, `mb` and `gb` of 1024.
pub fn memory(range: RangeInclusive<u64>) -> impl FnOnce(&str) -> Result<u64, String> {
    const UNITS: [(&str, i128); 8] = [
        ("", 1),
        ("b", 1),
        ("k", 1000),
        ("kb", 1 << 10),
        ("m", 1_000_000),
        ("mb", 1 << 20),
        ("g", 1_000_000_000),
        ("gb", 1 << 30),
    ];
    |text| {
        let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let bytes = digits
            .parse::<u64>()
            .ok()
            .zip(one_of(&UNITS)(unit).ok())
            .map(|(count, unit)| i128::from(count) * unit);
        within(bytes.ok_or("argument must be a memory value")?, range)
    }
}

pub fn one_of<T: Copy>(choices: &[(&'static str, T)]) -> impl FnOnce(&str) -> Result<T, String> {
    |text| {
        let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        chosen
            .map(|(_, value)| *value)
            .ok_or_else(|| format!("argument(s) must be one of the following: {}", names()))
    }
}

pub const YES_NO: [(&str, bool); 2] = [("yes", true), ("no", false)];

pub fn yes_no(text: &str) -> Result<bool, String> {
    one_of(&YES_NO)(text).map_err(|_| "argument must be 'yes' or 'no'".into())
}

pub fn text(text: &str) -> Result<String, String> {
    Ok(text.into())
}

/// A path, or none if it is empty.
pub fn path(text: &str) -> Result<Option<PathBuf>, String> {
    Ok((!text.is_empty()).then(|| text.into()))
}

pub fn show_path(path: &Option<PathBuf>) -> String {
    path.as_ref().map_or_else(String::new, |path| path.display().to_string())
}

/// The first name that `choices` has for a value.
pub fn name_in<T: PartialEq>(choices: &[(&'static str, T)]) -> impl FnOnce(&T) -> String {
    |value| choices.iter().find(|(_, choice)| choice == value).map_or("", |(name, _)| name).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_units_are_those_of_redis() {
        let parse = |text| memory(0..=u64::MAX)(text);
        assert_eq!(
            [parse("7"), parse("2k"), parse("2KB"), parse("256mb")],
            [7, 2000, 2048, 256 << 20].map(Ok)
        );
        for text in ["", "mb", "-1", "1.5gb", "1 gb", "1tb"] {
            assert_eq!(parse(text), Err("argument must be a memory value".into()), "{text}");
        }
        assert!(parse("18446744073709551615gb").unwrap_err().contains("between"));
    }
}
