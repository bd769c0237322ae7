//! The same random commands, sent to a primary, leave its replica equal to it, whichever of the two is herdless.

use std::collections::BTreeMap;

use herdless_testkit::{
    Cable, Client, Process, Reply, await_field, await_replica, contents, contents_as_redis_replicates,
};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::catalog::{DATA, LARGE_START, RELAY, SMALL_START};
use super::repeatable::Command;
use super::{grammar, words};

const ROUNDS: u64 = 8;
const STEPS_PER_BURST: usize = 250;
const TOUR_REPEATS: usize = 5;
const STREAM_START: &[&str] = &[
    "EVAL 'for i = 1, 130 do redis.pcall(\"XADD\", KEYS[1], \"5-*\", \"a\", i) end' 1 ( stream1 | stream2 )",
    "XGROUP CREATE ( stream1 | stream2 ) g1 0 MKSTREAM",
];
/// So that a dump is long enough to be interrupted.
const BALLAST: &str =
    "for i = 1, 3000 do redis.call('SET', 'ballast:' .. i, redis.sha1hex(i) .. redis.sha1hex(-i)) end";
/// Has the primary tell its replicas what a string holds.
const RESEND: &str = "local value = redis.pcall('GET', KEYS[1]) \
    if type(value) == 'string' then redis.call('SET', KEYS[1], value, 'KEEPTTL') end";
/// What a replica cannot repeat by running the same command, and the other databases.
const EXTRA: &[&str] = &[
    "SPOP $set [ 1 | 3 ]",
    "XADD $stream MAXLEN ~ ( 0 | 5 | 150 ) * a b",
    "XTRIM $stream MAXLEN ~ ( 0 | 20 )",
    "XADD $stream ( MAXLEN ~ 20 | MINID ~ 5-250 ) LIMIT ( 0 | 100 ) 5-* a b",
    "XTRIM $stream ( MAXLEN ~ 20 | MINID ~ 5-250 ) LIMIT ( 0 | 100 )",
    "SET $key text PX 10000000",
    "SETRANGE $string ( 5000 | 9000 ) tail",
    "SELECT ( 0 | 0 | 0 | 1 )",
    "SWAPDB 0 2",
];

struct Traffic {
    client: Client,
    rng: StdRng,
    templates: Vec<&'static str>,
    /// The primary is Redis or Valkey, and is itself the reference.
    is_foreign: bool,
}

impl Traffic {
    /// Whether Redis's own replica could end up unlike Redis. That is not told of the padding by a `BITFIELD` that
    /// fails, nor of the references that `XDELEX` drops to an entry already deleted, and a range by member is undefined
    /// where scores differ.
    fn may_diverge(&mut self, args: &words::Args, is_alone: bool) -> bool {
        let command = Command::new(args);
        if command.name() == "XDELEX" && command.has("DELREF") {
            let is_gone =
                |id: &Vec<u8>| self.client.call(&[b"XRANGE", &args[1][..], id, id]) == Reply::Array(vec![]);
            return !is_alone || args.iter().skip(5).any(is_gone);
        }
        let Some(key) = command.lex_key() else { return command.name() == "BITFIELD" && command.has("FAIL") };
        let [lowest, highest] = ["ZRANGE", "ZREVRANGE"].map(|name| {
            let end = self.client.call(&[name.as_bytes(), &args[key], b"0", b"0", b"WITHSCORES"]);
            if let Reply::Array(pair) = end { pair.last().cloned() } else { None }
        });
        !is_alone || lowest != highest
    }

