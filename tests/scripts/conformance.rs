//! The scripts in `cases/` give the same replies in herdless and in Redis.
//!
//! A case is a script on one line, its reply indented on the next, and then its reply in RESP3 if that differs.
//! ` @1` stands for the digest and the line with which an error ends.

use herdless_testkit::{Client, Process};

const CASES: [&str; 4] = [
    include_str!("cases/replies.txt"),
    include_str!("cases/language.txt"),
    include_str!("cases/dialect.txt"),
    include_str!("cases/libraries.txt"),
];

fn check_cases(mut client: Client) {
    let mut lines = CASES.iter().flat_map(|file| file.lines()).peekable();
    while let Some(script) = lines.next() {
        let resp2 = lines.next().expect("a reply");
        let resp3 = lines.next_if(|line| line.starts_with(' ')).unwrap_or(resp2);
        let digest = client.call(&["SCRIPT", "LOAD", script]).text();
        for (protocol, expected) in [("2", resp2), ("3", resp3)] {
            client.prepare(&format!("HELLO {protocol}"));
            client.check("FLUSHALL", "+OK");
            let reply = client.call(&["EVAL", script, "1", "key", "arg"]).to_string();
            let reply = reply.replace(&format!(" script: {digest}, on @user_script:1."), " @1");
            // Only herdless names a missing command.
            let reply = reply
                .replace(": 'nosuch'", "")
                .replace(": \\'nosuch\\'", "")
                .replace(": 'config nosuch'", "");
            assert_eq!(reply, &expected[4..], "RESP{protocol}: {script}");
        }
    }
}

#[test]
fn herdless_gives_the_recorded_replies() {
    // The real binary, since how numbers are printed depends on how it was linked.
    let herdless = Process::herdless(&[]);
    check_cases(herdless.connect());
}

#[needs("redis-server")]
#[test]
fn redis_gives_the_recorded_replies() {
    let redis = Process::redis("redis-server", &[]);
    check_cases(redis.connect());
}
