//! From what a script raised to its error reply.

use crate::replies::ALREADY_COUNTED;
use crate::runtime::{KILLED, NO_MEMORY};
use crate::stack::{Index, Results, Stack, Value};

const OUT_OF_MEMORY: &str = "ERR Script used more memory than script-max-memory allows";

/// A script's error reply.
#[derive(Debug)]
pub struct Failure {
    /// Starts with its code.
    pub text: Vec<u8>,
    /// Whether it is the error of a command, which the host has seen already.
    pub from_command: bool,
    /// The chunk's name and the line where it was raised.
    pub(crate) place: Option<(Vec<u8>, i32)>,
}

impl Failure {
    pub(crate) fn new(text: impl Into<Vec<u8>>) -> Failure {
        Failure { text: text.into(), from_command: false, place: None }
    }

    /// The error that a table stands for, if it has the field `err`.
    pub(crate) fn in_table(stack: Stack, table: Index) -> Option<Failure> {
        let top = stack.top();
        let failure = match stack.push_field(table, c"err") {
            Value::String(text) => {
                let from_command = stack.push_field(table, ALREADY_COUNTED) == Value::Boolean(true);
                Some(Failure { from_command, ..Failure::new(&*text) })
            }
            _ => None,
        };
        stack.set_top(top);
        failure
    }

    /// The error that a raised value stands for.
    pub(crate) fn raised(stack: Stack, index: Index) -> Failure {
        let with_code = |message: &[u8]| Failure::new([b"ERR ", message].concat());
        match stack.value(index) {
            _ if stack.runtime().is_killed() => Failure::new(KILLED),
            Value::Table => Failure::in_table(stack, index).unwrap_or_else(|| with_code(b"unknown error")),
            Value::String(message) if *message == *NO_MEMORY.as_bytes() => Failure::new(OUT_OF_MEMORY),
            Value::String(message) => with_code(&respell(&message)),
            Value::Number(number) => with_code(crate::number::to_text(number).as_bytes()),
            Value::Boolean(value) => with_code(value.to_string().as_bytes()),
            Value::Nil | Value::Null | Value::Other => with_code(stack.type_name(index).as_bytes()),
        }
    }

    /// Adds the script's digest and the place to the text.
    pub(crate) fn located(mut self, digest: &[u8]) -> Failure {
        if let Some((source, line)) = self.place.take() {
            self.text
                .extend([b" script: ", digest, b", on ", &source, format!(":{line}.").as_bytes()].concat());
        }
        self
    }
}

/// Gives one of Luau's messages the capital that clients know it by.
fn respell(message: &[u8]) -> Vec<u8> {
    match message.strip_suffix(b"attempt to modify a readonly table") {
        Some(place) => [place, b"Attempt to modify a readonly table"].concat(),
        None => message.to_vec(),
    }
}

/// The error handler of a whole script. It runs while the stack still shows where the error came from.
pub fn record(stack: Stack) -> Results {
    let place = (1..=3).find_map(|level| stack.place(level));
    stack.runtime().failure.set(Some(Failure { place, ..Failure::raised(stack, 1) }));
    0
}
