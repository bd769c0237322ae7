//! `loads_saved` and `load_time_saved_ms`, and the same by shape and by key.

use crate::harness::{Simulated, teach_pages, transcript};
use crate::operations::scrape::{Scrape, monitored};

/// The loads, the loads saved and the milliseconds saved.
fn figures(server: &Simulated) -> String {
    let info = server.connect().run("INFO stampede");
    ["leased_loads", "loads_saved", "load_time_saved_ms"].map(|name| info.info_field(name)).join(" ")
}

fn shape(server: &Simulated, fields: &str) -> String {
    let reply = server.connect().run("XADVISE 1");
    fields.split(' ').map(|field| reply.items()[0].field(field).to_string()).collect::<Vec<_>>().join(" ")
}

fn token(server: &Simulated, read: &str) -> String {
    let reply = server.connect().run(read);
    assert_eq!(reply.items()[1].text(), "refresh");
    reply.items()[3].text()
}

#[test]
fn plain_readers_who_wait_are_saved_a_load_each() {
    let (server, metrics_port) = monitored("");
    let mut loader = server.connect();
    teach_pages(&mut loader);
    transcript(&mut loader, "CONFIG RESETSTAT => +OK \n GET page:{foo}:1 => nil");
    let mut waiters = [(); 3].map(|()| server.blocked_in("GET page:{foo}:1"));
    server.advance(200);
    assert_eq!(figures(&server), "0 0 0");
    loader.check("SET page:{foo}:1 v", "+OK");
    waiters.iter_mut().for_each(|waiter| waiter.expect("'v'"));
    loader.check("GET page:{foo}:1", "'v'");
    assert_eq!(figures(&server), "1 3 600");
    Scrape::of(metrics_port).has("herdless_loads_saved_total 3\n herdless_load_time_saved_seconds_total 0.6");
    assert_eq!(shape(&server, "loads loads-saved peak-herd"), "25 3 4");
}

#[test]
fn stale_values_count_once_the_load_is_stored() {
    let server = Simulated::start("");
    let mut client = server.connect();
    for (fill, expected) in [("DEL k", "1 0 0"), ("PING", "2 5 500")] {
        client.check("XSET k old PX 1000 GRACE 9000", "1");
        server.advance(1001);
        let token = token(&server, "XGET k");
        (0..5).for_each(|_| client.check("XGET k", "['old' 'use' 'stale' nil 0]"));
        server.advance(100);
        client.prepare(fill);
        client.prepare(&format!("XSET k new TOKEN {token}"));
        assert_eq!(figures(&server), expected);
    }
}

#[test]
fn an_early_refresh_counts_by_the_share_of_the_lifetime_that_was_used() {
    let server = Simulated::start("");
    let mut client = server.connect();
    client.check("XSET k old PX 1000", "1");
    server.advance(800);
    let token = token(&server, "XGET k BETA 1e15");
    // Some of these are picked too, and some are not.
    (0..20).for_each(|_| client.check("XGET k BETA 5", "['old' 'use' 'fresh' nil 200]"));
    server.advance(100);
    client.check(&format!("XSET k new TOKEN {token} PX 1000"), "1");
    assert_eq!(figures(&server), "1 16 1600");
}

#[test]
fn waiters_who_gave_up_or_came_before_the_load_do_not_count() {
    let server = Simulated::start("");
    token(&server, "LEASE k FOR 1000");
    let [mut successor, _early] = [(); 2].map(|()| server.blocked_in("LEASE k WAIT 9000"));
    server.advance(1000);
    let token = successor.read().items()[3].text();
    let [mut hasty, _patient] = ["LEASE k WAIT 50", "LEASE k WAIT 9000"].map(|read| server.blocked_in(read));
    server.advance(100);
    assert_eq!(hasty.read().items()[1].text(), "wait");
    successor.check(&format!("XSET k v TOKEN {token}"), "1");
    assert_eq!(figures(&server), "1 1 100");
}

#[test]
fn advice_covers_leases_and_auto_protect_learns_nothing_from_them() {
    let server = Simulated::start("--rule page:* grace 1000");
    let mut client = server.connect();
    for id in 0..20 {
        let tokens = [("XGET", "page"), ("LEASE", "page:x"), ("XGET", "user")]
            .map(|(read, name)| (name, token(&server, &format!("{read} {name}:{id}"))));
        let _waiter = server.blocked_in(&format!("LEASE page:{id} WAIT 1000"));
        server.advance(250);
        tokens
            .iter()
            .for_each(|(name, token)| client.check(&format!("XSET {name}:{id} v TOKEN {token}"), "1"));
    }
    token(&server, "XGET page:99");
    let fields =
        "pattern misses loads unfilled duplicate-loads load-ms loads-saved peak-herd protected cause rule";
    assert_eq!(shape(&server, fields), "'page:*' 21 20 1 0 250 20 2 1 nil nil");
    assert_eq!(client.run("XADVISE").items().len(), 3);
    transcript(&mut client, "DEL user:1 => 1 \n GET user:1 => nil \n DEL user:1 => 0");
    assert!(client.run("XINSPECT user:1").field("rule").is_nil());
}

#[test]
fn the_keys_with_waiters_are_listed_while_they_have_some() {
    let server = Simulated::start("");
    let (first, mut client) = (token(&server, "LEASE a"), server.connect());
    client.check("XTOP WAITING", "[]");
    let _waiter = server.blocked_in("LEASE a WAIT 9000");
    server.advance(30);
    token(&server, "LEASE b");
    let _waiters = [(); 2].map(|()| server.blocked_in("LEASE b WAIT 9000"));
    let (a, b) =
        ("['key' 'a' 'db' 0 'waiters' 1 'waited-ms' 30]", "['key' 'b' 'db' 0 'waiters' 2 'waited-ms' 0]");
    client.check("XTOP WAITING", &format!("[{b} {a}]"));
    client.check("XTOP 1 waiting", &format!("[{b}]"));
    client.check(&format!("XSET a v TOKEN {first}"), "1");
    transcript(
        &mut client,
        &format!("MULTI => +OK \n GET a => +QUEUED \n XTOP WAITING => +QUEUED \n EXEC => ['v' [{b}]]"),
    );
}
