//! `string.gsub`, with Lua 5.1's leniency: in a replacement, `%-` is `-`, where Luau raises an error.

use std::sync::OnceLock;

use crate::stack::{GLOBALS, Native, Results, Stack, Value};

const REPLACEMENT: i32 = 3;

static STRICT_GSUB: OnceLock<Native> = OnceLock::new();

pub fn install(stack: Stack) {
    stack.push_field(GLOBALS, c"string");
    stack.push_field(-1, c"gsub");
    STRICT_GSUB.get_or_init(|| stack.native(-1).expect("gsub is native"));
    stack.push_native(c"gsub", native!(gsub));
    stack.set_field(-3, c"gsub");
}

fn gsub(stack: Stack) -> Results {
    if let Value::String(replacement) = stack.value(REPLACEMENT)
        && replacement.contains(&b'%')
    {
        let (mut strict, mut escaped) = (Vec::with_capacity(replacement.len()), false);
        for &byte in replacement {
            if escaped && byte != b'%' && !byte.is_ascii_digit() {
                strict.pop();
            }
            strict.push(byte);
            escaped = !escaped && byte == b'%';
        }
        stack.push_text(strict);
        stack.replace(REPLACEMENT);
    }
    stack.continue_in(*STRICT_GSUB.wait())
}
