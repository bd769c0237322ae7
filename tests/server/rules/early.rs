//! `EARLY`.

use herdless_testkit::Client;

use super::groups::READS;
use super::{counts, start};
use crate::harness::{Simulated, pipeline, transcript};

/// A server that has loaded the key in 100 ms, to last for 10 s.
fn loaded(read: &str, fill: &str) -> (Simulated, Client) {
    let (server, mut c) = start("protect 2000 early --random-seed 1");
    pipeline(&mut c, read);
    server.advance(100);
    pipeline(&mut c, fill);
    (server, c)
}

/// Reads every 5 ms until a read misses, and gives the time that has passed.
fn read_until_picked(server: &Simulated, c: &mut Client, read: &str, miss: &str) -> u64 {
    let is_picked = |_: &u64| {
        server.advance(5);
        pipeline(c, read) == miss
    };
    (5..).step_by(5).find(is_picked).unwrap()
}

#[test]
fn one_read_in_the_last_tenth_misses_and_all_others_get_the_fresh_value() {
    for [read, fill, miss, hit] in READS {
        let (server, mut c) = loaded(read, fill);
        server.advance(8999);
        (0..200).for_each(|_| assert_eq!(pipeline(&mut c, read), hit.replace("TTL", "1")));
        let left_ms = 1001 - read_until_picked(&server, &mut c, read, miss);
        assert!(left_ms > 100, "{read}: {left_ms} ms are too few for the load");
        server.advance(left_ms - 1);
        let mut other = server.connect();
        (0..200).for_each(|_| assert_eq!(pipeline(&mut other, read), hit.replace("TTL", "0")));
        pipeline(&mut c, fill);
        assert_eq!(pipeline(&mut other, read), hit.replace("TTL", "10"));
        assert_eq!(counts(&mut c, ["protected-loads", "protected-waits", "protected-stale"]), [2, 0, 0]);
    }
}

#[test]
fn a_hot_key_is_picked_in_time_for_a_load_that_takes_ten_times_as_long() {
    let (server, mut c) = loaded("GET k", "SET k v EX 60");
    for _ in 0..10 {
        server.advance(58_000);
        assert!(read_until_picked(&server, &mut c, "GET k", "nil") < 1000);
        server.advance(100);
        c.check("SET k v EX 60", "+OK");
    }
}

#[test]
fn a_holder_that_only_adds_does_not_waste_its_load() {
    for add in ["SET k new NX EX 9 => +OK", "SETNX k new => 1", "MSETNX k new => 1"] {
        let (server, mut c) = loaded("GET k", "SET k v EX 10");
        server.advance(9000);
        c.check("SET k new NX", "nil");
        read_until_picked(&server, &mut c, "GET k", "nil");
        transcript(&mut server.connect(), &format!("{add}\n GET k => 'new'\n SET k newer NX => nil"));
    }
}

#[test]
fn a_hash_that_is_refreshed_keeps_no_old_field() {
    let (server, mut c) = loaded("HGETALL k", "HSET k old 1; EXPIRE k 10");
    server.advance(9000);
    read_until_picked(&server, &mut c, "HGETALL k", "[]");
    assert_eq!(
        pipeline(&mut c, "HSET k a 1; HSET k b 2; EXPIRE k 10 NX; HKEYS k; TTL k"),
        "1; 1; 1; ['a' 'b']; 10"
    );
}

#[test]
fn a_socket_that_many_share_is_refreshed_too() {
    let (server, mut c) = loaded("GET k", "SET k v EX 10");
    server.advance(9990);
    let replies = pipeline(&mut c, &["GET k"; 200].join("; "));
    assert_eq!(replies.matches("nil").count(), 1);
}

#[test]
fn other_reads_and_keys_without_an_expiry_are_never_picked() {
    let (server, mut c) = loaded("GET k", "SET k v EX 10");
    c.check("SET lasting v", "+OK");
    server.advance(9999);
    for _ in 0..100 {
        transcript(&mut c, "MGET k => ['v']\n GETEX k => 'v'\n STRLEN k => 1\n GET lasting => 'v'");
    }
}

#[test]
fn a_page_and_its_header_key_are_one_load() {
    let [header, page] = ["header", "page"].map(|part| format!(":1:views.decorators.cache.cache_{part}.1"));
    let (server, mut c) = start("protect 2000 early grace 9000");
    pipeline(&mut c, &format!("SET {header} h EX 10; SET {page} p EX 10"));
    let mut nils = Vec::new();
    for ms in [9990, 20] {
        server.advance(ms);
        (0..100).for_each(|_| {
            nils.extend([&header, &page].into_iter().filter(|key| c.call(&["GET", key]).is_nil()))
        });
    }
    assert_eq!(nils, [&page]);
}
