//! `auto-protect`: what it learns, and that it then ends herds.

mod harm;
mod travel;

use herdless_testkit::{Client, eventually};

use super::rules::groups::READS;
use crate::harness::{Simulated, pipeline, read_pipeline, send_pipeline, transcript};

/// Loads two dozen keys of a shape, one after the other.
pub fn load_some(server: &Simulated, prefix: &str, load_ms: u64) {
    let mut c = server.connect();
    for id in 100..124 {
        c.check(&format!("GET {prefix}{id}"), "nil");
        server.advance(load_ms);
        c.check(&format!("SET {prefix}{id} v EX 60"), "+OK");
    }
}

/// A server that knows `page:*`, whose loads take 50 ms.
fn taught(flags: &str) -> Simulated {
    let server = Simulated::start(flags);
    load_some(&server, "page:", 50);
    server
}

/// Has each client send `read`, and gives those who were answered at once, with their replies, and those who wait.
fn arrive(server: &Simulated, clients: Vec<Client>, read: &str) -> (Vec<(Client, String)>, Vec<Client>) {
    let (mut probe, mut answered, mut waiting) = (server.connect(), Vec::new(), Vec::new());
    for mut client in clients {
        let before = probe.info_in("stampede", "waiters");
        let (head, last) = read.rsplit_once("; EXEC").map_or(("", read), |(head, _)| (head, "EXEC"));
        let head = if head.is_empty() { String::new() } else { pipeline(&mut client, head) + "; " };
        send_pipeline(&mut client, last);
        eventually("it is answered or waits", || {
            client.has_input() || probe.info_in("stampede", "waiters") != before
        });
        if client.has_input() {
            let replies = head + &read_pipeline(&mut client, last);
            answered.push((client, replies));
        } else {
            waiting.push(client);
        }
    }
    (answered, waiting)
}

fn crowd(server: &Simulated) -> Vec<Client> {
    (0..10).map(|_| server.connect()).collect()
}

/// Ten callers read at once, and those who miss load for `load_ms`. Gives the number of loads.
fn herd_of(server: &Simulated, [read, fill]: [&str; 2], load_ms: u64) -> usize {
    let (mut loaders, mut waiting) = arrive(server, crowd(server), read);
    server.advance(load_ms);
    loaders.iter_mut().for_each(|(loader, _)| _ = pipeline(loader, fill));
    waiting.iter_mut().for_each(|waiter| assert!(!["nil", "[]"].contains(&&*waiter.read().to_string())));
    loaders.len()
}

pub fn herd(server: &Simulated, key: &str, load_ms: u64) -> usize {
    herd_of(server, [&format!("GET {key}"), &format!("SET {key} v EX 60")], load_ms)
}

/// The fields `protected`, `cause` and `auto-protect` of a shape.
fn standing(server: &Simulated, pattern: &str) -> String {
    let reply = server.connect().run("XADVISE");
    let row = reply.items().iter().find(|row| row.field("pattern").text() == pattern).unwrap();
    ["protected", "cause", "auto-protect"].map(|name| row.field(name).to_string()).join(" ")
}

#[test]
fn the_first_herd_of_a_known_shape_is_one_load_after_an_expiry_a_delete_or_a_flush() {
    let server = taught("");
    assert_eq!(standing(&server, "page:*"), "1 nil nil");
    assert_eq!(herd(&server, "page:1", 50), 1);
    server.advance(60_001);
    assert_eq!(herd(&server, "page:1", 50), 1);
    for removal in ["DEL page:1", "FLUSHALL"] {
        server.connect().prepare(removal);
        assert_eq!(herd(&server, "page:1", 799), 1, "{removal}");
    }
    assert_eq!(herd(&server, "user:1", 50), 10);
    server.connect().check("XRULE LIST", "[]");
}

#[test]
fn a_lone_key_stampedes_once_however_it_is_read() {
    for [read, fill, ..] in READS {
        let server = Simulated::start("");
        for loads in [10, 1, 1] {
            assert_eq!(herd_of(&server, [read, fill], 300), loads, "{read}");
            server.advance(10_001);
        }
    }
}

#[test]
fn it_learns_that_loaders_use_mget_or_look_twice() {
    let server = Simulated::start("");
    for loads in [10, 1] {
        assert_eq!(
            herd_of(&server, ["MGET price:1 price:2", "MSETEX 2 price:1 v price:2 v EX 1"], 50),
            loads
        );
        server.advance(1001);
    }
    let mut c = server.connect();
    for id in 0..30 {
        transcript(&mut c, &format!("GET page:{id} => nil\n GET page:{id} => nil"));
        server.advance(50);
        c.check(&format!("SET page:{id} v EX 60"), "+OK");
    }
    assert_eq!(herd(&server, "page:99", 50), 1);
}

#[test]
fn by_default_every_reply_is_one_that_redis_could_give() {
    let server = taught("");
    let mut c = server.connect();
    transcript(
        &mut c,
        "GET page:1 => nil\n KEYS page:1 => []\n DEL page:1 => 0\n SET page:1 v PX 1000 => +OK",
    );
    server.advance(1000);
    (0..200).for_each(|_| c.check("GET page:1", "'v'"));
    server.advance(1);
    c.check("GET page:1", "nil");
    let mut waiter = server.blocked_in("GET page:1");
    server.advance(800);
    waiter.expect("nil");
}

