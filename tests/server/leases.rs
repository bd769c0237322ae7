//! The stampede commands, case by case.

use herdless_testkit::Client;

use crate::harness::{START_MS, Simulated, transcript};

/// Runs a read that must be granted the lease, and returns its token.
#[track_caller]
pub fn grant(client: &mut Client, command: &str) -> String {
    client.send(command);
    granted(client)
}

#[track_caller]
pub fn granted(client: &mut Client) -> String {
    let reply = client.read();
    assert_eq!(reply.items()[1].text(), "refresh", "{reply}");
    reply.items()[3].text()
}

fn start() -> (Simulated, Client) {
    let server = Simulated::start("");
    let client = server.connect();
    (server, client)
}

#[test]
fn one_caller_loads_and_the_rest_are_told_how_long_to_wait() {
    let (server, mut c) = start();
    let token = START_MS * 1000;
    c.check("xget k", &format!("[nil 'refresh' 'miss' '{token}' 10000]"));
    for (elapsed, ms) in [(30, 70), (68, 5), (202, 150), (5000, 1000)] {
        server.advance(elapsed);
        c.check("LEASE k", &format!("[nil 'wait' 'miss' nil {ms}]"));
    }
    c.check(&format!("XSET k v EX 9 token {token}"), "1");
    c.check(&format!("XSET k again TOKEN {token}"), "0");
    c.prepare("HELLO 3");
    c.check("LEASE k", "['v' 'use' 'fresh' nil 9000]");
    assert_eq!(c.run("XINSPECT k").field("delta-ms").int(), 5300);
    let counts = ["fresh_hits", "misses", "refreshes_miss", "contended_reads", "fills", "refused_fills"];
    assert_eq!(counts.map(|field| c.info(field)), ["1", "5", "1", "4", "1", "1"]);
    c.check("XTOP", "[{'key' 'k' 'db' 0 'leases' 1 'contended' 4 'saved' 0}]");
}

#[test]
fn stale_values_are_served_to_those_who_ask_and_hidden_from_plain_commands() {
    let (server, mut c) = start();
    c.check("XSET k old PX 100 GRACE 50", "1");
    server.advance(101);
    transcript(
        &mut c,
        "GET k => nil\n EXISTS k => 0\n TTL k => -2\n DBSIZE => 0\n RANDOMKEY => nil\n KEYS * => ['k']",
    );
    assert_eq!(
        c.run("XGET k").items()[..3].iter().map(|item| item.text()).collect::<Vec<_>>(),
        ["old", "refresh", "stale"]
    );
    transcript(
        &mut c,
        "XGET k => ['old' 'use' 'stale' nil 0]
         LEASE k STALE => ['old' 'use' 'stale' nil 0]
         LEASE k => [nil 'wait' 'miss' nil 100]",
    );
    server.advance(49);
    transcript(&mut c, "XGET k => [nil 'wait' 'miss' nil 51]\n SCAN 0 => ['0' ['k']]\n INCR k => 1");
}

#[test]
fn changing_the_expiry_keeps_the_windows() {
    let (server, mut c) = start();
    transcript(
        &mut c,
        "XSET k v PX 10 GRACE 500\t => 1\n PERSIST k => 1\n XGET k => ['v' 'use' 'fresh' nil -1]\n PEXPIRE k 100 => 1",
    );
    server.advance(300);
    assert_eq!(c.run("XINSPECT k").field("grace-ms").int(), 300);
}

#[test]
fn not_found_is_cached_for_protected_readers_only() {
    let (_server, mut c) = start();
    let token = grant(&mut c, "LEASE k");
    c.check(&format!("XSETNIL k TOKEN {token} PX 70"), "1");
    transcript(
        &mut c,
        "LEASE k => [nil 'use' 'fresh' nil 70]\n EXISTS k => 0\n KEYS * => ['k']\n DEL k => 0\n KEYS * => []",
    );
}

#[test]
fn every_kind_of_delete_voids_a_token_even_on_an_absent_key() {
    let (_server, mut c) = start();
    let deletes = [
        "DEL k",
        "UNLINK k",
        "GETDEL k",
        "DELEX k",
        "DELEX k IFEQ v",
        "RENAME k other",
        "MOVE k 1",
        "EXPIRE k 0",
        "PEXPIREAT k 5",
        "GETEX k PXAT 5",
        "SET k v PXAT 5",
        "SET k v XX",
        "SET k v IFEQ old",
        "MSETEX 1 k v XX",
        "XSTALE k",
        "FLUSHDB",
        "FLUSHALL",
    ];
    for delete in deletes {
        let token = grant(&mut c, "LEASE k");
        let reply = c.run(delete).to_string();
        assert_eq!(reply.starts_with('-'), delete.starts_with("RENAME"), "{delete} gave {reply}");
        assert_eq!(c.run(&format!("XSET k v TOKEN {token}")).int(), 0, "{delete}");
        c.check("GET k", "nil");
    }
    for harmless in ["GET k", "EXPIRE k 100", "PERSIST k", "SETRANGE k 0 ''"] {
        let token = grant(&mut c, "LEASE k");
        c.prepare(harmless);
        assert_eq!(c.run(&format!("XSET k v TOKEN {token}")).int(), 1, "{harmless}");
        c.prepare("DEL k");
    }
}

