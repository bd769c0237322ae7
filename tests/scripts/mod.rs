//! Scripts, through real sockets.

mod busy;
mod commands;
mod conformance;
mod limits;
mod parallel;

use herdless_testkit::Client;

/// The short form of the reply to a script without keys.
#[track_caller]
fn eval(client: &mut Client, script: &str) -> String {
    client.call(&["EVAL", script, "0"]).to_string()
}

#[track_caller]
fn assert_fails(client: &mut Client, script: &str, words: &str) {
    let reply = eval(client, script);
    assert!(reply.starts_with('-') && reply.contains(words), "{script:.200} gave {reply:.200}");
}
