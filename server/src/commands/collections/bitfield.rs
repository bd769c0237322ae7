//! `BITFIELD`: integers of any width at any bit of a string.

use herdless_protocol::parse_integer;

use super::bits::{bit_offset, edit_padded};
use super::{READS, integer, one_of};
use crate::exec::args::{keyword, value};
use crate::exec::{Args, Category, Command, Context, Error, Family, Outcome};

#[rustfmt::skip]
pub const FAMILY: Family = Family { group: "bitmap", category: Category::BITMAP, commands: &[
    Command::new("bitfield", -2, |cx, args| bitfield(cx, args, true), flags!(WRITE | DENY_OOM), &[key!(1: RW | ACCESS | UPDATE | VARIABLE_FLAGS)])
        .doc(
            "key [GET encoding offset | [OVERFLOW <WRAP | SAT | FAIL>] <SET encoding offset value | INCRBY encoding offset increment> ...]",
            "Reads, sets and increments integers inside a string.",
        ),
    Command::new("bitfield_ro", -2, |cx, args| bitfield(cx, args, false), flags!(READONLY | FAST), READS)
        .doc("key [GET encoding offset ...]", "Reads integers inside a string."),
]};

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy)]
struct Field {
    signed: bool,
    width: usize,
    offset: usize,
}

impl Field {
    fn parse(cx: &Context<'_>, encoding: &[u8], offset: &[u8]) -> Outcome<Field> {
        let width = encoding.get(1..).and_then(parse_integer);
        let (signed, width) = match (encoding.first(), width) {
            (Some(b'i'), Some(width @ 1..=64)) => (true, width),
            (Some(b'u'), Some(width @ 1..=63)) => (false, width),
            _ => return Err("ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.".into()),
        };
        let offset = match offset {
            [b'#', index @ ..] => parse_integer(index).and_then(|index| index.checked_mul(width)),
            _ => parse_integer(offset),
        };
        Ok(Field { signed, width: width as usize, offset: bit_offset(cx, offset)? })
    }

    fn end_byte(self) -> usize {
        (self.offset + self.width).div_ceil(8)
    }

    /// The 16 bytes from the field's first, and how far the field lies above their lowest bit.
    fn window(self, bytes: &[u8]) -> (u128, usize) {
        let window = std::array::from_fn(|index| bytes.get(self.offset / 8 + index).copied().unwrap_or(0));
        (u128::from_be_bytes(window), 128 - self.offset % 8 - self.width)
    }

    /// The value that the low bits of `number` have in this field.
    fn wrap(self, number: i128) -> i64 {
        let spare = 128 - self.width;
        if self.signed {
            (number << spare >> spare) as i64
        } else {
            ((number as u128) << spare >> spare) as i64
        }
    }

    fn read(self, bytes: &[u8]) -> i64 {
        let (window, shift) = self.window(bytes);
        self.wrap((window >> shift) as i128)
    }

    fn write(self, bytes: &mut [u8], value: i64) {
        let (window, shift) = self.window(bytes);
        let mask = ((1 << self.width) - 1) << shift;
        let window = window & !mask | (value as u128) << shift & mask;
        let target = &mut bytes[self.offset / 8..self.end_byte()];
        target.copy_from_slice(&window.to_be_bytes()[..target.len()]);
    }

    fn fit(self, number: i128, overflow: Overflow) -> Option<i64> {
        let (min, max) = if self.signed {
            (-1 << (self.width - 1), (1 << (self.width - 1)) - 1)
        } else {
            (0, (1 << self.width) - 1)
        };
        match overflow {
            Overflow::Wrap => Some(self.wrap(number)),
            Overflow::Saturate => Some(number.clamp(min, max) as i64),
            Overflow::Fail => (min..=max).contains(&number).then_some(number as i64),
        }
    }
}

#[derive(Clone, Copy)]
enum Action {
    Get,
    Set(i64, Overflow),
    Increment(i64, Overflow),
}

fn parse(cx: &Context<'_>, args: Args<'_>) -> Outcome<Vec<(Field, Action)>> {
    let (mut steps, mut overflow, mut words) = (Vec::new(), Overflow::Wrap, args.iter());
    while let Some(word) = words.next() {
        let mut next = || value(&mut words);
        match &*keyword(word) {
            b"GET" => steps.push((Field::parse(cx, next()?, next()?)?, Action::Get)),
            name @ (b"SET" | b"INCRBY") => {
                let (encoding, offset, number) = (next()?, next()?, next()?);
                let action = if name == b"SET" { Action::Set } else { Action::Increment };
                steps.push((Field::parse(cx, encoding, offset)?, action(integer(number)?, overflow)));
            }
            b"OVERFLOW" => {
                let names = [("WRAP", Overflow::Wrap), ("SAT", Overflow::Saturate), ("FAIL", Overflow::Fail)];
                overflow = one_of(next()?, &names).map_err(|_| "ERR Invalid OVERFLOW type specified")?;
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok(steps)
}

fn bitfield(cx: &mut Context<'_>, args: Args<'_>, may_write: bool) -> Outcome {
    let steps = parse(cx, &args[2..])?;
    cx.out.array(steps.len());
    let writes = steps.iter().filter(|(_, action)| !matches!(action, Action::Get));
    let Some(length) = writes.map(|(field, _)| field.end_byte()).max() else {
        let bytes = cx.keyspace.key(args[1]).read_string()?.unwrap_or_default();
        steps.iter().for_each(|(field, _)| cx.out.int(field.read(bytes)));
        return Ok(());
    };
    if !may_write {
        return Err("ERR BITFIELD_RO only supports the GET subcommand".into());
    }
    let (mut string, mut changed) = edit_padded(cx.keyspace.key(args[1]), length)?;
    let bytes = string.bytes();
    for (field, action) in steps {
        let old = field.read(bytes);
        let new = match action {
            Action::Get => Some(old),
            // Redis's distance to the maximum overflows here, and a replica must come to the same value.
            Action::Set(number, Overflow::Saturate)
                if field.signed && field.width < 64 && number < i64::MIN + (1 << (field.width - 1)) =>
            {
                field.fit(i128::MAX, Overflow::Saturate)
            }
            Action::Set(number, overflow) if field.signed => field.fit(number.into(), overflow),
            // To an unsigned field, Redis takes a negative number for a very large one.
            Action::Set(number, overflow) => field.fit((number as u64).into(), overflow),
            Action::Increment(number, overflow) => field.fit(i128::from(old) + i128::from(number), overflow),
        };
        if let Some(new) = new.filter(|new| *new != old) {
            field.write(bytes, new);
            changed = true;
        }
        cx.out.int_or_nil(new.map(|new| if let Action::Increment(..) = action { new } else { old }));
    }
    if changed {
        string.changed("setbit");
    }
    Ok(())
}
