//! What only herdless has travels too, and a replica's own clock removes nothing.

use herdless_testkit::{Cable, Client, Reply, contents, eventually};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::{Node, token};

const KEYS: [&str; 6] = ["a", "b", "c", "p1", "p2", "h"];
const COMMANDS: &[&str] = &[
    "XSET @ v# PX #0 GRACE #0 IFERROR #",
    "XSET @ v# PX #00 GRACE #00 TAGS 2 t% t%",
    "XSET @ v# TAGS 1 t%",
    "XSETNIL @ PX #0 GRACE #0 TAGS 1 t%",
    "SET @ v# PX #0",
    "SET @ v# KEEPTTL",
    "SETRANGE @ 5000 v#",
    "APPEND @ v#",
    "XSTALE @ GRACE #0",
    "XTAG STALE t%",
    "XTAG DEL t%",
    "PEXPIRE @ #0",
    "PERSIST @",
    "RENAME @ @",
    "DEL @",
    "HSETEX @ PX # FIELDS 2 f% v g% v",
    "HINCRBY h n% 1",
    "HPEXPIRE h # FIELDS 1 n%",
    "HPERSIST h FIELDS 1 n%",
    "XRULE SET p* GRACE #0",
];

fn random_step(primary: &mut Node, rng: &mut SmallRng) {
    let template = COMMANDS.choose(rng).unwrap();
    let expand = |letter| match letter {
        '@' => KEYS.choose(rng).unwrap().to_string(),
        '#' => rng.random_range(1..40).to_string(),
        '%' => rng.random_range(0..3).to_string(),
        _ => letter.to_string(),
    };
    // Some fail for the key's type.
    primary.client.run(&template.chars().map(expand).collect::<String>());
}

/// All that can be learnt of each key, which takes a primary.
fn insides(client: &mut Client) -> Vec<String> {
    let describe = |key: &str| {
        let (inspection, read) =
            (client.call(&["XINSPECT", key]), client.call(&["XGET", key, "POLICY", "NONE", "WITHTAGS"]));
        let Reply::Array(read) = read else { return read.to_string() };
        format!("{key} {inspection} {:?}", [0, 2, 5].map(|index| &read[index]))
    };
    KEYS.map(describe).into()
}

#[test]
fn random_traffic_leaves_a_lagging_replica_with_a_fast_clock_equal() {
    for seed in 0..12 {
        let (mut rng, mut primary) = (SmallRng::seed_from_u64(seed), Node::start("--write-acks 0"));
        let (cable, mut replica) = (Cable::to(primary.port()), Node::start(""));
        let mut elapsed_ms = 0;
        replica.server.jump_wall_clock(100_000);
        for step in 0..300 {
            match step {
                100 => {
                    cable.stall_after(200);
                    replica.says(&format!("REPLICAOF 127.0.0.1 {} => +OK", cable.port));
                    cable.await_stall();
                }
                150 => cable.release(),
                _ => {}
            }
            random_step(&mut primary, &mut rng);
            let ms = rng.random_range(0..8);
            primary.server.advance(ms);
            elapsed_ms += ms as i64;
            // Hidden keys are looked at, and must stay.
            replica.client.run("EXISTS a b c p1 p2 h");
        }
        let expected = contents(&mut primary.client);
        primary.feed(&mut replica);
        replica.server.jump_wall_clock(elapsed_ms - 100_000);
        assert_eq!(contents(&mut replica.client), expected, "seed {seed}");
        assert_eq!(primary.syncs(), ["1", "0"], "seed {seed}");
        assert_eq!(replica.client.run("CONFIG GET rule"), primary.client.run("CONFIG GET rule"));
        replica.says("REPLICAOF NO ONE => +OK");
        assert_eq!(insides(&mut replica.client), insides(&mut primary.client), "seed {seed}");
    }
}

