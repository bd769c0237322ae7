//! `cjson.encode`.

use super::{ARRAY_MARK, JsonOptions, MAX_DEPTH, OFF, ON, start};
use crate::number::with_digits;
use crate::stack::{Index, Results, Stack, Value};

pub fn encode(stack: Stack) -> Results {
    let mut encoder = Encoder { stack, options: start(stack), json: Vec::new() };
    encoder.value(1, 1);
    stack.push_text(encoder.json);
    1
}

struct Encoder<'f> {
    stack: Stack<'f>,
    options: JsonOptions,
    json: Vec<u8>,
}

impl Encoder<'_> {
    fn refuse(&self, index: Index, reason: &str) -> ! {
        self.stack.fail(format!("Cannot serialise {}: {reason}", self.stack.type_name(index)))
    }

    fn value(&mut self, index: Index, depth: u32) {
        let stack = self.stack;
        match stack.value(index) {
            Value::Nil | Value::Null => self.json.extend(b"null"),
            Value::Boolean(value) => self.json.extend(if value { "true" } else { "false" }.bytes()),
            Value::Number(number) => self.number(index, number),
            Value::String(text) => self.string(&text),
            Value::Table => self.table(index, depth),
            Value::Other => self.refuse(index, "type not supported"),
        }
        stack.runtime().check_buffer(stack, self.json.len());
    }

    fn number(&mut self, index: Index, number: f64) {
        match self.options.encode_invalid_numbers {
            OFF if !number.is_finite() => self.refuse(index, "must not be NaN or Inf"),
            ON if number.is_nan() => self.json.extend(b"nan"),
            mode if mode > ON && !number.is_finite() => self.json.extend(b"null"),
            _ => self.json.extend(with_digits(number, self.options.digits as usize).bytes()),
        }
    }

    fn string(&mut self, text: &[u8]) {
        self.json.push(b'"');
        for &byte in text {
            match byte {
                b'"' | b'\\' | b'/' => self.json.extend([b'\\', byte]),
                8..=10 | 12 | 13 => self.json.extend([b'\\', b"btn.fr"[usize::from(byte - 8)]]),
                ..b' ' | 0x7f => {
                    let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
                    self.json.extend([b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte & 15)]);
                    self.stack.runtime().check_buffer(self.stack, self.json.len());
                }
                _ => self.json.push(byte),
            }
        }
        self.json.push(b'"');
    }

    fn table(&mut self, table: Index, depth: u32) {
        let stack = self.stack;
        if depth > self.options.encode_depth.min(MAX_DEPTH) {
            stack.fail(format!("Cannot serialise, excessive nesting ({depth})"));
        }
        stack.reserve(4);
        let length = self.array_length(table);
        let [open, close] = *if length.is_some() { b"[]" } else { b"{}" };
        self.json.push(open);
        match length {
            Some(length) => stack.for_each_item(table, length, |item| self.member(None, item, depth)),
            None => stack.for_each_pair(table, |key, value| self.member(Some(key), value, depth)),
        }
        self.json.pop_if(|last| *last == b',');
        self.json.push(close);
    }

    fn member(&mut self, key: Option<Index>, value: Index, depth: u32) {
        if let Some(key) = key {
            let stack = self.stack;
            match stack.value(key) {
                Value::String(name) => self.string(&name),
                Value::Number(number) => {
                    self.json.push(b'"');
                    self.number(key, number);
                    self.json.push(b'"');
                }
                _ => self.refuse(key, "table key must be a number or string"),
            }
            self.json.push(b':');
        }
        self.value(value, depth + 1);
        self.json.push(b',');
    }

    /// `None` for a table that is an object, as an empty one is.
    fn array_length(&self, table: Index) -> Option<i32> {
        let (stack, options) = (self.stack, self.options);
        if stack.push_metatable(table) {
            let is_marked = !matches!(stack.push_field(-1, ARRAY_MARK), Value::Nil | Value::Boolean(false));
            stack.pop(2);
            if is_marked {
                return Some(stack.length(table));
            }
        }
        let shape = stack.shape(table);
        let last = shape.last_position.filter(|last| *last > 0)?;
        let is_sparse = options.sparse_ratio > 0
            && last as u64
                > (shape.pairs as u64 * u64::from(options.sparse_ratio)).max(options.sparse_safe.into());
        if is_sparse && options.sparse_as_object == OFF {
            self.refuse(table, "excessively sparse array");
        }
        (!is_sparse).then_some(last)
    }
}
