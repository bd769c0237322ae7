//! The global functions that Luau lacks, or has otherwise than Redis.

use std::ffi::CString;

use super::{Functions, add_functions};
use crate::dialect::Origin;
use crate::script::Bytecode;
use crate::stack::{GLOBALS, Results, Stack, Value};

/// How much of its source names a chunk that was given no name.
const CHUNK_NAME_BYTES: usize = 60;

const FUNCTIONS: Functions = &[
    (c"pcall", native!(pcall)),
    (c"xpcall", native!(xpcall)),
    (c"loadstring", native!(loadstring)),
    (c"load", native!(load)),
    (c"collectgarbage", native!(collectgarbage)),
];

pub fn install(stack: Stack) {
    add_functions(stack, GLOBALS, FUNCTIONS);
    stack.push_text("Lua 5.1");
    stack.set_field(GLOBALS, c"_VERSION");
}

/// Gives the text of an error table, such as `redis.call` raises, in place of the table.
fn pcall(stack: Stack) -> Results {
    if stack.top() == 0 {
        stack.bad_argument(1, "value expected");
    }
    let succeeded = stack.protected_call(stack.top() - 1, None, None);
    stack.reserve(2);
    if !succeeded && stack.value(1) == Value::Table {
        let has_text = matches!(stack.push_field(1, c"err"), Value::String(_) | Value::Number(_));
        if has_text { stack.replace(1) } else { stack.pop(1) }
    }
    stack.push_boolean(succeeded);
    stack.insert(1);
    stack.top()
}

/// Passes the function no arguments, where Luau passes those after the handler.
fn xpcall(stack: Stack) -> Results {
    if stack.top() < 2 {
        stack.bad_argument(2, "value expected");
    }
    stack.set_top(2);
    stack.insert(1);
    let succeeded = stack.protected_call(0, None, Some(1));
    stack.push_boolean(succeeded);
    stack.replace(1);
    stack.top()
}

fn loadstring(stack: Stack) -> Results {
    let source = stack.text_argument(1);
    push_chunk(stack, source, stack.text(2).as_deref().unwrap_or(source))
}

/// Like `loadstring`, with the source in pieces from a function.
fn load(stack: Stack) -> Results {
    if stack.type_name(1) != "function" {
        stack.wrong_type(1, "function");
    }
    stack.set_top(2);
    let mut source = Vec::new();
    loop {
        stack.runtime().step(stack);
        stack.push_copy(1);
        stack.call(0);
        match stack.text(-1).as_deref() {
            None | Some([]) => break,
            Some(piece) => source.extend(piece),
        }
        stack.runtime().check_buffer(stack, source.len());
        stack.pop(1);
    }
    push_chunk(stack, &source, stack.text(2).as_deref().unwrap_or(b"=(load)"))
}

/// Pushes a function, or nil and a message.
fn push_chunk(stack: Stack, source: &[u8], name: &[u8]) -> Results {
    let name: Vec<u8> = name.iter().copied().take_while(|byte| *byte != 0).take(CHUNK_NAME_BYTES).collect();
    let bytecode = Bytecode::compile(source, Origin::Loaded);
    if stack.push_bytecode(&CString::new(name).unwrap_or_default(), &bytecode) {
        return 1;
    }
    stack.push_nil();
    stack.insert(-2);
    2
}

/// The collector cannot be stopped or tuned, since that would outlast the script.
fn collectgarbage(stack: Stack) -> Results {
    match stack.text(1).as_deref().unwrap_or(b"collect") {
        b"count" => stack.push_number(stack.runtime().used_bytes() as f64 / 1024.0),
        b"collect" => {
            stack.collect_garbage();
            stack.push_number(0.0);
        }
        b"step" => {
            stack.collect_garbage();
            stack.push_boolean(true);
        }
        b"stop" | b"restart" | b"setpause" | b"setstepmul" => stack.push_number(0.0),
        _ => stack.invalid_option(1),
    }
    1
}