    /// Inside a transaction or script, a blocking command does not block.
    fn send(&mut self, templates: &[&str]) {
        let commands = templates.iter().map(|template| grammar::expand(template, &mut self.rng));
        // Redis cuts the index of LSET to 32 bits. herdless refuses such a one, and so stops the link.
        let mut commands: Vec<_> = commands.filter(|args| args[0] != b"LSET" || args[2].len() < 10).collect();
        commands.retain(|args| !(self.is_foreign && self.may_diverge(args, templates.len() == 1)));
        // Redis would build a reply of gigabytes.
        commands.retain(|args| !args[0].ends_with(b"RANDMEMBER") && args[0] != b"HRANDFIELD");
        let may_block =
            |args: &words::Args| args[0].starts_with(b"B") || args.iter().any(|arg| arg == b"BLOCK");
        let reply = match &commands[..] {
            [args] if self.rng.random_ratio(1, 8) => {
                self.client.call(&[&[b"EVAL".to_vec(), RELAY.into(), b"0".to_vec()], &args[..]].concat())
            }
            [args] if !may_block(args) => self.client.call(args),
            _ => {
                self.client.check("MULTI", "+OK");
                commands.iter().for_each(|args| drop(self.client.call(args)));
                self.client.run("EXEC")
            }
        };
        // Redis keeps what a PFADD had added before it found the sketch corrupt, and tells no replica of that.
        if self.is_foreign && reply.to_string().contains("INVALIDOBJ") {
            for args in commands.iter().filter(|args| args[0] == b"PFADD") {
                self.client.call(&[b"EVAL", RESEND.as_bytes(), b"1", &args[1]]);
            }
        }
    }

    fn burst(&mut self) {
        let start = if self.rng.random() { SMALL_START } else { LARGE_START };
        start.iter().for_each(|template| self.send(&[template]));
        for _ in 0..STEPS_PER_BURST {
            let count = *[1, 1, 1, 1, 4].choose(&mut self.rng).unwrap();
            let chosen: Vec<_> = self.templates.choose_multiple(&mut self.rng, count).copied().collect();
            self.send(&chosen);
        }
    }

    /// Sends every template of every family, on small and on large values, and lets `compare` look after each.
    fn tour(primary: &Process, mut compare: impl FnMut(&str)) {
        let seed = super::seeds().start;
        let mut traffic = Traffic {
            client: primary.connect(),
            rng: StdRng::seed_from_u64(seed),
            templates: Vec::new(),
            is_foreign: false,
        };
        traffic.send(&["SELECT 1"]);
        for family in DATA.iter().chain([&EXTRA]) {
            for start in [SMALL_START, LARGE_START] {
                traffic.send(&["FLUSHALL"]);
                for _ in 0..TOUR_REPEATS {
                    for template in [start, STREAM_START, family].concat() {
                        traffic.send(&[template]);
                    }
                }
                start.iter().for_each(|template| traffic.send(&[template]));
                compare(&format!("seed {seed}, the family of {}", family[0]));
            }
        }
    }
}

type Contents = BTreeMap<String, String>;

#[track_caller]
fn assert_same(contents: fn(&mut Client) -> Contents, [copy, original]: [&mut Client; 2], when: &str) {
    // A key may expire between the two readings, and then they are taken again.
    let (copy, reference) = loop {
        let (before, copied) = (contents(original), contents(copy));
        if contents(original) == before {
            break (copied, before);
        }
    };
    for key in reference.keys().chain(copy.keys()) {
        assert_eq!(copy.get(key), reference.get(key), "{when}, key {key}");
    }
    assert!(reference.len() > 3, "{reference:?}");
}

