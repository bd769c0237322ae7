//! `struct`: numbers and strings as C lays them out.

use super::Functions;
use crate::stack::{Results, Stack};

const MAX_INTEGER_BYTES: usize = 32;
const DEFAULT_ALIGNMENT: usize = 8;

pub const FUNCTIONS: Functions =
    &[(c"pack", native!(pack)), (c"unpack", native!(unpack)), (c"size", native!(size))];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// With size 0, as long as the string or as the number before it says.
    Characters,
    ZeroTerminated,
}

#[derive(Clone, Copy)]
struct Field {
    kind: Kind,
    size: usize,
    alignment: usize,
    big_endian: bool,
}

impl Field {
    /// The first offset from `offset` on at which this field may start.
    fn start(self, offset: usize) -> usize {
        offset + (offset.wrapping_neg() & (self.alignment - 1))
    }

    /// Turns little-endian bytes into this field's order, or back.
    fn order(self, bytes: &mut [u8]) {
        if self.big_endian {
            bytes.reverse();
        }
    }
}

/// The fields of the format in the first argument.
struct Format<'a> {
    stack: Stack<'a>,
    rest: &'a [u8],
    max_alignment: usize,
    big_endian: bool,
}

impl<'a> Format<'a> {
    fn new(stack: Stack<'a>) -> Format<'a> {
        let big_endian = cfg!(target_endian = "big");
        Format { stack, rest: stack.text_argument(1), max_alignment: 1, big_endian }
    }

    fn number_or(&mut self, default: usize) -> usize {
        let digits;
        (digits, self.rest) =
            self.rest.split_at(self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        if digits.is_empty() {
            return default;
        }
        let number = str::from_utf8(digits).ok().and_then(|digits| digits.parse::<i32>().ok());
        number.unwrap_or_else(|| self.stack.fail("integral size overflow")) as usize
    }

    fn integer_size(&mut self) -> usize {
        let size = self.number_or(4);
        if size > MAX_INTEGER_BYTES {
            self.stack.fail(format!("integral size {size} is larger than limit of {MAX_INTEGER_BYTES}"));
        }
        size
    }

    /// Takes an option that is no field.
    fn set(&mut self, option: u8) {
        match option {
            b' ' => {}
            b'<' | b'>' => self.big_endian = option == b'>',
            b'!' => match self.number_or(DEFAULT_ALIGNMENT) {
                alignment if alignment.is_power_of_two() => self.max_alignment = alignment,
                other => self.stack.fail(format!("alignment {other} is not a power of 2")),
            },
            _ => self.stack.bad_argument(1, &format!("invalid format option '{}'", option.escape_ascii())),
        }
    }
}

impl Iterator for Format<'_> {
    type Item = Field;

    fn next(&mut self) -> Option<Field> {
        loop {
            self.stack.runtime().step(self.stack);
            let option = *self.rest.split_off_first()?;
            let integer = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
            let (kind, size) = match option {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => (integer, self.integer_size()),
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Characters, self.number_or(1)),
                b's' => (Kind::ZeroTerminated, 0),
                _ => {
                    self.set(option);
                    continue;
                }
            };
            let alignment = if kind == Kind::Characters { 1 } else { size.clamp(1, self.max_alignment) };
            return Some(Field { kind, size, alignment, big_endian: self.big_endian });
        }
    }
}

fn pack(stack: Stack) -> Results {
    let (mut packed, mut argument) = (Vec::new(), 1);
    for field in Format::new(stack) {
        let start = field.start(packed.len());
        packed.resize(start, 0);
        argument += i32::from(field.kind != Kind::Padding);
        match field.kind {
            Kind::Padding => packed.push(0),
            Kind::Signed | Kind::Unsigned | Kind::Float => {
                let number = stack.number_argument(argument);
                let bits = match (field.kind, field.size) {
                    (Kind::Float, 4) => (number as f32).to_bits().into(),
                    (Kind::Float, _) => number.to_bits(),
                    _ if number < 0.0 => number as i64 as u64,
                    _ => number as u64,
                };
                packed.extend(bits.to_le_bytes());
                packed.resize(start + field.size, 0);
                field.order(&mut packed[start..]);
            }
            Kind::Characters | Kind::ZeroTerminated => {
                let text = stack.text_argument(argument);
                let part = if field.size == 0 { Some(text) } else { text.get(..field.size) };
                packed.extend(part.unwrap_or_else(|| stack.bad_argument(argument, "string too short")));
                packed.extend((field.kind == Kind::ZeroTerminated).then_some(0));
            }
        }
        stack.runtime().check_buffer(stack, packed.len());
    }
    stack.push_text(packed);
    1
}

/// Pushes the values, and then the position after them.
fn unpack(stack: Stack) -> Results {
    let (format, data, arguments) = (Format::new(stack), stack.text_argument(2), stack.top());
    let mut offset = match stack.integer_argument_or(3, 1) {
        ..=0 => stack.bad_argument(3, "offset must be 1 or greater"),
        position => position as usize - 1,
    };
    for mut field in format {
        stack.reserve(2);
        if field.kind == Kind::Characters && field.size == 0 {
            let size = stack.number(-1).filter(|_| stack.top() > arguments);
            field.size =
                size.unwrap_or_else(|| stack.fail("format 'c0' needs a previous size")) as i64 as usize;
            stack.pop(1);
        }
        offset = field.start(offset);
        let Some(rest) = data.get(offset..).filter(|rest| rest.len() >= field.size) else {
            stack.bad_argument(2, "data string too short")
        };
        match field.kind {
            Kind::Padding => {}
            Kind::Signed | Kind::Unsigned | Kind::Float => stack.push_number(read_number(field, rest)),
            Kind::Characters => stack.push_text(&rest[..field.size]),
            Kind::ZeroTerminated => {
                let end = rest.iter().position(|byte| *byte == 0);
                field.size = end.unwrap_or_else(|| stack.fail("unfinished string in data")) + 1;
                stack.push_text(&rest[..field.size - 1]);
            }
        }
        offset += field.size;
    }
    stack.push_number(offset as f64 + 1.0);
    stack.top() - arguments
}

fn read_number(field: Field, data: &[u8]) -> f64 {
    let mut bytes = [0; MAX_INTEGER_BYTES];
    bytes[..field.size].copy_from_slice(&data[..field.size]);
    field.order(&mut bytes[..field.size]);
    let bits = u64::from_le_bytes(std::array::from_fn(|at| bytes[at]));
    let unused_bits = 64 - 8 * field.size.clamp(1, 8);
    match (field.kind, field.size) {
        (Kind::Float, 4) => f32::from_bits(bits as u32).into(),
        (Kind::Float, _) => f64::from_bits(bits),
        (Kind::Signed, _) => ((bits << unused_bits) as i64 >> unused_bits) as f64,
        _ => bits as f64,
    }
}

fn size(stack: Stack) -> Results {
    let end = Format::new(stack).fold(0, |offset, field| match (field.kind, field.size) {
        (Kind::ZeroTerminated, _) => stack.bad_argument(1, "option 's' has no fixed size"),
        (Kind::Characters, 0) => stack.bad_argument(1, "option 'c0' has no fixed size"),
        _ => field.start(offset) + field.size,
    });
    stack.push_number(end as f64);
    1
}
