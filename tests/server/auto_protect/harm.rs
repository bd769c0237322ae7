//! Where waiting would do harm, nobody waits, or not for long.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::{arrive, crowd, herd, load_some, standing, taught};
use crate::harness::{Simulated, pipeline, transcript};

fn count_waiting(server: &Simulated, key: &str) -> usize {
    let (_, mut waiting) = arrive(server, crowd(server), &format!("GET {key}"));
    server.advance(800);
    waiting.iter_mut().for_each(|waiter| waiter.expect("nil"));
    waiting.len()
}

#[test]
fn sessions_locks_counters_and_polled_results_are_told_by_their_behaviour() {
    // The steps for each key, by one of two connections, with 20 ms between them.
    for (steps, cause) in [
        (&[(0, "GET"), (0, "SET _ v"), (1, "GET"), (1, "SET _ w"), (0, "SET _ x")][..], "sessions"),
        (&[(0, "SET _ me NX PX 999"), (1, "GET"), (1, "SET _ you NX PX 999"), (0, "DEL _")], "locks"),
        (&[(0, "GET"), (0, "SET _ me NX PX 999"), (1, "DELEX _ IFEQ me")], "locks"),
        (&[(0, "GET"), (0, "SET _ me NX PX 999"), (1, "EVAL redis.call(ARGV[1],KEYS[1]) 1 _ del")], "locks"),
        (&[(0, "GET"), (0, "INCR _"), (0, "EXPIRE _ 9")], "counters"),
        (&[(0, "GET"), (0, "SET _ 0 NX EX 9"), (0, "INCR _")], "counters"),
        (&[(0, "HGETALL _"), (0, "HINCRBY _ hits 1")], "counters"),
        (&[(0, "GET"), (0, "GET"), (0, "GET"), (1, "SET _ done")], "too few"),
        (&[(0, "GET"), (1, "SET _ done"), (0, "GET")], "they poll"),
    ] {
        let server = Simulated::start("");
        let mut clients = [server.connect(), server.connect()];
        clients[0].check("GET thing:0", "nil");
        for id in 1..60 {
            for (client, step) in steps {
                let step = if *step == "GET" { "GET _" } else { step };
                clients[*client].prepare(&step.replace('_', &format!("thing:{id}")));
                server.advance(20);
            }
        }
        let said = standing(&server, "thing:*");
        assert!(said.starts_with("0 ") && said.contains(cause), "{steps:?}: {said}");
        assert_eq!(count_waiting(&server, "thing:999"), 0, "{steps:?}");
    }
}

#[test]
fn a_name_is_only_a_hint() {
    let server = Simulated::start("");
    load_some(&server, "session:", 50);
    assert_eq!([herd(&server, "session:1", 50), herd(&server, "session:2", 50)], [10, 1]);
}

#[test]
fn a_shape_that_turns_out_to_be_sessions_is_given_up() {
    let server = taught("");
    let mut c = server.connect();
    (0..3).for_each(|_| (100..124).for_each(|id| c.check(&format!("SET page:{id} v"), "+OK")));
    assert_eq!(count_waiting(&server, "page:1"), 0);
}

#[test]
fn where_waits_end_in_nil_it_stops_and_tries_again_ever_more_rarely() {
    let server = taught("");
    let mut keys = (1000..).map(|id| format!("page:{id}"));
    let mut waiting = || count_waiting(&server, &keys.next().unwrap());
    assert_eq!([waiting(), waiting()], [9, 9]);
    for pause_ms in [60_000, 240_000, 960_000] {
        assert!(standing(&server, "page:*").starts_with("0 'its readers waited for writes that never came'"));
        server.advance(pause_ms - 1000);
        assert_eq!(waiting(), 0);
        server.advance(1000);
        herdless_testkit::eventually("it tries again", || {
            let mut c = server.connect();
            c.check("DEL page:0", "0");
            c.check("GET page:0", "nil");
            c.run("XINSPECT page:0").field("lease-ms").int() > 0
        });
        assert_eq!(waiting(), 9);
    }
}

