//! Roles, reads from replicas, and failover.

use herdless_testkit::{Client, Process, eventually};

use super::etcd::Etcd;
use super::nodes::*;

const BALLAST: usize = 1000;
const ACKED: [&str; 4] = ["--cluster-replicas", "1", "--write-acks", "1"];

fn await_reply(client: &mut Client, command: &str, reply: &str) {
    eventually(&format!("{command} gives {reply}"), || client.run(command).to_string() == reply);
}

/// A primary with this lease, and its replica.
fn pair(etcd: &Etcd, lease_seconds: u64) -> [Process; 2] {
    let nodes = [lease_seconds, LONG_LEASE].map(|lease| joining(&etcd.url, lease, &ACKED));
    await_cluster(&nodes);
    nodes
}

#[needs("etcd", "etcdctl")]
#[test]
fn replicas_are_shown_as_redis_shows_them_and_are_on_another_host() {
    let etcd = Etcd::start();
    let nodes = ["a", "a", "b"]
        .map(|host| joining(&etcd.url, LONG_LEASE, &["--cluster-replicas", "1", "--cluster-host", host]));
    await_cluster(&nodes);
    let ([primary, spare, replica], mut client) =
        (nodes.each_ref().map(|node| (node.port, id(node))), nodes[2].connect());
    let listed = |(port, id): &(u16, String)| format!("['127.0.0.1' {port} '{id}' []]");
    client.check("CLUSTER SLOTS", &format!("[[0 16383 {} {}]]", listed(&primary), listed(&replica)));
    let described = |(port, id): &(u16, String), role| {
        format!(
            "['id' '{id}' 'port' {port} 'ip' '127.0.0.1' 'endpoint' '127.0.0.1' 'role' '{role}' 'replication-offset' 0 'health' 'online']"
        )
    };
    let shards = [described(&primary, "master"), described(&replica, "replica"), described(&spare, "master")];
    client.check(
        "CLUSTER SHARDS",
        &format!(
            "[['slots' [0 16383] 'nodes' [{} {}]] ['slots' [] 'nodes' [{}]]]",
            shards[0], shards[1], shards[2]
        ),
    );
    let epoch = cluster_info(&mut client, "current_epoch");
    let line = |(port, id): &(u16, String), role: &str, slots| {
        format!("{id} 127.0.0.1:{port}@{port} {role} 0 0 {epoch} connected{slots}\n")
    };
    let lines = [
        line(&primary, "master -", " 0-16383"),
        line(&replica, &format!("myself,slave {}", primary.1), ""),
        line(&spare, "master -", ""),
    ];
    assert_eq!(client.run("CLUSTER NODES").text(), lines.concat());
    client.check(&format!("CLUSTER REPLICAS {}", primary.1), &format!("['{}']", lines[1].trim_end()));
    client.check(&format!("CLUSTER SLAVES {}", spare.1), "[]");
    client.check(&format!("CLUSTER REPLICAS {}", replica.1), "-ERR The specified node is not a master");
    client.check("CLUSTER REPLICAS nobody", "-ERR Unknown node nobody");
    let shard_ids = nodes.each_ref().map(|node| node.connect().run("CLUSTER MYSHARDID").text());
    assert_eq!(shard_ids, [&*primary.1, &*spare.1, &*primary.1]);
    assert_eq!([client.info("role"), client.info("master_port")], ["slave".into(), primary.0.to_string()]);
    client.check("CONFIG GET replicaof", "['replicaof' '']");
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_replica_serves_the_reads_of_a_connection_that_asks_for_it() {
    let etcd = Etcd::start();
    let [primary, replica] = pair(&etcd, LONG_LEASE);
    let (mut client, sent_on) = (replica.connect(), moved("foo", &primary));
    primary.connect().check("XSET foo v TAGS 1 t", "1");
    client.check("GET foo", &sent_on);
    client.check("READONLY", "+OK");
    client.check("GET foo", "'v'");
    ["SET foo w", "XGET foo", "EVAL 'return 1' 1 foo"]
        .into_iter()
        .for_each(|write| client.check(write, &sent_on));
    [("MULTI", "+OK"), ("GET foo", "+QUEUED"), ("EXEC", "['v']")]
        .into_iter()
        .for_each(|(command, reply)| client.check(command, reply));
    client.check("XTAG DEL t", "+OK");
    client.check("GET foo", "nil");
    for undoing in ["READWRITE", "RESET"] {
        client.check("READONLY", "+OK");
        client.prepare(undoing);
        client.check("GET foo", &sent_on);
    }
    client.check("SUBSCRIBE news", "['subscribe' 'news' 1]");
    client.check("SSUBSCRIBE foo", "['ssubscribe' 'foo' 1]");
    primary.connect().check("PUBLISH news once", "0");
    client.expect("['message' 'news' 'once']");
    primary.connect().check("SPUBLISH foo too", "0");
    client.expect("['smessage' 'foo' 'too']");
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_primary_that_restarts_at_once_does_not_empty_its_replica_and_becomes_its_replica() {
    let etcd = Etcd::start();
    let [primary, replica] = pair(&etcd, SHORT_LEASE);
    store_ballast([&primary], BALLAST);
    let port = primary.port;
    drop(primary);
    let restarted = node_on(port, &[&["--cluster-etcd", &etcd.url], &ACKED[..]].concat());
    await_cluster([&replica, &restarted]);
    assert_eq!(ballast_left([&replica], BALLAST), BALLAST);
    replica.connect().check("SET foo v", "+OK");
    restarted.connect().check("DBSIZE", &(BALLAST + 1).to_string());
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_replica_that_may_have_missed_a_delete_is_not_promoted_with_its_keys() {
    let etcd = Etcd::start();
    let [primary, replica] = pair(&etcd, SHORT_LEASE);
    let mut client = primary.connect();
    client.check("MSET foo old {foo}other old", "+OK");
    replica.signal("STOP");
    for write in ["DEL foo", "XTAG DEL t"] {
        assert!(client.run(write).to_string().starts_with("-NOREPLICAS"), "{write}");
    }
    eventually("the map says so", || cluster_count(&mut client, "replicas_in_sync") == 0);
    drop(primary);
    replica.signal("CONT");
    await_cluster([&replica]);
    replica.connect().check("MGET foo {foo}other", "[nil nil]");
}

#[needs("etcd", "etcdctl")]
#[test]
fn by_default_a_delete_that_a_frozen_replica_has_missed_is_answered_and_never_undone() {
    let etcd = Etcd::start();
    let [primary, replica] = [SHORT_LEASE, LONG_LEASE].map(|lease| joining(&etcd.url, lease, &ACKED[..2]));
    await_cluster([&primary, &replica]);
    let mut client = primary.connect();
    client.check("SET foo old", "+OK");
    replica.signal("STOP");
    client.check("DEL foo", "1");
    assert_eq!(cluster_count(&mut client, "replicas_in_sync"), 0);
    client.check("SET {foo}lost v", "+OK");
    drop(primary);
    replica.signal("CONT");
    await_cluster([&replica]);
    replica.connect().check("MGET foo {foo}lost", "[nil nil]");
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_write_waits_for_every_replica_that_could_take_over() {
    let etcd = Etcd::start();
    let flags = ["--cluster-replicas", "2", "--write-acks", "1", "--write-acks-timeout", "600000"];
    let nodes = [(); 3].map(|()| joining(&etcd.url, LONG_LEASE, &flags));
    await_cluster(&nodes);
    let mut client = nodes[0].connect();
    nodes[1].signal("STOP");
    client.check("SET foo v", "+OK");
    assert_eq!(cluster_count(&mut client, "replicas_in_sync"), 1);
    nodes[1].signal("CONT");
    await_cluster(&nodes);
    nodes[1].connect().check("DBSIZE", "1");
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_shard_that_has_lost_its_replica_gives_its_keys_to_one_that_has_one() {
    let etcd = Etcd::start();
    let mut nodes = Vec::from([(); 4].map(|()| joining(&etcd.url, SHORT_LEASE, &ACKED)));
    await_cluster(&nodes);
    store_ballast(&nodes, BALLAST);
    let replica = nodes.iter().position(|node| node.connect().info("role") == "slave").unwrap();
    stop(&mut nodes.remove(replica));
    eventually("one shard is left", || cluster_count(&mut nodes[0].connect(), "size") == 1);
    await_cluster(&nodes);
    assert_eq!(ballast_left(&nodes, BALLAST), BALLAST);
    store_ballast(&nodes, BALLAST);
}

#[needs("etcd", "etcdctl")]
#[test]
fn a_primary_hands_over_to_its_replica_at_a_sigterm() {
    let etcd = Etcd::start();
    let [mut primary, replica] =
        [(); 2].map(|()| joining(&etcd.url, LONG_LEASE, &["--cluster-replicas", "1"]));
    await_cluster([&primary, &replica]);
    let (mut client, mut last) = (primary.connect(), 0);
    primary.signal("TERM");
    let refusal = loop {
        match client.run("INCR foo") {
            herdless_testkit::Reply::Int(count) => last = count,
            other => break other.to_string(),
        }
    };
    assert_eq!(refusal, moved("foo", &replica));
    replica.connect().check("INCR foo", &(last + 1).to_string());
    assert!(primary.wait().success());
    await_reply(&mut replica.connect(), "XTAG DEL t", "+OK");
}
