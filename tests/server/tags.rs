//! Tags, case by case. `simulation/tags.rs` has the races with loads.

use herdless_testkit::{Client, eventually};

use super::leases::{grant, granted};
use crate::harness::{Simulated, transcript};

fn start() -> (Simulated, Client) {
    let server = Simulated::start("");
    let client = server.connect();
    (server, client)
}

/// In a transaction, so that no sweep comes between the commands. Returns the last reply.
fn at_once(client: &mut Client, commands: &[&str]) -> String {
    client.check("MULTI", "+OK");
    commands.iter().for_each(|command| client.check(command, "+QUEUED"));
    client.run("EXEC").items().last().unwrap().to_string()
}

#[test]
fn every_command_sees_a_delete_at_once_and_memory_follows() {
    let (server, mut c) = start();
    for (command, reply) in [
        ("GET k", "nil"),
        ("EXISTS k", "0"),
        ("TTL k", "-2"),
        ("MGET k k", "[nil nil]"),
        ("KEYS *", "[]"),
        ("SCAN 0", "['0' []]"),
        ("RANDOMKEY", "nil"),
        ("DUMP k", "nil"),
        ("DEL k", "0"),
        ("COPY k other", "0"),
        ("RENAME k other", "-ERR no such key"),
        ("EVAL \"return redis.call('get', 'k')\" 0", "nil"),
        ("LPUSH k item", "1"),
    ] {
        c.check("XSET k v EX 9 GRACE 9000 TAGS 2 a b", "1");
        assert_eq!(at_once(&mut c, &["XTAG DEL unknown b", command]), reply, "{command}");
    }
    (0..50).for_each(|number| c.check(&format!("XSET k{number} v TAGS 2 all own{number}"), "1"));
    transcript(&mut c, "XSETNIL nil TAGS 1 all => 1 \n XSET spared v TAGS 1 ALL => 1 \n DEL k => 1");
    assert_eq!(c.info("tags"), "52");
    transcript(&mut c, "SELECT 1 => +OK \n XTAG DEL ALL => +OK \n SELECT 0 => +OK \n xtag del all => +OK");
    server.await_info("tags", 1);
    transcript(&mut c, "DBSIZE => 1 \n DEL spared => 1");
    assert_eq!(c.info("mem_tags"), "0");
}

#[test]
fn a_value_is_stale_from_the_invalidation_and_never_gains_time() {
    let (server, mut c) = start();
    transcript(&mut c, "XSET k v GRACE 1000 TAGS 1 t => 1 \n XSET brief v TAGS 1 t => 1");
    assert_eq!(at_once(&mut c, &["XTAG STALE t", "KEYS *"]), "['k']");
    server.advance(400);
    transcript(
        &mut c,
        "XSET later v GRACE 1000 TAGS 1 t => 1 \n XTAG STALE t => +OK \n MGET k later => [nil nil]",
    );
    assert_eq!(
        ["k", "later"].map(|key| c.run(&format!("XINSPECT {key}")).field("grace-ms").int()),
        [600, 1000]
    );
    grant(&mut c, "XGET k");
    c.check("XGET k WITHTAGS", "['v' 'use' 'stale' nil 0 ['t']]");
    assert_eq!(at_once(&mut c, &["XTAG DEL t", "XGET k WITHTAGS"]), "[nil 'wait' 'miss' nil 100 []]");
}

#[test]
fn tags_go_where_the_windows_go() {
    let (_server, mut c) = start();
    for (command, db, key, keeps) in [
        ("EXPIRE k 5", 0, "k", true),
        ("PERSIST k", 0, "k", true),
        ("GETEX k PX 77", 0, "k", true),
        ("INCR k", 0, "k", true),
        ("APPEND k 0", 0, "k", true),
        ("SETRANGE k 5000 x", 0, "k", true),
        ("SET k 2 KEEPTTL", 0, "k", true),
        ("RENAME k new", 0, "new", true),
        ("COPY k new", 0, "new", true),
        ("COPY k new DB 2", 2, "new", true),
        ("MOVE k 3", 3, "k", true),
        ("SET k 2", 0, "k", false),
        ("XSET k 2", 0, "k", false),
        ("XSET k 2 TAGS 0", 0, "k", false),
    ] {
        transcript(&mut c, "FLUSHALL => +OK \n SELECT 0 => +OK \n XSET k 1 EX 9 TAGS 3 b a b => 1");
        c.prepare(command);
        transcript(
            &mut c,
            &format!("SELECT {} => +OK \n XTAG DEL a => +OK \n SELECT {db} => +OK", u8::from(db == 0)),
        );
        let tags = c.run(&format!("LEASE {key} WITHTAGS")).items()[5].to_string();
        assert_eq!(tags, if keeps { "['b' 'a']" } else { "[]" }, "{command}");
        transcript(&mut c, &format!("XTAG DEL a => +OK \n EXISTS {key} => {}", u8::from(!keeps)));
    }
}

#[test]
fn swapped_databases_take_their_tags_and_pending_invalidations_along() {
    let (_server, mut c) = start();
    transcript(&mut c, "XSET gone v TAGS 1 a => 1 \n XSET kept v TAGS 1 b => 1");
    let commands = ["XTAG DEL a", "SWAPDB 0 1", "XTAG DEL b", "SELECT 1", "MGET gone kept"];
    assert_eq!(at_once(&mut c, &commands), "[nil 'v']");
    transcript(&mut c, "XTAG DEL b => +OK \n EXISTS kept => 0");
}

