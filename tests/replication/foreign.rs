//! Following Redis: what is particular to it.

use herdless_testkit::{Cable, Client, Process, await_field, await_replica, eventually};

const FUNCTION: [&str; 3] =
    ["FUNCTION", "LOAD", "#!lua name=lib\nredis.register_function('f', function() return 1 end)"];

fn redis() -> (Process, Client) {
    let redis = Process::redis("redis-server", &["--repl-diskless-sync-delay", "0"]);
    let client = redis.connect();
    (redis, client)
}

fn follower(port: u16, flags: &[&str]) -> (Process, Client) {
    let replica = Process::herdless(&[flags, &["--replicaof", "127.0.0.1", &port.to_string()]].concat());
    let client = replica.connect();
    (replica, client)
}

#[needs("redis-server")]
#[test]
fn moving_in_keeps_deletes_and_gives_values_their_grace() {
    let (redis, mut old) = redis();
    ["SET page:dumped 1 EX 600", "SET gone 1"].into_iter().for_each(|command| old.check(command, "+OK"));
    let (herdless, mut new) = follower(redis.port, &["--rule", "page:* GRACE 60000"]);
    await_replica(&mut old, &mut new);
    let (_second, mut second) = follower(herdless.port, &[]);
    ["SET page:streamed 2 EX 600", "DEL gone", "RPUSH q a"]
        .into_iter()
        .for_each(|command| old.prepare(command));
    old.check("WAIT 1 0", "1");
    new.check("REPLICAOF NO ONE", "+OK");
    for (key, value) in [("page:dumped", "1"), ("page:streamed", "2")] {
        new.check(&format!("XSTALE {key}"), "1");
        assert_eq!(new.call(&["XGET", key]).items()[0].text(), value);
    }
    await_replica(&mut new, &mut second);
    for client in [&mut new, &mut second] {
        client.check("EXISTS gone q", "1");
    }
}

#[needs("redis-server")]
#[test]
fn an_expiry_that_passed_on_the_way_is_left_to_redis() {
    let (redis, mut old) = redis();
    let cable = Cable::to(redis.port);
    let mut node = super::Node::start(&format!("--replicaof 127.0.0.1 {}", cable.port));
    await_replica(&mut old, &mut node.client);
    // The simulated clock is years ahead.
    node.server.jump_wall_clock(100 * 365 * 86_400_000);
    for command in [
        "SET a 1 EX 600",
        "HSET h f 1",
        "HEXPIRE h 600 FIELDS 1 f",
        "EXPIRE h 600",
        "PERSIST a",
        "PERSIST h",
        "HPERSIST h FIELDS 1 f",
    ] {
        old.prepare(command);
    }
    await_replica(&mut old, &mut node.client);
    node.says("GET a => '1'\n HGET h f => '1'");
}

#[needs("redis-server")]
#[test]
fn what_cannot_be_held_stops_the_link_with_its_reason_unless_it_may_be_skipped() {
    for (is_in_dump, reason) in [(true, "a library of functions"), (false, "the command 'FUNCTION'")] {
        let (redis, mut old) = redis();
        if is_in_dump {
            assert_eq!(old.call(&FUNCTION).text(), "lib");
        }
        let (herdless, mut new) = follower(redis.port, &[]);
        if !is_in_dump {
            await_replica(&mut old, &mut new);
            assert_eq!(old.call(&FUNCTION).text(), "lib");
        }
        old.check("SET after 1", "+OK");
        await_field(&mut new, "master_link_stopped", 1);
        assert!(new.info("master_link_error").contains(reason) && new.info("master_link_status") == "down");
        eventually("it is logged", || herdless.log().contains(reason));
        new.check("GET after", "nil");
        new.check("CONFIG SET skip-unloadable-keys yes", "+OK");
        await_field(&mut new, "master_link_status", "up");
        old.check("FUNCTION FLUSH", "+OK");
        await_replica(&mut old, &mut new);
        new.check("GET after", "'1'");
        assert_eq!(new.info("master_link_skipped"), "2");
    }
}

#[needs("redis-server")]
#[test]
fn a_skipped_command_leaves_no_old_value() {
    let (redis, mut old) = redis();
    let (_herdless, mut new) = follower(redis.port, &["--skip-unloadable-keys", "yes"]);
    old.check("SET k old", "+OK");
    await_replica(&mut old, &mut new);
    ["ARSET array 0 a", "RENAME array k"].into_iter().for_each(|command| old.prepare(command));
    await_replica(&mut old, &mut new);
    new.check("EXISTS k array", "0");
}
