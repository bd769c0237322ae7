//! Redis's own tools against three nodes.

use std::path::Path;
use std::process::Command;

use herdless_testkit::{Process, peer};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::etcd::Etcd;
use super::nodes::{await_cluster, joining, three_fixed};

#[track_caller]
fn run(program: &Path, line: &str) -> String {
    let output = Command::new(program).args(line.split(' ')).output().unwrap();
    let [said, complaints] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{line}: {said}{complaints}");
    said
}

/// Runs `tool` against a fixed list, and then against nodes in etcd.
fn on_both_topologies(program: &str, tool: fn(&Path, &[Process])) {
    let program = peer(program);
    tool(&program, &three_fixed(&[]));
    let etcd = Etcd::start();
    let nodes = [(); 3].map(|()| joining(&etcd.url, 600, &[]));
    await_cluster(&nodes);
    tool(&program, &nodes);
}

fn use_cli(cli: &Path, nodes: &[Process]) {
    let ask = |node: usize, command: &str| run(cli, &format!("-c -p {} {command}", nodes[node].port));
    for key in ["bar", "c", "foo"] {
        let lease = ask(0, &format!("XGET {key}"));
        let ["", "refresh", "miss", token, _] = lease.lines().collect::<Vec<_>>()[..] else {
            panic!("{lease}")
        };
        assert!(ask(1, &format!("LEASE {key}")).starts_with("\nwait\nmiss\n"));
        assert_eq!(ask(2, &format!("XSET {key} loaded TOKEN {token}")), "1\n");
        assert_eq!(ask(1, &format!("LEASE {key} WAIT 100")), "loaded\nuse\nfresh\n\n-1\n");
    }
    let checked = run(cli, &format!("--cluster check 127.0.0.1:{}", nodes[0].port));
    assert!(checked.contains("All nodes agree") && checked.contains("All 16384 slots covered"), "{checked}");
}

fn use_memtier(memtier: &Path, nodes: &[Process]) {
    let load = "--cluster-mode --threads 1 --clients 2 --requests 1500 --ratio 1:1 --hide-histogram";
    run(memtier, &format!("--server 127.0.0.1 --port {} {load}", nodes[0].port));
    for mut client in nodes.iter().map(Process::connect) {
        assert!(client.run("DBSIZE").int() > 50);
        assert_eq!(client.info("total_error_replies"), "0");
    }
}

#[needs("etcd", "etcdctl", "redis-cli")]
#[test]
fn redis_cli_follows_redirections() {
    on_both_topologies("redis-cli", use_cli);
}

#[test]
#[ignore = "memtier_benchmark is in no package registry; with it on PATH, run this with --ignored"]
fn memtier_loads_every_node() {
    on_both_topologies("memtier_benchmark", use_memtier);
}

#[needs("redis-server")]
#[test]
fn keys_are_in_the_slots_that_redis_gives_them() {
    // Its bus takes a port of its own.
    let bus = herdless_testkit::free_port().to_string();
    let redis = Process::redis("redis-server", &["--cluster-enabled", "yes", "--cluster-port", &bus]);
    let (nodes, mut rng) = (three_fixed(&[]), SmallRng::seed_from_u64(1));
    let (mut ours, mut theirs) = (nodes[0].connect(), redis.connect());
    for _ in 0..1000 {
        let key: Vec<u8> =
            (0..rng.random_range(0..9)).map(|_| *b"{{}}ab\0\xff".choose(&mut rng).unwrap()).collect();
        let command = [b"CLUSTER", b"KEYSLOT", &key[..]];
        assert_eq!(ours.call(&command), theirs.call(&command), "{}", key.escape_ascii());
    }
}
