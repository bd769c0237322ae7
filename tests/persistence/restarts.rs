//! What survives a restart.

use herdless_testkit::Client;

use super::data::{Contents, fill, send_all, set_many};
use super::{Dir, assert_mentions, await_saves};
use crate::harness::transcript;

fn filled() -> Contents {
    let (_server, mut client) = Dir::new().herdless(&[]);
    fill(&mut client);
    Contents::of(&mut client)
}

fn rules(client: &mut Client) -> Vec<String> {
    let show = |rule: &herdless_testkit::Reply| {
        ["pattern", "grace", "budget", "protect"].map(|name| rule.field(name).to_string()).join(" ")
    };
    client.run("XRULE LIST").items().iter().map(show).collect()
}

#[test]
fn dumps_of_older_versions_of_redis_load() {
    let contents = filled();
    for dump in [&include_bytes!("dumps/redis-6.2.rdb")[..], include_bytes!("dumps/redis-7.0.rdb")] {
        contents.assert_held_by(&mut Dir::holding(dump).herdless(&[]).1);
    }
}

/// A primary with one replica saved this file as it stopped, at offset 182.
#[test]
fn the_committed_dump_with_a_journal_loads() {
    let dir = Dir::holding(include_bytes!("dumps/herdless-journal.rdb"));
    let server = dir.simulated("");
    let mut client = server.connect();
    transcript(&mut client, "GET kept => 'value' \n LRANGE list 0 -1 => ['a' 'b']");
    assert_eq!(client.info("master_replid2"), "0b64dee967ad00b8666b6f3b211a9f5f0e070051");
    assert_eq!(client.info("second_repl_offset"), "183");
    assert!(client.run("XGET missing").items()[3].text().parse::<u64>().unwrap() > 1_798_702_945_877_718);
}

/// herdless saved this file at the simulated clock's start. It must load for as long as format 1 is read.
#[test]
fn the_committed_dump_of_format_1_loads() {
    let dir = Dir::holding(include_bytes!("dumps/herdless-1.rdb"));
    let server = dir.simulated("");
    let mut client = server.connect();
    transcript(
        &mut client,
        "GET string => 'value'
         PTTL string => 60000
         LRANGE list 0 -1 => ['a' 'b']
         SMEMBERS set => ['1' '2']
         HGETALL hash => ['field' 'value']
         ZRANGE zset 0 -1 WITHSCORES => ['member' '1.5']
         DBSIZE => 6
         LEASE absent => [nil 'use' 'fresh' nil 30000]",
    );
    let numbers = ["state", "fresh-ms", "grace-ms", "iferror-ms"];
    let mut inspect =
        |key| numbers.map(|name| client.run(&format!("XINSPECT {key}")).field(name).to_string()).join(" ");
    assert_eq!([inspect("fresh"), inspect("stale")], ["'fresh' 10000 20000 30000", "'stale' 0 5000 0"]);
    assert_eq!(rules(&mut client), ["'user:*' 1000 2 300"]);
    transcript(&mut client, "SELECT 3 => +OK \n GET other => 'database'");
}

#[test]
fn every_type_survives_in_however_many_steps() {
    let dir = Dir::new();
    let (_first, mut client) = dir.herdless(&[]);
    fill(&mut client);
    for command in ["RPUSH big:list", "SADD big:set", "HSET big:hash", "ZADD big:zset"] {
        send_all(&mut client, command, (0..20_000).map(|number| number.to_string()));
    }
    let contents = Contents::of(&mut client);
    client.check("BGSAVE", "+Background saving started");
    await_saves(&mut client, 1);
    let (second, mut client) = dir.herdless(&[]);
    assert_eq!(client.info("rdb_changes_since_last_save"), "0");
    assert_eq!(client.info("rdb_last_load_keys_loaded"), contents.0.len().to_string());
    contents.assert_held_by(&mut client);
    assert_mentions(&second.log(), &["loading", "dump.rdb", "loaded"]);
}

#[test]
fn refresh_data_and_hidden_entries_survive_and_go_on_ageing() {
    let dir = Dir::new();
    let first = dir.simulated("");
    let (mut client, large) = (first.connect(), "v".repeat(40_000));
    let token = client.run("XGET timed").items()[3].to_string().replace('\'', "");
    first.advance(70);
    client.check(&format!("XSET timed v TOKEN {token} PX 9000"), "1");
    // Enough keys that those with and without refresh data share shards.
    let mut keys = vec!["timed".to_owned()];
    for number in 0..1500 {
        let value = if number % 97 == 0 { &large } else { "v" };
        let commands = [
            format!("SET k{number} {value} PX 9000"),
            format!("XSET k{number} {value} PX 9000 GRACE {number} IFERROR 7"),
            format!("XSET k{number} {value} PX 10 GRACE 5000"),
            format!("XSET k{number} {value} PX 500 GRACE 5000"),
            format!("XSET k{number} {value} PX 10 GRACE 500"),
            format!("XSETNIL k{number} PX 9000"),
            format!("XSETNIL k{number} PX 10 GRACE 5000"),
            format!("XSETNIL k{number}"),
        ];
        send_all(&mut client, &commands[number % commands.len()], []);
        keys.push(format!("k{number}"));
    }
    first.advance(100);
    client.check("SAVE", "+OK");
    first.advance(1000);

    let second = dir.simulated("");
    second.advance(1170);
    let view = |mut client: Client| -> Vec<String> {
        let mut read = |key| format!("{:?}", ["XINSPECT", "GET"].map(|command| client.call(&[command, key])));
        keys.iter().map(|key| read(key)).collect()
    };
    let before = view(client);
    assert_mentions(&before[0], &["'delta-ms' 70"]);
    assert_eq!(before, view(second.connect()));
    let stale = second.connect().run("XGET k194");
    assert_eq!([stale.items()[2].text(), stale.items()[0].text()], ["stale", &large]);
}

