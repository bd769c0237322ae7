//! Following Redis: what is particular to it.

use std::io::Write;
use std::net::TcpListener;

use herdless_testkit::{Cable, Client, Process, await_field, await_replica, encode, eventually};

use crate::harness::transcript;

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

#[needs("redis-server", "valkey-server")]
#[test]
fn the_stream_of_a_replica_goes_on_in_the_database_that_its_dump_names() {
    for program in ["redis-server", "valkey-server"] {
        let primary = Process::redis(program, &["--repl-diskless-sync-delay", "0"]);
        let flags =
            ["--repl-diskless-sync-delay", "0", "--replicaof", "127.0.0.1", &primary.port.to_string()];
        let (between, mut application) = (Process::redis(program, &flags), primary.connect());
        await_field(&mut between.connect(), "master_link_status", "up");
        transcript(&mut application, "SELECT 1 => +OK\n MSET price old session 1 => +OK\n WAIT 1 0 => 1");
        let (_herdless, mut new) = follower(between.port, &[]);
        await_replica(&mut application, &mut new);
        transcript(&mut application, "SET price new => +OK\n DEL session => 1");
        await_replica(&mut application, &mut new);
        transcript(&mut new, "DBSIZE => 0\n SELECT 1 => +OK\n MGET price session => ['new' nil]");
    }
}

#[needs("redis-server")]
#[test]
fn what_the_primary_has_allowed_is_not_refused_here() {
    let (redis, mut old) = redis();
    let (_herdless, mut new) = follower(redis.port, &["--proto-max-bulk-len", "1mb"]);
    await_replica(&mut old, &mut new);
    old.prepare("EVAL \"for i = 1, 700 do redis.call('XADD', 's', '*', 'f', i) end\" 0");
    old.prepare("XADD s MAXLEN ~ 300 LIMIT 100 * f v");
    transcript(&mut old, "XTRIM s MAXLEN ~ 300 LIMIT 100 => 100\n SETRANGE long 2000000 x => 2000001");
    old.check("SETBIT bits 16000000 1", "0");
    let payload = old.run("DUMP long");
    assert_eq!(old.call(&[b"RESTORE-ASKING", &b"moved"[..], b"0", payload.bytes()]).to_string(), "+OK");
    await_replica(&mut old, &mut new);
    transcript(
        &mut new,
        "XLEN s => 501\n STRLEN long => 2000001\n STRLEN bits => 2000001\n STRLEN moved => 2000001",
    );
}

#[needs("redis-server")]
#[test]
fn floats_that_only_redis_takes_do_not_stop_the_link() {
    let (redis, mut old) = redis();
    let (_herdless, mut new) = follower(redis.port, &[]);
    await_replica(&mut old, &mut new);
    for command in [
        "RPUSH list 0x10 9 -0X1.8P1",
        "SORT list STORE sorted",
        "ZADD scores 0x10 a 1 b 2 c",
        "ZINCRBY scores 0x.8 a",
        "ZREMRANGEBYSCORE scores (0x1 0x2",
        "ZUNIONSTORE weighted 1 scores WEIGHTS 0x1p1",
        "GEOADD places 0x10 0x20 near 50 50 far",
        "GEOSEARCHSTORE found places FROMLONLAT 0x10 0x20 BYRADIUS 0xa km",
    ] {
        old.prepare(command);
    }
    await_replica(&mut old, &mut new);
    transcript(
        &mut new,
        "LRANGE sorted 0 -1 => ['-0X1.8P1' '9' '0x10']
         ZRANGE weighted 0 -1 WITHSCORES => ['b' '2' 'a' '33']
         ZRANGE found 0 -1 => ['near']",
    );
}

/// Redis 6 passes scripts on by their digests, and has their sources in its dump.
#[test]
fn a_script_of_the_dump_runs_and_an_unknown_one_stops_the_link() {
    const SOURCE: &str = "return redis.call('INCR', 'runs')";
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (_herdless, mut new) = follower(listener.local_addr().unwrap().port(), &[]);
    let (mut link, _) = listener.accept().unwrap();
    let digest = Process::herdless(&[]).connect().call(&["SCRIPT", "LOAD", SOURCE]).text();
    let dump =
        [b"REDIS0009\xfa\x03lua", &[SOURCE.len() as u8][..], SOURCE.as_bytes(), b"\xff\0\0\0\0\0\0\0\0"]
            .concat();
    let greeting = format!("+OK\r\n+OK\r\n+OK\r\n+FULLRESYNC {} 0\r\n${}\r\n", "a".repeat(40), dump.len());
    let [known, unknown] = [digest, "b".repeat(40)].map(|digest| encode(&["EVALSHA", &digest, "0"]));
    link.write_all(&[greeting.into_bytes(), dump, known, unknown].concat()).unwrap();
    await_field(&mut new, "master_link_stopped", 1);
    assert!(new.info("master_link_error").contains("NOSCRIPT"));
    new.check("GET runs", "'1'");
}

#[needs("valkey-server")]
#[test]
fn what_only_valkey_takes_does_not_stop_the_link() {
    let valkey = Process::redis("valkey-server", &["--repl-diskless-sync-delay", "0"]);
    let (mut old, (_herdless, mut new)) = (valkey.connect(), follower(valkey.port, &[]));
    await_replica(&mut old, &mut new);
    for command in [
        "HSETEX h PXAT 9223372036854775807 FIELDS 2 f 1 g 2",
        "HPEXPIREAT h 9223372036854775806 FIELDS 1 g",
        "MSET lock a other a",
        "DELIFEQ lock a",
        "SET other b IFEQ a",
        // Its SORT reads a number up to a zero byte.
        "RPUSH list a b",
        "MSET weight:a 7 weight:b 3",
        "SETBIT weight:a 23 0",
        "SORT list BY weight:* STORE sorted",
    ] {
        old.prepare(command);
    }
    await_replica(&mut old, &mut new);
    for read in ["HGETALL h", "MGET lock other", "LRANGE sorted 0 -1"] {
        assert_eq!(new.run(read), old.run(read), "{read}");
    }
}
