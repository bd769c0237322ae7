//! The ways to spell an entry's id.

use herdless_collections::stream::StreamId;
use smallvec::SmallVec;

use crate::exec::{Args, Error, Outcome};

const INVALID: Error = Error::new("ERR Invalid stream ID specified as stream command argument");
const MAX_BYTES: usize = 127;

pub type Ids = SmallVec<[StreamId; 8]>;

fn number(text: &[u8]) -> Outcome<u64> {
    let digits = (text.len() <= MAX_BYTES).then(|| str::from_utf8(text.trim_ascii_start()).ok()).flatten();
    digits.and_then(|digits| digits.parse().ok()).ok_or(INVALID)
}

fn parse(arg: &[u8], default_sequence: u64) -> Outcome<StreamId> {
    Ok(match arg.iter().position(|byte| *byte == b'-') {
        Some(dash) => StreamId { ms: number(&arg[..dash])?, sequence: number(&arg[dash + 1..])? },
        None => StreamId { ms: number(arg)?, sequence: default_sequence },
    })
}

/// `ms-sequence`, or `ms` for its first id.
pub fn exact(arg: &[u8]) -> Outcome<StreamId> {
    parse(arg, 0)
}

pub fn all_exact(args: Args<'_>) -> Outcome<Ids> {
    args.iter().map(|arg| exact(arg)).collect()
}

/// Also `-` and `+`, for the lowest and the highest id.
pub fn open_ended(arg: &[u8], default_sequence: u64) -> Outcome<StreamId> {
    match arg {
        b"-" => Ok(StreamId::MIN),
        b"+" => Ok(StreamId::MAX),
        _ => parse(arg, default_sequence),
    }
}

/// The first id of a range. `(` leaves the given one out.
pub fn start(arg: &[u8]) -> Outcome<StreamId> {
    let [b'(', excluded @ ..] = arg else { return open_ended(arg, 0) };
    parse(excluded, 0)?.next().ok_or("ERR invalid start ID for the interval".into())
}

/// The last id of a range.
pub fn end(arg: &[u8]) -> Outcome<StreamId> {
    let [b'(', excluded @ ..] = arg else { return open_ended(arg, u64::MAX) };
    parse(excluded, u64::MAX)?.previous().ok_or("ERR invalid end ID for the interval".into())
}

/// The id that `XADD` asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NewId {
    Automatic,
    /// The next one in this millisecond.
    Within(u64),
    Exact(StreamId),
}

impl NewId {
    pub fn parse(arg: &[u8]) -> Outcome<NewId> {
        match arg {
            b"*" => Ok(NewId::Automatic),
            [ms @ .., b'-', b'*'] => number(ms).map(NewId::Within),
            _ => exact(arg).map(NewId::Exact),
        }
    }

    /// The id, given the lowest one that is free.
    pub fn resolve(self, free: StreamId, unix_ms: i64) -> StreamId {
        match self {
            NewId::Automatic => free.max(StreamId { ms: unix_ms.max(0) as u64, sequence: 0 }),
            NewId::Within(ms) if ms == free.ms => free,
            NewId::Within(ms) => StreamId { ms, sequence: 0 },
            NewId::Exact(id) => id,
        }
    }
}
