//! Those who follow a key: `WATCH`, trackers and subscribers.

use herdless_testkit::Client;

use crate::harness::{Simulated, pipeline, transcript};

/// A way to change the key `k`, which was written with `XSET k v PX 100 GRACE 1000`, and its keyspace event.
type Change = (fn(&Simulated, &mut Client), &'static str);

const CHANGES: [Change; 7] = [
    (|_, c| c.check("APPEND k x", "2"), "append"),
    (|_, c| c.check("XSET k new", "1"), "set"),
    (|_, c| c.check("XSETNIL k", "1"), "del"),
    (|_, c| c.check("XSTALE k", "1"), "expired"),
    (|_, c| c.check("PERSIST k", "1"), "persist"),
    (|server, _| server.advance(200), "expired"),
    (
        |server, c| {
            c.check("CONFIG SET maxmemory 1", "+OK");
            server.advance(100);
            server.await_info("evicted_keys", 1);
            c.check("CONFIG SET maxmemory 0", "+OK");
        },
        "evicted",
    ),
];

#[test]
fn every_change_trips_watch_and_reaches_trackers_and_subscribers() {
    for (change, event) in CHANGES {
        let server = Simulated::start("--notify-keyspace-events KA");
        let [mut c, mut watcher, mut tracker, mut broadcast, mut subscriber] =
            [(); 5].map(|()| server.connect());
        c.check("XSET k v PX 100 GRACE 1000", "1");
        watcher.check("WATCH k", "+OK");
        [&mut tracker, &mut broadcast].into_iter().for_each(|client| client.prepare("HELLO 3"));
        transcript(&mut tracker, "CLIENT TRACKING ON => +OK\n GET k => 'v'");
        broadcast.check("CLIENT TRACKING ON BCAST PREFIX k", "+OK");
        subscriber.prepare("SUBSCRIBE __keyspace@0__:k");
        change(&server, &mut c);
        subscriber.expect(&format!("['message' '__keyspace@0__:k' '{event}']"));
        tracker.expect(">['invalidate' ['k']]");
        broadcast.expect(">['invalidate' ['k']]");
        transcript(&mut watcher, "MULTI => +OK\n EXEC => *nil");
    }
}

#[test]
fn watch_ignores_what_leaves_its_key_as_it_was() {
    let server = Simulated::start("");
    let mut c = server.connect();
    c.check("XSET stale v PX 10 GRACE 100", "1");
    server.advance(11);
    c.check("WATCH absent stale", "+OK");
    server.advance(500);
    c.prepare("XGET absent");
    transcript(&mut c, "DEL absent => 0\n FLUSHALL => +OK\n MULTI => +OK\n EXEC => []");
}

#[test]
fn invalidations_can_be_redirected_to_a_resp2_subscriber() {
    let server = Simulated::start("");
    let [mut c, mut listener] = [(); 2].map(|()| server.connect());
    let id = listener.run("CLIENT ID");
    listener.prepare("SUBSCRIBE __redis__:invalidate");
    c.check(&format!("CLIENT TRACKING ON REDIRECT {id} OPTIN"), "+OK");
    transcript(
        &mut c,
        "GET a => nil\n CLIENT CACHING YES => +OK\n GET b => nil\n GET c => nil\n MSET a 1 b 1 c 1 => +OK\n FLUSHDB => +OK",
    );
    listener.expect("['message' '__redis__:invalidate' ['b']]");
    listener.expect("['message' '__redis__:invalidate' nil]");
}

#[test]
fn noloop_and_optout_leave_keys_out() {
    let server = Simulated::start("");
    let [mut c, mut other] = [(); 2].map(|()| server.connect());
    c.prepare("HELLO 3");
    transcript(
        &mut c,
        "CLIENT TRACKING ON OPTOUT NOLOOP => +OK\n MGET own b => [nil nil]\n CLIENT CACHING NO => +OK\n GET a => nil\n SET own 1 => +OK",
    );
    other.check("MSET a 1 b 1", "+OK");
    c.expect(">['invalidate' ['b']]");
    c.check("PING", "+PONG");
}

#[test]
fn a_value_that_a_get_waited_for_is_not_left_in_a_client_s_cache() {
    let server = Simulated::start("--rule k protect 1000");
    let [mut c, mut tracker] = [(); 2].map(|()| server.connect());
    c.check("GET k", "nil");
    tracker.prepare("HELLO 3");
    tracker.check("CLIENT TRACKING ON", "+OK");
    tracker.send("GET k");
    server.await_info("waiters", 1);
    c.check("SET k v", "+OK");
    tracker.expect("'v'");
    c.check("DEL k", "1");
    tracker.expect(">['invalidate' ['k']]");
    c.check("GET k", "nil");
    tracker.send("GET k");
    server.await_info("waiters", 1);
    pipeline(&mut c, "SET k w; DEL k");
    tracker.expect("'w'");
    tracker.expect(">['invalidate' ['k']]");
}

#[test]
fn messages_reach_channels_and_patterns_in_order() {
    let server = Simulated::start("");
    let [mut c, mut subscriber] = [(); 2].map(|()| server.connect());
    transcript(
        &mut subscriber,
        "SUBSCRIBE news => ['subscribe' 'news' 1]\n PSUBSCRIBE n* => ['psubscribe' 'n*' 2]\n PING => ['pong' '']",
    );
    assert!(subscriber.run("GET k").to_string().starts_with("-ERR Can't execute 'get'"));
    transcript(
        &mut c,
        "PUBLISH news 1 => 2\n PUBSUB CHANNELS => ['news']\n PUBSUB NUMSUB news => ['news' 1]\n PUBSUB NUMPAT => 1",
    );
    subscriber.send("UNSUBSCRIBE");
    ["['message' 'news' '1']", "['pmessage' 'n*' 'news' '1']", "['unsubscribe' 'news' 1]"]
        .iter()
        .for_each(|push| subscriber.expect(push));
    drop(subscriber);
    server.await_info("pubsub_patterns", 0);
}

#[test]
fn keys_over_the_tracking_limit_are_invalidated() {
    let server = Simulated::start("");
    let [mut c, mut tracker] = [(); 2].map(|()| server.connect());
    tracker.prepare("HELLO 3");
    transcript(&mut tracker, "CLIENT TRACKING ON NOLOOP => +OK\n MGET a b c => [nil nil nil]");
    tracker.check("CONFIG SET tracking-table-max-keys 1", "+OK");
    (0..2).for_each(|_| assert_eq!(tracker.read().items()[0].text(), "invalidate"));
    tracker.check("PING", "+PONG");
    assert_eq!(c.info("tracking_total_keys"), "1");
}

#[test]
fn a_served_blocking_command_is_logged_and_replies_before_its_own_invalidation() {
    let server = Simulated::start("--slowlog-log-slower-than 0");
    let [mut c, mut tracker] = [(); 2].map(|()| server.connect());
    tracker.prepare("HELLO 3");
    transcript(&mut tracker, "CLIENT TRACKING ON => +OK\n LLEN to => 0");
    tracker.send("BLMOVE from to LEFT LEFT 0");
    server.await_info("blocked_clients", 1);
    let logged = |c: &mut Client| c.run("SLOWLOG GET -1").to_string().matches("BLMOVE").count();
    assert_eq!(logged(&mut c), 0);
    c.check("RPUSH from a", "1");
    tracker.expect("'a'");
    tracker.expect(">['invalidate' ['to']]");
    assert_eq!(logged(&mut c), 1);
}

#[test]
fn an_eviction_is_announced_before_the_reply_even_if_it_was_not_enough() {
    let server = Simulated::start("--maxmemory 1mb");
    let mut c = server.connect();
    c.prepare("HELLO 3");
    c.check("CLIENT TRACKING on", "+OK");
    c.check("SET k v EX 100", "+OK");
    c.prepare("GET k");
    let commands = [&["SETBIT", "lasting", "16000000", "1"][..], &["GETBIT", "lasting", "0"]];
    c.send_bytes(&commands.map(herdless_testkit::encode).concat());
    c.expect("0");
    c.expect(">['invalidate' ['k']]");
    c.expect("0");
}
