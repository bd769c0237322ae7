//! `cjson`. Its strings are bytes, and its errors and its leniency are lua-cjson's, so no JSON crate fits.

mod decode;
mod encode;

use std::ffi::CStr;
use std::ops::RangeInclusive;

use super::{Functions, add_functions, add_texts};
use crate::stack::{GLOBALS, Index, Results, Stack, Value};

/// Also the most that a script may choose, since each level takes a frame of the thread's stack.
const MAX_DEPTH: u32 = 1000;
/// The field of a metatable that makes even an empty table an array.
const ARRAY_MARK: &CStr = c"__is_cjson_array";

/// The positions in [`SWITCH`].
const OFF: u32 = 0;
const ON: u32 = 1;
const SWITCH: [&str; 3] = ["off", "on", "null"];

/// What the setters of `cjson` change, until the script ends.
#[derive(Clone, Copy)]
pub struct JsonOptions {
    sparse_as_object: u32,
    sparse_ratio: u32,
    sparse_safe: u32,
    encode_depth: u32,
    decode_depth: u32,
    digits: u32,
    /// Has no effect that a script can see.
    keep_buffer: u32,
    encode_invalid_numbers: u32,
    decode_invalid_numbers: u32,
    mark_arrays: u32,
}

impl Default for JsonOptions {
    fn default() -> JsonOptions {
        JsonOptions {
            sparse_as_object: OFF,
            sparse_ratio: 2,
            sparse_safe: 10,
            encode_depth: MAX_DEPTH,
            decode_depth: MAX_DEPTH,
            digits: 14,
            keep_buffer: ON,
            encode_invalid_numbers: OFF,
            decode_invalid_numbers: ON,
            mark_arrays: OFF,
        }
    }
}

/// A function that sets one option from each argument that is not nil, and returns their values.
macro_rules! setter {
    ($($field:ident: $read:ident($choices:expr)),+) => {
        native!(|stack| {
            let (count, mut index) = ([$(stringify!($field)),+].len() as Index, 0);
            if stack.top() > count {
                stack.bad_argument(count + 1, "found too many arguments");
            }
            stack.set_top(count);
            let mut options = stack.runtime().json.get();
            $(
                index += 1;
                $read(stack, index, &mut options.$field, $choices);
            )+
            stack.runtime().json.set(options);
            count
        })
    };
}

#[rustfmt::skip]
const FUNCTIONS: Functions = &[
    (c"encode", native!(encode::encode)),
    (c"decode", native!(decode::decode)),
    (c"new", native!(push_library)),
    (c"encode_sparse_array", setter!(sparse_as_object: switch(2), sparse_ratio: integer(0..=ANY), sparse_safe: integer(0..=ANY))),
    (c"encode_max_depth", setter!(encode_depth: integer(1..=ANY))),
    (c"decode_max_depth", setter!(decode_depth: integer(1..=ANY))),
    (c"encode_number_precision", setter!(digits: integer(1..=14))),
    (c"encode_keep_buffer", setter!(keep_buffer: switch(2))),
    (c"encode_invalid_numbers", setter!(encode_invalid_numbers: switch(3))),
    (c"decode_invalid_numbers", setter!(decode_invalid_numbers: switch(2))),
    (c"decode_array_with_array_mt", setter!(mark_arrays: switch(2))),
];
const ANY: u32 = i32::MAX as u32;

pub fn install(stack: Stack) {
    push_library(stack);
    stack.set_field(GLOBALS, c"cjson");
}

fn push_library(stack: Stack) -> Results {
    stack.push_table(0, FUNCTIONS.len());
    add_functions(stack, stack.top(), FUNCTIONS);
    stack.push_null();
    stack.set_field(-2, c"null");
    add_texts(stack, &[(c"_NAME", "cjson"), (c"_VERSION", "2.1.0")]);
    1
}

/// The options, for a function that takes one argument.
fn start(stack: Stack) -> JsonOptions {
    if stack.top() != 1 {
        stack.bad_argument(1, "expected 1 argument");
    }
    stack.runtime().json.get()
}

fn integer(stack: Stack, index: Index, option: &mut u32, range: RangeInclusive<u32>) {
    let chosen = u32::try_from(stack.integer_argument_or(index, (*option).into())).ok();
    *option = chosen.filter(|chosen| range.contains(chosen)).unwrap_or_else(|| {
        stack.bad_argument(index, &format!("expected integer between {} and {}", range.start(), range.end()))
    });
    stack.push_number((*option).into());
}

/// Takes a boolean, or one of the first `positions` names.
fn switch(stack: Stack, index: Index, option: &mut u32, positions: usize) {
    match stack.value(index) {
        Value::Nil => {}
        Value::Boolean(on) => *option = on.into(),
        _ => {
            let name = stack.text_argument(index);
            let position = SWITCH[..positions].iter().position(|known| known.as_bytes() == name);
            *option = position.unwrap_or_else(|| stack.invalid_option(index)) as u32;
        }
    }
    if *option <= ON { stack.push_boolean(*option == ON) } else { stack.push_text(SWITCH[*option as usize]) }
}