#[test]
fn an_explicit_rule_wins_even_with_no_words() {
    let server = taught("");
    server.connect().check("XRULE SET page:1*", "+OK");
    assert_eq!([herd(&server, "page:1", 50), herd(&server, "page:2", 50)], [10, 1]);
    assert_eq!(standing(&server, "page:*"), "0 'its rule has no PROTECT' nil");
}

#[test]
fn it_is_live_and_takes_its_words_as_a_rule_does() {
    let server = taught("--auto-protect Yes grace 5 EARLY");
    transcript(
        &mut server.connect(),
        "CONFIG GET auto-protect => ['auto-protect' 'yes early grace 5']
         CONFIG SET auto-protect 'yes budget 3 wait 2000' => +OK
         CONFIG GET auto-protect => ['auto-protect' 'yes wait 2000 budget 3']",
    );
    for (value, reason) in [
        ("''", "'yes' or 'no'"),
        ("early", "'yes' or 'no'"),
        ("'no early'", "unknown option 'early'"),
        ("'yes fence'", "unknown option 'fence'"),
        ("'yes wait'", "WAIT must be a whole number"),
        ("'yes wait 600001'", "over max-lease-time"),
        ("'yes early early'", "EARLY is given twice"),
    ] {
        let refusal = server.connect().run(&format!("CONFIG SET auto-protect {value}")).to_string();
        assert!(refusal.starts_with("-ERR") && refusal.contains(reason), "{refusal}");
    }
    assert_eq!(herd(&server, "page:1", 1999), 1);
    server.connect().check("CONFIG SET auto-protect no", "+OK");
    assert_eq!(herd(&server, "page:2", 50), 10);
    assert_eq!(standing(&server, "page:*"), "0 'auto-protect is off' 'yes'");
}

#[test]
fn it_does_not_need_advice() {
    assert_eq!(herd(&taught("--advice no"), "page:1", 50), 1);
}

/// Reads a key every 10 ms for this long, on a socket that cannot wait, and loads it for `load_ms` at each miss.
/// Gives the times at which loads began, and the most that ran at once.
fn read_hot_key(server: &Simulated, ms: u64, load_ms: u64, fills: bool) -> (Vec<u64>, usize) {
    let (mut c, mut began, mut running, mut most) = (server.connect(), Vec::new(), Vec::new(), 0);
    c.check("CLIENT SETINFO LIB-NAME ioredis", "+OK");
    c.check("SET page:1 v PX 3000", "+OK");
    for now in (0..ms).step_by(10) {
        if running.extract_if(.., |end| *end <= now).count() > 0 && fills {
            c.check("SET page:1 v PX 3000", "+OK");
        }
        for _ in 0..pipeline(&mut c, &["GET page:1"; 4].join("; ")).matches("nil").count() {
            began.push(now);
            running.push(now + load_ms);
        }
        most = most.max(running.len());
        server.advance(10);
    }
    (began, most)
}

#[test]
fn with_early_a_hot_key_is_loaded_once_for_each_expiry() {
    let (began, most) = read_hot_key(&taught("--random-seed 1 --auto-protect yes early"), 15_500, 50, true);
    assert_eq!((began.len(), most), (5, 1));
}

#[test]
fn with_grace_too_a_slow_or_failing_origin_gets_one_load_at_a_time() {
    const FLAGS: &str = "--random-seed 1 --auto-protect yes early grace 30000";
    let (began, most) = read_hot_key(&taught(FLAGS), 17_000, 500, true);
    assert_eq!((began.len(), most), (5, 1));
    let (began, most) = read_hot_key(&taught(FLAGS), 20_000, 50, false);
    let pauses: Vec<u64> = began.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!((&*pauses, most), (&[800, 1600, 3200, 6400][..], 1));
}

#[test]
fn a_budget_spares_the_origin_many_cold_keys_at_once() {
    let server = taught("--auto-protect yes budget 1");
    let mut c = server.connect();
    c.check("GET page:1", "nil");
    let mut next = server.blocked_in("GET page:2");
    c.check("SET page:1 v", "+OK");
    next.expect("nil");
}

#[test]
fn a_value_with_a_grace_of_its_own_is_not_served_stale_to_plain_reads() {
    let server = taught("");
    let mut c = server.connect();
    c.check("XSET page:1 old PX 10 GRACE 60000", "1");
    server.advance(11);
    c.check("GET page:1", "nil");
    let mut waiter = server.blocked_in("GET page:1");
    server.advance(800);
    waiter.expect("nil");
}

#[test]
fn readers_who_delete_stale_values_get_no_more_of_them() {
    let server = taught("--auto-protect yes grace 30000");
    let mut loader = server.connect();
    for is_first in [true, false] {
        loader.check("SET page:1 old PX 10", "+OK");
        server.advance(11);
        loader.check("GET page:1", "nil");
        if is_first {
            transcript(&mut server.connect(), "GET page:1 => 'old'\n DEL page:1 => 0");
        }
        let mut waiter = server.blocked_in("GET page:1");
        loader.check("SET page:1 new", "+OK");
        waiter.expect("'new'");
    }
}

#[test]
fn a_memoized_functions_version_is_never_taken_away_while_it_can_be_served() {
    let server = Simulated::start("--auto-protect yes early grace 30000");
    let mut c = server.connect();
    transcript(
        &mut c,
        "MGET app.price_memver => [nil]\n SET app.price_memver v EX 1 => +OK\n SET app.price_memver v EX 1 => +OK",
    );
    for ms in [990, 990, 5000] {
        server.advance(ms);
        (0..50).for_each(|_| c.check("MGET app.price_memver", "['v']"));
    }
}
