//! Luau's library functions whose results differ from Lua 5.1's. Each gets arguments that make it agree.

use std::sync::OnceLock;

use super::patterns::{before_zero, is_plain, respell_pattern, respell_replacement};
use crate::number::truncate;
use crate::stack::{GLOBALS, Index, Native, Stack, Value};

const PATTERN: Index = 2;
/// `%s` passes a string through C's `sprintf`, unless it is this long and has no precision.
const LONG_STRING_BYTES: usize = 100;

/// Makes a function of a table call `$correct` first.
macro_rules! correct {
    ($stack:ident, $table:expr, $name:literal, $correct:expr) => {{
        static ORIGINAL: OnceLock<Native> = OnceLock::new();
        let table = $table;
        $stack.push_field(table, $name);
        // SAFETY: these functions of Luau check their arguments, and have no upvalues and no continuation.
        ORIGINAL.get_or_init(|| unsafe { $stack.native(-1) }.expect("Luau's library is native"));
        let corrected = native!(|stack| {
            let correct: fn(Stack<'_>) = $correct;
            correct(stack);
            stack.continue_in(*ORIGINAL.wait())
        });
        $stack.push_native($name, corrected);
        $stack.set_field(table, $name);
    }};
}

pub fn install(stack: Stack) {
    let [string, math, table] = [c"string", c"math", c"table"].map(|library| {
        stack.push_field(GLOBALS, library);
        stack.top()
    });
    correct!(stack, GLOBALS, c"tostring", tostring);
    correct!(stack, string, c"byte", slice);
    correct!(stack, string, c"sub", slice);
    correct!(stack, string, c"find", find);
    correct!(stack, string, c"format", format);
    correct!(stack, string, c"gfind", pattern);
    correct!(stack, string, c"gmatch", pattern);
    correct!(stack, string, c"gsub", gsub);
    correct!(stack, string, c"match", |stack| {
        start_of_search(stack);
        pattern(stack);
    });
    correct!(stack, math, c"log", |stack| stack.set_top(stack.top().min(1)));
    correct!(stack, table, c"insert", insert);
}

/// Replaces an argument that is a string with what `change` makes of it, if anything.
fn change_text(stack: Stack, index: Index, change: impl FnOnce(&[u8]) -> Option<Vec<u8>>) {
    let changed = if let Value::String(text) = stack.value(index) { change(&text) } else { None };
    if let Some(changed) = changed {
        stack.push_text(changed);
        stack.replace(index);
    }
}

/// Luau's positions have 32 bits, and Lua's 64.
fn clamp_position(stack: Stack, index: Index, last: i64) {
    if let Some(position) = stack.number(index).map(truncate)
        && !(-i64::from(i32::MAX)..=last).contains(&position)
    {
        stack.push_number(position.clamp(-i64::from(i32::MAX), last) as f64);
        stack.replace(index);
    }
}

fn tostring(stack: Stack) {
    if stack.value(1) == Value::Null {
        stack.push_text("userdata: (nil)");
        stack.replace(1);
    }
}

fn slice(stack: Stack) {
    (2..=3).for_each(|index| clamp_position(stack, index, (i32::MAX - 1).into()));
}

/// A search from past the end starts at the end.
fn start_of_search(stack: Stack) {
    let length = stack.text(1).map_or(0, |subject| subject.len());
    clamp_position(stack, 3, length as i64 + 1);
}

fn pattern(stack: Stack) {
    change_text(stack, PATTERN, respell_pattern);
}

fn find(stack: Stack) {
    start_of_search(stack);
    if stack.is_true(4) {
        return;
    }
    if stack.text(PATTERN).is_some_and(|pattern| pattern.contains(&0) && is_plain(&pattern)) {
        stack.set_top(3);
        stack.push_boolean(true);
    } else {
        pattern(stack);
    }
}

fn gsub(stack: Stack) {
    pattern(stack);
    change_text(stack, 3, respell_replacement);
}

/// A zero byte ends what `%s` prints.
fn format(stack: Stack) {
    let has_zero = |index| matches!(stack.value(index), Value::String(text) if text.contains(&0));
    if !(2..=stack.top()).any(has_zero) {
        return;
    }
    let template = stack.text(1).map(|text| text.to_vec()).unwrap_or_default();
    let (mut rest, mut index) = (&template[..], 1);
    while let Some(percent) = rest.iter().position(|byte| *byte == b'%') {
        let mut item = rest[percent + 1..].split_inclusive(|byte| !b"-+ #.0123456789".contains(byte));
        let item = item.next().unwrap_or_default();
        rest = &rest[percent + 1 + item.len()..];
        index += Index::from(item != b"%");
        if item.ends_with(b"s") {
            change_text(stack, index, |text| {
                (text.len() < LONG_STRING_BYTES || item.contains(&b'.')).then(|| before_zero(text).to_vec())
            });
        }
    }
}

/// Lua moves the later values up from a position before the first, too.
fn insert(stack: Stack) {
    if stack.top() == 3
        && let Some(position @ ..=0) = stack.number(2).map(|position| position as i32)
        && stack.value(1) == Value::Table
    {
        for from in (position..=stack.length(1)).rev() {
            stack.runtime().step(stack);
            stack.push_item(1, from);
            stack.set_item(1, from + 1);
        }
    }
}
