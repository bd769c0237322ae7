//! A seeded crowd of readers, loaders, writers and deleters in virtual time. A model built only from what they
//! send and receive checks the five promises, and the rules, after every step.

mod learned;
mod plain;
mod tags;

use std::collections::HashMap;

use herdless_testkit::{Client, Reply, eventually};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use crate::harness::Simulated;

/// Two plain keys, three that share a budget, and one with a grace rule.
const KEYS: [&str; 6] = ["a", "b", "budget:1", "budget:2", "budget:3", "graced"];
const BUDGET: usize = 2;
const PROTECT_MS: u64 = 200;
const ACTORS: usize = 8;

struct Lease {
    key: usize,
    token: String,
    /// The key's epoch at the grant.
    epoch: u64,
    /// `None` once it is answered or flushed.
    deadline: Option<u64>,
    bound_to: Option<usize>,
    spent: bool,
}

#[derive(Default)]
struct Key {
    /// Counts writes and invalidations.
    epoch: u64,
    /// What plain commands must see, and its last wall-clock millisecond.
    fresh: Option<(String, i64)>,
    last_token: u64,
}

#[derive(Clone, Copy)]
struct Read {
    key: usize,
    epoch: u64,
    bound: bool,
    takes_stale: bool,
    deadline: u64,
}

struct World {
    server: Simulated,
    probe: Client,
    actors: Vec<(Client, Option<Read>)>,
    keys: [Key; KEYS.len()],
    leases: Vec<Lease>,
    /// The last epoch in which each value was known to be the origin's.
    current_in: HashMap<String, u64>,
    now: u64,
    wall: i64,
    rng: SmallRng,
    seen: HashMap<String, usize>,
}

impl World {
    fn open_leases(&self) -> impl Iterator<Item = &Lease> {
        self.leases.iter().filter(|lease| lease.deadline.is_some_and(|deadline| deadline > self.now))
    }

    fn budget_used(&self) -> usize {
        self.open_leases().filter(|lease| KEYS[lease.key].starts_with("budget")).count()
    }

    fn note(&mut self, what: String) {
        *self.seen.entry(what).or_default() += 1;
    }

    fn take_reply(&mut self, actor: usize, read: Read, reply: &Reply, waited: bool) {
        let [value, hint, state, token, ms] = reply.items() else { panic!("{reply}") };
        let (hint, state, key) = (hint.text(), state.text(), &mut self.keys[read.key]);
        assert!(state != "stale" || read.takes_stale, "a strict reader got {reply}");
        if state == "fresh" && key.fresh.as_ref().is_none_or(|(fresh, _)| *fresh != value.text()) {
            assert!(waited && ms.int() == 0, "promise 2: {reply} is not the fresh value");
            assert!(
                self.current_in[&value.text()] >= read.epoch,
                "promise 2: {reply} was void before the wait began"
            );
            self.note("handed over".into());
        }
        if hint == "refresh" {
            assert!(self.open_leases().all(|lease| lease.key != read.key), "promise 1: a second lease");
            let (key, number) = (&mut self.keys[read.key], token.text().parse().unwrap());
            assert!(std::mem::replace(&mut key.last_token, number) < number, "tokens rise");
            let (deadline, bound_to) = (Some(self.now + ms.int() as u64), read.bound.then_some(actor));
            self.leases.push(Lease {
                key: read.key,
                token: token.text(),
                epoch: key.epoch,
                deadline,
                bound_to,
                spent: false,
            });
            assert!(self.budget_used() <= BUDGET, "over budget");
        } else if hint == "wait" && !waited {
            self.assert_not_stuck(read.key);
        }
        self.note(format!("{hint} {state}{}", if waited { " after a wait" } else { "" }));
    }

    fn assert_not_stuck(&self, key: usize) {
        let budget_is_full = KEYS[key].starts_with("budget") && self.budget_used() == BUDGET;
        assert!(
            budget_is_full || self.open_leases().any(|lease| lease.key == key),
            "promise 3: a wait for nothing"
        );
    }

