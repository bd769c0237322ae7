//! What a node keeps of a dump.

use herdless_testkit::{Process, free_port};

use super::etcd::Etcd;
use super::nodes::{joining, list_of, node_on};

/// A single server that has saved `bar` and `foo`, and a key in another database.
fn saved() -> Process {
    let server = node_on(free_port(), &[]);
    let mut client = server.connect();
    for command in ["MSET bar 1 foo 2", "SELECT 1", "SET bar 3", "SAVE"] {
        client.check(command, "+OK");
    }
    server
}

#[test]
fn a_fixed_node_keeps_its_own_slots() {
    let (saved, mut ports) = (saved(), [free_port(), free_port()]);
    ports.sort();
    let node =
        node_on(ports[0], &["--dir", saved.dir().to_str().unwrap(), "--cluster-nodes", &list_of(&ports)]);
    node.connect().check("KEYS *", "['bar']");
    assert!(!node.connect().run("INFO keyspace").text().contains("db1"));
    assert!(node.log().contains("dropped=2"));
}

#[needs("etcd", "etcdctl")]
#[test]
fn an_elastic_node_starts_empty() {
    let etcd = Etcd::start();
    let saved = saved();
    let node = joining(&etcd.url, 600, &["--dir", saved.dir().to_str().unwrap()]);
    node.connect().check("GET bar", "nil");
    node.connect().check("DBSIZE", "0");
    assert!(node.log().contains("starting empty"));
}
