//! The globals that scripts see.

mod base;
mod bit;
mod corrections;
mod helpers;
mod json;
mod msgpack;
mod patterns;
mod random;
mod redis;
mod structs;

use std::ffi::CStr;

pub use json::JsonOptions;

use crate::stack::{GLOBALS, Index, Native, Results, Stack, Value};

type Functions = &'static [(&'static CStr, Native)];

/// What Luau shares with Redis's Lua. All else is removed, whatever a later Luau adds.
const KEPT_GLOBALS: &str = "_G assert coroutine error gcinfo getmetatable ipairs math next os pairs rawequal \
    rawget rawset select setmetatable string table tonumber tostring type unpack";
const KEPT_MEMBERS: [(&CStr, &str); 5] = [
    (c"coroutine", "create resume running status wrap yield"),
    (
        c"math",
        "abs acos asin atan atan2 ceil cos cosh deg exp floor fmod frexp huge ldexp log log10 max min modf pi pow \
        rad sin sinh sqrt tan tanh",
    ),
    (c"os", "clock"),
    (c"string", "byte char find format gmatch gsub len lower match rep reverse sub upper"),
    (c"table", "concat foreach foreachi getn insert maxn remove sort"),
];
/// A library, the older name of one of its functions, and the newer.
const OLD_NAMES: [(&CStr, &CStr, &CStr); 2] = [(c"math", c"mod", c"fmod"), (c"string", c"gfind", c"gmatch")];

/// Fills the globals, and makes them and all that they lead to read-only.
pub fn install(stack: Stack, redis_version: &str) {
    stack.open_libraries();
    stack.set_top(0);
    keep_only(stack, GLOBALS, KEPT_GLOBALS);
    for (library, members) in KEPT_MEMBERS {
        stack.push_field(GLOBALS, library);
        keep_only(stack, stack.top(), members);
    }
    for (library, old, new) in OLD_NAMES {
        stack.push_field(GLOBALS, library);
        stack.push_field(-1, new);
        stack.set_field(-2, old);
    }
    stack.set_top(0);
    base::install(stack);
    add_library(stack, c"bit", bit::FUNCTIONS);
    corrections::install(stack);
    json::install(stack);
    msgpack::install(stack);
    stack.push_field(GLOBALS, c"math");
    add_functions(stack, stack.top(), random::FUNCTIONS);
    add_library(stack, c"struct", structs::FUNCTIONS);
    redis::install(stack, redis_version);
    stack.set_top(0);

    stack.push_native(c"__index", native!(missing_global));
    stack.wrap_in_table(c"__index");
    stack.set_metatable(GLOBALS);
    stack.push_text("");
    stack.push_metatable(-1);
    stack.set_read_only(-1, true);
    stack.for_each_pair(GLOBALS, |_, value| {
        if stack.value(value) == Value::Table {
            stack.set_read_only(value, true);
        }
    });
    stack.promise_constant_globals();
    stack.set_top(0);
}

fn keep_only(stack: Stack, table: Index, names: &str) {
    stack.for_each_pair(table, |key, _| {
        if !names.split(' ').any(|name| stack.text(key).as_deref() == Some(name.as_bytes())) {
            stack.push_copy(key);
            stack.push_nil();
            stack.set_pair(table);
        }
    });
}

fn add_functions(stack: Stack, table: Index, functions: Functions) {
    for (name, function) in functions {
        stack.push_native(name, *function);
        stack.set_field(table, name);
    }
}

/// Makes a global table of functions, and leaves it on the stack.
fn add_library(stack: Stack, name: &CStr, functions: Functions) {
    stack.push_table(0, functions.len());
    add_functions(stack, stack.top(), functions);
    stack.push_copy(-1);
    stack.set_field(GLOBALS, name);
}

/// Sets fields of the table on top.
fn add_texts(stack: Stack, texts: &[(&CStr, &str)]) {
    for (name, text) in texts {
        stack.push_text(text);
        stack.set_field(-2, name);
    }
}

fn missing_global(stack: Stack) -> Results {
    let name = stack.text_argument(2);
    if helpers::push(stack, name) {
        return 1;
    }
    stack.fail([b"Script attempted to access nonexistent global variable '", name, b"'"].concat())
}
