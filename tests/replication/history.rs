//! A seeded mix of planned steps and single faults, with default settings. Every answered write and delete holds.

use std::collections::BTreeMap;

use herdless_testkit::{Process, await_field, await_replica, eventually, free_port, herdless_binary};
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

const KEYS: u32 = 20;

#[derive(Clone, Copy, Debug)]
enum Step {
    RestartPrimary,
    RestartReplica,
    TakeOverPrimary,
    TakeOverReplica,
    KillPrimary,
    KillReplica,
    FreezeReplica,
}

struct Group {
    /// The primary comes first.
    nodes: Vec<(Process, TempDir)>,
    answered: BTreeMap<u32, String>,
    rng: SmallRng,
}

fn start(port: u16, dir: &TempDir, primary: Option<u16>, more: &[&str]) -> Process {
    let primary = primary.map_or("no one".into(), |port| format!("127.0.0.1 {port}"));
    let flags = [&["--dir", dir.path().to_str().unwrap(), "--replicaof", &primary], more].concat();
    Process::on_port(&herdless_binary(), port, &flags)
}

impl Group {
    fn new(seed: u64) -> Group {
        let mut nodes: Vec<(Process, TempDir)> = Vec::new();
        for _ in 0..3 {
            let dir = TempDir::new().unwrap();
            nodes.push((start(free_port(), &dir, nodes.first().map(|(primary, _)| primary.port), &[]), dir));
        }
        Group { nodes, answered: BTreeMap::new(), rng: SmallRng::seed_from_u64(seed) }
    }

    fn write(&mut self) {
        let mut client = self.nodes[0].0.connect();
        for _ in 0..15 {
            let (key, value) = (self.rng.random_range(0..KEYS), self.rng.random::<u32>().to_string());
            self.answered.remove(&key);
            match self.rng.random_range(0..4) {
                0 => client.prepare(&format!("DEL {key}")),
                1 => client.prepare(&format!("XTAG DEL t{key}")),
                _ => {
                    client.prepare(&format!("XSET {key} {value} TAGS 1 t{key}"));
                    self.answered.insert(key, format!("'{value}'"));
                }
            }
        }
    }

    fn check(&self, steps: &[Step]) {
        let mut client = self.nodes[0].0.connect();
        for key in 0..KEYS {
            let answered = self.answered.get(&key).map_or("nil", String::as_str);
            assert_eq!(client.run(&format!("GET {key}")).to_string(), answered, "key {key} after {steps:?}");
        }
    }

    fn await_health(&self, index: usize) {
        await_replica(&mut self.nodes[0].0.connect(), &mut self.nodes[index].0.connect());
        await_field(&mut self.nodes[index].0.connect(), "slave_priority", 100);
    }

    /// Ends a node by this signal, or else by a take-over, and starts it again.
    fn replace(&mut self, index: usize, signal: Option<&str>) {
        let primary = (index > 0).then_some(self.nodes[0].0.port);
        let (old, dir) = &mut self.nodes[index];
        let successor = signal.is_none().then(|| start(old.port, dir, primary, &["--take-over"]));
        signal.into_iter().for_each(|signal| old.signal(signal));
        assert_eq!(old.wait().success(), signal != Some("KILL"));
        *old = successor.unwrap_or_else(|| start(old.port, dir, primary, &[]));
    }

    /// As Sentinel does: of the replicas whose priority is not 0, the one that is furthest ahead.
    fn fail_over(&mut self) {
        let mut best = None;
        eventually("a replica may be promoted", || {
            let mut replicas = [1, 2].map(|index| (index, self.nodes[index].0.connect()));
            let offsets = replicas.iter_mut().filter_map(|(index, client)| {
                let offset: u64 = client.info("slave_repl_offset").parse().unwrap();
                (client.info("slave_priority") != "0").then_some((offset, *index))
            });
            best = offsets.max();
            best.is_some()
        });
        let promoted = best.unwrap().1;
        self.nodes[promoted].0.connect().check("REPLICAOF NO ONE", "+OK");
        self.nodes.swap(0, promoted);
        self.nodes[3 - promoted]
            .0
            .connect()
            .prepare(&format!("REPLICAOF 127.0.0.1 {}", self.nodes[0].0.port));
        self.replace(promoted, Some("KILL"));
    }

    fn take(&mut self, step: Step) {
        let replica = self.rng.random_range(1..3);
        match step {
            Step::RestartPrimary => self.replace(0, Some("TERM")),
            Step::TakeOverPrimary => self.replace(0, None),
            Step::RestartReplica => self.replace(replica, Some("TERM")),
            Step::TakeOverReplica => self.replace(replica, None),
            Step::KillReplica => self.replace(replica, Some("KILL")),
            Step::KillPrimary => {
                self.nodes[0].0.signal("STOP");
                self.fail_over();
            }
            Step::FreezeReplica => {
                self.nodes[replica].0.signal("STOP");
                self.write();
                self.nodes[replica].0.signal("CONT");
            }
        }
        self.write();
        // A step on the primary is followed by the next at once. A replica gets the time to recover.
        if !matches!(step, Step::RestartPrimary | Step::TakeOverPrimary) {
            (1..3).for_each(|index| self.await_health(index));
        }
    }
}

#[test]
fn no_planned_step_and_no_single_fault_loses_a_key_or_undoes_a_delete() {
    use Step::*;
    let seeds = std::env::var("HISTORY_SEEDS").map_or(1, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut group = Group::new(seed);
        (1..3).for_each(|index| group.await_health(index));
        let mut steps = [
            RestartPrimary,
            RestartReplica,
            TakeOverPrimary,
            TakeOverReplica,
            KillPrimary,
            KillReplica,
            FreezeReplica,
        ]
        .repeat(2);
        steps.shuffle(&mut group.rng);
        steps.extend([RestartPrimary, KillPrimary, TakeOverPrimary, KillPrimary]);
        for taken in 1..=steps.len() {
            group.take(steps[taken - 1]);
            group.check(&steps[..taken]);
        }
    }
}
