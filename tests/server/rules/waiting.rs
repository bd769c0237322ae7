//! `WAIT` and `RECHECK`.

use herdless_testkit::Client;

use super::{counts, lease_ms, start};
use crate::harness::{Simulated, transcript};

/// Loads distinct keys that each take `ms`.
fn teach(server: &Simulated, c: &mut Client, fills: usize, ms: u64) {
    let keys: Vec<_> = (0..fills).map(|index| format!("taught:{index}")).collect();
    keys.iter().for_each(|key| c.check(&format!("GET {key}"), "nil"));
    server.advance(ms);
    keys.iter().for_each(|key| c.check(&format!("SET {key} v PX 1"), "+OK"));
    server.advance(2);
}

#[test]
fn a_lapse_makes_one_waiter_load_while_the_rest_go_on_waiting() {
    let (server, mut c) = start("protect 100 wait 1000");
    c.check("GET k", "nil");
    let [mut first, mut second] = [(); 2].map(|()| server.blocked_in("GET k"));
    server.advance(100);
    first.expect("nil");
    let mut newcomer = server.blocked_in("GET k");
    server.advance(40);
    first.check("SET k v", "+OK");
    second.expect("'v'");
    newcomer.expect("'v'");
    assert_eq!(
        counts(&mut c, ["lapses", "duplicate-loads", "wait-timeouts", "fills", "load-ms"]),
        [1, 1, 0, 1, 40]
    );
}

#[test]
fn a_wait_ends_in_nil_when_its_time_is_up() {
    let (server, mut c) = start("protect 1000 wait 300");
    c.check("GET k", "nil");
    let mut waiter = server.blocked_in("GET k");
    server.advance(299);
    assert_eq!(c.run("XINSPECT k").field("waiters").int(), 1);
    server.advance(1);
    waiter.expect("nil");
    assert_eq!(counts(&mut c, ["lapses", "wait-timeouts", "duplicate-loads"]), [0, 1, 1]);
}

#[test]
fn a_key_that_is_never_filled_is_left_alone_after_its_first_crowd_until_it_is_written() {
    let (server, mut c) = start("protect 100 wait 300");
    c.check("GET k", "nil");
    let mut waiters = [(); 3].map(|()| server.blocked_in("GET k"));
    server.advance(100);
    waiters[0].expect("nil");
    server.advance(200);
    waiters[1..].iter_mut().for_each(|waiter| waiter.expect("nil"));
    for _ in 0..100 {
        server.advance(30_000);
        c.check("GET k", "nil");
        assert_eq!(lease_ms(&mut c, "k"), 0);
    }
    transcript(&mut c, "SET k v => +OK\n DEL k => 1\n GET k => nil");
    assert_eq!(lease_ms(&mut c, "k"), 100);
}

#[test]
fn with_a_slow_origin_each_lapse_admits_one_loader_and_the_crowd_waits_on() {
    for departure in ["DEL k", "PEXPIRE k 1"] {
        let (server, mut c) = start("protect 500 wait 8000");
        transcript(&mut c, &format!("SET k v => +OK\n {departure} => 1"));
        server.advance(2);
        c.check("GET k", "nil");
        let mut crowd: Vec<_> = (0..39).map(|_| server.blocked_in("GET k")).collect();
        for (loader, lease) in [500, 1000].into_iter().enumerate() {
            assert_eq!(lease_ms(&mut c, "k"), lease);
            server.advance(lease as u64);
            crowd[loader].expect("nil");
        }
        server.advance(1500);
        c.check("SET k v", "+OK");
        crowd[2..].iter_mut().for_each(|reader| reader.expect("'v'"));
        assert_eq!(counts(&mut c, ["protected-loads"]), [3]);
    }
}

#[test]
fn with_a_failing_origin_no_crowd_is_let_go_before_its_wait_is_over() {
    let (server, mut c) = start("protect 500 wait 4000");
    transcript(&mut c, "SET k v => +OK\n DEL k => 1\n GET k => nil");
    for loaders in [3, 1, 0] {
        let mut crowd: Vec<_> = (0..20).map(|_| server.blocked_in("GET k")).collect();
        for ms in [500, 1000, 2000, 499] {
            server.advance(ms);
            c.run("XINSPECT k");
        }
        server.await_info("waiters", 20 - loaders);
        server.advance(1);
        crowd.iter_mut().for_each(|reader| reader.expect("nil"));
    }
}