#[test]
fn a_void_fill_serves_earlier_waiters_and_a_later_one_reloads() {
    let (server, mut c) = start();
    let token = grant(&mut c, "LEASE k");
    let mut early = server.blocked_in("LEASE k WAIT 5000");
    c.check("DEL k", "0");
    let [mut late, mut later] = [(); 2].map(|()| server.blocked_in("LEASE k WAIT 5000"));
    c.check(&format!("XSET k first TOKEN {token}"), "0");
    early.expect("['first' 'use' 'fresh' nil 0]");
    c.check(&format!("XSET k second TOKEN {}", granted(&mut late)), "1");
    later.expect("['second' 'use' 'fresh' nil -1]");
}

#[test]
fn waiters_hear_of_a_transaction_only_once_it_is_over() {
    let (server, mut c) = start();
    grant(&mut c, "LEASE k");
    let mut waiter = server.blocked_in("LEASE k WAIT 5000");
    transcript(
        &mut c,
        "MULTI => +OK\n SET k 1 => +QUEUED\n SET k 2 => +QUEUED\n DEL k => +QUEUED\n LEASE k WAIT 99 => +QUEUED",
    );
    c.check("EXEC", "[+OK +OK 1 [nil 'wait' 'miss' nil 100]]");
    waiter.expect("['2' 'use' 'fresh' nil 0]");
}

#[test]
fn a_wait_ends_at_its_time_or_with_the_next_command() {
    let (server, mut c) = start();
    let token = grant(&mut c, "LEASE k");
    let mut waiter = server.blocked_in("LEASE k WAIT 40");
    server.advance(40);
    waiter.expect("[nil 'wait' 'miss' nil 60]");
    c.send_bytes(format!("LEASE k WAIT 5000\r\nXSET k v TOKEN {token}\r\n").as_bytes());
    c.expect("[nil 'wait' 'miss' nil 60]");
    c.expect("1");
    assert_eq!([c.info("waits"), c.info("wait_time_ms")], ["1", "40"]);
}

#[test]
fn a_lapse_passes_the_lease_to_one_waiter_and_the_slow_load_still_lands() {
    let (server, mut c) = start();
    let slow = grant(&mut c, "LEASE k FOR 100");
    let [mut first, mut second] = [(); 2].map(|()| server.blocked_in("LEASE k WAIT 5000"));
    server.advance(60);
    c.check(&format!("XRENEW k {slow}"), "1");
    server.advance(99);
    assert_eq!(c.run("XINSPECT k").field("waiters").int(), 2);
    server.advance(1);
    let successor = granted(&mut first);
    c.check(&format!("XRENEW k {slow}"), "0");
    c.check(&format!("XSET k slow TOKEN {slow}"), "1");
    second.expect("['slow' 'use' 'fresh' nil -1]");
    c.check(&format!("XSET k later TOKEN {successor}"), "0");
}

#[test]
fn a_wall_clock_that_jumps_does_not_move_a_lease() {
    let (server, mut c) = start();
    let first: u64 = grant(&mut c, "LEASE k FOR 100").parse().unwrap();
    for jump in [86_400_000, -2 * 86_400_000] {
        server.jump_wall_clock(jump);
        assert_eq!(c.run("XINSPECT k").field("lease-ms").int(), 100);
    }
    server.advance(100);
    assert!(grant(&mut c, "LEASE k").parse::<u64>().unwrap() > first);
}

#[test]
fn only_a_bound_lease_lapses_with_its_connection() {
    let (server, mut c) = start();
    let mut holder = server.connect();
    grant(&mut holder, "LEASE bound BOUND");
    grant(&mut holder, "LEASE free");
    let mut waiter = server.blocked_in("LEASE bound WAIT 5000");
    drop(holder);
    granted(&mut waiter);
    c.check("LEASE free", "[nil 'wait' 'miss' nil 100]");
}

#[test]
fn failures_back_off_and_open_the_error_window() {
    let (server, mut c) = start();
    c.check("XSET k old PX 10 IFERROR 60000", "1");
    server.advance(11);
    for backoff in [100, 200, 400, 800, 1600, 3200, 5000, 5000] {
        let token = grant(&mut c, "LEASE k");
        let mut waiter = server.blocked_in("LEASE k WAIT 5000");
        c.check(&format!("XRELEASE k {token} FAILED"), "1");
        waiter.expect(&format!("[nil 'failed' 'miss' nil {backoff}]"));
        c.check("XGET k", "['old' 'use' 'stale' nil 0]");
        server.advance(backoff);
    }
    c.check("SET k new", "+OK");
    assert_eq!(c.run("XINSPECT k").field("failures").int(), 0);
}