#[test]
fn a_key_that_expired_while_the_server_was_down_is_stale_or_gone() {
    let dir = Dir::new();
    let first = dir.simulated("");
    first.jump_wall_clock(-2000);
    let mut client = first.connect();
    for command in
        ["XSET graced v PX 1000 GRACE 5000", "XSET over v PX 1000 GRACE 500", "SET plain v PX 1000", "SAVE"]
    {
        send_all(&mut client, command, []);
    }
    let server = dir.simulated("");
    let mut client = server.connect();
    transcript(&mut client, "DBSIZE => 0 \n KEYS * => ['graced']");
    assert_eq!(client.run("XINSPECT graced").field("grace-ms").int(), 4000);
    assert_eq!(client.info("rdb_last_load_keys_expired"), "2");
}

#[test]
fn runtime_rules_survive_and_yield_to_the_settings() {
    let dir = Dir::new();
    let (_first, mut client) = dir.herdless(&["--rule", "dropped:* GRACE 1", "--rule", "kept:* GRACE 2"]);
    for command in
        ["XRULE SET z:* PROTECT 20000", "XRULE SET kept:* GRACE 3", "XRULE SET \0\r\n BUDGET 4", "SAVE"]
    {
        send_all(&mut client, command, []);
    }
    let (_second, mut client) = dir.herdless(&["--rule", "kept:* GRACE 2"]);
    assert_eq!(rules(&mut client), ["'kept:*' 2 nil nil", "'z:*' nil nil 20000", r"'\x00\r\n' nil 4 nil"]);
    client.check("SAVE", "+OK");
    assert_eq!(
        rules(&mut dir.herdless(&["--save", "3600 1"]).1),
        ["'z:*' nil nil 20000", r"'\x00\r\n' nil 4 nil"]
    );

    assert_mentions(&dir.refusal(&["--max-lease-time", "10000"]), &["max-lease-time", "'z:*'"]);
    let (_third, mut client) = dir.herdless(&["--max-lease-time", "10000", "--skip-unloadable-keys", "yes"]);
    assert_eq!(rules(&mut client), [r"'\x00\r\n' nil 4 nil"]);
}

#[test]
fn every_word_of_a_rule_and_its_place_survive() {
    let dir = Dir::new();
    let (_first, mut client) = dir.herdless(&[]);
    for rule in ["* PROTECT 9 WAIT 8 FENCE RECHECK MGET", "a FIRST", "b FIRST", "a GRACE 1", "z"] {
        client.check(&format!("XRULE SET {rule}"), "+OK");
    }
    client.check("SAVE", "+OK");
    assert_eq!(
        dir.herdless(&["--rule", "given"]).1.run("CONFIG GET rule").items()[1].text(),
        r#""b" first, "a" grace 1 first, "given", "*" protect 9 wait 8 fence recheck mget, "z""#
    );
}

#[test]
fn values_that_arrive_without_windows_get_their_rules_grace() {
    let dir = Dir::new();
    let (_first, mut client) = dir.herdless(&[]);
    transcript(
        &mut client,
        "SET by-flag v EX 900 => +OK
         SET by-saved-rule v EX 900 => +OK
         XSET by-none v EX 900 GRACE 0 => 1
         SET by-lasting v => +OK
         XRULE SET by-saved* GRACE 70 FIRST => +OK
         SAVE => +OK",
    );
    let (_second, mut client) = dir.herdless(&["--rule", "by-* grace 50"]);
    let payload = client.run("DUMP by-flag");
    assert_eq!(client.call(&[b"RESTORE", &b"by-restore"[..], b"900000", payload.bytes()]).text(), "OK");
    let graces = ["by-flag", "by-saved-rule", "by-none", "by-lasting", "by-restore"]
        .map(|key| client.run(&format!("XINSPECT {key}")).field("grace-ms").int());
    assert_eq!(graces, [50, 70, 0, 0, 50]);
}

#[test]
fn a_server_that_was_full_starts_again() {
    let (dir, flags) = (Dir::new(), ["--maxmemory", "1mb", "--maxmemory-policy", "noeviction"]);
    let (_first, mut client) = dir.herdless(&flags);
    set_many(&mut client, 1000, "v", &[]);
    send_all(&mut client, "SET large", ["v".repeat(2 << 20)]);
    client.check("SAVE", "+OK");
    dir.herdless(&flags).1.check("DBSIZE", "1001");
}