fn check(primary: &Process, threads: &str, is_foreign: bool) {
    let contents = if is_foreign { contents_as_redis_replicates } else { contents };
    let cable = Cable::to(primary.port);
    let start =
        || Process::herdless(&["--threads", threads, "--replicaof", &format!("127.0.0.1 {}", cable.port)]);
    let seed = super::seeds().start + threads.parse::<u64>().unwrap();
    let mut templates = [&DATA.concat(), EXTRA, EXTRA, EXTRA].concat();
    templates.retain(|template| !template.starts_with("FLUSHALL"));
    let mut traffic =
        Traffic { client: primary.connect(), rng: StdRng::seed_from_u64(seed), templates, is_foreign };
    let (mut admin, mut replica) = (primary.connect(), start());
    for round in 0..ROUNDS {
        match round % 4 {
            0 => traffic.burst(),
            1 => {
                cable.stall_after(traffic.rng.random_range(0..5000));
                traffic.burst();
                cable.await_stall();
                cable.cut();
            }
            _ => {
                admin.check("SELECT 3", "+OK");
                admin.call(&["EVAL", BALLAST, "0"]);
                drop(replica);
                cable.cut();
                cable.stall_after(traffic.rng.random_range(1000..100_000));
                replica = start();
                await_field(&mut replica.connect(), "loading", 1);
                cable.await_stall();
                traffic.burst();
                if round == 2 {
                    cable.cut();
                } else if round == 6 {
                    drop(replica);
                    cable.cut();
                    replica = start();
                }
            }
        }
        cable.release();
        traffic.burst();
        let mut reader = replica.connect();
        await_replica(&mut admin, &mut reader);
        assert_same(contents, [&mut reader, &mut admin], &format!("seed {seed}, round {round}"));
        [&mut admin, &mut reader].into_iter().for_each(|client| client.check("SELECT 3", "+OK"));
        assert_eq!(reader.run("DBSIZE"), admin.run("DBSIZE"));
        assert!(!replica.log().contains("ERROR"), "{}", replica.log());
    }
    assert_ne!(admin.info("sync_partial_ok"), "0");
}

fn check_peer(program: &str) {
    for (threads, diskless) in [("1", "no"), ("4", "yes")] {
        let flags = [
            "--repl-diskless-sync",
            diskless,
            "--repl-diskless-sync-delay",
            "0",
            "--repl-backlog-size",
            "50mb",
        ];
        let primary = Process::redis(program, &flags);
        check(&primary, threads, true);
    }
}

#[needs("redis-server")]
#[test]
fn of_redis() {
    check_peer("redis-server");
}

#[needs("valkey-server")]
#[test]
fn of_valkey() {
    check_peer("valkey-server");
}

#[test]
fn of_herdless() {
    for threads in ["1", "4"] {
        check(&Process::herdless(&["--threads", threads]), threads, false);
    }
}

fn follower_of(primary: &Process, program: &str) -> Process {
    let port = primary.port.to_string();
    let flags = ["--repl-diskless-sync-delay", "0", "--replicaof", "127.0.0.1", &port];
    let replica =
        if program == "herdless" { Process::herdless(&flags) } else { Process::redis(program, &flags) };
    await_field(&mut replica.connect(), "master_link_status", "up");
    replica
}

#[needs("redis-server", "valkey-server")]
#[test]
fn every_command_leaves_herdless_equal_to_the_primarys_own_replica() {
    for program in ["redis-server", "valkey-server"] {
        let primary = Process::redis(program, &["--repl-diskless-sync-delay", "0"]);
        let replicas = [program, "herdless"].map(|replica| follower_of(&primary, replica));
        let (mut admin, mut readers) = (primary.connect(), replicas.each_ref().map(Process::connect));
        Traffic::tour(&primary, |when| {
            readers.iter_mut().for_each(|reader| await_replica(&mut admin, reader));
            let [theirs, ours] = readers.each_mut();
            assert_same(contents, [ours, theirs], &format!("{program}, {when}"));
        });
        assert_eq!(admin.info("sync_full"), "2");
    }
}

#[needs("redis-server", "valkey-server")]
#[test]
fn every_command_leaves_redis_and_valkey_equal_to_herdless() {
    let primary = Process::herdless(&["--threads", "2"]);
    let replicas = ["redis-server", "valkey-server"].map(|program| (program, follower_of(&primary, program)));
    let mut admin = primary.connect();
    Traffic::tour(&primary, |when| {
        admin.check("WAIT 2 20000", "2");
        for (program, replica) in &replicas {
            let both = [&mut replica.connect(), &mut admin];
            assert_same(contents_as_redis_replicates, both, &format!("{program}, {when}"));
            assert!(!replica.log().contains("CRITICAL"), "{}", replica.log());
        }
    });
    assert_eq!(admin.info("sync_full"), "2");
}
