//! Faults under load, each followed by the checks on its history.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use herdless_testkit::{Process, eventually};

use crate::etcd::Etcd;
use crate::history::History;
use crate::load::{BUDGET, COUNTERS, Load};
use crate::nodes::{await_cluster, cluster_info, joining};
use crate::proxy::Proxy;

const LEASE_SECONDS: u64 = 3;

/// Three nodes under load. The first reaches etcd through a proxy.
struct Stage {
    load: Load,
    nodes: Vec<Process>,
    proxy: Proxy,
    etcd: Etcd,
    _alone: MutexGuard<'static, ()>,
}

fn node(endpoint: &str, flags: &[&str]) -> Process {
    joining(endpoint, LEASE_SECONDS, &[&["--rule", &format!("item:* budget {BUDGET}")], flags].concat())
}

impl Stage {
    fn set(flags: &[&str]) -> Option<Stage> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let alone = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let etcd = Etcd::start()?;
        let proxy = Proxy::to(etcd.port);
        let nodes = Vec::from([&proxy.url, &etcd.url, &etcd.url].map(|url| node(url, flags)));
        await_cluster(&nodes);
        let load = Load::start(&nodes.iter().map(|node| node.port).collect::<Vec<_>>());
        let stage = Stage { load, nodes, proxy, etcd, _alone: alone };
        stage.run_with(&stage.nodes);
        Some(stage)
    }

    /// Waits until these nodes are the cluster, and have served plenty of each kind of client.
    #[track_caller]
    fn run_with(&self, nodes: &[Process]) {
        await_cluster(nodes);
        let counts = |history: &History| [history.writes.len(), history.reads.len(), history.loads.len()];
        let (before, since) = (counts(&self.load.history()), Instant::now());
        eventually("the load goes on", || {
            std::thread::sleep(Duration::from_millis(50));
            let history = self.load.history();
            counts(&history).iter().zip(before).all(|(now, before)| *now >= before + 100)
                && history.all_served_after(since, COUNTERS).is_some()
        });
    }

    #[track_caller]
    fn await_state(&self, node: usize, state: &str) {
        let mut client = self.nodes[node].connect();
        eventually(&format!("the state is {state}"), || cluster_info(&mut client, "state") == state);
    }

    #[track_caller]
    fn check(self) {
        let history = self.load.finish();
        assert_eq!(history.double_service(), [""; 0]);
        assert_eq!(history.resurrections(), [""; 0]);
        for port in self.nodes.iter().map(|node| node.port) {
            let peak = |cut_off| history.peak_loads(|load| load.port == port && load.cut_off == cut_off);
            assert!(
                (1..=BUDGET).contains(&peak(false)),
                "{} loads at once under {port}'s budget",
                peak(false)
            );
            assert!(peak(true) <= BUDGET, "{} loads at once were cut off from {port}", peak(true));
        }
        for key in history.loads.iter().map(|load| load.key).collect::<BTreeSet<_>>() {
            assert!(history.peak_loads(|load| load.key == key && !load.cut_off) <= 1, "item {key}");
        }
        let (all, cut_off) = (history.peak_loads(|_| true), history.peak_loads(|load| load.cut_off));
        assert!((BUDGET + 1..=BUDGET * self.nodes.len() + cut_off).contains(&all), "{all} loads at once");
    }
}

#[test]
fn a_killed_node_is_replaced_within_its_lease_and_two_seconds() {
    let Some(mut stage) = Stage::set(&[]) else { return };
    stage.nodes[0].signal("KILL");
    stage.nodes[0].wait();
    let killed = Instant::now();
    stage.run_with(&stage.nodes[1..]);
    let outage = stage.load.history().all_served_after(killed, COUNTERS).unwrap() - killed;
    println!("all slots were served again after {outage:?}");
    assert!(outage <= Duration::from_secs(LEASE_SECONDS + 2), "{outage:?}");
    stage.check();
}

#[test]
fn a_node_frozen_past_its_lease_comes_back_empty() {
    let Some(stage) = Stage::set(&[]) else { return };
    stage.nodes[0].signal("STOP");
    stage.run_with(&stage.nodes[1..]);
    // With etcd out of reach, only its own clock can tell it that its time is over.
    stage.proxy.set_cut(true);
    stage.nodes[0].signal("CONT");
    assert_eq!(cluster_info(&mut stage.nodes[0].connect(), "state"), "fail");
    stage.run_with(&stage.nodes[1..]);
    stage.proxy.set_cut(false);
    stage.run_with(&stage.nodes);
    stage.check();
}

/// Cuts the first node off until the others have served its slots for a while, and lets it back in.
fn cut_off_and_back(stage: &Stage) {
    stage.proxy.set_cut(true);
    stage.run_with(&stage.nodes[1..]);
    stage.etcd.compact();
    stage.proxy.set_cut(false);
    stage.run_with(&stage.nodes);
}

#[test]
fn a_node_cut_off_from_etcd_stops_in_time() {
    let Some(stage) = Stage::set(&[]) else { return };
    cut_off_and_back(&stage);
    stage.check();
}

/// This also shows that the checks can fail.
#[test]
fn a_node_told_to_serve_on_does_so_with_old_values() {
    let Some(stage) = Stage::set(&["--cluster-etcd-unreachable", "serve"]) else { return };
    cut_off_and_back(&stage);
    let history = stage.load.finish();
    assert!(!history.double_service().is_empty());
    assert!(!history.resurrections().is_empty());
}

#[test]
fn a_node_joins_and_leaves() {
    let Some(mut stage) = Stage::set(&[]) else { return };
    stage.nodes.push(node(&stage.etcd.url, &[]));
    stage.load.add_node(stage.nodes[3].port);
    stage.run_with(&stage.nodes);
    stage.nodes[3].signal("TERM");
    stage.run_with(&stage.nodes[..3]);
    stage.check();
}

#[test]
fn etcd_restarts_after_more_than_a_lease() {
    let Some(mut stage) = Stage::set(&[]) else { return };
    stage.etcd.kill();
    (0..3).for_each(|node| stage.await_state(node, "fail"));
    stage.etcd.resume();
    stage.run_with(&stage.nodes);
    stage.check();
}

#[test]
fn etcd_restarts_with_no_data() {
    let Some(mut stage) = Stage::set(&[]) else { return };
    stage.etcd.kill();
    stage.etcd.lose_data();
    // The first node does not hear of it, and serves until its lease is over.
    stage.proxy.set_cut(true);
    stage.etcd.resume();
    stage.run_with(&stage.nodes[1..]);
    stage.proxy.set_cut(false);
    stage.run_with(&stage.nodes);
    stage.check();
}
