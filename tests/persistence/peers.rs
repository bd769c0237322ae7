//! To and from the real Redis and Valkey.

use std::process::Command;

use herdless_testkit::{Client, peer};

use super::data::{Contents, fill, send_all};
use super::{Dir, assert_mentions};

pub const PEERS: [&str; 2] = ["redis-server", "valkey-server"];

fn there_and_back(program: &str, flags: &[&str]) {
    let dir = Dir::new();
    let (_first, mut client) = dir.peer(program, flags);
    fill(&mut client);
    let contents = Contents::of(&mut client);
    client.check("SAVE", "+OK");

    let (_herdless, mut client) = dir.herdless(&[]);
    contents.assert_held_by(&mut client);
    client.check("SAVE", "+OK");
    assert!(dir.read().starts_with(b"REDIS0011"));

    let (_second, mut client) = dir.peer(program, &[]);
    contents.assert_held_by(&mut client);
}

#[needs("redis-server")]
#[test]
fn every_type_comes_from_redis_and_goes_back() {
    there_and_back("redis-server", &[]);
}

#[needs("valkey-server")]
#[test]
fn every_type_comes_from_valkey_and_goes_back() {
    there_and_back("valkey-server", &[]);
}

#[needs("redis-server", "valkey-server")]
#[test]
fn settings_that_change_the_dump_change_nothing_in_it() {
    let packed = "--hash-max-listpack-value 99999 --zset-max-listpack-value 99999 --set-max-listpack-value 99999 \
                  --list-max-listpack-size 4 --list-compress-depth 1 --maxmemory-policy allkeys-lru";
    let plain = "--rdbcompression no --rdbchecksum no --hash-max-listpack-entries 0 --zset-max-listpack-entries 0 \
                 --set-max-intset-entries 0 --set-max-listpack-entries 0 --maxmemory-policy allkeys-lfu";
    for (program, flags) in PEERS.into_iter().flat_map(|program| [(program, packed), (program, plain)]) {
        there_and_back(program, &flags.split_whitespace().collect::<Vec<_>>());
    }
}

#[needs("redis-server", "valkey-server")]
#[test]
fn the_dump_of_a_cluster_node_loads() {
    for program in PEERS {
        let (dir, bus_port) = (Dir::new(), herdless_testkit::free_port().to_string());
        let flags = ["--cluster-enabled", "yes", "--cluster-port", &bus_port];
        let (_peer, mut client) = dir.peer(program, &flags);
        client.check("CLUSTER ADDSLOTSRANGE 0 16383", "+OK");
        herdless_testkit::eventually("the cluster is up", || client.run("SET a 1").to_string() == "+OK");
        client.check("SAVE", "+OK");
        dir.herdless(&[]).1.check("GET a", "'1'");
    }
}

#[needs("redis-check-rdb", "redis-server", "valkey-server")]
#[test]
fn redis_checks_our_dump_and_sees_only_live_keys() {
    let dir = Dir::new();
    let (_herdless, mut client) = dir.herdless(&[]);
    fill(&mut client);
    client.check("XSET fresh value EX 9999 GRACE 9999999", "1");
    let live = Contents::of(&mut client);
    for command in [
        "XSET stale v EX 999 GRACE 9999999",
        "XSTALE stale",
        "XSETNIL absent",
        "XRULE SET a* GRACE 5",
        "SAVE",
    ] {
        send_all(&mut client, command, []);
    }
    let checker = peer("redis-check-rdb");
    let output = Command::new(checker).arg(dir.dump()).output().unwrap();
    assert_mentions(&String::from_utf8_lossy(&output.stdout), &["Checksum OK", "RDB looks OK"]);
    for (_peer, mut client) in PEERS.map(|program| dir.peer(program, &[])) {
        live.assert_held_by(&mut client);
    }
}

pub fn copy_keys(from: &mut Client, to: &mut Client) {
    for key in from.run("KEYS *").items().iter().map(|key| key.bytes()) {
        let payload = from.call(&[b"DUMP", key]);
        let expiry = from.call(&[b"PEXPIRETIME", key]).int().max(0).to_string();
        let reply = to.call(&[b"RESTORE", key, expiry.as_bytes(), payload.bytes(), b"ABSTTL"]);
        assert_eq!(reply.to_string(), "+OK", "{}", key.escape_ascii());
    }
}

#[needs("redis-server", "valkey-server")]
#[test]
fn payloads_go_both_ways() {
    for program in PEERS {
        let dir = Dir::new();
        let (_peer, mut theirs) = dir.peer(program, &[]);
        let (_herdless, mut ours) = dir.herdless(&[]);
        fill(&mut theirs);
        let mut contents = Contents::of(&mut theirs);
        contents.0.retain(|(db, _), _| *db == 0);
        copy_keys(&mut theirs, &mut ours);
        contents.assert_held_by(&mut ours);
        theirs.check("FLUSHALL", "+OK");
        copy_keys(&mut ours, &mut theirs);
        contents.assert_held_by(&mut theirs);
    }
}

/// Makes what herdless lacks, as far as the peer has it, and returns the phrases that name it.
fn add_foreign_data(client: &mut Client) -> Vec<&'static str> {
    let library = "#!lua name=library\nredis.register_function('f', function() return 1 end)";
    send_all(client, "FUNCTION LOAD", [library.into()]);
    for command in ["SELECT 16", "SET far away", "SELECT 0"] {
        send_all(client, command, []);
    }
    let mut phrases = vec![
        "a library of functions",
        "a key in a database past 15, the last that the setting databases allows ('far')",
    ];
    if !client.run("COMMAND INFO arset").items()[0].is_nil() {
        send_all(client, "ARSET x:array 100000 short 12 1.5", ["long".repeat(20)]);
        send_all(client, "ARINSERT x:array item", []);
        phrases.push("an array ('x:array')");
    }
    phrases
}

#[needs("redis-server", "valkey-server")]
#[test]
fn what_herdless_lacks_is_named_and_skipped_only_on_request() {
    for program in PEERS {
        let dir = Dir::new();
        let (_peer, mut theirs) = dir.peer(program, &["--databases", "17"]);
        fill(&mut theirs);
        let phrases = add_foreign_data(&mut theirs);
        theirs.check("SAVE", "+OK");
        let original = dir.read();
        for flags in [&[][..], &["--skip-bad-dump", "yes"]] {
            assert_mentions(&dir.refusal(flags), &[&phrases[..], &["--skip-unloadable-keys yes"]].concat());
        }

        let (herdless, mut ours) = dir.herdless(&["--skip-unloadable-keys", "yes"]);
        assert_mentions(&herdless.log(), &phrases);
        for key in theirs.run("KEYS x:*").items().iter().map(|key| key.bytes()) {
            let reply = ours.call(&[b"RESTORE", key, b"0", theirs.call(&[b"DUMP", key]).bytes()]);
            assert_mentions(&reply.to_string(), &["-ERR DUMP payload holds a"]);
            assert!(theirs.call(&[b"DEL", key]).int() <= 1);
        }
        Contents::of(&mut theirs).assert_held_by(&mut ours);
        ours.check("SAVE", "+OK");
        assert!(std::fs::read(&dir.others()[0]).unwrap() == original);
    }
}
