//! Streams, and hashes whose fields expire. `dumps/*-newer-types.rdb` hold what `fill` makes.

use std::process::Command;

use herdless_testkit::{Client, peer};

use super::data::{Contents, send_all};
use super::{Dir, peers};
use crate::harness::{START_MS, transcript};

fn run_all(client: &mut Client, commands: &str) {
    commands.lines().for_each(|command| send_all(client, command.trim(), []));
}

fn fill_streams(client: &mut Client) {
    for number in 0..250u64 {
        let id = format!("{}-{}", 1 + number / 3 * 5000, 9 + number % 3 - number / 3 % 9);
        let extra = if number % 7 == 3 { " 12 -70000" } else { "" };
        send_all(client, &format!("XADD stream:many {id} number {number}{extra}"), []);
    }
    // With their headers, some are at the lengths where a listpack needs another byte to say so.
    for (id, bytes) in (1..).zip([0, 63, 64, 125, 126, 4095, 4096, 16377, 16378, 16379]) {
        send_all(client, &format!("XADD stream:long {id} value"), ["v".repeat(bytes)]);
    }
    run_all(
        client,
        "XADD stream:far 1-18446744073709551615 a b
         XADD stream:far 18446744073709551615-0 a c
         XADD stream:emptied MAXLEN 0 5-5 a b
         XGROUP CREATE stream:unused group $ MKSTREAM
         XGROUP CREATE stream:many workers 0
         XGROUP CREATE stream:many late 50001-9
         XGROUP CREATECONSUMER stream:many workers idle
         XREADGROUP GROUP workers ann COUNT 100 STREAMS stream:many >
         XREADGROUP GROUP workers bob COUNT 3 STREAMS stream:many >
         XCLAIM stream:many workers bob 0 1-10 RETRYCOUNT 70
         XACK stream:many workers 1-11
         XDEL stream:many 1-9 5001-9",
    );
}

fn fill_hashes(client: &mut Client) {
    for (size, count) in [("small", 3), ("many", 600)] {
        send_all(client, &format!("HSET hash:{size}"), (0..2 * count).map(|number| number.to_string()));
        send_all(client, &format!("HPEXPIREAT hash:{size} 4102444800123 FIELDS 1 0"), []);
        send_all(client, &format!("HPEXPIREAT hash:{size} 70368744177663 FIELDS 1 4"), []);
    }
    run_all(client, "COPY hash:small hash:persisted \n HPERSIST hash:persisted FIELDS 2 0 4");
}

fn fill(client: &mut Client) {
    fill_streams(client);
    fill_hashes(client);
}

#[needs("redis-server", "valkey-server")]
#[test]
fn they_come_from_redis_and_valkey_and_go_to_redis() {
    for program in peers::PEERS {
        let dir = Dir::new();
        let (_first, mut theirs) = dir.peer(program, &[]);
        fill(&mut theirs);
        let contents = Contents::of(&mut theirs);
        theirs.check("SAVE", "+OK");

        let (_herdless, mut ours) = dir.herdless(&[]);
        contents.assert_held_by(&mut ours);
        ours.check("FLUSHALL", "+OK");
        peers::copy_keys(&mut theirs, &mut ours);
        contents.assert_held_by(&mut ours);
        ours.check("SAVE", "+OK");
        assert!(dir.read().starts_with(b"REDIS0012"));
        contents.assert_held_by(&mut dir.herdless(&["--save", "3600 1"]).1);

        let (_redis, mut theirs) = dir.peer("redis-server", &["--sanitize-dump-payload", "yes"]);
        contents.assert_held_by(&mut theirs);
        theirs.check("FLUSHALL", "+OK");
        peers::copy_keys(&mut ours, &mut theirs);
        contents.assert_held_by(&mut theirs);
    }
}

#[needs("valkey-server")]
#[test]
fn without_field_expiries_the_dump_stays_one_that_valkey_loads() {
    let dir = Dir::new();
    let (_herdless, mut ours) = dir.herdless(&[]);
    fill(&mut ours);
    transcript(&mut ours, "DEL hash:small hash:many => 2 \n SAVE => +OK");
    assert!(dir.read().starts_with(b"REDIS0011"));
    let (_valkey, mut theirs) = dir.peer("valkey-server", &["--sanitize-dump-payload", "yes"]);
    Contents::of(&mut ours).assert_held_by(&mut theirs);
}

#[test]
fn the_samples_load() {
    for sample in [
        &include_bytes!("dumps/herdless-newer-types.rdb")[..],
        include_bytes!("dumps/redis-8.8-newer-types.rdb"),
        include_bytes!("dumps/valkey-9.1-newer-types.rdb"),
    ] {
        let dir = Dir::holding(sample);
        transcript(
            &mut dir.simulated("").connect(),
            "DBSIZE => 8
             XLEN stream:many => 248
             XRANGE stream:many - + COUNT 3 => [['1-10' ['number' '1']] ['1-11' ['number' '2']] ['5001-8' ['number' '3' '12' '-70000']]]
             XPENDING stream:many workers => [102 '1-9' '170001-2' [['ann' '98'] ['bob' '4']]]
             XADD stream:emptied 5-* a b => '5-6'
             HPEXPIRETIME hash:many FIELDS 3 0 2 4 => [4102444800123 -1 70368744177663]
             HPEXPIRETIME hash:small FIELDS 3 0 2 4 => [4102444800123 -1 70368744177663]",
        );
    }
}

#[test]
fn fields_expire_while_the_server_is_down_and_after() {
    let dir = Dir::new();
    let (_first, mut client) = dir.herdless(&[]);
    for (key, field, at) in
        [("gone", "a", START_MS - 1), ("key", "a", START_MS - 1), ("key", "b", START_MS + 5)]
    {
        client.check(&format!("HSETEX {key} PXAT {at} FIELDS 1 {field} value"), "1");
    }
    client.check("SAVE", "+OK");
    let server = dir.simulated("");
    transcript(&mut server.connect(), "DBSIZE => 1 \n HKEYS key => ['b']");
    server.advance(200);
    server.await_info("expired_subkeys", 1);
}

#[needs("redis-server")]
#[test]
fn entries_that_xnack_gave_back_can_be_claimed() {
    let dir = Dir::new();
    let (_redis, mut theirs) = dir.peer("redis-server", &[]);
    run_all(
        &mut theirs,
        "XADD key 1 a b
         XGROUP CREATE key group 0
         XREADGROUP GROUP group ann STREAMS key >
         XNACK key group FAIL IDS 1 1-0
         XADD key IDMP producer message * c d
         SAVE",
    );
    transcript(
        &mut dir.herdless(&[]).1,
        "XLEN key => 2
         XAUTOCLAIM key group bob 3600000 - => ['0-0' [['1-0' ['a' 'b']]] []]",
    );
}

#[needs("redis-cli", "redis-server")]
#[test]
fn a_dump_that_redis_cli_wrote_to_its_output_loads() {
    let (source, flags) = (Dir::new(), ["--repl-diskless-sync-delay", "0"]);
    let ((redis, mut theirs), cli) = (source.peer("redis-server", &flags), peer("redis-cli"));
    fill(&mut theirs);
    let dump = Command::new(cli).args(["-p", &redis.port.to_string(), "--rdb", "-"]).output().unwrap().stdout;
    assert!(dump[dump.len() - 40..].iter().all(u8::is_ascii_hexdigit));
    Contents::of(&mut theirs).assert_held_by(&mut Dir::holding(&dump).herdless(&[]).1);
}