#[test]
fn stale_values_load_times_tags_and_rules_come_by_dump_and_by_journal() {
    let mut primary = Node::start("--rule configured* GRACE 5");
    let mut by_journal = primary.replica("--rule own* GRACE 1");
    let token = token(&mut primary.client, "a");
    primary.server.advance(70);
    primary.says(&format!(
        "XSET a 1 TOKEN {token} PX 100 GRACE 900 TAGS 1 t => 1
         XSETNIL b PX 5000 => 1
         XSET c 3 PX 10 GRACE 900 => 1
         XSTALE c => 1
         XSET p1 4 PX 10 GRACE 900 => 1
         XSTALE p1 => 1
         DEL p1 => 0
         XRULE SET p* PROTECT 100 FIRST => +OK"
    ));
    let mut by_dump = primary.replica("");
    primary.feed(&mut by_journal);
    let (rules, expected) = (primary.client.run("CONFIG GET rule"), insides(&mut primary.client));
    assert!(
        expected[0].contains("70") && expected[0].contains("['t']") && expected[2].contains("'3', 'stale'"),
        "{expected:?}"
    );
    for replica in [&mut by_journal, &mut by_dump] {
        replica.server.advance(70);
        replica.says("REPLICAOF NO ONE => +OK");
        assert_eq!(
            (&replica.client.run("CONFIG GET rule"), &insides(&mut replica.client)),
            (&rules, &expected)
        );
    }
}

#[test]
fn a_delete_of_an_absent_key_travels() {
    let mut primary = Node::start("");
    let _replica = primary.replica("");
    for command in ["DEL absent", "XSTALE absent"] {
        let before = primary.client.info("master_repl_offset");
        primary.client.check(command, "0");
        assert_ne!(primary.client.info("master_repl_offset"), before, "{command}");
    }
}

#[test]
fn a_replica_hides_what_is_overdue_and_keeps_it_for_a_change_that_is_on_its_way() {
    let mut primary = Node::start("--write-acks 0");
    let cable = Cable::to(primary.port());
    primary.says("SADD s a => 1\n PEXPIRE s 50 => 1");
    let mut replica = primary.replica_through(cable.port, "");
    cable.stall_after(0);
    primary.says("SADD s b => 1\n PERSIST s => 1");
    replica.server.advance(5000);
    replica.says("SCARD s => 0\n SUNION s s => []\n KEYS * => []");
    cable.release();
    primary.feed(&mut replica);
    replica.says("SCARD s => 2");
}

#[test]
fn a_replica_evicts_nothing_and_loses_what_its_primary_evicts() {
    let flags = "--maxmemory 1mb --maxmemory-policy allkeys-random";
    let mut primary = Node::start(flags);
    let mut replica = primary.replica(flags);
    (0..400).for_each(|index| drop(primary.client.call(&["SET", &format!("k{index}"), &"x".repeat(8000)])));
    eventually("both have the same keys", || {
        primary.feed(&mut replica);
        contents(&mut replica.client) == contents(&mut primary.client)
    });
    assert!(primary.client.info("evicted_keys") != "0" && replica.client.info("evicted_keys") == "0");
}

#[test]
fn readers_of_a_replica_see_transactions_and_scripts_whole() {
    let mut primary = Node::start("");
    let (mut writer, replica) = (primary.server.connect(), primary.replica(""));
    let writing = std::thread::spawn(move || {
        for _ in 0..300 {
            writer.prepare("EVAL \"redis.call('incr', 'a') redis.call('incr', 'b')\" 0");
            ["MULTI", "INCR a", "INCR b", "EXEC"].into_iter().for_each(|command| writer.prepare(command));
        }
    });
    let mut reader = replica.server.connect();
    eventually("the last write has come", || {
        (0..50).any(|_| {
            let both = reader.run("MGET a b");
            assert_eq!(both.items()[0], both.items()[1]);
            both.items()[0].to_string() == "'600'"
        })
    });
    writing.join().unwrap();
}

#[test]
fn clients_of_a_replica_hear_of_changes_and_messages() {
    let mut primary = Node::start("");
    let replica = primary.replica("--notify-keyspace-events KA");
    let mut listener = replica.server.connect();
    ["HELLO 3", "CLIENT TRACKING ON", "GET k", "SUBSCRIBE news", "SUBSCRIBE __keyspace@0__:j"]
        .into_iter()
        .for_each(|command| listener.prepare(command));
    let mut reader = replica.server.blocked_in("XREAD BLOCK 0 STREAMS log 0");
    primary.says("SET k v => +OK\n PUBLISH news hello => 0\n SET j v => +OK\n XADD log 1-1 a b => '1-1'");
    listener.expect(">['invalidate' ['k']]");
    listener.expect(">['message' 'news' 'hello']");
    listener.expect(">['message' '__keyspace@0__:j' 'set']");
    reader.expect("[['log' [['1-1' ['a' 'b']]]]]");
}
