//! Starting and stopping the real binary.

use std::process::Command;

use herdless_testkit::{Process, herdless_binary};

/// The one line with which the server refuses to start.
#[track_caller]
pub fn refusal(flags: &[&str]) -> String {
    let output = Command::new(herdless_binary()).args(flags).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && message.lines().count() == 1, "{message}");
    message.trim_end().strip_prefix("herdless: ").unwrap().into()
}

#[test]
fn signals_end_it_cleanly_but_a_hang_up_does_not() {
    for signal in ["TERM", "INT"] {
        let mut server = Process::herdless(&[]);
        server.signal("HUP");
        server.connect().check("PING", "+PONG");
        server.signal(signal);
        assert!(server.wait().success());
    }
}

#[test]
fn a_taken_port_or_a_bad_flag_gives_one_line() {
    let server = Process::herdless(&[]);
    let taken = refusal(&["--port", &server.port.to_string()]);
    assert!(
        taken.starts_with(&format!("cannot listen on 127.0.0.1:{}: Address already in use", server.port)),
        "{taken}"
    );
    assert_eq!(refusal(&["--maxmemory", "lots"]), "--maxmemory: argument must be a memory value");
    assert_eq!(refusal(&["--threads", "0"]), "--threads: argument must be between 1 and 1024 inclusive");
    assert_eq!(refusal(&["--rule", "a grace"]), "--rule: GRACE must be a whole number, 0 or more");
    assert!(refusal(&["--maxmemry", "1"]).ends_with("did you mean --maxmemory?"));
}

#[test]
fn logs_can_be_json() {
    let server = Process::herdless(&["--log-format", "json"]);
    server.connect().check("PING", "+PONG");
    let first: serde_json::Value = serde_json::from_str(server.log().lines().next().unwrap()).unwrap();
    assert_eq!(first["level"], "INFO");
}
