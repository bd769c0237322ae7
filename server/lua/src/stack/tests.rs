//! Each misuse that would be undefined behaviour in C is a panic.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{GLOBALS, Stack};
use crate::Sandbox;

/// Runs `act` on a stack whose top two values are a table and a string.
fn panics(act: fn(Stack<'_>)) -> bool {
    let sandbox = Sandbox::new("7.4.0");
    let stack = sandbox.stack();
    stack.push_table(0, 0);
    stack.push_text("a string that nothing else refers to");
    catch_unwind(AssertUnwindSafe(|| act(stack))).is_err()
}

#[test]
fn a_borrowed_string_cannot_be_taken_away() {
    macro_rules! while_borrowed {
        ($stack:ident: $($act:expr),+) => {$(
            assert!(panics(|$stack| { let _text = $stack.text(-1); $act; }), stringify!($act));
            assert!(!panics(|$stack| { drop($stack.text(-1)); $act; }), stringify!($act));
        )+};
    }
    while_borrowed!(stack:
        stack.pop(1),
        stack.set_top(0),
        stack.keep(),
        stack.insert(1),
        stack.set_item(-2, 1),
        stack.set_field(-2, c"name"),
        stack.protected_call(1, None, None),
        stack.continue_in(native!(|_| 0)),
        (stack.push_nil(), stack.replace(-2)),
        (stack.push_nil(), stack.set_pair(-3))
    );
}

#[test]
fn slots_and_tables_must_exist() {
    let misuses: [fn(Stack<'_>); 9] = [
        |stack| stack.pop(100),
        |stack| stack.push_copy(-100),
        |stack| stack.insert(100),
        |stack| stack.replace(GLOBALS),
        |stack| stack.call(100),
        |stack| stack.push_item(-1, 1),
        |stack| stack.set_metatable(-2),
        |stack| stack.for_each_pair(1, |_, _| {}),
        |stack| _ = stack.continue_in(native!(|_| 100)),
    ];
    for (number, misuse) in misuses.into_iter().enumerate() {
        assert!(panics(misuse), "misuse {number}");
    }
}
