//! `bit`: LuaBitOp's functions, on signed 32-bit numbers.

use super::Functions;
use crate::stack::{Index, Results, Stack, Value};

pub const FUNCTIONS: Functions = &[
    (c"tobit", native!(|stack| push(stack, bits(stack, 1)))),
    (c"bnot", native!(|stack| push(stack, !bits(stack, 1)))),
    (c"bswap", native!(|stack| push(stack, bits(stack, 1).swap_bytes()))),
    (c"band", native!(|stack| fold(stack, |all, next| all & next))),
    (c"bor", native!(|stack| fold(stack, |all, next| all | next))),
    (c"bxor", native!(|stack| fold(stack, |all, next| all ^ next))),
    (c"lshift", native!(|stack| shift(stack, u32::wrapping_shl))),
    (c"rshift", native!(|stack| shift(stack, u32::wrapping_shr))),
    (c"arshift", native!(|stack| shift(stack, |bits, by| (bits as i32).wrapping_shr(by) as u32))),
    (c"rol", native!(|stack| shift(stack, u32::rotate_left))),
    (c"ror", native!(|stack| shift(stack, u32::rotate_right))),
    (c"tohex", native!(tohex)),
];

/// An argument, rounded, modulo 2^32.
fn bits(stack: Stack, index: Index) -> u32 {
    // The sum has no bits left for a fraction, so its lowest are the integer's.
    const NO_FRACTION: f64 = (3u64 << 51) as f64;
    (stack.number_argument(index) + NO_FRACTION).to_bits() as u32
}

fn push(stack: Stack, bits: u32) -> Results {
    stack.push_number((bits as i32).into());
    1
}

fn fold(stack: Stack, combine: fn(u32, u32) -> u32) -> Results {
    push(stack, (2..=stack.top()).map(|index| bits(stack, index)).fold(bits(stack, 1), combine))
}

fn shift(stack: Stack, by: fn(u32, u32) -> u32) -> Results {
    push(stack, by(bits(stack, 1), bits(stack, 2)))
}

/// A negative number of digits asks for upper case.
fn tohex(stack: Stack) -> Results {
    let number = bits(stack, 1);
    let digits = if stack.value(2) == Value::Nil { 8 } else { bits(stack, 2) as i32 };
    let hex = if digits < 0 { format!("{number:08X}") } else { format!("{number:08x}") };
    stack.push_text(&hex[8 - digits.unsigned_abs().min(8) as usize..]);
    1
}
