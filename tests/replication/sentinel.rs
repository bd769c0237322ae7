//! Stock Sentinel fails over between herdless servers, under a recorded load.

use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use herdless_testkit::{Client, Process, Reply, await_replica, eventually, free_port, herdless_binary, peer};

fn node(port: u16, primary: Option<u16>, flags: &[&str]) -> Process {
    let primary = primary.map_or("no one".into(), |port| format!("127.0.0.1 {port}"));
    Process::on_port(&herdless_binary(), port, &[flags, &["--replicaof", &primary]].concat())
}

fn primary_port(sentinel: &Process) -> u16 {
    sentinel.connect().run("SENTINEL get-master-addr-by-name cache").items()[1].text().parse().unwrap()
}

/// A client that asks Sentinel anew after any error.
struct Follower<'a> {
    sentinel: &'a Process,
    connection: Option<(u16, Client)>,
}

impl Follower<'_> {
    /// With the port of the server that answered.
    fn call(&mut self, words: &[&str]) -> Option<(u16, Reply)> {
        let connect = || {
            let port = primary_port(self.sentinel);
            let client = Client::try_connect(port).ok()?;
            client.socket().set_read_timeout(Some(Duration::from_millis(500))).unwrap();
            Some((port, client))
        };
        let answer = self.connection.take().or_else(connect).and_then(|(port, mut client)| {
            let reply = client.try_call(words).ok().filter(|reply| !matches!(reply, Reply::Error(_)))?;
            self.connection = Some((port, client));
            Some((port, reply))
        });
        if answer.is_none() {
            thread::sleep(Duration::from_millis(20));
        }
        answer
    }
}

/// Each key is written once and then deleted, so any value that is read after its acknowledged delete is a fault.
#[derive(Default)]
struct History {
    next_key: AtomicU64,
    /// The keys whose delete was acknowledged, with the port that did so.
    deleted: Mutex<Vec<(String, u16)>>,
    /// The keys whose write was acknowledged, and that stay.
    kept: Mutex<Vec<String>>,
    is_over: AtomicBool,
}

impl History {
    fn write(&self, sentinel: &Process) {
        let mut client = Follower { sentinel, connection: None };
        while !self.is_over.load(SeqCst) {
            let number = self.next_key.fetch_add(1, SeqCst);
            let key = format!("k{number}");
            if client.call(&["XSET", &key, "v", "TAGS", "1", &key]).is_none() {
                continue;
            }
            let invalidation = match number % 3 {
                0 => client.call(&["DEL", &key]),
                1 => client.call(&["XTAG", "DEL", &key]),
                _ => {
                    self.kept.lock().unwrap().push(key);
                    continue;
                }
            };
            self.deleted.lock().unwrap().extend(invalidation.map(|(port, _)| (key, port)));
        }
    }

    /// Waits until the server on `port` has acknowledged some more deletes, and reads everything back from it.
    fn check(&self, port: u16) {
        let before = self.deleted.lock().unwrap().len();
        eventually("deletes are acknowledged", || {
            self.deleted.lock().unwrap()[before..].iter().filter(|(_, by)| *by == port).count() >= 100
        });
        let deleted: Vec<String> = self.deleted.lock().unwrap().iter().map(|(key, _)| key.clone()).collect();
        let (kept, mut client) = (self.kept.lock().unwrap().clone(), Client::connect(port));
        let mut count = |keys: &[String]| client.call(&[&["EXISTS".into()], keys].concat()).int();
        assert_eq!([count(&deleted), count(&kept)], [0, kept.len() as i64]);
    }
}

struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[needs("redis-server")]
#[test]
fn no_acknowledged_delete_is_undone_by_a_failover() {
    fail_over(&["--write-acks", "1", "--write-acks-timeout", "200"], &["KILL", "STOP", "KILL"]);
}

#[needs("redis-server")]
#[test]
fn a_replaced_primary_acknowledges_nothing_under_the_default() {
    fail_over(&["--write-acks-timeout", "3000"], &["none", "STOP"]);
}

/// Sends the primary of the moment each of these signals, or with "none" has Sentinel replace it as it runs.
fn fail_over(flags: &[&str], faults: &[&str]) {
    let program = peer("redis-server");
    let (ports, sentinel_port, dir) = ([free_port(), free_port()], free_port(), tempfile::tempdir().unwrap());
    let mut nodes = [node(ports[0], None, flags), node(ports[1], Some(ports[0]), flags)];
    await_replica(&mut nodes[0].connect(), &mut nodes[1].connect());
    let file = dir.path().join("sentinel.conf");
    let lines = format!(
        "bind 127.0.0.1\nport {sentinel_port}\nsentinel monitor cache 127.0.0.1 {} 1\n\
         sentinel down-after-milliseconds cache 2000\nsentinel failover-timeout cache 2000\n",
        ports[0]
    );
    std::fs::write(&file, lines).unwrap();
    let sentinel = Process::spawn(Command::new(program).arg(&file).arg("--sentinel"), sentinel_port);
    // By default it takes many seconds to notice things.
    sentinel.connect().check("SENTINEL DEBUG info-period 200 publish-period 200 ping-period 100", "+OK");
    let history = History::default();
    thread::scope(|scope| {
        let _stop = Stop(&history.is_over);
        (0..3).for_each(|_| drop(scope.spawn(|| history.write(&sentinel))));
        for (old, &fault) in [0, 1].into_iter().cycle().zip(faults) {
            eventually("Sentinel knows the replica", || {
                let replicas = sentinel.connect().run("SENTINEL replicas cache");
                let is_ready = |replica: &Reply| {
                    replica.field("flags").text() == "slave"
                        && replica.field("master-link-status").text() == "ok"
                        && replica.field("slave-priority").text() != "0"
                };
                replicas.items().iter().any(is_ready)
            });
            history.check(ports[old]);
            if fault == "none" {
                eventually("Sentinel starts a failover", || {
                    sentinel.connect().run("SENTINEL FAILOVER cache").to_string() == "+OK"
                });
            } else {
                nodes[old].signal(fault);
            }
            eventually("Sentinel promotes the replica", || primary_port(&sentinel) == ports[1 - old]);
            // The old one comes back as a primary, and it is for Sentinel to change that.
            if fault == "KILL" {
                nodes[old].wait();
                nodes[old] = node(ports[old], None, flags);
            } else if fault == "STOP" {
                nodes[old].signal("CONT");
            }
            history.check(ports[1 - old]);
        }
    });
}
