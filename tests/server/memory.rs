//! Expiry, eviction, bookkeeping and `SCAN`.

use std::collections::HashSet;

use herdless_testkit::{Client, eventually};

use super::leases::{grant, granted};
use crate::harness::{Simulated, transcript};

/// Runs `command` with each number of `range` in place of `#`.
fn for_each(c: &mut Client, range: std::ops::Range<usize>, command: &str) -> Vec<String> {
    range.clone().for_each(|index| c.send(&command.replace('#', &index.to_string())));
    range.map(|_| c.read().to_string()).collect()
}

fn count_existing(c: &mut Client, range: std::ops::Range<usize>, prefix: &str) -> usize {
    for_each(c, range, &format!("EXISTS {prefix}#")).iter().filter(|reply| *reply == "1").count()
}

fn number(c: &mut Client, field: &str) -> usize {
    c.info(field).parse().unwrap()
}

/// Sets the limit to what is in use now.
fn fill_up(c: &mut Client) -> usize {
    let used = number(c, "used_memory");
    c.check(&format!("CONFIG SET maxmemory {used}"), "+OK");
    used
}

fn value() -> String {
    "v".repeat(200)
}

#[test]
fn expired_keys_are_reclaimed_without_being_read() {
    let server = Simulated::start("");
    let mut c = server.connect();
    for_each(&mut c, 0..10_000, "SET k# v PX 500");
    c.check("SELECT 7", "+OK");
    for_each(&mut c, 0..100, "XSET k# v PX 500 GRACE 1000");
    server.advance(501);
    server.await_info("expired_keys", 10_100);
    assert_eq!(c.run("KEYS *").items().len(), 100);
    server.advance(1000);
    server.await_info("used_memory", 0);
}

#[test]
fn scan_returns_each_lasting_key_once_while_the_table_grows() {
    let server = Simulated::start("");
    let mut c = server.connect();
    for_each(&mut c, 0..2000, "SET old# v");
    let (mut seen, mut cursor, mut added) = (HashSet::new(), "0".to_owned(), 0);
    loop {
        let reply = c.run(&format!("SCAN {cursor} MATCH old* COUNT 300"));
        reply.items()[1].items().iter().for_each(|key| assert!(seen.insert(key.text())));
        cursor = reply.items()[0].text();
        if cursor == "0" {
            break;
        }
        for_each(&mut c, added..added + 500, "SET new# v");
        added += 500;
    }
    assert_eq!(seen.len(), 2000);
    assert!(added > 4000);
}

#[test]
fn each_policy_keeps_to_the_limit_and_evicts_only_what_it_may() {
    for policy in [
        "adaptive",
        "volatile-lru",
        "volatile-lfu",
        "volatile-random",
        "volatile-ttl",
        "allkeys-lru",
        "allkeys-lfu",
        "allkeys-random",
    ] {
        let server = Simulated::start(&format!("--maxmemory-policy {policy}"));
        let mut c = server.connect();
        for_each(&mut c, 0..500, &format!("SET lasting# {}", value()));
        for_each(&mut c, 0..2000, &format!("SET old# {} EX 100", value()));
        let limit = fill_up(&mut c);
        server.advance(1000);
        assert!(
            for_each(&mut c, 0..3000, &format!("SET new# {} EX 100", value()))
                .iter()
                .all(|reply| reply == "+OK")
        );
        assert!(number(&mut c, "used_memory") < limit + 1000, "{policy}");
        assert_eq!(
            count_existing(&mut c, 0..500, "lasting") == 500,
            !policy.starts_with("allkeys"),
            "{policy}"
        );
    }
}

#[test]
fn the_keys_that_a_policy_values_survive() {
    for (policy, keep) in [
        ("adaptive", "GET k#"),
        ("allkeys-lru", "GET k#"),
        ("allkeys-lfu", "GET k#"),
        ("volatile-ttl", "EXPIRE k# 9999"),
    ] {
        let server = Simulated::start(&format!("--maxmemory-policy {policy}"));
        let mut c = server.connect();
        for_each(&mut c, 0..4000, &format!("SET k# {} EX 100", value()));
        fill_up(&mut c);
        server.advance(1000);
        for_each(&mut c, 0..500, keep);
        for_each(&mut c, 0..2000, &format!("SET new# {} EX 200", value()));
        let kept = count_existing(&mut c, 0..500, "k");
        assert!(kept >= 495, "{policy} kept {kept}");
    }
}

#[test]
fn with_nothing_to_evict_writes_are_refused_and_the_rest_goes_on() {
    for policy in ["noeviction", "volatile-lru", "adaptive"] {
        let server = Simulated::start(&format!("--maxmemory-policy {policy}"));
        let mut c = server.connect();
        c.check("MSET a 1 b 2", "+OK");
        c.check("CONFIG SET maxmemory 1", "+OK");
        c.check("SET c 3", "-OOM command not allowed when used memory > 'maxmemory'.");
        c.check("GETDEL a", "'1'");
        grant(&mut c, "XGET c");
    }
}

