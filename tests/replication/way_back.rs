//! Redis and Valkey as replicas of herdless. Random traffic is in `tests/differential/replicas.rs`.

use herdless_testkit::{Cable, Client, Process, await_field, contents_as_redis_replicates, eventually};

use super::{Node, token};
use crate::harness::{START_MS, transcript};

const PEERS: [&str; 2] = ["redis-server", "valkey-server"];

fn follower(program: &str, port: u16) -> (Process, Client) {
    let peer = Process::redis(program, &["--replicaof", "127.0.0.1", &port.to_string()]);
    let mut client = peer.connect();
    await_field(&mut client, "master_link_status", "up");
    (peer, client)
}

/// Makes a stale value, a cached "not found", a value with a grace and one with a tag, all under `prefix`.
fn fill(node: &mut Node, prefix: &str) {
    for name in ["stale", "graced"] {
        node.client.prepare(&format!("XSET {prefix}{name} 1 EX 600 GRACE 600000"));
    }
    let token = token(&mut node.client, &format!("{prefix}none"));
    node.client.prepare(&format!("XSETNIL {prefix}none TOKEN {token} EX 600"));
    node.client.prepare(&format!("XSET {prefix}tagged 1 EX 6000 GRACE 600000 TAGS 1 {prefix}tag"));
    node.says(&format!("XSTALE {prefix}stale => 1"));
}

fn keys(client: &mut Client) -> String {
    let mut keys: Vec<_> = client.run("KEYS *").items().iter().map(|key| key.text()).collect();
    keys.sort();
    keys.join(" ")
}

#[needs("redis-server", "valkey-server")]
#[test]
fn they_get_fresh_values_only_and_a_delete_when_one_goes_stale_or_loses_its_tag() {
    for program in PEERS {
        let mut node = Node::start("");
        fill(&mut node, "a:");
        let (_peer, mut copy) = follower(program, node.port());
        fill(&mut node, "b:");
        node.says("WAIT 1 0 => 1");
        assert_eq!(keys(&mut copy), "a:graced a:tagged b:graced b:tagged");
        for key in ["a:graced", "b:graced"] {
            assert_eq!(copy.call(&["PEXPIRETIME", key]).int(), START_MS + 600_000);
        }
        node.client.prepare("XTAG DEL a:tag");
        node.client.prepare("XTAG STALE b:tag");
        node.says("WAIT 1 0 => 1");
        assert_eq!(keys(&mut copy), "a:graced b:graced");
        node.client.prepare("CONFIG SET repl-timeout 6000");
        node.server.advance(600_001);
        node.says("EXISTS a:graced b:graced => 0\n WAIT 1 0 => 1");
        assert_eq!(keys(&mut copy), "");
        assert_eq!(node.syncs(), ["1", "0"]);
    }
}

#[needs("redis-server", "valkey-server")]
#[test]
fn fields_keep_their_expiries_and_go_when_they_expire_here() {
    for program in PEERS {
        let mut node = Node::start("");
        node.says("HSET dumped a 1 b 1 => 2\n HEXPIRE dumped 10 FIELDS 1 a => [1]");
        let (_peer, mut copy) = follower(program, node.port());
        node.says("HSET streamed a 1 b 1 => 2\n HEXPIRE streamed 10 FIELDS 1 a => [1]\n WAIT 1 0 => 1");
        for key in ["dumped", "streamed"] {
            copy.check(&format!("HPEXPIRETIME {key} FIELDS 2 a b"), &format!("[{} -1]", START_MS + 10_000));
        }
        node.server.advance(10_001);
        node.says("HINCRBY dumped a 5 => 5\n HLEN streamed => 1\n WAIT 1 0 => 1");
        transcript(&mut copy, "HGET dumped a => '5'\n HGETALL streamed => ['b' '1']");
    }
}

/// The steps of the manual. No sweep runs during the pause, so what the tag leaves must be found without one.
#[needs("redis-server")]
#[test]
fn going_back_loses_no_write_and_no_invalidation() {
    let mut node = Node::start("");
    let (_redis, mut copy) = follower("redis-server", node.port());
    node.client.prepare(
        "EVAL \"for i = 1, 3000 do redis.call('XSET', i, i, 'EX', 600, 'TAGS', 1, i % 1000) end\" 0",
    );
    node.client
        .prepare("EVAL \"for i = 1, 3000 do redis.call('XSET', -i, i, 'EX', 600, 'TAGS', 1, 'all') end\" 0");
    for command in ["MULTI", "XTAG DEL all 7", "SET last 1", "CLIENT PAUSE 600000 WRITE", "EXEC"] {
        node.client.prepare(command);
    }
    node.says("WAIT 1 0 => 1");
    transcript(&mut copy, "REPLICAOF NO ONE => +OK\n DBSIZE => 2998\n MGET last 7 8 -8 => ['1' nil '8' nil]");
}

#[needs("redis-server")]
#[test]
fn a_link_that_is_cut_syncs_again_and_no_write_waits_for_it() {
    let mut node = Node::start("");
    let cable = Cable::to(node.port());
    let (_redis, mut copy) = follower("redis-server", cable.port);
    node.says("SET gone 1 => +OK\n WAIT 1 0 => 1\n FAILOVER => -ERR FAILOVER requires connected replicas.");
    cable.stall_after(0);
    node.says("DEL gone => 1\n RPUSH queue a => 1");
    cable.await_stall();
    cable.cut();
    cable.release();
    eventually("it has synced again", || node.syncs()[0] == "2");
    node.says("RPUSH queue b => 2\n WAIT 1 0 => 1");
    assert_eq!(contents_as_redis_replicates(&mut copy), contents_as_redis_replicates(&mut node.client));
}

#[needs("redis-server")]
#[test]
fn a_replica_tells_redis_to_wait_until_it_is_a_primary() {
    let mut primary = Node::start("");
    let mut replica = primary.replica("");
    primary.says("SET k v => +OK");
    let redis = Process::redis("redis-server", &["--replicaof", "127.0.0.1", &replica.port().to_string()]);
    eventually("Redis logs why", || redis.log().contains("only while it is a primary"));
    replica.says("REPLICAOF NO ONE => +OK");
    eventually("Redis has the key", || redis.connect().run("GET k").to_string() == "'v'");
}