    fn read(&mut self, actor: usize, key: usize) {
        let (bound, stale, wait) =
            (self.rng.random_bool(0.2), self.rng.random_bool(0.3), self.rng.random_range(1..900));
        let verb = *["XGET", "XGET", "LEASE", "LEASE", "LEASE"].choose(&mut self.rng).unwrap();
        let options = match verb {
            "XGET" => {
                format!("POLICY {}", ["xfetch", "linear", "rate", "none"].choose(&mut self.rng).unwrap())
            }
            _ => format!("WAIT {wait} {}", if stale { "STALE" } else { "" }),
        };
        let length = self.rng.random_range(20..400);
        let command =
            format!("{verb} {} {options} FOR {length} {}", KEYS[key], if bound { "BOUND" } else { "" });
        let read = Read {
            key,
            epoch: self.keys[key].epoch,
            bound,
            takes_stale: stale || verb == "XGET",
            deadline: self.now + wait,
        };
        let waiters: usize = self.probe.info_in("stampede", "waiters").parse().unwrap();
        self.actors[actor].0.send(&command);
        eventually("the read is answered or waits", || {
            self.actors[actor].0.has_input()
                || self.probe.info_in("stampede", "waiters") == (waiters + 1).to_string()
        });
        if self.actors[actor].0.has_input() {
            let reply = self.actors[actor].0.read();
            self.take_reply(actor, read, &reply, false);
        } else {
            self.actors[actor].1 = Some(read);
        }
    }

    fn new_value(&mut self, epoch: u64) -> String {
        let value = format!("v{}", self.current_in.len());
        self.current_in.insert(value.clone(), epoch);
        value
    }

    fn change(&mut self, key: usize, fresh: Option<(String, i64)>) {
        self.keys[key].epoch += 1;
        self.current_in.extend(fresh.iter().map(|(value, _)| (value.clone(), self.keys[key].epoch)));
        self.keys[key].fresh = fresh;
    }

    /// Answers one of the latest leases, whether or not it is still open.
    fn answer(&mut self) {
        let Some(index) = self.leases.len().checked_sub(self.rng.random_range(1..=4)) else { return };
        let Lease { key, epoch, spent, deadline, .. } = self.leases[index];
        let (name, token) = (KEYS[key], self.leases[index].token.clone());
        let (open, valid) =
            (deadline.is_some_and(|deadline| deadline > self.now), !spent && epoch == self.keys[key].epoch);
        let choice = self.rng.random_range(0..10);
        if choice < 6 {
            let (value, ttl) = (self.new_value(epoch), self.rng.random_range(30..600));
            let stored =
                self.probe.run(&format!("XSET {name} {value} TOKEN {token} PX {ttl} GRACE 150 IFERROR 500"));
            assert_eq!(stored.int() == 1, valid, "promise 2: the fill of {name}");
            self.note(format!("fill: stored {valid}, open {open}"));
            if valid {
                self.change(key, Some((value, self.wall + ttl)));
            }
        } else {
            let command =
                ["XRENEW $ FOR 250", "XRELEASE $", "XRELEASE $ FAILED", "XRELEASE $ BYPASS 60"][choice - 6];
            self.probe.check(&command.replace('$', &format!("{name} {token}")), &u8::from(open).to_string());
            match (open, choice) {
                (false, _) => return,
                (_, 6) => return self.leases[index].deadline = Some(self.now + 250),
                (_, 9) if valid => self.change(key, None),
                _ => {}
            }
        }
        (self.leases[index].deadline, self.leases[index].spent) = (None, true);
    }

    fn write(&mut self, key: usize) {
        let (name, value) = (KEYS[key], self.new_value(self.keys[key].epoch + 1));
        match self.rng.random_range(0..6) {
            0 => {
                self.probe.check(&format!("SET {name} {value} PX 100"), "+OK");
                return self.change(key, Some((value, self.wall + 100)));
            }
            1 => ["MULTI", &format!("SET {name} {value}"), &format!("DEL {name}"), "EXEC"]
                .iter()
                .for_each(|command| self.probe.prepare(command)),
            2 | 3 => self.probe.prepare(&format!("XSTALE {name}")),
            _ => self
                .probe
                .check(&format!("DEL {name}"), &u8::from(self.keys[key].fresh.is_some()).to_string()),
        }
        self.change(key, None);
    }

