//! Strings as arrays of bits. Bit 0 is the highest bit of the first byte.

use std::ops::Range;

use herdless_protocol::parse_integer;
use herdless_store::{Edit, Entry, Event, Keyspace, LockedKey, Ttl, Value};

use super::{READS, READS_AND_UPDATES, index_range, integer, one_of};
use crate::exec::args::keyword;
use crate::exec::{Args, Category, Command, Context, Error, Family, Outcome};

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "bitmap", category: Category::BITMAP, commands: &[
    Command::new("setbit", 4, setbit, flags!(WRITE | DENY_OOM), READS_AND_UPDATES)
        .doc("key offset value", "Sets or clears a bit, and returns the old one."),
    Command::new("getbit", 3, getbit, flags!(READONLY | FAST), READS)
        .doc("key offset", "Reads a bit."),
    Command::new("bitcount", -2, bitcount, flags!(READONLY), READS)
        .doc("key [start [end [BYTE | BIT]]]", "Counts the bits that are set."),
    Command::new("bitpos", -3, bitpos, flags!(READONLY), READS)
        .doc("key bit [start [end [BYTE | BIT]]]", "Finds the first bit that is set, or clear."),
    Command::new("bitop", -4, bitop, flags!(WRITE | DENY_OOM), &[key!(2: OW | UPDATE), key!(3 to -1 by 1: RO | ACCESS)])
        .doc("<AND | OR | XOR | NOT | DIFF | DIFF1 | ANDOR | ONE> destkey key [key ...]", "Combines strings bit by bit, and stores the result."),
]};

/// Checks that a bit lies within the longest string allowed.
pub fn bit_offset(cx: &Context<'_>, offset: Option<i64>) -> Outcome<usize> {
    let offset = offset.and_then(|offset| usize::try_from(offset).ok());
    offset
        .filter(|offset| ((offset / 8) as u64) < cx.max_value_bytes())
        .ok_or("ERR bit offset is not an integer or out of range".into())
}

fn mask(offset: usize) -> u8 {
    0x80 >> (offset % 8)
}

/// Opens a string of at least `length` bytes, and says whether it had to be made or padded for that.
pub fn edit_padded<'a>(locked: LockedKey<'a>, length: usize) -> Outcome<(Edit<'a, [u8]>, bool)> {
    let grows = locked.get().and_then(Entry::string).is_none_or(|bytes| bytes.len() < length);
    Ok((locked.edit_string(length)?, grows))
}

fn setbit(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let offset = bit_offset(cx, parse_integer(args[2]))?;
    let bit = one_of(args[3], &[("0", false), ("1", true)])
        .map_err(|_| "ERR bit is not an integer or out of range")?;
    let (mut string, grew) = edit_padded(cx.keyspace.key(args[1]), offset / 8 + 1)?;
    let byte = &mut string.bytes()[offset / 8];
    let old = *byte & mask(offset) != 0;
    if old != bit {
        *byte ^= mask(offset);
    }
    if grew || old != bit {
        string.changed("setbit");
    }
    cx.out.flag(old);
    Ok(())
}

fn getbit(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let offset = bit_offset(cx, parse_integer(args[2]))?;
    let bytes = cx.keyspace.key(args[1]).read_string()?.unwrap_or_default();
    cx.out.flag(is_set(bytes, offset));
    Ok(())
}

/// How many bits one step of a range is.
fn unit(arg: Option<&&[u8]>) -> Outcome<usize> {
    arg.map_or(Ok(8), |arg| one_of(arg, &[("BYTE", 8), ("BIT", 1)]))
}

/// The bits from step `start` to step `end`. Unlike in a list, an end before the start of the string means its first step.
fn bit_range(start: i64, end: i64, unit: usize, bytes: &[u8]) -> Range<usize> {
    let steps = bytes.len() * 8 / unit;
    let steps = index_range(start, if end < -(steps as i64) { 0 } else { end }, steps);
    steps.start * unit..steps.end * unit
}

/// Splits a range of bits into its whole bytes, and the single bits before and after them.
fn split(bits: Range<usize>) -> (Range<usize>, Range<usize>, Range<usize>) {
    let whole = bits.start.div_ceil(8)..bits.end / 8;
    if whole.is_empty() {
        (bits, 0..0, 0..0)
    } else {
        (bits.start..whole.start * 8, whole.clone(), whole.end * 8..bits.end)
    }
}

fn is_set(bytes: &[u8], offset: usize) -> bool {
    bytes.get(offset / 8).is_some_and(|byte| byte & mask(offset) != 0)
}

fn bitcount(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (start, end, unit) = match args.len() {
        2 => (0, -1, 8),
        3 => (integer(args[2])?, -1, 8),
        4 | 5 => (integer(args[2])?, integer(args[3])?, unit(args.get(4))?),
        _ => return Err(Error::SYNTAX),
    };
    let bytes = cx.keyspace.key(args[1]).read_string()?.unwrap_or_default();
    let (before, whole, after) =
        split(if end < start && start < 0 { 0..0 } else { bit_range(start, end, unit, bytes) });
    let (words, rest) = bytes[whole].as_chunks();
    let in_words: usize = words.iter().map(|word| u64::from_ne_bytes(*word).count_ones() as usize).sum();
    let in_rest: usize = rest.iter().map(|byte| byte.count_ones() as usize).sum();
    let edges = before.chain(after).filter(|&offset| is_set(bytes, offset)).count();
    cx.out.count(in_words + in_rest + edges);
    Ok(())
}

