//! The request parser. It yields slices of the input, and keeps two numbers between reads.

use std::ops::Range;

use memchr::memchr;

use crate::{parse_integer, split_words};

const MAX_INLINE_BYTES: usize = 64 * 1024;
/// More than any valid `*<count>` or `$<length>` line needs.
const MAX_HEADER_BYTES: usize = 32;
const UNAUTHENTICATED_ARGUMENTS: i64 = 10;
const UNAUTHENTICATED_BULK_BYTES: i64 = 16 * 1024;

/// What a connection may send.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_bulk_bytes: usize,
    /// Until then, only requests the size of a log-in are accepted.
    pub authenticated: bool,
}

/// Input after which the connection cannot go on. The texts are Redis's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("too big inline request")]
    InlineTooBig,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("too big mbulk count string")]
    CountTooLong,
    #[error("invalid multibulk length")]
    InvalidCount,
    #[error("unauthenticated multibulk length")]
    UnauthenticatedCount,
    #[error("expected '$', got '{}'", char::from(*.0))]
    ExpectedBulk(u8),
    #[error("too big bulk count string")]
    LengthTooLong,
    #[error("invalid bulk length")]
    InvalidLength,
    #[error("unauthenticated bulk length")]
    UnauthenticatedLength,
    #[error("invalid CRLF in request")]
    MissingLineEnd,
}

/// What stands at the start of the input. A request may have no arguments at all.
#[derive(Debug, PartialEq, Eq)]
pub enum Parsed {
    /// A request of `length` bytes, whose arguments were appended.
    Array { length: usize },
    /// A typed line of `length` bytes.
    Inline { length: usize, words: Vec<Vec<u8>> },
    /// Part of a request. Some of its arguments may have been appended.
    Incomplete,
}

/// Remembers how much of an incomplete request has been checked, so that a request costs time in
/// proportion to its size however it is split.
#[derive(Debug, Default)]
pub struct Parser {
    checked: usize,
    arguments_left: usize,
}

impl Parser {
    /// Parses one request. After [`Parsed::Incomplete`], the next input must start with the same bytes.
    #[inline(always)]
    pub fn parse<'a>(
        &mut self,
        input: &'a [u8],
        limits: Limits,
        arguments: &mut impl Extend<&'a [u8]>,
    ) -> Result<Parsed, ProtocolError> {
        match input.first() {
            None => return Ok(Parsed::Incomplete),
            Some(b'*') => {}
            Some(_) => return self.parse_inline(input),
        }
        if self.checked > 0 && self.bulks(input, limits, |_| {})?.is_none() {
            return Ok(Parsed::Incomplete);
        }
        let Some((count, after)) =
            header(input, 0, ProtocolError::CountTooLong, ProtocolError::InvalidCount)?
        else {
            return Ok(Parsed::Incomplete);
        };
        if count > i64::from(i32::MAX) {
            return Err(ProtocolError::InvalidCount);
        }
        if count > UNAUTHENTICATED_ARGUMENTS && !limits.authenticated {
            return Err(ProtocolError::UnauthenticatedCount);
        }
        *self = Parser { checked: after, arguments_left: count.max(0) as usize };
        let length = self.bulks(input, limits, |argument| arguments.extend([argument]))?;
        Ok(length.map_or(Parsed::Incomplete, |length| Parsed::Array { length }))
    }

    /// After [`Parsed::Incomplete`], how many more bytes the argument under way claims to have; 0 if unknown.
    pub fn bytes_claimed(&self, input: &[u8]) -> usize {
        self.argument_under_way(input)
            .map_or(0, |(header, length)| (header.end + length + 2).saturating_sub(input.len()))
    }

    /// After [`Parsed::Incomplete`], where the last argument's header lies and the length that it claims, if that is known.
    pub fn argument_under_way(&self, input: &[u8]) -> Option<(Range<usize>, usize)> {
        if self.arguments_left == 0 || input.len() <= self.checked {
            return None;
        }
        let (length, from) =
            header(input, self.checked, ProtocolError::LengthTooLong, ProtocolError::InvalidLength)
                .ok()??;
        Some((self.checked..from, length.max(0) as usize))
    }

    /// Walks the remaining arguments, and gives the request's length once they are all there.
    #[inline(always)]
    fn bulks<'a>(
        &mut self,
        input: &'a [u8],
        limits: Limits,
        mut found: impl FnMut(&'a [u8]),
    ) -> Result<Option<usize>, ProtocolError> {
        let Parser { mut checked, mut arguments_left } = std::mem::take(self);
        while arguments_left > 0 {
            let short =
                short_bulk(input, checked).filter(|(argument, _)| argument.len() <= limits.max_bulk_bytes);
            let Some((argument, after)) =
                (if short.is_some() { short } else { bulk(input, checked, limits)? })
            else {
                *self = Parser { checked, arguments_left };
                return Ok(None);
            };
            found(argument);
            checked = after;
            arguments_left -= 1;
        }
        Ok(Some(checked))
    }

    #[cold]
    fn parse_inline(&mut self, input: &[u8]) -> Result<Parsed, ProtocolError> {
        let checked = std::mem::take(&mut self.checked);
        let window = &input[..input.len().min(MAX_INLINE_BYTES + 1)];
        let Some(found) = memchr(b'\n', &window[checked..]) else {
            if input.len() > MAX_INLINE_BYTES {
                return Err(ProtocolError::InlineTooBig);
            }
            self.checked = input.len();
            return Ok(Parsed::Incomplete);
        };
        let line = &input[..checked + found];
        let words = split_words(line).ok_or(ProtocolError::UnbalancedQuotes)?;
        Ok(Parsed::Inline { length: line.len() + 1, words })
    }
}

