//! `MGET`.

use super::{counts, lease_ms, start};
use crate::harness::transcript;

#[test]
fn a_batch_waits_holding_nothing_and_then_takes_what_is_still_missing() {
    let (server, mut c) = start("protect 1000 wait 5000 mget");
    transcript(&mut c, "SET hit v => +OK\n HSET hash f v => 1\n MGET a hit b hash => [nil 'v' nil nil]");
    let mut crossed = server.blocked_in("MGET c b a");
    assert_eq!(lease_ms(&mut c, "c"), 0);
    transcript(&mut c, "SET b 2 => +OK\n MGET d => [nil]\n SET a 1 => +OK");
    crossed.expect("[nil '2' '1']");
    assert_eq!(lease_ms(&mut c, "c"), 1000);
    assert_eq!(counts(&mut c, ["protected-loads", "duplicate-loads"]), [4, 0]);
    assert_eq!([c.info("keyspace_hits"), c.info("keyspace_misses")], ["4", "4"]);
}

#[test]
fn one_batch_takes_over_after_a_lapse_and_the_time_is_counted_in_all() {
    let (server, mut c) = start("protect 1000 wait 1500 mget");
    c.check("MGET a b", "[nil nil]");
    let mut batches = [(); 2].map(|()| server.blocked_in("MGET b a"));
    server.advance(1000);
    herdless_testkit::eventually("one batch takes over", || {
        batches.iter_mut().any(|batch| batch.has_input())
    });
    server.await_info("waiters", 1);
    server.advance(500);
    batches.iter_mut().for_each(|batch| batch.expect("[nil nil]"));
    assert_eq!(counts(&mut c, ["protected-loads", "wait-timeouts", "duplicate-loads"]), [4, 1, 2]);
}

#[test]
fn a_batch_takes_as_many_leases_as_the_budget_has_places() {
    let (_server, mut c) = start("protect 1000 wait 5000 mget budget 2");
    c.check("MGET a a b c", "[nil nil nil nil]");
    assert_eq!(["a", "b", "c"].map(|key| lease_ms(&mut c, key)), [1000, 1000, 0]);
    assert_eq!(counts(&mut c, ["duplicate-loads", "over-budget"]), [0, 1]);
}

#[test]
fn a_batch_gets_stale_values_and_overtaken_loads() {
    let (server, mut c) = start("protect 1000 mget fence grace 500");
    c.check("SET stale v PX 1", "+OK");
    server.advance(2);
    c.check("MGET stale k", "[nil nil]");
    let mut batch = server.blocked_in("MGET stale k");
    server.connect().check("DEL k", "0");
    c.check("SET k old", "+OK");
    batch.expect("['v' 'old']");
    assert_eq!(lease_ms(&mut c, "k"), 0);
}

#[test]
fn a_batch_gives_way_to_the_next_command_and_leaves_nothing_behind() {
    let (server, mut c) = start("protect 1000 mget --rule free first");
    transcript(
        &mut c,
        "MULTI => +OK\n MGET a => +QUEUED\n EXEC => [[nil]]\n KEYS * => []\n MGET a free => [nil nil]\n KEYS * => ['a']",
    );
    let mut batch = server.blocked_in("MGET a b");
    batch.check("PING", "[nil nil]");
    batch.expect("+PONG");
    drop(server.blocked_in("MGET a c"));
    server.await_info("waiters", 0);
    assert_eq!(lease_ms(&mut c, "c"), 0);
}

#[test]
fn a_client_side_cache_hears_of_changes_to_what_a_batch_waited_for() {
    let (server, mut c) = start("protect 1000 mget");
    let mut batch = server.connect();
    batch.prepare("HELLO 3");
    batch.check("CLIENT TRACKING ON", "+OK");
    c.check("GET k", "nil");
    batch.send("MGET k");
    server.await_info("waiters", 1);
    c.check("SET k v", "+OK");
    batch.expect("['v']");
    c.check("DEL k", "1");
    assert!(batch.read().to_string().contains("'invalidate' ['k']"));
}
