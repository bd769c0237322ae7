//! `cmsgpack`.

use std::ffi::CStr;

use rmp::encode::{self, ByteBuf};
use rmp::{Marker, decode};

use super::{Functions, add_library, add_texts};
use crate::stack::{Index, Results, Stack, Value};

/// Deeper tables are packed as nil, which is how Redis ends a cycle.
const MAX_PACKED_DEPTH: u32 = 16;
const MAX_UNPACKED_DEPTH: u32 = 1000;

const FUNCTIONS: Functions = &[
    (c"pack", native!(pack)),
    (c"unpack", native!(|stack| unpack(stack, 0, 0))),
    (c"unpack_one", native!(|stack| unpack(stack, 1, stack.integer_argument_or(2, 0)))),
    (c"unpack_limit", native!(unpack_limit)),
];
const TEXTS: &[(&CStr, &str)] =
    &[(c"_NAME", "cmsgpack"), (c"_VERSION", "lua-cmsgpack 0.4.0"), (c"_DESCRIPTION", "MessagePack for Lua")];

pub fn install(stack: Stack) {
    add_library(stack, c"cmsgpack", FUNCTIONS);
    add_texts(stack, TEXTS);
}

fn pack(stack: Stack) -> Results {
    if stack.top() == 0 {
        stack.bad_argument(0, "MessagePack pack needs input.");
    }
    let mut packed = ByteBuf::new();
    (1..=stack.top()).for_each(|index| pack_value(stack, index, 0, &mut packed));
    stack.push_text(packed.as_slice());
    1
}

fn pack_value(stack: Stack, index: Index, depth: u32, out: &mut ByteBuf) {
    // Writing to memory cannot fail.
    let _written = match stack.value(index) {
        Value::Boolean(value) => encode::write_bool(out, value).is_ok(),
        Value::Number(number) if number == crate::number::truncate(number) as f64 => {
            encode::write_sint(out, number as i64).is_ok()
        }
        Value::Number(number) if f64::from(number as f32) == number => {
            encode::write_f32(out, number as f32).is_ok()
        }
        Value::Number(number) => encode::write_f64(out, number).is_ok(),
        Value::String(text) => {
            encode::write_str_len(out, text.len() as u32).map(|_| out.as_mut_vec().extend(&*text)).is_ok()
        }
        Value::Table if depth < MAX_PACKED_DEPTH => {
            stack.reserve(4);
            let shape = stack.shape(index);
            let length = shape.last_position.filter(|last| *last as usize == shape.pairs);
            let header = if length.is_some() { encode::write_array_len } else { encode::write_map_len };
            let written = header(out, shape.pairs as u32).is_ok();
            let mut member = |member| pack_value(stack, member, depth + 1, out);
            match length {
                Some(length) => stack.for_each_item(index, length, member),
                None => {
                    stack.for_each_pair(index, |key, value| [key, value].into_iter().for_each(&mut member))
                }
            }
            written
        }
        Value::Table | Value::Nil | Value::Null | Value::Other => encode::write_nil(out).is_ok(),
    };
    stack.runtime().check_buffer(stack, out.as_slice().len());
}

fn unpack_limit(stack: Stack) -> Results {
    unpack(stack, stack.number_argument(2) as i64, stack.integer_argument_or(3, 0))
}

/// Pushes all values. With a limit or an offset, the next offset comes first, or -1 at the end.
fn unpack(stack: Stack, limit: i64, offset: i64) -> Results {
    let packed = stack.text_argument(1);
    if offset < 0 || limit < 0 {
        stack.fail(format!("Invalid request to unpack with offset of {offset} and limit of {limit}."));
    }
    let Some(mut input) = packed.get(offset as usize..) else {
        stack.fail(format!("Start offset {offset} greater than input length {}.", packed.len()))
    };
    let takes_all = limit == 0 && offset == 0;
    stack.set_top(1);
    while !input.is_empty() && (takes_all || i64::from(stack.top()) <= limit) {
        if unpack_value(stack, &mut input, 0).is_none() {
            stack.fail("Missing bytes in input.");
        }
    }
    if !takes_all {
        stack.push_number(if input.is_empty() { -1.0 } else { (packed.len() - input.len()) as f64 });
        stack.insert(2);
    }
    stack.top() - 1
}

/// Pushes one value. `None` if the input ends first.
fn unpack_value(stack: Stack, input: &mut &[u8], depth: u32) -> Option<()> {
    use Marker::*;
    if depth > MAX_UNPACKED_DEPTH {
        stack.fail(format!("Input is nested over {MAX_UNPACKED_DEPTH} levels deep."));
    }
    stack.runtime().step(stack);
    stack.reserve(4);
    match Marker::from_u8(*input.first()?) {
        Null => decode::read_nil(input).map(|()| stack.push_nil()).ok()?,
        True | False => stack.push_boolean(decode::read_bool(input).ok()?),
        // Redis reads it as signed.
        U64 => stack.push_number(decode::read_u64(input).ok()? as i64 as f64),
        FixPos(_) | FixNeg(_) | U8 | U16 | U32 | I8 | I16 | I32 | I64 => {
            stack.push_number(decode::read_int(input).ok()?);
        }
        F32 => stack.push_number(decode::read_f32(input).ok()?.into()),
        F64 => stack.push_number(decode::read_f64(input).ok()?),
        FixStr(_) | Str8 | Str16 | Str32 => {
            let length = decode::read_str_len(input).ok()?;
            stack.push_text(input.split_off(..length as usize)?);
        }
        FixArray(_) | Array16 | Array32 => {
            stack.push_table(0, 0);
            for position in (1..).take(decode::read_array_len(input).ok()? as usize) {
                unpack_value(stack, input, depth + 1)?;
                stack.set_item(-2, position);
            }
        }
        FixMap(_) | Map16 | Map32 => {
            stack.push_table(0, 0);
            for _ in 0..decode::read_map_len(input).ok()? {
                unpack_value(stack, input, depth + 1)?;
                unpack_value(stack, input, depth + 1)?;
                stack.set_pair(-3);
            }
        }
        _ => stack.fail("Bad data format in input."),
    }
    Some(())
}