#[test]
fn the_default_policy_goes_by_a_name_that_clients_know_and_tracks_idle_time() {
    let server = Simulated::start("");
    let mut c = server.connect();
    c.check("SET k v EX 1000", "+OK");
    server.advance(7000);
    c.check("OBJECT IDLETIME k", "7");
    for (next, is_adaptive) in [("volatile-lru", "1"), ("ADAPTIVE", "0"), ("noeviction", "1")] {
        assert_eq!(c.run("CONFIG GET maxmemory-policy").items()[1].text(), "volatile-lru");
        assert_eq!(
            [c.info("maxmemory_policy"), c.info("maxmemory_policy_adaptive")],
            ["volatile-lru", is_adaptive]
        );
        c.check(&format!("CONFIG SET maxmemory-policy {next}"), "+OK");
    }
}

#[test]
fn stale_values_go_first_and_leases_never() {
    let server = Simulated::start("--maxmemory-policy allkeys-lru");
    let mut c = server.connect();
    let token = grant(&mut c, "LEASE loading");
    for_each(&mut c, 0..3000, &format!("SET fresh# {}", value()));
    server.advance(1000);
    for_each(&mut c, 0..30, &format!("XSET stale# {} PX 1 GRACE 99999", value().repeat(2)));
    server.advance(2);
    fill_up(&mut c);
    for_each(&mut c, 0..20, &format!("SET new# {}", value()));
    assert!(number(&mut c, "evicted_keys") > 0);
    assert_eq!(count_existing(&mut c, 0..3000, "fresh"), 3000);
    c.check("CONFIG SET maxmemory 1", "+OK");
    server.advance(100);
    eventually("all values are evicted", || c.run("DBSIZE").int() == 0);
    assert_eq!(c.run("LEASE loading").items()[1].text(), "wait");
    c.check(&format!("XSET loading v TOKEN {token}"), "1");
}

#[test]
fn lfu_outlasts_a_scan_and_then_follows_a_new_hot_set() {
    let server = Simulated::start("--maxmemory-policy allkeys-lfu");
    let mut c = server.connect();
    for_each(&mut c, 0..2000, &format!("SET old# {}", value()));
    c.check("OBJECT FREQ old0", "5");
    fill_up(&mut c);
    (0..12).for_each(|_| drop(for_each(&mut c, 0..200, "GET old#")));
    c.check("OBJECT FREQ old0", "7");
    for_each(&mut c, 0..4000, &format!("SET scanned# {}", value()));
    assert_eq!(count_existing(&mut c, 0..200, "old"), 200);
    for_each(&mut c, 0..22_000, &format!("SET new# {}", value()));
    assert!(count_existing(&mut c, 0..200, "old") < 10);
}

#[test]
fn unanswered_leases_are_counted_keep_to_their_share_and_are_flushed() {
    let server = Simulated::start("--maxmemory 16mb --maxmemory-policy allkeys-lru");
    let mut c = server.connect();
    let flood = |c: &mut Client, from| {
        let replies = for_each(c, from..from + 4000, "XGET k#");
        replies.iter().filter(|reply| reply.contains("refresh")).count()
    };
    let granted = flood(&mut c, 0);
    assert!((3000..4000).contains(&granted));
    assert!(number(&mut c, "mem_leases").abs_diff(1 << 20) < 400);
    assert_eq!(number(&mut c, "used_memory"), number(&mut c, "mem_leases"));
    server.advance(10_000);
    server.await_info("open_leases", 0);
    assert_eq!(flood(&mut c, 4000), granted);
    assert!(((1 << 20) - 600..=1 << 20).contains(&number(&mut c, "mem_lease_records")));
    c.check("FLUSHALL", "+OK");
    assert_eq!(["open_leases", "lease_records"].map(|field| number(&mut c, field)), [0, 0]);
    server.await_info("used_memory", 0);
}

#[test]
fn a_flush_leaves_the_leases_of_other_databases() {
    let server = Simulated::start("--rule * budget 2");
    let mut c = server.connect();
    let token = grant(&mut c, "LEASE kept");
    c.check("SELECT 1", "+OK");
    grant(&mut c, "LEASE flushed BOUND");
    let mut waiter = server.blocked_in("LEASE queued WAIT 9000");
    c.check("FLUSHDB", "+OK");
    granted(&mut waiter);
    assert_eq!(number(&mut c, "open_leases"), 2);
    waiter.check(&format!("XSET kept v TOKEN {token}"), "1");
}

#[test]
fn keys_past_the_share_are_not_watched_or_blocked_on_and_the_transaction_fails() {
    let server = Simulated::start("--maxmemory 16mb");
    let (mut c, long) = (server.connect(), "k".repeat(300_000));
    let refusal = "-OOM too many keys are watched or blocked on for 'maxmemory'";
    let blocked = server.blocked_in(&format!("BLPOP {long} 0"));
    assert!(number(&mut c, "mem_watched_keys") > 600_000);
    transcript(
        &mut c,
        &format!("BLPOP {long} 0 => {refusal}\n WATCH {long} => {refusal}\n MULTI => +OK\n EXEC => *nil"),
    );
    drop(blocked);
    server.await_info("used_memory", 0);
    transcript(&mut c, &format!("WATCH {long} => +OK\n MULTI => +OK\n EXEC => []"));
    server.await_info("used_memory", 0);
}