#[test]
fn lapses_over_a_stale_value_never_stop_the_refreshing() {
    let (server, mut c) = start("protect 100 wait 1000 grace 9000");
    c.check("SET k v PX 1", "+OK");
    server.advance(2);
    for lease in [100, 200, 400, 800] {
        transcript(&mut c, "GET k => nil\n GET k => 'v'");
        server.advance(lease - 1);
        c.check("GET k", "'v'");
        server.advance(1);
    }
}

#[test]
fn a_load_within_protect_is_the_only_one_however_quick_the_others_were() {
    let (server, mut c) = start("protect 2000 wait 4000");
    teach(&server, &mut c, 25, 20);
    c.check("GET k", "nil");
    let mut crowd: Vec<_> = (0..39).map(|_| server.blocked_in("GET k")).collect();
    server.advance(1999);
    c.check("SET k v", "+OK");
    crowd.iter_mut().for_each(|reader| reader.expect("'v'"));
}

#[test]
fn a_write_after_its_lease_has_lapsed_shows_the_load_time_and_the_duplicates() {
    let (server, mut c) = start("protect 100 wait 5000");
    for ms in [100, 200, 400] {
        server.connect().check("GET slow", "nil");
        server.advance(ms);
    }
    c.check("SET slow v", "+OK");
    assert_eq!(counts(&mut c, ["load-ms", "duplicate-loads"]), [700, 2]);
}

#[test]
fn plain_leases_count_towards_the_budget_and_the_oldest_waiter_is_next() {
    let (server, mut c) = start("protect 1000 wait 5000 budget 1");
    c.check("GET a", "nil");
    let [mut on_b, mut on_c] = ["b", "c"].map(|key| server.blocked_in(&format!("GET {key}")));
    assert_eq!(counts(&mut c, ["budget-used", "budget-queued", "over-budget"]), [1, 2, 2]);
    c.check("SET a v", "+OK");
    on_b.expect("nil");
    assert_eq!([lease_ms(&mut c, "b"), lease_ms(&mut c, "c")], [1000, 0]);
    c.check("FLUSHALL", "+OK");
    on_c.expect("nil");
    assert_eq!(counts(&mut c, ["budget-used", "budget-queued"]), [1, 0]);
    c.check("XRULE SET * PROTECT 1000 BUDGET 1", "+OK");
    assert_eq!(counts(&mut c, ["budget-used"]), [1]);
}

#[test]
fn a_waiter_gives_the_loader_a_moment_to_write_its_next_key() {
    let (server, mut c) = start("protect 1000 wait 5000");
    c.check("GET header", "nil");
    let [mut first, mut second] = [(); 2].map(|()| server.blocked_in("GET header"));
    c.check("SET header h", "+OK");
    for (waiter, key) in [(&mut first, "page"), (&mut second, "other")] {
        waiter.expect("'h'");
        waiter.send(&format!("GET {key}"));
    }
    server.await_info("waiters", 2);
    c.check("SET page p", "+OK");
    first.expect("'p'");
    server.advance(50);
    second.expect("nil");
    assert_eq!(lease_ms(&mut c, "other"), 1000);
    assert_eq!(counts(&mut c, ["protected-loads", "wait-timeouts"]), [2, 0]);
}

#[test]
fn a_wait_that_begins_as_that_moment_ends_gets_its_whole_time() {
    let (server, mut c) = start("protect 50 wait 5000");
    c.check("GET header", "nil");
    let mut waiters = [(); 8].map(|()| server.blocked_in("GET header"));
    c.check("SET header h", "+OK");
    for waiter in &mut waiters {
        waiter.expect("'h'");
        waiter.send("GET page");
    }
    server.await_info("waiters", 8);
    // The first to read again wakes the others, whose own timers are due too.
    server.advance(50);
    herdless_testkit::eventually("all have read again", || counts(&mut c, ["protected-waits"])[0] >= 23);
    server.await_info("waiters", 7);
    assert_eq!(counts(&mut c, ["wait-timeouts"]), [0]);
}

#[test]
fn with_recheck_the_holder_gets_nil_again() {
    let (server, mut c) = start("protect 1000 recheck grace 500");
    transcript(&mut c, "GET k => nil\n GET k => nil");
    let mut other = server.blocked_in("GET k");
    c.check("SET k v PX 10", "+OK");
    other.expect("'v'");
    server.advance(11);
    transcript(&mut c, "GET k => nil\n GET k => nil");
    other.check("GET k", "'v'");
    assert_eq!(counts(&mut c, ["protected-loads", "duplicate-loads"]), [2, 0]);
}
