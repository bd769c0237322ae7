//! Redis's conversions between replies and Lua values.

use std::ffi::CStr;

use herdless_protocol::{Output, Protocol, Token, Tokens};

use crate::Failure;
use crate::number::truncate;
use crate::stack::{Index, Stack, Value};

/// The field that marks the error of a command.
pub const ALREADY_COUNTED: &CStr = c"ignore_error_stats_update";
const MAX_DEPTH: usize = 1000;
const SLOTS_PER_LEVEL: u16 = 6;

/// Pushes `{err = text}`. A text of one word gets the code `ERR`.
pub fn push_error(stack: Stack, text: &[u8]) {
    let (code, mut message) = match text.iter().position(|byte| *byte == b' ') {
        Some(space) => (&text[..space], &text[space + 1..]),
        None => (&b"ERR"[..], text),
    };
    while let [b'\r' | b'\n', rest @ ..] | [rest @ .., b'\r' | b'\n'] = message {
        message = rest;
    }
    stack.push_text([code, b" ", message].concat());
    stack.wrap_in_table(c"err");
}

/// Pushes the next reply of a command as one value.
pub fn push_reply(stack: Stack, tokens: &mut Tokens<'_>) {
    match tokens.next().unwrap_or(Token::Null) {
        Token::Bulk(bytes) => stack.push_text(bytes),
        Token::Int(number) => stack.push_number(number as f64),
        Token::Nil => stack.push_boolean(false),
        Token::Null => stack.push_nil(),
        Token::Boolean(value) => stack.push_boolean(value),
        Token::Status(text) => {
            stack.push_text(text);
            stack.wrap_in_table(c"ok");
        }
        Token::Error(text) => {
            push_error(stack, text);
            stack.push_boolean(true);
            stack.set_field(-2, ALREADY_COUNTED);
        }
        Token::Double(text) => {
            stack.push_number(
                str::from_utf8(text).ok().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN),
            );
            stack.wrap_in_table(c"double");
        }
        Token::BigNumber(digits) => {
            stack.push_text(digits);
            stack.wrap_in_table(c"big_number");
        }
        Token::Verbatim { format, text } => {
            stack.push_text(text);
            stack.wrap_in_table(c"string");
            stack.push_text(format);
            stack.set_field(-2, c"format");
            stack.wrap_in_table(c"verbatim_string");
        }
        Token::Array(length) => {
            stack.reserve(SLOTS_PER_LEVEL);
            stack.push_table(length, 0);
            for position in (1..).take(length) {
                push_reply(stack, tokens);
                stack.set_item(-2, position);
            }
        }
        token @ (Token::Set(length) | Token::Map(length)) => {
            let is_map = matches!(token, Token::Map(_));
            stack.reserve(SLOTS_PER_LEVEL);
            stack.push_table(0, length);
            for _ in 0..length {
                push_reply(stack, tokens);
                if is_map {
                    push_reply(stack, tokens)
                } else {
                    stack.push_boolean(true)
                }
                stack.set_pair(-3);
            }
            stack.wrap_in_table(if is_map { c"map" } else { c"set" });
        }
    }
}

/// Turns the top value into the script's reply, or into its failure.
pub fn write_result(stack: Stack, protocol: Protocol) {
    let (runtime, result) = (stack.runtime(), stack.top());
    if stack.value(result) == Value::Table
        && let Some(failure) = Failure::in_table(stack, result)
    {
        return runtime.failure.set(Some(failure));
    }
    Writer { stack, out: &mut runtime.fresh_scratch(protocol) }.value(result, 0);
}

struct Writer<'a> {
    stack: Stack<'a>,
    out: &'a mut Output,
}

impl Writer<'_> {
    fn value(&mut self, index: Index, depth: usize) {
        let stack = self.stack;
        match stack.value(index) {
            Value::String(bytes) => self.out.bulk(&*bytes),
            Value::Number(number) => self.out.int(truncate(number)),
            Value::Boolean(value) if stack.runtime().protocol.get() == Protocol::Resp3 => {
                self.out.boolean(value);
            }
            Value::Boolean(true) => self.out.int(1),
            Value::Table if depth == MAX_DEPTH => {
                stack.push_text("reached lua stack limit");
                stack.raise();
            }
            Value::Table => {
                let top = stack.top();
                stack.reserve(2 * SLOTS_PER_LEVEL);
                self.table(index, depth + 1);
                stack.set_top(top);
            }
            Value::Boolean(false) | Value::Nil | Value::Null | Value::Other => self.out.nil(),
        }
        stack.runtime().check_buffer(stack, self.out.len());
    }

    /// Leaves the fields that it looked at on the stack.
    fn table(&mut self, table: Index, depth: usize) {
        let stack = self.stack;
        if let Value::String(text) = stack.push_field(table, c"err") {
            self.out.error(&*text);
        } else if let Value::String(text) = stack.push_field(table, c"ok") {
            self.out.status(&*text);
        } else if let Value::Number(number) = stack.push_field(table, c"double") {
            self.out.double(number);
        } else if let Value::String(digits) = stack.push_field(table, c"big_number") {
            let on_one_line = digits.iter().map(|byte| if b"\r\n".contains(byte) { b' ' } else { *byte });
            self.out.big_number(&on_one_line.collect::<Vec<u8>>());
        } else if stack.push_field(table, c"verbatim_string") == Value::Table
            && let Value::String(format) = stack.push_field(-1, c"format")
            && let Value::String(text) = stack.push_field(-2, c"string")
        {
            self.out.verbatim(&std::array::from_fn(|at| format.get(at).copied().unwrap_or(b' ')), &text[..]);
        } else if stack.push_field(table, c"map") == Value::Table {
            self.pairs(stack.top(), true, depth);
        } else if stack.push_field(table, c"set") == Value::Table {
            self.pairs(stack.top(), false, depth);
        } else {
            let is_there = |position: &i32| {
                stack.push_item(table, *position);
                let is_there = stack.value(-1) != Value::Nil;
                stack.pop(1);
                is_there
            };
            let length = (1..).take_while(is_there).count();
            self.out.array(length);
            stack.for_each_item(table, length as i32, |item| self.value(item, depth));
        }
    }

    /// A map, or the set of a table's keys.
    fn pairs(&mut self, table: Index, is_map: bool, depth: usize) {
        let stack = self.stack;
        let mut left = stack.shape(table).pairs;
        if is_map {
            self.out.map(left)
        } else {
            self.out.set(left)
        }
        stack.for_each_pair(table, |key, value| {
            self.value(key, depth);
            if is_map {
                self.value(value, depth);
            }
            left = left.wrapping_sub(1);
        });
        if left != 0 {
            stack.push_text("a weak table lost entries while it was being returned");
            stack.raise();
        }
    }
}
