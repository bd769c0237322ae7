//! Where a command's keys are, and what it does with them.

use std::iter::StepBy;
use std::ops::Range;

use herdless_protocol::parse_integer;

use super::Args;
use crate::exec::args::keyword;

bitflags::bitflags! {
    /// Redis's key-spec flags, in the order that `COMMAND` lists them.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct KeyFlags: u16 {
        const RO = 1;
        const RW = 1 << 1;
        /// Overwrites.
        const OW = 1 << 2;
        /// Removes.
        const RM = 1 << 3;
        /// Reveals the value, and so needs the permission to read.
        const ACCESS = 1 << 4;
        const UPDATE = 1 << 5;
        const INSERT = 1 << 6;
        const DELETE = 1 << 7;
        /// A shard channel: it is routed as a key is, and is none.
        const NOT_KEY = 1 << 8;
        const VARIABLE_FLAGS = 1 << 9;
    }
}

impl KeyFlags {
    pub fn names(self) -> Vec<String> {
        self.iter_names()
            .map(|(name, _)| if name.len() == 2 { name.into() } else { name.to_lowercase() })
            .collect()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Span {
    /// Up to `last`, which counts from the first key or, if negative, from the end of the request.
    Range { last: isize, step: usize },
    /// A number, and then that many keys.
    Counted { step: usize },
    /// The first half of what follows the word `STREAMS`. Clients look for that word from the span's start.
    Streams,
    /// The value of an option, if the request has it, as the command's own parser would `find` it.
    /// Clients look for `word` from the span's start or, without one, ask the server.
    Option { word: Option<&'static str>, find: fn(Args<'_>) -> Range<usize> },
}

#[derive(Clone, Copy, Debug)]
pub struct KeySpec {
    /// The argument at which the span starts.
    pub first: usize,
    pub span: Span,
    pub flags: KeyFlags,
}

/// One key spec, for a command's list of them:
/// - `key!(1: RO | ACCESS)`: argument 1;
/// - `key!(1 to -1 by 2: OW | UPDATE)`: every second argument from 1 to the last;
/// - `key!(count at 2 by 1: RW)`: argument 2 says how many keys follow it;
/// - `key!(streams from 1: RO)`: as in `XREAD`;
/// - `key!(after "STORE" from 6, find; OW)` and `key!(unknown, find; OW)`: see [`Span::Option`].
macro_rules! key {
    (@ $first:literal, $span:expr, $($flag:ident)|+) => {
        $crate::exec::KeySpec {
            first: $first,
            span: $span,
            flags: $crate::exec::KeyFlags::empty()$(.union($crate::exec::KeyFlags::$flag))+,
        }
    };
    (streams from $first:literal: $($flag:ident)|+) => {
        key!(@ $first, $crate::exec::Span::Streams, $($flag)|+)
    };
    (after $word:literal from $first:literal, $find:expr; $($flag:ident)|+) => {
        key!(@ $first, $crate::exec::Span::Option { word: Some($word), find: $find }, $($flag)|+)
    };
    (unknown, $find:expr; $($flag:ident)|+) => {
        key!(@ 0, $crate::exec::Span::Option { word: None, find: $find }, $($flag)|+)
    };
    (count at $first:literal by $step:literal: $($flag:ident)|+) => {
        key!(@ $first, $crate::exec::Span::Counted { step: $step }, $($flag)|+)
    };
    ($first:literal to $last:literal by $step:literal: $($flag:ident)|+) => {
        key!(@ $first, $crate::exec::Span::Range { last: $last, step: $step }, $($flag)|+)
    };
    ($first:literal: $($flag:ident)|+) => { key!($first to 0 by 1: $($flag)|+) };
}

impl KeySpec {
    /// The flags, narrowed to what this request does if that depends on its options.
    pub fn flags_for(&self, command: &str, args: Args<'_>) -> KeyFlags {
        let has = |from: usize, words: &[&str]| {
            args.iter()
                .skip(from)
                .any(|arg| words.iter().any(|word| arg.eq_ignore_ascii_case(word.as_bytes())))
        };
        match command {
            "set" if !has(3, &["GET", "IFEQ", "IFNE", "IFDEQ", "IFDNE"]) => KeyFlags::OW | KeyFlags::UPDATE,
            "delex" if args.len() == 2 => KeyFlags::RM | KeyFlags::DELETE,
            "bitfield" if !has(2, &["SET", "INCRBY"]) => KeyFlags::RO | KeyFlags::ACCESS,
            _ => self.flags - KeyFlags::VARIABLE_FLAGS,
        }
    }

    /// The indexes of the keys in `args`.
    #[inline]
    pub fn positions(&self, args: Args<'_>) -> StepBy<Range<usize>> {
        match self.span {
            Span::Range { last, step } => {
                let end = if last < 0 { args.len() } else { self.first }.saturating_add_signed(last + 1);
                (self.first..end.min(args.len())).step_by(step)
            }
            Span::Counted { step } => {
                let count =
                    args.get(self.first).and_then(|count| usize::try_from(parse_integer(count)?).ok());
                let end = count.and_then(|count| count.checked_mul(step)?.checked_add(self.first + 1));
                (self.first + 1..end.filter(|end| *end <= args.len()).unwrap_or(0)).step_by(step)
            }
            Span::Streams => stream_keys(args).step_by(1),
            Span::Option { find, .. } => find(args).step_by(1),
        }
    }
}

/// This steps over the options' values, since a group or a consumer may be called `STREAMS` too.
fn stream_keys(args: Args<'_>) -> Range<usize> {
    let mut next = 1;
    while let Some(word) = args.get(next) {
        next += match &*keyword(word) {
            b"STREAMS" if (args.len() - next) % 2 == 1 => return next + 1..(next + 1).midpoint(args.len()),
            b"GROUP" => 3,
            b"COUNT" | b"BLOCK" | b"CLAIM" => 2,
            b"NOACK" => 1,
            _ => break,
        };
    }
    0..0
}
