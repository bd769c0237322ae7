//! The `redis` table, also called `server`.

use std::borrow::Cow;
use std::ffi::CStr;

use herdless_protocol::{Protocol, Tokens, format_double};
use smallvec::SmallVec;

use super::{Functions, add_library};
use crate::replies::{push_error, push_reply};
use crate::stack::{GLOBALS, Results, Stack, Text, Value};
use crate::{Digest, LogLevel};

const LOG_LEVELS: [LogLevel; 4] = [LogLevel::Debug, LogLevel::Verbose, LogLevel::Notice, LogLevel::Warning];
const CONSTANTS: [(&CStr, u8); 9] = [
    (c"LOG_DEBUG", 0),
    (c"LOG_VERBOSE", 1),
    (c"LOG_NOTICE", 2),
    (c"LOG_WARNING", 3),
    (c"REPL_NONE", 0),
    (c"REPL_AOF", 1),
    (c"REPL_SLAVE", 2),
    (c"REPL_REPLICA", 2),
    (c"REPL_ALL", 3),
];

const FUNCTIONS: Functions = &[
    (c"call", native!(|stack| if run_command(stack) { 1 } else { stack.raise() })),
    (c"pcall", native!(pcall)),
    (c"sha1hex", native!(sha1hex)),
    (c"error_reply", native!(error_reply)),
    (c"status_reply", native!(status_reply)),
    (c"setresp", native!(setresp)),
    (c"log", native!(log)),
    (c"acl_check_cmd", native!(acl_check_cmd)),
    (c"replicate_commands", native!(|stack| answer(stack, true))),
    (c"set_repl", native!(set_repl)),
    // Outside Redis's debugger, these two do nothing there either.
    (c"debug", native!(|_| 0)),
    (c"breakpoint", native!(|stack| answer(stack, false))),
];

pub fn install(stack: Stack, version: &str) {
    add_library(stack, c"redis", FUNCTIONS);
    for (name, number) in CONSTANTS {
        stack.push_number(number.into());
        stack.set_field(-2, name);
    }
    stack.push_text(version);
    stack.set_field(-2, c"REDIS_VERSION");
    let parts = version.split('.').flat_map(str::parse::<f64>);
    stack.push_number(parts.fold(0.0, |sum, part| sum * 256.0 + part));
    stack.set_field(-2, c"REDIS_VERSION_NUM");
    stack.set_field(GLOBALS, c"server");
}

fn refuse(stack: Stack, error: &str) -> ! {
    push_error(stack, error.as_bytes());
    stack.raise()
}

/// The arguments as a request. Numbers keep all their digits, unlike in `tostring`.
fn request(stack: Stack<'_>) -> Result<SmallVec<[&[u8]; 8]>, &'static str> {
    if stack.top() == 0 {
        return Err("ERR Please specify at least one argument for this redis lib call");
    }
    let (mut words, mut bytes) = (SmallVec::new(), 0usize);
    for index in 1..=stack.top() {
        let word = match stack.value(index) {
            Value::String(word) => word.for_good(),
            Value::Number(number) => {
                // Adding zero turns -0 into 0.
                stack.push_text(format_double(number + 0.0));
                stack.replace(index);
                stack.text_argument(index)
            }
            _ => return Err("ERR Lua redis lib command arguments must be strings or integers"),
        };
        bytes = bytes.saturating_add(word.len());
        words.push(word);
    }
    // One string can be passed many times.
    stack.runtime().check_buffer(stack, bytes);
    Ok(words)
}

/// Pushes the reply, and says whether it is other than an error.
fn run_command(stack: Stack) -> bool {
    let args = match request(stack) {
        Ok(args) => args,
        Err(error) => {
            push_error(stack, error.as_bytes());
            return false;
        }
    };
    let runtime = stack.runtime();
    let mut reply = runtime.fresh_scratch(runtime.protocol.get());
    runtime.with_host(|host| host.call(&args, &mut reply));
    runtime.check_buffer(stack, reply.len());
    let bytes = reply.contiguous().map_or_else(|| Cow::Owned(reply.to_vec()), Cow::Borrowed);
    push_reply(stack, &mut Tokens(&bytes));
    !bytes.starts_with(b"-")
}

fn pcall(stack: Stack) -> Results {
    run_command(stack);
    1
}

fn acl_check_cmd(stack: Stack) -> Results {
    let permitted = request(stack).and_then(|args| stack.runtime().with_host(|host| host.permits(&args)));
    answer(stack, permitted.unwrap_or_else(|error| refuse(stack, error)))
}

fn sha1hex(stack: Stack) -> Results {
    if stack.top() != 1 {
        refuse(stack, "ERR wrong number of arguments");
    }
    stack.push_text(Digest::of(stack.text(1).as_deref().unwrap_or_default()).0);
    1
}

/// Calls `push` with the only argument if that is a string, and else returns an error.
fn reply_from_text(stack: Stack, push: impl FnOnce(&[u8])) -> Results {
    match stack.value(1) {
        Value::String(text) if stack.top() == 1 => push(&text),
        _ => push_error(stack, b"ERR wrong number or type of arguments"),
    }
    1
}

fn error_reply(stack: Stack) -> Results {
    reply_from_text(stack, |text| push_error(stack, text.strip_prefix(b"-").unwrap_or(text)))
}

fn status_reply(stack: Stack) -> Results {
    reply_from_text(stack, |text| {
        stack.push_text(text);
        stack.wrap_in_table(c"ok");
    })
}

fn setresp(stack: Stack) -> Results {
    let protocol = match (stack.top(), stack.number(1).map(|version| version as i64)) {
        (1, Some(2)) => Protocol::Resp2,
        (1, Some(3)) => Protocol::Resp3,
        (1, _) => refuse(stack, "ERR RESP version must be 2 or 3."),
        _ => refuse(stack, "ERR redis.setresp() requires one argument."),
    };
    stack.runtime().protocol.set(protocol);
    0
}

fn log(stack: Stack) -> Results {
    if stack.top() < 2 {
        refuse(stack, "ERR redis.log() requires two arguments or more.");
    }
    let level =
        stack.number(1).unwrap_or_else(|| refuse(stack, "ERR First argument must be a number (log level)."));
    let level = usize::try_from(level as i64).ok().and_then(|level| LOG_LEVELS.get(level));
    let level = *level.unwrap_or_else(|| refuse(stack, "ERR Invalid log level."));
    let words: Vec<&[u8]> =
        (2..=stack.top()).filter_map(|index| stack.text(index)).map(Text::for_good).collect();
    stack.runtime().check_buffer(stack, words.iter().map(|word| word.len()).sum());
    stack.runtime().with_host(|host| host.log(level, &words.join(&b' ')));
    0
}

fn answer(stack: Stack, value: bool) -> Results {
    stack.push_boolean(value);
    1
}

/// Only checks its argument, since there is no replica or append-only file to keep a write from.
fn set_repl(stack: Stack) -> Results {
    if stack.top() != 1 {
        refuse(stack, "ERR redis.set_repl() requires one argument.");
    }
    if !(0..=3).contains(&(stack.number(1).unwrap_or_default() as i64)) {
        refuse(stack, "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.");
    }
    0
}
