//! The layout in which Redis 2.4 and earlier packed a small hash into one string.
//!
//! ```text
//! | count: 1 | (length, field, length, spare bytes: 1, value, spare bytes)... | 0xff |
//! ```

use crate::error::{Error, Result};

const MALFORMED: Error = Error::Corrupt("a zipmap is malformed");
/// As a count, from here on: too many to say. As a length: four more bytes have it.
const LARGE: u8 = 254;
const TERMINATOR: u8 = 255;

fn length(rest: &mut &[u8]) -> Option<usize> {
    match *rest.split_off_first()? {
        LARGE => Some(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?) as usize),
        TERMINATOR => None,
        short => Some(short.into()),
    }
}

fn pair<'a>(rest: &mut &'a [u8]) -> Option<[&'a [u8]; 2]> {
    let field = length(rest).and_then(|bytes| rest.split_off(..bytes))?;
    let (bytes, spare) = (length(rest)?, usize::from(*rest.split_off_first()?));
    let value = rest.split_off(..bytes)?;
    rest.split_off(..spare).map(|_| [field, value])
}

/// Visits each field with its value.
pub fn pairs(packed: &[u8], mut visit: impl FnMut([&[u8]; 2]) -> Result) -> Result {
    let [stated, body @ .., TERMINATOR] = packed else { return Err(MALFORMED) };
    let (mut rest, mut count) = (body, 0);
    while !rest.is_empty() {
        visit(pair(&mut rest).ok_or(MALFORMED)?)?;
        count += 1;
    }
    if *stated >= LARGE || count == usize::from(*stated) { Ok(()) } else { Err(MALFORMED) }
}
