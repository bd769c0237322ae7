//! A cluster under load, what can happen to it, and the checks on its history.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use herdless_testkit::{Cable, Process, eventually};

use super::etcd::Etcd;
use super::history::History;
use super::load::{BUDGET, Load, MARKERS};
use super::nodes::{
    await_cluster, await_keys_sent, ballast_left, cluster_info, joining, set_move_share, stop, store_ballast,
};

pub const BALLAST: usize = 4000;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    Freeze,
    /// From etcd, and from the other nodes' confirmations. Clients still reach it.
    CutOff,
}

pub struct Stage {
    pub load: Load,
    pub nodes: Vec<Process>,
    /// Each node's way to etcd.
    pub cables: Vec<Cable>,
    pub etcd: Etcd,
    lease_seconds: u64,
    flags: Vec<&'static str>,
}

impl Stage {
    pub fn set(count: usize, lease_seconds: u64, flags: &[&'static str]) -> Stage {
        let (etcd, flags, (load, nodes, cables)) = (Etcd::start(), flags.to_vec(), Default::default());
        let mut stage = Stage { load, nodes, cables, etcd, lease_seconds, flags };
        (0..count).for_each(|_| stage.start_node());
        await_cluster(&stage.nodes);
        store_ballast(&stage.nodes, BALLAST);
        stage.load = Load::start(&stage.nodes.iter().map(|node| node.port).collect::<Vec<_>>());
        stage.run();
        stage
    }

    fn start_node(&mut self) {
        let (cable, rule) = (Cable::to(self.etcd.port), format!("item:* budget {BUDGET}"));
        let flags = [&["--rule", &rule, "--cluster-move-share", "50"], &self.flags[..]].concat();
        self.nodes.push(joining(&cable.url(), self.lease_seconds, &flags));
        self.cables.push(cable);
    }

    pub fn join(&mut self) {
        self.start_node();
        self.load.add_node(self.nodes.last().unwrap().port);
    }

    /// Has a node join, and returns while the node that gives it slots first, which is named, is in the midst of that.
    pub fn begin_move(&mut self) -> usize {
        set_move_share(&self.nodes, 1);
        self.join();
        let mut giver = None;
        eventually("a move is planned", || {
            let map = self.etcd.control("get --print-value-only /herdless/map");
            giver = serde_json::from_str::<serde_json::Value>(&map).unwrap()["moves"][0]["from"]
                .as_str()
                .map(String::from);
            giver.is_some()
        });
        let giver = self
            .nodes
            .iter()
            .position(|node| Some(node.connect().run("CLUSTER MYID").text()) == giver)
            .unwrap();
        await_keys_sent(&self.nodes[giver]);
        giver
    }

    pub fn a_primary(&self) -> usize {
        self.nodes
            .iter()
            .position(|node| cluster_info(&mut node.connect(), "my_slots_served") != "0")
            .unwrap()
    }

    pub fn stop(&mut self, node: usize) {
        stop(&mut self.nodes[node]);
        self.remove(node);
    }

    fn remove(&mut self, node: usize) -> Process {
        self.cables.remove(node);
        self.nodes.remove(node)
    }

    /// Lets the others go on without a node for a while, and then lets it back in unless it is dead.
    #[track_caller]
    pub fn strike(&mut self, node: usize, fault: Fault) {
        match fault {
            Fault::Kill => self.nodes[node].signal("KILL"),
            Fault::Freeze => self.nodes[node].signal("STOP"),
            Fault::CutOff => self.cables[node].set_lossy(true),
        }
        let others = || self.nodes.iter().enumerate().filter(|(at, _)| *at != node).map(|(_, other)| other);
        let let_confirm = |sign: char| {
            let command = format!("ACL SETUSER default {sign}cluster|confirm");
            others().for_each(|other| other.connect().check(&command, "+OK"));
        };
        let_confirm(if matches!(fault, Fault::CutOff) { '-' } else { '+' });
        set_move_share(others(), 50);
        self.run_with(others());
        let_confirm('+');
        match fault {
            Fault::Kill => return drop(self.remove(node)),
            Fault::Freeze => {
                // With etcd out of reach, only its own clock can tell it that its time is over.
                self.cables[node].set_lossy(true);
                self.nodes[node].signal("CONT");
                self.run_with(others());
            }
            Fault::CutOff => self.etcd.compact(),
        }
        set_move_share(&self.nodes, 50);
        self.cables[node].set_lossy(false);
        self.run();
    }

    #[track_caller]
    pub fn run(&self) {
        self.run_with(&self.nodes);
    }

    /// Waits until these nodes are the cluster, and have served plenty of each kind of client.
    #[track_caller]
    pub fn run_with<'p>(&self, nodes: impl IntoIterator<Item = &'p Process>) {
        await_cluster(nodes);
        let counts = |history: &History| [history.writes.len(), history.reads.len(), history.loads.len()];
        let (before, since) = (counts(&self.load.history()), Instant::now());
        eventually("the load goes on", || {
            std::thread::sleep(Duration::from_millis(50));
            let history = self.load.history();
            counts(&history).iter().zip(before).all(|(now, before)| *now >= before + 50)
                && history.all_served_after(since, MARKERS).is_some()
        });
    }

    /// Kills a primary, and gives the time until all slots had taken a write again.
    pub fn outage_after_a_kill(&mut self) -> Duration {
        let primary = self.a_primary();
        drop(self.remove(primary));
        let killed = Instant::now();
        self.run();
        let outage = self.load.history().all_served_after(killed, MARKERS).unwrap() - killed;
        println!("all slots were served again after {outage:?}");
        outage
    }

    /// What holds whatever happens. Also gives the history.
    #[track_caller]
    pub fn check(&mut self) -> History {
        let history = std::mem::take(&mut self.load).finish();
        assert_eq!(history.double_service(), [""; 0]);
        assert_eq!(history.resurrections(), [""; 0]);
        let ports: BTreeSet<u16> = history.loads.iter().map(|load| load.port).collect();
        for port in &ports {
            let peak = history.peak_loads(|load| load.port == *port && !load.cut_off);
            assert!(peak <= BUDGET, "{peak} loads at once under {port}'s budget");
        }
        for key in history.loads.iter().map(|load| load.key).collect::<BTreeSet<_>>() {
            assert!(history.peak_loads(|load| load.key == key && !load.cut_off) <= 1, "item {key}");
        }
        let all = history.peak_loads(|_| true);
        assert!((BUDGET..=2 * BUDGET * ports.len()).contains(&all), "{all} loads at once");
        history
    }

    /// Likewise, and that no acknowledged key is gone.
    #[track_caller]
    pub fn check_nothing_is_lost(&mut self) -> History {
        let history = self.check();
        assert_eq!(history.losses, [""; 0]);
        assert_eq!(ballast_left(&self.nodes, BALLAST), BALLAST);
        history
    }
}