#[test]
fn bad_tags_get_an_error_and_change_nothing() {
    let (_server, mut c) = start();
    let (longest, many) = ("x".repeat(256), |count| (0..count).map(|n| format!(" t{n}")).collect::<String>());
    transcript(
        &mut c,
        &format!(
            "XSET k v TAGS 10000 {longest} {} EX 5 => 1
             XSET k new TAGS 10001 {} => -ERR a value may have 10000 tags at most
             XSETNIL k TAGS 1 {longest}x => -ERR a tag may have 256 bytes at most
             XSET k new TAGS 2 a => -ERR TAGS is followed by fewer tags than its number
             XSET k new TAGS a b => -ERR TAGS must be followed by the number of tags, and then by the tags
             XSET k new TAGS -1 => -ERR TAGS must be followed by the number of tags, and then by the tags
             XSET k new TAGS 1 a TAGS 1 b => -ERR TAGS is given twice
             XTAG DEL t0 {longest}x => -ERR a tag may have 256 bytes at most
             XTAG DEL => -ERR wrong number of arguments for 'xtag|del' command
             GET k => 'v'
             XTAG DEL {longest} => +OK
             GET k => nil",
            many(9999),
            many(10_001)
        ),
    );
}

#[test]
fn a_flush_does_not_let_a_later_waiter_have_an_overtaken_fill() {
    let (server, mut c) = start();
    let token = grant(&mut c, "LEASE k");
    let mut first = server.blocked_in("LEASE k WAIT 5000");
    let mut early = server.blocked_in("LEASE k WAIT 5000 WITHTAGS");
    c.check("XTAG DEL t", "+OK");
    let mut late = server.blocked_in("LEASE k WAIT 5000 WITHTAGS");
    c.check("FLUSHALL", "+OK");
    let second = granted(&mut first);
    c.check(&format!("XSET k old TOKEN {token} TAGS 1 t"), "0");
    early.expect("['old' 'use' 'fresh' nil 0 ['t']]");
    c.check(&format!("XSETNIL k TOKEN {second} TAGS 2 t u"), "1");
    late.expect("[nil 'use' 'fresh' nil -1 ['t' 'u']]");
}

#[test]
fn watchers_trackers_and_subscribers_hear_of_it() {
    for (how, event) in [("DEL", "del"), ("STALE", "expired")] {
        let (server, mut c) = start();
        let [mut watcher, mut tracker, mut broadcast, mut subscriber] = [(); 4].map(|()| server.connect());
        transcript(
            &mut c,
            "XSET k v GRACE 1000 TAGS 1 t => 1 \n CONFIG SET notify-keyspace-events KA => +OK",
        );
        for (client, options) in [(&mut tracker, "NOLOOP"), (&mut broadcast, "BCAST")] {
            client.prepare("HELLO 3");
            transcript(client, &format!("CLIENT TRACKING ON {options} => +OK \n GET k => 'v'"));
        }
        subscriber.prepare("SUBSCRIBE __keyspace@0__:k");
        watcher.check("WATCH k", "+OK");
        c.check(&format!("XTAG {how} t"), "+OK");
        c.check("WATCH k", "+OK");
        watcher.check("MULTI", "+OK");
        assert!(watcher.run("EXEC").is_nil());
        for client in [&mut tracker, &mut broadcast] {
            assert!(client.read().to_string().contains("'invalidate' ['k']"));
        }
        assert_eq!(subscriber.read().items()[2].text(), event);
        assert_eq!(at_once(&mut c, &["PING"]), "+PONG", "a watch from after the invalidation holds");
    }
}

#[test]
fn a_transaction_on_another_thread_sees_all_of_an_invalidation_or_none() {
    let (server, mut c) = start();
    let mut readers = [(); 2].map(|()| server.connect());
    let keys: Vec<_> = (0..32).map(|number| format!("k{number}")).collect();
    let writes: Vec<_> = keys.iter().map(|key| format!("XSET {key} v TAGS 1 t")).collect();
    let exists = format!("EXISTS {}", keys.join(" "));
    for _ in 0..30 {
        at_once(&mut c, &writes.iter().map(String::as_str).collect::<Vec<_>>());
        readers.iter_mut().for_each(|reader| (0..8).for_each(|_| reader.send(&exists)));
        c.check("XTAG DEL t", "+OK");
        for reader in &mut readers {
            (0..8).for_each(|_| assert!(matches!(reader.read().int(), 0 | 32)));
            reader.check(&exists, "0");
        }
    }
    eventually("the values are freed", || c.run("DBSIZE").int() == 0);
}

#[test]
fn xtag_is_for_users_who_may_write_every_key() {
    let (server, mut c) = start();
    for (rules, reply) in [
        ("~* +@stampede", "+OK"),
        ("%W~* +xtag|del", "+OK"),
        ("~app:* +@all", "-NOPERM No permissions to access a key"),
        ("%R~* +@all", "-NOPERM No permissions to access a key"),
        ("~* +@all -@write", "-NOPERM User app has no permissions to run the 'xtag|del' command"),
    ] {
        c.check(&format!("ACL SETUSER app reset on nopass {rules}"), "+OK");
        transcript(&mut server.connect(), &format!("AUTH app any => +OK \n XTAG DEL app:t => {reply}"));
    }
}