#[test]
fn clients_that_hang_up_are_from_then_on_answered_before_their_time_out() {
    let server = taught("");
    let of_library = |name: &str| {
        let mut clients = crowd(&server);
        clients.iter_mut().for_each(|client| client.check(&format!("CLIENT SETINFO LIB-NAME {name}"), "+OK"));
        clients
    };
    let (_, waiting) = arrive(&server, of_library("hasty"), "GET page:1");
    server.advance(200);
    drop(waiting);
    server.await_info("waiters", 0);
    server.advance(600_000);
    let (_, mut hasty) = arrive(&server, of_library("hasty"), "GET page:2");
    let (_, mut patient) = arrive(&server, of_library("patient"), "GET page:2");
    server.advance(150);
    hasty.iter_mut().for_each(|waiter| waiter.expect("nil"));
    server.await_info("waiters", 10);
    assert!(
        standing(&server, "page:*")
            .contains("short time-out, and hang up before the load is done' 'yes early'")
    );
    server.connect().check("SET page:2 v", "+OK");
    patient.iter_mut().for_each(|waiter| waiter.expect("'v'"));
}

#[test]
fn a_pool_whose_fill_queues_behind_its_waiters_is_noticed() {
    let server = taught("");
    for key in ["page:1", "page:2"] {
        let mut pool = crowd(&server);
        pool[0].check(&format!("GET {key}"), "nil");
        let (_, mut pool) = arrive(&server, pool, &format!("GET {key}"));
        server.advance(800);
        pool.iter_mut().for_each(|connection| connection.expect("nil"));
        pool[0].check(&format!("SET {key} v"), "+OK");
    }
    server.advance(600_000);
    assert_eq!(count_waiting(&server, "page:3"), 0);
    assert_eq!(
        standing(&server, "page:*"),
        "0 'a small pool keeps the write queued behind the waiters' 'yes early'"
    );
}

#[test]
fn loads_that_outlast_the_wait_are_not_waited_for() {
    let server = Simulated::start("");
    load_some(&server, "page:", 1300);
    assert_eq!(herd(&server, "page:1", 1300), 10);
    let said = standing(&server, "page:*");
    let setting = said.strip_prefix("0 'its loads take longer than the wait' ").unwrap();
    server.connect().check(&format!("CONFIG SET auto-protect {setting}"), "+OK");
    assert_eq!(herd(&server, "page:2", 1300), 1);
}

#[test]
fn a_shared_socket_waits_once_at_most_and_is_named_as_the_cause() {
    let server = taught("");
    server.connect().check("GET page:1", "nil");
    let mut shared = server.blocked_in("GET page:1");
    shared.check("PING", "nil");
    shared.expect("+PONG");
    transcript(&mut shared, &"GET page:1 => nil\n".repeat(20));
    server.advance(50);
    transcript(&mut shared, &"SET page:1 v => +OK\n".repeat(20));
    assert!(standing(&server, "page:*").ends_with("cannot wait' 'yes early'"));
}

#[test]
fn a_pipeline_of_several_keys_neither_waits_nor_makes_others_wait() {
    let server = taught("");
    server.connect().check("GET page:2", "nil");
    assert_eq!(pipeline(&mut server.connect(), "GET page:1; GET page:2"), "nil; nil");
    server.connect().check("GET page:1", "nil");
}

#[test]
fn a_benchmarks_random_traffic_is_never_taken_up() {
    for (seed, keys, sets_in_ten) in [(1, 10, 1), (2, 300, 1), (3, 300, 5), (4, 3000, 9), (5, 1_000_000, 1)] {
        let (server, mut random) = (Simulated::start(""), SmallRng::seed_from_u64(seed));
        let mut clients = crowd(&server);
        for step in 0..3000 {
            let key = random.random_range(0..keys);
            let is_set = random.random_range(0..10) < sets_in_ten;
            let command =
                if is_set { format!("SET memtier-{key} v PX 20") } else { format!("GET memtier-{key}") };
            clients[step % 10].prepare(&command);
            server.advance(u64::from(step % 10 == 0));
        }
        assert!(standing(&server, "memtier-*").starts_with("0 "), "seed {seed}");
    }
}