    fn interrupt(&mut self, actor: usize, read: Read) {
        let client = &mut self.actors[actor].0;
        client.send("PING");
        let reply = client.read();
        assert_eq!(client.read().to_string(), "+PONG", "promise 4");
        self.actors[actor].1 = None;
        self.take_reply(actor, read, &reply, true);
    }

    fn disconnect(&mut self, actor: usize) {
        self.actors[actor] = (self.server.connect(), None);
        self.actors[actor].0.check("PING", "+PONG");
        eventually("the old connection is gone", || {
            self.probe.info_in("clients", "connected_clients") == (ACTORS + 1).to_string()
        });
        for lease in self.leases.iter_mut().filter(|lease| lease.bound_to == Some(actor)) {
            lease.deadline = lease.deadline.map(|deadline| deadline.min(self.now));
        }
    }

    fn step(&mut self) {
        let (actor, key) = (self.rng.random_range(0..ACTORS), self.rng.random_range(0..KEYS.len()));
        match (self.rng.random_range(0..100), self.actors[actor].1) {
            (0..45, None) => self.read(actor, key),
            (0..5, Some(read)) => self.interrupt(actor, read),
            (0..65, _) => self.answer(),
            (65..80, _) => self.write(key),
            (80..83, _) => self.disconnect(actor),
            (83, _) => {
                self.probe.check("FLUSHALL", "+OK");
                (0..KEYS.len()).for_each(|key| self.change(key, None));
                self.leases.iter_mut().for_each(|lease| lease.deadline = None);
            }
            (84..86, _) => {
                let jump = self.rng.random_range(-100_000..100_000);
                self.server.jump_wall_clock(jump);
                self.wall += jump;
            }
            _ => {
                let ms = self.rng.random_range(1..150);
                self.server.advance(ms);
                (self.now, self.wall) = (self.now + ms, self.wall + ms as i64);
            }
        }
        self.keys.iter_mut().for_each(|key| drop(key.fresh.take_if(|(_, last)| *last < self.wall)));
        self.check();
    }

    /// Collects the waiters' answers, and compares every key with the model.
    fn check(&mut self) {
        let mut inspections = Vec::new();
        eventually("promise 3: waits end in time", || {
            inspections = ask_each(&mut self.probe, "XINSPECT", &KEYS);
            let mut settled = true;
            for actor in 0..ACTORS {
                if let Some(read) = self.actors[actor].1
                    && self.actors[actor].0.has_input()
                {
                    let reply = self.actors[actor].0.read();
                    (self.actors[actor].1, settled) = (None, false);
                    self.take_reply(actor, read, &reply, true);
                }
            }
            let waiting: Vec<Read> = self.actors.iter().filter_map(|(_, read)| *read).collect();
            let queued: i64 = inspections.iter().map(|key| key.field("waiters").int()).sum();
            let all_known =
                self.probe.info_in("stampede", "open_leases") == self.open_leases().count().to_string();
            settled
                && all_known
                && queued == waiting.len() as i64
                && waiting.iter().all(|read| read.deadline > self.now)
        });
        let [values, ttls, inspections] =
            ["GET", "PTTL", "XINSPECT"].map(|command| ask_each(&mut self.probe, command, &KEYS));
        for (key, name) in KEYS.iter().enumerate() {
            let expected = self.keys[key]
                .fresh
                .as_ref()
                .map_or(("nil".into(), -2), |(value, last)| (format!("'{value}'"), last - self.wall));
            assert_eq!((values[key].to_string(), ttls[key].int()), expected, "promise 5: {name}");
            let left = self
                .open_leases()
                .find(|lease| lease.key == key)
                .map_or(0, |lease| lease.deadline.unwrap() - self.now);
            assert_eq!(
                inspections[key].field("lease-ms").int(),
                left as i64,
                "promises 3 and 5: the lease of {name}"
            );
            if inspections[key].field("waiters").int() > 0 {
                self.assert_not_stuck(key);
            }
        }
    }
}