#[test]
fn a_lapse_opens_the_error_window_without_a_back_off() {
    let (server, mut c) = start();
    c.check("XSET k old PX 10 IFERROR 60000", "1");
    server.advance(11);
    assert_eq!(c.run("XGET k FOR 50").items()[2].text(), "miss");
    let [mut strict, mut lenient] =
        ["", "STALE"].map(|option| server.blocked_in(&format!("LEASE k WAIT 5000 {option}")));
    server.advance(50);
    granted(&mut strict);
    lenient.expect("['old' 'use' 'stale' nil 0]");
}

#[test]
fn bypass_lets_everyone_load_until_it_ends() {
    let (server, mut c) = start();
    let token = grant(&mut c, "LEASE k");
    let mut waiter = server.blocked_in("LEASE k WAIT 5000");
    c.check(&format!("XRELEASE k {token} BYPASS 300"), "1");
    waiter.expect("[nil 'bypass' 'miss' nil 300]");
    transcript(&mut c, "XGET k => [nil 'bypass' 'miss' nil 300]\n KEYS * => ['k']\n DEL k => 0");
    let token = grant(&mut c, "LEASE k");
    c.check("SET k newer PX 5", "+OK");
    c.check(&format!("XRELEASE k {token} BYPASS 300"), "1");
    c.check("GET k", "'newer'");
}

#[test]
fn xstale_never_gains_time_and_a_void_fill_replaces_its_value() {
    let (server, mut c) = start();
    transcript(
        &mut c,
        "SET plain v => +OK\n XSTALE plain => 0\n KEYS * => []\n SET k old => +OK\n XSTALE k GRACE 500 => 1",
    );
    let token = grant(&mut c, "XGET k");
    server.advance(100);
    c.check("XSTALE k GRACE 9000", "1");
    c.check(&format!("XSET k newer TOKEN {token} EX 60"), "0");
    assert_eq!(c.run("XINSPECT k").field("grace-ms").int(), 400);
    assert_eq!(c.run("XGET k").items()[0].text(), "newer");
    transcript(&mut c, "GET k => nil\n XSTALE k GRACE 0 => 0");
}

#[test]
fn caps_turn_grants_and_waits_away_and_drop_the_oldest_record() {
    let server = Simulated::start("--max-leases 1 --max-waiters 1");
    let mut c = server.connect();
    let forgotten = grant(&mut c, "LEASE a FOR 10");
    let mut waiter = server.blocked_in("LEASE b WAIT 5000 FOR 10");
    c.check("LEASE c WAIT 5000", "[nil 'wait' 'miss' nil 100]");
    server.advance(10);
    let remembered = granted(&mut waiter);
    server.advance(10);
    server.await_info("lapses", 2);
    server.await_info("lease_records", 1);
    c.check(&format!("XSET a v TOKEN {forgotten}"), "0");
    c.check(&format!("XSET b v TOKEN {remembered}"), "1");
}

#[test]
fn a_seed_makes_draws_repeatable() {
    let lifetimes = |seed| {
        let server = Simulated::start(&format!("--random-seed {seed}"));
        let draw = |_| {
            let mut c = server.connect();
            c.check("XSET k v PX 100000 JITTER 0.1", "1");
            c.run("PTTL k").int()
        };
        (0..8).map(draw).collect::<Vec<_>>()
    };
    assert_eq!(lifetimes(1), lifetimes(1));
    assert_ne!(lifetimes(1), lifetimes(2));
    assert!(lifetimes(3).iter().all(|ms| (90_000..=100_000).contains(ms)));
}

#[test]
fn a_bad_argument_is_named_and_changes_nothing() {
    let (_server, mut c) = start();
    transcript(
        &mut c,
        "XGET k FOR 0 => -ERR FOR must be a whole number from 1 to 600000
         LEASE k wait 600001 => -ERR WAIT must be a whole number from 0 to 600000
         LEASE k FOR => -ERR FOR must be a whole number from 1 to 600000
         XGET k POLICY lru => -ERR POLICY must be xfetch, linear, rate or none
         XGET k BETA nan => -ERR BETA must be a number, 0 or more
         XGET k AFTER 1.5 => -ERR AFTER must be a number from 0 to 1
         XGET k WAIT 5 => -ERR unknown option 'WAIT'
         XGET k BOUND bound => -ERR BOUND is given twice
         XSET k v EX 1 PX 1 => -ERR EX and PX exclude each other
         XSET k v GRACE -1 => -ERR GRACE must be a whole number from 0 to 9007199254740992
         XSET k v TOKEN x => -ERR TOKEN must be the decimal number that came with 'refresh'
         XRELEASE k 1 FAILED BYPASS 5 => -ERR FAILED and BYPASS exclude each other
         XRELEASE k 1 => 0
         KEYS * => []
         RPUSH list a => 1",
    );
    for command in ["XGET list", "LEASE list", "XSTALE list", "XINSPECT list"] {
        assert!(c.run(command).to_string().starts_with("-WRONGTYPE"), "{command}");
    }
}
