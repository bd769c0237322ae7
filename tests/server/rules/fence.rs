//! `FENCE`.

use herdless_testkit::Client;

use super::{counts, lease_ms, start};
use crate::harness::{Simulated, transcript};

/// Has `loader` begin a load, which another connection then overtakes.
fn overtake(server: &Simulated, loader: &mut Client, delete: &str) {
    loader.check("GET k", "nil");
    server.connect().prepare(delete);
}

#[test]
fn an_overtaken_load_goes_only_to_those_who_waited_before_the_delete() {
    for delete in ["DEL k", "UNLINK k", "XSTALE k", "SET k v XX"] {
        let (server, mut c) = start("protect 1000 fence");
        c.check("GET k", "nil");
        let mut early = server.blocked_in("GET k");
        server.connect().prepare(delete);
        let [mut first_later, mut second_later] = [(); 2].map(|()| server.blocked_in("GET k"));
        transcript(&mut c, "SET k old EX 9 => +OK\n EXISTS k => 0");
        early.expect("'old'");
        first_later.expect("nil");
        c.check("SET k new", "+OK");
        second_later.expect("'new'");
        assert_eq!(counts(&mut c, ["fenced-writes", "duplicate-loads", "fills"]), [1, 0, 2]);
    }
}

#[test]
fn when_it_is_unclear_which_write_is_the_load_neither_is_kept() {
    // The connections of the load's read, the delete, the new value and the load's write.
    for connections in [[0, 1, 1, 0], [0, 1, 1, 2], [0, 1, 2, 1], [0, 0, 0, 0], [0, 0, 0, 1]] {
        let (server, mut c) = start("protect 1000 fence");
        let mut pool = [(); 3].map(|()| server.connect());
        for (index, step) in connections.into_iter().zip([
            "GET k => nil",
            "DEL k => 0",
            "SET k new => +OK",
            "SET k old NX => +OK",
        ]) {
            transcript(&mut pool[index], step);
        }
        c.check("EXISTS k", "0");
        if connections != [0, 1, 1, 0] {
            c = server.blocked_in("GET k");
            server.advance(1000);
        } else {
            c.send("GET k");
        }
        c.expect("nil");
        transcript(&mut c, "SET k newer => +OK\n GET k => 'newer'");
        // The deleter's own writes are not taken for the load.
        let unanswered = i64::from(connections == [0; 4]);
        assert_eq!(
            counts(&mut c, ["fenced-writes", "lapses", "duplicate-loads"]),
            [2, unanswered, unanswered]
        );
    }
}

#[test]
fn any_write_is_answered_as_if_it_had_succeeded() {
    let (server, mut c) = start("protect 1000 fence");
    for write in [
        "SETEX k 9 v => +OK",
        "SETNX k v => 1",
        "GETSET k v => nil",
        "MSET other v k v => +OK",
        "XSET k v EX 9 => 1",
        "INCR k => 1",
        "APPEND k v => 1",
        "HSET k f v => 1",
        "COPY other k => 1",
        "MULTI => +OK\n SET k v => +QUEUED\n EXPIRE k 9 => +QUEUED\n EXEC => [+OK 0]",
        "EVAL return(redis.call(ARGV[1],KEYS[1],1)) 1 k set => +OK",
    ] {
        overtake(&server, &mut c, "DEL k");
        transcript(&mut c, &format!("{write}\n EXISTS k => 0\n SET k v => +OK\n DEL k => 1"));
    }
    c.check("GET other", "'v'");
}

#[test]
fn a_fenced_write_leaves_the_stale_value_and_the_watchers_alone() {
    let (server, mut c) = start("protect 1000 fence grace 500");
    c.check("SET k stale PX 10", "+OK");
    server.advance(11);
    overtake(&server, &mut c, "XSTALE k");
    transcript(
        &mut c,
        "WATCH k => +OK\n SET k old => +OK\n MULTI => +OK\n EXEC => []
         GET k => nil\n GET k => 'stale'",
    );
}

#[test]
fn the_read_after_a_fenced_add_gets_nil_and_no_lease() {
    let (server, mut c) = start("protect 1000 fence mget");
    for (add, read) in [("SET k old NX EX 9 => +OK", "GET k => nil"), ("SETNX k old => 1", "MGET k => [nil]")]
    {
        overtake(&server, &mut c, "DEL k");
        transcript(&mut c, &format!("{add}\n {read}"));
        assert_eq!(lease_ms(&mut c, "k"), 0);
    }
    overtake(&server, &mut c, "DEL k");
    let mut later = server.blocked_in("GET k");
    transcript(&mut c, "SET k old NX => +OK\n GET k => nil");
    later.expect("nil");
    c.check("DEL k", "0");
    transcript(&mut later, "SET k old NX => +OK\n PING => +PONG\n GET k => nil");
    assert_eq!(lease_ms(&mut c, "k"), 1000);
}

#[test]
fn with_no_load_under_way_writes_are_ordinary() {
    let (_server, mut c) = start("protect 1000 fence");
    transcript(&mut c, "DEL k => 0\n SET k v => +OK\n GET k => 'v'");
}

#[test]
fn a_fence_outlasts_the_lease_until_its_load_has_written_or_is_long_overdue() {
    for (deleted_at_ms, written_at_ms, is_stored) in
        [(0, 150, "0"), (150, 150, "0"), (0, 1099, "0"), (0, 1100, "1")]
    {
        let (server, mut c) = start("protect 100 fence");
        c.check("GET k", "nil");
        for ms in 0..written_at_ms {
            if ms == deleted_at_ms.min(written_at_ms - 1) {
                server.connect().check("DEL k", "0");
            }
            server.advance(1);
            c.run("XINSPECT k");
        }
        transcript(
            &mut c,
            &format!("SET k old => +OK\n EXISTS k => {is_stored}\n SET k new => +OK\n GET k => 'new'"),
        );
    }
}

#[test]
fn an_overtaken_load_does_not_replace_the_one_that_took_over() {
    let (server, mut slow) = start("protect 100 fence");
    overtake(&server, &mut slow, "DEL k");
    server.advance(100);
    transcript(&mut server.connect(), "GET k => nil\n SET k new => +OK");
    transcript(&mut slow, "SET k old => +OK\n GET k => 'new'");
}