fn ask_each(probe: &mut Client, command: &str, keys: &[&str]) -> Vec<Reply> {
    probe.send_bytes(
        &keys.iter().flat_map(|key| herdless_testkit::encode(&[command, key])).collect::<Vec<_>>(),
    );
    keys.iter().map(|_| probe.read()).collect()
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SIMULATION_SEEDS").map_or(8, |seeds| seeds.parse().unwrap())
}

#[test]
fn the_promises_hold_after_every_step() {
    let mut seen = HashMap::new();
    for seed in seeds() {
        println!("seed {seed}");
        let server = Simulated::start(&format!(
            "--random-seed {seed} --rule budget:* budget {BUDGET} --rule graced grace 200"
        ));
        let mut world = World {
            probe: server.connect(),
            actors: (0..ACTORS).map(|_| (server.connect(), None)).collect(),
            server,
            keys: Default::default(),
            leases: Vec::new(),
            current_in: HashMap::new(),
            now: 0,
            wall: 0,
            rng: SmallRng::seed_from_u64(seed),
            seen,
        };
        (0..1200).for_each(|_| world.step());
        seen = world.seen;
        world.actors.clear();
        world.server.await_info("waiters", 0);
        for field in ["open_leases", "lease_records"] {
            world.server.advance(70_000);
            world.server.await_info(field, 0);
        }
    }
    let outcomes = [
        "use fresh",
        "use stale",
        "refresh fresh",
        "refresh stale",
        "refresh miss",
        "wait miss",
        "failed miss",
        "bypass miss",
        "use fresh after a wait",
        "refresh miss after a wait",
        "wait miss after a wait",
        "failed miss after a wait",
        "handed over",
        "fill: stored true, open false",
        "fill: stored false, open true",
    ];
    outcomes.iter().for_each(|outcome| assert!(seen.contains_key(*outcome), "never saw {outcome}: {seen:?}"));
}

/// Plain clients under `PROTECT`: none is later than twice the rule's time, or gets a value from before a delete.
#[test]
fn protected_reads_are_bounded_and_never_older_than_a_delete() {
    let server = Simulated::start(&format!("--rule k grace 100 protect {PROTECT_MS}"));
    let (mut probe, mut rng) = (server.connect(), SmallRng::seed_from_u64(1));
    let (mut now, mut servable, mut waited_for_value) = (0, None::<(String, u64)>, 0);
    let mut readers: Vec<(Client, u64)> = Vec::new();
    for step in 0..1500 {
        match rng.random_range(0..10) {
            0..5 => {
                let mut reader = server.connect();
                reader.send("GET k");
                readers.push((reader, now));
            }
            5 => {
                probe.check(&format!("SET k {step} PX 50"), "+OK");
                servable = Some((step.to_string(), now + 150));
            }
            6 => {
                probe.prepare("DEL k");
                servable = None;
            }
            _ => {
                let ms = rng.random_range(1..90);
                server.advance(ms);
                now += ms;
            }
        }
        eventually("each GET is answered, or waits within its time for an open lease", || {
            let key = probe.run("XINSPECT k");
            readers.retain_mut(|(reader, since)| {
                let Some(reply) = reader.has_input().then(|| reader.read()) else { return true };
                if !reply.is_nil() {
                    assert_eq!(
                        Some(reply.text()),
                        servable.clone().filter(|(_, until)| now < *until).map(|(value, _)| value)
                    );
                    waited_for_value += usize::from(*since < now);
                }
                false
            });
            let in_time = readers.iter().all(|(_, since)| now < since + 2 * PROTECT_MS);
            in_time
                && key.field("waiters").int() == readers.len() as i64
                && (readers.is_empty() || key.field("lease-ms").int() > 0)
        });
    }
    assert!(waited_for_value > 0);
}