/// [`bulk`] for one that is whole, well formed and under 100 bytes, as most are.
#[inline(always)]
fn short_bulk(input: &[u8], start: usize) -> Option<(&[u8], usize)> {
    let (length, rest) = match input.get(start..)? {
        [b'$', ones @ b'0'..=b'9', b'\r', b'\n', rest @ ..] => (ones - b'0', rest),
        [b'$', tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', rest @ ..] => {
            ((tens - b'0') * 10 + (ones - b'0'), rest)
        }
        _ => return None,
    };
    let (argument, rest) = rest.split_at_checked(length.into())?;
    Some((argument, input.len() - rest.strip_prefix(b"\r\n")?.len()))
}

/// The bulk string at `start` and the offset after it.
#[inline(never)]
fn bulk(input: &[u8], start: usize, limits: Limits) -> Result<Option<(&[u8], usize)>, ProtocolError> {
    match input.get(start) {
        None => return Ok(None),
        Some(b'$') => {}
        Some(other) => return Err(ProtocolError::ExpectedBulk(*other)),
    }
    let Some((length, from)) =
        header(input, start, ProtocolError::LengthTooLong, ProtocolError::InvalidLength)?
    else {
        return Ok(None);
    };
    if length as u64 > limits.max_bulk_bytes as u64 {
        return Err(ProtocolError::InvalidLength);
    }
    if length > UNAUTHENTICATED_BULK_BYTES && !limits.authenticated {
        return Err(ProtocolError::UnauthenticatedLength);
    }
    let to = from + length as usize;
    match input.get(to..to + 2) {
        None => Ok(None),
        Some(b"\r\n") => Ok(Some((&input[from..to], to + 2))),
        Some(_) => Err(ProtocolError::MissingLineEnd),
    }
}

/// The number on the line at `start`, past its type byte, and the offset after the line.
#[inline(always)]
fn header(
    input: &[u8],
    start: usize,
    too_long: ProtocolError,
    invalid: ProtocolError,
) -> Result<Option<(i64, usize)>, ProtocolError> {
    let line = &input[start + 1..];
    match *line {
        [ones @ b'0'..=b'9', b'\r', b'\n', ..] => return Ok(Some((i64::from(ones - b'0'), start + 4))),
        [tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ..] => {
            return Ok(Some((i64::from((tens - b'0') * 10 + (ones - b'0')), start + 5)));
        }
        _ => {}
    }
    let Some(end) = line.iter().take(MAX_HEADER_BYTES).position(|byte| *byte == b'\r') else {
        return if line.len() < MAX_HEADER_BYTES { Ok(None) } else { Err(too_long) };
    };
    match line.get(end + 1) {
        None => Ok(None),
        Some(b'\n') => Ok(Some((parse_integer(&line[..end]).ok_or(invalid)?, start + end + 3))),
        Some(_) => Err(invalid),
    }
}