fn find_bit(bytes: &[u8], bits: Range<usize>, bit: bool) -> Option<usize> {
    let (before, whole, after) = split(bits);
    let without = [if bit { 0 } else { u8::MAX }; 8];
    let skipped = bytes[whole.clone()].as_chunks().0.iter().take_while(|word| **word == without).count();
    let rest = (whole.start + skipped * 8) * 8..whole.end * 8;
    before.chain(rest).chain(after).find(|&offset| is_set(bytes, offset) == bit)
}

fn bitpos(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let bit = match integer(args[2])? {
        bit @ (0 | 1) => bit == 1,
        _ => return Err("ERR The bit argument must be 1 or 0.".into()),
    };
    if args.len() > 6 {
        return Err(Error::SYNTAX);
    }
    let start = args.get(3).map_or(Ok(0), |arg| integer(arg))?;
    let unit = unit(args.get(5))?;
    let end = args.get(4).map(|arg| integer(arg)).transpose()?;
    let position = match cx.keyspace.key(args[1]).read_string()? {
        None => (!bit).then_some(0),
        Some(bytes) => {
            let bits = bit_range(start, end.unwrap_or(-1), unit, bytes);
            // Without an end, the string counts as followed by zeros.
            let padding = (!bit && end.is_none() && !bits.is_empty()).then_some(bits.end);
            find_bit(bytes, bits, bit).or(padding)
        }
    };
    cx.out.int(position.map_or(-1, |position| position as i64));
    Ok(())
}

/// Combines each source in turn with `result`, so that only one at a time is decompressed. Past its end a source is 0.
fn fold(
    keyspace: &mut Keyspace<'_>,
    mut result: Vec<u8>,
    keys: Args<'_>,
    combine: impl Fn(u8, u8) -> u8,
) -> Vec<u8> {
    for key in keys {
        let locked = keyspace.key(key);
        let source = locked.get().and_then(Entry::string).unwrap_or_default();
        let shared = source.len().min(result.len());
        let (head, rest) = result.split_at_mut(shared);
        head.iter_mut().zip(source).for_each(|(byte, other)| *byte = combine(*byte, *other));
        // Spares a pass over the rest where zeros change nothing.
        if combine(u8::MAX, 0) != u8::MAX || combine(0, 0) != 0 {
            rest.iter_mut().for_each(|byte| *byte = combine(*byte, 0));
        }
    }
    result
}

fn combine(keyspace: &mut Keyspace<'_>, operation: &[u8], keys: Args<'_>) -> Outcome<Vec<u8>> {
    let (mut shortest, mut len) = (usize::MAX, 0);
    for key in keys {
        let own = keyspace.key(key).read().map_or(Some(0), Entry::string_len).ok_or(Error::WRONG_TYPE)?;
        (shortest, len) = (shortest.min(own), len.max(own));
    }
    let (first, others) = keys.split_at(1);
    let any = |keyspace: &mut Keyspace<'_>, keys| fold(keyspace, vec![0; len], keys, |a, b| a | b);
    let mut result = match operation {
        b"AND" => fold(keyspace, vec![u8::MAX; shortest], keys, |a, b| a & b),
        b"OR" => any(keyspace, keys),
        b"XOR" => fold(keyspace, vec![0; len], keys, |a, b| a ^ b),
        b"NOT" => fold(keyspace, vec![0; len], keys, |_, byte| !byte),
        b"DIFF" | b"DIFF1" | b"ANDOR" => match (operation, any(keyspace, others)) {
            (b"DIFF", others) => fold(keyspace, others, first, |others, first| first & !others),
            (b"DIFF1", others) => fold(keyspace, others, first, |others, first| others & !first),
            (_, others) => fold(keyspace, others, first, |others, first| others & first),
        },
        // `ONE`: the bits that are set in exactly one source.
        _ => {
            let (mut once, mut seen) = (vec![0; len], vec![0; len]);
            for key in keys {
                let locked = keyspace.key(key);
                let source = locked.get().and_then(Entry::string).unwrap_or_default();
                for ((once, seen), byte) in once.iter_mut().zip(&mut seen).zip(source) {
                    (*once, *seen) = (*once & !byte | byte & !*seen, *seen | byte);
                }
            }
            once
        }
    };
    result.resize(len, 0);
    Ok(result)
}

fn bitop(cx: &mut Context<'_>, args: Args<'_>) -> Outcome {
    let (operation, keys) = (&*keyword(args[1]), &args[3..]);
    match (operation, keys.len()) {
        (b"NOT", 2..) => return Err("ERR BITOP NOT must be called with a single source key.".into()),
        (b"DIFF" | b"DIFF1" | b"ANDOR", 1) => {
            return Err(Error::quoting(
                "ERR BITOP ",
                operation,
                " must be called with at least two source keys.",
            ));
        }
        (b"AND" | b"OR" | b"XOR" | b"NOT" | b"DIFF" | b"DIFF1" | b"ANDOR" | b"ONE", _) => {}
        _ => return Err(Error::SYNTAX),
    }
    let result = combine(cx.keyspace, operation, keys)?;
    cx.out.count(result.len());
    if result.is_empty() {
        cx.keyspace.key(args[2]).delete(Event::DEL);
    } else {
        cx.keyspace.as_edits(result.len(), |keyspace| {
            keyspace.key(args[2]).set(Value::Bytes(&result), Ttl::Never, Event::SET)
        });
    }
    Ok(())
}
