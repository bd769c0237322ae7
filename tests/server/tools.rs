//! Redis's own tools, against the real binary.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use herdless_testkit::{Process, encode, peer};

/// What a tool prints when it is pointed at `server`.
#[track_caller]
pub fn run(tool: &Path, port: u16, args: &[&str], input: &[u8]) -> String {
    let mut command = Command::new(tool);
    command
        .args(["-p", &port.to_string()])
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{printed}");
    printed
}

#[needs("redis-cli")]
#[test]
fn redis_cli_works_in_its_modes() {
    let cli = peer("redis-cli");
    let server = Process::herdless(&[]);
    let cli = |args: &[&str], input: &[u8]| run(&cli, server.port, args, input);
    let load: Vec<u8> =
        (0..500).flat_map(|index| encode(&["SET", &format!("k{index}"), &"v".repeat(index)])).collect();
    assert!(cli(&["--pipe"], &load).contains("errors: 0, replies: 500"));
    assert_eq!(cli(&["--scan"], b"").lines().count(), 500);
    assert!(cli(&["--bigkeys"], b"").contains("Biggest string found \"k499\" has 499 bytes"));
    assert!(cli(&["--memkeys"], b"").contains("500 strings with"));
    assert!(cli(&["-3", "--no-raw", "XINSPECT", "k1"], b"").contains("# \"state\" => \"fresh\""));
    let hint = cli(&["--test_hint", "xget k "], b"");
    assert_eq!(
        hint.trim(),
        "[POLICY XFETCH|LINEAR|RATE|NONE] [BETA beta] [AFTER fraction] [FOR ms] [BOUND] [WITHTAGS]"
    );
    assert_eq!(
        cli(&["--test_hint", "lease "], b"").trim(),
        "key [WAIT ms] [STALE] [FOR ms] [BOUND] [WITHTAGS]"
    );
}

#[needs("redis-benchmark")]
#[test]
fn redis_benchmark_runs_without_errors_or_waits() {
    let benchmark = peer("redis-benchmark");
    let server = Process::herdless(&[]);
    let printed = run(
        &benchmark,
        server.port,
        &["-q", "-n", "500", "-P", "4", "-t", "ping,set,get,incr,mset,lpush,rpop,sadd,hset,zadd"],
        b"",
    );
    assert!(printed.contains("MSET"), "{printed}");
    run(&benchmark, server.port, &["-q", "-n", "3000", "-r", "300", "-t", "get,set,get"], b"");
    assert_eq!(["total_error_replies", "waits"].map(|field| server.connect().info(field)), ["0", "0"]);
}
