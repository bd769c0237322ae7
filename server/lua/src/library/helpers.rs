//! What [translated](crate::dialect) source calls. None is in the table of globals, so `pairs(_G)` shows none.

use crate::dialect::{ARG, KEY, LENGTH};
use crate::stack::{Results, Stack, Value};

/// Pushes the helper of this name, if there is one.
pub fn push(stack: Stack, name: &[u8]) -> bool {
    match str::from_utf8(name) {
        Ok(ARG) => stack.push_native(c"arg", native!(arg)),
        Ok(KEY) => stack.push_native(c"key", native!(key)),
        Ok(LENGTH) => {
            stack.push_table(0, 0);
            stack.push_native(c"#", native!(length));
            stack.wrap_in_table(c"__pow");
            stack.set_metatable(-2);
            stack.set_read_only(-1, true);
        }
        _ => return false,
    }
    true
}

/// The arguments, and their count as `n`.
fn arg(stack: Stack) -> Results {
    let count = stack.top();
    stack.push_table(count as usize, 1);
    stack.insert(1);
    (1..=count).rev().for_each(|position| stack.set_item(1, position));
    stack.push_number(count.into());
    stack.set_field(1, c"n");
    1
}

/// Takes two positions and a key. Gives the key, or a scrap key if it is one of those positions or between them.
fn key(stack: Stack) -> Results {
    stack.set_top(3);
    let positions = stack.number_argument(1)..=stack.number_argument(2);
    if matches!(stack.value(3), Value::Number(key) if key.fract() == 0.0 && positions.contains(&key)) {
        stack.push_text(KEY);
    }
    1
}

/// `#` of the second argument, without `__len`.
fn length(stack: Stack) -> Results {
    let length = match stack.value(2) {
        Value::String(text) => text.len() as f64,
        Value::Table => stack.length(2).into(),
        _ => stack.fail(format!("attempt to get length of a {} value", stack.type_name(2))),
    };
    stack.push_number(length);
    1
}
