//! Reading arguments.

use std::ops::Deref;

use herdless_protocol::parse_integer;

use super::{Error, Outcome};

/// Longer than any option's name.
const MAX_KEYWORD_BYTES: usize = 23;

/// An argument in upper case, to match on: `match &*keyword(arg) { b"NX" => .. }`. A long one is empty.
pub struct Keyword([u8; MAX_KEYWORD_BYTES], u8);

impl Deref for Keyword {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0[..usize::from(self.1)]
    }
}

#[inline]
pub fn keyword(arg: &[u8]) -> Keyword {
    let mut keyword = Keyword([0; MAX_KEYWORD_BYTES], 0);
    if arg.len() <= MAX_KEYWORD_BYTES {
        keyword.0.iter_mut().zip(arg).for_each(|(upper, byte)| *upper = byte.to_ascii_uppercase());
        keyword.1 = arg.len() as u8;
    }
    keyword
}

#[inline]
pub fn integer(arg: &[u8]) -> Outcome<i64> {
    parse_integer(arg).ok_or(Error::NOT_INTEGER)
}

/// The value that follows an option.
#[inline]
pub fn value<'a>(options: &mut impl Iterator<Item = &'a &'a [u8]>) -> Outcome<&'a [u8]> {
    options.next().copied().ok_or(Error::SYNTAX)
}

pub fn is(arg: &[u8], word: &str) -> bool {
    arg.eq_ignore_ascii_case(word.as_bytes())
}

/// The value that goes with the word in `arg`.
pub fn one_of<T: Copy>(arg: &[u8], choices: &[(&str, T)]) -> Outcome<T> {
    choices.iter().find(|(word, _)| is(arg, word)).map(|&(_, value)| value).ok_or(Error::SYNTAX)
}

/// True for the keyword `yes`, and false for `no`.
pub fn choice(arg: &[u8], yes: &[u8], no: &[u8]) -> Outcome<bool> {
    let index = [no, yes].iter().position(|word| word.eq_ignore_ascii_case(arg));
    Ok(index.ok_or(Error::SYNTAX)? == 1)
}

/// An integer of `least` or more. Anything else gets the same `error`.
pub fn at_least(least: usize, arg: &[u8], error: &'static str) -> Outcome<usize> {
    let number = parse_integer(arg).and_then(|number| usize::try_from(number).ok());
    number.filter(|&number| number >= least).ok_or(error.into())
}

/// Like [`at_least`], but what is no integer at all gets the usual error for that.
pub fn not_below(least: usize, arg: &[u8], error: impl Into<Error>) -> Outcome<usize> {
    usize::try_from(integer(arg)?).ok().filter(|&number| number >= least).ok_or_else(|| error.into())
}

/// A cursor of the `SCAN` family.
pub fn cursor(arg: &[u8]) -> Outcome<u64> {
    str::from_utf8(arg).ok().and_then(|text| text.parse().ok()).ok_or(Error::new("ERR invalid cursor"))
}

/// The number of a database.
pub fn database(arg: &[u8], databases: usize) -> Outcome<usize> {
    let number = i32::try_from(integer(arg)?);
    let number =
        number.map_err(|_| "ERR value is out of range, value must between -2147483648 and 2147483647")?;
    usize::try_from(number)
        .ok()
        .filter(|db| *db < databases)
        .ok_or(Error::new("ERR DB index is out of range"))
}

/// Checks that a string may grow to `length` bytes.
pub fn check_string_length(length: u64, max_bulk_bytes: u64) -> Outcome {
    if length > max_bulk_bytes {
        Err("ERR string exceeds maximum allowed size (proto-max-bulk-len)".into())
    } else {
        Ok(())
    }
}

/// The four ways to spell an expiry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    Seconds,
    Millis,
    UnixSeconds,
    UnixMillis,
}

impl TimeUnit {
    /// The Unix millisecond that `amount` means at `now`, unless that overflows.
    #[inline]
    pub fn to_unix_ms(self, amount: i64, now: i64) -> Option<i64> {
        match self {
            TimeUnit::Seconds => amount.checked_mul(1000)?.checked_add(now),
            TimeUnit::Millis => amount.checked_add(now),
            TimeUnit::UnixSeconds => amount.checked_mul(1000),
            TimeUnit::UnixMillis => Some(amount),
        }
    }

    /// Reads an expiry that must be positive, as the `SET` family has it.
    #[inline]
    pub fn read(self, arg: &[u8], now: i64, command: &[u8]) -> Outcome<i64> {
        let amount = integer(arg)?;
        self.to_unix_ms(amount, now).filter(|_| amount > 0).ok_or_else(|| invalid_expiry(command))
    }
}

pub fn invalid_expiry(command: &[u8]) -> Error {
    Error::quoting("ERR invalid expire time in '", &command.to_ascii_lowercase(), "' command")
}

/// A time-out in whole milliseconds.
pub fn timeout_ms(arg: &[u8], unix_ms: i64) -> Outcome<u64> {
    let ms = parse_integer(arg).ok_or("ERR timeout is not an integer or out of range")?;
    let wanted = u64::try_from(ms).map_err(|_| "ERR timeout is negative")?;
    ms.checked_add(unix_ms).map(|_| wanted).ok_or("ERR timeout is out of range".into())
}
