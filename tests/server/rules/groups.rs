//! Pipelines, transactions and hashes under `PROTECT`.

use super::{counts, lease_ms, start};
use crate::harness::{pipeline, read_pipeline, send_pipeline, transcript};

pub const FILL_STRING: &str = "SET k v; PEXPIRE k 10000";
pub const FILL_HASH: &str = "HSET k a 1; HSET k b 2; PEXPIRE k 10000";

/// Each way to read, with its fill, and its replies to a miss and to a hit. `TTL` stands for what that command says.
pub const READS: [[&str; 4]; 9] = [
    ["GET k", FILL_STRING, "nil", "'v'"],
    ["GET k; TTL k", FILL_STRING, "nil; -2", "'v'; TTL"],
    ["EXISTS k; TTL k; GET k", FILL_STRING, "0; -2; nil", "1; TTL; 'v'"],
    [
        "MULTI; TTL k; GET k; EXEC",
        FILL_STRING,
        "+OK; +QUEUED; +QUEUED; [-2 nil]",
        "+OK; +QUEUED; +QUEUED; [TTL 'v']",
    ],
    ["HGETALL k", FILL_HASH, "[]", "['a' '1' 'b' '2']"],
    ["HGET k b", FILL_HASH, "nil", "'2'"],
    ["HMGET k a b", FILL_HASH, "[nil nil]", "['1' '2']"],
    ["HGET k a; HGET k b; TTL k", FILL_HASH, "nil; nil; -2", "'1'; '2'; TTL"],
    [
        "MULTI; HGETALL k; TTL k; EXEC",
        FILL_HASH,
        "+OK; +QUEUED; +QUEUED; [[] -2]",
        "+OK; +QUEUED; +QUEUED; [['a' '1' 'b' '2'] TTL]",
    ],
];

#[test]
fn each_waits_before_it_runs_and_sees_all_of_the_fill() {
    for [read, fill, miss, hit] in READS {
        let (server, mut c) = start("protect 1000");
        assert_eq!(pipeline(&mut c, read), miss);
        let mut crowd = [(); 4].map(|()| server.blocked_in(read));
        pipeline(&mut c, fill);
        crowd.iter_mut().for_each(|reader| assert_eq!(read_pipeline(reader, read), hit.replace("TTL", "10")));
        assert_eq!(counts(&mut c, ["protected-loads", "protected-waits"]), [1, 4], "{read}");
    }
}

#[test]
fn waiters_go_on_after_a_fill_of_many_commands() {
    let (server, mut c) = start("protect 1000");
    c.check("HGETALL k", "[]");
    let mut crowd = [(); 4].map(|()| server.blocked_in("HGETALL k"));
    pipeline(&mut c, &(0..500).map(|field| format!("HSET k {field} v")).collect::<Vec<_>>().join("; "));
    crowd.iter_mut().for_each(|reader| assert_eq!(reader.read().items().len(), 1000));
}

#[test]
fn each_gets_a_miss_when_its_time_is_up_or_another_command_comes() {
    for [read, _, miss, _] in READS {
        let (server, mut c) = start("protect 1000 wait 500");
        pipeline(&mut c, read);
        let [mut late, mut shared] = [(); 2].map(|()| server.blocked_in(read));
        shared.send("PING");
        assert_eq!(read_pipeline(&mut shared, read), miss);
        shared.expect("+PONG");
        server.advance(500);
        assert_eq!(read_pipeline(&mut late, read), miss);
    }
}

#[test]
fn each_gets_the_stale_value_while_one_loads() {
    for [read, fill, miss, hit] in READS {
        let (server, mut c) = start("protect 1000 grace 5000");
        pipeline(&mut c, fill);
        server.advance(12_000);
        assert_eq!(pipeline(&mut c, read), miss);
        assert_eq!(pipeline(&mut server.connect(), read), hit.replace("TTL", "0"));
        c.check("EXISTS k", "0");
        pipeline(&mut c, fill);
        assert_eq!(pipeline(&mut c, read), hit.replace("TTL", "10"));
    }
}

#[test]
fn a_new_hash_keeps_no_field_of_the_stale_one() {
    let (server, mut c) = start("protect 1000 grace 5000");
    pipeline(&mut c, FILL_HASH);
    server.advance(12_000);
    transcript(&mut c, "HGETALL k => []\n HSET k c 3 => 1\n HGETALL k => ['c' '3']\n TTL k => -1");
}

#[test]
fn what_does_more_than_read_one_key_never_waits() {
    let (_server, mut c) = start("protect 1000");
    transcript(&mut c, "GET k => nil\n HSET hash f v => 1\n HGET hash other => nil\n HGET hash other => nil");
    for (commands, replies) in [
        ("GET k; EXISTS j", "nil; 0"),
        ("GET k; EXPIRE k 9", "nil; 0"),
        ("MULTI; GET k; GET j; EXEC", "+OK; +QUEUED; +QUEUED; [nil nil]"),
        ("MULTI; GET k; EXPIRE k 9; EXEC", "+OK; +QUEUED; +QUEUED; [nil 0]"),
        ("WATCH k; MULTI; GET k; EXEC", "+OK; +OK; +QUEUED; [nil]"),
        ("TTL k; EXISTS k", "-2; 0"),
    ] {
        assert_eq!(pipeline(&mut c, commands), replies);
    }
    assert_eq!(counts(&mut c, ["protected-waits"]), [0]);
}

#[test]
fn a_waiter_finds_out_the_type_for_itself() {
    let (server, mut c) = start("protect 1000");
    c.check("GET k", "nil");
    let [mut get, mut hget] = ["GET k", "HGET k f"].map(|read| server.blocked_in(read));
    c.check("HSET k f v", "1");
    assert!(get.read().to_string().starts_with("-WRONGTYPE"));
    hget.expect("'v'");
}

#[test]
fn a_lease_goes_on_to_the_next_waiter_if_its_command_is_refused_meanwhile() {
    let (server, mut c) = start("protect 1000");
    transcript(&mut c, "ACL SETUSER ann on nopass ~* +@all => +OK\n GET k => nil");
    let mut refused = server.blocked_in("AUTH ann x; GET k");
    let mut next = server.blocked_in("GET k");
    transcript(&mut c, "ACL SETUSER ann -get => +OK\n DEL k => 0");
    assert!(read_pipeline(&mut refused, "AUTH; GET").starts_with("+OK; -NOPERM"));
    next.expect("nil");
    assert_eq!(lease_ms(&mut c, "k"), 1000);
}

#[test]
fn a_client_that_stops_sending_is_answered_at_once() {
    let (server, mut c) = start("protect 1000");
    c.check("GET k", "nil");
    let mut piped = server.blocked_in("GET k");
    piped.socket().shutdown(std::net::Shutdown::Write).unwrap();
    piped.expect("nil");
    piped.expect_closed();
}

#[test]
fn a_client_side_cache_keeps_no_stale_value() {
    let (server, mut c) = start("protect 1000 grace 5000");
    let mut caching = server.connect();
    caching.prepare("HELLO 3");
    caching.check("CLIENT TRACKING ON NOLOOP", "+OK");
    pipeline(&mut c, FILL_STRING);
    server.advance(12_000);
    c.check("GET k", "nil");
    send_pipeline(&mut caching, "GET k");
    caching.expect("'v'");
    assert!(caching.read().to_string().contains("'invalidate' ['k']"));
}
